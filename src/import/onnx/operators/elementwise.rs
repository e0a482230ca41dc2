//! Operators on each element by itself.

use irc_dialects::ir::{BinaryOp, ElementType, UnaryOp, Value};
use irc_dialects::{Result, attrs, ensure, tensor};

use super::{ANY, Emitter, Node, Operator, many, one};
use crate::import::onnx::files::element_type;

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
    one("Tan", 1, "", |b, n| b.wide(n.input(0)?, Emitter::tan)),
    one("Asin", 1, "", |b, n| b.wide(n.input(0)?, Emitter::asin)),
    one("Acos", 1, "", |b, n| b.wide(n.input(0)?, Emitter::acos)),
    one("Sinh", 1, "", |b, n| b.wide(n.input(0)?, Emitter::sinh)),
    one("Cosh", 1, "", |b, n| b.wide(n.input(0)?, Emitter::cosh)),
    one("Asinh", 1, "", |b, n| b.wide(n.input(0)?, Emitter::asinh)),
    one("Acosh", 1, "", |b, n| b.wide(n.input(0)?, Emitter::acosh)),
    one("Atanh", 1, "", |b, n| b.wide(n.input(0)?, Emitter::atanh)),
    one("Log1p", 1, "", |b, n| b.wide(n.input(0)?, Emitter::log1p)),
    one("Expm1", 1, "", |b, n| b.wide(n.input(0)?, Emitter::expm1)),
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
    one("Sum", ANY, "", |b, n| fold(b, n, BinaryOp::Add)),
    one("Mean", ANY, "", |b, n| fold(b, n, BinaryOp::Add).and_then(|sum| b.div(sum, n.inputs.len()))),
    one("Where", 3, "", |b, n| b.select(n.input(0)?, n.input(1)?, n.input(2)?)),
    one("Clip", 3, "min max", clip),
    // `saturate` and `round_mode` concern only the 8-bit floats.
    one("Cast", 1, "to saturate round_mode", |b, n| b.cast(n.input(0)?, element_type(n.required_int("to")?)?)),
    one("CastLike", 2, "saturate round_mode", |b, n| b.cast_like(n.input(0)?, n.input(1)?)),
    one("Identity", 1, "", |_, n| n.input(0)),
    many("Dropout", 3, "ratio seed", |b, n| dropout(b, n).map(Into::into)),
    one("Relu", 1, "", |b, n| b.relu(n.input(0)?)),
    one("Sigmoid", 1, "", |b, n| b.sigmoid(n.input(0)?)),
    one("Gelu", 1, "approximate", |b, n| gelu(b, n, n.input(0)?)),
    one("Swish", 1, "alpha", |b, n| b.swish(n.input(0)?, n.float("alpha", 1.0))),
    one("GeGLU", 2, "approximate", |b, n| gated(b, n, |b, gate| gelu(b, n, gate))),
    one("SwiGLU", 2, "alpha", |b, n| gated(b, n, |b, gate| b.swish(gate, n.float("alpha", 1.0)))),
    one("LeakyRelu", 1, "alpha", |b, n| b.leaky_relu(n.input(0)?, n.float("alpha", 0.01))),
    one("PRelu", 2, "", |b, n| b.leaky_relu(n.input(0)?, n.input(1)?)),
    one("Elu", 1, "alpha", |b, n| b.wide(n.input(0)?, |b, x| b.elu(x, n.float("alpha", 1.0), 1.0))),
    one("Celu", 1, "alpha", |b, n| b.wide(n.input(0)?, |b, x| b.elu(x, n.float("alpha", 1.0), n.float("alpha", 1.0)))),
    one("Selu", 1, "alpha gamma", selu),
    one("Softplus", 1, "", |b, n| b.wide(n.input(0)?, Emitter::softplus)),
    one("Softsign", 1, "", |b, n| b.wide(n.input(0)?, Emitter::softsign)),
    one("Mish", 1, "", |b, n| b.wide(n.input(0)?, mish)),
    one("HardSigmoid", 1, "alpha beta", |b, n| {
        b.hard_sigmoid(n.input(0)?, n.float("alpha", 0.2), n.float("beta", 0.5))
    }),
    one("HardSwish", 1, "", |b, n| b.wide(n.input(0)?, Emitter::hard_swish)),
    one("ThresholdedRelu", 1, "alpha", |b, n| thresholded(b, n.input(0)?, n.float("alpha", 1.0))),
    one("Shrink", 1, "bias lambd", shrink),
];

