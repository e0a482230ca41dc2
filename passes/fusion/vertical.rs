//! The stages that merge a pattern with one that it reads. Each is a matcher on the kinds of the two; the policy, that
//! their union has a plan and costs no more, and the action are the same for all.

use std::collections::BinaryHeap;

use irc_dialects::fusion::Kind::{Attention, Contraction, Map, Reduce};
use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, Expr, Value};
use irc_dialects::shape::Dim;

use super::catalog::Verdict;
use super::gelu::Gelu;
use super::graph::{Graph, PatternId};
use super::group::Node;
use super::order::Reordering;
use super::plan::{MOST_OPERATIONS, Refusal};
use super::stage::{Stage, Stages, TrackerEntry};

/// The dearest work on queries, keys or values that is done while attention copies them.
const CHEAP_OPERAND: u32 = 12;
/// A merge often opens the way to the next, so one is refused only if it is clearly dearer.
const SLACK: f64 = 1.3;
/// How many readers of a merged pattern are looked at again. A value with more is not one that they can all join.
const REVISITED: usize = 16;

/// What a member of a pattern is computed from.
#[derive(Clone, Copy)]
struct Dependence {
    on_input: bool,
    on_product: bool,
}

impl Graph<'_> {
    /// Runs the stages up to `last` together, since a merge by one can make a pair that an earlier one matches.
    pub fn grow(&mut self, stages: Stages, last: Stage) {
        let entry = |graph: &Self, id: PatternId| (graph.patterns[id].order, id);
        let is_open = |&id: &PatternId| self.kind(id).is_some() && self.patterns[id].tried < Some(last);
        // The last pattern goes first. Only those that a merge reopens are in a heap, which so stays small.
        let mut open: Vec<_> = self.patterns.node_indices().filter(is_open).map(|id| entry(self, id)).collect();
        open.sort();
        let mut reopened = BinaryHeap::new();
        while let Some((_, consumer)) = if reopened.peek() > open.last() { reopened.pop() } else { open.pop() } {
            let tried = self.patterns[consumer].tried.replace(last);
            if self.kind(consumer).is_none() || tried == Some(last) {
                continue;
            }
            let is_due = |&stage: &Stage| tried < Some(stage) && stage <= last && stages.has(stage);
            let matched = |(producer, _)| Some((self.matching(producer, consumer).filter(is_due)?, producer));
            let mut candidates: Vec<(Stage, PatternId)> = self.producers(consumer).rev().filter_map(matched).collect();
            candidates.dedup();
            if let Some(merged) =
                candidates.into_iter().find_map(|(stage, producer)| self.try_vertical(stage, producer, consumer))
            {
                let changed = self.reopen(merged);
                reopened.extend(changed.into_iter().map(|id| entry(self, id)));
            }
        }
    }

    /// Has a pattern that changed, and those that read it, matched again.
    pub fn reopen(&mut self, id: PatternId) -> Vec<PatternId> {
        let changed: Vec<PatternId> =
            self.consumers(id).take(REVISITED).map(|(reader, _)| reader).chain([id]).collect();
        changed.iter().for_each(|&id| self.patterns[id].tried = None);
        changed
    }

    fn matching(&self, producer: PatternId, consumer: PatternId) -> Option<Stage> {
        match (self.kind(producer)?, self.kind(consumer)?) {
            (Reduce, Reduce) => Some(Stage::ReduceTree),
            (Reduce, Map) => Some(Stage::ReduceMap),
            (Contraction | Attention, Map) | (Contraction, Contraction) => Some(Stage::Epilogue),
            (Map, Map | Reduce | Contraction | Attention) => Some(Stage::Anchor),
            _ => None,
        }
    }

    fn try_vertical(&mut self, stage: Stage, producer: PatternId, consumer: PatternId) -> Option<PatternId> {
        let (verdict, reordering) = self.judge(producer, consumer).ok()?;
        Some(self.join(stage, [producer, consumer], verdict, reordering))
    }

    /// The policy for a pattern and one that it reads.
    fn judge(&mut self, producer: PatternId, consumer: PatternId) -> Result<(Verdict, Reordering), Refusal> {
        let pair = [producer, consumer];
        if pair.iter().any(|&id| self.kind(id).is_some() && self.is_wide(id)) {
            return Err(Refusal::TooLarge);
        }
        if self.producers(consumer).any(|(owner, value)| owner == producer && self.feeds_product(consumer, value)) {
            let cost: u32 = self.patterns[producer].members.iter().map(|&op| self.segment.entry(op).cost).sum();
            let is_copied_in = self.kind(consumer) == Some(Attention) && cost <= CHEAP_OPERAND;
            if !is_copied_in || self.only_reader(producer) != Some(consumer) {
                return Err(Refusal::NotAnOperand);
            }
        }
        if self.is_library_call(producer) && !self.is_library_epilogue(consumer) {
            return Err(Refusal::LibraryCall);
        }
        if self.kind(producer) == Some(Reduce) && self.joins_shared_totals(consumer) {
            return Err(Refusal::SharedTotals);
        }
        self.admit(pair, MOST_OPERATIONS)?;
        let reordering = self.reordering(pair)?;
        self.keeps_the_peak(pair, &reordering)?;
        let verdict = self.verdict(&pair)?;
        let nests = pair.map(|id| self.patterns[id].verdict.map_or(0, |verdict| verdict.nests));
        if verdict.nests > nests[0].max(nests[1]) {
            return Err(Refusal::NoRoute);
        }
        if self.kind(producer) != Some(Reduce) && verdict.cost > SLACK * (self.cost(producer) + self.cost(consumer)) {
            return Err(Refusal::Dearer);
        }
        Ok((verdict, reordering))
    }

    fn is_library_call(&self, id: PatternId) -> bool {
        let members = || self.patterns[id].members.iter().map(|&op| self.segment.node(op));
        self.kind(id) == Some(Contraction)
            && self.segment.costs.calls_library
            && members().all(|node| node.suits_library() && !node.is_dequantising())
    }

    /// Other work would be a launch of its own after the call, and so had better join what reads it.
    fn is_library_epilogue(&self, id: PatternId) -> bool {
        let (segment, members) = (self.segment, &self.patterns[id].members);
        let node_of = |value| segment.member(members, value).map(|at| segment.node(members[at]));
        let gelu = members.iter().find_map(|&op| Gelu::ending_in(segment.node(op).result, segment.function, &node_of));
        members.iter().all(|&op| {
            let Node { operands, result, description, .. } = segment.node(op);
            let is_row = |&operand: &Value| Some(&segment.function.ty(operand).count()) == description.ty.shape.last();
            match description.body {
                _ if gelu.as_ref().is_some_and(|gelu| gelu.values.contains(&result)) => true,
                Expr::Binary(BinaryOp::Add, _) => operands.iter().any(is_row),
                Expr::Binary(BinaryOp::Maximum, _) => operands.iter().any(|&operand| segment.is_literal(operand)),
                _ => segment.entry(op).is_view,
            }
        })
    }

    /// Whether a pattern joins the totals of several reductions for several readers, as a global norm does. In one
    /// kernel with it, a reduction would have to wait for the others, beside which it can run.
    fn joins_shared_totals(&self, id: PatternId) -> bool {
        let is_total = |&(owner, value): &(PatternId, Value)| {
            self.kind(owner) == Some(Reduce) && self.segment.function.ty(value).count() == Dim::ONE
        };
        let mut owners = self.producers(id).filter(is_total).map(|(owner, _)| owner);
        let has_several_readers = |id: PatternId| {
            let mut readers = self.consumers(id).map(|(reader, _)| reader);
            readers.next().is_some_and(|first| readers.any(|other| other != first))
        };
        let Some(first) = owners.next().filter(|_| self.kind(id) == Some(Map)) else { return false };
        owners.any(|other| other != first) && (has_several_readers(id) || has_several_readers(first))
    }

    /// What any merge asks of a pair, whatever their loop nests.
    pub fn admit(&self, [a, b]: [PatternId; 2], most_operations: usize) -> Result<(), Refusal> {
        if self.is_constant(a) != self.is_constant(b) {
            return Err(Refusal::Constant);
        }
        let size = self.patterns[a].members.len() + self.patterns[b].members.len();
        if size > most_operations { Err(Refusal::TooLarge) } else { Ok(()) }
    }

    /// The action of every stage that merges: one pattern of two, with the step in its tracker.
    pub fn join(&mut self, stage: Stage, pair: [PatternId; 2], verdict: Verdict, reordering: Reordering) -> PatternId {
        let anchors = pair.map(|id| self.anchor(id));
        let is_upstream = self.patterns[pair[0]].members.contains(&self.union(&pair)[verdict.anchor]);
        let merged = self.merge(pair, reordering);
        let (anchor, joiner) = (anchors[usize::from(!is_upstream)], anchors[usize::from(is_upstream)]);
        self.patterns[merged].verdict = Some(verdict);
        self.patterns[merged].steps.push(TrackerEntry::Joined { stage, joiner, anchor, is_upstream });
        merged
    }

    /// The one pattern that needs what this one computes, if nothing else does.
    fn only_reader(&self, id: PatternId) -> Option<PatternId> {
        let (reader, _) = self.consumers(id).next()?;
        let escapes =
            |&op: &usize| self.owners[op] == Some(id) && (self.segment.escapes)(self.segment.ops[op].result());
        let is_only =
            self.consumers(id).all(|(other, _)| other == reader) && !self.patterns[id].members.iter().any(escapes);
        is_only.then_some(reader)
    }

    /// Whether an input of a pattern is multiplied in one of its products, as opposed to joining in afterwards.
    pub fn feeds_product(&self, id: PatternId, input: Value) -> bool {
        if !self.kind(id).is_some_and(|kind| kind.is_tiled()) {
            return false;
        }
        let (segment, members) = (self.segment, &self.patterns[id].members);
        let mut marks: Vec<Dependence> = Vec::with_capacity(members.len());
        for &op in members {
            let is_product = segment.entry(op).description.is_contraction();
            let mut own = Dependence { on_input: false, on_product: is_product };
            for &operand in &segment.ops[op].operands {
                let outside = Dependence { on_input: operand == input, on_product: false };
                let mark = segment.member(members, operand).map_or(outside, |at| marks[at]);
                if is_product && mark.on_input && !mark.on_product {
                    return true;
                }
                own.on_input |= mark.on_input;
                own.on_product |= mark.on_product;
            }
            marks.push(own);
        }
        false
    }

    /// Why a pattern is not in one kernel with one that it reads.
    pub fn refusal(&mut self, producer: PatternId, consumer: PatternId) -> Refusal {
        self.judge(producer, consumer).err().unwrap_or(Refusal::NoStage)
    }
}
