//! Matrix products, of floats and of quantised integers.

use irc_dialects::ir::ElementType::{self, F32, I32, U8};
use irc_dialects::ir::{Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};
use smallvec::smallvec;

use super::window::{CONV, convolve};
use super::{ANY, Emitter, Node, Operator, many, one};
use crate::import::lowering::span;

pub const OPERATORS: &[Operator] = &[
    one("MatMul", 2, "", |b, n| b.matmul(n.input(0)?, n.input(1)?)),
    one("Gemm", 3, "alpha beta transA transB", gemm),
    one("Einsum", ANY, "equation", |b, n| b.einsum(&n.text("equation", "").replace(' ', ""), &n.rest(0)?)),
    one("GroupedMatMul", 4, "transB", grouped_matmul),
    one("QuantizeLinear", 3, "axis block_size output_dtype precision saturate", quantize_linear),
    one("DequantizeLinear", 3, "axis block_size output_dtype", dequantize_linear),
    many("DynamicQuantizeLinear", 1, "", dynamic_quantize_linear),
    one("MatMulInteger", 4, "", |b, n| integer_matmul(b, n.first()?, [n.optional(2), n.optional(3)])),
    one("ConvInteger", 4, CONV, |b, n| integer_conv(b, n, n.first()?, [n.optional(2), n.optional(3)])),
    one("QLinearMatMul", 8, "", quantised_matmul),
    one("QLinearConv", 9, CONV, quantised_conv),
];

fn gemm(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let ([left, right], mut attrs) = (n.first()?, attrs![]);
    let [_, _] = b.exactly(right)?;
    if n.flag("transA", false) && b.rank(left) > 1 {
        attrs = attrs.with("transpose_a", true);
    }
    if n.flag("transB", false) {
        attrs = attrs.with("transpose_b", true);
    }
    let product = b.emit_one(&tensor::MATMUL, &[left, right], attrs)?;
    let (product, beta) = (b.affine(product, n.float("alpha", 1.0), 0)?, n.float("beta", 1.0));
    match n.optional(2).filter(|_| beta != 0.0) {
        Some(bias) => b.affine(bias, beta, 0).and_then(|bias| b.add(product, bias)),
        None => Ok(product),
    }
}

fn grouped_matmul(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [x, weights, groups] = n.first()?;
    let chosen = b.gather(weights, groups, 0)?;
    let product = b.einsum(if n.flag("transB", false) { "mk,msnk->msn" } else { "mk,mskn->msn" }, &[x, chosen])?;
    n.optional(3).map_or(Ok(product), |bias| b.gather(bias, groups, 0).and_then(|bias| b.add(product, bias)))
}

/// A scale or a zero point as `element`s that broadcast to `x`: one for all, along an axis, or for blocks of it.
fn spread(b: &mut Emitter, n: &Node<'_>, parameter: Value, x: Value, element: ElementType) -> Result<Value> {
    let (parameter, rank, block) = (b.cast(parameter, element)?, b.rank(x), n.int("block_size", 0));
    if b.ty(parameter).count() == Dim::ONE {
        return b.reshape(parameter, &[]);
    }
    let axis = n.axis(rank, 1)?;
    let size = b.size(x, axis);
    if block <= 0 {
        return b.reshape(parameter, &[size]).and_then(|vector| b.along(vector, axis, rank));
    }
    let blocks = b.iota(&[size], 0, ElementType::I64).and_then(|steps| b.div(steps, block))?;
    b.gather(parameter, blocks, axis)
}

/// Rounds, adds the zero point and saturates.
fn quantised(b: &mut Emitter, scaled: Value, zero: Option<Value>, element: ElementType) -> Result<Value> {
    ensure!(element.is_integer(), Unsupported, "quantising to {element} is not supported");
    let rounded = b.cast(scaled, F32).and_then(|scaled| b.round(scaled))?;
    let shifted = zero.map_or(Ok(rounded), |zero| b.cast(zero, F32).and_then(|zero| b.add(rounded, zero)))?;
    b.cast(shifted, element)
}

