//! Arithmetic, logic and activations.

use std::f64::consts::{LOG2_E, LOG10_E};

use irc_dialects::ir::{BinaryOp, ElementType, Operand, Value};
use irc_dialects::{Result, attrs, ensure, error, tensor};

use super::{Emitter, Node, Table};

pub(super) const TABLE: Table = &[
    ("assign", |_, n| n.x()),
    ("share_data", |_, n| n.x()),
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
    ("fmax", |b, n| ignoring_nan(b, n, BinaryOp::Maximum)),
    ("fmin", |b, n| ignoring_nan(b, n, BinaryOp::Minimum)),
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
    ("floor", |b, n| whole(b, n, |b, x| b.floor(x))),
    ("ceil", |b, n| whole(b, n, |b, x| b.ceil(x))),
    ("trunc", |b, n| whole(b, n, truncated)),
    ("round", round),
    ("isnan", |b, n| b.is_nan(n.x()?)),
    ("isinf", |b, n| against_infinity(b, n, BinaryOp::Equal)),
    ("isfinite", |b, n| against_infinity(b, n, BinaryOp::Less)),
    ("relu", |b, n| b.relu(n.x()?)),
    ("relu6", |b, n| b.clamp(n.x()?, 0, 6)),
    ("sigmoid", |b, n| real(b, n, |b, x| b.sigmoid(x))),
    ("silu", |b, n| b.silu(n.x()?)),
    ("swish", |b, n| b.silu(n.x()?)),
    ("gelu", |b, n| b.emit_one(&tensor::GELU, &[n.x()?], attrs![approximate = n.flag("approximate")?])),
    ("leaky_relu", |b, n| b.leaky_relu(n.x()?, n.float("negative_slope")?)),
    ("elu", |b, n| b.elu(n.x()?, n.float("alpha")?, 1.0)),
    ("celu", |b, n| b.elu(n.x()?, n.float("alpha")?, n.float("alpha")?)),
    ("selu", |b, n| b.elu(n.x()?, n.float("alpha")?, 1.0).and_then(|elu| b.mul(elu, n.float("scale")?))),
    ("hardtanh", |b, n| b.clamp(n.x()?, n.float("t_min")?, n.float("t_max")?)),
    ("hardsigmoid", |b, n| b.hard_sigmoid(n.x()?, n.float("slope")?, n.float("offset")?)),
    ("hardswish", |b, n| b.hard_swish(n.x()?)),
    ("softplus", |b, n| softplus(b, n.x()?, n.float("beta")?, n.float("threshold")?)),
    ("mish", |b, n| {
        softplus(b, n.x()?, 1.0, n.float("lambda")?).and_then(|y| b.tanh(y)).and_then(|y| b.mul(n.x()?, y))
    }),
    ("logsigmoid", |b, n| b.neg(n.x()?).and_then(|y| b.softplus(y)).and_then(|y| b.neg(y))),
    ("softsign", |b, n| b.softsign(n.x()?)),
    ("tanh_shrink", |b, n| b.tanh(n.x()?).and_then(|y| b.sub(n.x()?, y))),
    ("softshrink", |b, n| {
        b.clamp(n.x()?, -n.float("threshold")?, n.float("threshold")?).and_then(|y| b.sub(n.x()?, y))
    }),
    ("hardshrink", hardshrink),
];

fn binary(b: &mut Emitter, n: &Node<'_>, op: BinaryOp) -> Result<Value> {
    b.note_broadcast(n.x()?, n.input(1)?)?;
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

fn truncated(b: &mut Emitter, x: Value) -> Result<Value> {
    let (is_negative, up, down) = (b.less(x, 0)?, b.ceil(x)?, b.floor(x)?);
    b.select(is_negative, up, down)
}

fn round(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let decimals = if n.op.attr("decimals").is_some() { n.int("decimals")? } else { 0 };
    ensure!(decimals >= 0 || b.element(n.x()?).is_float(), Unsupported, "integers cannot be rounded to tens");
    whole(b, n, |b, x| {
        let (there, back) = if decimals > 0 { (BinaryOp::Mul, BinaryOp::Div) } else { (BinaryOp::Div, BinaryOp::Mul) };
        let power = 10f64.powf(decimals.unsigned_abs() as f64);
        let scaled = if decimals == 0 { x } else { b.binary(there, x, power)? };
        let rounded = b.round(scaled)?;
        if decimals == 0 { Ok(rounded) } else { b.binary(back, rounded, power) }
    })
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
    let remainder = b.floor_mod(x, y)?;
    let multiple = b.sub(x, remainder)?;
    let quotient = b.div(multiple, y)?;
    if !b.element(x).is_float() {
        return Ok(quotient);
    }
    // The remainder is NaN where the divisor is 0.
    let (is_zero, plain, rounded) = (b.equal(y, 0)?, b.div(x, y)?, b.round(quotient)?);
    b.select(is_zero, plain, rounded)
}

fn ignoring_nan(b: &mut Emitter, n: &Node<'_>, op: BinaryOp) -> Result<Value> {
    let (x, y) = (n.x()?, n.input(1)?);
    let (x_is_nan, y_is_nan) = (b.is_nan(x)?, b.is_nan(y)?);
    let (x, y) = (b.select(x_is_nan, y, x)?, b.select(y_is_nan, x, y)?);
    b.binary(op, x, y)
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

fn softplus(b: &mut Emitter, x: Value, beta: f64, threshold: f64) -> Result<Value> {
    let scaled = b.affine(x, beta, 0)?;
    let (is_linear, soft) = (b.greater(scaled, threshold)?, b.softplus(scaled)?);
    let soft = b.affine(soft, 1.0 / beta, 0)?;
    b.select(is_linear, x, soft)
}

fn hardshrink(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let magnitude = b.abs(n.x()?)?;
    let is_small = b.less_equal(magnitude, n.float("threshold")?)?;
    b.select(is_small, 0, n.x()?)
}
