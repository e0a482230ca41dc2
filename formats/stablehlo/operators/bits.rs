//! Operations on the bits of numbers.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{self, Bf16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use irc_dialects::ir::{Op, OpDef, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};

use super::{Operator, one, pointwise};
use crate::import::emitter::Emitter;
use crate::stablehlo::node::Node;

pub const OPERATORS: &[Operator] = &[
    one("stablehlo.bitcast_convert", 1, bitcast_convert),
    pointwise("stablehlo.count_leading_zeros", 1, leading_zeros),
    pointwise("stablehlo.popcnt", 1, |b, n| population(b, n.operands[0])),
    pointwise("stablehlo.reduce_precision", 1, reduce_precision).with("exponent_bits mantissa_bits"),
    pointwise("stablehlo.shift_right_arithmetic", 2, shift_right_arithmetic),
    pointwise("chlo.next_after", 2, next_after),
];

fn width(element: ElementType) -> i64 {
    8 * element.bytes() as i64
}

/// The signed integers of an element's size.
pub fn signed_like(element: ElementType) -> ElementType {
    match element.bytes() {
        1 => I8,
        2 => I16,
        4 => I32,
        _ => I64,
    }
}

fn unsigned_like(element: ElementType) -> ElementType {
    match element.bytes() {
        1 => U8,
        2 => U16,
        4 => U32,
        _ => U64,
    }
}

/// The bits of a float's exponent and of its fraction.
fn format_of(element: ElementType) -> (i64, i64) {
    let exponent = match element {
        F16 => 5,
        F64 => 11,
        _ => 8,
    };
    (exponent, width(element) - 1 - exponent)
}

/// The same bits in a type of the same size.
pub fn reinterpreted(b: &mut Emitter, x: Value, to: ElementType) -> Result<Value> {
    let from = b.element(x);
    if from == to || (from.is_integer() && to.is_integer()) {
        return b.cast(x, to);
    }
    b.emit_one(&tensor::extra::BITCAST, &[x], attrs![to = to])
}

fn signed_bits(b: &mut Emitter, x: Value) -> Result<Value> {
    let signed = signed_like(b.element(x));
    reinterpreted(b, x, signed)
}

/// An integer that is ordered as IEEE's total order has a float.
pub fn total_order_key(b: &mut Emitter, x: Value) -> Result<Value> {
    let bits = signed_bits(b, x)?;
    let (_, magnitude) = b.element(bits).integer_range();
    let (is_negative, reversed) = (b.less(bits, 0)?, b.xor(bits, magnitude)?);
    b.select(is_negative, reversed, bits)
}

fn bitcast_convert(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, from, to) = (n.operands[0], b.element(n.operands[0]), n.element()?);
    ensure!((from == Bool) == (to == Bool), Unsupported, "irc does not pack bools into bits");
    if from.bytes() == to.bytes() {
        return fraction_in_unit(b, x, to)?.map_or_else(|| reinterpreted(b, x, to), Ok);
    }
    // The narrow elements lie along a last dim, least significant first.
    let whole = unsigned_like(if from.bytes() > to.bytes() { from } else { to });
    let narrow = width(from).min(width(to));
    let count = Dim::from(width(whole) / narrow);
    let shifts = b.iota(&[count], 0, whole).and_then(|positions| b.mul(positions, narrow))?;
    let bits = reinterpreted(b, x, unsigned_like(from))?;
    let moved = if from.bytes() > to.bytes() {
        let rank = b.rank(bits);
        b.unsqueeze(bits, &[rank]).and_then(|bits| b.shift_right(bits, shifts))?
    } else {
        ensure!(b.shape(x).last() == Some(&count), Invalid, "the last dim of {} must be {count}", b.ty(x));
        let placed = b.cast(bits, whole).and_then(|wide| b.shift_left(wide, shifts))?;
        let last = b.rank(placed) - 1;
        b.sum(placed, &[last], false)?
    };
    b.cast(moved, unsigned_like(to)).and_then(|bits| reinterpreted(b, bits, to))
}

/// JAX makes a random float from `bits >> k | bits of 1.0`. Arithmetic gives the same number, and fuses.
fn fraction_in_unit(b: &mut Emitter, x: Value, to: ElementType) -> Result<Option<Value>> {
    if !to.is_float() {
        return Ok(None);
    }
    let (exponent, fraction) = format_of(to);
    let with_constant = |b: &mut Emitter, x: Value, def: &OpDef, wanted: i64| {
        b.settle();
        let Op { operands, .. } = b.producer(x).filter(|op| op.def == def)?.clone();
        let constant = b.producer(operands[1]).filter(|op| *op.def == tensor::CONSTANT)?;
        (constant.attrs.ints("values").ok()?[..] == [wanted]).then_some(operands[0])
    };
    let unit = ((1 << (exponent - 1)) - 1) << fraction;
    let digits = with_constant(b, x, &tensor::OR, unit);
    let Some(digits) = digits.filter(|&it| with_constant(b, it, &tensor::SHIFT_RIGHT, exponent + 1).is_some()) else {
        return Ok(None);
    };
    let digits = b.cast(digits, to)?;
    b.affine(digits, 0.5f64.powi(fraction as i32), 1).map(Some)
}

