//! Rewrites the function, with the rounds of each ring in place of the operations on whole keys.

use irc_dialects::Result;
use irc_dialects::dist::Collective;
use irc_dialects::internal::*;
use irc_dialects::ir::{Builder, Function, Rewriter, Value};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::tensor::MAX;
use rustc_hash::{FxHashMap, FxHashSet};

use super::flow::Flow;
use super::keyed::Exchange;
use super::rounds::{Ring, Shortcut};
use super::turns::{Round, Writer};
use crate::Context;

/// What happens where an operation stood.
#[derive(Clone, Copy)]
enum Action<'a> {
    Nothing,
    FirstRound(&'a Ring),
    /// A later end computes it. Until then, what reads it waits.
    Postpone,
    Round(&'a Ring, &'a [usize]),
    Shortcut(&'a Ring, Shortcut),
}

pub fn rewrite(flow: &Flow, rings: &[Ring], context: &mut Context) -> Result<Function> {
    let mut actions: FxHashMap<usize, Action> = FxHashMap::default();
    for ring in rings {
        actions.extend(ring.keyed.ops.keys().chain(&ring.keyed.gathers).map(|&at| (at, Action::Nothing)));
        actions.extend(ring.shortcuts.iter().map(|(&at, &shortcut)| (at, Action::Shortcut(ring, shortcut))));
        actions.insert(ring.softmax.mix, Action::FirstRound(ring));
        for ends in &ring.rounds {
            actions.extend(ends.iter().map(|&at| (at, Action::Postpone)));
            actions.insert(ends[ends.len() - 1], Action::Round(ring, ends));
        }
    }
    let mut writer = Writer::new(flow, context)?;
    let (mut waiting, mut unknown) = (Vec::new(), FxHashSet::<Value>::default());
    for (at, op) in flow.function.ops.iter().enumerate() {
        let (action, mut must_wait) = (actions.get(&at).copied(), false);
        op.for_each_use(|value| must_wait |= unknown.contains(&value));
        if must_wait || matches!(action, Some(Action::Postpone)) {
            unknown.extend(&op.results);
            waiting.push(at);
            continue;
        }
        act(&mut writer, at, action)?;
        if matches!(action, Some(Action::Round(..))) {
            unknown.clear();
            waiting.drain(..).try_for_each(|at| act(&mut writer, at, actions.get(&at).copied()))?;
        }
    }
    writer.rewriter.finish()
}

fn act(writer: &mut Writer, at: usize, action: Option<Action>) -> Result<()> {
    let op = writer.flow.op(at);
    let done = match action {
        None => return writer.rewriter.copy(op).map(drop),
        Some(Action::Nothing | Action::Postpone) => return Ok(()),
        Some(Action::FirstRound(ring)) => first_round(writer, ring),
        Some(Action::Round(ring, ends)) => later_round(writer, ring, ends),
        Some(Action::Shortcut(ring, shortcut)) => take_shortcut(&mut writer.rewriter, ring, at, shortcut),
    };
    done.map_err(|error| op.origin().blame(error))
}

/// Attention over the blocks so far.
#[derive(Clone, Copy)]
struct Partial {
    peak: Value,
    total: Value,
    mix: Value,
}

/// Each block is attended to by itself, as the program has it. It begins with the rank's own.
fn first_round(writer: &mut Writer, ring: &Ring) -> Result<()> {
    let ends = [ring.softmax.peak, ring.softmax.total, ring.softmax.mix];
    let results = ends.map(|at| writer.flow.op(at).result());
    let (mut round, mut so_far) = (Round::new(writer, &ring.keyed, &ends)?, None);
    for turn in 0..ring.keyed.split.ranks() {
        let blocks = round.take(writer, turn)?;
        let (source, b) = (writer.flow.function, &mut writer.rewriter.builder);
        let [peak, total, mix] = results.map(|result| b.widened(blocks[&result]));
        let block = Partial { peak: peak?, total: total?, mix: mix? };
        so_far = Some(so_far.map_or(Ok(block), |before| merged(b, source, ring, [before, block]))?);
    }
    let Partial { peak, total, mix } = so_far.expect("a ring has ranks");
    results.into_iter().zip([peak, total, mix]).try_for_each(|(old, new)| define(&mut writer.rewriter, old, new))
}

/// Weighs two parts by their shares of the total. One that sees no key may hold NaN, and is left out.
fn merged(b: &mut Builder, source: &Function, ring: &Ring, parts: [Partial; 2]) -> Result<Partial> {
    let peak = b.maximum(parts[0].peak, parts[1].peak)?;
    let [first, second] = parts.map(|part| {
        let decay = b.sub(part.peak, peak).and_then(|below| b.exp(below))?;
        let (is_blind, scaled) = (b.equal(part.peak, f64::NEG_INFINITY)?, b.mul(part.total, decay)?);
        b.select(is_blind, 0, scaled)
    });
    let (first, second) = (first?, second?);
    let total = b.add(first, second)?;
    let mut weighed = |own: Value, mix: Value| -> Result<(Value, Value)> {
        let (is_nothing, share) = (b.equal(own, 0)?, b.div(own, total)?);
        let (is_nothing, share) = (by_mix(b, source, ring, is_nothing)?, by_mix(b, source, ring, share)?);
        Ok((is_nothing, b.mul(mix, share)?))
    };
    let ((lacks_first, first), (lacks_second, second)) =
        (weighed(first, parts[0].mix)?, weighed(second, parts[1].mix)?);
    let both = b.add(first, second).and_then(|both| b.select(lacks_first, parts[1].mix, both))?;
    Ok(Partial { peak, total, mix: b.select(lacks_second, parts[0].mix, both)? })
}

/// The sizes of the rows of the weights, and the dims of the mix that they are.
fn rows(source: &Function, ring: &Ring) -> (Shape, Vec<usize>) {
    let weights = source.ty(source.ops[ring.softmax.mix].operands[ring.softmax.weights]);
    weights.shape.iter().zip(&ring.softmax.rows).filter_map(|(&size, &dim)| Some((size, dim?))).unzip()
}

/// A value with one element for each row of weights, arranged to broadcast against the mix.
fn by_mix(b: &mut Builder, source: &Function, ring: &Ring, value: Value) -> Result<Value> {
    let (sizes, dims) = rows(source, ring);
    let mut order: Vec<usize> = (0..dims.len()).collect();
    order.sort_by_key(|&at| dims[at]);
    let mut shape = Shape::from_elem(Dim::ONE, source.ty(source.ops[ring.softmax.mix].result()).rank());
    dims.iter().zip(&sizes).for_each(|(&dim, &size)| shape[dim] = size);
    let ordered = b.reshape(value, &sizes).and_then(|rows| b.transpose(rows, &order))?;
    b.reshape(ordered, &shape)
}

/// Adds up the blocks' parts. A sum for each key travels with its block, so the rank's own comes last.
fn later_round(writer: &mut Writer, ring: &Ring, ends: &[usize]) -> Result<()> {
    let (flow, ranks) = (writer.flow, ring.keyed.split.ranks());
    let (mut round, mut sums) = (Round::new(writer, &ring.keyed, ends)?, vec![None; ends.len()]);
    for turn in 1..=ranks {
        let blocks = round.take(writer, turn)?;
        for (op, sum) in ends.iter().map(|&at| flow.op(at)).zip(&mut sums) {
            writer.rewriter.stand_for(op);
            let exchange = (op.def == Collective::ReduceScatter.def()).then(|| Exchange::of(op)).flatten();
            let (part, before) = match (exchange, *sum) {
                (Some(exchange), Some(before)) => {
                    let arrived = writer.pass_on(op, &exchange, before)?;
                    (blocks[&op.operands[0]], Some(writer.unpadded(&exchange, arrived, turn)?))
                }
                (Some(_), None) => (blocks[&op.operands[0]], None),
                (None, before) => (writer.rewriter.builder.widened(blocks[&op.result()])?, before),
            };
            let b = &mut writer.rewriter.builder;
            *sum = Some(match before {
                Some(before) if op.def == &MAX => b.maximum(before, part)?,
                Some(before) => b.add(before, part)?,
                None => part,
            });
        }
    }
    let mut results = ends.iter().map(|&at| flow.op(at).result()).zip(sums.into_iter().flatten());
    results.try_for_each(|(old, new)| define(&mut writer.rewriter, old, new))
}

fn take_shortcut(rewriter: &mut Rewriter, ring: &Ring, at: usize, shortcut: Shortcut) -> Result<()> {
    let (source, op) = (rewriter.source, &rewriter.source.ops[at]);
    rewriter.stand_for(op);
    let cotangent = match shortcut {
        Shortcut::Known(value) => return rewriter.get(value).map(|new| rewriter.set(op.result(), new)),
        Shortcut::FromMix(cotangent) => rewriter.get(cotangent)?,
    };
    let [mix, total] = [ring.softmax.mix, ring.softmax.total].map(|at| rewriter.get(source.ops[at].result()));
    let (b, (_, dims)) = (&mut rewriter.builder, rows(source, ring));
    let (mix, total, cotangent) = (b.widened(mix?)?, total?, b.widened(cotangent)?);
    let widths: Vec<usize> = (0..b.rank(mix)).filter(|dim| !dims.contains(dim)).collect();
    let sums = b.mul(mix, cotangent).and_then(|products| b.sum(products, &widths, true))?;
    let sums = b.transpose(sums, &[dims, widths].concat()).and_then(|rows| b.reshape(rows, &b.shape(total)))?;
    // The weights of a row that sees no key are NaN, and count as zeros in the gradient.
    let has_weights = b.greater(total, 0)?;
    let sums = b.select(has_weights, sums, 0)?;
    define(rewriter, op.result(), sums)
}

fn define(rewriter: &mut Rewriter, old: Value, new: Value) -> Result<()> {
    let (ty, b) = (rewriter.source.ty(old), &mut rewriter.builder);
    let new = b.cast(new, ty.element).and_then(|new| b.reshape(new, &ty.shape))?;
    rewriter.replace(old, new);
    Ok(())
}
