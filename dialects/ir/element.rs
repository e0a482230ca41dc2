//! Element types. Other code asks for a type's properties, so that a new one starts as a row of the table here.

use std::fmt;

/// How the bits of an element are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Float,
    Signed,
    Unsigned,
    Bool,
}

macro_rules! element_types {
    ($($(#[$doc:meta])* $variant:ident: $name:literal, $encoding:ident, $bytes:literal;)+) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub enum ElementType {
            $($(#[$doc])* $variant,)+
        }

        impl ElementType {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name that the text format uses.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// The size of one element.
            pub fn bytes(self) -> usize {
                match self {
                    $(Self::$variant => $bytes,)+
                }
            }

            pub(crate) fn encoding(self) -> Encoding {
                match self {
                    $(Self::$variant => Encoding::$encoding,)+
                }
            }
        }
    };
}

element_types! {
    F64: "f64", Float, 8;
    F32: "f32", Float, 4;
    F16: "f16", Float, 2;
    Bf16: "bf16", Float, 2;
    I64: "i64", Signed, 8;
    I32: "i32", Signed, 4;
    I16: "i16", Signed, 2;
    I8: "i8", Signed, 1;
    U8: "u8", Unsigned, 1;
    /// One byte, 0 or 1.
    Bool: "bool", Bool, 1;
    U16: "u16", Unsigned, 2;
    U32: "u32", Unsigned, 4;
    U64: "u64", Unsigned, 8;
}

impl ElementType {
    /// The type with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|element| element.name() == name)
    }

    /// Whether this is a floating-point type.
    pub fn is_float(self) -> bool {
        self.encoding() == Encoding::Float
    }

    /// Whether this is an integer type, which `bool` is not.
    pub fn is_integer(self) -> bool {
        matches!(self.encoding(), Encoding::Signed | Encoding::Unsigned)
    }

    /// Whether no value is negative, as in `bool` and the unsigned integers.
    pub fn is_unsigned(self) -> bool {
        matches!(self.encoding(), Encoding::Unsigned | Encoding::Bool)
    }

    /// The least and the greatest value of an integer type or `bool`. A float is given those of `i64`.
    pub(crate) fn limits(self) -> (i128, i128) {
        let bits = 8 * self.bytes();
        match self.encoding() {
            Encoding::Float => Self::I64.limits(),
            Encoding::Signed => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
            Encoding::Unsigned => (0, (1 << bits) - 1),
            Encoding::Bool => (0, 1),
        }
    }

    /// The part of [`Self::limits`] that an `i64`, and so a [`Dim`](crate::shape::Dim), can hold.
    pub(crate) fn integer_range(self) -> (i64, i64) {
        let (low, high) = self.limits();
        (low as i64, i64::try_from(high).unwrap_or(i64::MAX))
    }

    /// The type in which sums of this type are carried: f32 for the 16-bit floats.
    pub(crate) fn accumulator(self) -> Self {
        if self.is_float() && self.bytes() < 4 { Self::F32 } else { self }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
