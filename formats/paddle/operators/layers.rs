//! Softmax, normalisations, gates and dropout.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::F64;
use irc_dialects::ir::{OpDef, Value};
use irc_dialects::{Result, attrs, ensure, error, tensor};

use super::{Emitter, Node, Table};
use crate::lowering::position;

pub(super) const TABLE: Table = &[
    ("softmax", |b, n| softmax(b, &tensor::SOFTMAX, n.x()?, n.int("axis")?)),
    ("log_softmax", |b, n| softmax(b, &tensor::LOG_SOFTMAX, n.x()?, n.int("axis")?)),
    ("layer_norm", layer_norm),
    ("rms_norm", |b, n| {
        let axis = (b.rank(n.x()?) as i64).saturating_sub(n.ints("normalized_shape")?.len() as i64);
        normalised(b, n, &tensor::RMS_NORM, n.x()?, axis, &[(1, 1)])
    }),
    ("fused_rms_norm_ext", |b, n| normalised(b, n, &tensor::RMS_NORM, n.x()?, -1, &[(1, 1)])),
    ("fused_rms_norm_quant", fused_rms_norm),
    ("norm", norm),
    ("renorm", renorm),
    ("spectral_norm", spectral_norm),
    ("swiglu", swiglu),
    ("dropout", dropout),
];

fn softmax(b: &mut Emitter, def: &'static OpDef, x: Value, axis: i64) -> Result<Value> {
    let lanes = if b.rank(x) == 0 { b.flatten(x)? } else { x };
    let result = b.emit_one(def, &[lanes], attrs![axis = axis])?;
    if lanes == x { Ok(result) } else { b.reshape(result, &[]) }
}

/// A norm over the dims from `axis` on. Each factor is an operand, which may be flat, or else a number.
fn normalised(
    b: &mut Emitter,
    n: &Node<'_>,
    def: &'static OpDef,
    x: Value,
    axis: i64,
    factors: &[(usize, i64)],
) -> Result<Value> {
    let axis = position(axis, b.rank(x))?;
    let element = n.optional(factors[0].0)?.map_or(b.element(x), |scale| b.element(scale));
    let element = if element.bytes() > b.element(x).bytes() { element } else { b.element(x) };
    let (dims, mut operands) = (b.shape(x)[axis..].to_vec(), vec![b.cast(x, element)?]);
    for &(at, default) in factors {
        operands.push(match n.optional(at)? {
            Some(factor) => b.reshape(factor, &dims).and_then(|factor| b.cast(factor, element))?,
            None => b.full(&dims, default, element)?,
        });
    }
    let result = b.emit_one(def, &operands, attrs![axis = axis, eps = n.float("epsilon")?])?;
    b.cast(result, n.element()?)
}

fn layer_norm(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    normalised(b, n, &tensor::LAYER_NORM, n.x()?, n.int("begin_norm_axis")?, &[(1, 1), (2, 0)])
}

/// Adds a bias and a residual first; their sum is the second result.
fn fused_rms_norm(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    ensure!(n.float("quant_scale")? <= 0.0, Unsupported, "quantised results are not supported");
    let sum = [n.optional(2)?, n.optional(1)?].into_iter().flatten().try_fold(n.x()?, |sum, term| b.add(sum, term))?;
    n.give(&[sum]);
    let normal = normalised(b, n, &tensor::RMS_NORM, sum, n.int("begin_norm_axis")?, &[(3, 1)])?;
    n.optional(4)?.map_or(Ok(normal), |bias| b.add(normal, bias))
}

/// The operand over its length along an axis, and then that length.
fn norm(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, axis) = (b.widened(n.x()?)?, n.axis_of(b, "axis", n.x()?)?);
    let squares = b.square(x).and_then(|squares| b.sum(squares, &[axis], true))?;
    let length = b.add(squares, n.float("epsilon")?).and_then(|squares| b.sqrt(squares))?;
    n.give(&[b.cast(length, n.element()?)?]);
    b.div(x, length).and_then(|unit| b.cast(unit, n.element()?))
}

fn renorm(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, axis, limit) = (n.x()?, n.axis_of(b, "axis", n.x()?)?, n.float("max_norm")?);
    let others: Vec<usize> = (0..b.rank(x)).filter(|&other| other != axis).collect();
    let length = b.p_norm(x, n.float("p")?, &others, true)?;
    let factor = b.maximum(length, limit).and_then(|length| b.div(limit, length))?;
    b.mul(x, factor)
}

/// The weight over its greatest singular value, as some steps of the power method estimate it.
fn spectral_norm(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    const MAX_STEPS: i64 = 1000;
    let (weight, steps, eps) = (n.x()?, n.int("power_iters")?, n.float("eps")?);
    ensure!(steps <= MAX_STEPS, Unsupported, "`power_iters` is above {MAX_STEPS}");
    let rows = b.move_axis(weight, n.axis_of(b, "dim", weight)?, 0)?;
    let matrix = b.merge(rows, 1..b.rank(weight))?;
    let unit = |b: &mut Emitter, vector: Value| {
        let length = b.p_norm(vector, 2, &[0], false).and_then(|length| b.add(length, eps))?;
        b.div(vector, length).and_then(|unit| b.stop_gradient(unit))
    };
    let (mut left, mut right) = (b.flatten(n.input(1)?)?, b.flatten(n.input(2)?)?);
    for _ in 0..steps {
        right = b.matmul(left, matrix).and_then(|right| unit(b, right))?;
        left = b.matmul(matrix, right).and_then(|left| unit(b, left))?;
    }
    let singular = b.matmul(matrix, right).and_then(|image| b.matmul(left, image))?;
    b.div(weight, singular)
}

fn swiglu(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let halves = match n.optional(1)? {
        Some(y) => [n.x()?, y].into_iter().collect(),
        None => b.emit(&tensor::SPLIT, &[n.x()?], attrs![axis = -1, parts = 2])?,
    };
    let gate = b.silu(halves[0])?;
    b.mul(gate, halves[1])
}

fn dropout(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let rate = n.scalar(b, 2, F64)?.as_f64().ok_or_else(|| error!(Unsupported, "the rate must be a constant"))?;
    ensure!(n.flag("is_test")? || rate == 0.0, Unsupported, "it draws random numbers; save the model in eval mode");
    if n.text("mode")? == "upscale_in_train" { n.x() } else { b.affine(n.x()?, 1.0 - rate, 0) }
}
