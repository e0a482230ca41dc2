//! Losses.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, bail, tensor};

use super::{Emitter, Node, Table};
use crate::lowering::{position, span};

pub(super) const TABLE: Table = &[
    ("cross_entropy_with_softmax", cross_entropy),
    ("sigmoid_cross_entropy_with_logits", binary_cross_entropy),
    ("bce_loss", |b, n| log_loss(b, n, bounded_log)),
    ("log_loss", |b, n| log_loss(b, n, |b, x| b.add(x, n.float("epsilon")?).and_then(|x| b.log(x)))),
    ("nll_loss", negative_log_likelihood),
    ("kldiv_loss", divergence),
    ("huber_loss", huber),
    ("label_smooth", label_smooth),
];

/// The probabilities, and then the loss, which keeps the axis of the classes with size 1.
fn cross_entropy(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, labels, from_logits) = (n.x()?, n.input(1)?, n.flag("use_softmax")?);
    let (rank, axis) = (b.rank(x), position(n.int("axis")?, b.rank(x))?);
    let logs = if from_logits { b.emit_one(&tensor::LOG_SOFTMAX, &[x], attrs![axis = axis])? } else { b.log(x)? };
    let loss = if n.flag("soft_label")? {
        b.mul(labels, logs).and_then(|terms| b.sum(terms, &[axis], true)).and_then(|sum| b.neg(sum))?
    } else {
        let mut shape = b.shape(x);
        shape[axis] = Dim::ONE;
        let labels = if b.rank(labels) == rank {
            b.emit_one(&tensor::SQUEEZE, &[labels], attrs![axes = [axis]])?
        } else {
            labels
        };
        let labels = b.cast(labels, I64)?;
        let is_ignored = b.equal(labels, n.int("ignore_index")?)?;
        let labels = b.select(is_ignored, 0, labels)?;
        let loss = if from_logits {
            b.move_axis(x, axis, rank - 1).and_then(|x| b.emit_one(&tensor::CROSS_ENTROPY, &[x, labels], attrs![]))?
        } else {
            let picked = b.unsqueeze(labels, &[axis]).and_then(|labels| b.gather_elements(logs, labels, axis))?;
            b.neg(picked).and_then(|loss| b.regroup(loss, axis..axis + 1, &[]))?
        };
        b.select(is_ignored, 0, loss).and_then(|loss| b.reshape(loss, &shape))?
    };
    n.give(&[loss]);
    if from_logits { b.softmax(x, axis) } else { Ok(x) }
}

fn binary_cross_entropy(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, labels) = (n.x()?, n.input(1)?);
    let (mut soft, rest) = (b.neg(x).and_then(|negated| b.softplus(negated))?, b.sub(1, labels)?);
    if let Some(positive) = n.optional(2)? {
        let weight = b.mul(positive, labels).and_then(|weighed| b.add(weighed, rest))?;
        soft = b.mul(soft, weight)?;
    }
    let loss = b.mul(rest, x).and_then(|linear| b.add(linear, soft))?;
    let is_counted = b.not_equal(labels, n.int("ignore_index")?)?;
    let loss = b.select(is_counted, loss, 0)?;
    if !n.flag("normalize")? {
        return Ok(loss);
    }
    let count = b.cast(is_counted, n.element()?).and_then(|ones| b.emit_one(&tensor::SUM, &[ones], attrs![]))?;
    let count = b.maximum(count, 1e-5)?;
    b.div(loss, count)
}

/// The logarithm, but no less than -100.
fn bounded_log(b: &mut Emitter, x: Value) -> Result<Value> {
    let is_zero = b.equal(x, 0)?;
    let log = b.select(is_zero, 1, x).and_then(|x| b.log(x))?;
    b.select(is_zero, -100, log).and_then(|log| b.maximum(log, -100))
}

