//! The `grad` pass: reverse-mode differentiation of the first result.
//!
//! The forward program stays as it is, and the backward operations are appended. Each operation's gradient comes
//! from its definition; a composite without one is differentiated through its insides.

mod branch;
mod sweep;

use irc_dialects::ir::{Builder, Function, Op, Origin, Value};
use irc_dialects::{Quoted, Result, ensure, error, nearest_names};
use rustc_hash::FxHashSet;

use self::sweep::Sweep;
use crate::Context;
use crate::patterns::matcher;

/// A result named with one of these and a parameter's name is its gradient, or its value for the next step.
pub const GRADIENT_PREFIX: &str = "grad_";
pub const NEXT_PREFIX: &str = "next_";

pub fn run(function: &Function, context: &mut Context) -> Result<Function> {
    let loss = function.outputs.first().ok_or_else(|| error!(Invalid, "the function returns nothing"))?;
    let ty = function.ty(loss.value).with_dist(None);
    let scalar = ty.rank() == 0 && ty.element.is_float();
    ensure!(scalar, Invalid, "`grad` needs a first result that is a float scalar, but %{} is {ty}", Quoted(&loss.name));
    let wanted = chosen(function, &context.wrt)?;
    let name_of = |param: Value| format!("{GRADIENT_PREFIX}{}", function.value(param).name);
    let returned: FxHashSet<&str> = function.outputs.iter().map(|output| &*output.name).collect();
    if let Some(name) = wanted.iter().map(|&param| name_of(param)).find(|name| returned.contains(&**name)) {
        return Err(error!(Invalid, "the function already has a result %{}", Quoted(&name)));
    }
    let mut builder = Builder::resume(function.clone());
    builder.set_origin(Origin { operation: "grad", value: format!("d_{}", loss.name).into(), offset: None });
    let seed = builder.full(&[], 1, ty.element)?;
    let mut sweep = Sweep::new(builder, &wanted);
    sweep.differentiate(&function.ops, &[(loss.value, seed)])?;
    for param in wanted {
        let name = name_of(param);
        sweep.builder.set_origin(Origin { operation: "grad", value: name.as_str().into(), offset: None });
        let gradient = sweep.take_gradient(param)?;
        if sweep.builder.function().value(gradient).derived {
            sweep.builder.set_name(gradient, &*name);
        }
        sweep.builder.output(&name, gradient)?;
    }
    let mut result = sweep.builder.finish();
    let mut backward = result.ops.split_off(function.ops.len());
    prune(&mut backward, &mut result.outputs.iter().map(|output| output.value).collect());
    result.ops.append(&mut backward);
    Ok(result)
}

/// The floating-point parameters that the patterns name, in their own order.
fn chosen(function: &Function, patterns: &[String]) -> Result<Vec<Value>> {
    ensure!(!patterns.is_empty(), Invalid, "`grad` needs `--wrt`: the arguments and weights to differentiate by");
    let params = || function.params.iter().map(|param| (param.value, &*function.value(param.value).name));
    let mut chosen = FxHashSet::default();
    for pattern in patterns {
        let pattern = pattern.trim().strip_prefix('%').unwrap_or(pattern.trim());
        // A name is taken as it stands first, since it may hold characters that a pattern gives a meaning to.
        let mut matches: Vec<_> = params().filter(|param| param.1 == pattern).collect();
        if matches.is_empty() {
            let glob = matcher(pattern).map_err(|error| error.context("`--wrt`"))?;
            matches.extend(params().filter(|param| glob.is_match(param.1)));
        }
        let nearest = || nearest_names(pattern, params().map(|param| param.1), 5).join(", ");
        ensure!(
            !matches.is_empty(),
            Invalid,
            "`{pattern}` matches no argument or weight; the nearest are {}",
            nearest()
        );
        let (first, name) = matches[0];
        matches.retain(|param| function.ty(param.0).element.is_float());
        ensure!(
            !matches.is_empty(),
            Invalid,
            "%{} is {}, which has no gradient",
            Quoted(name),
            function.ty(first).element
        );
        chosen.extend(matches.into_iter().map(|param| param.0));
    }
    Ok(params().map(|param| param.0).filter(|param| chosen.contains(param)).collect())
}

/// Removes the operations that no live value depends on: what was recomputed but not needed after all.
fn prune(ops: &mut Vec<Op>, live: &mut FxHashSet<Value>) {
    ops.reverse();
    ops.retain_mut(|op| {
        let needed = op.results.iter().any(|result| live.contains(result)) || !op.defined_symbols().is_empty();
        if needed {
            for region in &mut op.regions {
                live.extend(&region.results);
                prune(&mut region.ops, live);
            }
            live.extend(&op.operands);
        }
        needed
    });
    ops.reverse();
}