fn shift_right_arithmetic(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, element) = (n.operands[0], b.element(n.operands[0]));
    ensure!(element.is_integer(), Invalid, "it takes integers, not {element}");
    let (x, count) = (signed_bits(b, x)?, signed_bits(b, n.operands[1])?);
    b.shift_right_signed(x, count).and_then(|shifted| b.cast(shifted, element))
}

/// Adds the counts of neighbouring fields, which double in width.
fn population(b: &mut Emitter, x: Value) -> Result<Value> {
    let (element, mut counts) = (b.element(x), x);
    for field in (0..width(element).ilog2()).map(|step| 1 << step) {
        let low_fields = (0..width(element)).filter(|bit| bit / field % 2 == 0).map(|bit| 1i64 << bit).sum::<i64>();
        let high = b.shift_right(counts, field).and_then(|high| b.and(high, low_fields))?;
        counts = b.and(counts, low_fields).and_then(|low| b.add(low, high))?;
    }
    Ok(counts)
}

fn leading_zeros(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let mut filled = n.operands[0];
    for step in 0..width(b.element(filled)).ilog2() {
        filled = b.shift_right(filled, 1 << step).and_then(|lower| b.or(filled, lower))?;
    }
    b.not(filled).and_then(|leading| population(b, leading))
}

fn next_after(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, goal, element) = (n.operands[0], n.operands[1], b.element(n.operands[0]));
    ensure!(element.is_float(), Invalid, "it takes floats, not {element}");
    let (bits, rises, is_positive) = (signed_bits(b, x)?, b.less(x, goal)?, b.greater(x, 0)?);
    let (grows, larger, smaller) = (b.equal(rises, is_positive)?, b.add(bits, 1)?, b.sub(bits, 1)?);
    let (sign, _) = b.element(bits).integer_range();
    let (least, least_negative) = (b.scalar(1, signed_like(element))?, sign + 1);
    let (from_zero, from_other) = (b.select(rises, least, least_negative)?, b.select(grows, larger, smaller)?);
    let next = b.equal(x, 0).and_then(|is_zero| b.select(is_zero, from_zero, from_other))?;
    let (next, falls) = (reinterpreted(b, next, element)?, b.greater(x, goal)?);
    // Where they are neither apart nor equal, one is NaN.
    let (is_apart, is_there) = (b.or(rises, falls)?, b.equal(x, goal)?);
    b.select(is_there, goal, f64::NAN).and_then(|otherwise| b.select(is_apart, next, otherwise))
}

fn reduce_precision(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, element) = (n.operands[0], b.element(n.operands[0]));
    let (exponent, fraction) = (n.int("exponent_bits", None)?, n.int("mantissa_bits", None)?);
    ensure!(
        element.is_float() && exponent >= 1 && fraction >= 0,
        Invalid,
        "e{exponent}m{fraction} does not suit {element}"
    );
    let (own_exponent, own_fraction) = format_of(element);
    if element == F32 && (exponent, fraction) == format_of(Bf16) {
        return b.cast(x, Bf16).and_then(|rounded| b.cast(rounded, F32));
    }
    let mut y = x;
    if fraction < own_fraction {
        let (bits, dropped) = (signed_bits(b, x)?, own_fraction - fraction);
        let is_odd = b.shift_right(bits, dropped).and_then(|kept| b.and(kept, 1))?;
        let raised = b.add(is_odd, (1i64 << (dropped - 1)) - 1).and_then(|half| b.add(bits, half))?;
        let rounded = b.and(raised, -1i64 << dropped).and_then(|bits| reinterpreted(b, bits, element))?;
        y = b.is_nan(x).and_then(|is_nan| b.select(is_nan, x, rounded))?;
    }
    if exponent < own_exponent {
        // What would be subnormal becomes zero.
        let (bias, size) = ((1 << (exponent - 1)) - 1, b.abs(y)?);
        let (overflows, underflows) = (b.greater_equal(size, 2f64.powi(bias + 1))?, b.less(size, 2f64.powi(1 - bias))?);
        let (infinite, zero) = (b.mul(y, f64::INFINITY)?, b.mul(y, 0)?);
        y = b.select(underflows, zero, y).and_then(|y| b.select(overflows, infinite, y))?;
    }
    Ok(y)
}
