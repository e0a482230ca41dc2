//! Scalar functions. One that has a name is a composite of that name, with a gradient of its own.

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Operand, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, tensor};

use crate::import::emitter::Emitter;

macro_rules! composites {
    ($($name:ident => $def:ident),+ $(,)?) => {$(
        pub fn $name(&mut self, x: Value) -> Result<Value> {
            self.emit_one(&tensor::$def, &[x], attrs![])
        }
    )+};
}

impl Emitter {
    composites! {
        sign => SIGN, log1p => LOG1P, expm1 => EXPM1, tan => TAN, asin => ASIN, acos => ACOS, sinh => SINH,
        cosh => COSH, asinh => ASINH, acosh => ACOSH, atanh => ATANH, softplus => SOFTPLUS, mish => MISH,
        softsign => SOFTSIGN, hard_swish => HARD_SWISH,
    }

    pub fn square(&mut self, x: Value) -> Result<Value> {
        self.mul(x, x)
    }

    pub fn is_nan(&mut self, x: Value) -> Result<Value> {
        self.not_equal(x, x)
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
        let (wraps, wrapped) = (self.has_other_sign(rest, b)?, self.add(rest, b)?);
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

    /// The angle of the point `(x, y)`.
    pub fn atan2(&mut self, y: Value, x: Value) -> Result<Value> {
        self.emit_one(&tensor::ATAN2, &[y, x], attrs![])
    }

    /// `x` where it is positive, and `alpha * (exp(x / width) - 1)` elsewhere.
    pub fn elu(&mut self, x: Value, alpha: f64, width: f64) -> Result<Value> {
        let attrs = if width == 1.0 { attrs![alpha = alpha] } else { attrs![alpha = alpha, width = width] };
        self.emit_one(&tensor::ELU, &[x], attrs)
    }

    pub fn selu(&mut self, x: Value, alpha: f64, gain: f64) -> Result<Value> {
        self.emit_one(&tensor::ELU, &[x], attrs![alpha = alpha, gain = gain])
    }

    pub fn leaky_relu(&mut self, x: Value, slope: impl Into<Operand>) -> Result<Value> {
        match slope.into() {
            Operand::Number(slope) => self.emit_one(&tensor::LEAKY_RELU, &[x], attrs![slope = slope]),
            Operand::Value(slopes) => self.emit_one(&tensor::PRELU, &[x, slopes], attrs![]),
        }
    }

    pub fn hard_sigmoid(&mut self, x: Value, slope: f64, offset: f64) -> Result<Value> {
        self.emit_one(&tensor::HARD_SIGMOID, &[x], attrs![slope = slope, offset = offset])
    }

    /// `x * sigmoid(alpha * x)`.
    pub fn swish(&mut self, x: Value, alpha: f64) -> Result<Value> {
        if alpha == 1.0 {
            return self.silu(x);
        }
        self.wide(x, |b, x| {
            let scaled = b.mul(x, alpha)?;
            let gate = b.sigmoid(scaled)?;
            b.mul(x, gate)
        })
    }
}
