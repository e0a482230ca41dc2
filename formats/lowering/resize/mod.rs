//! Resizing: how long each axis becomes, and where in the input each output lies.
//!
//! Which pixel is nearest, and how long the result is, can turn on the last bit of a float. So both are computed
//! with the operations that the framework uses, in its order and its precision.

mod interpolate;

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{self, F32, F64, I64};
use irc_dialects::ir::Value;
use irc_dialects::shape::{Constraint, Dim};
use irc_dialects::{Result, ensure};

use crate::import::emitter::Emitter;

#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    HalfDown,
    HalfUp,
    Floor,
    Ceil,
    CeilIfShrinking,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Filter {
    Nearest(Rounding),
    Linear,
    /// With Keys's coefficient.
    Cubic(f64),
}

/// Where in the input an output lies.
#[derive(Clone, Copy, PartialEq)]
pub enum Coordinates {
    HalfPixel,
    /// As `HalfPixel`, centred where the size was rounded down.
    HalfPixelSymmetric,
    /// As `HalfPixel`, but a single output lies at this coordinate.
    HalfPixelOr(f64),
    /// As `HalfPixel`, half an element further on.
    HalfPixelUnshifted,
    AlignCorners,
    Asymmetric,
    /// Corners aligned to two fractions of the input. What lies outside the input is `outside`.
    Crop {
        start: f64,
        end: f64,
        outside: f64,
    },
}

/// Whose float arithmetic is followed.
#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    /// Sizes are f32 products, and a position is divided by the scale.
    OnnxRuntime,
    /// Sizes are f64 products, and a position is multiplied by the scale's reciprocal.
    Paddle,
}

/// The ratio of the sizes before the new one is rounded.
#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    Known(f64),
    /// A float with no dims.
    Computed(Value),
}

/// What becomes of one axis.
#[derive(Clone, Copy)]
pub struct Target {
    pub axis: usize,
    pub size: Dim,
    /// Without it, the actual ratio of the sizes.
    pub scale: Option<Scale>,
    pub coordinates: Coordinates,
}

#[derive(Clone, Copy)]
pub struct Method {
    pub filter: Filter,
    pub arithmetic: Arithmetic,
    /// Whether the filter widens to cover all inputs when shrinking.
    pub antialias: bool,
    /// Whether neighbours beyond the edge get no weight, instead of repeating the edge.
    pub excludes_outside: bool,
}

/// A target with the input coordinate of each of its outputs.
struct Sampling {
    target: Target,
    centres: Value,
}

/// Whether `floor(n * factor)`, with the product rounded to `real`, is `n * numerator // denominator` for every `n`
/// of a real image. It is unless `factor` is so far below the fraction that a whole product rounds to less.
fn stands_for(factor: f64, numerator: i64, denominator: i64, real: ElementType) -> bool {
    let epsilon = if real == F32 { f32::EPSILON.into() } else { f64::EPSILON };
    let error = factor.mul_add(denominator as f64, -numerator as f64) / numerator as f64;
    (-epsilon / 4.0..=epsilon / 2.0).contains(&error)
}

impl Target {
    /// How often each input is repeated, if that is all that happens.
    fn repeats(&self, before: Dim, method: &Method) -> Option<i64> {
        use Coordinates::{Asymmetric, Crop, HalfPixel, HalfPixelOr, HalfPixelSymmetric};
        use Rounding::{CeilIfShrinking, Floor, HalfDown, HalfUp};
        let times = if self.size == before { 1 } else { self.size.exact_div(before)?.as_constant()? };
        let is_regular = match (method.filter, self.coordinates) {
            (_, Crop { start, end, .. }) => (start, end, times) == (0.0, 1.0, 1),
            (Filter::Nearest(Floor | CeilIfShrinking), Asymmetric) => {
                let reciprocal = f64::from(1.0 / times as f32);
                method.arithmetic == Arithmetic::OnnxRuntime || stands_for(reciprocal, 1, times, F32)
            }
            (Filter::Nearest(HalfDown | HalfUp), HalfPixel | HalfPixelSymmetric | HalfPixelOr(_)) => true,
            _ => times == 1,
        };
        (is_regular && self.scale.is_none_or(|scale| scale == Scale::Known(times as f64))).then_some(times)
    }
}

impl Emitter {
    /// The scale that a float with no dims holds.
    pub fn scale_in(&mut self, value: Value) -> Scale {
        self.tensor(value).map_or(Scale::Computed(value), |known| Scale::Known(known.to_f64()[0]))
    }

