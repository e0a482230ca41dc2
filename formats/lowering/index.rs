//! Reads and writes at computed positions.

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType::I64, OpDef, Reducer, Value};
use irc_dialects::shape::{Constraint, Dim};
use irc_dialects::{Result, attrs, ensure, error, tensor};

use crate::import::emitter::Emitter;

/// What lies beyond the ends of a dim.
#[derive(Clone, Copy, PartialEq)]
pub enum Border {
    Edge,
    /// A mirror image that does not repeat the edge.
    Reflect,
    Wrap,
}

impl Emitter {
    /// Pads one axis with its own elements. A negative amount removes elements first.
    pub fn pad_from_inside(&mut self, x: Value, axis: usize, low: Dim, high: Dim, border: Border) -> Result<Value> {
        let x = self.pad_axis(x, axis, low.min(0), high.min(0), 0)?;
        let (size, low, high) = (self.size(x, axis), low.max(0), high.max(0));
        if (low, high) == (Dim::ZERO, Dim::ZERO) {
            return Ok(x);
        }
        let steps = self.iota(&[low + size + high], 0, I64)?;
        let positions = self.affine(steps, 1, -low)?;
        let positions = self.bring_inside(positions, size, border)?;
        self.gather(x, positions, axis)
    }

    /// The positions within a dim that stand for some positions beyond it.
    pub fn bring_inside(&mut self, positions: Value, size: Dim, border: Border) -> Result<Value> {
        match border {
            Border::Edge => self.clamp(positions, 0, size - 1),
            Border::Wrap => self.scalar(size, I64).and_then(|size| self.floor_mod(positions, size)),
            Border::Reflect => {
                let (period, distance) = (((size - 1) * 2).max(1), self.abs(positions)?);
                let forward = self.rem(distance, period)?;
                let backward = self.sub(period, forward)?;
                self.minimum(forward, backward)
            }
        }
    }

    /// The positions, counted from the start. Reading them from a ramp makes one out of range an error.
    pub fn checked_positions(&mut self, positions: Value, size: Dim) -> Result<Value> {
        let ramp = self.iota(&[size], 0, I64)?;
        self.gather(ramp, positions, 0)
    }

    /// How many dims each tuple along the last dim of `indices` addresses.
    fn tuple_length(&self, x: Value, indices: Value, batch: usize) -> Result<usize> {
        let last = self.rank_from(indices, batch + 1)? - 1;
        let length = self.size(indices, last).as_constant().and_then(|length| usize::try_from(length).ok());
        let length = length.ok_or_else(|| error!(Unsupported, "the last dim of the indices must be a constant"))?;
        ensure!(batch + length <= self.rank(x), Invalid, "{} cannot index {}", self.ty(indices), self.ty(x));
        Ok(length)
    }

    /// The row-major position, among the first `batch + length` dims of `x`, that each tuple names.
    fn flat_positions(&mut self, x: Value, indices: Value, batch: usize, length: usize) -> Result<Value> {
        let (last, mut flat) = (self.rank(indices) - 1, None);
        for axis in 0..batch + length {
            let size = self.size(x, axis);
            let positions = if axis < batch {
                self.require(Constraint::equal(size, self.size(indices, axis)))?;
                self.ramp(size, axis, last, I64)?
            } else {
                let positions = self.pick(indices, last, axis - batch)?;
                if batch + length == 1 { positions } else { self.checked_positions(positions, size)? }
            };
            flat = Some(match flat {
                Some(major) => self.mul(major, size).and_then(|major| self.add(major, positions))?,
                None => positions,
            });
        }
        let shape = self.shape(indices);
        match flat {
            Some(flat) => self.broadcast(flat, &shape[..last]),
            None => self.full(&shape[..last], 0, I64),
        }
    }

    /// The slices of `x` that the tuples along the last dim of `indices` name, after `batch` shared dims.
    pub fn gather_nd(&mut self, x: Value, indices: Value, batch: usize) -> Result<Value> {
        let length = self.tuple_length(x, indices, batch)?;
        let (shape, grid) = (self.shape(x), self.shape(indices));
        let grid = &grid[..grid.len() - 1];
        if let Some(axes) = self.own_positions(indices, &shape[..length]).filter(|_| batch == 0) {
            return self.spread_over(x, &axes, grid);
        }
        let (positions, rows) = (self.flat_positions(x, indices, batch, length)?, self.merge(x, 0..batch + length)?);
        self.gather(rows, positions, 0)
    }

    /// The rising axes along which the members of the tuples just count through `sizes`. PyTorch indexes masks
    /// with such tuples, and the gather is then a broadcast, which keeps a split batch split.
    fn own_positions(&mut self, indices: Value, sizes: &[Dim]) -> Option<Vec<usize>> {
        self.settle();
        let (tuples, last) = (self.producer(indices)?, self.rank(indices) - 1);
        let is_stack = *tuples.def == tensor::CONCAT && tuples.attrs.axis(last + 1, None).ok()? == last;
        let is_single = |&member: &Value| self.size(member, last) == Dim::ONE;
        let members = (is_stack && tuples.operands.iter().all(is_single)).then(|| tuples.operands.clone())?;
        self.counting_axes(&members, sizes, last + 1).filter(|axes| !axes.contains(&last))
    }

    /// The rising axes, among `rank` that they broadcast to, along which some indices just count through `sizes`.
    pub fn counting_axes(&mut self, indices: &[Value], sizes: &[Dim], rank: usize) -> Option<Vec<usize>> {
        self.settle();
        let counts = |(&index, &size): (&Value, &Dim)| {
            let axis = self.counting_axis(index).filter(|&axis| self.size(index, axis) == size)?;
            Some(axis + rank - self.rank(index))
        };
        let axes: Vec<usize> = indices.iter().zip(sizes).map(counts).collect::<Option<_>>()?;
        axes.is_sorted_by(|a, b| a < b).then_some(axes)
    }

