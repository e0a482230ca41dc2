//! Running sums, products and extremes along an axis.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{BinaryOp, Scalar, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, tensor};
use smallvec::smallvec;

use crate::import::emitter::Emitter;

/// Combines each element with those before it along an axis.
pub type Accumulate = fn(&mut Emitter, Value, usize) -> Result<Value>;

/// Which elements go into each result of an [`Accumulate`].
#[derive(Clone, Copy)]
pub struct Prefix {
    /// Whether it starts at the end of the axis.
    pub is_reversed: bool,
    /// Whether it leaves out the element at its own position.
    pub is_exclusive: bool,
}

impl Emitter {
    pub fn cumsum(&mut self, x: Value, axis: usize) -> Result<Value> {
        self.emit_one(&tensor::CUMSUM, &[x], attrs![axis = axis])
    }

    pub fn cumprod(&mut self, x: Value, axis: usize) -> Result<Value> {
        self.emit_one(&tensor::CUMPROD, &[x], attrs![axis = axis])
    }

    /// `accumulate` over other prefixes than its own. The `identity` is its result for no elements.
    pub fn over_prefixes(
        &mut self,
        mut x: Value,
        axis: usize,
        prefix: Prefix,
        identity: impl Into<Scalar>,
        accumulate: Accumulate,
    ) -> Result<Value> {
        if prefix.is_reversed {
            x = self.flip(x, axis)?;
        }
        if prefix.is_exclusive {
            x = self.pad_axis(x, axis, Dim::ONE, -Dim::ONE, identity)?;
        }
        let accumulated = accumulate(self, x, axis)?;
        if prefix.is_reversed { self.flip(accumulated, axis) } else { Ok(accumulated) }
    }

    /// The running combination along an axis, by a loop, which has no gradient.
    pub fn prefixes(
        &mut self,
        x: Value,
        axis: usize,
        identity: f64,
        combine: fn(&mut Self, Value, Value) -> Result<Value>,
    ) -> Result<Value> {
        self.wide(x, |b, x| {
            let (mut shape, element) = (b.shape(x), b.element(x));
            let length = shape.remove(axis);
            let start = b.full(&shape, identity, element)?;
            let (_, stacked) = b.scan(length, &[start], |b, step, carried| {
                let next = b.gather(x, step, axis)?;
                let all = combine(b, carried[0], next)?;
                Ok((smallvec![all], smallvec![all]))
            })?;
            b.move_axis(stacked[0], 0, axis)
        })
    }

    pub fn log_cum_sum_exp(&mut self, x: Value, axis: usize) -> Result<Value> {
        self.prefixes(x, axis, f64::NEG_INFINITY, |b, all, next| {
            let both = b.stack(&[all, next], 0)?;
            b.log_sum_exp(both, &[0], false)
        })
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