fn binary(b: &mut Emitter, n: &Node<'_>, op: BinaryOp) -> Result<Value> {
    n.input(1)?;
    fold(b, n, op)
}

fn fold(b: &mut Emitter, n: &Node<'_>, op: BinaryOp) -> Result<Value> {
    n.rest(1)?.into_iter().try_fold(n.input(0)?, |all, next| {
        b.note_broadcast(all, next)?;
        b.binary(op, all, next)
    })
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
    let logical = b.shift_right(x, count)?;
    if b.element(x) == ElementType::U8 {
        return Ok(logical);
    }
    // Shifting the complement in zeros shifts the number in ones.
    let (complement, is_negative) = (b.not(x)?, b.less(x, 0)?);
    let shifted = b.shift_right(complement, count)?;
    let extended = b.not(shifted)?;
    b.select(is_negative, extended, logical)
}

fn clip(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let mut x = n.input(0)?;
    for (input, attribute, op) in [(1, "min", BinaryOp::Maximum), (2, "max", BinaryOp::Minimum)] {
        if let Some(bound) = n.maybe_float(attribute) {
            x = b.binary(op, x, bound)?;
        } else if let Some(bound) = n.optional(input) {
            let bound = b.reshape(bound, &[])?;
            x = b.binary(op, x, bound)?;
        }
    }
    Ok(x)
}

fn dropout(b: &mut Emitter, n: &Node<'_>) -> Result<Vec<Value>> {
    ensure!(n.opset >= 7, Unsupported, "before opset 7 it trains by default, which is not supported");
    let (x, is_training) = (n.input(0)?, n.optional(2).is_some() && n.known_number(b, 2)? != 0.0);
    let drops = is_training && (n.optional(1).is_none() || n.known_number(b, 1)? != 0.0);
    ensure!(!drops, Unsupported, "training mode is not supported");
    let (shape, element) = (b.shape(x), if n.opset < 10 { b.element(x) } else { ElementType::Bool });
    Ok(vec![x, b.full(&shape, 1, element)?])
}

fn gelu(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    let is_approximate = n.choice("approximate", &[("none", false), ("tanh", true)])?;
    b.emit_one(&tensor::GELU, &[x], if is_approximate { attrs![approximate = true] } else { attrs![] })
}

fn gated(b: &mut Emitter, n: &Node<'_>, activate: impl FnOnce(&mut Emitter, Value) -> Result<Value>) -> Result<Value> {
    let [gate, value] = n.first()?;
    b.wide(gate, |b, gate| {
        let (gate, value) = (activate(b, gate)?, b.widened(value)?);
        b.mul(gate, value)
    })
}

fn selu(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (alpha, gamma) = (n.float("alpha", 1.673_263_192_176_818_8), n.float("gamma", 1.050_701_022_148_132_3));
    b.wide(n.input(0)?, |b, x| b.elu(x, alpha, 1.0).and_then(|elu| b.mul(elu, gamma)))
}

fn mish(b: &mut Emitter, x: Value) -> Result<Value> {
    let softplus = b.softplus(x)?;
    let gate = b.tanh(softplus)?;
    b.mul(x, gate)
}

pub fn thresholded(b: &mut Emitter, x: Value, threshold: f64) -> Result<Value> {
    let passes = b.greater(x, threshold)?;
    b.select(passes, x, 0)
}

fn shrink(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (x, bias, limit) = (n.input(0)?, n.float("bias", 0.0), n.float("lambd", 0.5));
    let real = if b.element(x).is_float() { x } else { b.cast(x, ElementType::F64)? };
    let (is_low, is_high) = (b.less(real, -limit)?, b.greater(real, limit)?);
    let (raised, lowered) = (b.add(real, bias)?, b.sub(real, bias)?);
    let upper = b.select(is_high, lowered, 0)?;
    let shrunk = b.select(is_low, raised, upper)?;
    b.cast_like(shrunk, x)
}
