//! The `grad` pass: reverse-mode differentiation of the first result.
//!
//! The forward program stays as it is, but for the tapes that its loops gain, and the backward operations are appended.
//! Each operation's gradient comes from its definition; a composite without one is differentiated through its insides.

mod branch;
mod gate;
mod repeat;
mod replay;
mod sweep;
mod tape;

use std::collections::BTreeSet;

use irc_dialects::internal::*;
use irc_dialects::ir::{Builder, Function, Op, Origin, OutputRole, Value};
use irc_dialects::patterns::matches;
use irc_dialects::{Quoted, Result, bail, ensure, error, nearest_names};
use rustc_hash::{FxHashMap, FxHashSet};

use self::sweep::Sweep;
use crate::Context;
use crate::turns::Turns;

pub fn run(function: &Function, context: &mut Context) -> Result<Function> {
    let loss = function.outputs().first().ok_or_else(|| error!(Invalid, "the function returns nothing"))?;
    let ty = function.ty(loss.value).with_dist(None);
    let scalar = ty.rank() == 0 && ty.element.is_float();
    ensure!(scalar, Invalid, "`grad` needs a first result that is a float scalar, but %{} is {ty}", Quoted(&loss.name));
    let wanted = chosen(function, &context.wrt)?;
    let role_of = |param: Value| OutputRole::GradientBy(function.value(param).name.clone());
    let name_of = |param: Value| role_of(param).result_name();
    let returned: FxHashSet<&str> = function.outputs().iter().map(|output| &*output.name).collect();
    if let Some(name) = wanted.iter().map(|&param| name_of(param)).find(|name| returned.contains(&**name)) {
        bail!(Invalid, "the function already has a result %{}", Quoted(&name));
    }
    let mut builder = Builder::resume(function.clone());
    builder.set_origin(Origin { operation: "grad", value: format!("d_{}", loss.name).into(), offset: None });
    let seed = builder.full(&[], 1, ty.element)?;
    let mut sweep = Sweep::new(builder, &wanted);
    let turns = Turns::of(function);
    function.walk(|op| sweep.turns.extend(turns.of_loop(op).map(|turns| (op.result(), turns))));
    sweep.differentiate(&function.ops, &[(loss.value, seed)])?;
    for param in wanted {
        let name = name_of(param);
        sweep.builder.set_origin(Origin { operation: "grad", value: name.as_str().into(), offset: None });
        let gradient = sweep.take_gradient(param)?;
        if sweep.builder.function().value(gradient).derived {
            sweep.builder.set_name(gradient, &*name);
        }
        sweep.builder.output_as(&role_of(param), gradient)?;
    }
    let mut result = sweep.builder.finish();
    let first_new = result.ops.iter().rposition(|op| op.results.contains(&seed)).expect("the seed is an operation");
    let mut backward = result.ops.split_off(first_new);
    prune(&mut backward, &mut result.outputs().iter().map(|output| output.value).collect());
    result.ops.append(&mut backward);
    Ok(result)
}

/// The floating-point parameters that the patterns name, in their own order.
pub fn chosen(function: &Function, patterns: &[String]) -> Result<Vec<Value>> {
    ensure!(!patterns.is_empty(), Invalid, "`grad` needs `--wrt`: the arguments and weights to differentiate by");
    let params: Vec<Value> = function.params().iter().map(|param| param.value).collect();
    let names: Vec<&str> = params.iter().map(|&param| &*function.value(param).name).collect();
    let patterns = patterns.iter().map(|pattern| pattern.trim().strip_prefix('%').unwrap_or(pattern.trim()));
    // A name is taken as it stands first, since it may hold characters that a pattern gives a meaning to.
    let positions: FxHashMap<&str, usize> = names.iter().copied().zip(0..).collect();
    let (exact, globs): (Vec<&str>, Vec<&str>) = patterns.partition(|pattern| positions.contains_key(pattern));
    let by_name = exact.iter().map(|name| Ok(vec![positions[name]]));
    let found = by_name.chain(matches(&globs, &names));

    let mut chosen = BTreeSet::new();
    for (pattern, found) in exact.iter().chain(&globs).zip(found) {
        let mut found = found.map_err(|error| error.context("`--wrt`"))?;
        let Some(&first) = found.first() else {
            let nearest = nearest_names(pattern, names.iter().copied(), 5).join(", ");
            bail!(Invalid, "`{pattern}` matches no argument or weight; the nearest are {nearest}");
        };
        found.retain(|&position| function.ty(params[position]).element.is_float());
        let (name, element) = (Quoted(names[first]), function.ty(params[first]).element);
        ensure!(!found.is_empty(), Invalid, "%{name} is {element}, which has no gradient");
        chosen.extend(found);
    }
    Ok(chosen.into_iter().map(|position| params[position]).collect())
}

/// Removes the operations that no live value depends on: what was recomputed but not needed after all.
fn prune(ops: &mut Vec<Op>, live: &mut FxHashSet<Value>) {
    ops.reverse();
    ops.retain_mut(|op| {
        let needed = op.results.iter().any(|result| live.contains(result)) || !op.defined_symbols().is_empty();
        if needed {
            for region in op.regions_mut() {
                live.extend(&region.results);
                prune(&mut region.ops, live);
            }
            live.extend(&op.operands);
        }
        needed
    });
    ops.reverse();
}
