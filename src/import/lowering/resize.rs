//! Resizing, one axis at a time: each output gathers a few neighbours and weighs them.

use irc_dialects::ir::ElementType::{F64, I64};
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure};

use crate::import::emitter::Emitter;

#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    HalfDown,
    HalfUp,
    Floor,
    Ceil,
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
    /// As `HalfPixel`, but a single output lies at 0.
    PytorchHalfPixel,
    /// As `HalfPixel`, half an element further on.
    HalfPixelUnshifted,
    AlignCorners,
    Asymmetric,
    /// Corners aligned to two fractions of the input. What lies outside it gets the third number.
    Crop(f64, f64, f64),
}

#[derive(Clone, Copy)]
pub struct Resize {
    pub size: Dim,
    /// The ratio of the sizes before rounding; without it, their actual ratio.
    pub scale: Option<f64>,
    pub filter: Filter,
    pub coordinates: Coordinates,
    /// Whether the filter widens to cover all inputs when shrinking.
    pub antialias: bool,
    /// Whether neighbours beyond the edge get no weight, instead of repeating the edge.
    pub excludes_outside: bool,
}

/// `floor(size * scale)`, as an f32 product gives it.
pub fn scaled_size(size: Dim, scale: f64) -> Result<Dim> {
    const FINEST: i64 = 1 << 24;
    ensure!(scale > 0.0 && scale < FINEST as f64, Invalid, "a scale cannot be {scale}");
    if let Some(size) = size.as_constant() {
        return Ok(((size as f32 * scale as f32) as i64).into());
    }
    let is_exact =
        |&denominator: &i64| ((scale * denominator as f64).round() / denominator as f64) as f32 == scale as f32;
    let denominator = (1..=1000).find(is_exact).unwrap_or(FINEST);
    Ok((size * (scale * denominator as f64).round() as i64).floor_div(denominator))
}

impl Resize {
    /// How often each input is repeated, if that is all that happens.
    fn repeats(&self, before: Dim) -> Option<Dim> {
        use Coordinates::{Asymmetric, HalfPixel, HalfPixelSymmetric, PytorchHalfPixel};
        let times = self.size.exact_div(before)?.as_constant()?;
        let is_regular = match (self.filter, self.coordinates) {
            (_, Coordinates::Crop(..) | Coordinates::HalfPixelUnshifted) => false,
            (Filter::Nearest(Rounding::Floor), Asymmetric) => true,
            (
                Filter::Nearest(Rounding::HalfDown | Rounding::HalfUp),
                HalfPixel | HalfPixelSymmetric | PytorchHalfPixel,
            ) => true,
            _ => times == 1,
        };
        (is_regular && self.scale.is_none_or(|scale| scale == times as f64)).then_some(times.into())
    }
}

impl Emitter {
    pub fn resize(&mut self, x: Value, axis: usize, resize: &Resize) -> Result<Value> {
        let (before, rank) = (self.size(x, axis), self.rank(x));
        if let Some(times) = resize.repeats(before) {
            return self.repeat_each(x, axis, times);
        }
        let exact = match resize.scale {
            Some(scale) => self.scalar(before, F64).and_then(|before| self.mul(before, scale))?,
            None => self.scalar(resize.size, F64)?,
        };
        let centres = self.centres(before, exact, resize)?;
        let resized = match resize.filter {
            Filter::Nearest(rounding) => {
                let nearest = self.nearest(centres, rounding)?;
                let nearest = self.clamp(nearest, 0, before - 1)?;
                self.gather(x, nearest, axis)?
            }
            _ => self.interpolate(x, axis, centres, exact, resize)?,
        };
        let Coordinates::Crop(_, _, outside) = resize.coordinates else { return Ok(resized) };
        let inside = self.clamp(centres, 0, before - 1)?;
        let is_inside = self.equal(inside, centres)?;
        let is_inside = self.along(is_inside, axis, rank)?;
        self.select(is_inside, resized, outside)
    }

    /// The integers that some coordinates round to.
    fn nearest(&mut self, coordinates: Value, rounding: Rounding) -> Result<Value> {
        let rounded = match rounding {
            Rounding::HalfDown => self.sub(coordinates, 0.5).and_then(|lowered| self.ceil(lowered))?,
            Rounding::HalfUp => self.add(coordinates, 0.5).and_then(|raised| self.floor(raised))?,
            Rounding::Floor => self.floor(coordinates)?,
            Rounding::Ceil => self.ceil(coordinates)?,
        };
        self.cast(rounded, I64)
    }

