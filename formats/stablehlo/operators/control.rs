//! Calls, loops, branches and tuples, and the operations that only say something about their operands.

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Value, Values};
use irc_dialects::shape::Constraint;
use irc_dialects::{Result, bail, ensure, error};

use super::{Operator, many, one};
use crate::import::emitter::Emitter;
use crate::stablehlo::manual;
use crate::stablehlo::node::Node;
use crate::stablehlo::reader::Reader;
use crate::stablehlo::syntax::{Region, Ty};

pub const OPERATORS: &[Operator] = &[
    many("func.call", 0, call).or_more().with("callee arg_attrs res_attrs"),
    many("stablehlo.composite", 0, call).or_more().with("name decomposition composite_attributes version"),
    many("sdy.named_computation", 0, named_computation).or_more().with("name in_shardings out_shardings"),
    many("sdy.manual_computation", 0, manual::computation).or_more().with("in_shardings out_shardings manual_axes"),
    many("stablehlo.while", 1, repeat).or_more(),
    many("stablehlo.if", 1, branch),
    many("stablehlo.case", 1, case),
    many("stablehlo.tuple", 0, unchanged).or_more(),
    many("stablehlo.get_tuple_element", 0, tuple_element).or_more().with("index"),
    many("stablehlo.optimization_barrier", 0, unchanged).or_more(),
    many("sdy.propagation_barrier", 1, unchanged).with("allowed_direction"),
    many("sdy.sharding_group", 1, |_, _| Ok(Values::new())).with("group_id"),
    one("sdy.sharding_constraint", 1, constraint).with("sharding"),
    one("sdy.reshard", 1, constraint).with("sharding"),
    many("@shape_assertion", 1, assertion).or_more(),
    many("@Sharding", 1, unchanged),
    many("@LayoutConstraint", 1, unchanged),
    many("@annotate_device_placement", 1, unchanged),
    // For the parser, which asks by this name. The operators above go by their targets.
    many("stablehlo.custom_call", 0, |_, _| bail!(Invalid, "it needs the attribute `call_target_name`")).or_more(),
];

fn unchanged(_: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    Ok(n.operands.clone())
}

fn call(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    n.reader.inline(b, n.op, &n.operands)
}

fn constraint(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let sharding = n.attr("sharding").ok_or_else(|| error!(Invalid, "it needs a sharding"))?;
    n.reader.meshes.constrain(b, n.operands[0], Some(sharding))
}

fn named_computation(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    let constrained = |b: &mut Emitter, n: &mut Node<'_, '_>, values: Values, key: &str| {
        let shardings = n.op.attrs.list(key);
        let each = values.into_iter().enumerate().map(|(at, x)| n.reader.meshes.constrain(b, x, shardings.get(at)));
        each.collect::<Result<Values>>()
    };
    let (operands, region) = (n.operands.clone(), n.region(0)?);
    let arguments = constrained(b, n, operands, "in_shardings")?;
    let results = n.reader.region(b, region, &arguments)?;
    constrained(b, n, results, "out_shardings")
}

fn tuple_element(_: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    let [tuple] = n.op.operands[..] else { bail!(Invalid, "it takes one tuple") };
    let Ty::Tuple(members) = &n.reader.module.value(tuple).ty else { bail!(Invalid, "it takes a tuple") };
    let index = n.axis("index", members.len())?;
    let before: usize = members[..index].iter().map(|member| member.tensors().count()).sum();
    Ok(n.operands[before..][..members[index].tensors().count()].into())
}

/// The checks of `jax.export` become facts, which each run checks.
fn assertion(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    let condition = n.operands[0];
    let claim = match (n.reader.comparisons.get(&condition), b.needed_dims(condition).as_deref()) {
        (Some(comparison), _) => comparison.clone(),
        (None, Some(&[verdict])) => Constraint::equal(verdict, 1),
        _ => bail!(Unsupported, "its condition depends on more than sizes"),
    };
    b.require(claim).map(|_| Values::new())
}

