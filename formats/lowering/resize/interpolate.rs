//! The linear and cubic filters: each output gathers a few neighbours and weighs them.

use irc_dialects::ir::ElementType::{Bool, F32, F64, I64};
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure};

use super::{Filter, Method, Sampling, Scale};
use crate::import::emitter::Emitter;

impl Emitter {
    pub(super) fn interpolate(&mut self, x: Value, samplings: &[Sampling], method: &Method) -> Result<Value> {
        let element = self.element(x);
        if samplings.is_empty() {
            return Ok(x);
        }
        ensure!(element != Bool, Unsupported, "bools cannot be interpolated");
        if element.is_integer() && method.filter == Filter::Linear && !method.antialias {
            return self.blend_integers(x, samplings);
        }
        let mut filtered = self.cast(x, if element == F64 { F64 } else { F32 })?;
        for sampling in samplings {
            filtered = self.filter_axis(filtered, sampling, method)?;
        }
        let filtered = if element.is_integer() { self.round(filtered)? } else { filtered };
        self.cast(filtered, element)
    }

    fn filter_axis(&mut self, x: Value, &Sampling { target, centres }: &Sampling, method: &Method) -> Result<Value> {
        let (axis, before, real) = (target.axis, self.size(x, target.axis), self.element(x));
        let support = if method.filter == Filter::Linear { 1 } else { 2 };
        let radius = match target.scale {
            _ if !method.antialias => support.into(),
            Some(Scale::Known(scale)) => ((support as f64 / scale.min(1.0)).ceil() as i64).into(),
            // The size may have been rounded up.
            Some(Scale::Computed(_)) => (before * 2 * support).ceil_div(target.size.max(1) * 2 - 1).max(support),
            None => (before * support).ceil_div(target.size.max(1)).max(support),
        };
        let (centres, taps) = (self.unsqueeze(centres, &[1])?, self.iota(&[radius * 2], 0, real)?);
        let (first, taps) = (self.floor(centres)?, self.affine(taps, 1, Dim::ONE - radius)?);
        let neighbours = self.add(first, taps)?;
        let mut distances = self.sub(neighbours, centres)?;
        if method.antialias {
            let shrinkage = self.zoom(before, &target, real).and_then(|zoom| self.minimum(zoom, 1))?;
            distances = self.mul(distances, shrinkage)?;
        }
        let (mut weights, inside) = (self.weigh(distances, method.filter)?, self.clamp(neighbours, 0, before - 1)?);
        if method.excludes_outside {
            let is_inside = self.equal(inside, neighbours)?;
            weights = self.select(is_inside, weights, 0)?;
        }
        if method.excludes_outside || method.antialias {
            let total = self.sum(weights, &[1], true)?;
            weights = self.div(weights, total)?;
        }
        let gathered = self.cast(inside, I64).and_then(|inside| self.gather(x, inside, axis))?;
        let weights = self.along(weights, axis, self.rank(gathered))?;
        let weighed = self.mul(gathered, weights)?;
        self.sum(weighed, &[axis + 1], false)
    }

    /// Linear interpolation of integers. The sum is truncated, so a rounding error can cost a whole step: the corners
    /// are weighed and added in ONNX Runtime's order. The last axis comes first in `samplings`.
    fn blend_integers(&mut self, x: Value, samplings: &[Sampling]) -> Result<Value> {
        /// Bytes with their channels last are weighed exactly, at coordinates cut to this many steps a pixel.
        const FIXED_POINT: i64 = 1 << 10;
        let (rank, element) = (self.rank(x), self.element(x));
        ensure!(samplings.len() <= 5, Unsupported, "integers cannot be interpolated along more than 5 axes");
        let is_resized = |axis: usize| samplings.iter().any(|sampling| sampling.target.axis == axis);
        let is_channels_last = rank == 4 && is_resized(1) && !is_resized(3);
        let is_fixed_point = is_channels_last && element.bytes() == 1;
        let real = if is_fixed_point { F64 } else { F32 };
        let mut corners = vec![(x, self.scalar(1, real)?)];
        for &Sampling { target, centres } in samplings {
            let last = self.size(x, target.axis) - 1;
            let mut centres = self.clamp(centres, 0, last).and_then(|centres| self.cast(centres, real))?;
            if is_fixed_point {
                let steps = self.mul(centres, FIXED_POINT).and_then(|steps| self.floor(steps))?;
                centres = self.div(steps, FIXED_POINT)?;
            }
            let lower = self.floor(centres)?;
            let upper = self.add(lower, 1).and_then(|upper| self.minimum(upper, last))?;
            let is_edge = self.equal(lower, upper)?;
            // The last pixel is both neighbours, and they share its weight, unless it is a sample or a channel.
            let upper_edge = if rank >= 4 && target.axis < 2 { 0.0 } else { 0.5 };
            let sides =
                [(lower, self.sub(upper, centres)?, 1.0 - upper_edge), (upper, self.sub(centres, lower)?, upper_edge)];
            let mut doubled = Vec::new();
            for (positions, share, at_edge) in sides {
                let positions = self.cast(positions, I64)?;
                let share =
                    self.select(is_edge, at_edge, share).and_then(|share| self.along(share, target.axis, rank))?;
                for &(pixels, weight) in &corners {
                    doubled.push((self.gather(pixels, positions, target.axis)?, self.mul(weight, share)?));
                }
            }
            corners = doubled;
        }
        let mut sum = self.scalar(0, real)?;
        for (pixels, weight) in corners {
            let term = self.cast(pixels, real).and_then(|pixels| self.mul(weight, pixels))?;
            sum = self.add(sum, term)?;
        }
        self.cast(sum, element)
    }

    /// The weight of a neighbour at a distance, for a filter other than `Nearest`.
    pub fn weigh(&mut self, distances: Value, filter: Filter) -> Result<Value> {
        let distances = self.abs(distances)?;
        let Filter::Cubic(a) = filter else {
            let tent = self.sub(1, distances)?;
            return self.maximum(tent, 0);
        };
        // As products, the two cubics stay precise near their zeros, where scaling to a sum of 1 magnifies errors.
        let (from_one, from_two) = (self.sub(distances, 1)?, self.sub(distances, 2)?);
        let inner = self.affine(distances, a + 2.0, -1.0).and_then(|linear| self.mul(linear, distances))?;
        let near = self.sub(inner, 1).and_then(|quadratic| self.mul(quadratic, from_one))?;
        let outer = self.mul(from_two, from_two).and_then(|square| self.mul(square, a))?;
        let far = self.mul(outer, from_one)?;
        let (is_near, is_within) = (self.less_equal(distances, 1)?, self.less(distances, 2)?);
        let far = self.select(is_within, far, 0)?;
        self.select(is_near, near, far)
    }
}
