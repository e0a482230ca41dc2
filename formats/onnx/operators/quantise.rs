//! Between floats and integers, and the products that are written in integers.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{self, F32, I8, U8};
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::tensor::MIDDLE_CODE;
use irc_dialects::{Result, ensure};

use super::window::{CONV, convolve_codes};
use super::{Emitter, Node, Operator, many, one};
use crate::lowering::quantised::{Codes, Quantised};
use crate::onnx::elements::four_bit_type;

pub const OPERATORS: &[Operator] = &[
    one("QuantizeLinear", 3, "axis block_size output_dtype precision saturate", quantize_linear),
    one("DequantizeLinear", 3, "axis block_size output_dtype", dequantize_linear),
    many("DynamicQuantizeLinear", 1, "", |b, n| Ok(b.quantised_to_own_range(n.input(0)?)?[..].into())),
    one("MatMulInteger", 4, "", |b, n| {
        let (left, right) = (codes(b, n.input(0)?, n.optional(2), 2)?, codes(b, n.input(1)?, n.optional(3), 1)?);
        b.integer_matmul(left, right)
    }),
    one("ConvInteger", 4, CONV, |b, n| integer_conv(b, n, n.first()?, [n.optional(2), n.optional(3)])),
    one("QLinearMatMul", 8, "", quantised_matmul),
    one("QLinearConv", 9, CONV, quantised_conv),
];

/// A scale or a zero point that broadcasts to `x`: one for all, along an axis, or for blocks of it.
fn spread(b: &mut Emitter, n: &Node<'_>, parameter: Value, x: Value) -> Result<Value> {
    let (rank, block) = (b.rank(x), n.int("block_size", 0));
    if b.ty(parameter).count() == Dim::ONE {
        return b.reshape(parameter, &[]);
    }
    if let Some(number) = b.uniform(parameter) {
        let element = b.element(parameter);
        return b.scalar(number, element);
    }
    let axis = n.axis(rank, 1)?;
    let size = b.size(x, axis);
    if block <= 0 {
        return b.reshape(parameter, &[size]).and_then(|vector| b.along(vector, axis, rank));
    }
    ensure!(b.rank(parameter) == rank, Invalid, "{} does not fit the blocks of {}", b.ty(parameter), b.ty(x));
    let blocks = b.iota(&[size], 0, ElementType::I64).and_then(|steps| b.div(steps, block))?;
    b.gather(parameter, blocks, axis)
}

fn quantize_linear(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let ([x, scale], zero, quantisation) = (n.first()?, n.optional(2), &n.scope.model.quantisation);
    // As ONNX Runtime does, 16-bit floats are divided in f32: a rounded quotient would skip levels.
    let usual = if b.element(scale).is_float() { b.element(scale).accumulator() } else { F32 };
    let precision = n.element("precision", usual)?;
    let four_bits = four_bit_type(n.int("output_dtype", 0));
    let element = four_bits.map_or_else(|| n.element("output_dtype", zero.map_or(U8, |zero| b.element(zero))), Ok)?;
    let has_four_bits = four_bits.is_some() || zero.is_some_and(|zero| quantisation.has_four_bits(zero));

    let (real, scale) = (b.cast(x, precision)?, b.cast(scale, precision).and_then(|scale| spread(b, n, scale, x))?);
    let scaled = match quantisation.is_integer_product(x) {
        // As in the `QLinear` operators. A division would take longer than a shallow product.
        true => b.div(1, scale).and_then(|inverse| b.mul(real, inverse))?,
        false => b.div(real, scale)?,
    };
    let zero = zero.map(|zero| spread(b, n, zero, x)).transpose()?;
    let codes = b.rounded_to_codes(scaled, zero, element)?;
    if !has_four_bits {
        return Ok(codes);
    }
    let lowest = if element == I8 { -MIDDLE_CODE } else { 0 };
    b.clamp(codes, lowest, lowest + 2 * MIDDLE_CODE - 1).inspect(|&codes| quantisation.note_four_bits(codes))
}

fn dequantize_linear(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [x, scale] = n.first()?;
    let (element, scale) = (n.element("output_dtype", b.element(scale))?, b.cast(scale, F32)?);
    if let Some(real) = four_bit_blocks(b, n, x, scale)? {
        return b.cast(real, element);
    }
    let zero = n.optional(2).map(|zero| spread(b, n, zero, x)).transpose()?;
    let quantised = Quantised { codes: b.codes(x, zero)?, scale: spread(b, n, scale, x)? };
    let real = b.dequantised(quantised).and_then(|real| b.cast(real, element))?;
    if element == F32 {
        n.scope.model.quantisation.note_dequantised(real, quantised);
    }
    Ok(real)
}

