//! Rounding, signs and division, as C and NumPy have them.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, ElementType, Value};

use crate::import::emitter::Emitter;

impl Emitter {
    pub fn truncated(&mut self, x: Value) -> Result<Value> {
        let (is_negative, up, down) = (self.less(x, 0)?, self.ceil(x)?, self.floor(x)?);
        self.select(is_negative, up, down)
    }

    pub fn round_to(&mut self, x: Value, decimals: i64) -> Result<Value> {
        let (there, back) = if decimals > 0 { (BinaryOp::Mul, BinaryOp::Div) } else { (BinaryOp::Div, BinaryOp::Mul) };
        let power = 10f64.powf(decimals.unsigned_abs() as f64);
        let scaled = if decimals == 0 { x } else { self.binary(there, x, power)? };
        let rounded = self.round(scaled)?;
        if decimals == 0 { Ok(rounded) } else { self.binary(back, rounded, power) }
    }

    pub fn floor_divide(&mut self, x: Value, y: Value) -> Result<Value> {
        let (remainder, is_float) = (self.rem(x, y)?, self.element(x).is_float());
        let multiple = self.sub(x, remainder)?;
        let (quotient, wraps) = (self.div(multiple, y)?, self.has_other_sign(remainder, y)?);
        let quotient = self.cast_like(wraps, x).and_then(|step| self.sub(quotient, step))?;
        if !is_float {
            return Ok(quotient);
        }
        // The remainder is NaN where the divisor is 0.
        let (is_zero, plain, rounded) = (self.equal(y, 0)?, self.div(x, y)?, self.round(quotient)?);
        self.select(is_zero, plain, rounded)
    }

    /// Whether a remainder is not 0 and has not the sign of its divisor.
    pub(super) fn has_other_sign(&mut self, remainder: Value, divisor: Value) -> Result<Value> {
        let (is_negative, divisor_is_negative) = (self.less(remainder, 0)?, self.less(divisor, 0)?);
        let (differs, is_left) = (self.xor(is_negative, divisor_is_negative)?, self.not_equal(remainder, 0)?);
        self.and(differs, is_left)
    }

    /// `op` of two numbers, where a NaN counts as the other one.
    pub fn ignoring_nan(&mut self, op: BinaryOp, x: Value, y: Value) -> Result<Value> {
        let (x_is_nan, y_is_nan) = (self.is_nan(x)?, self.is_nan(y)?);
        let (x, y) = (self.select(x_is_nan, y, x)?, self.select(y_is_nan, x, y)?);
        self.binary(op, x, y)
    }

    /// A shift that brings in copies of the sign.
    pub fn shift_right_signed(&mut self, x: Value, count: Value) -> Result<Value> {
        let logical = self.shift_right(x, count)?;
        if self.element(x).is_unsigned() {
            return Ok(logical);
        }
        let inverted = self.not(x).and_then(|inverted| self.shift_right(inverted, count))?;
        let (is_negative, filled) = (self.less(x, 0)?, self.not(inverted)?);
        self.select(is_negative, filled, logical)
    }

    /// Whether a number is below 0, or is -0.
    pub fn has_minus_sign(&mut self, x: Value) -> Result<Value> {
        // The reciprocal shows the sign of a zero.
        let x = self.cast(x, ElementType::F64)?;
        self.div(1, x).and_then(|other| self.minimum(x, other)).and_then(|least| self.less(least, 0))
    }

    pub fn copysign(&mut self, x: Value, model: Value) -> Result<Value> {
        let (is_negative, magnitude) = (self.has_minus_sign(model)?, self.abs(x)?);
        self.neg(magnitude).and_then(|negated| self.select(is_negative, negated, magnitude))
    }
}