    /// `floor(size * scale)`. Where no expression of `size` is always that, the run computes it.
    pub fn scaled_size(&mut self, size: Dim, scale: Scale, arithmetic: Arithmetic) -> Result<Dim> {
        const MAX_SCALE: f64 = (1 << 24) as f64;
        /// With a greater one, rounding could carry a product of real sizes over a whole number.
        const MAX_DENOMINATOR: i64 = 100;
        let real = if arithmetic == Arithmetic::OnnxRuntime { F32 } else { F64 };
        if let Scale::Known(scale) = scale {
            ensure!(scale > 0.0 && scale < MAX_SCALE, Invalid, "a scale cannot be {scale}");
            for denominator in (1..=MAX_DENOMINATOR).filter(|_| size.as_constant().is_none()) {
                let numerator = (scale * denominator as f64).round() as i64;
                if stands_for(scale, numerator, denominator, real) {
                    return Ok((size * numerator).floor_div(denominator));
                }
            }
        }
        let scale = self.scale_value(scale, real)?;
        let product = self.mul(scale, size)?;
        self.run_time_size(product)
    }

    pub fn resize(&mut self, x: Value, targets: &[Target], method: &Method) -> Result<Value> {
        let real = if self.element(x) == F64 && !matches!(method.filter, Filter::Nearest(_)) { F64 } else { F32 };
        let keeps_shape = self.keeps_shape(x, targets)?;
        let (mut resized, mut samplings) = (x, Vec::new());
        for &target in targets.iter().rev() {
            let before = self.size(x, target.axis);
            if let Some(times) = target.repeats(before, method) {
                resized = self.repeat_each(resized, target.axis, times.into())?;
                continue;
            }
            let steps = self.iota(&[target.size], 0, real)?;
            let mut centres = self.centres(steps, before, &target, method.arithmetic)?;
            if let Some(keeps_shape) = keeps_shape {
                centres = self.select(keeps_shape, steps, centres)?;
            }
            samplings.push(Sampling { target, centres });
        }
        resized = match method.filter {
            Filter::Nearest(rounding) => self.take_nearest(resized, &samplings, rounding, method.arithmetic)?,
            _ => self.interpolate(resized, &samplings, method)?,
        };
        for Sampling { target, centres } in samplings {
            let Coordinates::Crop { outside, .. } = target.coordinates else { continue };
            let inside = self.clamp(centres, 0, self.size(x, target.axis) - 1)?;
            let is_inside = self.equal(inside, centres)?;
            let is_inside = self.along(is_inside, target.axis, self.rank(x))?;
            let outside = self.scalar(outside, F64).and_then(|outside| self.cast_like(outside, x))?;
            resized = self.select(is_inside, resized, outside)?;
        }
        Ok(resized)
    }

    /// Whether scales a little above 1 leave all sizes as they are, if they may. Every framework then copies.
    fn keeps_shape(&mut self, x: Value, targets: &[Target]) -> Result<Option<Value>> {
        let mut change = Dim::ZERO;
        for target in targets {
            let before = self.size(x, target.axis);
            let may_stay = match (target.scale, target.coordinates) {
                (None, _) | (_, Coordinates::Crop { .. }) => false,
                (Some(Scale::Known(scale)), _) => (1.0..2.0).contains(&scale),
                (Some(Scale::Computed(_)), _) => true,
            };
            if !may_stay || self.facts().decide(&Constraint::equal(target.size, before)) == Some(false) {
                return Ok(None);
            }
            change = change + target.size.max(before) - target.size.min(before);
        }
        self.scalar(change, I64).and_then(|change| self.equal(change, 0)).map(Some)
    }

    fn scale_value(&mut self, scale: Scale, real: ElementType) -> Result<Value> {
        match scale {
            Scale::Known(scale) => self.scalar(scale, real),
            Scale::Computed(scale) => self.cast(scale, real),
        }
    }

    fn ratio(&mut self, dividend: Dim, divisor: Dim, real: ElementType) -> Result<Value> {
        self.scalar(dividend, real).and_then(|dividend| self.div(dividend, divisor))
    }

    /// How many outputs there are to an input.
    fn zoom(&mut self, before: Dim, target: &Target, real: ElementType) -> Result<Value> {
        match target.scale {
            Some(scale) => self.scale_value(scale, real),
            None => self.ratio(target.size, before, real),
        }
    }