fn quantize_linear(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let ([x, scale], zero) = (n.first()?, n.optional(2));
    let precision = n.element("precision", if b.element(scale).is_float() { b.element(scale) } else { F32 })?;
    let element = n.element("output_dtype", zero.map_or(U8, |zero| b.element(zero)))?;
    let (x, scale) = (b.cast(x, precision)?, spread(b, n, scale, x, precision)?);
    let (scaled, zero) = (b.div(x, scale)?, zero.map(|zero| spread(b, n, zero, x, F32)).transpose()?);
    quantised(b, scaled, zero, element)
}

fn dequantize_linear(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [x, scale] = n.first()?;
    let element = n.element("output_dtype", b.element(scale))?;
    let (mut real, scale) = (b.cast(x, F32)?, spread(b, n, scale, x, F32)?);
    if let Some(zero) = n.optional(2) {
        real = spread(b, n, zero, x, F32).and_then(|zero| b.sub(real, zero))?;
    }
    b.mul(real, scale).and_then(|scaled| b.cast(scaled, element))
}

fn dynamic_quantize_linear(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let x = n.input(0)?;
    let axes = span(0..b.rank(x));
    let low = b.min(x, &axes, false).and_then(|low| b.minimum(low, 0))?;
    let high = b.max(x, &axes, false).and_then(|high| b.maximum(high, 0))?;
    let step = b.sub(high, low).and_then(|range| b.div(range, 255))?;
    let scale = b.equal(high, low).and_then(|is_empty| b.select(is_empty, 1, step))?;
    let zero = b.neg(low).and_then(|depth| b.div(depth, scale))?;
    let (zero, scaled) = (quantised(b, zero, None, U8)?, b.div(x, scale)?);
    Ok(smallvec![quantised(b, scaled, Some(zero), U8)?, scale, zero])
}

/// A parameter with one element, or one for each position of the axis that is `depth` from the end.
fn per_line(b: &mut Emitter, parameter: Value, depth: usize, element: ElementType) -> Result<Value> {
    let parameter = b.cast(parameter, element)?;
    match b.rank(parameter) {
        1 if b.size(parameter, 0) == Dim::ONE => b.reshape(parameter, &[]),
        1 => b.along(parameter, 0, depth.max(1)),
        _ => Ok(parameter),
    }
}

fn centred(b: &mut Emitter, x: Value, zero: Option<Value>, depth: usize) -> Result<Value> {
    let x = b.cast(x, I32)?;
    zero.map_or(Ok(x), |zero| per_line(b, zero, depth, I32).and_then(|zero| b.sub(x, zero)))
}

fn integer_matmul(b: &mut Emitter, [left, right]: [Value; 2], zeros: [Option<Value>; 2]) -> Result<Value> {
    let (left, right) = (centred(b, left, zeros[0], 2)?, centred(b, right, zeros[1], 1)?);
    b.matmul(left, right)
}

fn integer_conv(b: &mut Emitter, n: &Node<'_>, [x, weight]: [Value; 2], zeros: [Option<Value>; 2]) -> Result<Value> {
    let (x, weight) = (centred(b, x, zeros[0], 1)?, centred(b, weight, zeros[1], b.rank(weight))?);
    convolve(b, n, x, weight)
}

/// Quantises the integer product of a `QLinear` operator, whose three scales lie at these depths.
fn requantised(b: &mut Emitter, n: &Node<'_>, product: Value, depths: [usize; 3]) -> Result<Value> {
    let [_, first, _, _, second, _, scale, zero] = n.first()?;
    let (first, second) = (per_line(b, first, depths[0], F32)?, per_line(b, second, depths[1], F32)?);
    let (both, scale) = (b.mul(first, second)?, per_line(b, scale, depths[2], F32)?);
    let (ratio, product) = (b.div(both, scale)?, b.cast(product, F32)?);
    let (scaled, element, zero) = (b.mul(product, ratio)?, b.element(zero), per_line(b, zero, depths[2], F32)?);
    quantised(b, scaled, Some(zero), element)
}

fn quantised_matmul(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let product = integer_matmul(b, [n.input(0)?, n.input(3)?], [n.optional(2), n.optional(5)])?;
    requantised(b, n, product, [2, 1, 2])
}

fn quantised_conv(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let product = integer_conv(b, n, [n.input(0)?, n.input(3)?], [n.optional(2), n.optional(5)])?;
    let product = b.add_per_channel(product, n.optional(8))?;
    requantised(b, n, product, [1, b.rank(product) - 1, 1])
}
