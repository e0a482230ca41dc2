//! Integers that stand for real numbers, and their products.
//!
//! Processors multiply bytes only as they lie in memory, unsigned by signed. So zero points are not taken from the
//! operands, but from the sums: `Σ(a - p)(w - q) = Σaw - pΣw - qΣ(a - p)`. Sums of weights are made once, at load.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{self, F32, I8, I16, I32, U8};
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure};

use super::span;
use super::window::Windows;
use crate::import::emitter::Emitter;

/// Between the codes of `u8` and those of `i8`.
const HALF_RANGE: i64 = 128;
/// No sum of this many products of centred bytes leaves `i32`.
const DEEPEST_SUM: i64 = 1 << 15;

/// Integers, and the one among them that stands for 0.
#[derive(Clone, Copy)]
pub struct Codes {
    pub value: Value,
    /// Broadcasts to `value`. None for 0.
    pub zero: Option<Value>,
}

/// The real numbers `(codes - zero) * scale`.
#[derive(Clone, Copy)]
pub struct Quantised {
    pub codes: Codes,
    /// Of `f32`, and broadcasts to the codes.
    pub scale: Value,
}

impl Emitter {
    /// Codes whose zero point, if it is one number throughout, is known as that.
    pub fn codes(&mut self, value: Value, zero: Option<Value>) -> Result<Codes> {
        let zero = match zero.map(|zero| (zero, self.uniform(zero))) {
            None | Some((_, Some(0))) => None,
            Some((_, Some(number))) => Some(self.scalar(number, I32)?),
            Some((zero, None)) => Some(self.cast(zero, I32)?),
        };
        Ok(Codes { value, zero })
    }

    pub fn dequantised(&mut self, x: Quantised) -> Result<Value> {
        let mut real = self.cast(x.codes.value, F32)?;
        if let Some(zero) = x.codes.zero {
            real = self.cast(zero, F32).and_then(|zero| self.sub(real, zero))?;
        }
        self.mul(real, x.scale)
    }

    /// Rounds, adds the zero point and saturates.
    pub fn rounded_to_codes(&mut self, scaled: Value, zero: Option<Value>, element: ElementType) -> Result<Value> {
        ensure!(element.is_integer(), Unsupported, "quantising to {element} is not supported");
        let mut code = self.cast(scaled, F32).and_then(|scaled| self.round(scaled))?;
        if let Some(zero) = zero.filter(|&zero| self.uniform(zero) != Some(0)) {
            code = self.cast(zero, F32).and_then(|zero| self.add(code, zero))?;
        }
        self.cast(code, element)
    }

    /// `u8` codes that span the elements of `x` and 0, with their scale and their zero point.
    pub fn quantised_to_own_range(&mut self, x: Value) -> Result<[Value; 3]> {
        let axes = span(0..self.rank(x));
        let low = self.min(x, &axes, false).and_then(|low| self.minimum(low, 0))?;
        let high = self.max(x, &axes, false).and_then(|high| self.maximum(high, 0))?;
        let step = self.sub(high, low).and_then(|range| self.div(range, 255))?;
        let scale = self.equal(high, low).and_then(|is_empty| self.select(is_empty, 1, step))?;
        let zero = self.neg(low).and_then(|depth| self.div(depth, scale))?;
        let (zero, scaled) = (self.rounded_to_codes(zero, None, U8)?, self.div(x, scale)?);
        Ok([self.rounded_to_codes(scaled, Some(zero), U8)?, scale, zero])
    }

    /// Whether a scale or a zero point may differ along the dim that is `depth` from the end.
    fn varies(&self, parameter: Option<Value>, depth: usize) -> bool {
        parameter.is_some_and(|it| self.rank(it).checked_sub(depth).is_some_and(|axis| self.size(it, axis) != Dim::ONE))
    }

    /// Whether the scale and the zero point are the same along an axis of the codes.
    pub fn is_even_along(&self, x: Quantised, axis: usize) -> bool {
        let depth = self.rank(x.codes.value) - axis;
        !self.varies(Some(x.scale), depth) && !self.varies(x.codes.zero, depth)
    }

    pub fn has_bytes(&self, codes: Codes) -> bool {
        matches!(self.element(codes.value), U8 | I8)
    }

    /// Whether `i32` holds any sum of this many products of bytes.
    pub fn sums_fit(&self, depth: Dim) -> bool {
        depth.is_at_most(DEEPEST_SUM.into())
    }

    /// The codes and the parameters, each as `rearrange` makes it of a value of the codes' rank.
    pub fn rearranged(
        &mut self,
        x: Quantised,
        mut rearrange: impl FnMut(&mut Self, Value) -> Result<Value>,
    ) -> Result<Quantised> {
        let rank = self.rank(x.codes.value);
        let value = rearrange(self, x.codes.value)?;
        let mut parameter = |b: &mut Self, parameter: Value| match b.rank(parameter) {
            0 => Ok(parameter),
            own => b.regroup(parameter, 0..0, &vec![Dim::ONE; rank - own]).and_then(|it| rearrange(b, it)),
        };
        let zero = x.codes.zero.map(|zero| parameter(self, zero)).transpose()?;
        Ok(Quantised { codes: Codes { value, zero }, scale: parameter(self, x.scale)? })
    }

    /// The same numbers in bytes of the other sign.
    fn flipped(&mut self, codes: Codes) -> Result<Codes> {
        let (to, shift) = if self.element(codes.value) == U8 { (I8, -HALF_RANGE) } else { (U8, HALF_RANGE) };
        let value = self.cast(codes.value, I16).and_then(|wide| self.add(wide, shift))?;
        let zero = codes.zero.map(|zero| self.add(zero, shift)).transpose()?;
        let (value, zero) = (self.cast(value, to)?, zero.map_or_else(|| self.scalar(shift, I32), Ok)?);
        self.codes(value, Some(zero))
    }

