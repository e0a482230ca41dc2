//! Applies a plan to a program.

use indexmap::IndexMap;
use irc_dialects::dist::{DimLayout, Layout, Mesh, Part, Parts};
use irc_dialects::ir::{Builder, Function, Reducer, Rewriter, Type, Value};
use irc_dialects::shape::{Atom, Dim, Facts};
use irc_dialects::{Quoted, Result, bail, did_you_mean, ensure, error, nearest_names, text};
use irc_passes::patterns::matcher;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use toml::Spanned;

use super::named_values;

type Axes = Spanned<IndexMap<String, i64>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Plan {
    #[serde(default)]
    assume: Vec<Spanned<String>>,
    mesh: Option<Axes>,
    /// Further meshes, by name.
    #[serde(default)]
    meshes: IndexMap<String, Axes>,
    #[serde(default)]
    shard: IndexMap<Spanned<String>, Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a list with one entry a dim, or a table with `dims` and `partial` or `mesh`; a key with dots needs quotes"
)]
enum Entry {
    Dims(Vec<Cut>),
    Full(Full),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Full {
    dims: Vec<Cut>,
    #[serde(default)]
    partial: IndexMap<String, Vec<String>>,
    mesh: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Cut {
    One(String),
    Axes(Vec<String>),
}

pub fn apply(function: &Function, text: &str, file: &str) -> Result<Function> {
    let syntax =
        |cause: toml::de::Error| error!(Syntax, "{}", cause.message()).at(cause.span().map_or(0, |span| span.start));
    let in_plan = |error: irc_dialects::Error| error.locate(file, text);
    let plan: Plan = toml::from_str(text).map_err(syntax).map_err(in_plan)?;
    let function = match assumed(function, &plan).map_err(in_plan)? {
        Some(facts) => Rewriter::with_facts(function, facts)?.copy_rest()?,
        None => function.clone(),
    };
    annotated(function, &plan).map_err(in_plan)
}

fn assumed(function: &Function, plan: &Plan) -> Result<Option<Facts>> {
    let mut facts = Facts::clone(&function.facts);
    for fact in &plan.assume {
        let assumed = text::parse_constraint(fact.get_ref()).and_then(|constraint| facts.assume(constraint));
        assumed.map_err(|cause| error!(Invalid, "{}", cause.message()).at(fact.span().start))?;
    }
    Ok((!plan.assume.is_empty()).then_some(facts))
}

fn annotated(function: Function, plan: &Plan) -> Result<Function> {
    let mut builder = Builder::resume(function);
    let first = plan.mesh.as_ref().map(|axes| declare(&mut builder, None, axes)).transpose()?;
    plan.meshes.iter().try_for_each(|(name, axes)| declare(&mut builder, Some(name), axes).map(drop))?;
    let mut function = builder.finish();
    let mesh = first.or(function.meshes.first().copied());
    for (value, entry) in matches(&function, plan)? {
        let in_value = |error: irc_dialects::Error| {
            error.context(format_args!("%{}", Quoted(&function.value(value).name))).at(entry.span().start)
        };
        let layout = layout(entry.get_ref(), function.ty(value), mesh, &function).map_err(in_value)?;
        function.value_mut(value).set_layout(Some(layout.into()));
        function.outputs.iter_mut().filter(|output| output.value == value).for_each(|output| output.global = None);
    }
    Ok(function)
}

/// The program's mesh that the plan means, which is added if the program has none like it.
fn declare(builder: &mut Builder, name: Option<&str>, axes: &Axes) -> Result<Mesh> {
    let sizes: Vec<(&str, i64)> = axes.get_ref().iter().map(|(axis, &size)| (axis.as_str(), size)).collect();
    let meshes = &builder.function().meshes;
    let is_alike = |mesh: &&Mesh| mesh.axes().iter().map(|axis| (axis.0.as_str(), axis.1)).eq(sizes.iter().copied());
    let known = match name {
        Some(name) => meshes.iter().find(|mesh| mesh.name().as_str() == name),
        None => meshes.iter().find(is_alike).or(meshes.first()),
    };
    let declared = match known {
        Some(mesh) if is_alike(&mesh) => Ok(*mesh),
        Some(mesh) => Err(error!(Invalid, "the plan's mesh differs from the program's `{mesh}`")),
        None => builder.mesh(name.unwrap_or("world"), &sizes),
    };
    declared.map_err(|error| error.at(axes.span().start))
}

/// Each value that a pattern matches, with the entry of the last such pattern.
fn matches<'a>(function: &Function, plan: &'a Plan) -> Result<IndexMap<Value, &'a Spanned<Entry>>> {
    let mut named = named_values(function);
    named.extend(function.outputs.iter().map(|output| (&*output.name, output.value)));
    let mut by_name: FxHashMap<&str, Vec<Value>> = FxHashMap::default();
    named.iter().for_each(|&(name, value)| by_name.entry(name).or_default().push(value));
    let mut matched = IndexMap::new();
    for (key, entry) in &plan.shard {
        let (pattern, at) = (key.get_ref().as_str(), key.span().start);
        let mut values = by_name.get(pattern).cloned().unwrap_or_default();
        if values.is_empty() {
            let glob = matcher(pattern).map_err(|error| error.at(at))?;
            values.extend(named.iter().filter(|each| glob.is_match(each.0)).map(|each| each.1));
        }
        if values.is_empty() {
            let nearest = nearest_names(pattern, named.iter().map(|each| each.0), 5);
            let nearest: Vec<String> = nearest.into_iter().map(|name| format!("`{name}`")).collect();
            return Err(
                error!(Invalid, "`{pattern}` matches no value; the nearest names are {}", nearest.join(", ")).at(at)
            );
        }
        matched.extend(values.into_iter().map(|value| (value, entry)));
    }
    Ok(matched)
}

