//! Operators on each element by itself.

use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, ElementType, Operand, UnaryOp, Value};
use irc_dialects::{Result, attrs, tensor};

use super::{ANY, Emitter, Node, Operator, one};
use crate::onnx::elements::element_type;

pub const OPERATORS: &[Operator] = &[
    one("Abs", 1, "", |b, n| b.abs(n.input(0)?)),
    one("Neg", 1, "", |b, n| b.neg(n.input(0)?)),
    one("Exp", 1, "", |b, n| b.exp(n.input(0)?)),
    one("Log", 1, "", |b, n| b.log(n.input(0)?)),
    one("Sqrt", 1, "", |b, n| b.sqrt(n.input(0)?)),
    one("Tanh", 1, "", |b, n| b.tanh(n.input(0)?)),
    one("Erf", 1, "", |b, n| b.erf(n.input(0)?)),
    one("Sin", 1, "", |b, n| b.sin(n.input(0)?)),
    one("Cos", 1, "", |b, n| b.cos(n.input(0)?)),
    one("Atan", 1, "", |b, n| b.atan(n.input(0)?)),
    one("Floor", 1, "", |b, n| b.floor(n.input(0)?)),
    one("Ceil", 1, "", |b, n| b.ceil(n.input(0)?)),
    one("Round", 1, "", |b, n| b.round(n.input(0)?)),
    one("Not", 1, "", |b, n| b.not(n.input(0)?)),
    one("BitwiseNot", 1, "", |b, n| b.unary(UnaryOp::Not, n.input(0)?)),
    one("Reciprocal", 1, "", |b, n| b.div(1, n.input(0)?)),
    one("Sign", 1, "", |b, n| b.sign(n.input(0)?)),
    one("IsNaN", 1, "", |b, n| b.is_nan(n.input(0)?)),
    one("IsInf", 1, "detect_negative detect_positive", is_inf),
    one("Tan", 1, "", |b, n| b.tan(n.input(0)?)),
    one("Asin", 1, "", |b, n| b.asin(n.input(0)?)),
    one("Acos", 1, "", |b, n| b.acos(n.input(0)?)),
    one("Sinh", 1, "", |b, n| b.sinh(n.input(0)?)),
    one("Cosh", 1, "", |b, n| b.cosh(n.input(0)?)),
    one("Asinh", 1, "", |b, n| b.asinh(n.input(0)?)),
    one("Acosh", 1, "", |b, n| b.acosh(n.input(0)?)),
    one("Atanh", 1, "", |b, n| b.atanh(n.input(0)?)),
    one("Log1p", 1, "", |b, n| b.log1p(n.input(0)?)),
    one("Expm1", 1, "", |b, n| b.expm1(n.input(0)?)),
    one("Add", 2, "", |b, n| binary(b, n, BinaryOp::Add)),
    one("Sub", 2, "", |b, n| binary(b, n, BinaryOp::Sub)),
    one("Mul", 2, "", |b, n| binary(b, n, BinaryOp::Mul)),
    one("Div", 2, "", divide),
    one("Equal", 2, "", |b, n| binary(b, n, BinaryOp::Equal)),
    one("Less", 2, "", |b, n| binary(b, n, BinaryOp::Less)),
    one("LessOrEqual", 2, "", |b, n| binary(b, n, BinaryOp::LessEqual)),
    one("Greater", 2, "", |b, n| binary(b, n, BinaryOp::Greater)),
    one("GreaterOrEqual", 2, "", |b, n| binary(b, n, BinaryOp::GreaterEqual)),
    one("And", 2, "", |b, n| binary(b, n, BinaryOp::And)),
    one("Or", 2, "", |b, n| binary(b, n, BinaryOp::Or)),
    one("Xor", 2, "", |b, n| binary(b, n, BinaryOp::Xor)),
    one("BitwiseAnd", 2, "", |b, n| binary(b, n, BinaryOp::And)),
    one("BitwiseOr", 2, "", |b, n| binary(b, n, BinaryOp::Or)),
    one("BitwiseXor", 2, "", |b, n| binary(b, n, BinaryOp::Xor)),
    one("BitShift", 2, "direction", bit_shift),
    one("Pow", 2, "", |b, n| b.power(n.input(0)?, n.input(1)?)),
    one("Mod", 2, "fmod", |b, n| {
        if n.flag("fmod", false) { binary(b, n, BinaryOp::Rem) } else { b.floor_mod(n.input(0)?, n.input(1)?) }
    }),
    one("Max", ANY, "", |b, n| fold(b, n, BinaryOp::Maximum)),
    one("Min", ANY, "", |b, n| fold(b, n, BinaryOp::Minimum)),
    one("Sum", ANY, "", sum),
    one("Mean", ANY, "", mean),
    one("Where", 3, "", |b, n| b.select(n.input(0)?, n.input(1)?, n.input(2)?)),
    one("Clip", 3, "min max", clip),
    // `saturate` and `round_mode` concern only the 8-bit floats.
    one("Cast", 1, "to saturate round_mode", |b, n| b.cast(n.input(0)?, element_type(n.required_int("to")?)?)),
    one("CastLike", 2, "saturate round_mode", |b, n| b.cast_like(n.input(0)?, n.input(1)?)),
    one("Identity", 1, "", |_, n| n.input(0)).on_sequence(),
    one("Relu", 1, "", |b, n| b.relu(n.input(0)?)),
    one("Sigmoid", 1, "", |b, n| b.sigmoid(n.input(0)?)),
    one("Gelu", 1, "approximate", |b, n| gelu(b, n, n.input(0)?)),
    one("Swish", 1, "alpha", |b, n| b.swish(n.input(0)?, n.float("alpha", 1.0))),
    one("GeGLU", 2, "approximate", |b, n| gated(b, n, |b, gate| gelu(b, n, gate))),
    one("SwiGLU", 2, "alpha", |b, n| gated(b, n, |b, gate| b.swish(gate, n.float("alpha", 1.0)))),
    one("LeakyRelu", 1, "alpha", |b, n| b.leaky_relu(n.input(0)?, n.float("alpha", 0.01))),
    one("PRelu", 2, "", |b, n| b.leaky_relu(n.input(0)?, n.input(1)?)),
    one("Elu", 1, "alpha", |b, n| b.elu(n.input(0)?, n.float("alpha", 1.0), 1.0)),
    one("Celu", 1, "alpha", |b, n| b.elu(n.input(0)?, n.float("alpha", 1.0), n.float("alpha", 1.0))),
    one("Selu", 1, "alpha gamma", selu),
    one("Softplus", 1, "", |b, n| b.softplus(n.input(0)?)),
    one("Softsign", 1, "", |b, n| b.softsign(n.input(0)?)),
    one("Mish", 1, "", |b, n| b.mish(n.input(0)?)),
    one("HardSigmoid", 1, "alpha beta", |b, n| {
        b.hard_sigmoid(n.input(0)?, n.float("alpha", 0.2), n.float("beta", 0.5))
    }),
    one("HardSwish", 1, "", |b, n| b.hard_swish(n.input(0)?)),
    one("ThresholdedRelu", 1, "alpha", |b, n| thresholded(b, n.input(0)?, n.float("alpha", 1.0))),
    one("Shrink", 1, "bias lambd", shrink),
];