    /// Bytes of which one is signed. The weight is left with no zero point where that can be had.
    fn of_opposite_signs(&mut self, mut x: Codes, mut weight: Codes) -> Result<[Codes; 2]> {
        let is_unsigned = self.element(weight.value) == U8;
        let is_centred = is_unsigned && weight.zero.and_then(|zero| self.uniform(zero)) == Some(HALF_RANGE);
        if is_centred || weight.zero.is_some() && self.element(x.value) == self.element(weight.value) {
            weight = self.flipped(weight)?;
        }
        if self.element(x.value) == self.element(weight.value) {
            x = self.flipped(x)?;
        }
        Ok([x, weight])
    }

    /// The codes less their zero point, as `i32`. Bytes pass through 16 bits, in which products can read them.
    fn centred(&mut self, codes: Codes) -> Result<Value> {
        let Some(zero) = codes.zero else { return self.cast(codes.value, I32) };
        let element = if self.has_bytes(codes) { I16 } else { I32 };
        let (value, zero) = (self.cast(codes.value, element)?, self.cast(zero, element)?);
        self.sub(value, zero).and_then(|centred| self.cast(centred, I32))
    }

    fn minus_product(&mut self, x: Value, a: Value, b: Value) -> Result<Value> {
        let product = self.mul(a, b)?;
        self.sub(x, product)
    }

    /// The matrix product of the centred codes, in `i32`.
    pub fn integer_matmul(&mut self, left: Codes, right: Codes) -> Result<Value> {
        let are_matrices = [left, right].iter().all(|&it| self.has_bytes(it) && self.rank(it.value) > 1);
        if !are_matrices || self.varies(left.zero, 1) || self.varies(right.zero, 2) {
            let (left, right) = (self.centred(left)?, self.centred(right)?);
            return self.matmul(left, right);
        }
        let [left, right] = self.of_opposite_signs(left, right)?;
        let (rows, columns) = (self.cast(left.value, I32)?, self.cast(right.value, I32)?);
        let (along_row, along_column) = (self.rank(rows) - 1, self.rank(columns) - 2);
        let mut product = self.matmul(rows, columns)?;
        if let Some(zero) = left.zero {
            let sums = self.sum(columns, &[along_column], true)?;
            product = self.minus_product(product, sums, zero)?;
        }
        if let Some(zero) = right.zero {
            let sums = self.centred(left).and_then(|centred| self.sum(centred, &[along_row], true))?;
            product = self.minus_product(product, sums, zero)?;
        }
        Ok(product)
    }

    /// The convolution of the centred codes, in `i32`.
    pub fn integer_conv(&mut self, x: Codes, weight: Codes, windows: &Windows, groups: i64) -> Result<Value> {
        if self.has_bytes(x) && self.has_bytes(weight) {
            let [x, weight] = self.of_opposite_signs(x, weight)?;
            let zero = x.zero.map_or(Some(0), |zero| self.uniform(zero));
            if let Some(zero) = zero.filter(|_| weight.zero.is_none()) {
                return self.conv_of_bytes(x.value, zero, weight.value, windows, groups);
            }
        }
        let (x, weight) = (self.centred(x)?, self.centred(weight)?);
        self.conv(x, weight, windows, groups)
    }

    fn conv_of_bytes(&mut self, x: Value, zero: i64, weight: Value, windows: &Windows, groups: i64) -> Result<Value> {
        let (mut padded, mut windows, weight) = (x, windows.clone(), self.cast(weight, I32)?);
        if zero != 0 {
            for axis in 0..windows.sizes.len() {
                padded = self.pad_axis(padded, axis + 2, windows.low[axis], windows.high[axis], zero)?;
                (windows.low[axis], windows.high[axis]) = (Dim::ZERO, Dim::ZERO);
            }
        }
        let product = self.cast(padded, I32).and_then(|x| self.conv(x, weight, &windows, groups))?;
        if zero == 0 {
            return Ok(product);
        }
        let taps = span(1..self.rank(weight));
        let sums = self.sum(weight, &taps, false).and_then(|sums| self.mul(sums, -zero))?;
        self.add_per_channel(product, Some(sums))
    }

    /// The matrix product in `f32`. Neither operand's scale may vary along the sum.
    pub fn quantised_matmul(&mut self, left: Quantised, right: Quantised) -> Result<Value> {
        let product = self.integer_matmul(left.codes, right.codes)?;
        let (product, scale) = (self.cast(product, F32)?, self.mul(left.scale, right.scale)?);
        self.mul(product, scale)
    }

    /// The product of a matrix of `f32` with one of bytes, whose parameters do not vary along the sum.
    pub fn matmul_by_bytes(&mut self, x: Value, weight: Quantised) -> Result<Value> {
        // Codes around 0 keep the two terms from cancelling.
        let is_off_centre = self.element(weight.codes.value) == U8 && weight.codes.zero.is_some();
        let codes = if is_off_centre { self.flipped(weight.codes)? } else { weight.codes };
        let mut product = self.cast(codes.value, F32).and_then(|columns| self.matmul(x, columns))?;
        if let Some(zero) = codes.zero {
            let along_row = self.rank(x) - 1;
            let (sums, zero) = (self.sum(x, &[along_row], true)?, self.cast(zero, F32)?);
            product = self.minus_product(product, sums, zero)?;
        }
        self.mul(product, weight.scale)
    }
}
