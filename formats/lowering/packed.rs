//! Codes of 2 and 4 bits, which lie several to a byte with the first in the lowest bits.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{F32, I8, U8};
use irc_dialects::ir::{Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::tensor::{DEQUANTIZE_NIBBLES, MIDDLE_CODE};
use irc_dialects::{Result, attrs};

use super::quantised::{Codes, Quantised};
use crate::import::emitter::Emitter;

impl Emitter {
    /// The first `count` codes along the last dim of some bytes, one to a `u8`.
    pub fn unpacked(&mut self, bytes: Value, bits: i64, count: Dim) -> Result<Value> {
        let last = self.rank_from(bytes, 1)? - 1;
        let mut codes = bytes;
        if bits < 8 {
            let shifts = self.iota(&[(8 / bits).into()], 0, U8).and_then(|numbers| self.mul(numbers, bits))?;
            let lowered = self.unsqueeze(bytes, &[last + 1]).and_then(|bytes| self.shift_right(bytes, shifts))?;
            codes = self.and(lowered, (1 << bits) - 1).and_then(|codes| self.merge(codes, last..last + 2))?;
        }
        self.narrow(codes, last, Dim::ZERO, count)
    }

    /// Four-bit codes in two's complement, as `i8`.
    pub fn signed_nibbles(&mut self, codes: Value) -> Result<Value> {
        let from_lowest = self.xor(codes, MIDDLE_CODE).and_then(|codes| self.cast(codes, I8))?;
        self.sub(from_lowest, MIDDLE_CODE)
    }

    /// Codes from 0 to 15, two to a byte along their last dim, whose size is even.
    pub fn packed_nibbles(&mut self, codes: Value) -> Result<Value> {
        let last = self.rank(codes) - 1;
        let pairs = self.regroup(codes, last..last + 1, &[self.size(codes, last).floor_div(2), 2.into()])?;
        let pairs = self.cast(pairs, U8)?;
        let (low, high) =
            (self.narrow(pairs, last + 1, Dim::ZERO, Dim::ONE)?, self.narrow(pairs, last + 1, Dim::ONE, Dim::ONE)?);
        let bytes = self.shift_left(high, 4).and_then(|high| self.or(low, high))?;
        self.merge(bytes, last..last + 2)
    }

    /// The `f32` of `[..., blocks, bytes of a block]`, with the blocks joined. Each block has a scale and a zero point,
    /// which by default is the middle code.
    pub fn dequantised_blocks(
        &mut self,
        bytes: Value,
        bits: i64,
        scales: Value,
        zeros: Option<Value>,
    ) -> Result<Value> {
        let last = self.rank_from(bytes, 2)? - 1;
        let (scales, zeros) = (self.cast(scales, F32)?, zeros.map(|zeros| self.cast(zeros, F32)).transpose()?);
        let blocks = if bits == 4 {
            let operands: Values = [bytes, scales].into_iter().chain(zeros).collect();
            self.emit_one(&DEQUANTIZE_NIBBLES, &operands, attrs![])?
        } else {
            let codes = self.unpacked(bytes, bits, self.size(bytes, last) * (8 / bits))?;
            let zeros = zeros.map(|zeros| self.unsqueeze(zeros, &[last])).transpose()?;
            let zeros = zeros.map_or_else(|| self.scalar(1 << (bits - 1), F32), Ok)?;
            let scale = self.unsqueeze(scales, &[last])?;
            self.dequantised(Quantised { codes: Codes { value: codes, zero: Some(zeros) }, scale })?
        };
        self.merge(blocks, last - 1..last + 1)
    }
}