fn binary(b: &mut Emitter, n: &Node<'_>, op: BinaryOp) -> Result<Value> {
    n.input(1)?;
    fold(b, n, op)
}

fn fold(b: &mut Emitter, n: &Node<'_>, op: BinaryOp) -> Result<Value> {
    combine(b, op, n.input(0)?, &n.rest(1)?)
}

fn combine(b: &mut Emitter, op: BinaryOp, first: Value, others: &[Value]) -> Result<Value> {
    others.iter().try_fold(first, |all, &next| {
        b.note_broadcast(all, next)?;
        b.binary(op, all, next)
    })
}

/// The sum of all inputs, in f32 if they are 16-bit floats.
fn wide_total(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let first = b.widened(n.input(0)?)?;
    let others = n.rest(1)?.into_iter().map(|x| b.widened(x)).collect::<Result<Vec<_>>>()?;
    combine(b, BinaryOp::Add, first, &others)
}

fn sum(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    if n.inputs.len() <= 2 {
        return fold(b, n, BinaryOp::Add);
    }
    let total = wide_total(b, n)?;
    b.cast_like(total, n.input(0)?)
}

fn mean(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let total = wide_total(b, n)?;
    let mean = b.div(total, n.inputs.len())?;
    b.cast_like(mean, n.input(0)?)
}

