//! Scalar functions that the IR lacks, in forms that keep their precision near 0 and do not overflow early.

use std::f64::consts::LN_2;

use irc_dialects::Result;
use irc_dialects::ir::{ElementType, Operand, Value};
use irc_dialects::shape::Dim;

use crate::import::emitter::Emitter;

impl Emitter {
    pub fn square(&mut self, x: Value) -> Result<Value> {
        self.mul(x, x)
    }

    pub fn is_nan(&mut self, x: Value) -> Result<Value> {
        self.not_equal(x, x)
    }

    /// `small` where `|x|` is below the limit, and `large` elsewhere.
    fn by_magnitude(&mut self, x: Value, limit: f64, small: Value, large: Value) -> Result<Value> {
        let magnitude = self.abs(x)?;
        let is_small = self.less(magnitude, limit)?;
        self.select(is_small, small, large)
    }

    /// A non-negative magnitude with the sign of `x`.
    fn with_sign_of(&mut self, magnitude: Value, x: Value) -> Result<Value> {
        let (is_negative, negated) = (self.less(x, 0)?, self.neg(magnitude)?);
        self.select(is_negative, negated, magnitude)
    }

    pub fn sign(&mut self, x: Value) -> Result<Value> {
        let is_positive = self.greater(x, 0)?;
        let capped = self.select(is_positive, 1, x)?;
        if self.element(x) == ElementType::U8 {
            return Ok(capped);
        }
        let is_negative = self.less(x, 0)?;
        self.select(is_negative, -1, capped)
    }

    /// The remainder with the divisor's sign.
    pub fn floor_mod(&mut self, a: Value, b: Value) -> Result<Value> {
        if let (Some([a_size]), Some([b_size])) = (self.dims(a).as_deref(), self.dims(b).as_deref())
            && self.element(a) == ElementType::I64
            && self.element(b) == ElementType::I64
            && b_size.is_non_negative()
        {
            let shape = vec![Dim::ONE; self.rank(a).max(self.rank(b))];
            return self.constant(&shape, &[a_size.modulo(Dim::max(*b_size, 1)).into()], ElementType::I64);
        }
        let rest = self.rem(a, b)?;
        let (rest_is_negative, divisor_is_negative) = (self.less(rest, 0)?, self.less(b, 0)?);
        let (differs, is_left) = (self.xor(rest_is_negative, divisor_is_negative)?, self.not_equal(rest, 0)?);
        let (wraps, wrapped) = (self.and(differs, is_left)?, self.add(rest, b)?);
        self.select(wraps, wrapped, rest)
    }

    /// A power whose exponent may have any type. The result has the base's.
    pub fn power(&mut self, base: Value, exponent: Value) -> Result<Value> {
        let element = self.element(base);
        let single = self.tensor(exponent).filter(|known| known.count() == 1 && known.shape().len() <= self.rank(base));
        match single.map(|known| known.to_f64()[0]) {
            Some(2.0) => return self.square(base),
            Some(3.0) => return self.wide(base, |b, x| b.square(x).and_then(|square| b.mul(square, x))),
            _ => {}
        }
        let common = match self.element(exponent) {
            other if other == element => element,
            other if other.is_float() && (other == ElementType::F64 || !element.is_float()) => ElementType::F64,
            _ => element.accumulator(),
        };
        let (base, exponent) = (self.cast(base, common)?, self.cast(exponent, common)?);
        let power = self.pow(base, exponent)?;
        self.cast(power, element)
    }

    pub fn log1p(&mut self, x: Value) -> Result<Value> {
        let sum = self.add(x, 1)?;
        // What rounding took from `x` in the sum, the ratio gives back.
        let (log, kept) = (self.log(sum)?, self.sub(sum, 1)?);
        let ratio = self.div(x, kept)?;
        let (corrected, is_lost) = (self.mul(log, ratio)?, self.equal(kept, 0)?);
        let small = self.select(is_lost, x, corrected)?;
        self.by_magnitude(x, 0.5, small, log)
    }

    pub fn expm1(&mut self, x: Value) -> Result<Value> {
        let half = self.mul(x, 0.5)?;
        let tanh = self.tanh(half)?;
        let (divisor, exp) = (self.affine(tanh, -0.5, 0.5)?, self.exp(x)?);
        let (small, large) = (self.div(tanh, divisor)?, self.sub(exp, 1)?);
        self.by_magnitude(x, 0.5, small, large)
    }

    pub fn softplus(&mut self, x: Value) -> Result<Value> {
        let magnitude = self.abs(x)?;
        let negated = self.neg(magnitude)?;
        let decay = self.exp(negated)?;
        let (tail, ramp) = (self.log1p(decay)?, self.maximum(x, 0)?);
        self.add(ramp, tail)
    }

