//! What a loop nest reads: each value, at each index at which it is needed.

use indexmap::IndexMap;
use irc_dialects::internal::*;
use irc_dialects::ir::{Combine, Function, Index, Value};
use irc_dialects::shape::{Dim, Shape};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::cost::body_cost;
use super::group::{Group, Node};
use super::index::{factors_at, flatten, invert, is_conditional};
use super::plan::Refusal;
use super::route::mentions;

/// The most indices at which one nest may need a computed value. Without a limit, a chain of stencils is exponential.
pub const MOST_INDICES: usize = 4;
/// From this cost on, an element that several sweeps need is kept for the later ones.
const WORTH_KEEPING: u32 = 4;
/// Stands in for a position that is read from data.
const UNKNOWN_POSITION: u32 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Read {
    pub index: Shape,
    /// Whether the element is read only for some positions, or where data say.
    pub is_conditional: bool,
    /// Whether every element of the value is read at some position.
    pub is_whole: bool,
}

impl Read {
    pub fn whole(index: Shape) -> Self {
        Self { index, is_conditional: false, is_whole: true }
    }

    /// What a node reads of each operand where its factors stand at `at`, which this read of its result implies.
    pub fn through(&self, function: &Function, node: &Node, at: &[Dim]) -> SmallVec<[Read; 2]> {
        let description = &node.description;
        let read = |(operand, &value): (usize, &Value)| {
            let (access, shape) = (&description.operands[operand], &function.ty(value).shape);
            let mut index = node.operand_index(function, operand, at);
            for (dim, source) in access.iter().enumerate() {
                if let Index::Data(source) = *source {
                    let sizes = &function.ty(node.operands[source]).shape;
                    let place = flatten(&node.operand_index(function, source, at), sizes);
                    index[dim] = place * shape[dim] + Dim::index(UNKNOWN_POSITION, shape[dim]);
                }
            }
            let is_whole = self.is_whole && invert(access, shape, &description.factors, &index).is_some();
            Read { index, is_conditional: self.is_conditional || is_conditional(access), is_whole }
        };
        node.operands.iter().enumerate().map(read).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Use {
    pub value: Value,
    pub read: Read,
    /// A bit for each sweep over the row that needs it.
    pub sweeps: u64,
    /// Whether the first of those sweeps leaves it in a buffer as long as the row, for the others.
    pub is_kept: bool,
}

/// Collects the reads of one nest, from its roots back to inputs and to values that loops compute.
pub struct Reads<'a> {
    group: &'a Group<'a>,
    pending: IndexMap<Value, IndexMap<Read, u64, FxBuildHasher>, FxBuildHasher>,
}

impl<'a> Reads<'a> {
    pub fn new(group: &'a Group<'a>) -> Self {
        Self { group, pending: IndexMap::default() }
    }

    pub fn add(&mut self, value: Value, read: Read, sweeps: u64) {
        if self.group.function.value(value).literal.is_none() {
            *self.pending.entry(value).or_default().entry(read).or_default() |= sweeps;
        }
    }

    /// Adds what the body of a node reads. A scatter's does not read the operand that it starts from.
    pub fn add_operands(&mut self, node: &Node, read: &Read, at: &[Dim], sweeps: u64) {
        let skipped = usize::from(matches!(node.description.combine, Combine::Update(_)));
        for (&value, read) in node.operands.iter().zip(read.through(self.group.function, node, at)).skip(skipped) {
            self.add(value, read, sweeps);
        }
    }

    /// All reads, those of a value before those of its operands.
    pub fn finish(mut self, columns: &[usize]) -> Result<Vec<Use>, Refusal> {
        let (group, mut uses) = (self.group, Vec::new());
        let costs = cone_costs(group);
        for node in group.nodes.iter().rev().filter(|node| node.is_trivial()) {
            let Some(reads) = self.pending.swap_remove(&node.result) else { continue };
            if reads.len() > MOST_INDICES && !node.description.only_moves_data() || reads.len() > 8 * MOST_INDICES {
                return Err(Refusal::TooManyIndices);
            }
            if node.is_indirect() && !reads.keys().any(|read| read.is_whole) {
                return Err(Refusal::UncheckedIndices);
            }
            for (read, sweeps) in reads {
                let is_shared = sweeps.count_ones() > 1 && !read.is_conditional && mentions(&read.index, columns);
                let is_kept = is_shared && costs[&node.result] >= WORTH_KEEPING;
                let computed_in = if is_kept { 1 << sweeps.trailing_zeros() } else { sweeps };
                self.add_operands(node, &read, &factors_at(&node.description, &read.index), computed_in);
                uses.push(Use { value: node.result, read, sweeps, is_kept });
            }
        }
        for (value, reads) in self.pending {
            uses.extend(reads.into_iter().map(|(read, sweeps)| Use { value, read, sweeps, is_kept: false }));
        }
        // A lone operation cannot be taken apart, so it has to make do with long positions.
        let is_usable = |position: &Dim| is_manageable(*position) || (group.nodes.len() == 1 && position.is_valid());
        let is_valid = uses.iter().flat_map(|each| &each.read.index).all(is_usable);
        if is_valid { Ok(uses) } else { Err(Refusal::TooManyIndices) }
    }
}

/// Whether a position leaves room for the lowering to put longer expressions in place of its variables.
pub fn is_manageable(position: Dim) -> bool {
    position.is_valid() && position.weight() <= 160
}

/// For each trivial node, about what an element costs. Operands that are broadcast along the last dim are free.
fn cone_costs(group: &Group) -> FxHashMap<Value, u32> {
    let mut costs: FxHashMap<Value, u32> = FxHashMap::default();
    for node in group.nodes.iter().filter(|node| node.is_trivial()) {
        let varies = |value: &&Value| group.function.ty(**value).shape.last().is_some_and(|&size| size != Dim::ONE);
        let before = node.operands.iter().filter(varies).filter_map(|value| costs.get(value));
        costs.insert(node.result, before.fold(body_cost(&node.description), |sum, &cost| sum.saturating_add(cost)));
    }
    costs
}
