//! Sampling an image at the points of a grid, whose coordinates run from -1 to 1.

mod regions;

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{F64, I64};
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure};

pub use self::regions::Bins;
use super::resize::Filter;
use crate::import::emitter::Emitter;

/// What a point beyond the image reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Outside {
    Zeros,
    Border,
    Reflection,
    /// The pixels near the point are chosen first, and then mirrored. A tie may then go the other way.
    ReflectedPixels,
}

impl Emitter {
    /// The coordinates brought within a dim, by clamping or by mirroring at its outermost samples or edges.
    fn confined(&mut self, mut at: Value, size: Dim, outside: Outside, aligns_corners: bool) -> Result<Value> {
        if matches!(outside, Outside::Reflection | Outside::ReflectedPixels) {
            let (margin, period) = if aligns_corners { (0.0, ((size - 1) * 2).max(1)) } else { (0.5, size * 2) };
            let distance = self.affine(at, 1, margin).and_then(|shifted| self.abs(shifted))?;
            let forward = self.rem(distance, period)?;
            let backward = self.sub(period, forward)?;
            at = self.minimum(forward, backward).and_then(|mirrored| self.affine(mirrored, 1, -margin))?;
        }
        self.clamp(at, 0, size - 1)
    }

    /// The image at each point of the grid. `Nearest` takes a tie to the even pixel, whatever its rounding.
    pub fn grid_sample(
        &mut self,
        [x, grid]: [Value; 2],
        filter: Filter,
        outside: Outside,
        aligns_corners: bool,
    ) -> Result<Value> {
        let (rank, shape, points) = (self.rank_from(x, 3)?, self.shape(x), self.shape(grid));
        let fits = points.len() == rank && points[rank - 1] == Dim::from(rank - 2);
        ensure!(fits, Invalid, "{} is no grid for {}", self.ty(grid), self.ty(x));
        let is_cubic = matches!(filter, Filter::Cubic(_));
        let radius = if is_cubic { 2 } else { 1 };
        let grid = self.widened(grid).and_then(|grid| self.merge(grid, 1..rank - 1))?;
        // Both are [batch, point, tap], with the taps of all axes so far.
        let start = [shape[0], self.size(grid, 1), Dim::ONE];
        let element = self.element(grid);
        let (mut flat, mut weights) = (self.full(&start, 0, I64)?, self.full(&start, 1, element)?);
        for axis in 2..rank {
            let (size, unit) = (shape[axis], self.pick(grid, 2, rank - 1 - axis)?);
            let scaled = self.add(unit, 1).and_then(|unit| self.mul(unit, size - i64::from(aligns_corners)))?;
            let at = self.affine(scaled, 0.5, if aligns_corners { 0.0 } else { -0.5 })?;
            let at = if matches!(outside, Outside::Zeros | Outside::ReflectedPixels) || is_cubic {
                at
            } else {
                self.confined(at, size, outside, aligns_corners)?
            };
            let at = self.unsqueeze(at, &[2, 3])?;
            let (taps, mut tap_weights) = match filter {
                Filter::Nearest(_) => (self.round(at)?, self.full_like(at, 1)?),
                _ => {
                    let offsets = self
                        .iota(&[(2 * radius).into()], 0, element)
                        .and_then(|steps| self.affine(steps, 1, 1 - radius))?;
                    let taps = self.floor(at).and_then(|first| self.add(first, offsets))?;
                    (taps, self.sub(taps, at).and_then(|distances| self.weigh(distances, filter))?)
                }
            };
            let inside = self.confined(taps, size, outside, aligns_corners)?;
            if outside == Outside::Zeros {
                tap_weights = self.equal(inside, taps).and_then(|is_inside| self.select(is_inside, tap_weights, 0))?;
            }
            let (major, inside) =
                (self.unsqueeze(flat, &[3]).and_then(|flat| self.mul(flat, size))?, self.cast(inside, I64)?);
            flat = self.add(major, inside).and_then(|flat| self.merge(flat, 2..4))?;
            weights = self.unsqueeze(weights, &[3]).and_then(|weights| self.mul(weights, tap_weights))?;
            weights = self.merge(weights, 2..4)?;
        }
        let (pixels, reads) = (self.merge(x, 2..rank)?, [shape[0], shape[1], start[1], self.size(flat, 2)]);
        let flat = self.unsqueeze(flat, &[1]).and_then(|flat| self.broadcast(flat, &reads))?;
        let samples = self.merge(flat, 2..4).and_then(|flat| self.gather_elements(pixels, flat, 2))?;
        let sampled = self.wide(samples, |b, samples| {
            let (samples, weights) = (b.reshape(samples, &reads)?, b.unsqueeze(weights, &[1])?);
            let weighed = b.cast_like(weights, samples).and_then(|weights| b.mul(samples, weights))?;
            b.sum(weighed, &[3], false)
        })?;
        self.regroup(sampled, 2..3, &points[1..rank - 1])
    }

    /// The grid that a batch of affine maps makes of the pixels of an image of this shape.
    pub fn affine_grid(&mut self, theta: Value, shape: &[Dim], aligns_corners: bool) -> Result<Value> {
        ensure!(matches!(shape.len(), 4 | 5), Invalid, "the size must have 4 or 5 entries, not {}", shape.len());
        let (count, element, [batch, _, _]) = (shape.len() - 2, self.element(theta), self.exactly(theta)?);
        let matrix = [&[batch], &vec![Dim::ONE; count][..], &[count.into(), (count + 1).into()]].concat();
        let theta = self.cast(theta, F64).and_then(|theta| self.reshape(theta, &matrix))?;
        let mut grid = self.pick(theta, count + 2, count)?;
        for (axis, &size) in shape[2..].iter().enumerate() {
            let doubled = self
                .ramp(size, axis + 1, count + 2, F64)
                .and_then(|steps| self.affine(steps, 2, i64::from(!aligns_corners)))?;
            let unit =
                self.div(doubled, (size - i64::from(aligns_corners)).max(1)).and_then(|unit| self.sub(unit, 1))?;
            let term = self.pick(theta, count + 2, count - 1 - axis).and_then(|column| self.mul(column, unit))?;
            grid = self.add(grid, term)?;
        }
        self.cast(grid, element)
    }
}
