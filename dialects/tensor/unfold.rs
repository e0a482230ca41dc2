//! `unfold`: sliding windows over a padded tensor, the ground of convolution and pooling.
//!
//! Each of `axes` becomes the number of windows along it, and the windows' own dims are appended.

use smallvec::smallvec;

use super::SCATTER;
use super::pad::{amounts, filling_gaps, outside, padded};
use crate::interp::{Evaluation, Sizes, Tensor, array};
use crate::ir::{Attrs, Backward, Builder, Description, ElementType, Index, OpDef, OpView, Value};
use crate::shape::Dim;
use crate::{Result, attrs, ensure};

const ATTRS: &[&str] = &["axes", "sizes", "strides", "dilations", "low", "high", "value"];

pub static UNFOLD: OpDef = OpDef::primitive("unfold", 1, ATTRS, describe, evaluate).with_gradient(gradient);

/// How the window moves along one axis.
#[derive(Clone, Copy)]
struct Slide {
    axis: usize,
    size: Dim,
    stride: i64,
    dilation: i64,
    low: Dim,
    high: Dim,
}

fn slides(attrs: &Attrs, rank: usize) -> Result<Vec<Slide>> {
    let axes = attrs.axes("axes", rank)?;
    let (sizes, (low, high)) = (attrs.dims_of_length("sizes", axes.len(), None)?, amounts(attrs, axes.len())?);
    let strides = attrs.ints_of_length("strides", axes.len(), Some(1))?;
    let dilations = attrs.ints_of_length("dilations", axes.len(), Some(1))?;
    ensure!(
        strides.iter().chain(&dilations).all(|&step| step >= 1),
        Invalid,
        "strides and dilations must be 1 or more"
    );
    let slide = |at: usize| Slide {
        axis: axes[at],
        size: sizes[at],
        stride: strides[at],
        dilation: dilations[at],
        low: low[at],
        high: high[at],
    };
    Ok((0..axes.len()).map(slide).collect())
}

fn describe(op: &OpView<'_>) -> Result<Description> {
    let x = op.operands[0];
    let (slides, mut shape) = (slides(op.attrs, x.rank())?, x.shape.clone());
    for &Slide { axis, size, stride, dilation, low, high } in &slides {
        let room = low + x.shape[axis] + high - (size - 1) * dilation - 1;
        shape[axis] = op.facts.simplify(room.floor_div(stride) + 1);
        let fits = shape[axis].as_constant().is_none_or(|count| count >= 0);
        ensure!(fits, Invalid, "a window of {size} does not fit in a dim of {}", x.shape[axis]);
    }
    let (mut nest, mut access) = (Description::over(x.element, &shape), Description::identity(x.rank()));
    for Slide { axis, size, stride, dilation, low, high } in slides {
        let (within, unpadded) = (nest.parallel_dim(size), low == Dim::ZERO && high == Dim::ZERO);
        let tiles = unpadded && size == stride.into() && op.facts.equal(shape[axis] * size, x.shape[axis]);
        access[axis] = if tiles && size == Dim::ONE {
            Index::factor(axis)
        } else if tiles && dilation == 1 {
            Index::Product(smallvec![axis, within])
        } else {
            Index::window(&[(axis, stride.into()), (within, dilation.into())], -low, outside(op, low, high))
        };
    }
    nest.operands.push(access);
    filling_gaps(nest, op)
}

fn evaluate(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (x, rank) = (&run.operands[0], run.operands[0].shape().len());
    let slides = slides(run.attrs, rank)?;
    let (mut low, mut high) = (vec![0; rank], vec![0; rank]);
    for slide in &slides {
        (low[slide.axis], high[slide.axis]) = (run.bindings.evaluate(slide.low)?, run.bindings.evaluate(slide.high)?);
    }
    let x = padded(x, &low, &high, &run.scalar("value", x.element())?)?;
    let mut shape = Sizes::from(x.shape());
    let mut steps: Vec<isize> = array::strides(x.shape()).iter().map(|&stride| stride as isize).collect();
    for Slide { axis, size, stride, dilation, .. } in slides {
        let size = run.bindings.size(size)?;
        let last_start = shape[axis] as i128 - 1 - (size as i128 - 1) * i128::from(dilation);
        shape[axis] = if last_start < 0 { 0 } else { (last_start / i128::from(stride)) as usize + 1 };
        shape.push(size);
        // A step that wraps is never taken: its dim has one element at most.
        steps.push(steps[axis].wrapping_mul(dilation as isize));
        steps[axis] = steps[axis].wrapping_mul(stride as isize);
    }
    Ok(vec![array::strided(&x, &shape, 0, &steps)?])
}

/// Adds each window back where it came from, one axis at a time.
fn gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Option<Value>> {
    let (whole, mut g) = (b.shape(back.operands[0]), back.cotangent);
    for Slide { axis, size, stride, dilation, low, high } in slides(back.attrs, whole.len())?.into_iter().rev() {
        let (mut shape, mut perm): (_, Sizes) = (b.shape(g), (0..b.rank(g) - 1).collect());
        perm.insert(axis + 1, perm.len());
        let grid = [shape[axis], size];
        let starts = b.iota(&grid, 0, ElementType::I64).and_then(|window| b.mul(window, stride))?;
        let offsets = b.iota(&grid, 1, ElementType::I64).and_then(|within| b.mul(within, dilation))?;
        shape[axis] = low + whole[axis] + high;
        shape.pop();
        let operands = [b.full(&shape, 0, b.element(g))?, b.add(starts, offsets)?, b.transpose(g, &perm)?];
        let summed = b.emit_one(&SCATTER, &operands, attrs![axis = axis, reduce = "sum"])?;
        g = b.pad_axis(summed, axis, -low, -high, 0)?;
    }
    Ok(Some(g))
}