    /// `x` with its first dims at these axes of `grid`, and repeated along the others.
    pub fn spread_over(&mut self, x: Value, axes: &[usize], grid: &[Dim]) -> Result<Value> {
        let spaced = (0..grid.len()).map(|axis| if axes.contains(&axis) { grid[axis] } else { Dim::ONE });
        let spread = self.regroup(x, 0..axes.len(), &spaced.collect::<Vec<_>>())?;
        let shape = [grid, &self.shape(x)[axes.len()..]].concat();
        self.broadcast(spread, &shape)
    }

    /// The axis along which a value is 0, 1, 2, ..., if it is an `iota` that has only been given more dims.
    fn counting_axis(&self, value: Value) -> Option<usize> {
        /// Exporters take about four steps from the `iota`.
        const MAX_STEPS: usize = 16;
        let mut chain = vec![self.producer(value)?];
        while let [operand] = chain.last()?.operands[..] {
            chain.push(self.producer(operand).filter(|_| chain.len() < MAX_STEPS)?);
        }
        let iota = chain.pop().filter(|op| *op.def == tensor::IOTA)?;
        let mut axis = iota.attrs.axis(self.rank(iota.result()), Some(0)).ok()?;
        for op in chain.into_iter().rev() {
            let (before, after) = (self.shape(op.operands[0]), self.shape(op.result()));
            let size = before[axis];
            axis = if *op.def == tensor::BROADCAST {
                axis + after.len() - before.len()
            } else if *op.def == tensor::RESHAPE {
                let major: Dim = before[..axis].iter().product();
                (0..after.len()).find(|&at| after[at] == size && after[..at].iter().product::<Dim>() == major)?
            } else {
                return None;
            };
            (after[axis] == size).then_some(())?;
        }
        Some(axis)
    }

    /// `x` with the slices that the tuples name replaced by, or combined with, the updates.
    pub fn scatter_nd(&mut self, x: Value, indices: Value, updates: Value, reducer: Option<Reducer>) -> Result<Value> {
        let (length, shape) = (self.tuple_length(x, indices, 0)?, self.shape(x));
        let (positions, rows) = (self.flat_positions(x, indices, 0, length)?, self.merge(x, 0..length)?);
        let written = self.scatter(&tensor::SCATTER, [rows, positions, updates], 0, reducer)?;
        self.reshape(written, &shape)
    }

    /// As the operation `scatter_elements`, but the indices may be shorter than `x` in any dim, and then leave the
    /// rest of that dim as it is.
    pub fn scatter_elements(&mut self, operands: [Value; 3], axis: usize, reducer: Option<Reducer>) -> Result<Value> {
        let [x, indices, updates] = operands;
        let rank = self.rank(x);
        ensure!(self.rank(indices) == rank, Invalid, "{} cannot index {}", self.ty(indices), self.ty(x));
        let (whole, reached) = (self.shape(x), self.shape(indices));
        let shorter: Vec<usize> =
            (0..rank).filter(|&at| at != axis && !self.facts().equal(reached[at], whole[at])).collect();

        let (mut corner, mut rests) = (x, Vec::new());
        for &at in &shorter {
            self.require(Constraint::at_most(reached[at], whole[at]))?;
            rests.push((at, self.narrow(corner, at, reached[at], whole[at] - reached[at])?));
            corner = self.narrow(corner, at, Dim::ZERO, reached[at])?;
        }
        let written = self.scatter(&tensor::SCATTER_ELEMENTS, [corner, indices, updates], axis, reducer)?;
        rests.into_iter().rev().try_fold(written, |written, (at, rest)| self.concat(&[written, rest], at))
    }

    /// `scatter` or `scatter_elements`. An average counts the old element too, and rounds integers down.
    pub fn scatter(
        &mut self,
        def: &'static OpDef,
        operands: [Value; 3],
        axis: usize,
        reducer: Option<Reducer>,
    ) -> Result<Value> {
        let [x, indices, updates] = operands;
        match reducer {
            None => self.emit_one(def, &operands, attrs![axis = axis]),
            Some(Reducer::Avg) => {
                let element = self.element(x);
                let wide = if element.is_float() { element.accumulator() } else { I64 };
                let (x, updates) = (self.cast(x, wide)?, self.cast(updates, wide)?);
                let (old, new) = (self.full_like(x, 1)?, self.full_like(updates, 1)?);
                let mut sum = self.scatter(def, [x, indices, updates], axis, Some(Reducer::Sum))?;
                let count = self.scatter(def, [old, indices, new], axis, Some(Reducer::Sum))?;
                if wide == I64 {
                    sum = self.floor_mod(sum, count).and_then(|rest| self.sub(sum, rest))?;
                }
                self.div(sum, count).and_then(|mean| self.cast(mean, element))
            }
            Some(reducer) => self.emit_one(def, &operands, attrs![axis = axis, reduce = reducer.name()]),
        }
    }

    /// Whether each position along a new axis of size `depth` is the one that `indices` names.
    pub fn one_hot(&mut self, indices: Value, depth: Dim, axis: usize) -> Result<Value> {
        let (rank, indices) = (self.rank(indices) + 1, self.cast(indices, I64)?);
        let (indices, ramp) = (self.unsqueeze(indices, &[axis])?, self.ramp(depth, axis, rank, I64)?);
        self.equal(indices, ramp)
    }

    /// The positions at which a vector is true.
    pub fn true_positions(&mut self, flags: Value) -> Result<Value> {
        let [_] = self.exactly(flags)?;
        self.nonzero(flags).and_then(|positions| self.flatten(positions))
    }
}
