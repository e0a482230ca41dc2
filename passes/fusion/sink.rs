//! The first stage: trivial operations sink into the loop nests that read them.
//!
//! Operations are visited last to first, so when one is reached, every index at which it is read is known. One that
//! only rearranges or makes up data is copied into each reader; any other sinks if it has one reader, which does not
//! read its elements many times over.

use std::rc::Rc;

use irc_dialects::internal::*;
use irc_dialects::ir::{Combine, FactorKind, Index, Value};
use irc_dialects::shape::Dim;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::catalog::EntryId;
use super::group::Node;
use super::index::{factors_at, flatten, slides, stride, variables};
use super::plan::{DEEPEST, MOST_EXTRA_PIECES, MOST_OPERATIONS, extra_pieces, fits_a_piece, is_wide};
use super::reads::{MOST_INDICES, Read, is_manageable};
use super::segment::{Members, Segment};

/// The dearest operation that is computed at several indices rather than stored.
const CHEAP: u32 = 4;

/// A nest's need for a value.
#[derive(Clone)]
struct Demand {
    pattern: usize,
    read: Read,
    /// Whether the nest comes back to the same elements, as under a broadcast.
    repeats: bool,
    depth: usize,
}

/// What reading a node's result means for its operands.
struct Passage {
    /// For each operand, with whether the node comes back to the same elements of it.
    reads: SmallVec<[(Read, bool); 2]>,
    is_manageable: bool,
}

/// What a pattern starts as.
pub struct Seed {
    pub members: Members,
    pub is_kernel: bool,
    /// Of all members, at each index at which they are read.
    extra_pieces: usize,
}

struct Sinking<'a> {
    segment: &'a Segment<'a>,
    /// With their members from last to first.
    patterns: Vec<Seed>,
    demands: FxHashMap<Value, SmallVec<[Demand; 1]>>,
    /// By operation: whether something that is no kernel reads its result.
    is_pinned: Vec<bool>,
    passages: FxHashMap<(EntryId, Option<Read>), Rc<Passage>>,
}

/// The first patterns, in the order of their roots. Operations that nothing needs are in none.
pub fn patterns(segment: &Segment, sinks: bool) -> Vec<Seed> {
    let (patterns, demands, passages) = Default::default();
    let mut sinking = Sinking { segment, patterns, demands, is_pinned: vec![false; segment.ops.len()], passages };
    (0..segment.ops.len()).rev().for_each(|op| sinking.visit(op, sinks));
    sinking.patterns.reverse();
    sinking.patterns.iter_mut().for_each(|seed| seed.members.reverse());
    sinking.patterns
}

