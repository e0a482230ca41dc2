//! Normalisations and the reductions behind them.

use irc_dialects::ir::{Attrs, Scalar, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, tensor};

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
    pub fn batch_norm(&mut self, x: Value, parameters: [Value; 4], eps: f64) -> Result<Value> {
        let operands = self.with_vectors(x, &parameters)?;
        self.emit_one(&tensor::BATCH_NORM, &operands, attrs![eps = eps])
    }

    /// Normalises each of `groups` groups of channels of each sample, then scales and shifts each channel.
    pub fn group_norm(&mut self, x: Value, groups: Dim, scale: Value, bias: Value, eps: f64) -> Result<Value> {
        let operands = self.with_vectors(x, &[scale, bias])?;
        self.emit_one(&tensor::GROUP_NORM, &operands, attrs![groups = groups, eps = eps])
    }

    /// `x`, and then each parameter as a vector.
    fn with_vectors(&mut self, x: Value, parameters: &[Value]) -> Result<Vec<Value>> {
        let mut operands = vec![x];
        for &parameter in parameters {
            operands.push(self.flatten(parameter)?);
        }
        Ok(operands)
    }

    /// The `p`-norm of floats over some axes.
    pub fn p_norm(&mut self, x: Value, p: impl Into<Scalar>, axes: &[usize], keepdims: bool) -> Result<Value> {
        self.emit_one(&tensor::P_NORM, &[x], over(axes, keepdims).with("p", p.into()))
    }

    /// A log-softmax in which a log-probability near 0 keeps its digits.
    pub fn precise_log_softmax(&mut self, x: Value, axis: usize) -> Result<Value> {
        self.emit_one(&tensor::LOG_SOFTMAX, &[x], attrs![axis = axis, precise = true])
    }

    pub fn log_sum_exp(&mut self, x: Value, axes: &[usize], keepdims: bool) -> Result<Value> {
        self.emit_one(&tensor::LOG_SUM_EXP, &[x], over(axes, keepdims))
    }

    /// The maximum of a pool: the first of equal elements gets the whole gradient.
    pub fn first_max(&mut self, x: Value, axes: &[usize], keepdims: bool) -> Result<Value> {
        self.emit_one(&tensor::FIRST_MAX, &[x], over(axes, keepdims))
    }
}

fn over(axes: &[usize], keepdims: bool) -> Attrs {
    if keepdims { attrs![axes = axes, keepdims = true] } else { attrs![axes = axes] }
}
