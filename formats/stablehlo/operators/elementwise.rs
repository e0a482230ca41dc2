//! Arithmetic, comparisons and elementary functions.

use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, ElementType, Value};
use irc_dialects::shape::{Constraint, Relation};
use irc_dialects::{Result, bail};

use super::bits::total_order_key;
use super::{Operator, pointwise};
use crate::import::emitter::Emitter;
use crate::stablehlo::node::Node;

macro_rules! unary {
    ($name:literal, $method:ident) => {
        pointwise($name, 1, |b, n| b.$method(n.operands[0]))
    };
}

macro_rules! binary {
    ($name:literal, $method:ident) => {
        pointwise($name, 2, |b, n| b.$method(n.operands[0], n.operands[1]))
    };
}

pub const OPERATORS: &[Operator] = &[
    unary!("stablehlo.abs", abs),
    unary!("stablehlo.ceil", ceil),
    unary!("stablehlo.cosine", cos),
    unary!("stablehlo.exponential", exp),
    unary!("stablehlo.exponential_minus_one", expm1),
    unary!("stablehlo.floor", floor),
    unary!("stablehlo.log", log),
    unary!("stablehlo.log_plus_one", log1p),
    unary!("stablehlo.logistic", sigmoid),
    unary!("stablehlo.negate", neg),
    unary!("stablehlo.not", not),
    unary!("stablehlo.round_nearest_even", round),
    unary!("stablehlo.rsqrt", rsqrt),
    unary!("stablehlo.sign", sign),
    unary!("stablehlo.sine", sin),
    unary!("stablehlo.sqrt", sqrt),
    unary!("stablehlo.tan", tan),
    unary!("stablehlo.tanh", tanh),
    unary!("chlo.acos", acos),
    unary!("chlo.acosh", acosh),
    unary!("chlo.asin", asin),
    unary!("chlo.asinh", asinh),
    unary!("chlo.atan", atan),
    unary!("chlo.atanh", atanh),
    unary!("chlo.cosh", cosh),
    unary!("chlo.erf", erf),
    unary!("chlo.sinh", sinh),
    unary!("chlo.square", square),
    unary!("chlo.tan", tan),
    unary!("@mhlo.erf", erf),
    unary!("@mhlo.tan", tan),
    binary!("stablehlo.and", and),
    binary!("stablehlo.atan2", atan2),
    binary!("stablehlo.maximum", maximum),
    binary!("stablehlo.minimum", minimum),
    binary!("stablehlo.or", or),
    binary!("stablehlo.power", power),
    binary!("stablehlo.shift_left", shift_left),
    binary!("stablehlo.shift_right_logical", shift_right),
    binary!("stablehlo.subtract", sub),
    binary!("stablehlo.xor", xor),
    pointwise("stablehlo.add", 2, |b, n| numeric_or_logical(b, n, BinaryOp::Add, BinaryOp::Or)),
    pointwise("stablehlo.multiply", 2, |b, n| numeric_or_logical(b, n, BinaryOp::Mul, BinaryOp::And)),
    pointwise("stablehlo.divide", 2, |b, n| division(b, n, BinaryOp::Div)),
    pointwise("stablehlo.remainder", 2, |b, n| division(b, n, BinaryOp::Rem)),
    pointwise("stablehlo.compare", 2, compare).with("comparison_direction compare_type"),
    pointwise("stablehlo.select", 3, select),
    pointwise("stablehlo.clamp", 3, |b, n| b.clamp(n.operands[1], n.operands[0], n.operands[2])),
    pointwise("stablehlo.convert", 1, |b, n| b.cast(n.operands[0], n.element()?)),
    pointwise("stablehlo.cbrt", 1, cube_root),
    pointwise("stablehlo.round_nearest_afz", 1, round_half_away),
    pointwise("stablehlo.is_finite", 1, |b, n| b.abs(n.operands[0]).and_then(|size| b.less(size, f64::INFINITY))),
    pointwise("chlo.is_inf", 1, |b, n| b.abs(n.operands[0]).and_then(|size| b.equal(size, f64::INFINITY))),
    pointwise("chlo.is_pos_inf", 1, |b, n| b.equal(n.operands[0], f64::INFINITY)),
    pointwise("chlo.is_neg_inf", 1, |b, n| b.equal(n.operands[0], f64::NEG_INFINITY)),
    // No element type is complex.
    pointwise("stablehlo.real", 1, |_, n| Ok(n.operands[0])),
    pointwise("stablehlo.imag", 1, |b, n| b.scalar(0, n.element()?)),
    pointwise("chlo.conj", 1, |_, n| Ok(n.operands[0])),
];