    /// The input coordinate of each output, where `exact` is the output's size before rounding. The division
    /// comes last, so that a whole coordinate is exact.
    fn centres(&mut self, before: Dim, exact: Value, resize: &Resize) -> Result<Value> {
        let steps = self.iota(&[resize.size], 0, F64)?;
        let is_spread = self.scalar(resize.size, I64).and_then(|size| self.greater(size, 1))?;
        let (start, end) = match resize.coordinates {
            Coordinates::AlignCorners => (0.0, 1.0),
            Coordinates::Crop(start, end, _) => (start, end),
            coordinates => {
                let steps = if coordinates == Coordinates::Asymmetric { steps } else { self.add(steps, 0.5)? };
                let steps = match coordinates {
                    Coordinates::HalfPixelSymmetric => {
                        let cut = self.sub(exact, resize.size)?;
                        self.mul(cut, 0.5).and_then(|half| self.add(steps, half))?
                    }
                    _ => steps,
                };
                let stretched = self.mul(steps, before)?;
                let centres = self.div(stretched, exact)?;
                return match coordinates {
                    Coordinates::Asymmetric | Coordinates::HalfPixelUnshifted => Ok(centres),
                    Coordinates::PytorchHalfPixel => {
                        self.sub(centres, 0.5).and_then(|centres| self.select(is_spread, centres, 0))
                    }
                    _ => self.sub(centres, 0.5),
                };
            }
        };
        let spread = self.mul(steps, before - 1).and_then(|stretched| self.div(stretched, resize.size - 1))?;
        if resize.coordinates == Coordinates::AlignCorners {
            return self.select(is_spread, spread, 0);
        }
        let last = self.scalar(before - 1, F64)?;
        let middle = self.mul(last, 0.5)?;
        let spread = self.select(is_spread, spread, middle)?;
        let (cropped, first) = (self.mul(spread, end - start)?, self.mul(last, start)?);
        self.add(cropped, first)
    }

    fn interpolate(&mut self, x: Value, axis: usize, centres: Value, exact: Value, resize: &Resize) -> Result<Value> {
        let (before, element) = (self.size(x, axis), self.element(x));
        ensure!(element.is_float(), Unsupported, "only floats can be interpolated, not {element}");
        let support = Dim::from(if resize.filter == Filter::Linear { 1 } else { 2 });
        let radius =
            if resize.antialias { (support * before).ceil_div(resize.size.max(1)).max(support) } else { support };
        let (centres, taps) = (self.unsqueeze(centres, &[1])?, self.iota(&[radius * 2], 0, F64)?);
        let (first, taps) = (self.floor(centres)?, self.affine(taps, 1, Dim::ONE - radius)?);
        let neighbours = self.add(first, taps)?;
        let mut distances = self.sub(neighbours, centres)?;
        if resize.antialias {
            let scale = self.div(exact, before)?;
            let scale = self.minimum(scale, 1)?;
            distances = self.mul(distances, scale)?;
        }
        let (mut weights, inside) = (self.weigh(distances, resize.filter)?, self.clamp(neighbours, 0, before - 1)?);
        if resize.excludes_outside {
            let is_inside = self.equal(inside, neighbours)?;
            weights = self.select(is_inside, weights, 0)?;
        }
        if resize.excludes_outside || resize.antialias {
            let total = self.sum(weights, &[1], true)?;
            weights = self.div(weights, total)?;
        }
        let inside = self.cast(inside, I64)?;
        self.wide(x, |b, x| {
            let (gathered, weights) = (b.gather(x, inside, axis)?, b.cast_like(weights, x)?);
            let weights = b.along(weights, axis, b.rank(gathered))?;
            let weighed = b.mul(gathered, weights)?;
            b.sum(weighed, &[axis + 1], false)
        })
    }

    /// The weight of a neighbour at a distance, for a filter other than `Nearest`.
    pub fn weigh(&mut self, distances: Value, filter: Filter) -> Result<Value> {
        let distances = self.abs(distances)?;
        let Filter::Cubic(a) = filter else {
            let tent = self.sub(1, distances)?;
            return self.maximum(tent, 0);
        };
        let mut polynomial = |[first, second, rest @ ..]: [f64; 4]| {
            let start = self.affine(distances, first, second)?;
            rest.iter().try_fold(start, |sum, &next| self.mul(sum, distances).and_then(|sum| self.affine(sum, 1, next)))
        };
        let (near, far) = (polynomial([a + 2.0, -a - 3.0, 0.0, 1.0])?, polynomial([a, -5.0 * a, 8.0 * a, -4.0 * a])?);
        let (is_near, is_within) = (self.less_equal(distances, 1)?, self.less(distances, 2)?);
        let far = self.select(is_within, far, 0)?;
        self.select(is_near, near, far)
    }
}
