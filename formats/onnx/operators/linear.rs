//! Matrix products of floats.

use irc_dialects::internal::*;
use irc_dialects::ir::Value;
use irc_dialects::{Result, attrs, tensor};

use super::{ANY, Emitter, Node, Operator, one};

pub const OPERATORS: &[Operator] = &[
    one("MatMul", 2, "", |b, n| n.scope.model.quantisation.matmul(b, n.input(0)?, n.input(1)?)),
    one("Gemm", 3, "alpha beta transA transB", gemm),
    one("Einsum", ANY, "equation", einsum),
    one("GroupedMatMul", 4, "transB", grouped_matmul),
];

fn gemm(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (operands, quantisation) = (n.first()?, &n.scope.model.quantisation);
    let [_, _] = b.exactly(operands[1])?;
    let transposes = [n.flag("transA", false) && b.rank(operands[0]) > 1, n.flag("transB", false)];
    let multiply = |b: &mut Emitter, operands: [Value; 2]| {
        if quantisation.is_dequantised(b, operands[1]) && b.rank(operands[0]) == 2 {
            let perm = |side: usize| if transposes[side] { [1, 0] } else { [0, 1] };
            let [left, right] = [0, 1].map(|side| quantisation.transpose(b, operands[side], &perm(side)));
            return quantisation.matmul(b, left?, right?);
        }
        let set = ["transpose_a", "transpose_b"].into_iter().zip(transposes).filter(|(_, is_set)| *is_set);
        b.emit_one(&tensor::MATMUL, &operands, set.fold(attrs![], |attrs, (name, _)| attrs.with(name, true)))
    };
    let (alpha, beta) = (n.float("alpha", 1.0), n.float("beta", 1.0));
    let bias = n.optional(2).filter(|_| beta != 0.0);
    if alpha == 1.0 && bias.is_none() {
        return multiply(b, operands);
    }
    b.all_wide(operands, |b, operands| {
        let product = multiply(b, operands)?;
        let mut y = b.affine(product, alpha, 0)?;
        if let Some(bias) = bias {
            let bias = b.widened(bias).and_then(|bias| b.affine(bias, beta, 0))?;
            y = b.add(y, bias)?;
        }
        quantisation.pass_on_product(product, y);
        Ok(y)
    })
}

fn einsum(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (equation, operands) = (n.text("equation", "").replace(' ', ""), n.rest(0)?);
    let types: Vec<_> = operands.iter().map(|&operand| b.ty(operand)).collect();
    let mut attrs = attrs![equation = &*equation];
    if tensor::einsum_may_stretch(&equation, &types, b.facts())? {
        attrs = attrs.with("stretch", true);
    }
    tensor::einsum_in_pairs(b, &operands, attrs)
}

fn grouped_matmul(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [x, weights, groups] = n.first()?;
    let equation = if n.flag("transB", false) { "mk,msnk->msn" } else { "mk,mskn->msn" };
    let chosen = b.gather(weights, groups, 0)?;
    let Some(biases) = n.optional(3) else { return b.einsum(equation, &[x, chosen]) };
    let bias = b.gather(biases, groups, 0)?;
    b.all_wide([x, chosen, bias], |b, [x, chosen, bias]| {
        let product = b.einsum(equation, &[x, chosen])?;
        b.add(product, bias)
    })
}
