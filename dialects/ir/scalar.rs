//! The numbers that are written in a program, as operands or in attributes.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::ElementType;
use crate::shape::Dim;
use crate::{Result, ensure, error};

/// A number in a program. An integer may depend on sizes.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Scalar {
    Int(Dim),
    Float(f64),
}

impl Scalar {
    /// The value, unless it depends on sizes.
    pub fn as_f64(self) -> Option<f64> {
        match self {
            Self::Int(dim) => dim.as_constant().map(|value| value as f64),
            Self::Float(value) => Some(value),
        }
    }

    /// The number as an element of the type. A fraction or a value out of range is an error for an integer type.
    pub(crate) fn fitted(self, element: ElementType) -> Result<Self> {
        if element.is_float() {
            return Ok(self);
        }
        let whole = match self {
            Self::Int(dim) => dim,
            // No `Dim` holds the upper half of `u64`.
            Self::Float(value)
                if element == ElementType::U64 && (i64::MAX as f64..=u64::MAX as f64).contains(&value) =>
            {
                return Ok(self);
            }
            // The nearest float to the greatest `i64` is one more, and stands for it.
            Self::Float(value) if value.fract() == 0.0 && value.abs() <= i64::MAX as f64 => Dim::constant(value as i64),
            Self::Float(_) => return Err(error!(Invalid, "{self} is not a value of {element}")),
        };
        let (low, high) = element.integer_range();
        let fits = whole.as_constant().is_none_or(|value| (low..=high).contains(&value));
        ensure!(fits, Invalid, "{self} is not a value of {element}");
        Ok(Self::Int(whole))
    }

    /// The expression that an integer is.
    pub(crate) fn dim(self) -> Option<Dim> {
        if let Self::Int(dim) = self { Some(dim) } else { None }
    }

    #[must_use]
    pub(crate) fn map_dims(self, change: impl FnOnce(Dim) -> Dim) -> Self {
        match self {
            Self::Int(dim) => Self::Int(change(dim)),
            Self::Float(_) => self,
        }
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            _ => false,
        }
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Int(dim) => dim.hash(state),
            Self::Float(value) => value.to_bits().hash(state),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(dim) => write!(f, "{dim}"),
            Self::Float(value) if value.is_nan() => f.write_str("nan"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}
