//! `pad`: adds elements at both ends of each dim, or with negative amounts removes them.

use super::operands::shifted;
use crate::Result;
use crate::interp::{Evaluation, Sizes, Tensor, array};
use crate::ir::{Attrs, Description, Expr, Index, OpDef, OpView, Outside};
use crate::shape::{Dim, Shape};

pub static PAD: OpDef =
    OpDef::primitive("pad", 1, &["low", "high", "value"], describe, evaluate).with_gradient(|b, back| {
        let undone = |amounts: Shape| amounts.into_iter().map(|amount| -amount).collect::<Shape>();
        let (low, high) = amounts(back.attrs, b.rank(back.result))?;
        b.pad(back.cotangent, &undone(low), &undone(high), 0).map(Some)
    });

pub(super) fn amounts(attrs: &Attrs, count: usize) -> Result<(Shape, Shape)> {
    Ok((attrs.dims_of_length("low", count, Some(0))?, attrs.dims_of_length("high", count, Some(0))?))
}

/// Whether a dim padded by these amounts has positions with no element.
pub(super) fn outside(op: &OpView<'_>, low: Dim, high: Dim) -> Outside {
    if op.facts.at_most(low, Dim::ZERO) && op.facts.at_most(high, Dim::ZERO) { Outside::Never } else { Outside::Absent }
}

/// Makes the nest give the attribute `value` wherever operand 0 has no element.
pub(super) fn filling_gaps(mut nest: Description, op: &OpView<'_>) -> Result<Description> {
    let value = op.attrs.scalar("value", Some(0.into()))?.fitted(nest.ty.element)?;
    if nest.operands[0].iter().any(|index| matches!(index, Index::Window(window) if window.outside == Outside::Absent))
    {
        nest.body = Expr::FirstPresent(value);
    }
    Ok(nest)
}

fn describe(op: &OpView<'_>) -> Result<Description> {
    let x = op.operands[0];
    let (low, high) = amounts(op.attrs, x.rank())?;
    let shape: Shape = (0..x.rank()).map(|axis| low[axis] + x.shape[axis] + high[axis]).collect();
    let mut nest = Description::over(x.element, &shape);
    let index = |axis: usize| shifted(&nest, axis, x.shape[axis], -low[axis], outside(op, low[axis], high[axis]));
    nest.operands = vec![(0..x.rank()).map(index).collect()];
    filling_gaps(nest, op)
}

fn evaluate(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (x, attrs) = (&run.operands[0], run.bound_attrs()?);
    let [low, high] = ["low", "high"].map(|key| attrs.ints_of_length(key, x.shape().len(), Some(0)));
    Ok(vec![padded(x, &low?, &high?, &run.scalar("value", x.element())?)?])
}

pub(super) fn padded(x: &Tensor, low: &[i64], high: &[i64], value: &Tensor) -> Result<Tensor> {
    let [mut shape, mut from, mut to, mut kept] = [(); 4].map(|()| Sizes::new());
    for ((&size, &low), &high) in x.shape().iter().zip(low).zip(high) {
        let [size, low, high] = [size as i128, low.into(), high.into()];
        shape.push((low + size + high).max(0) as usize);
        from.push((-low).clamp(0, size) as usize);
        to.push(low.max(0) as usize);
        kept.push((size + low.min(0) + high.min(0)).max(0) as usize);
    }
    let mut bytes = array::filled(value, &shape)?.into_bytes()?;
    array::paste(&mut bytes, &shape, &to, &array::block(x, &from, &kept)?)?;
    Tensor::from_bytes(x.element(), &shape, bytes)
}
