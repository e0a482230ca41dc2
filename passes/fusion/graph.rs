//! The graph of patterns: sets of operations that will each be one kernel, joined by the values between them.
//!
//! Edges are never removed, since that takes time in proportion to a node's degree. One counts only while both its
//! ends are alive and its target still reads its value.

use irc_dialects::fusion::Kind;
use irc_dialects::ir::Value;
use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

use super::catalog::{Catalog, Verdict};
use super::order::Reordering;
use super::plan::{Refusal, is_wide};
use super::segment::{Members, Segment};
use super::sink::Seed;
use super::stage::{Stage, TrackerEntry};

pub type PatternId = NodeIndex;

#[derive(Default)]
pub struct Pattern {
    /// Empty once the pattern has been merged into another, or is not needed.
    pub members: Members,
    pub inputs: Vec<Value>,
    /// None for what stays outside groups: a view, or an operation that is no loop nest.
    pub verdict: Option<Verdict>,
    pub steps: Vec<TrackerEntry>,
    /// The last stage that has been tried on what it reads, since that changed.
    pub tried: Option<Stage>,
    /// Every edge leads to a greater one.
    pub order: usize,
    /// How many edges have left it.
    degree: usize,
}

pub struct Graph<'a> {
    pub segment: &'a Segment<'a>,
    pub catalog: &'a mut Catalog,
    pub patterns: DiGraph<Pattern, Value>,
    /// For each operation, the pattern that stores its results if they are needed. Others may hold copies of it.
    pub owners: Vec<Option<PatternId>>,
}

impl<'a> Graph<'a> {
    /// From patterns that each own their last member.
    pub fn new(segment: &'a Segment<'a>, catalog: &'a mut Catalog, patterns: Vec<Seed>) -> Self {
        let empty = DiGraph::with_capacity(patterns.len(), 2 * segment.ops.len());
        let mut graph = Self { segment, catalog, patterns: empty, owners: vec![None; segment.ops.len()] };
        for Seed { members, is_kernel, .. } in patterns {
            let root = members[members.len() - 1];
            let results = &segment.ops[root].results;
            let verdict = is_kernel.then(|| segment.verdict(graph.catalog, &members, results));
            let verdict = verdict
                .map(|verdict| verdict.unwrap_or(Verdict { kind: Kind::Horizontal, anchor: 0, nests: 0, cost: 0.0 }));
            let sunk = (members.len() > 1).then(|| TrackerEntry::Sunk { count: members.len() - 1, into: results[0] });
            let id = graph.patterns.add_node(Pattern {
                verdict,
                steps: sunk.into_iter().collect(),
                order: root,
                ..Pattern::default()
            });
            graph.set_members(id, members);
            graph.owners[root] = Some(id);
        }
        graph
    }

    /// Also adds an edge for each new input.
    pub fn set_members(&mut self, id: PatternId, members: Members) {
        let inputs = self.segment.inputs(&members);
        for &input in &inputs {
            if let Some(owner) = self.owner(input).filter(|&owner| owner != id && !self.reads(id, input)) {
                self.connect(owner, id, input);
            }
        }
        (self.patterns[id].members, self.patterns[id].inputs) = (members, inputs);
    }

    fn connect(&mut self, from: PatternId, to: PatternId, value: Value) {
        self.patterns.add_edge(from, to, value);
        self.patterns[from].degree += 1;
    }

    pub fn owner(&self, value: Value) -> Option<PatternId> {
        self.owners[self.segment.producer(value)?]
    }

    fn reads(&self, id: PatternId, value: Value) -> bool {
        self.patterns[id].inputs.binary_search(&value).is_ok()
    }

    pub fn is_alive(&self, id: PatternId) -> bool {
        !self.patterns[id].members.is_empty()
    }

    pub fn kind(&self, id: PatternId) -> Option<Kind> {
        self.patterns[id].verdict.filter(|_| self.is_alive(id)).map(|verdict| verdict.kind)
    }

    pub fn cost(&self, id: PatternId) -> f64 {
        self.patterns[id].verdict.map_or(0.0, |verdict| verdict.cost)
    }

