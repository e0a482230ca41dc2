//! Slices at fixed and at computed positions, and padding.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{Bool, I64, U64};
use irc_dialects::ir::{Scalar, Value};
use irc_dialects::shape::{Constraint, Dim};
use irc_dialects::{Result, attrs, ensure, tensor};

use super::{Operator, one};
use crate::import::emitter::Emitter;
use crate::stablehlo::node::Node;

pub const OPERATORS: &[Operator] = &[
    one("stablehlo.slice", 1, slice).with("start_indices limit_indices strides"),
    one("stablehlo.real_dynamic_slice", 4, real_dynamic_slice),
    one("stablehlo.dynamic_slice", 1, dynamic_slice).or_more().with("slice_sizes"),
    one("stablehlo.dynamic_update_slice", 2, dynamic_update_slice).or_more(),
    one("stablehlo.pad", 2, pad).with("edge_padding_low edge_padding_high interior_padding"),
    one("stablehlo.dynamic_pad", 5, dynamic_pad),
];

/// The elements from `start` up to `limit`, which must lie in the dim.
pub fn cut(b: &mut Emitter, x: Value, axis: usize, start: Dim, limit: Dim, stride: i64) -> Result<Value> {
    let size = b.size(x, axis);
    ensure!(stride >= 1, Invalid, "a stride must be 1 or more, not {stride}");
    let bounds = [(Dim::ZERO, start), (start, limit), (limit, size)];
    let is_outside = bounds.iter().any(|&(low, high)| b.facts().decide(&Constraint::at_most(low, high)) == Some(false));
    ensure!(!is_outside, Invalid, "{start}:{limit} does not lie in a dim of {size}");
    if (start, limit, stride) == (Dim::ZERO, size, 1) {
        return Ok(x);
    }
    if !bounds.iter().all(|&(low, high)| b.facts().at_most(low, high)) {
        // A `slice` would clamp, and its size would say so.
        bounds.into_iter().try_for_each(|(low, high)| b.require(Constraint::at_most(low, high)).map(drop))?;
        let narrowed = b.narrow(x, axis, start, limit - start)?;
        let attrs = attrs![axes = [axis], starts = [0], ends = [i64::MAX], steps = [stride]];
        return if stride == 1 { Ok(narrowed) } else { b.emit_one(&tensor::SLICE, &[narrowed], attrs) };
    }
    let attrs = attrs![axes = [axis], starts = [start], ends = [limit]];
    b.emit_one(&tensor::SLICE, &[x], if stride == 1 { attrs } else { attrs.with("steps", [stride]) })
}

fn slice(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, rank) = (n.operands[0], b.rank(n.operands[0]));
    let (starts, limits) =
        (n.dims_of_length("start_indices", rank, None)?, n.dims_of_length("limit_indices", rank, None)?);
    let strides = n.ints_of_length("strides", rank, Some(1))?;
    (0..rank).try_fold(x, |x, axis| cut(b, x, axis, starts[axis], limits[axis], strides[axis]))
}

/// Integers as `i64`, where a `u64` that is too large stays large.
pub fn as_index(b: &mut Emitter, x: Value) -> Result<Value> {
    ensure!(b.element(x).is_integer(), Invalid, "indices must be integers, not {}", b.element(x));
    let x = if b.element(x) == U64 { b.minimum(x, i64::MAX)? } else { x };
    b.cast(x, I64)
}

/// The nearest starts from which `length` elements lie in a dim of `size`.
pub fn clamped(b: &mut Emitter, starts: Value, length: Dim, size: Dim) -> Result<Value> {
    b.require(Constraint::at_most(length, size))?;
    b.clamp(starts, 0, size - length)
}

/// The positions of `length` elements from a start, which is clamped.
fn positions_from(b: &mut Emitter, start: Value, length: Dim, size: Dim) -> Result<Value> {
    ensure!(b.rank(start) == 0, Invalid, "a start must be a scalar, not {}", b.ty(start));
    let start = as_index(b, start).and_then(|start| clamped(b, start, length, size))?;
    if length == Dim::ONE {
        return b.reshape(start, &[length]);
    }
    b.iota(&[length], 0, I64).and_then(|steps| b.add(steps, start))
}

/// `length` elements along an axis from a start, which is clamped.
pub fn window_at(b: &mut Emitter, x: Value, axis: usize, start: Value, length: Dim) -> Result<Value> {
    let size = b.size(x, axis);
    if b.facts().equal(length, size) {
        return Ok(x);
    }
    let positions = positions_from(b, start, length, size)?;
    match b.dims(start).as_deref() {
        Some(&[start]) => {
            let start = b.simplify(start.min(size - length).max(0));
            cut(b, x, axis, start, start + length, 1)
        }
        _ => b.gather(x, positions, axis),
    }
}

fn dynamic_slice(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, starts) = (n.operands[0], &n.operands[1..]);
    ensure!(starts.len() == b.rank(x), Invalid, "{} needs a start for each dim", b.ty(x));
    let lengths = n.dims_of_length("slice_sizes", starts.len(), None)?;
    (0..starts.len()).try_fold(x, |x, axis| window_at(b, x, axis, starts[axis], lengths[axis]))
}