impl Sinking<'_> {
    fn visit(&mut self, op: usize, sinks: bool) {
        let segment = self.segment;
        let Some(entry) = &segment.entries[op] else { return self.leave_outside(op) };
        let node = segment.node(op);
        let mut demands = self.demands.remove(&node.result).unwrap_or_default();
        demands.sort_by_key(|demand| demand.pattern);
        let mut is_stored = self.is_pinned[op] || (segment.escapes)(node.result);
        let operands = node.operands.iter().filter(|&&operand| !segment.is_literal(operand)).count();
        let is_free = operands == 0 && entry.cost <= 1 || operands == 1 && node.is_layout();
        let has_one_reader = demands.first().map(|first| first.pattern) == demands.last().map(|last| last.pattern);
        let may_be_copied = !is_stored || entry.is_view || is_free && operands == 0;
        // Reading the narrow elements is cheaper than reading a wide copy.
        let is_free = is_free || node.is_widening(segment.function) || node.is_dequantising();
        for demands in demands.chunk_by(|a, b| a.pattern == b.pattern) {
            let may_sink = sinks && node.is_trivial() && may_be_copied && (is_free || has_one_reader);
            let has_sunk = may_sink && self.sink(op, &node, is_free, demands);
            is_stored |= !has_sunk;
        }
        match is_stored {
            true if entry.is_view => self.leave_outside(op),
            true => self.start_nest(op, &node),
            false => {}
        }
    }

    fn leave_outside(&mut self, op: usize) {
        self.segment.ops[op].for_each_use(|value| {
            self.segment.producer(value).into_iter().for_each(|producer| self.is_pinned[producer] = true);
        });
        self.patterns.push(Seed { members: vec![op], is_kernel: false, extra_pieces: 0 });
    }

    fn start_nest(&mut self, op: usize, node: &Node) {
        let pattern = self.patterns.len();
        let passage = self.passage(op, node, None);
        self.demand_operands(node, &passage, pattern, false, 1);
        self.patterns.push(Seed { members: vec![op], is_kernel: true, extra_pieces: extra_pieces(&node.description) });
    }

    /// Adds an operation to the pattern that makes these demands, if the policy allows it.
    fn sink(&mut self, op: usize, node: &Node, is_free: bool, demands: &[Demand]) -> bool {
        let (segment, pattern) = (self.segment, demands[0].pattern);
        let mut reads: SmallVec<[&Read; 2]> = SmallVec::new();
        for demand in demands {
            if !reads.contains(&&demand.read) && reads.len() <= 4 * MOST_INDICES {
                reads.push(&demand.read);
            }
        }
        let depth = 1 + demands.iter().map(|demand| demand.depth).max().unwrap_or(0);
        let repeats = demands.iter().any(|demand| demand.repeats);
        let most_reads = match segment.entry(op).cost {
            _ if is_free && node.description.only_moves_data() => 4 * MOST_INDICES,
            ..=CHEAP => MOST_INDICES,
            _ => 1,
        };
        let seed = &self.patterns[pattern];
        let pieces = seed.extra_pieces + reads.len() * extra_pieces(&node.description);
        let has_room = match is_wide(&segment.entry(seed.members[0]).description) {
            true => fits_a_piece(node),
            false => seed.members.len() < MOST_OPERATIONS / 2 && pieces <= MOST_EXTRA_PIECES,
        };
        if !has_room
            || depth > DEEPEST / 2
            || reads.len() > most_reads
            || node.is_indirect() && !reads.iter().any(|read| read.is_whole)
        {
            return false;
        }
        let passages: SmallVec<[Rc<Passage>; 1]> =
            reads.iter().map(|read| self.passage(op, node, Some(read))).collect();
        let root = &segment.node(self.patterns[pattern].members[0]);
        let is_constant = |value: Value| segment.constants.has_data(value);
        let is_wanted = match root.is_product() {
            true => is_free && passages.iter().all(|passage| self.suits_product(op, root, node, passage)),
            false => is_free || !repeats && (is_constant(root.result) || !is_constant(node.result)),
        };
        if !is_wanted || root.is_empty() || node.is_empty() || passages.iter().any(|passage| !passage.is_manageable) {
            return false;
        }
        passages.into_iter().for_each(|passage| self.demand_operands(node, &passage, pattern, repeats, depth));
        self.patterns[pattern].members.push(op);
        self.patterns[pattern].extra_pieces = pieces;
        true
    }

    /// Whether a product can read through a change of layout where the data lie. One that breaks up a summed factor, or
    /// for a library any factor, is better done by the kernel that writes them.
    fn suits_product(&self, op: usize, root: &Node, node: &Node, passage: &Passage) -> bool {
        let segment = self.segment;
        let Some((&operand, (read, _))) = node.operands.iter().zip(&passage.reads).next() else { return true };
        let is_computed = segment.producer(operand).is_some() && !segment.constants.has_data(operand);
        if segment.entry(op).is_view || !is_computed || node.description.operands[0].iter().any(slides) {
            return true;
        }
        let offset = flatten(&read.index, &segment.function.ty(operand).shape);
        let mut factors = root.description.factors.iter().enumerate();
        let may_break = |kind| kind == FactorKind::Parallel && !segment.costs.calls_library;
        factors.all(|(id, factor)| may_break(factor.kind) || stride(offset, id).is_some())
    }

    fn demand_operands(&mut self, node: &Node, passage: &Passage, pattern: usize, repeats: bool, depth: usize) {
        for (operand, (read, again)) in node.operands.iter().zip(&passage.reads) {
            if self.segment.producer(*operand).is_some() {
                self.demands.entry(*operand).or_default().push(Demand {
                    pattern,
                    read: read.clone(),
                    repeats: repeats || *again,
                    depth,
                });
            }
        }
    }

    /// With no read, the node is the root of a nest whose axes are its factors.
    fn passage(&mut self, op: usize, node: &Node, read: Option<&Read>) -> Rc<Passage> {
        let (function, description) = (self.segment.function, &node.description);
        let work_out = || {
            let at = read.map_or_else(|| variables(&description.sizes()), |read| factors_at(description, &read.index));
            let reads = read.unwrap_or(&Read::whole(at.clone())).through(function, node, &at);
            let mut reads: SmallVec<[_; 2]> =
                reads.into_iter().zip((0..).map(|operand| rereads(node, operand))).collect();
            if matches!(description.combine, Combine::Update(_)) {
                reads[0] = (Read::whole(variables(&description.ty.shape)), false);
            }
            let is_manageable = reads.iter().flat_map(|(read, _)| &read.index).all(|&position| is_manageable(position));
            Rc::new(Passage { reads, is_manageable })
        };
        self.passages.entry((self.segment.entry(op).id, read.cloned())).or_insert_with(work_out).clone()
    }
}

/// Whether a node may read one element of an operand for several positions of its factors.
fn rereads(node: &Node, operand: usize) -> bool {
    let (factors, access) = (&node.description.factors, &node.description.operands[operand]);
    let is_used = |id: usize| factors[id].size == Dim::ONE || access.iter().any(|dim| dim.factors().contains(&id));
    !(0..factors.len()).all(is_used) || access.iter().any(|dim| slides(dim) || matches!(dim, Index::Data(_)))
}
