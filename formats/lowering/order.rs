//! Searching sorted lines, and following the extreme along a line.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{BinaryOp, Value};
use smallvec::smallvec;

use crate::import::emitter::Emitter;

impl Emitter {
    /// How many elements of a sorted line are below each value, or `or_equal` to it, by bisection. The last dim of `lines`
    /// is one line for all values, or one for each line of theirs.
    pub fn count_below(&mut self, lines: Value, values: Value, or_equal: bool) -> Result<Value> {
        let (last, shape) = (self.rank_from(lines, 1)? - 1, self.shape(values));
        let (length, values) = (self.size(lines, last), self.cast_like(values, lines)?);
        let start = [self.scalar(length, I64)?, self.full(&shape, 0, I64)?, self.full(&shape, length, I64)?];
        let starts = self.greater(start[0], 0)?;
        let end = self.repeat(starts, &start, |b, carried| {
            let (widest, low, high) = (b.div(carried[0], 2)?, carried[1], carried[2]);
            let middle =
                b.add(low, high).and_then(|sum| b.div(sum, 2)).and_then(|middle| b.minimum(middle, length - 1))?;
            let met = if last == 0 { b.gather(lines, middle, 0)? } else { b.gather_elements(lines, middle, last)? };
            let is_beyond = if or_equal { b.greater(met, values)? } else { b.greater_equal(met, values)? };
            let next = b.add(middle, 1)?;
            let (low, high) = (b.select(is_beyond, low, next)?, b.select(is_beyond, middle, high)?);
            Ok(smallvec![b.greater(widest, 0)?, widest, low, high])
        })?;
        Ok(end[1])
    }

    /// The position of the extreme so far. The last of equals wins, and a NaN stays.
    pub fn running_extreme_positions(&mut self, x: Value, axis: usize, beats: BinaryOp) -> Result<Value> {
        let (mut shape, element) = (self.shape(x), self.element(x));
        let length = shape.remove(axis);
        let start = [self.full(&shape, 0, element)?, self.full(&shape, 0, I64)?];
        let (_, stacked) = self.scan(length, &start, |b, step, best| {
            let next = b.gather(x, step, axis)?;
            let (is_first, is_nan, is_better) = (b.equal(step, 0)?, b.is_nan(next)?, b.binary(beats, next, best[0])?);
            let wins = b.or(is_nan, is_better).and_then(|wins| b.or(wins, is_first))?;
            let (extreme, position) = (b.select(wins, next, best[0])?, b.select(wins, step, best[1])?);
            Ok((smallvec![extreme, position], smallvec![position]))
        })?;
        self.move_axis(stacked[0], 0, axis)
    }
}
