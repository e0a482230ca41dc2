//! Reductions, scans and sorting.

use irc_dialects::ir::{ElementType, OpDef, Reducer, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};

use super::{Emitter, Node, Table};
use crate::import::lowering::{position, positions, span};

pub(super) const TABLE: Table = &[
    ("sum", |b, n| fold(b, n, Reducer::Sum)),
    ("prod", |b, n| fold(b, n, Reducer::Prod)),
    ("max", |b, n| fold(b, n, Reducer::Max)),
    ("amax", |b, n| fold(b, n, Reducer::Max)),
    ("any", |b, n| fold(b, n, Reducer::Max)),
    ("min", |b, n| fold(b, n, Reducer::Min)),
    ("amin", |b, n| fold(b, n, Reducer::Min)),
    ("all", |b, n| fold(b, n, Reducer::Min)),
    ("mean", |b, n| axes(b, n).and_then(|axes| b.mean(n.x()?, &axes, n.flag("keepdim")?))),
    ("mean_all", |b, n| b.emit_one(&tensor::MEAN, &[n.x()?], attrs![])),
    ("logsumexp", |b, n| axes(b, n).and_then(|axes| b.log_sum_exp(n.x()?, &axes, n.flag("keepdim")?))),
    ("frobenius_norm", |b, n| axes(b, n).and_then(|axes| b.p_norm(n.x()?, 2, &axes, n.flag("keep_dim")?))),
    ("p_norm", p_norm),
    ("argmax", |b, n| locate(b, n, &tensor::ARGMAX)),
    ("argmin", |b, n| locate(b, n, &tensor::ARGMIN)),
    ("cumsum", cumsum),
    ("argsort", |b, n| sorted(b, n, n.flag("descending")?, None)),
    ("topk", |b, n| n.dim(b, 1).and_then(|count| sorted(b, n, n.flag("largest")?, Some(count)))),
];

/// Some operations take their axes as an operand and some as an attribute. None means all.
fn axes(b: &mut Emitter, n: &Node<'_>) -> Result<Vec<usize>> {
    let (named, rank) = (if n.has(1) { n.constants(b, 1)? } else { n.ints("axis")? }, b.rank(n.x()?));
    if named.is_empty() || rank == 0 || n.flag("reduce_all")? { Ok(span(0..rank)) } else { positions(&named, rank) }
}

fn fold(b: &mut Emitter, n: &Node<'_>, reducer: Reducer) -> Result<Value> {
    let (x, axes) = (b.cast(n.x()?, n.element()?)?, axes(b, n)?);
    b.reduce(reducer, x, &axes, n.flag("keepdim")?)
}

fn p_norm(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, rank, order, keepdims) = (n.x()?, b.rank(n.x()?), n.float("porder")?, n.flag("keepdim")?);
    let axes = if n.flag("asvector")? || rank == 0 { span(0..rank) } else { positions(&[n.int("axis")?], rank)? };
    let magnitude = b.abs(x)?;
    match order {
        f64::INFINITY => b.max(magnitude, &axes, keepdims),
        f64::NEG_INFINITY => b.min(magnitude, &axes, keepdims),
        0.0 => b
            .not_equal(x, 0)
            .and_then(|flags| b.cast(flags, n.element()?))
            .and_then(|ones| b.sum(ones, &axes, keepdims)),
        1.0 | 2.0 => b.p_norm(x, order as i64, &axes, keepdims),
        _ => b
            .pow(magnitude, order)
            .and_then(|powers| b.sum(powers, &axes, keepdims))
            .and_then(|sum| b.pow(sum, 1.0 / order)),
    }
}

/// The operand and the axis to work along, after the attribute `flatten`.
fn line(b: &mut Emitter, n: &Node<'_>) -> Result<(Value, usize)> {
    let x = n.x()?;
    if n.flag("flatten")? || b.rank(x) == 0 { Ok((b.flatten(x)?, 0)) } else { Ok((x, n.axis(b, 1, b.rank(x))?)) }
}

fn locate(b: &mut Emitter, n: &Node<'_>, def: &'static OpDef) -> Result<Value> {
    let ((x, axis), keepdims) = (line(b, n)?, n.flag("keepdims")?);
    let mut found = b.emit_one(def, &[x], attrs![axis = axis, keepdims = keepdims])?;
    if keepdims && x != n.x()? {
        found = b.regroup(found, 0..1, &vec![Dim::ONE; b.rank(n.x()?)])?;
    }
    b.cast(found, n.element()?)
}

fn cumsum(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let ((mut x, axis), reverse) = (line(b, n)?, n.flag("reverse")?);
    ensure!(b.element(x) != ElementType::Bool, Invalid, "bools cannot be added");
    if reverse {
        x = b.flip(x, axis)?;
    }
    if n.flag("exclusive")? {
        x = b.pad_axis(x, axis, Dim::ONE, Dim::from(-1), 0)?;
    }
    let sums = b.emit_one(&tensor::CUMSUM, &[x], attrs![axis = axis])?;
    if reverse { b.flip(sums, axis) } else { Ok(sums) }
}

/// The first `count` elements in order, and then their positions.
fn sorted(b: &mut Emitter, n: &mut Node<'_>, descending: bool, count: Option<Dim>) -> Result<Value> {
    let (x, axis) = (n.x()?, position(n.int("axis")?, b.rank(n.x()?))?);
    let count = count.unwrap_or(b.size(x, axis));
    let order = b.argsort(x, axis, descending, count)?;
    n.further.push(order);
    b.gather_elements(x, order, axis)
}
