//! Elementwise arithmetic, comparisons and logic.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{self, Bool};
use irc_dialects::ir::{BinaryOp, Value};

use super::{Emitter, Node, Table};
use crate::torch::promotion::common_element;

pub(super) const TABLE: Table = &[
    ("add", |b, n| combination(b, n, BinaryOp::Add, [0, 1])),
    ("sub", |b, n| combination(b, n, BinaryOp::Sub, [0, 1])),
    ("rsub", |b, n| combination(b, n, BinaryOp::Sub, [1, 0])),
    ("mul", |b, n| binary(b, n, if n.element()? == Bool { BinaryOp::And } else { BinaryOp::Mul })),
    ("div true_divide", |b, n| binary(b, n, BinaryOp::Div)),
    ("div.Tensor_mode div.Scalar_mode", rounded_quotient),
    ("floor_divide", |b, n| in_steps(b, n, Emitter::floor_divide)),
    ("remainder", |b, n| in_steps(b, n, Emitter::floor_mod)),
    ("fmod", |b, n| binary(b, n, BinaryOp::Rem)),
    ("pow", power),
    ("maximum max.other", |b, n| binary(b, n, BinaryOp::Maximum)),
    ("minimum min.other", |b, n| binary(b, n, BinaryOp::Minimum)),
    ("fmax", |b, n| in_steps(b, n, |b, x, y| b.ignoring_nan(BinaryOp::Maximum, x, y))),
    ("fmin", |b, n| in_steps(b, n, |b, x, y| b.ignoring_nan(BinaryOp::Minimum, x, y))),
    ("clamp", |b, n| clamp(b, n, "min", "max")),
    ("hardtanh", |b, n| clamp(b, n, "min_val", "max_val")),
    ("copysign", |b, n| in_steps(b, n, Emitter::copysign)),
    ("atan2", |b, n| in_steps(b, n, Emitter::atan2)),
    ("hypot", |b, n| in_steps(b, n, hypotenuse)),
    ("ldexp", |b, n| in_steps(b, n, |b, x, exponent| b.pow(2, exponent).and_then(|power| b.mul(x, power)))),
    ("eq", |b, n| compare(b, n, BinaryOp::Equal)),
    ("ne", |b, n| compare(b, n, BinaryOp::NotEqual)),
    ("lt", |b, n| compare(b, n, BinaryOp::Less)),
    ("le", |b, n| compare(b, n, BinaryOp::LessEqual)),
    ("gt", |b, n| compare(b, n, BinaryOp::Greater)),
    ("ge", |b, n| compare(b, n, BinaryOp::GreaterEqual)),
    ("bitwise_and logical_and __and__", |b, n| binary(b, n, BinaryOp::And)),
    ("bitwise_or logical_or __or__", |b, n| binary(b, n, BinaryOp::Or)),
    ("bitwise_xor logical_xor __xor__", |b, n| binary(b, n, BinaryOp::Xor)),
    ("bitwise_not logical_not", |b, n| n.operand(b, 0, n.element()?).and_then(|x| b.not(x))),
    ("bitwise_left_shift __lshift__", |b, n| binary(b, n, BinaryOp::ShiftLeft)),
    ("bitwise_right_shift __rshift__", |b, n| in_steps(b, n, Emitter::shift_right_signed)),
    ("where.self where.ScalarSelf where.ScalarOther where.Scalar", |b, n| choose(b, n, [0, 1, 2])),
    ("masked_fill", |b, n| choose(b, n, [1, 2, 0])),
];

/// The result's type, or f32 where that has 16 bits and an operand would be rounded to it.
fn working_element(b: &Emitter, n: &Node<'_>) -> Result<ElementType> {
    let element = n.element()?;
    let is_exact = |at: usize| n.optional(at).is_some_and(|x| b.element(x) == element);
    Ok(if is_exact(0) && is_exact(1) { element } else { element.accumulator() })
}

fn pair(b: &mut Emitter, n: &Node<'_>, element: ElementType) -> Result<(Value, Value)> {
    Ok((n.operand(b, 0, element)?, n.operand(b, 1, element)?))
}

