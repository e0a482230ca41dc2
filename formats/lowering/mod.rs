//! Operators that frameworks have in common, built from the IR's few operations as methods of [`Emitter`].

mod adaptive;
mod arithmetic;
pub mod diagonal;
mod index;
mod loops;
mod math;
mod norm;
mod order;
mod packed;
pub mod quantised;
pub mod recurrent;
pub mod resize;
mod rotary;
pub mod running;
pub mod sample;
mod special;
pub mod window;

use std::ops::Range;

pub use index::Border;
use irc_dialects::internal::*;
use irc_dialects::ir::{Backward, ElementType, Operand, Scalar, Type, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, error, tensor};

use crate::import::emitter::Emitter;

/// An axis, which may count from the end, as a position among `rank` dims.
pub fn position(axis: i64, rank: usize) -> Result<usize> {
    let position = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
    position
        .filter(|position| *position < rank)
        .ok_or_else(|| error!(Invalid, "axis {axis} is out of range for {rank} dims"))
}

/// As [`position`], for distinct axes.
pub fn positions(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    ensure!(rank <= Type::MAX_RANK, Unsupported, "{rank} dims are too many");
    let mut positions = Vec::new();
    for &axis in axes {
        let position = position(axis, rank)?;
        ensure!(!positions.contains(&position), Invalid, "axis {position} is named twice");
        positions.push(position);
    }
    Ok(positions)
}

/// The axes in a range.
pub fn span(range: Range<usize>) -> Vec<usize> {
    range.collect()
}

/// The transposition that takes another one back.
pub fn inverse_permutation(order: &[usize]) -> Vec<usize> {
    let mut places: Vec<usize> = (0..order.len()).collect();
    places.sort_by_key(|&place| order[place]);
    places
}

impl Emitter {
    /// The dims of a value that must have exactly `N`.
    pub fn exactly<const N: usize>(&self, x: Value) -> Result<[Dim; N]> {
        self.shape(x)[..].try_into().map_err(|_| error!(Invalid, "expected {N} dims, not {}", self.ty(x)))
    }

    /// The rank of a value that must have at least `least` dims.
    pub fn rank_from(&self, x: Value, least: usize) -> Result<usize> {
        ensure!(self.rank(x) >= least, Invalid, "expected {least} or more dims, not {}", self.ty(x));
        Ok(self.rank(x))
    }

    /// Computes a 16-bit float's result in f32, and rounds it once.
    pub fn wide(&mut self, x: Value, compute: impl FnOnce(&mut Self, Value) -> Result<Value>) -> Result<Value> {
        let (element, wide) = (self.element(x), self.widened(x)?);
        let result = compute(self, wide)?;
        self.cast(result, element)
    }

    /// As [`Self::wide`], for several operands. The result has the first one's type.
    pub fn all_wide<const N: usize>(
        &mut self,
        mut operands: [Value; N],
        compute: impl FnOnce(&mut Self, [Value; N]) -> Result<Value>,
    ) -> Result<Value> {
        let element = self.element(operands[0]);
        for operand in &mut operands {
            *operand = self.widened(*operand)?;
        }
        let result = compute(self, operands)?;
        self.cast(result, element)
    }

    /// The gradient of one operand of the operation that was added last, by that operation's own rule.
    pub fn pull_back(&mut self, cotangent: Value, position: usize) -> Result<Value> {
        let missing = || error!(Internal, "the last operation has no gradient of its own");
        let op = self.open_ops().last().cloned().ok_or_else(missing)?;
        let gradient = op.def.gradient().ok_or_else(missing)?;
        gradient(self, &Backward::of(&op, cotangent, position))?.ok_or_else(missing)
    }

    pub fn cast_like(&mut self, x: Value, like: Value) -> Result<Value> {
        let element = self.element(like);
        self.cast(x, element)
    }

    pub fn clamp(&mut self, x: Value, low: impl Into<Operand>, high: impl Into<Operand>) -> Result<Value> {
        if self.element(x).is_float() {
            return self.apply(&tensor::CLIP, &[x.into(), low.into(), high.into()], attrs![]);
        }
        let raised = self.maximum(x, low)?;
        self.minimum(raised, high)
    }

    /// `x * scale + offset`, without the steps that change nothing.
    pub fn affine(&mut self, x: Value, scale: impl Into<Scalar>, offset: impl Into<Scalar>) -> Result<Value> {
        let (scale, offset) = (scale.into(), offset.into());
        let scaled = if scale.as_f64() == Some(1.0) { x } else { self.mul(x, scale)? };
        if offset.as_f64() == Some(0.0) { Ok(scaled) } else { self.add(scaled, offset) }
    }

