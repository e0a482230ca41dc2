//! Softmax and its relatives. All subtract the greatest logit first, so that no exponential overflows.

use super::LOG1P;
use super::composite::{applied, conformed, of_float, only, widely};
use super::reduce::with_kept_dims;
use crate::ir::{Backward, Builder, Call, ElementType, OpDef, Value};
use crate::{Result, ensure};

pub static SOFTMAX: OpDef = OpDef::composite("softmax", 1, &["axis"], |b, call| {
    let axis = call.attrs.axis(b.rank(call.operands[0]), Some(-1))?;
    of_float(b, call, |b, x| {
        let shifted = below_peak(b, x, axis)?;
        let weights = b.exp(shifted)?;
        let total = b.sum(weights, &[axis], true)?;
        b.div(weights, total)
    })
})
.with_gradient(|b, back| softmax_gradient(b, back).map(Some));

pub static LOG_SOFTMAX: OpDef = OpDef::composite("log_softmax", 1, &["axis", "precise"], |b, call| {
    let axis = call.attrs.axis(b.rank(call.operands[0]), Some(-1))?;
    of_float(b, call, |b, x| {
        let shifted = below_peak(b, x, axis)?;
        let total = match call.attrs.flag("precise")? {
            true => precise_log_of_total(b, shifted, axis)?,
            false => log_of_total(b, shifted, &[axis], true)?,
        };
        b.sub(shifted, total)
    })
})
.with_gradient(|b, back| log_softmax_gradient(b, back).map(Some));

pub static LOG_SUM_EXP: OpDef = OpDef::composite("log_sum_exp", 1, &["axes", "keepdims"], |b, call| {
    of_float(b, call, |b, x| log_sum_exp(b, x, call))
})
.with_gradient(|b, back| log_sum_exp_gradient(b, back).map(Some));

pub static CROSS_ENTROPY: OpDef = OpDef::composite("cross_entropy", 2, &[], |b, call| only(cross_entropy(b, call)))
    .with_odd_operand(1, ElementType::I64)
    .with_gradient(|b, back| cross_entropy_gradient(b, back).map(Some));

fn below_peak(b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
    let peak = b.max(x, &[axis], true)?;
    b.sub(x, peak)
}

fn log_of_total(b: &mut Builder, shifted: Value, axes: &[usize], keepdims: bool) -> Result<Value> {
    let weights = b.exp(shifted)?;
    let total = b.sum(weights, axes, keepdims)?;
    b.log(total)
}

/// Leaves the greatest term, 1, out of the sum, so that a log-probability near 0 keeps its digits.
fn precise_log_of_total(b: &mut Builder, shifted: Value, axis: usize) -> Result<Value> {
    let (is_peak, weights) = (b.equal(shifted, 0)?, b.exp(shifted)?);
    let lesser = b.select(is_peak, 0, weights)?;
    let lesser = b.sum(lesser, &[axis], true)?;
    let peaks = b.cast(is_peak, b.element(shifted))?;
    let peaks = b.sum(peaks, &[axis], true)?;
    let ties = b.sub(peaks, 1)?;
    let rest = b.add(ties, lesser)?;
    applied(b, &LOG1P, rest)
}

/// A row whose logits are all `-inf` gives NaN, which masked attention replaces afterwards. Such a row counts as
/// zeros here, so that it adds nothing to the gradients that it shares with other rows.
fn softmax_gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    let axis = back.attrs.axis(b.rank(back.result), Some(-1))?;
    widely(b, &[back.result, back.cotangent], |b, wide| {
        let (y, g) = (wide[0], wide[1]);
        let is_number = b.equal(y, y)?;
        let y = b.select(is_number, y, 0)?;
        let weighted = b.mul(g, y)?;
        let expected = b.sum(weighted, &[axis], true)?;
        let excess = b.sub(g, expected)?;
        b.mul(y, excess)
    })
}