fn binary(b: &mut Emitter, n: &Node<'_>, op: BinaryOp) -> Result<Value> {
    let (x, y) = pair(b, n, working_element(b, n)?)?;
    b.binary(op, x, y)
}

/// A function of several operations, between which nothing is rounded to 16 bits.
fn in_steps(b: &mut Emitter, n: &Node<'_>, function: fn(&mut Emitter, Value, Value) -> Result<Value>) -> Result<Value> {
    let (x, y) = pair(b, n, n.element()?.accumulator())?;
    function(b, x, y)
}

fn compare(b: &mut Emitter, n: &Node<'_>, op: BinaryOp) -> Result<Value> {
    let (x, y) = pair(b, n, common_element(b, n)?)?;
    b.binary(op, x, y)
}

/// One argument plus or minus `alpha` times the other.
fn combination(b: &mut Emitter, n: &Node<'_>, op: BinaryOp, [first, second]: [usize; 2]) -> Result<Value> {
    let is_scaled = n.known("alpha") != Some(1.0);
    let element = if is_scaled { n.element()?.accumulator() } else { working_element(b, n)? };
    let (x, mut y) = (n.operand(b, first, element)?, n.operand(b, second, element)?);
    if element.is_integer() && n.known(second) == Some(0.0) {
        return Ok(x);
    }
    let (op, product) = if element == Bool { (BinaryOp::Or, BinaryOp::And) } else { (op, BinaryOp::Mul) };
    if is_scaled {
        y = n.operand(b, "alpha", element).and_then(|alpha| b.binary(product, y, alpha))?;
    }
    b.binary(op, x, y)
}

fn rounded_quotient(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    match n.text("rounding_mode") {
        "floor" => in_steps(b, n, Emitter::floor_divide),
        "trunc" if n.element()?.is_float() => {
            binary(b, n, BinaryOp::Div).and_then(|exact| b.cast(exact, n.element()?)).and_then(|x| b.truncated(x))
        }
        _ => binary(b, n, BinaryOp::Div),
    }
}

fn power(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let element = n.element()?.accumulator();
    let (base, exponent) = pair(b, n, element)?;
    match n.known(1).filter(|_| element.is_float()) {
        Some(0.5) => b.sqrt(base),
        Some(-0.5) => b.rsqrt(base),
        Some(-1.0) => b.div(1, base),
        Some(-2.0) => b.square(base).and_then(|square| b.div(1, square)),
        _ => b.power(base, exponent),
    }
}

fn clamp(b: &mut Emitter, n: &Node<'_>, low: &str, high: &str) -> Result<Value> {
    let element = n.element()?;
    let x = n.operand(b, 0, element)?;
    let mut bound = |key| n.has(key).then(|| n.operand(b, key, element)).transpose();
    match (bound(low)?, bound(high)?) {
        (Some(low), Some(high)) => b.clamp(x, low, high),
        (Some(low), None) => b.maximum(x, low),
        (None, Some(high)) => b.minimum(x, high),
        (None, None) => Ok(x),
    }
}

/// The longer side times a factor, so that no square overflows.
fn hypotenuse(b: &mut Emitter, x: Value, y: Value) -> Result<Value> {
    let (x, y) = (b.abs(x)?, b.abs(y)?);
    let (long, short) = (b.maximum(x, y)?, b.minimum(x, y)?);
    let (is_flat, slope) = (b.equal(short, 0)?, b.div(short, long)?);
    let square = b.select(is_flat, 0, slope).and_then(|slope| b.square(slope))?;
    let length = b.add(square, 1).and_then(|sum| b.sqrt(sum)).and_then(|factor| b.mul(long, factor))?;
    let is_infinite = b.ignoring_nan(BinaryOp::Maximum, x, y).and_then(|long| b.equal(long, f64::INFINITY))?;
    b.select(is_infinite, f64::INFINITY, length)
}

fn choose(b: &mut Emitter, n: &Node<'_>, [condition, then, otherwise]: [usize; 3]) -> Result<Value> {
    let (condition, element) = (n.operand(b, condition, Bool)?, n.element()?);
    let (then, otherwise) = (n.operand(b, then, element)?, n.operand(b, otherwise, element)?);
    b.select(condition, then, otherwise)
}
