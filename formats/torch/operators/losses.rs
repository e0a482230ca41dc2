//! The losses of classification.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::Value;
use irc_dialects::{Result, attrs, ensure, tensor};

use super::index::never_negative;
use super::{Emitter, Node, Table};
use crate::lowering::span;

pub(super) const TABLE: Table = &[("cross_entropy_loss", cross_entropy), ("nll_loss_backward", likelihood_backward)];

pub(super) const SEVERAL: Table<Vec<Value>> = &[("nll_loss_forward", likelihood)];

/// PyTorch's numbers for `reduction`.
const NONE: i64 = 0;
const MEAN: i64 = 1;

struct Targets {
    /// The scores, with the classes along the last dim.
    scores: Value,
    /// With 0 for a target that is ignored.
    labels: Value,
    is_ignored: Value,
    /// What each target weighs.
    weights: Value,
}

impl Targets {
    fn new(b: &mut Emitter, n: &Node<'_>) -> Result<Self> {
        let (scores, labels) = (n.tensor("self")?, n.tensor("target")?);
        ensure!(!b.element(labels).is_float(), Unsupported, "irc lacks it for probabilities as targets");
        let (last, element) = (b.rank_from(scores, 1)? - 1, b.element(scores).accumulator());
        let scores = b.move_axis(scores, last.min(1), last)?;
        let shape = b.shape(scores);
        let labels = b.cast(labels, I64).and_then(|labels| b.reshape(labels, &shape[..last]))?;
        let is_ignored = b.equal(labels, n.dim("ignore_index")?)?;
        let labels = b.select(is_ignored, 0, labels).and_then(|labels| never_negative(b, labels, shape[last]))?;
        let weights = match n.optional("weight") {
            Some(of_classes) => b.cast(of_classes, element).and_then(|of_classes| b.gather(of_classes, labels, 0))?,
            None => b.scalar(1, element)?,
        };
        Ok(Self { scores, labels, is_ignored, weights: b.select(is_ignored, 0, weights)? })
    }

    /// The weighed losses, reduced as the call asks, and the total weight.
    fn reduced(&self, b: &mut Emitter, n: &Node<'_>, losses: Value) -> Result<Vec<Value>> {
        let losses = b.widened(losses).and_then(|losses| b.mul(losses, self.weights))?;
        let (losses, axes) = (b.select(self.is_ignored, 0, losses)?, span(0..b.rank(losses)));
        let (sum, total) = (b.sum(losses, &axes, false)?, b.sum(self.weights, &axes, false)?);
        Ok(match n.int("reduction")? {
            NONE if !axes.is_empty() => vec![losses, b.full_like(total, 0)?],
            MEAN => vec![b.div(sum, total)?, total],
            _ => vec![sum, total],
        })
    }
}

fn cross_entropy(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    n.expect("label_smoothing", 0.0)?;
    let targets = Targets::new(b, n)?;
    let losses = b.emit_one(&tensor::CROSS_ENTROPY, &[targets.scores, targets.labels], attrs![])?;
    Ok(targets.reduced(b, n, losses)?[0])
}

fn likelihood(b: &mut Emitter, n: &Node<'_>) -> Result<Vec<Value>> {
    let targets = Targets::new(b, n)?;
    let last = b.rank(targets.labels);
    let chosen = b.unsqueeze(targets.labels, &[last]).and_then(|at| b.gather_elements(targets.scores, at, last))?;
    let losses = b.regroup(chosen, last..last + 1, &[]).and_then(|chosen| b.neg(chosen))?;
    targets.reduced(b, n, losses)
}

fn likelihood_backward(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let targets = Targets::new(b, n)?;
    let (last, mut cotangent) = (b.rank(targets.labels), b.widened(n.x()?)?);
    if n.int("reduction")? == MEAN {
        cotangent = b.widened(n.tensor("total_weight")?).and_then(|total| b.div(cotangent, total))?;
    }
    let slopes = b.mul(targets.weights, cotangent).and_then(|weighed| b.neg(weighed))?;
    let slopes = b.select(targets.is_ignored, 0, slopes).and_then(|slopes| b.unsqueeze(slopes, &[last]))?;
    let is_target = b.one_hot(targets.labels, b.size(targets.scores, last), last)?;
    b.select(is_target, slopes, 0)
}
