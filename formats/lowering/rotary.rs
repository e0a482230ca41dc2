//! Rotary position embeddings.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, Value};
use irc_dialects::shape::Dim;

use crate::import::emitter::Emitter;

impl Emitter {
    /// Turns pairs among the first `rotated` elements of the last of four dims. A pair is two neighbours if
    /// `interleaved`, and else one element of each half. The angles broadcast to one element of each pair.
    pub fn rotary(&mut self, x: Value, [cos, sin]: [Value; 2], rotated: Dim, interleaved: bool) -> Result<Value> {
        let ([_, _, _, width], half) = (self.exactly(x)?, rotated.floor_div(2));
        let (pair_axis, pairs) = if interleaved { (4, [half, 2.into()]) } else { (3, [2.into(), half]) };
        let head = if rotated == width { x } else { self.slice(x, 3, 0, rotated)? };
        let pairs = self.regroup(head, 3..4, &pairs)?;
        let (real, imaginary) = (self.pick(pairs, pair_axis, 0)?, self.pick(pairs, pair_axis, 1)?);
        let mut part = |op: BinaryOp, first: Value, second: Value| {
            self.all_wide([real, imaginary, first, second], |b, [real, imaginary, first, second]| {
                let (first, second) = (b.mul(real, first)?, b.mul(imaginary, second)?);
                b.binary(op, first, second)
            })
        };
        let parts = [part(BinaryOp::Sub, cos, sin)?, part(BinaryOp::Add, sin, cos)?];
        let y = self.stack(&parts, pair_axis).and_then(|y| self.merge(y, 3..5))?;
        if rotated == width {
            return Ok(y);
        }
        self.slice(x, 3, rotated, width).and_then(|tail| self.concat(&[y, tail], 3))
    }
}
