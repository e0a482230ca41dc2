//! ONNX's numbers for element types.

use irc_dialects::ir::ElementType::{self, Bf16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use irc_dialects::{Result, bail};

pub fn element_type(code: i64) -> Result<ElementType> {
    Ok(match code {
        1 => F32,
        2 => U8,
        3 => I8,
        4 => U16,
        5 => I16,
        6 => I32,
        7 => I64,
        9 => Bool,
        10 => F16,
        11 => F64,
        12 => U32,
        13 => U64,
        16 => Bf16,
        8 => bail!(Unsupported, "the element type string is not supported"),
        14 | 15 => bail!(Unsupported, "the element type complex is not supported"),
        17..=20 | 24 => bail!(Unsupported, "the element type float8 is not supported"),
        21 | 22 => bail!(Unsupported, "4-bit integers are supported only as weights and from `QuantizeLinear`"),
        23 => bail!(Unsupported, "the element type float4 is not supported"),
        _ => bail!(Unsupported, "the element type with number {code} is not supported"),
    })
}

/// The type that holds the elements of one of the 4-bit integer types.
pub fn four_bit_type(code: i64) -> Option<ElementType> {
    match code {
        21 => Some(U8),
        22 => Some(I8),
        _ => None,
    }
}