    /// Gives `x` trailing dims of size 1, so that its first dim broadcasts along `axis` of `rank` dims.
    pub fn along(&mut self, x: Value, axis: usize, rank: usize) -> Result<Value> {
        let mut shape = self.shape(x);
        shape.resize(shape.len().max(rank - axis), Dim::ONE);
        self.reshape(x, &shape)
    }

    /// The positions `0..size`, to broadcast along `axis` of `rank` dims.
    pub fn ramp(&mut self, size: Dim, axis: usize, rank: usize, element: ElementType) -> Result<Value> {
        let shape: Vec<Dim> = (axis..rank).map(|at| if at == axis { size } else { Dim::ONE }).collect();
        self.iota(&shape, 0, element)
    }

    /// A tensor whose elements are their own row-major positions.
    pub fn numbered(&mut self, shape: &[Dim]) -> Result<Value> {
        let positions = self.iota(&[shape.iter().product()], 0, ElementType::I64)?;
        self.reshape(positions, shape)
    }

    /// The value with some neighbouring dims replaced by others of the same product.
    pub fn regroup(&mut self, x: Value, axes: Range<usize>, dims: &[Dim]) -> Result<Value> {
        let shape = self.shape(x);
        self.reshape(x, &[&shape[..axes.start], dims, &shape[axes.end..]].concat())
    }

    /// The value with some neighbouring dims made one.
    pub fn merge(&mut self, x: Value, axes: Range<usize>) -> Result<Value> {
        self.regroup(x, axes.clone(), &[self.shape(x)[axes].iter().product()])
    }

    pub fn flatten(&mut self, x: Value) -> Result<Value> {
        self.merge(x, 0..self.rank(x))
    }

    pub fn move_axis(&mut self, x: Value, from: usize, to: usize) -> Result<Value> {
        let mut perm: Vec<usize> = (0..self.rank(x)).filter(|&axis| axis != from).collect();
        perm.insert(to, from);
        self.transpose(x, &perm)
    }

    /// Joins values of one shape along a new axis.
    pub fn stack(&mut self, layers: &[Value], axis: usize) -> Result<Value> {
        self.emit_one(&tensor::STACK, layers, attrs![axis = axis])
    }

    /// Joins the layers along the first dim of `stack` anew: along a new axis, or else along one that they have.
    pub fn rejoin(&mut self, stack: Value, axis: i64, is_new_axis: bool) -> Result<Value> {
        let axis = position(axis, self.rank(stack) - usize::from(!is_new_axis))?;
        let moved = self.move_axis(stack, 0, axis)?;
        if is_new_axis { Ok(moved) } else { self.merge(moved, axis..axis + 2) }
    }

    /// Repeats each position of an axis, as in `a a b b`.
    pub fn repeat_each(&mut self, x: Value, axis: usize, times: Dim) -> Result<Value> {
        if times == Dim::ONE {
            return Ok(x);
        }
        let single = self.unsqueeze(x, &[axis + 1])?;
        let mut shape = self.shape(single);
        shape[axis + 1] = times;
        self.broadcast(single, &shape).and_then(|repeated| self.merge(repeated, axis..axis + 2))
    }

    pub fn flip(&mut self, x: Value, axis: usize) -> Result<Value> {
        let size = self.size(x, axis);
        if size == Dim::ONE {
            return Ok(x);
        }
        self.emit_one(&tensor::SLICE, &[x], attrs![axes = [axis], starts = [-1], ends = [-size - 1], steps = [-1]])
    }

    /// The part of `x` at one position of an axis, without that axis.
    pub fn pick(&mut self, x: Value, axis: usize, position: impl Into<Scalar>) -> Result<Value> {
        let position = self.scalar(position, ElementType::I64)?;
        self.gather(x, position, axis)
    }

    /// Adds a bias with one element for each channel, if there is one.
    pub fn add_per_channel(&mut self, x: Value, bias: Option<Value>) -> Result<Value> {
        let Some(bias) = bias else { return Ok(x) };
        let bias = self.per_channel(bias, x)?;
        self.add(x, bias)
    }

    /// A vector with one element for each channel of `x`, ready to be combined with it.
    pub fn per_channel(&mut self, vector: Value, x: Value) -> Result<Value> {
        let rank = self.rank_from(x, 2)?;
        let channels = self.size(x, 1);
        let vector = self.reshape(vector, &[channels]).and_then(|vector| self.cast_like(vector, x))?;
        self.along(vector, 1, rank)
    }
}