    /// Lengths in the output, as lengths in the input.
    fn unscaled(&mut self, lengths: Value, before: Dim, target: &Target, arithmetic: Arithmetic) -> Result<Value> {
        let real = self.element(lengths);
        if arithmetic == Arithmetic::OnnxRuntime {
            return self.zoom(before, target, real).and_then(|zoom| self.div(lengths, zoom));
        }
        let reciprocal = match target.scale {
            Some(scale) => self.scale_value(scale, F64).and_then(|scale| self.div(1, scale))?,
            None => self.ratio(before, target.size, real)?,
        };
        self.cast(reciprocal, real).and_then(|reciprocal| self.mul(lengths, reciprocal))
    }

    /// The input coordinate of each output, from `steps`, which count the outputs.
    fn centres(&mut self, steps: Value, before: Dim, target: &Target, arithmetic: Arithmetic) -> Result<Value> {
        let (real, gaps) = (self.element(steps), (target.size - 1).max(1));
        let is_spread = self.scalar(target.size, I64).and_then(|size| self.greater(size, 1))?;
        match target.coordinates {
            Coordinates::Asymmetric => self.unscaled(steps, before, target, arithmetic),
            Coordinates::AlignCorners if arithmetic == Arithmetic::Paddle => {
                self.ratio(before - 1, gaps, real).and_then(|gap| self.mul(steps, gap))
            }
            Coordinates::AlignCorners => self.mul(steps, before - 1).and_then(|stretched| self.div(stretched, gaps)),
            Coordinates::Crop { start, end, .. } => {
                let last = self.scalar(before - 1, real)?;
                let stretched = self.mul(steps, end - start).and_then(|cropped| self.mul(cropped, last))?;
                let (offsets, first) = (self.div(stretched, gaps)?, self.mul(last, start)?);
                let (spread, middle) = (self.add(first, offsets)?, self.mul(last, (start + end) / 2.0)?);
                self.select(is_spread, spread, middle)
            }
            Coordinates::HalfPixelSymmetric => {
                let zoom = self.zoom(before, target, real)?;
                let kept = self.mul(zoom, before).and_then(|exact| self.div(target.size, exact))?;
                let cut = self.sub(1, kept).and_then(|share| self.mul(share, before))?;
                let offset = self.mul(cut, 0.5).and_then(|offset| self.cast(offset, F64))?;
                let middles = self.add(steps, 0.5).and_then(|middles| self.cast(middles, F64))?;
                let middles = self.cast(zoom, F64).and_then(|zoom| self.div(middles, zoom))?;
                let centres = self.add(offset, middles).and_then(|middles| self.sub(middles, 0.5))?;
                self.cast(centres, real)
            }
            Coordinates::HalfPixel | Coordinates::HalfPixelOr(_) | Coordinates::HalfPixelUnshifted => {
                let middles = self.add(steps, 0.5)?;
                let middles = self.unscaled(middles, before, target, arithmetic)?;
                match target.coordinates {
                    Coordinates::HalfPixelUnshifted => Ok(middles),
                    Coordinates::HalfPixelOr(single) => {
                        self.sub(middles, 0.5).and_then(|centres| self.select(is_spread, centres, single))
                    }
                    _ => self.sub(middles, 0.5),
                }
            }
        }
    }

    fn take_nearest(
        &mut self,
        mut x: Value,
        samplings: &[Sampling],
        rounding: Rounding,
        arithmetic: Arithmetic,
    ) -> Result<Value> {
        // ONNX Runtime takes what is within a millionth of a half for a tie.
        let half = if arithmetic == Arithmetic::OnnxRuntime { 0.5 + 1e-6 } else { 0.5 };
        for &Sampling { target, centres } in samplings {
            let before = self.size(x, target.axis);
            let rounded = match rounding {
                Rounding::Floor => self.floor(centres)?,
                Rounding::Ceil => self.ceil(centres)?,
                Rounding::HalfDown => {
                    let lowered = self.cast(centres, F64).and_then(|centres| self.sub(centres, half))?;
                    self.ceil(lowered)?
                }
                Rounding::HalfUp => {
                    let raised = self.cast(centres, F64).and_then(|centres| self.add(centres, half))?;
                    self.floor(raised)?
                }
                Rounding::CeilIfShrinking => {
                    let shrinks = self.scalar(target.size, I64).and_then(|size| self.less(size, before))?;
                    let (up, down) = (self.ceil(centres)?, self.floor(centres)?);
                    self.select(shrinks, up, down)?
                }
            };
            let nearest = self.cast(rounded, I64).and_then(|nearest| self.clamp(nearest, 0, before - 1))?;
            x = self.gather(x, nearest, target.axis)?;
        }
        Ok(x)
    }
}