fn log_softmax_gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    let axis = back.attrs.axis(b.rank(back.result), Some(-1))?;
    widely(b, &[back.result, back.cotangent], |b, wide| {
        let (y, g) = (wide[0], wide[1]);
        let (weights, total) = (b.exp(y)?, b.sum(g, &[axis], true)?);
        let share = b.mul(weights, total)?;
        b.sub(g, share)
    })
}

/// The greatest element over `axes`, or 0 where that is infinite and so must not be subtracted from itself.
fn finite_peak(b: &mut Builder, x: Value, axes: &[usize]) -> Result<Value> {
    let peak = b.max(x, axes, true)?;
    let magnitude = b.abs(peak)?;
    let is_finite = b.less(magnitude, f64::INFINITY)?;
    b.select(is_finite, peak, 0)
}

fn log_sum_exp(b: &mut Builder, x: Value, call: &Call<'_>) -> Result<Value> {
    let axes = call.attrs.axes("axes", b.rank(x))?;
    let peak = finite_peak(b, x, &axes)?;
    let shifted = b.sub(x, peak)?;
    let log = log_of_total(b, shifted, &axes, call.attrs.flag("keepdims")?)?;
    let peak = b.reshape(peak, &b.shape(log))?;
    b.add(log, peak)
}

/// The softmax is worked out anew: `exp(x - result)` would magnify the rounding of a large result.
fn log_sum_exp_gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    let axes = back.attrs.axes("axes", b.rank(back.operands[0]))?;
    let cotangent = with_kept_dims(b, back, back.cotangent)?;
    widely(b, &[back.operands[0], cotangent], |b, wide| {
        let (x, g) = (wide[0], wide[1]);
        let peak = finite_peak(b, x, &axes)?;
        let shifted = b.sub(x, peak)?;
        let weights = b.exp(shifted)?;
        let total = b.sum(weights, &axes, true)?;
        // The peak alone weighs 1, so this changes only the total of a row that is all `-inf`.
        let total = b.maximum(total, 1)?;
        let share = b.div(g, total)?;
        b.mul(weights, share)
    })
}

fn cross_entropy(b: &mut Builder, call: &Call<'_>) -> Result<Value> {
    let hit = one_hot(b, call.operands[0], call.operands[1])?;
    widely(b, &call.operands[..1], |b, logits| {
        let axis = b.rank(logits[0]) - 1;
        let shifted = below_peak(b, logits[0], axis)?;
        let total = log_of_total(b, shifted, &[axis], false)?;
        let masked = b.select(hit, shifted, 0)?;
        let chosen = b.sum(masked, &[axis], false)?;
        b.sub(total, chosen)
    })
}

fn cross_entropy_gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    let hit = one_hot(b, back.operands[0], back.operands[1])?;
    widely(b, &[back.operands[0], back.cotangent], |b, wide| {
        let (logits, axis) = (wide[0], b.rank(wide[1]));
        let (predicted, wanted) = (b.softmax(logits, axis)?, b.cast(hit, b.element(logits))?);
        let g = b.unsqueeze(wide[1], &[axis])?;
        let miss = b.sub(predicted, wanted)?;
        b.mul(miss, g)
    })
}

/// True at each label's logit. A mask, unlike a gather, needs nothing from other ranks when the classes are split.
fn one_hot(b: &mut Builder, logits: Value, labels: Value) -> Result<Value> {
    let shape = b.shape(logits);
    ensure!(!shape.is_empty(), Invalid, "the logits must have at least one dim");
    let (axis, classes) = (shape.len() - 1, &shape[shape.len() - 1..]);
    let (labels, valid) = (conformed(b, labels, &shape[..axis], "the labels")?, b.iota(classes, 0, ElementType::I64)?);
    // Looking a label up among the classes checks its range, and counts a negative one from the end.
    let labels = b.gather(valid, labels, 0)?;
    let labels = b.unsqueeze(labels, &[axis])?;
    let class = b.iota(&shape, axis, ElementType::I64)?;
    b.equal(class, labels)
}
