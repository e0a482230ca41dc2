//! Normalisations. The `native_` forms also give the statistics that their backward operators take.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::F64;
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, error, tensor};

use super::{Emitter, Node, Table};
use crate::lowering::span;

pub(super) const TABLE: Table = &[
    ("layer_norm", |b, n| {
        let (axis, shape) = (first_normalised(b, n)?, n.dims("normalized_shape")?);
        let operands = [n.x()?, parameter(b, n, "weight", 1, &shape)?, parameter(b, n, "bias", 0, &shape)?];
        b.emit_one(&tensor::LAYER_NORM, &operands, attrs![axis = axis, eps = n.float("eps")?])
    }),
    ("rms_norm", |b, n| {
        let (axis, shape) = (first_normalised(b, n)?, n.dims("normalized_shape")?);
        let eps = n.float_or("eps", if n.element()? == F64 { f64::EPSILON } else { f32::EPSILON.into() })?;
        let operands = [n.x()?, parameter(b, n, "weight", 1, &shape)?];
        b.emit_one(&tensor::RMS_NORM, &operands, attrs![axis = axis, eps = eps])
    }),
    ("group_norm", |b, n| group_norm(b, n, n.dim("num_groups")?)),
    ("batch_norm", |b, n| n.expect("training", 0.0).and_then(|()| stored_batch_norm(b, n))),
];

pub(super) const SEVERAL: Table<Vec<Value>> = &[
    ("native_layer_norm", layer_norm),
    ("native_layer_norm_backward", layer_norm_backward),
    ("native_group_norm", |b, n| {
        let (groups, places) = (n.dim("group")?, n.dim("HxW")?);
        let shape = [n.dim("N")?, groups, n.dim("C")?.floor_div(groups) * places];
        let x = b.widened(n.x()?).and_then(|x| b.reshape(x, &shape))?;
        let (mean, variance) = b.moments(x, &[2])?;
        Ok(vec![group_norm(b, n, groups)?, mean, b.inverse_deviation(variance, n.float("eps")?)?])
    }),
    ("_native_batch_norm_legit_no_training", |b, n| Ok(vec![stored_batch_norm(b, n)?])),
    ("_native_batch_norm_legit.no_stats _native_batch_norm_legit_functional", learning_batch_norm),
    ("native_batch_norm_backward", batch_norm_backward),
];

fn first_normalised(b: &Emitter, n: &Node<'_>) -> Result<usize> {
    let (rank, count) = (b.rank(n.tensor("input")?), n.dims("normalized_shape")?.len());
    rank.checked_sub(count).ok_or_else(|| error!(Invalid, "{rank} dims have no last {count}"))
}

/// A scale or a bias in the result's element type, which is `neutral` when absent.
fn parameter(b: &mut Emitter, n: &Node<'_>, key: &str, neutral: i32, shape: &[Dim]) -> Result<Value> {
    if n.has(key) { n.operand(b, key, n.element()?) } else { b.full(shape, neutral, n.element()?) }
}

/// The scale and the bias of each channel, in their own element type.
fn of_channels(b: &mut Emitter, n: &Node<'_>) -> Result<[Value; 2]> {
    let x = n.tensor("input")?;
    b.rank_from(x, 2)?;
    let (channels, element) = ([b.size(x, 1)], b.element(x));
    let mut given = |key, neutral: i32| n.optional(key).map_or_else(|| b.full(&channels, neutral, element), Ok);
    Ok([given("weight", 1)?, given("bias", 0)?])
}

fn standardised(b: &mut Emitter, x: Value, mean: Value, inverse_deviation: Value) -> Result<Value> {
    b.sub(x, mean).and_then(|centred| b.mul(centred, inverse_deviation))
}

fn scaled(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    n.optional("weight").map_or(Ok(x), |scale| b.cast_like(scale, x).and_then(|scale| b.mul(x, scale)))
}

fn layer_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Vec<Value>> {
    let x = b.widened(n.x()?)?;
    let axes = span(first_normalised(b, n)?..b.rank(x));
    let (mean, variance) = b.moments(x, &axes)?;
    let inverse = b.inverse_deviation(variance, n.float("eps")?)?;
    let mut y = standardised(b, x, mean, inverse).and_then(|standard| scaled(b, n, standard))?;
    if let Some(bias) = n.optional("bias") {
        y = b.cast_like(bias, y).and_then(|bias| b.add(y, bias))?;
    }
    Ok(vec![y, mean, inverse])
}

