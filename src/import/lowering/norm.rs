//! Normalisations and the reductions behind them.

use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure};

use super::span;
use crate::import::emitter::Emitter;

impl Emitter {
    /// The mean and the biased variance over some axes, which are kept with size 1.
    pub fn moments(&mut self, x: Value, axes: &[usize]) -> Result<(Value, Value)> {
        let mean = self.mean(x, axes, true)?;
        let centred = self.sub(x, mean)?;
        let square = self.square(centred)?;
        Ok((mean, self.mean(square, axes, true)?))
    }

    /// `1 / sqrt(variance + eps)`.
    pub fn inverse_deviation(&mut self, variance: Value, eps: f64) -> Result<Value> {
        let sum = self.add(variance, eps)?;
        self.rsqrt(sum)
    }

    /// Batch normalisation with given statistics. The other operands have one element for each channel.
    pub fn batch_norm(&mut self, x: Value, [scale, bias, mean, variance]: [Value; 4], eps: f64) -> Result<Value> {
        self.wide(x, |b, x| {
            let (mean, variance) = (b.per_channel(mean, x)?, b.per_channel(variance, x)?);
            let (scale, inverse) = (b.per_channel(scale, x)?, b.inverse_deviation(variance, eps)?);
            let (centred, factor) = (b.sub(x, mean)?, b.mul(scale, inverse)?);
            let scaled = b.mul(centred, factor)?;
            b.add_per_channel(scaled, Some(bias))
        })
    }

    /// Normalises each of `groups` groups of channels of each sample, then scales and shifts each channel.
    pub fn group_norm(&mut self, x: Value, groups: Dim, scale: Value, bias: Value, eps: f64) -> Result<Value> {
        let (rank, shape) = (self.rank_from(x, 2)?, self.shape(x));
        ensure!(groups != Dim::ZERO, Invalid, "there are no groups of channels");
        self.wide(x, |b, x| {
            let grouped =
                if groups == shape[1] { x } else { b.regroup(x, 1..2, &[groups, shape[1].floor_div(groups)])? };
            let (mean, variance) = b.moments(grouped, &span(2..rank + usize::from(grouped != x)))?;
            let (centred, inverse) = (b.sub(grouped, mean)?, b.inverse_deviation(variance, eps)?);
            let normal = b.mul(centred, inverse)?;
            let (normal, scale) = (b.reshape(normal, &shape)?, b.per_channel(scale, x)?);
            let scaled = b.mul(normal, scale)?;
            b.add_per_channel(scaled, Some(bias))
        })
    }

    /// The `p`-norm over some axes.
    pub fn p_norm(&mut self, x: Value, p: i64, axes: &[usize], keepdims: bool) -> Result<Value> {
        ensure!(p >= 1, Invalid, "`p` cannot be {p}");
        let powers = match p {
            1 => self.abs(x)?,
            2 => self.square(x)?,
            _ => self.abs(x).and_then(|magnitude| self.pow(magnitude, p))?,
        };
        let sum = self.sum(powers, axes, keepdims)?;
        match p {
            1 => Ok(sum),
            2 => self.sqrt(sum),
            _ => self.pow(sum, 1.0 / p as f64),
        }
    }

    /// Leaves the greatest term, 1, out of the sum, so that a log-probability near 0 keeps its digits.
    pub fn precise_log_softmax(&mut self, x: Value, axis: usize) -> Result<Value> {
        self.wide(x, |b, x| {
            let shifted = b.max(x, &[axis], true).and_then(|peak| b.sub(x, peak))?;
            let (is_peak, exp) = (b.equal(shifted, 0)?, b.exp(shifted)?);
            let lesser = b.select(is_peak, 0, exp).and_then(|lesser| b.sum(lesser, &[axis], true))?;
            let peaks = b.cast_like(is_peak, x).and_then(|peaks| b.sum(peaks, &[axis], true))?;
            let rest = b.sub(peaks, 1).and_then(|ties| b.add(ties, lesser))?;
            b.log1p(rest).and_then(|log| b.sub(shifted, log))
        })
    }

    pub fn log_sum_exp(&mut self, x: Value, axes: &[usize], keepdims: bool) -> Result<Value> {
        // An infinite maximum must not be subtracted from itself.
        let peak = self.max(x, axes, true)?;
        let magnitude = self.abs(peak)?;
        let is_finite = self.less(magnitude, f64::INFINITY)?;
        let shift = self.select(is_finite, peak, 0)?;
        let shifted = self.sub(x, shift)?;
        let exp = self.exp(shifted)?;
        let sum = self.sum(exp, axes, keepdims)?;
        let (log, shape) = (self.log(sum)?, self.shape(sum));
        let shift = self.reshape(shift, &shape)?;
        self.add(log, shift)
    }
}