/// Whole blocks of 4-bit codes, in the form that products read without a wide copy.
fn four_bit_blocks(b: &mut Emitter, n: &Node<'_>, x: Value, scales: Value) -> Result<Option<Value>> {
    let (rank, block) = (b.rank(x), n.int("block_size", 0));
    if !n.scope.model.quantisation.has_four_bits(x) || block <= 0 || block % 2 != 0 || b.rank(scales) != rank {
        return Ok(None);
    }
    let (axis, last) = (n.axis(rank, 1)?, rank - 1);
    let blocks = b.size(scales, axis);
    if blocks * block != b.size(x, axis) {
        return Ok(None);
    }
    let offset = if b.element(x) == I8 { MIDDLE_CODE } else { 0 };
    let codes = b.affine(x, 1, offset).and_then(|codes| b.move_axis(codes, axis, last))?;
    let bytes = b.regroup(codes, last..rank, &[blocks, block.into()]).and_then(|codes| b.packed_nibbles(codes))?;
    let (shape, zero) = (b.shape(scales), b.codes(x, n.optional(2))?.zero);
    let zeros = match zero {
        None if offset == MIDDLE_CODE => None,
        None => Some(b.full(&shape, 0, F32)?),
        Some(zeros) => Some(b.affine(zeros, 1, offset).and_then(|zeros| b.broadcast(zeros, &shape))?),
    };
    let (scales, zeros) = (b.move_axis(scales, axis, last)?, zeros.map(|it| b.move_axis(it, axis, last)).transpose()?);
    b.dequantised_blocks(bytes, 4, scales, zeros).and_then(|real| b.move_axis(real, last, axis)).map(Some)
}

/// A parameter with one element, or one for each position of the axis that is `depth` from the end.
pub fn per_line(b: &mut Emitter, parameter: Value, depth: usize) -> Result<Value> {
    match b.rank(parameter) {
        1 if b.size(parameter, 0) == Dim::ONE => b.reshape(parameter, &[]),
        1 => b.along(parameter, 0, depth.max(1)),
        _ => Ok(parameter),
    }
}

/// Codes whose zero point is as [`per_line`] takes it.
pub fn codes(b: &mut Emitter, value: Value, zero: Option<Value>, depth: usize) -> Result<Codes> {
    ensure!(b.element(value).is_integer(), Invalid, "codes must be integers, not {}", b.element(value));
    let zero = b.codes(value, zero)?.zero.map(|zero| per_line(b, zero, depth)).transpose()?;
    Ok(Codes { value, zero })
}

/// The inputs with these numbers as the codes, the scale and the zero point, which are as [`per_line`] takes them.
pub fn quantised_input(b: &mut Emitter, n: &Node<'_>, inputs: [usize; 3], depth: usize) -> Result<Quantised> {
    let scale = b.cast(n.input(inputs[1])?, F32).and_then(|scale| per_line(b, scale, depth))?;
    Ok(Quantised { codes: codes(b, n.input(inputs[0])?, n.optional(inputs[2]), depth)?, scale })
}

fn integer_conv(b: &mut Emitter, n: &Node<'_>, [x, weight]: [Value; 2], zeros: [Option<Value>; 2]) -> Result<Value> {
    let (x, weight) = (codes(b, x, zeros[0], 1)?, codes(b, weight, zeros[1], b.rank(weight))?);
    convolve_codes(b, n, x, weight)
}

/// Quantises the integer product of a `QLinear` operator, whose three scales lie at these depths.
fn requantised(b: &mut Emitter, n: &Node<'_>, product: Value, depths: [usize; 3]) -> Result<Value> {
    let [_, first, _, _, second, _, scale, zero] = n.first()?;
    let mut wide = |scale, depth| b.cast(scale, F32).and_then(|scale| per_line(b, scale, depth));
    let (first, second, scale) = (wide(first, depths[0])?, wide(second, depths[1])?, wide(scale, depths[2])?);
    let (ratio, product) = (b.mul(first, second).and_then(|both| b.div(both, scale))?, b.cast(product, F32)?);
    let (scaled, element, zero) = (b.mul(product, ratio)?, b.element(zero), per_line(b, zero, depths[2])?);
    b.rounded_to_codes(scaled, Some(zero), element)
}

fn quantised_matmul(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (left, right) = (codes(b, n.input(0)?, n.optional(2), 2)?, codes(b, n.input(3)?, n.optional(5), 1)?);
    let product = b.integer_matmul(left, right)?;
    requantised(b, n, product, [2, 1, 2])
}

fn quantised_conv(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let product = integer_conv(b, n, [n.input(0)?, n.input(3)?], [n.optional(2), n.optional(5)])?;
    let product = b.add_per_channel(product, n.optional(8))?;
    requantised(b, n, product, [1, b.rank(product) - 1, 1])
}
