//! Arithmetic and logic.

use std::f64::consts::{LOG2_E, LOG10_E};

use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, ElementType, Operand, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, error, tensor};

use super::{Emitter, Node, Table};

pub(super) const TABLE: Table = &[
    ("assign", |_, n| n.x()),
    ("share_data", |_, n| n.x()),
    ("assign_out", |_, n| n.x()),
    ("conj", |_, n| n.x()),
    ("cast", |b, n| b.cast(n.x()?, n.element()?)),
    ("scale", scale),
    ("increment", |b, n| b.add(n.x()?, n.value("value", n.element()?)?)),
    ("add", |b, n| binary(b, n, BinaryOp::Add)),
    ("subtract", |b, n| binary(b, n, BinaryOp::Sub)),
    ("multiply", |b, n| binary(b, n, BinaryOp::Mul)),
    ("divide", |b, n| binary(b, n, BinaryOp::Div)),
    ("elementwise_pow", |b, n| binary(b, n, BinaryOp::Pow)),
    ("maximum", |b, n| binary(b, n, BinaryOp::Maximum)),
    ("minimum", |b, n| binary(b, n, BinaryOp::Minimum)),
    ("fmax", |b, n| b.ignoring_nan(BinaryOp::Maximum, n.x()?, n.input(1)?)),
    ("fmin", |b, n| b.ignoring_nan(BinaryOp::Minimum, n.x()?, n.input(1)?)),
    ("equal", |b, n| binary(b, n, BinaryOp::Equal)),
    ("not_equal", |b, n| binary(b, n, BinaryOp::NotEqual)),
    ("less_than", |b, n| binary(b, n, BinaryOp::Less)),
    ("less_equal", |b, n| binary(b, n, BinaryOp::LessEqual)),
    ("greater_than", |b, n| binary(b, n, BinaryOp::Greater)),
    ("greater_equal", |b, n| binary(b, n, BinaryOp::GreaterEqual)),
    ("bitwise_and", |b, n| binary(b, n, BinaryOp::And)),
    ("bitwise_or", |b, n| binary(b, n, BinaryOp::Or)),
    ("bitwise_xor", |b, n| binary(b, n, BinaryOp::Xor)),
    ("bitwise_not", |b, n| b.not(n.x()?)),
    ("logical_and", |b, n| logical(b, n, BinaryOp::And)),
    ("logical_or", |b, n| logical(b, n, BinaryOp::Or)),
    ("logical_xor", |b, n| logical(b, n, BinaryOp::Xor)),
    ("logical_not", |b, n| b.cast(n.x()?, ElementType::Bool).and_then(|x| b.not(x))),
    ("bitwise_left_shift", |b, n| binary(b, n, BinaryOp::ShiftLeft)),
    ("bitwise_right_shift", |b, n| match n.flag("is_arithmetic")? {
        true => b.shift_right_signed(n.x()?, n.input(1)?),
        false => b.shift_right(n.x()?, n.input(1)?),
    }),
    ("isclose", is_close),
    ("allclose", |b, n| is_close(b, n).and_then(|flags| all(b, flags))),
    ("equal_all", equal_all),
    ("atan2", |b, n| {
        let (y, x) = (b.cast(n.x()?, n.element()?)?, b.cast(n.input(1)?, n.element()?)?);
        b.atan2(y, x)
    }),
    ("heaviside", heaviside),
    ("copysign", |b, n| b.copysign(n.x()?, n.input(1)?)),
    ("remainder", |b, n| b.floor_mod(n.x()?, n.input(1)?)),
    ("floor_divide", floor_divide),
    ("pow", |b, n| b.pow(n.x()?, n.value("y", n.element()?)?)),
    ("add_n", add_n),
    ("where", |b, n| b.select(n.x()?, n.input(1)?, n.input(2)?)),
    ("masked_fill", |b, n| b.cast(n.input(2)?, n.element()?).and_then(|value| b.select(n.input(1)?, value, n.x()?))),
    ("lerp", |b, n| b.emit_one(&tensor::LERP, &[n.x()?, n.input(1)?, n.input(2)?], attrs![])),
    ("clip", clip),
    ("abs", |b, n| b.abs(n.x()?)),
    ("sign", |b, n| b.sign(n.x()?)),
    ("square", |b, n| b.square(n.x()?)),
    ("reciprocal", |b, n| real(b, n, |b, x| b.div(1, x))),
    ("sqrt", |b, n| real(b, n, |b, x| b.sqrt(x))),
    ("rsqrt", |b, n| real(b, n, |b, x| b.rsqrt(x))),
    ("exp", |b, n| real(b, n, |b, x| b.exp(x))),
    ("expm1", |b, n| real(b, n, Emitter::expm1)),
    ("log", |b, n| real(b, n, |b, x| b.log(x))),
    ("log2", |b, n| real(b, n, |b, x| b.log(x).and_then(|log| b.mul(log, LOG2_E)))),
    ("log10", |b, n| real(b, n, |b, x| b.log(x).and_then(|log| b.mul(log, LOG10_E)))),
    ("log1p", |b, n| real(b, n, Emitter::log1p)),
    ("erf", |b, n| real(b, n, |b, x| b.erf(x))),
    ("sin", |b, n| real(b, n, |b, x| b.sin(x))),
    ("cos", |b, n| real(b, n, |b, x| b.cos(x))),
    ("tan", |b, n| real(b, n, Emitter::tan)),
    ("asin", |b, n| real(b, n, Emitter::asin)),
    ("acos", |b, n| real(b, n, Emitter::acos)),
    ("atan", |b, n| real(b, n, |b, x| b.atan(x))),
    ("sinh", |b, n| real(b, n, Emitter::sinh)),
    ("cosh", |b, n| real(b, n, Emitter::cosh)),
    ("tanh", |b, n| real(b, n, |b, x| b.tanh(x))),
    ("asinh", |b, n| real(b, n, Emitter::asinh)),
    ("acosh", |b, n| real(b, n, Emitter::acosh)),
    ("atanh", |b, n| real(b, n, Emitter::atanh)),
    ("logit", logit),
    ("floor", |b, n| whole(b, n, |b, x| b.floor(x))),
    ("ceil", |b, n| whole(b, n, |b, x| b.ceil(x))),
    ("trunc", |b, n| whole(b, n, Emitter::truncated)),
    ("round", round),
    ("isnan", |b, n| b.is_nan(n.x()?)),
    ("isinf", |b, n| against_infinity(b, n, BinaryOp::Equal)),
    ("isfinite", |b, n| against_infinity(b, n, BinaryOp::Less)),
];