fn divide(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [dividend, divisor] = n.first()?;
    if b.element(dividend).is_integer() && b.dims(divisor).is_some() {
        b.note_dividend(dividend);
    }
    binary(b, n, BinaryOp::Div)
}

fn is_inf(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = n.input(0)?;
    match (n.flag("detect_negative", true), n.flag("detect_positive", true)) {
        (true, true) => b.abs(x).and_then(|magnitude| b.equal(magnitude, f64::INFINITY)),
        (true, false) => b.equal(x, f64::NEG_INFINITY),
        (false, true) => b.equal(x, f64::INFINITY),
        (false, false) => b.less(x, x),
    }
}

fn bit_shift(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [x, count] = n.first()?;
    if n.choice("direction", &[("LEFT", true), ("RIGHT", false)])? {
        return b.shift_left(x, count);
    }
    b.shift_right_signed(x, count)
}

/// A bound of `Clip`, which older opsets give as an attribute and newer ones as an input.
fn bound(b: &mut Emitter, n: &Node<'_>, input: usize, attribute: &str) -> Result<Option<Operand>> {
    match (n.maybe_float(attribute), n.optional(input)) {
        (Some(number), _) => Ok(Some(number.into())),
        (None, Some(value)) => Ok(Some(b.reshape(value, &[])?.into())),
        (None, None) => Ok(None),
    }
}

fn clip(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (x, low, high) = (n.input(0)?, bound(b, n, 1, "min")?, bound(b, n, 2, "max")?);
    if b.element(x).is_float() && low.or(high).is_some() {
        return b.clamp(x, low.unwrap_or(f64::NEG_INFINITY.into()), high.unwrap_or(f64::INFINITY.into()));
    }
    let raised = low.map_or(Ok(x), |low| b.maximum(x, low))?;
    high.map_or(Ok(raised), |high| b.minimum(raised, high))
}

fn gelu(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    let is_approximate = n.choice("approximate", &[("none", false), ("tanh", true)])?;
    b.emit_one(&tensor::GELU, &[x], if is_approximate { attrs![approximate = true] } else { attrs![] })
}

fn gated(b: &mut Emitter, n: &Node<'_>, activate: impl FnOnce(&mut Emitter, Value) -> Result<Value>) -> Result<Value> {
    b.all_wide(n.first()?, |b, [gate, value]| {
        let gate = activate(b, gate)?;
        b.mul(gate, value)
    })
}

fn selu(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (alpha, gamma) = (n.float("alpha", 1.673_263_192_176_818_8), n.float("gamma", 1.050_701_022_148_132_3));
    b.selu(n.input(0)?, alpha, gamma)
}

pub fn thresholded(b: &mut Emitter, x: Value, threshold: f64) -> Result<Value> {
    let wide = b.widened(x)?;
    let passes = b.greater(wide, threshold)?;
    b.select(passes, x, 0)
}

fn shrink(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (x, bias, limit) = (n.input(0)?, n.float("bias", 0.0), n.float("lambd", 0.5));
    let real = if b.element(x).is_float() { b.widened(x)? } else { b.cast(x, ElementType::F64)? };
    let (is_low, is_high) = (b.less(real, -limit)?, b.greater(real, limit)?);
    let (raised, lowered) = (b.add(real, bias)?, b.sub(real, bias)?);
    let upper = b.select(is_high, lowered, 0)?;
    let shrunk = b.select(is_low, raised, upper)?;
    b.cast_like(shrunk, x)
}
