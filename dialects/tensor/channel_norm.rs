//! `batch_norm` and `group_norm` of `[N, C, ...]`, with a scale and a bias for each channel.
//!
//! The parameters may be of any float type: models in 16 bits often keep them in f32.

use super::composite::{conformed, only, require_before_reshape, widely};
use crate::ir::{Builder, Call, OpDef, Scalar, Value};
use crate::shape::Dim;
use crate::{Result, ensure};

pub static BATCH_NORM: OpDef = OpDef::composite("batch_norm", 5, &["eps"], |b, call| only(batch_norm(b, call)));

pub static GROUP_NORM: OpDef =
    OpDef::composite("group_norm", 3, &["groups", "eps"], |b, call| only(group_norm(b, call)));

fn eps(call: &Call<'_>) -> Result<Scalar> {
    call.attrs.scalar("eps", Some(1e-5.into()))
}

fn channels(b: &Builder, x: Value) -> Result<Dim> {
    ensure!(b.rank(x) >= 2, Invalid, "the input must have at least 2 dims, not {}", b.rank(x));
    Ok(b.ty(x).shape[1])
}

/// A vector with one element for each channel of `x`, ready to be combined with it.
fn per_channel(b: &mut Builder, vector: Value, x: Value, what: &str) -> Result<Value> {
    ensure!(b.element(vector).is_float(), Invalid, "{what} must be floats, not {}", b.element(vector));
    let mut shape = vec![channels(b, x)?];
    let vector = conformed(b, vector, &shape, what)?;
    let vector = b.cast(vector, b.element(x))?;
    shape.resize(b.rank(x) - 1, Dim::ONE);
    b.reshape(vector, &shape)
}

fn inverse_deviation(b: &mut Builder, variance: Value, eps: Scalar) -> Result<Value> {
    let sum = b.add(variance, eps)?;
    b.rsqrt(sum)
}

fn batch_norm(b: &mut Builder, call: &Call<'_>) -> Result<Value> {
    widely(b, &call.operands[..1], |b, wide| {
        let x = wide[0];
        let mean = per_channel(b, call.operands[3], x, "the mean")?;
        let variance = per_channel(b, call.operands[4], x, "the variance")?;
        let scale = per_channel(b, call.operands[1], x, "the scale")?;
        let inverse = inverse_deviation(b, variance, eps(call)?)?;
        let (centred, factor) = (b.sub(x, mean)?, b.mul(scale, inverse)?);
        let scaled = b.mul(centred, factor)?;
        let bias = per_channel(b, call.operands[2], x, "the bias")?;
        b.add(scaled, bias)
    })
}

/// `x` as `[N, groups, C / groups, ...]`, or as it is where each channel is a group.
fn in_groups(b: &mut Builder, x: Value, groups: Dim) -> Result<Value> {
    let (shape, channels) = (b.shape(x), channels(b, x)?);
    if groups == channels {
        return Ok(x);
    }
    ensure!(groups.as_constant().is_none_or(|groups| groups >= 1), Invalid, "`groups` must be 1 or more");
    let even = channels.modulo(groups).as_constant().is_none_or(|rest| rest == 0);
    ensure!(even, Invalid, "{channels} channels do not make {groups} groups");
    let width = channels.floor_div(groups);
    require_before_reshape(b, x, 1, groups * width)?;
    b.reshape(x, &[&[shape[0], groups, width], &shape[2..]].concat())
}

fn group_norm(b: &mut Builder, call: &Call<'_>) -> Result<Value> {
    widely(b, &call.operands[..1], |b, wide| {
        let x = wide[0];
        let grouped = in_groups(b, x, call.attrs.dim("groups", None)?)?;
        let axes: Vec<usize> = (2..b.rank(grouped)).collect();
        let mean = b.mean(grouped, &axes, true)?;
        let centred = b.sub(grouped, mean)?;
        let square = b.mul(centred, centred)?;
        let variance = b.mean(square, &axes, true)?;
        let inverse = inverse_deviation(b, variance, eps(call)?)?;
        let normal = b.mul(centred, inverse)?;
        let (normal, scale) = (b.reshape(normal, &b.shape(x))?, per_channel(b, call.operands[1], x, "the scale")?);
        let scaled = b.mul(normal, scale)?;
        let bias = per_channel(b, call.operands[2], x, "the bias")?;
        b.add(scaled, bias)
    })
}
