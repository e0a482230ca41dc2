//! `mean`: a sum divided by the count, so that over a split dim it is a partial sum.

use super::composite::only;
use super::reduce::with_kept_dims;
use crate::Result;
use crate::ir::{Attrs, Builder, ElementType, OpDef, Value};
use crate::shape::Dim;

pub static MEAN: OpDef = OpDef::composite("mean", 1, &["axes", "keepdims"], |b, call| {
    let (x, element) = (call.operands[0], b.element(call.operands[0]));
    let fits_i64 = element.is_integer() && element != ElementType::U64;
    let wide = if fits_i64 { b.cast(x, ElementType::I64)? } else { b.widened(x)? };
    let total = b.sum(wide, &call.attrs.axes("axes", b.rank(x))?, call.attrs.flag("keepdims")?)?;
    only(b.div(total, count(b, x, call.attrs)?).and_then(|mean| b.cast(mean, element)))
})
.with_gradient(|b, back| {
    let x = back.operands[0];
    let wide = with_kept_dims(b, back, back.cotangent).and_then(|g| b.widened(g))?;
    let share = b.div(wide, count(b, x, back.attrs)?).and_then(|share| b.cast(share, b.element(x)))?;
    b.broadcast(share, &b.shape(x)).map(Some)
});

fn count(b: &Builder, x: Value, attrs: &Attrs) -> Result<Dim> {
    Ok(attrs.axes("axes", b.rank(x))?.into_iter().map(|axis| b.ty(x).shape[axis]).product())
}
