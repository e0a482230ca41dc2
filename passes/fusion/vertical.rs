//! The stages that merge a pattern with one that it reads. Each is a matcher on the kinds of the two; the policy, that
//! their union has a plan and costs no more, and the action are the same for all.

use std::collections::BinaryHeap;

use irc_dialects::fusion::Kind::{Attention, Contraction, Map, Reduce};
use irc_dialects::ir::Value;

use super::catalog::Verdict;
use super::graph::{Graph, Id};
use super::order::Ordering;
use super::plan::{MOST_OPERATIONS, Refusal};
use super::stage::{Stage, Stages, Step};

/// The dearest work on queries, keys or values that is done while attention copies them.
const CHEAP_OPERAND: u32 = 12;
/// A merge often opens the way to the next, so one is refused only if it is clearly dearer.
const SLACK: f64 = 1.3;
/// How many readers of a merged pattern are looked at again. A value with more is not one that they can all join.
const REVISITED: usize = 16;

impl Graph<'_> {
    /// Runs the stages up to `last` together, since a merge by one can make a pair that an earlier one matches.
    pub fn grow(&mut self, stages: Stages, last: Stage) {
        let entry = |graph: &Self, id: Id| (graph.patterns[id].order, id);
        let is_open = |&id: &Id| self.kind(id).is_some() && self.patterns[id].tried < Some(last);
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
            let mut candidates: Vec<(Stage, Id)> = self.producers(consumer).rev().filter_map(matched).collect();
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
    pub fn reopen(&mut self, id: Id) -> Vec<Id> {
        let changed: Vec<Id> = self.consumers(id).take(REVISITED).map(|(reader, _)| reader).chain([id]).collect();
        changed.iter().for_each(|&id| self.patterns[id].tried = None);
        changed
    }

    fn matching(&self, producer: Id, consumer: Id) -> Option<Stage> {
        match (self.kind(producer)?, self.kind(consumer)?) {
            (Reduce, Reduce) => Some(Stage::ReduceTree),
            (Reduce, Map) => Some(Stage::ReduceMap),
            (Contraction | Attention, Map) | (Contraction, Contraction) => Some(Stage::Epilogue),
            (Map, Map | Reduce | Contraction) => Some(Stage::Anchor),
            (Reduce, Contraction) | (Map, Attention) => Some(Stage::Attention),
            _ => None,
        }
    }

    fn try_vertical(&mut self, stage: Stage, producer: Id, consumer: Id) -> Option<Id> {
        if stage == Stage::Attention && self.kind(producer) == Some(Reduce) {
            return self.try_attention(producer, consumer);
        }
        let (verdict, ordering) = self.judge(producer, consumer).ok()?;
        Some(self.join(stage, [producer, consumer], verdict, ordering))
    }

    /// The policy for a pattern and one that it reads.
    fn judge(&mut self, producer: Id, consumer: Id) -> Result<(Verdict, Ordering), Refusal> {
        let pair = [producer, consumer];
        if self.producers(consumer).any(|(owner, value)| owner == producer && self.feeds_product(consumer, value)) {
            let cost: u32 = self.patterns[producer].members.iter().map(|&op| self.segment.entry(op).cost).sum();
            let is_copied_in = self.kind(consumer) == Some(Attention) && cost <= CHEAP_OPERAND;
            if !is_copied_in || self.only_reader(producer) != Some(consumer) {
                return Err(Refusal::NotAnOperand);
            }
        }
        self.admit(pair, MOST_OPERATIONS)?;
        let ordering = self.ordering(pair)?;
        let verdict = self.verdict(&pair)?;
        let nests = pair.map(|id| self.patterns[id].verdict.map_or(0, |verdict| verdict.nests));
        if verdict.nests > nests[0].max(nests[1]) {
            return Err(Refusal::NoRoute);
        }
        if self.kind(producer) != Some(Reduce) && verdict.cost > SLACK * (self.cost(producer) + self.cost(consumer)) {
            return Err(Refusal::Dearer);
        }
        Ok((verdict, ordering))
    }

    /// What any merge asks of a pair, whatever their loop nests.
    pub fn admit(&self, [a, b]: [Id; 2], most_operations: usize) -> Result<(), Refusal> {
        if self.is_constant(a) != self.is_constant(b) {
            return Err(Refusal::Constant);
        }
        let size = self.patterns[a].members.len() + self.patterns[b].members.len();
        if size > most_operations { Err(Refusal::TooLarge) } else { Ok(()) }
    }

    /// The action of every stage that merges: one pattern of two, with the step in its tracker.
    pub fn join(&mut self, stage: Stage, pair: [Id; 2], verdict: Verdict, ordering: Ordering) -> Id {
        let anchors = pair.map(|id| self.anchor(id));
        let is_upstream = self.patterns[pair[0]].members.contains(&self.union(&pair)[verdict.anchor]);
        let merged = self.merge(pair, ordering);
        let (anchor, joiner) = (anchors[usize::from(!is_upstream)], anchors[usize::from(is_upstream)]);
        self.patterns[merged].verdict = Some(verdict);
        self.patterns[merged].steps.push(Step::Joined { stage, joiner, anchor, is_upstream });
        merged
    }

    /// Joins a product, the reductions over its rows, and the product that takes their result.
    fn try_attention(&mut self, rows: Id, mix: Id) -> Option<Id> {
        let feeds_only_rows = |&id: &Id| self.kind(id) == Some(Contraction) && self.only_reader(id) == Some(rows);
        let scores = self.producers(rows).map(|(producer, _)| producer).find(feeds_only_rows)?;
        // A weight is packed once for a plain product, but attention would pack it in every run.
        let reads_weight = |id: Id| {
            let mut inputs = self.patterns[id].inputs.iter();
            inputs.any(|&input| self.segment.constants.has_data(input) && self.feeds_product(id, input))
        };
        if self.only_reader(rows) != Some(mix) || reads_weight(scores) || reads_weight(mix) {
            return None;
        }
        let verdict = self.verdict(&[scores, rows, mix]).ok().filter(|verdict| verdict.kind == Attention)?;
        let (joiners, anchor) = ([rows, mix].map(|id| self.anchor(id)), self.anchor(scores));
        let front = self.merge([scores, rows], self.ordering_at(rows));
        let merged = self.merge([front, mix], self.ordering_at(mix));
        let steps = joiners.map(|joiner| Step::Joined { stage: Stage::Attention, joiner, anchor, is_upstream: true });
        self.patterns[merged].steps.extend(steps);
        self.patterns[merged].verdict = Some(verdict);
        Some(merged)
    }

    /// The one pattern that needs what this one computes, if nothing else does.
    fn only_reader(&self, id: Id) -> Option<Id> {
        let (reader, _) = self.consumers(id).next()?;
        let escapes =
            |&op: &usize| self.owners[op] == Some(id) && (self.segment.escapes)(self.segment.ops[op].result());
        let is_only =
            self.consumers(id).all(|(other, _)| other == reader) && !self.patterns[id].members.iter().any(escapes);
        is_only.then_some(reader)
    }

    /// Whether an input of a pattern is multiplied in one of its products, as opposed to joining in afterwards.
    pub fn feeds_product(&self, id: Id, input: Value) -> bool {
        if !self.kind(id).is_some_and(|kind| kind.is_tiled()) {
            return false;
        }
        let (segment, members) = (self.segment, &self.patterns[id].members);
        // For each member: whether it depends on the input, and whether it depends on a product.
        let mut marks: Vec<(bool, bool)> = Vec::with_capacity(members.len());
        members.iter().any(|&op| {
            let (mut reads, mut follows, mut is_fed) = (false, false, false);
            for &operand in &segment.ops[op].operands {
                let mark = segment.member(members, operand).map_or((operand == input, false), |at| marks[at]);
                (reads, follows, is_fed) = (reads || mark.0, follows || mark.1, is_fed || mark == (true, false));
            }
            let is_product = segment.entry(op).description.is_contraction();
            marks.push((reads, follows || is_product));
            is_product && is_fed
        })
    }

    /// Why a pattern is not in one kernel with one that it reads.
    pub fn refusal(&mut self, producer: Id, consumer: Id) -> Refusal {
        self.judge(producer, consumer).err().unwrap_or(Refusal::NoStage)
    }
}
