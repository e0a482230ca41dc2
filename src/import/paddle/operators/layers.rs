//! Products, normalisations over the last dims, dropout and losses.

use irc_dialects::ir::ElementType::{F64, I64};
use irc_dialects::ir::{OpDef, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, error, tensor};

use super::{Emitter, Node, Table};
use crate::import::lowering::position;

pub(super) const TABLE: Table = &[
    ("matmul", |b, n| matmul(b, n.x()?, n.input(1)?, n.flag("transpose_x")?, n.flag("transpose_y")?)),
    ("bmm", |b, n| b.matmul(n.x()?, n.input(1)?)),
    ("mv", |b, n| b.matmul(n.x()?, n.input(1)?)),
    ("dot", |b, n| b.einsum("...k,...k->...", &[n.x()?, n.input(1)?])),
    ("einsum", |b, n| b.einsum(&n.text("equation")?, &n.inputs(0)?)),
    ("linear_v2", |b, n| {
        let product = matmul(b, n.x()?, n.input(1)?, false, n.flag("transpose_weight")?)?;
        b.add(product, n.input(2)?)
    }),
    ("addmm", |b, n| {
        let product = b.matmul(n.input(1)?, n.input(2)?)?;
        let (product, rest) = (b.affine(product, n.float("alpha")?, 0)?, b.affine(n.x()?, n.float("beta")?, 0)?);
        b.add(product, rest)
    }),
    ("softmax", |b, n| softmax(b, &tensor::SOFTMAX, n.x()?, n.int("axis")?)),
    ("log_softmax", |b, n| softmax(b, &tensor::LOG_SOFTMAX, n.x()?, n.int("axis")?)),
    ("layer_norm", layer_norm),
    ("rms_norm", |b, n| {
        let axis = (b.rank(n.x()?) as i64).saturating_sub(n.ints("normalized_shape")?.len() as i64);
        normalised(b, n, &tensor::RMS_NORM, n.x()?, axis, &[(1, 1)])
    }),
    ("fused_rms_norm_ext", |b, n| normalised(b, n, &tensor::RMS_NORM, n.x()?, -1, &[(1, 1)])),
    ("fused_rms_norm_quant", fused_rms_norm),
    ("swiglu", swiglu),
    ("dropout", dropout),
    ("cross_entropy_with_softmax", cross_entropy),
    ("sigmoid_cross_entropy_with_logits", binary_cross_entropy),
];

/// A vector is not transposed.
fn matmul(b: &mut Emitter, x: Value, y: Value, transpose_x: bool, transpose_y: bool) -> Result<Value> {
    let flags = [("transpose_a", transpose_x && b.rank(x) > 1), ("transpose_b", transpose_y && b.rank(y) > 1)];
    let attrs = flags.into_iter().filter(|flag| flag.1).fold(attrs![], |attrs, flag| attrs.with(flag.0, true));
    b.emit_one(&tensor::MATMUL, &[x, y], attrs)
}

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
    n.further.push(sum);
    let normal = normalised(b, n, &tensor::RMS_NORM, sum, n.int("begin_norm_axis")?, &[(3, 1)])?;
    n.optional(4)?.map_or(Ok(normal), |bias| b.add(normal, bias))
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

/// The probabilities, and then the loss, which keeps the axis of the classes with size 1.
fn cross_entropy(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, labels, from_logits) = (n.x()?, n.input(1)?, n.flag("use_softmax")?);
    let (rank, axis) = (b.rank(x), position(n.int("axis")?, b.rank(x))?);
    let logs = if from_logits { b.emit_one(&tensor::LOG_SOFTMAX, &[x], attrs![axis = axis])? } else { b.log(x)? };
    let loss = if n.flag("soft_label")? {
        b.mul(labels, logs).and_then(|terms| b.sum(terms, &[axis], true)).and_then(|sum| b.neg(sum))?
    } else {
        let mut shape = b.shape(x);
        shape[axis] = Dim::ONE;
        let labels = if b.rank(labels) == rank {
            b.emit_one(&tensor::SQUEEZE, &[labels], attrs![axes = [axis]])?
        } else {
            labels
        };
        let labels = b.cast(labels, I64)?;
        let is_ignored = b.equal(labels, n.int("ignore_index")?)?;
        let labels = b.select(is_ignored, 0, labels)?;
        let loss = if from_logits {
            b.move_axis(x, axis, rank - 1).and_then(|x| b.emit_one(&tensor::CROSS_ENTROPY, &[x, labels], attrs![]))?
        } else {
            let picked = b.unsqueeze(labels, &[axis]).and_then(|labels| b.gather_elements(logs, labels, axis))?;
            b.neg(picked).and_then(|loss| b.regroup(loss, axis..axis + 1, &[]))?
        };
        b.select(is_ignored, 0, loss).and_then(|loss| b.reshape(loss, &shape))?
    };
    n.further.push(loss);
    if from_logits { b.softmax(x, axis) } else { Ok(x) }
}

fn binary_cross_entropy(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, labels) = (n.x()?, n.input(1)?);
    let (mut soft, rest) = (b.neg(x).and_then(|negated| b.softplus(negated))?, b.sub(1, labels)?);
    if let Some(positive) = n.optional(2)? {
        let weight = b.mul(positive, labels).and_then(|weighed| b.add(weighed, rest))?;
        soft = b.mul(soft, weight)?;
    }
    let loss = b.mul(rest, x).and_then(|linear| b.add(linear, soft))?;
    let is_counted = b.not_equal(labels, n.int("ignore_index")?)?;
    let loss = b.select(is_counted, loss, 0)?;
    if !n.flag("normalize")? {
        return Ok(loss);
    }
    let count = b.cast(is_counted, n.element()?).and_then(|ones| b.emit_one(&tensor::SUM, &[ones], attrs![]))?;
    let count = b.maximum(count, 1e-5)?;
    b.div(loss, count)
}