fn real_dynamic_slice(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (mut x, starts, limits) = (n.operands[0], n.operands[1], n.operands[2]);
    let rank = b.rank(x);
    let strides = n.constants(b, 3, rank)?;
    let are_lists = [starts, limits].iter().all(|&list| b.shape(list)[..] == [rank.into()]);
    ensure!(are_lists, Invalid, "{} needs a start and a limit for each dim", b.ty(x));
    // JAX adds the lengths to starts that depend on data.
    let sum =
        b.producer(limits).filter(|op| *op.def == tensor::ADD && op.operands[0] == starts).map(|op| op.operands[1]);
    let lengths = match sum {
        Some(lengths) => b.broadcast(lengths, &[rank.into()])?,
        None => b.sub(limits, starts)?,
    };
    for (axis, stride) in strides.into_iter().enumerate() {
        let (start, length) = (b.pick(starts, 0, axis)?, b.pick(lengths, 0, axis)?);
        let stated = n.ty()?.dims.get(axis).copied().flatten().filter(|_| stride == 1);
        let length = stated.map_or_else(|| b.run_time_dims(length, false).map(|it| it[0]), |it| Ok(it.into()))?;
        x = match b.needed_dims(start).as_deref() {
            Some(&[start]) => cut(b, x, axis, start, start + length, stride)?,
            _ => window_at(b, x, axis, start, length).and_then(|x| cut(b, x, axis, Dim::ZERO, length, stride))?,
        };
    }
    Ok(x)
}

fn dynamic_update_slice(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (mut block, update, starts) = (n.operands[0], n.operands[1], &n.operands[2..]);
    let fits = starts.len() == b.rank(block) && starts.len() == b.rank(update);
    ensure!(fits, Invalid, "{} needs a start and a size of the update for each dim", b.ty(block));
    // Along each dim that the update does not fill, the block around it is taken out, and later put back.
    let mut taken = Vec::new();
    for (axis, &start) in starts.iter().enumerate() {
        let (length, size) = (b.size(update, axis), b.size(block, axis));
        if !b.facts().equal(length, size) {
            let positions = positions_from(b, start, length, size)?;
            taken.push((block, positions, axis));
            block = b.gather(block, positions, axis)?;
        }
    }
    taken.into_iter().rev().try_fold(update, |update, (block, positions, axis)| {
        b.scatter(&tensor::SCATTER, [block, positions, update], axis, None)
    })
}

/// What is added around and between the elements of each dim.
pub struct Padding<'a> {
    pub low: &'a [Dim],
    pub high: &'a [Dim],
    pub interior: &'a [Dim],
}

impl Padding<'_> {
    pub fn with_number(&self, b: &mut Emitter, mut x: Value, number: Scalar) -> Result<Value> {
        let mut high = self.high.to_vec();
        for (axis, &gap) in self.interior.iter().enumerate().filter(|&(_, &gap)| gap != Dim::ZERO) {
            ensure!(gap.as_constant().is_none_or(|gap| gap > 0), Invalid, "the interior padding cannot be {gap}");
            high[axis] = high[axis] - gap * b.simplify(b.size(x, axis).min(1));
            let spaced = b.unsqueeze(x, &[axis + 1]).and_then(|x| b.pad_axis(x, axis + 1, Dim::ZERO, gap, number))?;
            x = b.merge(spaced, axis..axis + 2)?;
        }
        b.pad(x, self.low, &high, number)
    }

    pub fn with_value(&self, b: &mut Emitter, n: &Node<'_, '_>, x: Value, value: Value) -> Result<Value> {
        let fits = b.rank(value) == 0 && b.element(value) == b.element(x);
        ensure!(fits, Invalid, "{} cannot be padded with {}", b.ty(x), b.ty(value));
        if let Some(number) = n.number(b, value) {
            return self.with_number(b, x, number);
        }
        let (padded, shape) = (self.with_number(b, x, 0.into())?, b.shape(x));
        if padded == x {
            return Ok(x);
        }
        let is_inside = b.full(&shape, 1, Bool).and_then(|marks| self.with_number(b, marks, 0.into()))?;
        b.select(is_inside, padded, value)
    }
}

fn pad(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let rank = b.rank(n.operands[0]);
    let [low, high, interior] =
        ["edge_padding_low", "edge_padding_high", "interior_padding"].map(|key| n.dims_of_length(key, rank, Some(0)));
    Padding { low: &low?, high: &high?, interior: &interior? }.with_value(b, n, n.operands[0], n.operands[1])
}

fn dynamic_pad(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let rank = b.rank(n.operands[0]);
    let (low, high, interior) = (n.sizes(b, 2, rank, true)?, n.sizes(b, 3, rank, true)?, n.sizes(b, 4, rank, false)?);
    Padding { low: &low, high: &high, interior: &interior }.with_value(b, n, n.operands[0], n.operands[1])
}
