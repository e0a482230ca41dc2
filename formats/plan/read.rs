//! Applies a plan to a program.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use irc_dialects::dist::{DimLayout, Layout, Mesh, Part, Parts};
use irc_dialects::internal::*;
use irc_dialects::ir::{Builder, Function, Reducer, Rewriter, Type, Value};
use irc_dialects::shape::{Atom, Constraint, Dim, Facts};
use irc_dialects::{Quoted, Result, bail, did_you_mean, ensure, error, nearest_names, patterns, text};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use toml::Spanned;

use super::pipeline::PipelineTable;
use super::{StatePins, named_values, state_names};
use crate::toml_text;

type Axes = Spanned<IndexMap<String, MeshEntry>>;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected the size of an axis, or for `ranks` a list of them")]
enum MeshEntry {
    Size(i64),
    Ranks(Vec<i64>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Plan {
    #[serde(default)]
    assume: Vec<Spanned<String>>,
    #[serde(default)]
    recompute: Vec<Spanned<String>>,
    #[serde(default)]
    regather: Vec<Spanned<String>>,
    mesh: Option<Axes>,
    /// Further meshes, by name.
    #[serde(default)]
    meshes: IndexMap<String, Axes>,
    #[serde(default)]
    shard: IndexMap<Spanned<String>, Spanned<Entry>>,
    pipeline: Option<Spanned<PipelineTable>>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a list with one entry a dim, or a table with `dims` and `partial` or `mesh`; a key with dots needs quotes"
)]
enum Entry {
    Dims(Vec<Cut>),
    Table(EntryTable),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EntryTable {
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

pub fn apply(function: &Function, text: &str, file: &str) -> Result<(Function, StatePins)> {
    let in_plan = |error: irc_dialects::Error| error.locate(file, text);
    let plan: Plan = toml_text::parse(text).map_err(in_plan)?;
    let function = match assumed(function, &plan).map_err(in_plan)? {
        Some(facts) => Rewriter::with_facts(function, facts)?.copy_rest()?,
        None => function.clone(),
    };
    annotated(function, &plan).map_err(in_plan)
}

fn assumed(function: &Function, plan: &Plan) -> Result<Option<Facts>> {
    let mut facts = Facts::clone(function.facts());
    for fact in &plan.assume {
        let assumed = text::parse_constraint(fact.get_ref()).and_then(|constraint| facts.assume(constraint));
        assumed.map_err(|cause| error!(Invalid, "{}", cause.message()).at(fact.span().start))?;
    }
    Ok((!plan.assume.is_empty()).then_some(facts))
}

fn annotated(function: Function, plan: &Plan) -> Result<(Function, StatePins)> {
    let mut builder = Builder::resume(function);
    let first = plan.mesh.as_ref().map(|axes| declare(&mut builder, None, axes)).transpose()?;
    plan.meshes.iter().try_for_each(|(name, axes)| declare(&mut builder, Some(name), axes).map(drop))?;
    let mut function = builder.finish();
    let mesh = first.or(function.meshes().first().copied());
    let (matched, mut facts) = (matches(&function, plan)?, Facts::clone(function.facts()));
    let mut layout_of = |function: &Function, name: &str, value: Value, entry: &Spanned<Entry>| {
        let found = layout(entry.get_ref(), function.ty(value), mesh, function.meshes(), &mut facts);
        found.map(Arc::new).map_err(|error| error.context(format_args!("%{}", Quoted(name))).at(entry.span().start))
    };
    let mut state_pins = StatePins::default();
    for (name, (param, entry)) in matched.state {
        let layout = layout_of(&function, &name, param, entry)?;
        state_pins.insert(name, layout);
    }
    let pinned = function.outputs_mut().iter_mut().filter(|output| matched.values.contains_key(&output.value));
    pinned.for_each(|output| output.global = None);
    for (value, entry) in matched.values {
        let layout = layout_of(&function, &function.value(value).name, value, entry)?;
        function.value_mut(value).set_layout(Some(layout));
    }
    let (recompute, regather) = (listed(&function, &plan.recompute)?, listed(&function, &plan.regather)?);
    function.unkept_mut().recompute.extend(recompute);
    function.unkept_mut().regather.extend(regather);
    if let Some(table) = &plan.pipeline {
        let pipeline = table.get_ref().read(&function).map_err(|error| error.at(table.span().start))?;
        *function.pipeline_mut() = Some(pipeline.into());
    }
    if facts.constraints().len() == function.facts().constraints().len() {
        return Ok((function, state_pins));
    }
    Ok((Rewriter::with_facts(&function, facts)?.copy_rest()?, state_pins))
}

/// The program's mesh that the plan means, which is added if the program has none like it.
fn declare(builder: &mut Builder, name: Option<&str>, axes: &Axes) -> Result<Mesh> {
    let (mut sizes, mut ranks): (Vec<(&str, i64)>, Option<&[i64]>) = (Vec::new(), None);
    for (key, entry) in axes.get_ref() {
        match entry {
            MeshEntry::Size(size) => sizes.push((key, *size)),
            MeshEntry::Ranks(listed) if key == "ranks" => ranks = Some(listed),
            MeshEntry::Ranks(_) => return Err(error!(Invalid, "the axis `{key}` takes a size").at(axes.span().start)),
        }
    }
    let meshes = builder.function().meshes();
    let is_alike = |mesh: &&Mesh| mesh.has_axes(&sizes) && ranks.is_none_or(|ranks| mesh.has_chosen(ranks));
    let known = match name {
        Some(name) => meshes.iter().find(|mesh| mesh.name().as_str() == name),
        None => meshes.iter().find(is_alike).or(meshes.first()),
    };
    let declared = match known {
        Some(mesh) if is_alike(&mesh) => Ok(*mesh),
        Some(mesh) => Err(error!(Invalid, "the plan's mesh differs from the program's `{mesh}`")),
        None => match ranks {
            Some(ranks) => builder.mesh_on_ranks(name.unwrap_or("world"), &sizes, ranks),
            None => builder.mesh(name.unwrap_or("world"), &sizes),
        },
    };
    declared.map_err(|error| error.at(axes.span().start))
}

/// What the patterns match, each with the entry of the last pattern to do so.
#[derive(Default)]
struct Matched<'a> {
    values: IndexMap<Value, &'a Spanned<Entry>>,
    /// An optimiser's state by name, with its parameter. Only a pattern that matches no value is about that.
    state: IndexMap<String, (Value, &'a Spanned<Entry>)>,
}

fn matches<'a>(function: &Function, plan: &'a Plan) -> Result<Matched<'a>> {
    let mut named = named_values(function);
    named.extend(function.outputs().iter().map(|output| (&*output.name, output.value)));
    let (names, values): (Vec<&str>, Vec<Value>) = named.into_iter().unzip();
    let keys: Vec<_> = plan.shard.keys().collect();
    let (mut matched, mut others) = (Matched::default(), Vec::new());
    for ((key, entry), found) in plan.shard.iter().zip(positions(&keys, &names)?) {
        others.extend(found.is_empty().then_some(key));
        matched.values.extend(found.into_iter().map(|at| (values[at], entry)));
    }
    let state = if others.is_empty() { Vec::new() } else { state_names(function) };
    let of_state = positions(&others, &state.iter().map(|(name, _)| &**name).collect::<Vec<_>>())?;
    for (key, found) in others.into_iter().zip(of_state) {
        if found.is_empty() {
            return Err(matches_nothing(key, &names));
        }
        for (name, param) in found.into_iter().map(|at| &state[at]) {
            matched.state.insert(name.clone(), (*param, &plan.shard[key]));
        }
    }
    Ok(matched)
}

/// The names of the values that some patterns match.
fn listed(function: &Function, keys: &[Spanned<String>]) -> Result<IndexSet<Arc<str>>> {
    listed_among(&named_values(function).into_iter().map(|(name, _)| name).collect::<Vec<_>>(), keys)
}

pub(super) fn listed_among(names: &[&str], keys: &[Spanned<String>]) -> Result<IndexSet<Arc<str>>> {
    let mut listed = IndexSet::new();
    for (key, found) in keys.iter().zip(positions(&Vec::from_iter(keys), names)?) {
        if found.is_empty() {
            return Err(matches_nothing(key, names));
        }
        listed.extend(found.into_iter().map(|at| Arc::from(names[at])));
    }
    Ok(listed)
}

/// For each key, the positions of the names that it matches. A key that is a name is no pattern, whatever signs it holds.
fn positions(keys: &[&Spanned<String>], names: &[&str]) -> Result<Vec<Vec<usize>>> {
    let mut by_name: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
    names.iter().enumerate().for_each(|(at, name)| by_name.entry(name).or_default().push(at));
    let globs = keys.iter().map(|key| key.get_ref().as_str()).filter(|key| !by_name.contains_key(key));
    let mut found = patterns::matches(&globs.collect::<Vec<_>>(), names).into_iter();
    let of_key = |key: &&Spanned<String>| match by_name.get(key.get_ref().as_str()) {
        Some(exact) => Ok(exact.clone()),
        None => found.next().expect("one for each pattern").map_err(|error| error.at(key.span().start)),
    };
    keys.iter().map(of_key).collect()
}

fn matches_nothing(key: &Spanned<String>, names: &[&str]) -> irc_dialects::Error {
    let nearest = nearest_names(key.get_ref(), names.iter().copied(), 5);
    let nearest: Vec<String> = nearest.into_iter().map(|name| format!("`{name}`")).collect();
    error!(Invalid, "`{key}` matches no value; the nearest names are {}", nearest.join(", ")).at(key.span().start)
}

fn layout(entry: &Entry, ty: &Type, mesh: Option<Mesh>, meshes: &[Mesh], facts: &mut Facts) -> Result<Layout> {
    let (cuts, table) = match entry {
        Entry::Dims(cuts) => (cuts, None),
        Entry::Table(table) => (&table.dims, Some(table)),
    };
    let mesh = match table.and_then(|table| table.mesh.as_deref()) {
        None => {
            mesh.ok_or_else(|| error!(Invalid, "neither the plan nor the program has a mesh; add a [mesh] table"))?
        }
        Some(name) => {
            let hint = || did_you_mean(name, meshes.iter().map(|mesh| mesh.name().as_str()));
            let found = meshes.iter().find(|mesh| mesh.name().as_str() == name);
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
    let dims = cuts.iter().zip(&ty.shape).map(|(cut, &size)| dim_layout(cut, size, mesh, facts));
    let mut partial = Vec::new();
    for (name, axes) in table.iter().flat_map(|table| &table.partial) {
        let Some(reducer) = Reducer::from_name(name) else {
            bail!(Invalid, "`{name}` is not one of sum, max, min, prod, avg, any and all");
        };
        partial.extend(axes.iter().map(|axis| Ok((reducer, mesh.axis(axis)?))).collect::<Result<Vec<_>>>()?);
    }
    let layout = Layout::new(mesh, dims.collect::<Result<_>>()?, partial);
    layout.validate(ty, facts)?;
    Ok(layout)
}

fn dim_layout(cut: &Cut, size: Dim, mesh: Mesh, facts: &mut Facts) -> Result<DimLayout> {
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

/// Reads factors such as `{3, *@tp}`, where a star that begins a factor stands for what is left of the dim. That the
/// other factors divide a symbolic dim becomes a fact.
fn factors(written: &str, size: Dim, mesh: Mesh, facts: &mut Facts) -> Result<Parts> {
    const REST: &str = "what_is_left_of_the_dim";
    let pieces = written.split_inclusive(['{', ',']);
    let spelled: String = pieces
        .map(|piece| piece.trim_start().strip_prefix('*').map_or(piece.into(), |rest| format!("{REST}{rest}")))
        .collect();
    ensure!(spelled.matches(REST).count() <= 1, Invalid, "only one factor of `{written}` can be `*`");
    let parsed = text::parse_type(&format!("bool[{spelled}] on {}", mesh.name()), &[mesh]);
    let parsed = parsed.map_err(|cause| error!(Syntax, "in `{written}`: {}", cause.message()))?;
    ensure!(parsed.rank() == 1, Syntax, "`{written}` must be the factors of one dim");
    let with_rest = |facts: &Facts, dim: Dim, rest: Dim| {
        facts.simplify(
            dim.substitute(&mut |atom| matches!(atom, Atom::Symbol(name) if name.as_str() == REST).then_some(rest)),
        )
    };
    let others = with_rest(facts, parsed.shape[0], Dim::ONE);
    let is_positive = others.as_constant().is_some_and(|others| others > 0);
    if spelled.contains(REST) && is_positive && size.as_constant().is_none() && !facts.divides(others, size) {
        // The first reads better, but shows the second only where the remainder is written with the whole size.
        for need in
            [Constraint::equal(size.modulo(others), 0), Constraint::equal(size, others * size.floor_div(others))]
        {
            if facts.decide(&need) != Some(true) {
                facts.assume(need.asked_by(format!("the plan's `{written}`")))?;
            }
        }
    }
    let rest = match others.as_constant() {
        Some(0) => Some(Dim::ZERO),
        _ => size
            .exact_div(others)
            .or_else(|| (is_positive || facts.divides(others, size)).then(|| size.floor_div(others))),
    };
    let rest = rest.filter(|&rest| facts.equal(with_rest(facts, parsed.shape[0], rest), size));
    let rest = rest.ok_or_else(|| error!(Invalid, "the factors `{written}` do not make a dim of {size}"))?;
    let ty = parsed.map_dims(|dim| with_rest(facts, dim, rest));
    Ok(ty.dist().as_ref().map(|layout| layout.dims[0].parts().into()).unwrap_or_default())
}
