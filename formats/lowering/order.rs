//! Searching sorted lines, and finding equal elements.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{Reducer, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, bail, tensor};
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

    /// Whether each slice along an axis is the first of a run of equal ones.
    pub fn starts_run(&mut self, x: Value, axis: usize) -> Result<Value> {
        let length = self.size(x, axis);
        let others: Vec<usize> = (0..self.rank(x)).filter(|&other| other != axis).collect();
        let previous = self.pad_axis(x, axis, Dim::ONE, -Dim::ONE, 0)?;
        let differs = self.not_equal(x, previous).and_then(|differs| self.max(differs, &others, false))?;
        let is_first = self.iota(&[length], 0, I64).and_then(|steps| self.equal(steps, 0))?;
        self.or(is_first, differs)
    }

    fn sorting_order(&mut self, vector: Value) -> Result<Value> {
        let size = self.size(vector, 0);
        self.argsort(vector, 0, false, size)
    }

    /// The distinct slices along an axis, sorted or in order of appearance; where each first appears; which of them
    /// each slice of `x` is; and how often each appears.
    pub fn unique_slices(&mut self, x: Value, axis: usize, is_sorted: bool) -> Result<[Value; 4]> {
        /// Slices are sorted by one stable pass for each of their elements.
        const MAX_SLICE: i64 = 256;
        let (size, rank) = (self.size(x, axis), self.rank(x));
        let rows = self.move_axis(x, axis, 0).and_then(|rows| self.merge(rows, 1..rank))?;
        let Some(width) = self.size(rows, 1).as_constant().filter(|width| *width <= MAX_SLICE) else {
            bail!(Unsupported, "its slices must have a constant size of at most {MAX_SLICE} elements");
        };
        let mut order = self.iota(&[size], 0, I64)?;
        for column in (0..width).rev() {
            let keys = self.pick(rows, 1, column).and_then(|keys| self.gather(keys, order, 0))?;
            order = self.sorting_order(keys).and_then(|step| self.gather(order, step, 0))?;
        }

        let sorted = self.gather(rows, order, 0)?;
        let is_new = self.starts_run(sorted, 0)?;
        let mut firsts = self.true_positions(is_new).and_then(|starts| self.gather(order, starts, 0))?;
        let news = self.cast(is_new, I64)?;
        let groups = self.cumsum(news, 0).and_then(|count| self.sub(count, 1))?;
        let mut groups = self.sorting_order(order).and_then(|places| self.gather(groups, places, 0))?;
        if !is_sorted {
            let appearance = self.sorting_order(firsts)?;
            firsts = self.gather(firsts, appearance, 0)?;
            groups = self.sorting_order(appearance).and_then(|ranks| self.gather(ranks, groups, 0))?;
        }
        let (zeros, ones) = (self.full_like(firsts, 0)?, self.full(&[size], 1, I64)?);
        let counts = self.scatter(&tensor::SCATTER, [zeros, groups, ones], 0, Some(Reducer::Sum))?;
        Ok([self.gather(x, firsts, axis)?, firsts, groups, counts])
    }
}
