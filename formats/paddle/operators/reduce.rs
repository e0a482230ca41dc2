//! Reductions.

use irc_dialects::internal::*;
use irc_dialects::ir::{OpDef, Reducer, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};

use super::{Emitter, Node, Table};
use crate::lowering::{positions, span};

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
    ("dist", |b, n| {
        let difference = b.sub(n.x()?, n.input(1)?)?;
        norm(b, difference, n.float("p")?, &span(0..b.rank(difference)), false)
    }),
    ("reduce_as", reduce_as),
    ("argmax", |b, n| locate(b, n, &tensor::ARGMAX)),
    ("argmin", |b, n| locate(b, n, &tensor::ARGMIN)),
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
    let rank = b.rank(n.x()?);
    let axes = if n.flag("asvector")? || rank == 0 { span(0..rank) } else { positions(&[n.int("axis")?], rank)? };
    norm(b, n.x()?, n.float("porder")?, &axes, n.flag("keepdim")?)
}

fn norm(b: &mut Emitter, x: Value, order: f64, axes: &[usize], keepdims: bool) -> Result<Value> {
    match order {
        f64::INFINITY => b.abs(x).and_then(|magnitude| b.max(magnitude, axes, keepdims)),
        f64::NEG_INFINITY => b.abs(x).and_then(|magnitude| b.min(magnitude, axes, keepdims)),
        0.0 => {
            let ones = b.not_equal(x, 0).and_then(|flags| b.cast_like(flags, x))?;
            b.sum(ones, axes, keepdims)
        }
        _ => b.p_norm(x, order, axes, keepdims),
    }
}

/// Sums over the dims along which the second operand would be broadcast to the first.
fn reduce_as(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, shape) = (b.cast(n.x()?, n.element()?)?, b.shape(n.input(1)?));
    ensure!(shape.len() <= b.rank(x), Invalid, "the target has more dims than {}", b.ty(x));
    let extra = b.rank(x) - shape.len();
    let axes: Vec<usize> = (0..b.rank(x)).filter(|&axis| axis < extra || shape[axis - extra] == Dim::ONE).collect();
    b.sum(x, &axes, true).and_then(|sums| b.reshape(sums, &shape))
}

/// The operand and the axis to work along, after the attribute `flatten`.
pub(super) fn line(b: &mut Emitter, n: &Node<'_>) -> Result<(Value, usize)> {
    let x = n.x()?;
    if n.flag("flatten")? || b.rank(x) == 0 {
        return Ok((b.flatten(x)?, 0));
    }
    let name = if n.has_attr("dim") { "dim" } else { "axis" };
    Ok((x, if n.has(1) { n.axis(b, 1, b.rank(x))? } else { n.axis_of(b, name, x)? }))
}

fn locate(b: &mut Emitter, n: &Node<'_>, def: &'static OpDef) -> Result<Value> {
    let ((x, axis), keepdims) = (line(b, n)?, n.flag("keepdims")?);
    let mut found = b.emit_one(def, &[x], attrs![axis = axis, keepdims = keepdims])?;
    if keepdims && x != n.x()? {
        found = b.regroup(found, 0..1, &vec![Dim::ONE; b.rank(n.x()?)])?;
    }
    b.cast(found, n.element()?)
}
