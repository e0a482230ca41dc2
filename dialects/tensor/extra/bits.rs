//! Elements as their bits, which lets one loop serve every element type with no wide copy of the array.

use std::ops::Range;

use half::{bf16, f16};

use crate::interp::Tensor;
use crate::ir::ElementType;

pub struct Bits<'a> {
    bytes: &'a [u8],
    width: usize,
    /// The highest bit.
    sign: u64,
    is_signed: bool,
    /// None for integers.
    infinity: Option<u64>,
}

impl<'a> Bits<'a> {
    pub fn of(x: &'a Tensor) -> Self {
        let (element, width) = (x.element(), x.element().bytes());
        let infinity = element.is_float().then(|| match element {
            ElementType::F16 => f16::INFINITY.to_bits().into(),
            ElementType::Bf16 => bf16::INFINITY.to_bits().into(),
            ElementType::F32 => f32::INFINITY.to_bits().into(),
            _ => f64::INFINITY.to_bits(),
        });
        let is_signed = element.is_integer() && element.limits().0 < 0;
        Bits { bytes: x.bytes(), width, sign: 1 << (8 * width - 1), is_signed, infinity }
    }

    #[inline]
    fn at(&self, position: usize) -> u64 {
        let bytes = &self.bytes[position * self.width..][..self.width];
        match *bytes {
            [a] => a.into(),
            [a, b] => u16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            _ => u64::from_le_bytes(bytes.try_into().expect("an element has 1, 2, 4 or 8 bytes")),
        }
    }

    pub fn is_zero(&self, position: usize) -> bool {
        let ignored = if self.infinity.is_some() { self.sign } else { 0 };
        self.at(position) & !ignored == 0
    }

    /// A bit for each of up to 32 elements, which is clear only if that one is not above the one at `bound`, or not
    /// below it unless `upwards`.
    pub fn passing(&self, range: Range<usize>, bound: usize, upwards: bool) -> u32 {
        if self.infinity != Some(f32::INFINITY.to_bits().into()) {
            return u32::MAX;
        }
        let (floats, sign) = (self.bytes.as_chunks().0, if upwards { 1.0 } else { -1.0 });
        let Ok(run) = <&[[u8; 4]; 32]>::try_from(&floats[range]) else { return u32::MAX };
        let bound = sign * f32::from_le_bytes(floats[bound]);
        let flag = |at: usize| u32::from(sign * f32::from_le_bytes(run[at]) <= bound) << at;
        !(0..run.len()).map(flag).fold(0, |flags, flag| flags | flag)
    }

    /// The greatest of [`Self::ordinal`].
    pub fn highest_ordinal(&self) -> u64 {
        self.sign | (self.sign - 1)
    }

    /// A number that is ordered as the elements are. The two zeros are equal, and so are all NaNs, which come last.
    #[inline]
    pub fn ordinal(&self, position: usize) -> u64 {
        let bits = self.at(position);
        let Some(infinity) = self.infinity else { return if self.is_signed { bits ^ self.sign } else { bits } };
        // Signs are too random for a branch.
        let (magnitude, minus) = (bits & !self.sign, u64::from(bits & self.sign != 0).wrapping_neg());
        if magnitude > infinity {
            self.highest_ordinal()
        } else {
            self.sign.wrapping_add((magnitude ^ minus).wrapping_sub(minus))
        }
    }
}