/// A value that the body hands on unchanged is not carried. So a size stays known in the body, and a weight a weight.
fn repeat(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    let (test, body, reader) = (n.region(0)?, n.region(1)?, &mut *n.reader);
    let count = n.operands.len();
    let is_flat = [&body.params, &body.results].iter().all(|ids| ids.len() == count)
        && body.params.iter().all(|&param| matches!(reader.module.value(param).ty, Ty::Tensor(_)));
    let mut changing: Vec<usize> = (0..count).filter(|&at| !is_flat || body.params[at] != body.results[at]).collect();
    if changing.is_empty() {
        changing.push(0);
    }
    let with_changed = |changed: &[Value]| {
        let mut all = n.operands.clone();
        changing.iter().zip(changed).for_each(|(&at, &value)| all[at] = value);
        all
    };
    let starts = only_condition(reader.region(b, test, &n.operands)?)?;
    let initial: Values = changing.iter().map(|&at| n.operands[at]).collect();
    let last = b.repeat(starts, &initial, |b, carried| {
        let next = reader.region(b, body, &with_changed(carried))?;
        ensure!(next.len() == count, Invalid, "its body must give {count} values, not {}", next.len());
        let again = only_condition(reader.region(b, test, &next)?)?;
        Ok([again].into_iter().chain(changing.iter().map(|&at| next[at])).collect())
    })?;
    Ok(with_changed(&last))
}

fn only_condition(results: Values) -> Result<Value> {
    let [condition] = results[..] else { bail!(Invalid, "its condition must give one value, not {}", results.len()) };
    Ok(condition)
}

fn branch(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    let [then, otherwise] = &n.op.regions[..] else { bail!(Invalid, "it must have two regions") };
    either(b, n.reader, n.operands[0], |b, reader, holds| reader.region(b, if holds { then } else { otherwise }, &[]))
}

/// A `cf.if`, or only the side that a known condition takes.
fn either<'m>(
    b: &mut Emitter,
    reader: &mut Reader<'m>,
    condition: Value,
    side: impl Fn(&mut Emitter, &mut Reader<'m>, bool) -> Result<Values>,
) -> Result<Values> {
    let fits = b.element(condition) == ElementType::Bool && b.rank(condition) == 0;
    ensure!(fits, Invalid, "a condition must be a scalar of i1, not {}", b.ty(condition));
    if let Some(verdict) = b.tensor(condition) {
        return side(b, reader, verdict.bytes() != [0]);
    }
    let (then, otherwise) = (b.branch(|b| side(b, reader, true))?, b.branch(|b| side(b, reader, false))?);
    if then.results.is_empty() && otherwise.results.is_empty() {
        return Ok(Values::new());
    }
    b.if_else(condition, then, otherwise)
}

/// An index that is out of range takes the last branch.
fn case(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    let (index, regions) = (n.operands[0], &n.op.regions);
    ensure!(!regions.is_empty() && b.element(index) == ElementType::I32, Invalid, "it needs an i32 and a region");
    let index = b.less(index, 0).and_then(|is_negative| b.select(is_negative, regions.len() - 1, index))?;
    bisect(b, n.reader, index, 0, regions)
}

/// Chooses among regions that are numbered from `first`, so that branches nest only as deep as the logarithm.
fn bisect<'m>(
    b: &mut Emitter,
    reader: &mut Reader<'m>,
    index: Value,
    first: usize,
    regions: &'m [Region<'m>],
) -> Result<Values> {
    if let [only] = regions {
        return reader.region(b, only, &[]);
    }
    let (lower, upper) = regions.split_at(regions.len() / 2);
    let is_lower = b.less(index, first + lower.len())?;
    either(b, reader, is_lower, |b, reader, is_lower| match is_lower {
        true => bisect(b, reader, index, first, lower),
        false => bisect(b, reader, index, first + lower.len(), upper),
    })
}