fn binary(b: &mut Emitter, n: &Node<'_>, op: BinaryOp) -> Result<Value> {
    b.note_broadcast(n.x()?, n.input(1)?)?;
    let op = match (op, b.element(n.x()?)) {
        (BinaryOp::Add, ElementType::Bool) => BinaryOp::Or,
        (BinaryOp::Mul, ElementType::Bool) => BinaryOp::And,
        _ => op,
    };
    b.binary(op, n.x()?, n.input(1)?)
}

fn logical(b: &mut Emitter, n: &Node<'_>, op: BinaryOp) -> Result<Value> {
    let (x, y) = (b.cast(n.x()?, ElementType::Bool)?, b.cast(n.input(1)?, ElementType::Bool)?);
    b.binary(op, x, y)
}

/// A function of real numbers, which gives floats for integers too.
fn real(b: &mut Emitter, n: &Node<'_>, function: fn(&mut Emitter, Value) -> Result<Value>) -> Result<Value> {
    let x = b.cast(n.x()?, n.element()?)?;
    function(b, x)
}

/// A way of rounding, which leaves integers as they are.
fn whole(b: &mut Emitter, n: &Node<'_>, round: impl FnOnce(&mut Emitter, Value) -> Result<Value>) -> Result<Value> {
    if b.element(n.x()?).is_float() { round(b, n.x()?) } else { b.cast(n.x()?, n.element()?) }
}

fn round(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let decimals = if n.has_attr("decimals") { n.int("decimals")? } else { 0 };
    ensure!(decimals >= 0 || b.element(n.x()?).is_float(), Unsupported, "integers cannot be rounded to tens");
    whole(b, n, |b, x| b.round_to(x, decimals))
}