fn layout(entry: &Entry, ty: &Type, mesh: Option<Mesh>, function: &Function) -> Result<Layout> {
    let (cuts, full) = match entry {
        Entry::Dims(cuts) => (cuts, None),
        Entry::Full(full) => (&full.dims, Some(full)),
    };
    let mesh = match full.and_then(|full| full.mesh.as_deref()) {
        None => {
            mesh.ok_or_else(|| error!(Invalid, "neither the plan nor the program has a mesh; add a [mesh] table"))?
        }
        Some(name) => {
            let hint = || did_you_mean(name, function.meshes.iter().map(|mesh| mesh.name().as_str()));
            let found = function.meshes.iter().find(|mesh| mesh.name().as_str() == name);
            *found.ok_or_else(|| error!(Invalid, "unknown mesh `{name}`{}", hint()))?
        }
    };
    ensure!(
        cuts.len() == ty.rank(),
        Invalid,
        "{} has {} dims, but the plan gives {}",
        ty.with_dist(None),
        ty.rank(),
        cuts.len()
    );
    let dims = cuts.iter().zip(&ty.shape).map(|(cut, &size)| dim_layout(cut, size, mesh, &function.facts));
    let mut partial = Vec::new();
    for (name, axes) in full.iter().flat_map(|full| &full.partial) {
        let Some(reducer) = Reducer::from_name(name) else {
            bail!(Invalid, "`{name}` is not one of sum, max, min, prod, avg, any and all");
        };
        partial.extend(axes.iter().map(|axis| Ok((reducer, mesh.axis(axis)?))).collect::<Result<Vec<_>>>()?);
    }
    let layout = Layout::new(mesh, dims.collect::<Result<_>>()?, partial);
    layout.validate(ty, &function.facts)?;
    Ok(layout)
}

fn dim_layout(cut: &Cut, size: Dim, mesh: Mesh, facts: &Facts) -> Result<DimLayout> {
    let names = match cut {
        Cut::One(word) if word == "?" => return Ok(DimLayout::Open),
        Cut::One(word) if word == "_" => &[],
        Cut::One(word) if word.starts_with('{') => return factors(word, size, mesh, facts).map(DimLayout::Parts),
        Cut::One(axis) => std::slice::from_ref(axis),
        Cut::Axes(axes) => axes,
    };
    let axes = names.iter().map(|name| mesh.axis(name)).collect::<Result<_>>()?;
    Ok(DimLayout::Parts([Part { size, axes }].into()))
}

/// Reads factors such as `{3, *@tp}`, where a star that begins a factor stands for what is left of the dim.
fn factors(written: &str, size: Dim, mesh: Mesh, facts: &Facts) -> Result<Parts> {
    const REST: &str = "what_is_left_of_the_dim";
    let pieces = written.split_inclusive(['{', ',']);
    let spelled: String = pieces
        .map(|piece| piece.trim_start().strip_prefix('*').map_or(piece.into(), |rest| format!("{REST}{rest}")))
        .collect();
    ensure!(spelled.matches(REST).count() <= 1, Invalid, "only one factor of `{written}` can be `*`");
    let parsed = text::parse_type(&format!("bool[{spelled}] on {}", mesh.name()), &[mesh]);
    let parsed = parsed.map_err(|cause| error!(Syntax, "in `{written}`: {}", cause.message()))?;
    ensure!(parsed.rank() == 1, Syntax, "`{written}` must be the factors of one dim");
    let with_rest = |dim: Dim, rest: Dim| {
        facts.simplify(
            dim.substitute(&mut |atom| matches!(atom, Atom::Symbol(name) if name.as_str() == REST).then_some(rest)),
        )
    };
    let others = with_rest(parsed.shape[0], Dim::ONE);
    let rest = size.exact_div(others).or_else(|| facts.divides(others, size).then(|| size.floor_div(others)));
    let rest = rest.filter(|&rest| facts.equal(with_rest(parsed.shape[0], rest), size));
    let rest = rest.ok_or_else(|| error!(Invalid, "the factors `{written}` do not make a dim of {size}"))?;
    let layout = parsed.map_dims(|dim| with_rest(dim, rest)).dist;
    Ok(layout.map(|layout| layout.dims[0].parts().into()).unwrap_or_default())
}
