//! Normalisations and losses.

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Reducer, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};
use smallvec::smallvec;

use super::{Emitter, Node, Operator, many, one};
use crate::lowering::window::Windows;
use crate::lowering::{positions, span};

pub const OPERATORS: &[Operator] = &[
    many("LayerNormalization", 3, "axis epsilon stash_type", layer_norm),
    one("RMSNormalization", 2, "axis epsilon stash_type", rms_norm),
    // ONNX Runtime's, though it is written in the standard domain.
    one("SimplifiedLayerNormalization", 2, "axis epsilon stash_type", rms_norm),
    many("BatchNormalization", 5, "epsilon is_test momentum spatial training_mode", batch_norm),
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

/// A parameter as the norms of the IR take it: one number, or in the shape of the dims of `x` from `axis` on.
/// None if it also varies along other dims, or has another element type.
fn over_normalised(b: &mut Emitter, parameter: Value, x: Value, axis: usize) -> Result<Option<Value>> {
    let shape = b.shape(x);
    match b.rank(parameter) {
        _ if b.element(parameter) != b.element(x) => Ok(None),
        0 => Ok(Some(parameter)),
        rank if rank <= shape.len() - axis => b.broadcast(parameter, &shape[axis..]).map(Some),
        _ => Ok(None),
    }
}

fn layer_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let [x, scale] = n.first()?;
    let (shape, element) = (b.shape(x), b.element(x));
    let axis = n.axis(shape.len(), -1)?;
    let bias = n.optional(2).map_or_else(|| b.scalar(0, element), Ok)?;
    let attrs = attrs![axis = axis, eps = epsilon(n)];
    let y = match (over_normalised(b, scale, x, axis)?, over_normalised(b, bias, x, axis)?) {
        (Some(scale), Some(bias)) => b.emit_one(&tensor::LAYER_NORM, &[x, scale, bias], attrs)?,
        _ => b.all_wide([scale, bias, x], |b, [scale, bias, x]| {
            let element = b.element(x);
            let (one, zero) = (b.scalar(1, element)?, b.scalar(0, element)?);
            let normal = b.emit_one(&tensor::LAYER_NORM, &[x, one, zero], attrs)?;
            let scaled = b.mul(normal, scale)?;
            b.add(scaled, bias)
        })?,
    };
    if !n.wants(1) && !n.wants(2) {
        return Ok(smallvec![y]);
    }
    let wide = b.widened(x)?;
    let (mean, variance) = b.moments(wide, &span(axis..shape.len()))?;
    let (inverse, stashed) = (b.inverse_deviation(variance, epsilon(n))?, n.element("stash_type", ElementType::F32)?);
    Ok(smallvec![y, b.cast(mean, stashed)?, b.cast(inverse, stashed)?])
}

fn rms_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [x, scale] = n.first()?;
    let axis = n.axis(b.rank(x), -1)?;
    let attrs = attrs![axis = axis, eps = epsilon(n)];
    if let Some(scale) = over_normalised(b, scale, x, axis)? {
        return b.emit_one(&tensor::RMS_NORM, &[x, scale], attrs);
    }
    b.all_wide([scale, x], |b, [scale, x]| {
        let element = b.element(x);
        let one = b.scalar(1, element)?;
        let normal = b.emit_one(&tensor::RMS_NORM, &[x, one], attrs)?;
        let normal = b.cast_like(normal, scale)?;
        b.mul(normal, scale)
    })
}

/// The input of a batch norm with one channel for each element of the parameters. A vector is one channel, and with
/// `spatial = 0` each position of a sample is one.
fn by_channels(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    let rank = b.rank_from(x, 1)?;
    if rank == 1 || !n.flag("spatial", true) { b.merge(x, 1..rank) } else { Ok(x) }
}

fn batch_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let is_test = n.opset >= 7 || n.flag("is_test", false);
    ensure!(is_test, Unsupported, "before opset 7 it trains unless `is_test` is set, which is not supported");
    let [input, scale, bias, running_mean, running_variance] = n.first()?;
    let (x, shape) = (by_channels(b, n, input)?, b.shape(input));
    // Before opset 14, a node trains if it has the outputs that training gives.
    let trains = if n.opset < 14 { n.wants(1) || n.wants(2) } else { n.flag("training_mode", false) };
    if !trains {
        let y = b.batch_norm(x, [scale, bias, running_mean, running_variance], epsilon(n))?;
        return Ok(smallvec![b.reshape(y, &shape)?]);
    }
    let (axes, wide) = ([vec![0], span(2..b.rank(x))].concat(), b.widened(x)?);
    let (mean, variance) = b.moments(wide, &axes)?;
    let y = b.batch_norm(x, [scale, bias, mean, variance], epsilon(n))?;
    let mut results: Values = smallvec![b.reshape(y, &shape)?];
    for (running, current) in [(running_mean, mean), (running_variance, variance)] {
        results.push(b.wide(running, |b, running| {
            let shape = b.shape(running);
            let current = b.reshape(current, &shape)?;
            let current = b.cast_like(current, running)?;
            b.apply(&tensor::LERP, &[current.into(), running.into(), n.float("momentum", 0.9).into()], attrs![])
        })?);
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
        let is_zero = b.equal(norm, 0)?;
        let divisor = b.select(is_zero, f64::INFINITY, norm)?;
        b.div(x, divisor)
    })
}

fn mean_variance_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    b.wide(n.input(0)?, |b, x| {
        let axes = positions(n.ints("axes").unwrap_or(&[0, 2, 3]), b.rank(x))?;
        let axes = if axes.is_empty() { span(0..b.rank(x)) } else { axes };
        let mean = b.mean(x, &axes, true)?;
        let centred = b.sub(x, mean)?;
        // A norm has a gradient where all elements are equal; the root of the variance has none.
        let norm = b.p_norm(centred, 2, &axes, true)?;
        let (count, element) = (axes.iter().map(|&axis| b.size(x, axis)).product::<Dim>(), b.element(x));
        let count = b.scalar(count, element)?;
        let root = b.sqrt(count)?;
        let deviation = b.div(norm, root)?;
        let divisor = b.add(deviation, n.float("epsilon", 1e-9))?;
        b.div(centred, divisor)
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