    pub fn anchor(&self, id: PatternId) -> Value {
        let pattern = &self.patterns[id];
        self.segment.ops[pattern.members[pattern.verdict.map_or(0, |verdict| verdict.anchor)]].result()
    }

    /// Whether a kernel is one that merges with nothing. Asking this first saves planning it once for each piece.
    pub fn is_wide(&self, id: PatternId) -> bool {
        matches!(self.patterns[id].members[..], [.., root] if is_wide(&self.segment.entry(root).description))
    }

    pub fn is_constant(&self, id: PatternId) -> bool {
        let is_constant = |&op: &usize| self.segment.constants.has_data(self.segment.ops[op].result());
        self.patterns[id].members.last().is_some_and(is_constant)
    }

    /// The living patterns, each before those that read it.
    pub fn in_order(&self) -> Vec<PatternId> {
        let mut ids: Vec<PatternId> = self.patterns.node_indices().filter(|&id| self.is_alive(id)).collect();
        ids.sort_by_cached_key(|&id| self.patterns[id].order);
        ids
    }

    /// The patterns that this one reads, each with a value that it reads.
    pub fn producers(&self, id: PatternId) -> impl DoubleEndedIterator<Item = (PatternId, Value)> {
        self.patterns[id].inputs.iter().filter_map(|&value| Some((self.owner(value)?, value)))
    }

    pub fn consumers(&self, id: PatternId) -> impl Iterator<Item = (PatternId, Value)> {
        let edges = self.patterns.edges_directed(id, Direction::Outgoing).map(|edge| (edge.target(), *edge.weight()));
        edges.filter(|&(target, value)| self.reads(target, value))
    }

    /// What the union of some patterns has to store.
    pub fn outputs(&self, ids: &[PatternId]) -> Vec<Value> {
        let results = |&id: &PatternId| {
            let owned = self.patterns[id].members.iter().filter(move |&&op| self.owners[op] == Some(id));
            owned.flat_map(|&op| self.segment.ops[op].results.iter().copied())
        };
        let (mut outputs, mut unread): (Vec<Value>, Vec<Value>) =
            ids.iter().flat_map(results).partition(|&value| (self.segment.escapes)(value));
        for (_, value) in ids.iter().flat_map(|&id| self.consumers(id)).filter(|(reader, _)| !ids.contains(reader)) {
            if let Some(at) = unread.iter().position(|&other| other == value) {
                outputs.push(unread.swap_remove(at));
            }
            if unread.is_empty() {
                break;
            }
        }
        outputs.sort_unstable_by_key(|&value| self.segment.producer(value));
        outputs
    }

    pub fn union(&self, ids: &[PatternId]) -> Members {
        let mut members: Members = ids.iter().flat_map(|&id| &self.patterns[id].members).copied().collect();
        members.sort();
        members.dedup();
        members
    }

    pub fn verdict(&mut self, ids: &[PatternId]) -> Result<Verdict, Refusal> {
        let (members, outputs) = (self.union(ids), self.outputs(ids));
        self.segment.verdict(self.catalog, &members, &outputs)
    }

    /// Makes one pattern of two, with the new order that [`Self::reordering`] gave for them.
    pub fn merge(&mut self, pair: [PatternId; 2], reordering: Reordering) -> PatternId {
        let members = self.union(&pair);
        let steps = pair.into_iter().flat_map(|id| std::mem::take(&mut self.patterns[id].steps)).collect();
        let [a, b] = pair;
        let (kept, gone) = if self.patterns[a].degree >= self.patterns[b].degree { (a, b) } else { (b, a) };
        let readers: Vec<_> = self.consumers(gone).filter(|&(reader, _)| reader != kept).collect();
        for op in std::mem::take(&mut self.patterns[gone]).members {
            self.owners[op] = self.owners[op].map(|owner| if owner == gone { kept } else { owner });
        }
        readers.into_iter().for_each(|(reader, value)| self.connect(kept, reader, value));
        self.set_members(kept, members);
        (self.patterns[kept].steps, self.patterns[kept].order) = (steps, reordering.merged);
        reordering.moved.into_iter().for_each(|(id, order)| self.patterns[id].order = order);
        kept
    }
}