fn numeric_or_logical(b: &mut Emitter, n: &Node<'_, '_>, numeric: BinaryOp, logical: BinaryOp) -> Result<Value> {
    let op = if b.element(n.operands[0]) == ElementType::Bool { logical } else { numeric };
    b.binary(op, n.operands[0], n.operands[1])
}

/// StableHLO leaves an integer's division by zero open. XLA gives all ones, and the dividend as the remainder.
fn division(b: &mut Emitter, n: &Node<'_, '_>, op: BinaryOp) -> Result<Value> {
    let (dividend, divisor) = (n.operands[0], n.operands[1]);
    let (result, element) = (b.binary(op, dividend, divisor)?, b.element(dividend));
    let is_never_zero = |b: &mut Emitter| {
        let may_be_zero = |b: &Emitter, size| b.facts().decide(&Constraint::equal(size, 0)) != Some(false);
        b.dims(divisor).is_some_and(|sizes| !sizes.into_iter().any(|size| may_be_zero(b, size)))
    };
    if element.is_float() || is_never_zero(b) {
        return Ok(result);
    }
    let (is_zero, ones) = (b.equal(divisor, 0)?, b.scalar(0, element).and_then(|zero| b.not(zero))?);
    b.select(is_zero, if op == BinaryOp::Div { ones } else { dividend }, result)
}

fn compare(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (op, relation, margin) = match n.text("comparison_direction")? {
        "EQ" => (BinaryOp::Equal, Relation::Equal, 0),
        "NE" => (BinaryOp::NotEqual, Relation::NotEqual, 0),
        "LT" => (BinaryOp::Less, Relation::AtMost, -1),
        "LE" => (BinaryOp::LessEqual, Relation::AtMost, 0),
        "GT" => (BinaryOp::Greater, Relation::AtLeast, 1),
        "GE" => (BinaryOp::GreaterEqual, Relation::AtLeast, 0),
        other => bail!(Invalid, "`{other}` is no direction of a comparison"),
    };
    let (mut x, mut y) = (n.operands[0], n.operands[1]);
    match n.op.attrs.text("compare_type").unwrap_or("NOTYPE") {
        "TOTALORDER" if b.element(x).is_float() => (x, y) = (total_order_key(b, x)?, total_order_key(b, y)?),
        "NOTYPE" | "FLOAT" | "TOTALORDER" | "SIGNED" | "UNSIGNED" => {}
        other => bail!(Invalid, "`{other}` is no kind of comparison"),
    }
    let result = b.binary(op, x, y)?;
    if b.element(x).is_integer()
        && b.rank(result) == 0
        && let (Some(left), Some(right)) = (b.needed_dims(x), b.needed_dims(y))
    {
        n.reader.comparisons.insert(result, Constraint::new(left[0], relation, right[0] + margin));
    }
    Ok(result)
}

fn select(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (condition, chosen, otherwise) = (n.operands[0], n.operands[1], n.operands[2]);
    let is_sound = b.element(condition) == ElementType::Bool && b.element(chosen) == b.element(otherwise);
    match n.number(b, condition).filter(|_| is_sound && n.op.name.starts_with("stablehlo")) {
        Some(verdict) => Ok(if verdict.as_f64() == Some(0.0) { otherwise } else { chosen }),
        None => b.select(condition, chosen, otherwise),
    }
}

fn cube_root(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let x = b.cast(n.operands[0], ElementType::F64)?;
    let root = b.abs(x).and_then(|size| b.pow(size, 1.0 / 3.0))?;
    let root = b.sign(x).and_then(|sign| b.mul(sign, root))?;
    b.cast_like(root, n.operands[0])
}

fn round_half_away(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.operands[0];
    let (nearest, whole) = (b.round(x)?, b.truncated(x)?);
    let is_half = b.sub(x, whole).and_then(|rest| b.abs(rest)).and_then(|rest| b.equal(rest, 0.5))?;
    let away = b.sign(x).and_then(|sign| b.add(whole, sign))?;
    b.select(is_half, away, nearest)
}
