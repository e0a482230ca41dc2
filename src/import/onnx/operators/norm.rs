//! Normalisations and losses.

use irc_dialects::ir::{ElementType, Reducer, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};
use smallvec::smallvec;

use super::{Emitter, Node, Operator, many, one};
use crate::import::lowering::window::Windows;
use crate::import::lowering::{positions, span};

pub const OPERATORS: &[Operator] = &[
    many("LayerNormalization", 3, "axis epsilon stash_type", layer_norm),
    one("RMSNormalization", 2, "axis epsilon stash_type", rms_norm),
    many("BatchNormalization", 5, "epsilon momentum training_mode", batch_norm),
    one("InstanceNormalization", 3, "epsilon", instance_norm),
    one("GroupNormalization", 3, "epsilon num_groups stash_type", group_norm),
    one("LpNormalization", 1, "axis p", lp_norm),
    one("MeanVarianceNormalization", 1, "axes epsilon", mean_variance_norm),
    one("LRN", 1, "alpha beta bias size", local_response_norm),
    one("NegativeLogLikelihoodLoss", 3, "ignore_index reduction", |b, n| likelihood_loss(b, n, n.input(0)?)),
    many("SoftmaxCrossEntropyLoss", 3, "ignore_index reduction", cross_entropy_loss),
];

fn epsilon(n: &Node<'_>) -> f64 {
    n.float("epsilon", 1e-5)
}

/// A parameter in the shape of the normalised dims, unless it also varies along others.
fn over_normalised(b: &mut Emitter, parameter: Value, normalised: &[Dim]) -> Result<Option<Value>> {
    (b.rank(parameter) <= normalised.len()).then(|| b.broadcast(parameter, normalised)).transpose()
}

fn layer_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let [x, scale] = n.first()?;
    let (shape, element) = (b.shape(x), b.element(x));
    let axis = n.axis(shape.len(), -1)?;
    let (one, zero) = (b.scalar(1, element)?, b.scalar(0, element)?);
    let inner_scale = over_normalised(b, scale, &shape[axis..])?;
    let inner_bias =
        n.optional(2).filter(|_| inner_scale.is_some()).map(|bias| over_normalised(b, bias, &shape[axis..]));
    let inner_bias = inner_bias.transpose()?.flatten();
    let operands = [x, inner_scale.unwrap_or(one), inner_bias.unwrap_or(zero)];
    let mut y = b.emit_one(&tensor::LAYER_NORM, &operands, attrs![axis = axis, eps = epsilon(n)])?;
    if inner_scale.is_none() {
        y = b.mul(y, scale)?;
    }
    if let Some(bias) = n.optional(2).filter(|_| inner_bias.is_none()) {
        y = b.add(y, bias)?;
    }
    if !n.wants(1) && !n.wants(2) {
        return Ok(smallvec![y]);
    }
    let stashed = b.cast(x, n.element("stash_type", ElementType::F32)?)?;
    let (mean, variance) = b.moments(stashed, &span(axis..shape.len()))?;
    Ok(smallvec![y, mean, b.inverse_deviation(variance, epsilon(n))?])
}

fn rms_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [x, scale] = n.first()?;
    let (shape, element) = (b.shape(x), b.element(x));
    let axis = n.axis(shape.len(), -1)?;
    let attrs = attrs![axis = axis, eps = epsilon(n)];
    if let Some(scale) = over_normalised(b, scale, &shape[axis..])?.filter(|&scale| b.element(scale) == element) {
        return b.emit_one(&tensor::RMS_NORM, &[x, scale], attrs);
    }
    let normal = b.scalar(1, element).and_then(|one| b.emit_one(&tensor::RMS_NORM, &[x, one], attrs))?;
    b.cast_like(normal, scale).and_then(|normal| b.mul(normal, scale))
}

fn batch_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    ensure!(n.opset >= 7, Unsupported, "before opset 7 it trains by default, which is not supported");
    let [x, scale, bias, mean, variance] = n.first()?;
    if !n.flag("training_mode", false) {
        return Ok(smallvec![b.batch_norm(x, [scale, bias, mean, variance], epsilon(n))?]);
    }
    let (axes, wide) = ([vec![0], span(2..b.rank_from(x, 2)?)].concat(), b.widened(x)?);
    let (batch_mean, batch_variance) = b.moments(wide, &axes)?;
    let mut results: Values = smallvec![b.batch_norm(x, [scale, bias, batch_mean, batch_variance], epsilon(n))?];
    for (running, current) in [(mean, batch_mean), (variance, batch_variance)] {
        let current = b.flatten(current).and_then(|current| b.cast_like(current, running))?;
        results.push(b.apply(
            &tensor::LERP,
            &[current.into(), running.into(), n.float("momentum", 0.9).into()],
            attrs![],
        )?);
    }
    Ok(results)
}