/// The cross-entropy of probabilities, with a logarithm that is finite at 0.
fn log_loss(b: &mut Emitter, n: &Node<'_>, log: impl Fn(&mut Emitter, Value) -> Result<Value>) -> Result<Value> {
    let (x, labels) = (n.x()?, n.input(1)?);
    let (other, other_labels) = (b.sub(1, x)?, b.sub(1, labels)?);
    let positive = log(b, x).and_then(|log| b.mul(labels, log))?;
    let negative = log(b, other).and_then(|log| b.mul(other_labels, log))?;
    b.add(positive, negative).and_then(|sum| b.neg(sum))
}

fn negative_log_likelihood(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, all) = (b.widened(n.x()?)?, span(0..b.rank_from(n.x()?, 2)? - 1));
    let is_ignored = b.equal(n.input(1)?, n.int("ignore_index")?)?;
    let labels = b.select(is_ignored, 0, n.input(1)?)?;
    let picked = b.unsqueeze(labels, &[1]).and_then(|labels| b.gather_elements(x, labels, 1))?;
    let picked = b.regroup(picked, 1..2, &[])?;
    let weights = match n.optional(2)? {
        Some(weights) => b.widened(weights).and_then(|weights| b.gather(weights, labels, 0))?,
        None => b.full_like(picked, 1)?,
    };
    let losses = b.mul(picked, weights).and_then(|weighed| b.neg(weighed))?;
    let (losses, weights) = (b.select(is_ignored, 0, losses)?, b.select(is_ignored, 0, weights)?);
    let loss = match n.text("reduction")?.as_str() {
        "none" => losses,
        "sum" => b.sum(losses, &all, false)?,
        "mean" => {
            let (sum, total) = (b.sum(losses, &all, false)?, b.sum(weights, &all, false)?);
            let total = b.equal(total, 0).and_then(|is_zero| b.select(is_zero, 1, total))?;
            b.div(sum, total)?
        }
        other => bail!(Invalid, "there is no reduction `{other}`"),
    };
    b.cast(loss, n.element()?)
}

fn divergence(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, target, all) = (n.x()?, n.input(1)?, span(0..b.rank(n.x()?)));
    let losses = if n.flag("log_target")? {
        let (chance, gap) = (b.exp(target)?, b.sub(target, x)?);
        b.mul(chance, gap)?
    } else {
        let never = b.less_equal(target, 0)?;
        let log = b.select(never, 1, target).and_then(|chance| b.log(chance))?;
        let terms = b.sub(log, x).and_then(|gap| b.mul(target, gap))?;
        b.select(never, 0, terms)?
    };
    match n.text("reduction")?.as_str() {
        "none" => Ok(losses),
        "sum" => b.sum(losses, &all, false),
        "mean" => b.mean(losses, &all, false),
        "batchmean" => {
            let batch = b.shape(x).first().map_or(Dim::ONE, |batch| (*batch).max(1));
            b.sum(losses, &all, false).and_then(|sum| b.div(sum, batch))
        }
        other => bail!(Invalid, "there is no reduction `{other}`"),
    }
}

fn huber(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (residual, delta) = (b.sub(n.input(1)?, n.x()?)?, n.float("delta")?);
    n.give(&[residual]);
    let distance = b.abs(residual)?;
    let near = b.square(residual).and_then(|square| b.mul(square, 0.5))?;
    let (far, is_near) = (b.affine(distance, delta, -0.5 * delta * delta)?, b.less_equal(distance, delta)?);
    b.select(is_near, near, far)
}

fn label_smooth(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (labels, share) = (n.x()?, n.float("epsilon")?);
    let classes = b.size(labels, b.rank_from(labels, 1)? - 1);
    let spread = match n.optional(1)? {
        Some(prior) => b.flatten(prior).and_then(|prior| b.mul(prior, share))?,
        None => b.scalar(share, n.element()?).and_then(|share| b.div(share, classes))?,
    };
    b.mul(labels, 1.0 - share).and_then(|kept| b.add(kept, spread))
}
