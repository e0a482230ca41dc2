//! Decides how each end of the keys is computed, and which of them share a round of the ring.

use irc_dialects::internal::*;
use irc_dialects::ir::Value;
use rustc_hash::{FxHashMap, FxHashSet};

use super::flow::Flow;
use super::keyed::Keyed;
use super::softmax::Softmax;

/// One forward and one back, and one more for a sum of the gradient that the result does not give.
const MOST_ROUNDS: usize = 3;
/// How far apart in the program the ends of one round may be.
const LONGEST_ROUND: usize = 512;
/// Keys that are gathered are kept for the backward pass, while a ring sends them again. Below this size that is cheaper.
const LEAST_BYTES_SENT_AGAIN: i64 = 1 << 20;

pub struct Ring {
    pub keyed: Keyed,
    /// What the first round computes.
    pub softmax: Softmax,
    /// The ends that each later round computes, in order.
    pub rounds: Vec<Vec<usize>>,
    pub shortcuts: FxHashMap<usize, Shortcut>,
}

/// A way to an end that needs no round.
#[derive(Clone, Copy)]
pub enum Shortcut {
    /// The first round has computed the same.
    Known(Value),
    /// The sum of the mix times this, its gradient.
    FromMix(Value),
}

pub fn plan(flow: &Flow, all: Vec<Keyed>) -> Vec<Ring> {
    let with_softmax = |keyed: Keyed| Some((Softmax::find(flow, &keyed)?, keyed));
    let found: Vec<(Softmax, Keyed)> = all.into_iter().filter_map(with_softmax).collect();
    let all_ends: FxHashSet<usize> = found.iter().flat_map(|(_, keyed)| &keyed.ends).copied().collect();
    found.into_iter().filter_map(|(softmax, keyed)| ring(flow, keyed, softmax, &all_ends)).collect()
}

fn ring(flow: &Flow, keyed: Keyed, softmax: Softmax, all_ends: &FxHashSet<usize>) -> Option<Ring> {
    let (mut shortcuts, mut open) = (FxHashMap::default(), Vec::new());
    let known = [softmax.peak, softmax.total, softmax.mix].map(|at| flow.op(at).result());
    for &end in keyed.ends.iter().skip(known.len()) {
        let same = known.into_iter().find(|&value| flow.are_alike(value, flow.op(end).result())).map(Shortcut::Known);
        match same.or_else(|| softmax.cotangent_behind(flow, &keyed, end).map(Shortcut::FromMix)) {
            Some(shortcut) => _ = shortcuts.insert(end, shortcut),
            None => open.push(end),
        }
    }
    let mut rounds = Vec::new();
    while !open.is_empty() {
        let count = independent(flow, &open, |at| all_ends.contains(&at) && !shortcuts.contains_key(&at));
        rounds.push(open.drain(..count).collect());
    }
    let gathered = flow.function.ty(flow.op(keyed.gathers[0]).result()).bytes();
    let is_worth_it = rounds.is_empty() || !gathered.is_at_most(LEAST_BYTES_SENT_AGAIN.into());
    (is_worth_it && rounds.len() < MOST_ROUNDS).then_some(Ring { keyed, softmax, rounds, shortcuts })
}

/// How many of the first ends can wait for each other: none depends on another, and no other round lies between.
fn independent(flow: &Flow, ends: &[usize], is_in_a_round: impl Fn(usize) -> bool) -> usize {
    let (mut waiting, mut count) = (FxHashSet::<Value>::default(), 0);
    for (at, op) in flow.function.ops.iter().enumerate().skip(ends[0]).take(LONGEST_ROUND) {
        let mut must_wait = false;
        op.for_each_use(|value| must_wait |= waiting.contains(&value));
        let is_next = ends.get(count) == Some(&at) && !must_wait;
        if !is_next && (is_in_a_round(at) || !op.defined_symbols().is_empty()) {
            break;
        }
        count += usize::from(is_next);
        if is_next || must_wait {
            waiting.extend(&op.results);
        }
    }
    count
}