fn scale(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, element) = (n.x()?, b.element(n.x()?).accumulator());
    let (factor, bias) = (n.number(b, 1, element)?, n.value("bias", element)?);
    let times = |b: &mut Emitter, x| match factor {
        Operand::Number(number) => b.affine(x, number, 0),
        Operand::Value(value) => b.mul(x, value),
    };
    b.wide(x, |b, x| match n.flag("bias_after_scale")? {
        true => times(b, x).and_then(|x| b.affine(x, 1, bias)),
        false => b.affine(x, 1, bias).and_then(|x| times(b, x)),
    })
}

fn floor_divide(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, y) = (n.x()?, n.input(1)?);
    if let (Some(&[dividend]), Some(&[divisor])) = (b.dims(x).as_deref(), b.dims(y).as_deref())
        && divisor.as_constant().is_some_and(|divisor| divisor > 0)
    {
        let shape = if b.rank(x) > b.rank(y) { b.shape(x) } else { b.shape(y) };
        return b.full(&shape, dividend.floor_div(divisor), n.element()?);
    }
    b.floor_divide(x, y)
}

fn add_n(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let terms = n.inputs(0)?;
    let (&first, rest) = terms.split_first().ok_or_else(|| error!(Invalid, "there is nothing to add"))?;
    rest.iter().try_fold(first, |sum, &term| b.add(sum, term))
}

fn clip(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let element = b.element(n.x()?);
    let (low, high) = (n.number(b, 1, element)?, n.number(b, 2, element)?);
    b.clamp(n.x()?, low, high)
}

fn against_infinity(b: &mut Emitter, n: &Node<'_>, comparison: BinaryOp) -> Result<Value> {
    let x = if b.element(n.x()?).is_float() { n.x()? } else { b.cast(n.x()?, ElementType::F32)? };
    let magnitude = b.abs(x)?;
    b.binary(comparison, magnitude, f64::INFINITY)
}

fn all(b: &mut Emitter, flags: Value) -> Result<Value> {
    b.emit_one(&tensor::MIN, &[flags], attrs![])
}

fn is_close(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, y) = (b.cast(n.x()?, ElementType::F64)?, b.cast(n.input(1)?, ElementType::F64)?);
    let (relative, absolute) = (n.number(b, 2, ElementType::F64)?, n.number(b, 3, ElementType::F64)?);
    let tolerance = b.abs(y).and_then(|size| b.mul(size, relative)).and_then(|share| b.add(share, absolute))?;
    let distance = b.sub(x, y).and_then(|difference| b.abs(difference))?;
    let (is_near, is_same) = (b.less_equal(distance, tolerance)?, b.equal(x, y)?);
    let is_close = b.or(is_near, is_same)?;
    if !n.flag("equal_nan")? {
        return Ok(is_close);
    }
    let (x_is_nan, y_is_nan) = (b.is_nan(x)?, b.is_nan(y)?);
    b.and(x_is_nan, y_is_nan).and_then(|are_nan| b.or(is_close, are_nan))
}

/// Tensors of different shapes are unequal, not an error.
fn equal_all(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, y) = (n.x()?, n.input(1)?);
    if b.rank(x) != b.rank(y) {
        return b.scalar(0, ElementType::Bool);
    }
    let (x_shape, y_shape) = (b.shape(x), b.shape(y));
    let (x_sizes, y_sizes) = (b.sizes(&x_shape)?, b.sizes(&y_shape)?);
    let same_shape = b.equal(x_sizes, y_sizes).and_then(|flags| all(b, flags))?;
    let growth: Vec<Dim> = x_shape.iter().zip(y_shape).map(|(&wanted, size)| wanted - size).collect();
    let y = b.pad(y, &vec![Dim::ZERO; growth.len()], &growth, 0)?;
    let same_elements = b.equal(x, y).and_then(|flags| all(b, flags))?;
    b.and(same_shape, same_elements)
}

fn heaviside(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let step = b.greater(n.x()?, 0).and_then(|is_positive| b.cast(is_positive, n.element()?))?;
    b.equal(n.x()?, 0).and_then(|is_zero| b.select(is_zero, n.input(1)?, step))
}

fn logit(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let margin = n.float("eps")?;
    b.wide(n.x()?, |b, x| {
        let chance = if margin == 0.0 { x } else { b.clamp(x, margin, 1.0 - margin)? };
        let odds = b.sub(1, chance).and_then(|other| b.div(chance, other))?;
        b.log(odds)
    })
}