    /// `x` where it is positive, and `alpha * (exp(x / width) - 1)` elsewhere.
    pub fn elu(&mut self, x: Value, alpha: f64, width: f64) -> Result<Value> {
        let scaled = self.affine(x, 1.0 / width, 0)?;
        let curve = self.expm1(scaled)?;
        let (curve, is_positive) = (self.affine(curve, alpha, 0)?, self.greater(x, 0)?);
        self.select(is_positive, x, curve)
    }

    pub fn leaky_relu(&mut self, x: Value, slope: impl Into<Operand>) -> Result<Value> {
        let (is_negative, scaled) = (self.less(x, 0)?, self.mul(x, slope)?);
        self.select(is_negative, scaled, x)
    }

    pub fn hard_sigmoid(&mut self, x: Value, slope: f64, offset: f64) -> Result<Value> {
        let line = self.affine(x, slope, offset)?;
        self.clamp(line, 0, 1)
    }

    pub fn hard_swish(&mut self, x: Value) -> Result<Value> {
        self.hard_sigmoid(x, 1.0 / 6.0, 0.5).and_then(|gate| self.mul(x, gate))
    }

    pub fn softsign(&mut self, x: Value) -> Result<Value> {
        self.abs(x).and_then(|size| self.add(size, 1)).and_then(|divisor| self.div(x, divisor))
    }

    /// `x * sigmoid(alpha * x)`.
    pub fn swish(&mut self, x: Value, alpha: f64) -> Result<Value> {
        if alpha == 1.0 {
            return self.silu(x);
        }
        let scaled = self.mul(x, alpha)?;
        let gate = self.sigmoid(scaled)?;
        self.mul(x, gate)
    }

    pub fn tan(&mut self, x: Value) -> Result<Value> {
        let (sin, cos) = (self.sin(x)?, self.cos(x)?);
        self.div(sin, cos)
    }

    pub fn cosh(&mut self, x: Value) -> Result<Value> {
        let magnitude = self.abs(x)?;
        let lowered = self.sub(magnitude, LN_2)?;
        let half = self.exp(lowered)?;
        let other = self.div(0.25, half)?;
        self.add(half, other)
    }

    pub fn sinh(&mut self, x: Value) -> Result<Value> {
        let (tanh, cosh) = (self.tanh(x)?, self.cosh(x)?);
        self.mul(tanh, cosh)
    }

    pub fn asin(&mut self, x: Value) -> Result<Value> {
        let (below, above) = (self.sub(1, x)?, self.add(x, 1)?);
        let product = self.mul(below, above)?;
        let cos = self.sqrt(product)?;
        let tan = self.div(x, cos)?;
        self.atan(tan)
    }

    pub fn acos(&mut self, x: Value) -> Result<Value> {
        let (below, above) = (self.sub(1, x)?, self.add(x, 1)?);
        let ratio = self.div(below, above)?;
        let tan = self.sqrt(ratio)?;
        let half = self.atan(tan)?;
        self.mul(half, 2)
    }

    /// `log1p(excess)` for a moderate `x`, and `log(2x)` for one whose square may overflow.
    fn area(&mut self, x: Value, excess: Value) -> Result<Value> {
        let (moderate, log) = (self.log1p(excess)?, self.log(x)?);
        let huge = self.add(log, LN_2)?;
        self.by_magnitude(x, 1e9, moderate, huge)
    }

    pub fn asinh(&mut self, x: Value) -> Result<Value> {
        let (magnitude, square) = (self.abs(x)?, self.square(x)?);
        let sum = self.add(square, 1)?;
        let root = self.sqrt(sum)?;
        let divisor = self.add(root, 1)?;
        let rest = self.div(square, divisor)?;
        let excess = self.add(magnitude, rest)?;
        let area = self.area(magnitude, excess)?;
        self.with_sign_of(area, x)
    }

    pub fn acosh(&mut self, x: Value) -> Result<Value> {
        let (below, above) = (self.sub(x, 1)?, self.add(x, 1)?);
        let (first, second) = (self.sqrt(below)?, self.sqrt(above)?);
        let root = self.mul(first, second)?;
        let excess = self.add(below, root)?;
        self.area(x, excess)
    }

    pub fn atanh(&mut self, x: Value) -> Result<Value> {
        let magnitude = self.abs(x)?;
        let divisor = self.affine(magnitude, -0.5, 0.5)?;
        let ratio = self.div(magnitude, divisor)?;
        let log = self.log1p(ratio)?;
        let half = self.mul(log, 0.5)?;
        self.with_sign_of(half, x)
    }
}
