//! Softmax and its relatives. All subtract the greatest logit first, so that no exponential overflows.

use super::composite::{conformed, only, widely};
use crate::ir::{Builder, ElementType, OpDef, Value};
use crate::{Result, ensure};

pub static SOFTMAX: OpDef = OpDef::composite("softmax", 1, &["axis"], |b, call| {
    let axis = call.attrs.axis(b.rank(call.operands[0]), Some(-1))?;
    only(widely(b, call.operands, |b, x| {
        let weights = below_peak(b, x[0], axis).and_then(|shifted| b.exp(shifted))?;
        b.sum(weights, &[axis], true).and_then(|total| b.div(weights, total))
    }))
})
.with_gradient(|b, back| {
    let axis = back.attrs.axis(b.rank(back.result), Some(-1))?;
    let gradient = widely(b, &[back.result, back.cotangent], |b, v| {
        let expected = b.mul(v[1], v[0]).and_then(|weighted| b.sum(weighted, &[axis], true))?;
        b.sub(v[1], expected).and_then(|excess| b.mul(v[0], excess))
    });
    gradient.map(Some)
});

pub static LOG_SOFTMAX: OpDef = OpDef::composite("log_softmax", 1, &["axis"], |b, call| {
    let axis = call.attrs.axis(b.rank(call.operands[0]), Some(-1))?;
    only(widely(b, call.operands, |b, x| {
        let shifted = below_peak(b, x[0], axis)?;
        log_sum_exp(b, shifted, axis, true).and_then(|total| b.sub(shifted, total))
    }))
})
.with_gradient(|b, back| {
    let axis = back.attrs.axis(b.rank(back.result), Some(-1))?;
    let gradient = widely(b, &[back.result, back.cotangent], |b, v| {
        let (weights, total) = (b.exp(v[0])?, b.sum(v[1], &[axis], true)?);
        b.mul(weights, total).and_then(|share| b.sub(v[1], share))
    });
    gradient.map(Some)
});

pub static CROSS_ENTROPY: OpDef = OpDef::composite("cross_entropy", 2, &[], |b, call| {
    let hit = one_hot(b, call.operands[0], call.operands[1])?;
    only(widely(b, &call.operands[..1], |b, logits| {
        let axis = b.rank(logits[0]) - 1;
        let shifted = below_peak(b, logits[0], axis)?;
        let total = log_sum_exp(b, shifted, axis, false)?;
        let chosen = b.select(hit, shifted, 0).and_then(|masked| b.sum(masked, &[axis], false))?;
        b.sub(total, chosen)
    }))
})
.with_odd_operand(1, ElementType::I64)
.with_gradient(|b, back| {
    let hit = one_hot(b, back.operands[0], back.operands[1])?;
    let gradient = widely(b, &[back.operands[0], back.cotangent], |b, v| {
        let axis = b.rank(v[1]);
        let (predicted, wanted, g) =
            (b.softmax(v[0], axis)?, b.cast(hit, b.element(v[0]))?, b.unsqueeze(v[1], &[axis])?);
        b.sub(predicted, wanted).and_then(|miss| b.mul(miss, g))
    });
    gradient.map(Some)
});

fn below_peak(b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
    b.max(x, &[axis], true).and_then(|peak| b.sub(x, peak))
}

fn log_sum_exp(b: &mut Builder, shifted: Value, axis: usize, keepdims: bool) -> Result<Value> {
    let total = b.exp(shifted).and_then(|weights| b.sum(weights, &[axis], keepdims))?;
    b.log(total)
}

/// True at each label's logit. A mask, unlike a gather, needs nothing from other ranks when the classes are split.
fn one_hot(b: &mut Builder, logits: Value, labels: Value) -> Result<Value> {
    let shape = b.shape(logits);
    ensure!(!shape.is_empty(), Invalid, "the logits must have at least one dim");
    let (axis, classes) = (shape.len() - 1, &shape[shape.len() - 1..]);
    let (labels, valid) = (conformed(b, labels, &shape[..axis], "the labels")?, b.iota(classes, 0, ElementType::I64)?);
    // Looking a label up among the classes checks its range, and counts a negative one from the end.
    let labels = b.gather(valid, labels, 0).and_then(|labels| b.unsqueeze(labels, &[axis]))?;
    b.iota(&shape, axis, ElementType::I64).and_then(|class| b.equal(class, labels))
}
