//! Random numbers. They follow from a node's seed, from the turn of each loop around it, and from the weight
//! `random_seed`, so they are the same under every layout.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{self, Bool, F32, F64, I32};
use irc_dialects::ir::{Value, Values};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, attrs, ensure, tensor};
use smallvec::smallvec;

use super::{Emitter, Node, Operator, many, one};
use crate::onnx::node::missing;

pub const OPERATORS: &[Operator] = &[
    one("RandomUniform", 0, "dtype high low seed shape", |b, n| uniform(b, n, &stated_shape(n)?, F32)),
    one("RandomNormal", 0, "dtype mean scale seed shape", |b, n| normal(b, n, &stated_shape(n)?, F32)),
    one("RandomUniformLike", 1, "dtype high low seed", |b, n| like(b, n, uniform)),
    one("RandomNormalLike", 1, "dtype mean scale seed", |b, n| like(b, n, normal)),
    one("Bernoulli", 1, "dtype seed", bernoulli),
    one("Multinomial", 1, "dtype sample_size seed", multinomial),
    many("Dropout", 3, "ratio seed", dropout),
];

type Distribution = fn(&mut Emitter, &Node<'_>, &[Dim], ElementType) -> Result<Value>;

fn like(b: &mut Emitter, n: &Node<'_>, distribution: Distribution) -> Result<Value> {
    let (shape, element) = (b.shape(n.input(0)?), b.element(n.input(0)?));
    distribution(b, n, &shape, element)
}

fn stated_shape(n: &Node<'_>) -> Result<Shape> {
    Ok(n.ints("shape").ok_or_else(|| missing("shape"))?.iter().map(|&size| size.into()).collect())
}

/// Numbers in `[0, 1)`. Each of a node's draws has a `stream` of its own.
fn draw(
    b: &mut Emitter,
    n: &Node<'_>,
    seed: Option<i64>,
    stream: i64,
    shape: &[Dim],
    element: ElementType,
) -> Result<Value> {
    const STREAMS: i64 = 2;
    // Fowler, Noll and Vo's hash, which stays the same from one release to the next.
    let of_name = |name: &str| {
        name.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
    };
    let seed = seed.unwrap_or_else(|| of_name(&b.origin().value).into()).wrapping_mul(STREAMS) + stream;
    let key = n.scope.random_key(b)?;
    b.emit_one(&tensor::RANDOM_UNIFORM, &[key], attrs![shape = shape, seed = seed, dtype = element])
}

fn float_seed(n: &Node<'_>) -> Option<i64> {
    n.maybe_float("seed").map(|seed| (seed as f32).to_bits().into())
}

fn float_type(n: &Node<'_>, default: ElementType) -> Result<ElementType> {
    let element = n.element("dtype", default)?;
    ensure!(element.is_float(), Invalid, "it draws floats, not {element}");
    Ok(element)
}

fn uniform(b: &mut Emitter, n: &Node<'_>, shape: &[Dim], default: ElementType) -> Result<Value> {
    let (low, high) = (n.float("low", 0.0), n.float("high", 1.0));
    let unit = draw(b, n, float_seed(n), 0, shape, float_type(n, default)?)?;
    b.wide(unit, |b, unit| b.affine(unit, high - low, low))
}

/// By Box and Muller's transform.
fn normal(b: &mut Emitter, n: &Node<'_>, shape: &[Dim], default: ElementType) -> Result<Value> {
    let element = float_type(n, default)?;
    let mut unit = |stream| draw(b, n, float_seed(n), stream, shape, element.accumulator());
    let (first, second) = (unit(0)?, unit(1)?);
    let log = b.sub(1, first).and_then(|positive| b.log(positive))?;
    let radius = b.mul(log, -2).and_then(|square| b.sqrt(square))?;
    let cosine = b.mul(second, std::f64::consts::TAU).and_then(|angle| b.cos(angle))?;
    let standard = b.mul(radius, cosine)?;
    b.affine(standard, n.float("scale", 1.0), n.float("mean", 0.0)).and_then(|drawn| b.cast(drawn, element))
}

fn bernoulli(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = n.input(0)?;
    let (chance, element) = (b.widened(x)?, n.element("dtype", b.element(x))?);
    let unit = draw(b, n, float_seed(n), 0, &b.shape(x), b.element(chance))?;
    b.less(unit, chance).and_then(|happens| b.cast(happens, element))
}

/// The class whose share of the running total a uniform number falls in.
fn multinomial(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let ([batch, classes], element) = (b.exactly(n.input(0)?)?, n.element("dtype", I32)?);
    let samples = n.count_or("sample_size", 1)?;
    let shares = b.cast(n.input(0)?, F64).and_then(|logits| b.softmax(logits, 1))?;
    let running = b.cumsum(shares, 1).and_then(|it| b.unsqueeze(it, &[1]))?;
    let total = b.narrow(running, 2, classes - 1, Dim::ONE)?;
    let point =
        draw(b, n, float_seed(n), 0, &[batch, samples.into(), Dim::ONE], F64).and_then(|it| b.mul(it, total))?;
    let is_passed = b.less_equal(running, point).and_then(|flags| b.cast(flags, element))?;
    b.sum(is_passed, &[2], false)
}

fn dropout(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    ensure!(n.opset >= 7, Unsupported, "before opset 7 it trains by default, which is not supported");
    let (x, mode) = (n.input(0)?, n.optional(2).map(|mode| b.reshape(mode, &[])).transpose()?);
    let (shape, element) = (b.shape(x), b.element(x));
    let is_zero = |b: &mut Emitter, value| b.tensor(value).is_some_and(|known| known.to_f64() == [0.0]);
    let Some(mode) = mode.filter(|&mode| !is_zero(b, mode) && !n.optional(1).is_some_and(|ratio| is_zero(b, ratio)))
    else {
        return Ok(smallvec![x, b.full(&shape, 1, if n.opset < 10 { element } else { Bool })?]);
    };
    let ratio = n.optional(1).map_or_else(|| b.scalar(0.5, F32), Ok)?;
    let ratio = b.cast(ratio, element.accumulator()).and_then(|ratio| b.reshape(ratio, &[]))?;
    let ratio = b.select(mode, ratio, 0)?;
    let unit = draw(b, n, n.maybe_int("seed"), 0, &shape, element.accumulator())?;
    let (is_kept, share) = (b.greater_equal(unit, ratio)?, b.sub(1, ratio)?);
    let y = b.wide(x, |b, x| b.div(x, share).and_then(|scaled| b.select(is_kept, scaled, 0)))?;
    Ok(smallvec![y, is_kept])
}
