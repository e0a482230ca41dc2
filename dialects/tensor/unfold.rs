//! `unfold`: sliding windows over a padded tensor, the ground of convolution and pooling.
//!
//! Each of `axes` becomes the number of windows along it, and the windows' own dims are appended.

use smallvec::smallvec;

use super::overlap_add::refolded;
use super::pad::{amounts, filling_gaps, outside, padded};
use crate::interp::{Evaluation, Sizes, Tensor, array};
use crate::ir::{Attrs, BlockView, Description, FactorId, Index, OpDef, OpView, Outside};
use crate::shape::{Dim, Facts};
use crate::{Result, ensure};

const ATTRS: &[&str] = &["axes", "sizes", "strides", "dilations", "low", "high", "value"];

pub static UNFOLD: OpDef = OpDef::primitive("unfold", 1, ATTRS, describe, evaluate)
    .with_gradient(|b, back| refolded(b, back.cotangent, &b.shape(back.operands[0]), back.attrs).map(Some))
    .with_block_attrs(|block| unpadded_along_halos(block, &["low", "high"]));

/// How the window moves along one axis.
#[derive(Clone, Copy)]
pub(super) struct Slide {
    pub axis: usize,
    pub size: Dim,
    pub stride: i64,
    pub dilation: i64,
    pub low: Dim,
    high: Dim,
}

impl Slide {
    /// The distance from the start of the first of `count` windows to the end of the last.
    pub fn covered(self, count: Dim) -> Dim {
        (count - 1) * self.stride + (self.size - 1) * self.dilation + 1
    }

    /// Where `count` windows lie in a dim of `whole`. The factor that counts them is the axis.
    pub fn index(self, count: Dim, whole: Dim, within: FactorId, outside: Outside, facts: &Facts) -> Index {
        let Self { axis, size, stride, dilation, low, high } = self;
        let tiles = low == Dim::ZERO && high == Dim::ZERO && size == stride.into() && facts.equal(count * size, whole);
        if tiles && size == Dim::ONE {
            Index::factor(axis)
        } else if tiles && dilation == 1 {
            Index::Product(smallvec![axis, within])
        } else {
            Index::window(&[(axis, stride.into()), (within, dilation.into())], -low, outside)
        }
    }
}

pub(super) fn slides(attrs: &Attrs, rank: usize) -> Result<Vec<Slide>> {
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
    for slide in slides {
        let (axis, within) = (slide.axis, nest.parallel_dim(slide.size));
        nest.keep_whole(within);
        access[axis] = slide.index(shape[axis], x.shape[axis], within, outside(op, slide.low, slide.high), op.facts);
    }
    nest.operands.push(access);
    filling_gaps(nest, op)
}

/// The attributes with these amounts of padding set to 0 where a halo has brought it along.
pub(super) fn unpadded_along_halos(block: &BlockView<'_>, keys: &[&'static str]) -> Result<Attrs> {
    let (mut attrs, axes) = (block.attrs.clone(), block.attrs.axes("axes", block.operands[0].rank())?);
    for &key in keys.iter().filter(|_| !block.halos.is_empty()) {
        let amounts = axes.iter().zip(attrs.dims_of_length(key, axes.len(), Some(0))?);
        let left = amounts.map(|(axis, amount)| if block.halos.contains(axis) { Dim::ZERO } else { amount });
        attrs = attrs.with(key, left.collect::<Vec<_>>());
    }
    Ok(attrs)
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
