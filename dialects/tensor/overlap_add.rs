//! `overlap_add(x, windows)`: adds each window to the elements of `x` that `unfold` would take it from.
//!
//! What falls outside `x` is dropped.

use super::UNFOLD;
use super::operands::Domain;
use super::unfold::{Slide, slides, unpadded_along_halos};
use crate::interp::scalar::Number;
use crate::interp::{Evaluation, Tensor, array};
use crate::ir::{
    Attrs, Backward, BinaryOp, Builder, Combine, Description, Expr, FactorKind, Index, OpDef, OpView, Outside, Reducer,
    Value,
};
use crate::shape::{Dim, Shape};
use crate::{Result, ensure, with_number};

const ATTRS: &[&str] = &["axes", "strides", "dilations", "low"];

pub static OVERLAP_ADD: OpDef =
    OpDef::primitive("overlap_add", 2, ATTRS, describe, |run| with_number!(run.operands[0].element(), evaluate(run)))
        .with_gradient(gradient)
        .with_block_attrs(|block| unpadded_along_halos(block, &["low"]));

/// The slides of windows that have this shape, over a tensor of `rank` dims.
fn slides_of(attrs: &Attrs, rank: usize, windows: &[Dim]) -> Result<Vec<Slide>> {
    let wanted = rank + attrs.axes("axes", rank)?.len();
    ensure!(windows.len() == wanted, Invalid, "the windows must have {wanted} dims, not {}", windows.len());
    slides(&attrs.clone().with("sizes", &windows[rank..]), rank)
}

/// The nest of the matching `unfold`, run the other way.
fn describe(op: &OpView<'_>) -> Result<Description> {
    let (element, x, windows) = (Domain::Numbers.common(op.operands)?, op.operands[0], op.operands[1]);
    let slides = slides_of(op.attrs, x.rank(), &windows.shape)?;
    let (mut nest, mut access) = (Description::over(element, &windows.shape), Description::identity(x.rank()));
    for axis in (0..x.rank()).filter(|&axis| slides.iter().all(|slide| slide.axis != axis)) {
        access[axis] = nest.matching(x.shape[axis], axis);
    }
    for (slide, within) in slides.into_iter().zip(x.rank()..) {
        let (axis, count) = (slide.axis, windows.shape[slide.axis]);
        nest.keep_whole(within);
        let beyond = slide.covered(count) - slide.low - x.shape[axis];
        let stays_inside = op.facts.at_most(slide.low, Dim::ZERO) && op.facts.at_most(beyond, Dim::ZERO);
        let outside = if stays_inside { Outside::Never } else { Outside::Absent };
        access[axis] = slide.index(count, x.shape[axis], within, outside, op.facts);
        if matches!(access[axis], Index::Window(_)) {
            nest.factors[axis].kind = FactorKind::Reduced;
            nest.factors[within].kind = FactorKind::Reduced;
        }
    }
    Ok(Description {
        operands: vec![access.clone(), Description::identity(windows.rank())],
        result: access,
        ty: x.with_dist(None),
        body: Expr::Operand(1),
        combine: Combine::Update(Some(Reducer::Sum)),
        ..nest
    })
}

fn evaluate<N: Number>(run: &Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (x, windows, rank) = (&run.operands[0], &run.operands[1], run.operands[0].shape().len());
    let slides = slides_of(run.attrs, rank, &windows.ty().shape)?;
    let lows = slides.iter().map(|slide| run.bindings.evaluate(slide.low)).collect::<Result<Vec<_>>>()?;
    let (mut sums, mut terms) = (N::load(x)?, N::load(windows)?.into_iter());
    array::for_each_index(windows.shape(), |index| {
        let mut place: Vec<i128> = index[..rank].iter().map(|&position| position as i128).collect();
        for ((slide, &low), &within) in slides.iter().zip(&lows).zip(&index[rank..]) {
            let start = place[slide.axis] * i128::from(slide.stride) - i128::from(low);
            place[slide.axis] = start + within as i128 * i128::from(slide.dilation);
        }
        let is_inside = place.iter().zip(x.shape()).all(|(position, &size)| (0..size as i128).contains(position));
        if let Some(term) = terms.next().filter(|_| is_inside) {
            let sum = &mut sums[array::flat(x.shape(), place.into_iter().map(|position| position as usize))];
            *sum = N::binary(BinaryOp::Add, *sum, term, x.element());
        }
    });
    Ok(vec![N::store(x.element(), x.shape(), sums)?])
}

fn gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Option<Value>> {
    if back.position == 0 {
        return Ok(Some(back.cotangent));
    }
    let (whole, windows) = (b.shape(back.operands[0]), b.shape(back.operands[1]));
    let beyond = |slide: Slide| slide.covered(windows[slide.axis]) - slide.low - whole[slide.axis];
    let high: Shape = slides_of(back.attrs, whole.len(), &windows)?.into_iter().map(beyond).collect();
    let attrs = back.attrs.clone().with("sizes", &windows[whole.len()..]).with("high", &high[..]);
    b.emit_one(&UNFOLD, &[back.cotangent], attrs).map(Some)
}

/// The gradient of a tensor of this shape, from that of the windows which `unfold` takes of it with these attributes.
pub(super) fn refolded(b: &mut Builder, windows: Value, shape: &[Dim], unfolding: &Attrs) -> Result<Value> {
    let kept = unfolding.iter().filter(|(key, _)| ATTRS.contains(key));
    let attrs = kept.fold(Attrs::default(), |attrs, (key, value)| attrs.with(key, value.clone()));
    let zeros = b.full(shape, 0, b.element(windows))?;
    b.emit_one(&OVERLAP_ADD, &[zeros, windows], attrs)
}
