//! Reductions and scans.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::Bool;
use irc_dialects::ir::{BinaryOp, OpDef, Reducer, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, tensor};

use super::{Emitter, Node, Table};
use crate::lowering::running::Accumulate;
use crate::torch::node::Item;

pub(super) const TABLE: Table = &[
    ("sum sum.dim_IntList", |b, n| reduce(b, n, if n.element()? == Bool { Reducer::Max } else { Reducer::Sum })),
    ("prod prod.dim_int", |b, n| reduce(b, n, if n.element()? == Bool { Reducer::Min } else { Reducer::Prod })),
    ("amax max", |b, n| reduce(b, n, Reducer::Max)),
    ("amin min", |b, n| reduce(b, n, Reducer::Min)),
    ("any any.dim any.dims", |b, n| logical(b, n, Reducer::Max)),
    ("all all.dim all.dims", |b, n| logical(b, n, Reducer::Min)),
    ("mean mean.dim", |b, n| operand(b, n).and_then(|(x, axes)| b.mean(x, &axes, n.flag("keepdim")?))),
    ("logsumexp", |b, n| operand(b, n).and_then(|(x, axes)| b.log_sum_exp(x, &axes, n.flag("keepdim")?))),
    ("linalg_vector_norm", norm),
    ("var.correction", |b, n| Ok(variance_and_mean(b, n)?[0])),
    ("std.correction", |b, n| variance_and_mean(b, n).and_then(|both| b.sqrt(both[0]))),
    ("argmax", |b, n| position_of_extreme(b, n, &tensor::ARGMAX)),
    ("argmin", |b, n| position_of_extreme(b, n, &tensor::ARGMIN)),
    ("cumsum", |b, n| running(b, n, Emitter::cumsum)),
    ("cumprod", |b, n| running(b, n, Emitter::cumprod)),
    ("logcumsumexp", |b, n| n.line(b).and_then(|(x, axis)| b.log_cum_sum_exp(x, axis))),
];

pub(super) const SEVERAL: Table<Vec<Value>> = &[
    ("var_mean.correction", variance_and_mean),
    ("max.dim", |b, n| extreme(b, n, &tensor::ARGMAX)),
    ("min.dim", |b, n| extreme(b, n, &tensor::ARGMIN)),
    ("cummax", |b, n| running_extreme(b, n, BinaryOp::GreaterEqual)),
    ("cummin", |b, n| running_extreme(b, n, BinaryOp::LessEqual)),
];

/// The first argument in the result's element type, and the axes to reduce.
fn operand(b: &mut Emitter, n: &Node<'_>) -> Result<(Value, Vec<usize>)> {
    let x = n.operand(b, 0, n.element()?)?;
    Ok((x, n.reduced_axes(b.rank(x))?))
}

fn reduce(b: &mut Emitter, n: &Node<'_>, reducer: Reducer) -> Result<Value> {
    let (x, axes) = operand(b, n)?;
    b.reduce(reducer, x, &axes, n.flag("keepdim")?)
}

/// Here alone, an empty list of axes reduces none.
fn logical(b: &mut Emitter, n: &Node<'_>, reducer: Reducer) -> Result<Value> {
    let flags = n.operand(b, 0, Bool)?;
    if matches!(n.item("dim"), Item::List(axes) if axes.is_empty()) {
        return Ok(flags);
    }
    let axes = n.reduced_axes(b.rank(flags))?;
    b.reduce(reducer, flags, &axes, n.flag("keepdim")?)
}

fn norm(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (x, axes) = operand(b, n)?;
    vector_norm(b, x, n.float("ord")?, &axes, n.flag("keepdim")?)
}

pub(super) fn vector_norm(b: &mut Emitter, x: Value, order: f64, axes: &[usize], keepdims: bool) -> Result<Value> {
    if order == 0.0 {
        let ones = b.not_equal(x, 0).and_then(|is_counted| b.cast_like(is_counted, x))?;
        b.sum(ones, axes, keepdims)
    } else if order.is_infinite() || axes.is_empty() {
        let magnitude = b.abs(x)?;
        let extreme = b.reduce(if order > 0.0 { Reducer::Max } else { Reducer::Min }, magnitude, axes, keepdims)?;
        // Of no elements, it is 0.
        b.maximum(extreme, 0)
    } else {
        b.p_norm(x, order, axes, keepdims)
    }
}

fn variance_and_mean(b: &mut Emitter, n: &Node<'_>) -> Result<Vec<Value>> {
    let (x, element) = (b.widened(n.x()?)?, n.element()?.accumulator());
    let axes = n.reduced_axes(b.rank(x))?;
    let count: Dim = axes.iter().map(|&axis| b.size(x, axis)).product();
    let mean = b.mean(x, &axes, true)?;
    let squares = b.sub(x, mean).and_then(|centred| b.square(centred))?;
    let (count, correction) = (b.scalar(count, element)?, n.float_or("correction", 1.0)?);
    let freedom = b.sub(count, correction).and_then(|freedom| b.maximum(freedom, 0))?;
    Ok(vec![b.sum(squares, &axes, true).and_then(|sum| b.div(sum, freedom))?, mean])
}

fn position_of_extreme(b: &mut Emitter, n: &Node<'_>, def: &'static OpDef) -> Result<Value> {
    let (x, axis) = if n.has("dim") { n.line(b)? } else { (b.flatten(n.x()?)?, 0) };
    b.emit_one(def, &[x], attrs![axis = axis, keepdims = true])
}

/// The extremes and their positions. The first of equal elements gets the whole gradient.
fn extreme(b: &mut Emitter, n: &Node<'_>, def: &'static OpDef) -> Result<Vec<Value>> {
    let ((x, axis), positions) = (n.line(b)?, position_of_extreme(b, n, def)?);
    let is_max = *def == tensor::ARGMAX;
    let extremes = if is_max { b.first_max(x, &[axis], true)? } else { b.gather_elements(x, positions, axis)? };
    Ok(vec![extremes, positions])
}

fn running(b: &mut Emitter, n: &Node<'_>, accumulate: Accumulate) -> Result<Value> {
    let (x, axis) = n.line(b)?;
    b.cast(x, n.element()?).and_then(|x| accumulate(b, x, axis))
}

fn running_extreme(b: &mut Emitter, n: &Node<'_>, beats: BinaryOp) -> Result<Vec<Value>> {
    let (x, axis) = n.line(b)?;
    let positions = b.running_extreme_positions(x, axis, beats)?;
    Ok(vec![b.gather_elements(x, positions, axis)?, positions])
}
