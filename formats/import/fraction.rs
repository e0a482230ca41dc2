//! One element of a small tensor, as a function of sizes. Exporters compute `floor(H * 0.5)` in floats,
//! so whole numbers are not enough.

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Scalar};
use irc_dialects::shape::{Dim, Term};

/// The greatest denominator. Fractions with a power of two up to this are exact in a float, at real sizes.
const MAX_DENOMINATOR: i64 = 1 << 10;

/// The bits of a float's mantissa that are left to a size. Integers leave half of theirs.
const SIZE_BITS: u32 = 20;

/// A longer expression is left to the run, as reasoning about it would be slow.
const MAX_WEIGHT: u32 = 64;

/// A dim over a positive constant. It is unknown if the dim is invalid, which arithmetic passes on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fraction {
    numerator: Dim,
    denominator: i64,
}

/// A quotient by a positive divisor, rounded towards zero.
pub fn towards_zero(dividend: Dim, divisor: Dim) -> Dim {
    (dividend + dividend.negative_flag() * (divisor - 1)).floor_div(divisor)
}

impl Fraction {
    pub fn unknown() -> Self {
        Dim::ONE.floor_div(0).into()
    }

    fn new(numerator: Dim, denominator: i64) -> Self {
        match numerator.exact_div(denominator.into()) {
            Some(quotient) => quotient.into(),
            None if (1..=MAX_DENOMINATOR).contains(&denominator) => Self { numerator, denominator },
            None => Self::unknown(),
        }
    }

    pub fn is_known(self) -> bool {
        self.numerator.is_valid()
    }

    pub fn whole(self) -> Option<Dim> {
        (self.denominator == 1 && self.is_known()).then_some(self.numerator)
    }

    /// Whether it is a number or the size of one dim.
    pub fn is_plain(self) -> bool {
        self.whole().is_none_or(|dim| dim.as_constant().is_some() || dim.as_symbol().is_some())
    }

    /// The same number, or an unknown one if it is too long, or if the element type would round or wrap it at
    /// ordinary sizes.
    pub fn within(self, element: ElementType) -> Self {
        let exact_bits = match element {
            ElementType::Bf16 => 8,
            ElementType::F16 => 11,
            ElementType::F32 => f32::MANTISSA_DIGITS,
            ElementType::F64 => f64::MANTISSA_DIGITS,
            _ => 8 * element.bytes() as u32,
        };
        let fits = match self.numerator.as_constant() {
            Some(value) if element.is_float() => value.unsigned_abs() <= 1 << exact_bits,
            Some(value) => (element.integer_range().0..=element.integer_range().1).contains(&value),
            None if self.numerator.weight() > MAX_WEIGHT => false,
            None if element == ElementType::Bool => true,
            None => {
                let is_modest = |term: &Term| match term.coefficient.unsigned_abs() {
                    factor if element.is_float() => factor >> factor.trailing_zeros() <= 1 << (exact_bits - SIZE_BITS),
                    factor => factor <= 1 << (exact_bits / 2),
                };
                let keeps_sign = !element.is_unsigned() || self.numerator.is_non_negative();
                element.bytes() >= 4 && keeps_sign && self.numerator.terms().iter().all(is_modest)
            }
        };
        if fits { self } else { Self::unknown() }
    }

    pub fn map_numerator(self, change: impl FnOnce(Dim) -> Dim) -> Self {
        Self { numerator: change(self.numerator), ..self }
    }

    /// A third has been rounded in the model, so it may be rounded further but not computed with.
    fn exact(self) -> Self {
        if self.denominator.count_ones() == 1 { self } else { Self::unknown() }
    }

    pub fn plus(self, other: Self) -> Self {
        let (a, b) = (self.exact(), other.exact());
        let common = a.denominator.max(b.denominator);
        Self::new(a.numerator * (common / a.denominator) + b.numerator * (common / b.denominator), common)
    }

    pub fn minus(self, other: Self) -> Self {
        self.plus(other.map_numerator(|numerator| -numerator))
    }

    pub fn times(self, other: Self) -> Self {
        let (a, b) = (self.exact(), other.exact());
        Self::new(a.numerator * b.numerator, a.denominator * b.denominator)
    }

    pub fn over(self, other: Self) -> Self {
        let (a, b) = (self.exact(), other.exact());
        if b.numerator.as_constant().is_none() && b.is_known() {
            let quotient = (a.numerator * b.denominator).exact_div(b.numerator);
            return quotient.map_or_else(Self::unknown, |quotient| Self::new(quotient, a.denominator));
        }
        match b.numerator.as_constant().and_then(|divisor| divisor.checked_mul(a.denominator)) {
            Some(divisor) if divisor > 0 => Self::new(a.numerator * b.denominator, divisor),
            _ => Self::unknown(),
        }
    }

    pub fn floor(self) -> Dim {
        self.numerator.floor_div(self.denominator)
    }

    pub fn ceil(self) -> Dim {
        self.numerator.ceil_div(self.denominator)
    }

    pub fn truncated(self) -> Dim {
        towards_zero(self.numerator, self.denominator.into())
    }
}

impl From<Dim> for Fraction {
    fn from(numerator: Dim) -> Self {
        Self { numerator, denominator: 1 }
    }
}

impl From<Scalar> for Fraction {
    fn from(number: Scalar) -> Self {
        let value = match number {
            Scalar::Int(dim) => return dim.into(),
            Scalar::Float(value) => value,
        };
        let denominators = (0..=MAX_DENOMINATOR.ilog2()).map(|power| 1i64 << power);
        let mut scaled = denominators.map(|denominator| (value * denominator as f64, denominator));
        match scaled.find(|(numerator, _)| numerator.fract() == 0.0 && numerator.abs() < f64::from(1 << 24)) {
            Some((numerator, denominator)) => Self { numerator: (numerator as i64).into(), denominator },
            None => Self::unknown(),
        }
    }
}
