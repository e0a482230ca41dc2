//! `dequantize_nibbles`: floats from blocks of 4-bit codes, which lie two to a byte with the first in the low half.

use crate::interp::{Evaluation, Sizes, Tensor, scalar};
use crate::ir::{
    Access, Backward, BinaryOp, Builder, Description, ElementType, Expr, FactorId, FactorKind, Index, OpDef, OpView,
    Value,
};
use crate::{Result, attrs, ensure};

/// The code that stands for 0 where there are no zero points.
pub const MIDDLE_CODE: i64 = 8;

pub static DEQUANTIZE_NIBBLES: OpDef =
    OpDef { arity: 2..=3, ..OpDef::primitive("dequantize_nibbles", 2, &[], describe, evaluate) }
        .with_gradient(gradient);

fn body(element: ElementType, half: FactorId, has_zeros: bool) -> Expr {
    let byte = |number: i64| Expr::Constant(number.into(), ElementType::U8);
    let shift = Expr::binary(BinaryOp::Mul, Expr::Cast(ElementType::U8, Box::new(Expr::Position(half))), byte(4));
    let code = Expr::binary(BinaryOp::And, Expr::binary(BinaryOp::ShiftRight, Expr::Operand(0), shift), byte(15));
    let zero = if has_zeros { Expr::Operand(2) } else { Expr::Constant(MIDDLE_CODE.into(), element) };
    let centred = Expr::binary(BinaryOp::Sub, Expr::Cast(element, Box::new(code)), zero);
    Expr::binary(BinaryOp::Mul, centred, Expr::Operand(1))
}

/// Whether a description is that of this operation.
pub fn dequantizes_nibbles(nest: &Description) -> bool {
    let is_product =
        matches!(&nest.body, Expr::Binary(BinaryOp::Mul, sides) if matches!(sides[0], Expr::Binary(BinaryOp::Sub, _)));
    is_product && nest.body == body(nest.ty.element, nest.factors.len().saturating_sub(1), nest.operands.len() == 3)
}

fn describe(op: &OpView<'_>) -> Result<Description> {
    let (codes, element) = (op.operands[0], op.operands[1].element);
    ensure!(
        codes.element == ElementType::U8 && codes.rank() > 0,
        Invalid,
        "the codes must be u8 with dims, not {codes}"
    );
    let (blocks, mut nest) = (codes.rank() - 1, Description::over(element, &codes.shape[..codes.rank() - 1]));
    let [byte, half] = [codes.shape[blocks], 2.into()].map(|size| nest.factor(size, FactorKind::Parallel));
    nest.result_dim(&[byte, half]);
    nest.keep_whole(half);
    nest.operands.push((0..=blocks).map(Index::factor).collect());
    for parameter in &op.operands[1..] {
        let fits = element.is_float() && parameter.element == element && parameter.rank() == blocks;
        ensure!(fits, Invalid, "scales and zero points must be floats of one type with {blocks} dims, not {parameter}");
        let access: Access = (0..blocks).map(|dim| nest.matching(parameter.shape[dim], dim)).collect();
        nest.operands.push(access);
    }
    Ok(Description { body: body(element, half, op.operands.len() == 3), ..nest })
}

fn gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Option<Value>> {
    let (mut operands, last) = (back.operands.to_vec(), b.rank(back.result) - 1);
    let slope = if back.position == 1 {
        operands[1] = b.full_like(operands[1], 1)?;
        b.emit_one(&DEQUANTIZE_NIBBLES, &operands, attrs![])?
    } else {
        b.unsqueeze(operands[1], &[last]).and_then(|scales| b.neg(scales))?
    };
    b.mul(back.cotangent, slope).and_then(|terms| b.sum(terms, &[last], false)).map(Some)
}

fn evaluate(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (bytes, element) = (&run.operands[0], run.operands[1].element());
    let mut shape: Sizes = bytes.shape().into();
    let last = shape.len() - 1;
    shape[last] *= 2;
    let codes = bytes.bytes().iter().flat_map(|&byte| [byte & 15, byte >> 4].map(i64::from));
    let for_blocks = |parameter: &Tensor| parameter.reshaped(&[parameter.shape(), &[1]].concat());
    let zeros = run.operands.get(2).map_or_else(|| Tensor::from_i64(element, &[], [MIDDLE_CODE]), for_blocks)?;
    let centred = scalar::binary(BinaryOp::Sub, &Tensor::from_i64(element, &shape, codes)?, &zeros)?;
    Ok(vec![scalar::binary(BinaryOp::Mul, &centred, &for_blocks(&run.operands[1])?)?])
}
