//! `slice`: Python's slicing, which counts negative bounds from the end and clamps them.

use super::operands::shifted;
use super::overlap_add::refolded;
use crate::interp::{Evaluation, Sizes, Tensor, array};
use crate::ir::{Attrs, Backward, Builder, Description, Index, OpDef, OpView, Outside, Value};
use crate::shape::{Dim, Facts};
use crate::{Result, attrs, ensure};

pub static SLICE: OpDef =
    OpDef::primitive("slice", 1, &["axes", "starts", "ends", "steps"], describe, evaluate).with_gradient(gradient);

/// No dim is this long, so a bound beyond it means "to the end".
const BEYOND_ANY_DIM: i64 = 1 << 60;

/// The positions that a slice takes along one axis. `first` lies inside the dim unless `length` is 0.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub axis: usize,
    pub first: Dim,
    pub step: i64,
    pub length: Dim,
}

/// What a `slice` with these attributes takes of a tensor of this shape.
pub fn spans(shape: &[Dim], attrs: &Attrs, facts: &Facts) -> Result<Vec<Span>> {
    let axes = attrs.axes("axes", shape.len())?;
    let (starts, ends) =
        (attrs.dims_of_length("starts", axes.len(), None)?, attrs.dims_of_length("ends", axes.len(), None)?);
    let steps = attrs.ints_of_length("steps", axes.len(), Some(1))?;
    ensure!(!steps.contains(&0), Invalid, "a step cannot be 0");
    Ok(axes
        .iter()
        .enumerate()
        .map(|(at, &axis)| span(axis, shape[axis], starts[at], ends[at], steps[at], facts))
        .collect())
}

fn span(axis: usize, size: Dim, start: Dim, end: Dim, step: i64, facts: &Facts) -> Span {
    let from_front = |bound: Dim| match bound.as_constant() {
        Some(BEYOND_ANY_DIM..) => size,
        Some(far) if far < -BEYOND_ANY_DIM => Dim::from(-1),
        _ if facts.at_most(Dim::ZERO, bound) => bound,
        _ if facts.at_most(bound, Dim::from(-1)) => bound + size,
        _ => bound + size * bound.negative_flag(),
    };
    let (start, end, step) = (from_front(start), from_front(end), step.clamp(-BEYOND_ANY_DIM, BEYOND_ANY_DIM));
    let (first, low, high) =
        if step > 0 { (start.max(0), start, end) } else { (start.min(size - 1), end + 1, start + 1) };
    // Two ways to write how much of `low..high` lies in the dim; which is shorter depends on what cancels.
    let ways = [(high - low).min(high).min(size - low).min(size), high.min(size) - low.max(0)];
    let ways = ways.map(|extent| facts.simplify(facts.simplify(extent).max(0)));
    let extent = if ways[1].is_valid() && ways[1].weight() < ways[0].weight() { ways[1] } else { ways[0] };
    Span { axis, first: facts.simplify(first), step, length: facts.simplify(extent.ceil_div(step.abs())) }
}

/// The attributes of a `slice` that reverses a dim of `size`.
pub(super) fn reversal(axis: usize, size: Dim) -> Attrs {
    attrs![axes = [axis], starts = [-1], ends = [-size - 1], steps = [-1]]
}

fn describe(op: &OpView<'_>) -> Result<Description> {
    let x = op.operands[0];
    let (spans, mut shape) = (spans(&x.shape, op.attrs, op.facts)?, x.shape.clone());
    spans.iter().for_each(|span| shape[span.axis] = span.length);
    let (mut nest, mut access) = (Description::over(x.element, &shape), Description::identity(x.rank()));
    for Span { axis, first, step, length } in spans {
        access[axis] = match step {
            _ if step == 1 || length == Dim::ONE => shifted(&nest, axis, x.shape[axis], first, Outside::Never),
            _ => Index::window(&[(axis, step.into())], first, Outside::Never),
        };
    }
    nest.operands.push(access);
    Ok(nest)
}

fn evaluate(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (x, attrs) = (&run.operands[0], run.bound_attrs()?);
    let axes = attrs.axes("axes", x.shape().len())?;
    let (starts, ends, by) =
        (attrs.ints("starts")?, attrs.ints("ends")?, attrs.ints_of_length("steps", axes.len(), Some(1))?);
    let (mut shape, mut origin) = (Sizes::from(x.shape()), 0);
    let mut steps: Vec<isize> = array::strides(x.shape()).iter().map(|&stride| stride as isize).collect();
    for (at, &axis) in axes.iter().enumerate() {
        let (size, step) = (shape[axis] as i64, by[at]);
        let (least, most) = if step > 0 { (0, size) } else { (-1, size - 1) };
        let [start, end] =
            [starts[at], ends[at]].map(|bound| if bound < 0 { bound + size } else { bound }.clamp(least, most));
        shape[axis] = (((end - start) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs() as usize);
        origin += start.max(0) as usize * steps[axis] as usize;
        steps[axis] *= step.clamp(-size, size) as isize;
    }
    Ok(vec![array::strided(x, &shape, origin, &steps)?])
}

fn gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Option<Value>> {
    let (whole, mut g) = (b.shape(back.operands[0]), back.cotangent);
    for Span { axis, mut first, step, length } in spans(&whole, back.attrs, &b.function().facts)? {
        if step < 0 {
            g = b.emit_one(&SLICE, &[g], reversal(axis, length))?;
            first = first + (length - 1) * step;
        }
        g = if step.abs() == 1 {
            b.pad_axis(g, axis, first, whole[axis] - first - b.ty(g).shape[axis], 0)?
        } else {
            let (windows, mut shape) = (b.unsqueeze(g, &[whole.len()])?, b.shape(g));
            shape[axis] = whole[axis];
            refolded(b, windows, &shape, &attrs![axes = [axis], strides = [step.abs()], low = [-first]])?
        };
    }
    Ok(Some(g))
}
