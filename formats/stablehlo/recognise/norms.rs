//! `layer_norm` and `rms_norm`, as people write them with `jax.numpy` and as Flax does.

use irc_dialects::attrs;
use irc_dialects::internal::*;
use irc_dialects::ir::{Op, Operand, Value};
use irc_dialects::tensor::{ADD, DIV, LAYER_NORM, MAXIMUM, MUL, RESHAPE, RMS_NORM, RSQRT, SQRT, SUB};

use super::Composite;
use super::graph::{Graph, Statistic};

struct Norm {
    /// What is normalised, and over which axes.
    of: Statistic,
    is_centred: bool,
    eps: f64,
    scale: Option<Value>,
}

pub fn at(graph: &Graph<'_>, op: &Op) -> Option<Composite> {
    let result = *op.results.first()?;
    let shifted = graph.either_way(result, &ADD, |norm, bias| {
        let norm = scaled(graph, norm).filter(|norm| norm.is_centred)?;
        Some((Some(parameter(graph, &norm.of, bias)?), norm))
    });
    let (bias, Norm { of, is_centred, eps, scale }) = shifted.or_else(|| Some((None, scaled(graph, result)?)))?;
    let (axis, ty) = (*of.axes.first()?, graph.function.ty(of.x));
    let is_last = of.axes.iter().copied().eq(axis..ty.rank());
    let mut operands = vec![of.x.into(), scale.map_or(1.into(), Operand::from)];
    operands.extend(is_centred.then(|| bias.map_or(0.into(), Operand::from)));
    let (def, attrs) = (if is_centred { &LAYER_NORM } else { &RMS_NORM }, attrs![axis = axis, eps = eps]);
    (is_last && ty.with_dist(None) == graph.function.ty(result).with_dist(None)).then_some(Composite {
        def,
        operands,
        attrs,
    })
}

/// A scale or a bias with one number for each normalised element, before it was given leading dims.
fn parameter(graph: &Graph<'_>, of: &Statistic, x: Value) -> Option<Value> {
    let wanted = &graph.shape(of.x)[*of.axes.first()?..];
    let before = graph.operands(x, &RESHAPE).map(|[before]| before).filter(|_| graph.shape(x).ends_with(wanted));
    [x].into_iter().chain(before).find(|&x| graph.shape(x) == wanted)
}

/// `unit`, `unit * scale`, or `values * (factor * scale)`.
fn scaled(graph: &Graph<'_>, x: Value) -> Option<Norm> {
    let with = |norm: Norm, scale| Some(Norm { scale: Some(parameter(graph, &norm.of, scale)?), ..norm });
    let scaled_factor =
        |values, both| graph.either_way(both, &MUL, |factor, scale| with(times(graph, values, factor)?, scale));
    unit(graph, x)
        .or_else(|| graph.either_way(x, &MUL, |x, scale| with(unit(graph, x)?, scale)))
        .or_else(|| graph.either_way(x, &MUL, scaled_factor))
}

/// `values * rsqrt(power)` or `values / sqrt(power)`.
fn unit(graph: &Graph<'_>, x: Value) -> Option<Norm> {
    graph.either_way(x, &MUL, |values, factor| times(graph, values, factor)).or_else(|| {
        let [values, root] = graph.operands(x, &DIV)?;
        by_power(graph, values, graph.operands::<1>(root, &SQRT)?[0])
    })
}

fn times(graph: &Graph<'_>, values: Value, factor: Value) -> Option<Norm> {
    by_power(graph, values, graph.operands::<1>(factor, &RSQRT)?[0])
}

/// The norm in which `power` is the mean square of `values`, plus a small number.
fn by_power(graph: &Graph<'_>, values: Value, power: Value) -> Option<Norm> {
    let (power, eps) = graph.either_way(power, &ADD, |power, eps| Some((power, graph.number(eps)?)))?;
    let layer = centred(graph, values).filter(|of| variance(graph, power).is_some_and(|own| graph.are_alike(of, &own)));
    let root_mean_square = || mean_square(graph, power).filter(|of| of.x == values);
    Some(Norm { is_centred: layer.is_some(), of: layer.or_else(root_mean_square)?, eps, scale: None })
}

/// `x - mean(x)`.
fn centred(graph: &Graph<'_>, values: Value) -> Option<Statistic> {
    let [x, mean] = graph.operands(values, &SUB)?;
    let of = graph.mean(mean)?;
    (graph.narrow(of.x) == graph.narrow(x)).then_some(Statistic { x, ..of })
}

fn squared(graph: &Graph<'_>, square: Value) -> Option<Value> {
    graph.operands(square, &MUL).filter(|[x, other]| x == other).map(|[x, _]| x)
}

fn mean_square(graph: &Graph<'_>, power: Value) -> Option<Statistic> {
    let of = graph.mean(power)?;
    Some(Statistic { x: squared(graph, graph.narrow(of.x))?, ..of })
}

/// The mean square of what is centred, or `max(0, mean(x^2) - mean(x)^2)`.
fn variance(graph: &Graph<'_>, power: Value) -> Option<Statistic> {
    if let Some(squares) = mean_square(graph, power) {
        return centred(graph, squares.x).filter(|of| of.axes == squares.axes);
    }
    // Flax gives the statistics their last dim only at the end.
    let flat = graph.operands(power, &RESHAPE).map_or(power, |[flat]| flat);
    let difference = graph.either_way(flat, &MAXIMUM, |x, zero| (graph.number(zero)? == 0.0).then_some(x));
    let [second, first] = graph.operands(difference.unwrap_or(flat), &SUB)?;
    let (squares, of) = (graph.flat_mean(second)?, graph.flat_mean(squared(graph, first)?)?);
    let is_variance = graph.narrow(squared(graph, graph.narrow(squares.x))?) == graph.narrow(of.x)
        && squares.axes == of.axes
        && graph.shape(second) == graph.shape(first);
    graph.aligned(power, of).filter(|_| is_variance)
}
