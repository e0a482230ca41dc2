//! `concat`: joins tensors end to end along an axis.

use super::operands::Domain;
use crate::interp::array;
use crate::ir::{Description, Expr, Index, OpDef, OpView, Outside};
use crate::shape::Dim;
use crate::{Result, ensure};

pub static CONCAT: OpDef = OpDef::primitive("concat", 1, &["axis"], describe, |run| {
    Ok(vec![array::concat(run.operands, run.attrs.axis(run.operands[0].shape().len(), Some(0))?)?])
})
.variadic()
.with_gradient(|b, back| {
    let axis = back.attrs.axis(b.rank(back.result), Some(0))?;
    let start = back.operands[..back.position].iter().map(|&piece| b.ty(piece).shape[axis]).sum();
    b.narrow(back.cotangent, axis, start, b.ty(back.operands[back.position]).shape[axis]).map(Some)
});

fn describe(op: &OpView<'_>) -> Result<Description> {
    let (element, mut shape) = (Domain::Any.common(op.operands)?, op.operands[0].shape.clone());
    let axis = op.attrs.axis(shape.len(), Some(0))?;
    for piece in op.operands {
        ensure!(piece.rank() == shape.len(), Invalid, "the operands have {} and {} dims", shape.len(), piece.rank());
    }
    shape[axis] = op.operands.iter().map(|piece| piece.shape[axis]).sum();
    let (mut nest, mut start) = (Description::over(element, &shape), Dim::ZERO);
    for piece in op.operands {
        let index = |(at, &size)| match at == axis {
            true => Index::window(&[(axis, Dim::ONE)], -start, Outside::Absent),
            false => nest.matching(size, at),
        };
        let access = piece.shape.iter().enumerate().map(index).collect();
        nest.operands.push(access);
        start = start + piece.shape[axis];
    }
    Ok(Description { body: Expr::FirstPresent(0.into()), ..nest })
}