/// A cotangent without the two parts that normalising takes out: its `mean`, and its part `along` the result.
fn projected(b: &mut Emitter, cotangent: Value, standard: Value, mean: Value, along: Value) -> Result<Value> {
    let (centred, projection) = (b.sub(cotangent, mean)?, b.mul(standard, along)?);
    b.sub(centred, projection)
}

fn layer_norm_backward(b: &mut Emitter, n: &Node<'_>) -> Result<Vec<Value>> {
    let (cotangent, x, first) = (b.widened(n.x()?)?, b.widened(n.tensor("input")?)?, first_normalised(b, n)?);
    let (rows, axes) = (span(0..first), span(first..b.rank(x)));
    let (mean, inverse) = (b.cast_like(n.tensor("mean")?, x)?, b.cast_like(n.tensor("rstd")?, x)?);
    let (standard, inner) = (standardised(b, x, mean, inverse)?, scaled(b, n, cotangent)?);
    let along = b.mul(inner, standard).and_then(|products| b.mean(products, &axes, true))?;
    let rest = b.mean(inner, &axes, true).and_then(|mean| projected(b, inner, standard, mean, along))?;
    let of_scale = b.mul(cotangent, standard).and_then(|products| b.sum(products, &rows, false))?;
    Ok(vec![b.mul(rest, inverse)?, of_scale, b.sum(cotangent, &rows, false)?])
}

fn group_norm(b: &mut Emitter, n: &Node<'_>, groups: Dim) -> Result<Value> {
    let [scale, bias] = of_channels(b, n)?;
    b.group_norm(n.x()?, groups, scale, bias, n.float("eps")?)
}

fn stored_batch_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [scale, bias] = of_channels(b, n)?;
    b.batch_norm(n.x()?, [scale, bias, n.tensor("running_mean")?, n.tensor("running_var")?], n.float("eps")?)
}

/// All axes but that of the channels, and how many elements a channel has.
fn across_batch(b: &Emitter, x: Value) -> (Vec<usize>, Dim) {
    let axes: Vec<usize> = (0..b.rank(x)).filter(|&axis| axis != 1).collect();
    let count = axes.iter().map(|&axis| b.size(x, axis)).product();
    (axes, count)
}

/// The result, the statistics of the batch, and then the next running ones if there are any.
fn learning_batch_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Vec<Value>> {
    n.expect("training", 1.0)?;
    let (x, [scale, bias], eps) = (b.widened(n.x()?)?, of_channels(b, n)?, n.float("eps")?);
    let (axes, count) = across_batch(b, x);
    let (mean, variance) = b.moments(x, &axes)?;
    let (mean, variance) = (b.flatten(mean)?, b.flatten(variance)?);
    let y = b.batch_norm(x, [scale, bias, mean, variance], eps)?;
    let mut results = vec![y, mean, b.inverse_deviation(variance, eps)?];
    let unbiased = b.mul(variance, count).and_then(|squares| b.div(squares, count - 1))?;
    for (key, seen) in [("running_mean", mean), ("running_var", unbiased)] {
        let Some(running) = n.optional(key) else { continue };
        let momentum = n.operand(b, "momentum", b.element(x))?;
        let (running, kept) = (b.cast_like(running, x)?, b.sub(1, momentum)?);
        let (old, new) = (b.mul(running, kept)?, b.mul(seen, momentum)?);
        results.push(b.add(old, new)?);
    }
    Ok(results)
}

fn batch_norm_backward(b: &mut Emitter, n: &Node<'_>) -> Result<Vec<Value>> {
    let (cotangent, x, is_learning) = (b.widened(n.x()?)?, b.widened(n.tensor("input")?)?, n.flag("train")?);
    let (mean, inverse) = if is_learning {
        (b.per_channel(n.tensor("save_mean")?, x)?, b.per_channel(n.tensor("save_invstd")?, x)?)
    } else {
        let variance = b.per_channel(n.tensor("running_var")?, x)?;
        (b.per_channel(n.tensor("running_mean")?, x)?, b.inverse_deviation(variance, n.float("eps")?)?)
    };
    let ((axes, count), standard) = (across_batch(b, x), standardised(b, x, mean, inverse)?);
    let of_scale = b.mul(cotangent, standard).and_then(|products| b.sum(products, &axes, true))?;
    let (of_bias, mut rest) = (b.sum(cotangent, &axes, true)?, cotangent);
    if is_learning {
        let (mean, along) = (b.div(of_bias, count)?, b.div(of_scale, count)?);
        rest = projected(b, cotangent, standard, mean, along)?;
    }
    let [scale, _] = of_channels(b, n)?;
    let factor = b.per_channel(scale, x).and_then(|scale| b.mul(scale, inverse))?;
    Ok(vec![b.mul(rest, factor)?, of_scale, of_bias])
}
