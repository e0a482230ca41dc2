//! Adaptive pools, whose windows are as wide as it takes to give a chosen number of them.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{Reducer, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};

use crate::import::emitter::Emitter;

/// The windows of an adaptive pool along one axis, where they differ in width. Window `i` of `count` runs from
/// `floor(i * size / count)` to `ceil((i + 1) * size / count)`.
struct Uneven {
    /// `[count, widest]`. A narrower window repeats its last position.
    positions: Value,
    is_own: Value,
}

impl Uneven {
    fn new(b: &mut Emitter, size: Dim, count: Dim) -> Result<Self> {
        let widest = (size.ceil_div(count) + 1).min(size);
        let (windows, taps) = (b.ramp(count, 0, 2, I64)?, b.iota(&[widest], 0, I64)?);
        let first = b.mul(windows, size).and_then(|start| b.div(start, count))?;
        let last = b.affine(windows, size, size - 1).and_then(|end| b.div(end, count))?;
        let positions = b.add(first, taps)?;
        Ok(Self { positions: b.minimum(positions, last)?, is_own: b.less_equal(positions, last)? })
    }
}

impl Emitter {
    /// `x` with an axis replaced by two: the windows of an adaptive pool, and the places in a window.
    fn adaptive_windows(&mut self, x: Value, axis: usize, count: Dim) -> Result<(Value, Option<Uneven>)> {
        let size = self.size(x, axis);
        ensure!(count.as_constant().is_none_or(|count| count > 0), Invalid, "there cannot be {count} windows");
        if let Some(width) = size.exact_div(count) {
            return Ok((self.regroup(x, axis..axis + 1, &[count, width])?, None));
        }
        let uneven = Uneven::new(self, size, count)?;
        Ok((self.gather(x, uneven.positions, axis)?, Some(uneven)))
    }

    pub fn adaptive_mean(&mut self, mut x: Value, counts: &[Dim]) -> Result<Value> {
        for (axis, &count) in (2..).zip(counts) {
            x = match self.adaptive_windows(x, axis, count)? {
                (windows, None) => self.mean(windows, &[axis + 1], false)?,
                (windows, Some(uneven)) => {
                    let is_own = self.along(uneven.is_own, axis, self.rank(windows))?;
                    let sums = self.select(is_own, windows, 0).and_then(|own| self.sum(own, &[axis + 1], false))?;
                    let widths = self.cast_like(is_own, x).and_then(|ones| self.sum(ones, &[1], false))?;
                    self.div(sums, widths)?
                }
            };
        }
        Ok(x)
    }

    /// The gradient of [`Self::adaptive_mean`] of an image whose spatial dims are `sizes`.
    pub fn adaptive_mean_gradient(&mut self, mut cotangent: Value, sizes: &[Dim]) -> Result<Value> {
        for (axis, &size) in (2..).zip(sizes) {
            let (mut shape, element) = (self.shape(cotangent), self.element(cotangent));
            let Uneven { positions, is_own } = Uneven::new(self, size, shape[axis])?;
            let is_own = self.along(is_own, axis, shape.len() + 1)?;
            let widths = self.cast(is_own, element).and_then(|ones| self.sum(ones, &[1], true))?;
            let shares = self.unsqueeze(cotangent, &[axis + 1]).and_then(|each| self.div(each, widths))?;
            shape[axis] = size;
            let operands = [self.full(&shape, 0, element)?, positions, self.select(is_own, shares, 0)?];
            cotangent = self.scatter(&tensor::SCATTER, operands, axis, Some(Reducer::Sum))?;
        }
        Ok(cotangent)
    }

    /// The peaks and their positions. The last axis goes first, so that the first of equal peaks is found.
    pub fn adaptive_max(&mut self, mut x: Value, counts: &[Dim]) -> Result<(Value, Value)> {
        let shape = self.shape(x);
        let mut positions = self.numbered(&shape[2..]).and_then(|numbers| self.broadcast(numbers, &shape))?;
        for (at, &count) in counts.iter().enumerate().rev() {
            let (axis, within) = (at + 2, at + 3);
            let (windows, places) =
                (self.adaptive_windows(x, axis, count)?.0, self.adaptive_windows(positions, axis, count)?.0);
            let best = self.emit_one(&tensor::ARGMAX, &[windows], attrs![axis = within, keepdims = true])?;
            positions =
                self.gather_elements(places, best, within).and_then(|found| self.merge(found, axis..within + 1))?;
            x = self.first_max(windows, &[within], false)?;
        }
        Ok((x, positions))
    }
}
