//! Activations, softmaxes and dropout, with their backward operators.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::Bool;
use irc_dialects::ir::{Attrs, OpDef, Value};
use irc_dialects::{Result, attrs, tensor};

use super::{Emitter, Node, Table};
use crate::torch::node::at_least_1d;

pub(super) const TABLE: Table = &[
    ("relu", |b, n| b.relu(n.x()?)),
    ("silu", |b, n| b.silu(n.x()?)),
    ("mish", |b, n| b.mish(n.x()?)),
    ("hardswish", |b, n| b.hard_swish(n.x()?)),
    ("hardsigmoid", |b, n| b.hard_sigmoid(n.x()?, 1.0 / 6.0, 0.5)),
    ("gelu", |b, n| b.emit_one(&tensor::GELU, &[n.x()?], gelu_form(n))),
    ("leaky_relu", |b, n| b.leaky_relu(n.x()?, n.float("negative_slope")?)),
    ("elu", |b, n| {
        let width = 1.0 / n.float("input_scale")?;
        b.emit_one(&tensor::ELU, &[n.x()?], attrs![alpha = n.float("alpha")?, width = width, gain = n.float("scale")?])
    }),
    ("softplus", softplus),
    ("gelu_backward", |b, n| backward(b, n, &tensor::GELU, gelu_form(n))),
    ("silu_backward", |b, n| backward(b, n, &tensor::SILU, attrs![])),
    ("threshold_backward", |b, n| {
        let threshold = n.operand(b, "threshold", b.element(n.tensor(1)?))?;
        b.less_equal(n.tensor(1)?, threshold).and_then(|is_cut| b.select(is_cut, 0, n.x()?))
    }),
    ("_softmax softmax.int", |b, n| logits(b, n).and_then(|(x, axis)| b.softmax(x, axis))),
    ("_safe_softmax", safe_softmax),
    ("_log_softmax log_softmax.int", |b, n| {
        logits(b, n).and_then(|(x, axis)| b.emit_one(&tensor::LOG_SOFTMAX, &[x], attrs![axis = axis]))
    }),
    ("_softmax_backward_data", |b, n| {
        let (g, y, axis) = cotangent_and_result(b, n)?;
        let expected = b.mul(g, y).and_then(|weighted| b.sum(weighted, &[axis], true))?;
        b.sub(g, expected).and_then(|excess| b.mul(y, excess))
    }),
    ("_log_softmax_backward_data", |b, n| {
        let (g, y, axis) = cotangent_and_result(b, n)?;
        let (weights, total) = (b.exp(y)?, b.sum(g, &[axis], true)?);
        b.mul(weights, total).and_then(|share| b.sub(g, share))
    }),
    ("dropout", |b, n| dropout(b, n, n.x()?, if n.flag("train")? { n.float("p")? } else { 0.0 })),
    ("native_dropout_backward", |b, n| {
        let scale = n.operand(b, "scale", n.element()?.accumulator())?;
        b.all_wide([n.x()?], |b, [g]| scaled_where_kept(b, g, n.tensor("mask")?, scale))
    }),
];

pub(super) const SEVERAL: Table<Vec<Value>> = &[("native_dropout", dropout_with_mask)];

fn gelu_form(n: &Node<'_>) -> Attrs {
    if n.text("approximate") == "tanh" { attrs![approximate = true] } else { attrs![] }
}

/// The operation's own gradient, from the cotangent and the operand.
fn backward(b: &mut Emitter, n: &Node<'_>, def: &'static OpDef, attrs: Attrs) -> Result<Value> {
    let (cotangent, x) = (n.operand(b, 0, n.element()?)?, n.operand(b, 1, n.element()?)?);
    b.emit_one(def, &[x], attrs)?;
    b.pull_back(cotangent, 0)
}

fn softplus(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    /// From here on, softplus is its argument to the last bit of an f32.
    const STRAIGHT: f64 = 20.0;
    let (beta, threshold) = (n.float("beta")?, n.float("threshold")?);
    if beta == 1.0 && threshold >= STRAIGHT && n.element()?.bytes() <= 4 {
        return b.softplus(n.x()?);
    }
    b.wide(n.x()?, |b, x| {
        let scaled = b.affine(x, beta, 0)?;
        let curved = b.softplus(scaled).and_then(|curved| b.div(curved, beta))?;
        b.greater(scaled, threshold).and_then(|is_straight| b.select(is_straight, x, curved))
    })
}

fn logits(b: &mut Emitter, n: &Node<'_>) -> Result<(Value, usize)> {
    let (x, axis) = n.line(b)?;
    Ok((b.cast(x, n.element()?)?, axis))
}

/// A row that is all `-inf` gives zeros.
fn safe_softmax(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (x, axis) = logits(b, n)?;
    let is_blind = b.max(x, &[axis], true).and_then(|peak| b.equal(peak, f64::NEG_INFINITY))?;
    b.softmax(x, axis).and_then(|weights| b.select(is_blind, 0, weights))
}

fn cotangent_and_result(b: &mut Emitter, n: &Node<'_>) -> Result<(Value, Value, usize)> {
    let ((g, axis), y) = (n.line(b)?, at_least_1d(b, n.tensor(1)?)?);
    Ok((b.widened(g)?, b.widened(y)?, axis))
}

pub(super) fn dropout(b: &mut Emitter, n: &Node<'_>, x: Value, rate: f64) -> Result<Value> {
    if rate == 0.0 {
        return Ok(x);
    }
    let step = n.seed(b)?;
    b.emit_one(&tensor::DROPOUT, &[x, step], attrs![rate = rate, seed = n.position])
}

fn scaled_where_kept(b: &mut Emitter, x: Value, is_kept: Value, scale: Value) -> Result<Value> {
    b.cast_like(is_kept, x).and_then(|ones| b.mul(x, ones)).and_then(|kept| b.mul(kept, scale))
}

fn dropout_with_mask(b: &mut Emitter, n: &Node<'_>) -> Result<Vec<Value>> {
    let rate = if n.float_or("train", 1.0)? == 0.0 { 0.0 } else { n.float("p")? };
    let x = b.widened(n.x()?)?;
    let is_kept = b.full_like(x, 1).and_then(|ones| dropout(b, n, ones, rate)).and_then(|kept| b.cast(kept, Bool))?;
    let scale = b.scalar(if rate == 1.0 { 0.0 } else { 1.0 / (1.0 - rate) }, n.element()?.accumulator())?;
    Ok(vec![scaled_where_kept(b, x, is_kept, scale)?, is_kept])
}
