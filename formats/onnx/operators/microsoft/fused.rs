//! Standard operators with an activation or a transpose attached.

use irc_dialects::internal::*;
use irc_dialects::ir::Value;
use irc_dialects::{Result, attrs, tensor};

use crate::import::emitter::Emitter;
use crate::onnx::node::Node;
use crate::onnx::operators::activation::Activation;
use crate::onnx::operators::{Operator, one};

pub const OPERATORS: &[Operator] = &[
    one("Gelu", 1, "", |b, n| gelu(b, n, false)),
    one("BiasGelu", 2, "", |b, n| gelu(b, n, false)),
    one("FastGelu", 2, "", |b, n| gelu(b, n, true)),
    one("QuickGelu", 1, "alpha", |b, n| b.swish(n.input(0)?, n.float("alpha", 1.702))),
    one("FusedMatMul", 2, "alpha transA transB transBatchA transBatchB", fused_matmul),
    one(
        "FusedGemm",
        3,
        "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
        |b, n| {
            let product = n.lower_as(b, "Gemm", n.inputs)?[0];
            let parameters = ["activation_alpha", "activation_beta"].map(|name| n.maybe_float(name));
            activated(b, n, product, parameters)
        },
    ),
    one("FusedConv", 4, "activation activation_params auto_pad dilations group kernel_shape pads strides", |b, n| {
        let product = n.lower_as(b, "Conv", &[n.optional(0), n.optional(1), n.optional(2)])?[0];
        let sum = n.optional(3).map_or(Ok(product), |residual| b.add(product, residual))?;
        let listed = n.floats("activation_params").unwrap_or_default();
        activated(b, n, sum, [0, 1].map(|at| listed.get(at).map(|&parameter| parameter.into())))
    }),
];

fn gelu(b: &mut Emitter, n: &Node<'_>, is_approximate: bool) -> Result<Value> {
    b.wide(n.input(0)?, |b, mut x| {
        if let Some(bias) = n.optional(1) {
            x = b.widened(bias).and_then(|bias| b.add(x, bias))?;
        }
        b.emit_one(&tensor::GELU, &[x], if is_approximate { attrs![approximate = true] } else { attrs![] })
    })
}

fn activated(b: &mut Emitter, n: &Node<'_>, x: Value, [alpha, beta]: [Option<f64>; 2]) -> Result<Value> {
    match n.text("activation", "") {
        "" => Ok(x),
        name => Activation::named(name, || alpha, || beta).apply(b, x),
    }
}

fn fused_matmul(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let mut operand = |input: usize, side: &str| {
        let mut x = n.input(input)?;
        let Some(rows) = b.rank(x).checked_sub(2) else { return Ok(x) };
        if n.flag(&format!("transBatch{side}"), false) {
            x = b.move_axis(x, 0, rows)?;
        }
        if n.flag(&format!("trans{side}"), false) { b.move_axis(x, rows, rows + 1) } else { Ok(x) }
    };
    let operands = [operand(0, "A")?, operand(1, "B")?];
    b.all_wide(operands, |b, [left, right]| b.matmul(left, right).and_then(|y| b.affine(y, n.float("alpha", 1.0), 0)))
}
