//! Operators on codes. Most are a standard operator between a dequantiser and a quantiser.

use irc_dialects::ir::ElementType::{F32, I32};
use irc_dialects::ir::{Value, Values};
use irc_dialects::{Result, ensure};

use crate::import::emitter::Emitter;
use crate::lowering::quantised::Quantised;
use crate::onnx::node::Node;
use crate::onnx::operators::quantise::{codes, per_line, quantised_input};
use crate::onnx::operators::{ANY, Operator, many, one};

const POOL: &str = "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides";
const LSTM: &str = "activation_alpha activation_beta activations clip direction hidden_size input_forget";

pub const OPERATORS: &[Operator] = &[
    many("QuantizeLinear", 3, "axis", |b, n| n.lower_as(b, "QuantizeLinear", n.inputs)),
    many("DequantizeLinear", 3, "axis", |b, n| n.lower_as(b, "DequantizeLinear", n.inputs)),
    one("MatMulIntegerToFloat", 7, "", |b, n| {
        let (left, right) = (quantised_input(b, n, [0, 2, 4], 2)?, quantised_input(b, n, [1, 3, 5], 1)?);
        biased_product(b, [left, right], n.optional(6)).and_then(|y| b.cast_like(y, n.input(2)?))
    }),
    one("DynamicQuantizeMatMul", 5, "", |b, n| {
        let [value, scale, zero] = b.quantised_to_own_range(n.input(0)?)?;
        let left = Quantised { codes: b.codes(value, Some(zero))?, scale };
        let right = quantised_input(b, n, [1, 2, 3], 1)?;
        biased_product(b, [left, right], n.optional(4))
    }),
    one("QGemm", 9, "alpha transA transB", gemm),
    one("QLinearAdd", 8, "", |b, n| on_reals(b, n, "Add", &[0, 3], 6)),
    one("QLinearMul", 8, "", |b, n| on_reals(b, n, "Mul", &[0, 3], 6)),
    one("QLinearSigmoid", 5, "", |b, n| on_reals(b, n, "Sigmoid", &[0], 3)),
    one("QLinearLeakyRelu", 5, "alpha", |b, n| on_reals(b, n, "LeakyRelu", &[0], 3)),
    one("QLinearGlobalAveragePool", 5, "channels_last", |b, n| pool(b, n, "GlobalAveragePool")),
    one("QLinearAveragePool", 5, POOL, |b, n| pool(b, n, "AveragePool")),
    one("QLinearSoftmax", 5, "axis opset", softmax),
    one("QLinearConcat", ANY, "axis", |b, n| {
        ensure!(n.inputs.len() >= 5, Invalid, "it has nothing to join");
        on_reals(b, n, "Concat", &(2..n.inputs.len()).step_by(3).collect::<Vec<_>>(), 0)
    }),
    one("QLinearWhere", 9, "", |b, n| {
        let (first, second) = (real_input(b, n, 1)?, real_input(b, n, 4)?);
        b.select(n.input(0)?, first, second).and_then(|y| as_output(b, n, y, 7, n.input(1)?))
    }),
    many("DynamicQuantizeLSTM", 12, LSTM, lstm),
];

pub fn biased_product(b: &mut Emitter, [left, right]: [Quantised; 2], bias: Option<Value>) -> Result<Value> {
    let product = b.quantised_matmul(left, right)?;
    bias.map_or(Ok(product), |bias| b.cast(bias, F32).and_then(|bias| b.add(product, bias)))
}

/// The floats of an input that is followed by its scale and its zero point.
fn real_input(b: &mut Emitter, n: &Node<'_>, input: usize) -> Result<Value> {
    quantised_input(b, n, [input, input + 1, input + 2], 1).and_then(|quantised| b.dequantised(quantised))
}

/// Codes of the type of `like`, by the input `scale` and the zero point that follows it.
fn as_output(b: &mut Emitter, n: &Node<'_>, real: Value, scale: usize, like: Value) -> Result<Value> {
    let zero = n.optional(scale + 1).map(|zero| b.reshape(zero, &[])).transpose()?;
    let scaled = b.reshape(n.input(scale)?, &[]).and_then(|scale| b.div(real, scale))?;
    let element = b.element(zero.unwrap_or(like));
    b.rounded_to_codes(scaled, zero, element)
}

fn on_reals(b: &mut Emitter, n: &Node<'_>, operator: &str, inputs: &[usize], scale: usize) -> Result<Value> {
    let reals: Vec<_> = inputs.iter().map(|&input| real_input(b, n, input).map(Some)).collect::<Result<_>>()?;
    let y = n.lower_as(b, operator, &reals)?[0];
    as_output(b, n, y, scale, n.input(inputs[0])?)
}

fn pool(b: &mut Emitter, n: &Node<'_>, operator: &str) -> Result<Value> {
    let x = real_input(b, n, 0)?;
    let last = b.rank_from(x, 2)? - 1;
    let channels = if n.flag("channels_last", false) { last } else { 1 };
    let x = b.move_axis(x, channels, 1)?;
    let y = n.lower_as(b, operator, &[Some(x)]).and_then(|y| b.move_axis(y[0], 1, channels))?;
    as_output(b, n, y, 3, n.input(0)?)
}

fn softmax(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = real_input(b, n, 0)?;
    let (shape, axis) = (b.shape(x), n.axis(b.rank(x), -1)?);
    let rows = if n.required_int("opset")? < 13 { b.merge(x, axis..shape.len())? } else { x };
    let y = b.softmax(rows, axis).and_then(|rows| b.reshape(rows, &shape))?;
    as_output(b, n, y, 3, n.input(0)?)
}

fn gemm(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let mut operand = |input: usize, transposes: &str| {
        let [_, _] = b.exactly(n.input(input)?)?;
        let value = b.move_axis(n.input(input)?, 0, n.flag(transposes, false).into())?;
        Result::Ok((codes(b, value, n.optional(input + 2), 1)?, per_line(b, n.input(input + 1)?, 1)?))
    };
    let ((left, left_scale), (right, right_scale)) = (operand(0, "transA")?, operand(3, "transB")?);
    let mut sums = b.integer_matmul(left, right)?;
    if let Some(bias) = n.optional(6) {
        sums = b.cast(bias, I32).and_then(|bias| b.add(sums, bias))?;
    }
    let scale = b.mul(left_scale, right_scale).and_then(|scale| b.affine(scale, n.float("alpha", 1.0), 0))?;
    let y = b.cast(sums, F32).and_then(|sums| b.mul(sums, scale))?;
    if n.optional(7).is_some() { as_output(b, n, y, 7, left.value) } else { Ok(y) }
}

/// Only the weights are quantised here. ONNX Runtime also rounds what it multiplies them with.
fn lstm(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let mut inputs: Vec<_> = (0..8).map(|input| n.optional(input)).collect();
    for (input, scale) in [(1, 8), (2, 10)] {
        // There is a parameter for each direction, and perhaps for each of its outputs.
        let [scale, zero] = [scale, scale + 1].map(|input| b.along(n.input(input)?, 0, 3));
        let [_, _, _] = b.exactly(n.input(input)?)?;
        let value = b.move_axis(n.input(input)?, 2, 1)?;
        let weight = Quantised { codes: b.codes(value, Some(zero?))?, scale: scale? };
        inputs[input] = Some(b.dequantised(weight)?);
    }
    n.lower_as(b, "LSTM", &inputs)
}
