//! Running sums and products along an axis.

use super::SLICE;
use super::composite::widely;
use super::operands::Domain;
use super::slice::reversal;
use crate::interp::scalar::Number;
use crate::interp::{Evaluation, Tensor, array};
use crate::ir::{Backward, Builder, Combine, Description, ElementType, FactorKind, OpDef, OpView, Reducer, Value};
use crate::{Result, attrs, with_number};

pub static CUMSUM: OpDef = OpDef::primitive(
    "cumsum",
    1,
    &["axis"],
    |op| describe(Reducer::Sum, op),
    |run| with_number!(run.operands[0].element(), evaluate(Reducer::Sum, run)),
)
.with_gradient(|b, back| {
    let axis = back.attrs.axis(b.rank(back.result), None)?;
    sums_from_end(b, back.cotangent, axis).map(Some)
});

pub static CUMPROD: OpDef = OpDef::primitive(
    "cumprod",
    1,
    &["axis"],
    |op| describe(Reducer::Prod, op),
    |run| with_number!(run.operands[0].element(), evaluate(Reducer::Prod, run)),
)
.with_gradient(|b, back| product_gradient(b, back).map(Some));

fn describe(reducer: Reducer, op: &OpView<'_>) -> Result<Description> {
    let x = op.operands[0];
    let mut nest = Description::over(Domain::Numbers.common(op.operands)?, &x.shape);
    nest.factors[op.attrs.axis(x.rank(), None)?].kind = FactorKind::Scanned;
    Ok(Description { operands: vec![Description::identity(x.rank())], combine: Combine::Fold(reducer), ..nest })
}

fn evaluate<N: Number>(reducer: Reducer, run: &Evaluation<'_>) -> Result<Vec<Tensor>> {
    let x = &run.operands[0];
    let (_, size, after) = array::around(x.shape(), run.attrs.axis(x.shape().len(), None)?);
    let mut values = N::load(x)?;
    for at in 0..values.len() {
        // A line starts from the identity, as a reduction does, so a sum of negative zeros is positive.
        let so_far = if at / after % size > 0 { values[at - after] } else { N::identity(reducer, x.element()) };
        values[at] = N::binary(reducer.step(), so_far, values[at], x.element());
    }
    Ok(vec![N::store(x.element(), x.shape(), values)?])
}

/// The sum of each element and all later ones.
fn sums_from_end(b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
    let reversal = reversal(axis, b.ty(x).shape[axis]);
    let reversed = b.emit_one(&SLICE, &[x], reversal.clone())?;
    let summed = b.emit_one(&CUMSUM, &[reversed], attrs![axis = axis])?;
    b.emit_one(&SLICE, &[summed], reversal)
}

/// Each element gets the later products, each without that element. Dividing gives those up to the first zero of a
/// line. The zero itself gets the products with 1 in its place, and all that follows it gets nothing.
fn product_gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    let axis = back.attrs.axis(b.rank(back.result), None)?;
    widely(b, &[back.operands[0], back.cotangent], |b, wide| {
        let (x, g) = (wide[0], wide[1]);
        let is_zero = b.equal(x, 0)?;
        let zeros = b.cast(is_zero, ElementType::I64)?;
        let zeros_so_far = b.emit_one(&CUMSUM, &[zeros], attrs![axis = axis])?;
        let (is_before, has_one_zero) = (b.equal(zeros_so_far, 0)?, b.equal(zeros_so_far, 1)?);
        let is_first_zero = b.and(is_zero, has_one_zero)?;

        let patched = b.select(is_first_zero, 1, x)?;
        let products = b.emit_one(&CUMPROD, &[patched], attrs![axis = axis])?;
        let weighted = b.mul(g, products)?;
        let early = b.select(is_before, weighted, 0)?;
        let (early, all) = (sums_from_end(b, early, axis)?, sums_from_end(b, weighted, axis)?);
        let (before, at_zero) = (b.div(early, x)?, b.select(is_first_zero, all, 0)?);
        b.select(is_before, before, at_zero)
    })
}