fn instance_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [x, scale, bias] = n.first()?;
    b.rank_from(x, 2)?;
    b.group_norm(x, b.size(x, 1), scale, bias, epsilon(n))
}

fn group_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let ([x, mut scale, mut bias], groups) = (n.first()?, Dim::from(n.count("num_groups")?));
    b.rank_from(x, 2)?;
    // Before opset 21 the parameters are for each group, not each channel.
    for parameter in [&mut scale, &mut bias].into_iter().filter(|_| n.opset < 21) {
        let (column, width) = (b.reshape(*parameter, &[groups, Dim::ONE])?, b.size(x, 1).floor_div(groups));
        *parameter = b.broadcast(column, &[groups, width])?;
    }
    b.group_norm(x, groups, scale, bias, epsilon(n))
}

fn lp_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    b.wide(n.input(0)?, |b, x| {
        let norm = b.p_norm(x, n.int("p", 2), &[n.axis(b.rank(x), -1)?], true)?;
        let (is_zero, ratio) = (b.equal(norm, 0)?, b.div(x, norm)?);
        b.select(is_zero, 0, ratio)
    })
}

fn mean_variance_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    b.wide(n.input(0)?, |b, x| {
        let axes = positions(n.ints("axes").unwrap_or(&[0, 2, 3]), b.rank(x))?;
        let (mean, variance) = b.moments(x, &if axes.is_empty() { span(0..b.rank(x)) } else { axes })?;
        let deviation = b.sqrt(variance).and_then(|deviation| b.add(deviation, n.float("epsilon", 1e-9)))?;
        b.sub(x, mean).and_then(|centred| b.div(centred, deviation))
    })
}

fn local_response_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let size = n.count("size")?;
    let mut windows = Windows::new(&[size.into()]);
    windows.share_padding(0, (size - 1).into(), true);
    b.wide(n.input(0)?, |b, x| {
        let last = b.rank_from(x, 2)? - 1;
        let squares = b.square(x).and_then(|squares| b.move_axis(squares, 1, last))?;
        let sums = b.pool(Reducer::Sum, squares, &windows).and_then(|sums| b.move_axis(sums, last, 1))?;
        let base = b.affine(sums, n.float("alpha", 1e-4) / size as f64, n.float("bias", 1.0))?;
        b.pow(base, n.float("beta", 0.75)).and_then(|divisor| b.div(x, divisor))
    })
}

/// The loss of log-probabilities whose classes lie along axis 1.
fn likelihood_loss(b: &mut Emitter, n: &Node<'_>, log_probabilities: Value) -> Result<Value> {
    let labels = b.cast(n.input(1)?, ElementType::I64)?;
    let reduction =
        n.choice("reduction", &[("mean", Some(Reducer::Avg)), ("sum", Some(Reducer::Sum)), ("none", None)])?;
    let (shape, axes) = (b.shape(labels), span(0..b.rank_from(labels, 1)?));
    let is_ignored = n.maybe_int("ignore_index").map(|ignored| b.equal(labels, ignored)).transpose()?;
    let unless_ignored = |b: &mut Emitter, x: Value| is_ignored.map_or(Ok(x), |is_ignored| b.select(is_ignored, 0, x));
    let labels = unless_ignored(b, labels)?;
    b.wide(log_probabilities, |b, log_probabilities| {
        let chosen = b.unsqueeze(labels, &[1]).and_then(|labels| b.gather_elements(log_probabilities, labels, 1))?;
        let mut losses = b.reshape(chosen, &shape).and_then(|chosen| b.neg(chosen))?;
        let mut weights = b.full_like(losses, 1)?;
        if let Some(table) = n.optional(2) {
            weights = b.widened(table).and_then(|table| b.gather(table, labels, 0))?;
            losses = b.mul(losses, weights)?;
        }
        let losses = unless_ignored(b, losses)?;
        let total = b.sum(losses, if reduction.is_some() { &axes } else { &[] }, false)?;
        if reduction != Some(Reducer::Avg) {
            return Ok(total);
        }
        let weight = unless_ignored(b, weights).and_then(|weights| b.sum(weights, &axes, false))?;
        b.div(total, weight)
    })
}

fn cross_entropy_loss(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let scores = n.input(0)?;
    let logs = b.widened(scores).and_then(|scores| b.precise_log_softmax(scores, 1))?;
    [likelihood_loss(b, n, logs)?, logs].into_iter().map(|result| b.cast_like(result, scores)).collect()
}
