//! The buffers of a fused function's outermost block, as the plans for its memory see them.

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Value};
use irc_dialects::shape::Typical;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::constants::Constants;

/// Sums of sizes must not overflow, whatever the shapes.
const LARGEST: i64 = 1 << 46;

pub type Owners = SmallVec<[Value; 4]>;

/// A buffer goes by its owner: the value that is written to it, as opposed to the views of that value.
pub struct Buffers {
    /// By value.
    owners: Vec<Value>,
    /// By owner. It is 0 for what is held throughout, and for what lives inside regions.
    sizes: Vec<i64>,
    /// By value, the operation that defines it.
    producers: Vec<Option<u32>>,
    is_returned: Vec<bool>,
    /// For the next value of some state, the argument that it is written over.
    predecessors: FxHashMap<Value, Value>,
    replaced: FxHashSet<Value>,
    /// For each operation, the distinct owners that it reads.
    pub reads: Vec<Owners>,
    /// The bytes of the parameters, and of what is computed when they are loaded.
    pub held_throughout: i64,
}

/// Fusion leaves no primitive on its own but a view.
pub fn is_view(op: &Op) -> bool {
    op.def.is_primitive()
}

impl Buffers {
    pub fn new(function: &Function, typical: &Typical) -> Self {
        let (count, constants) = (function.values().len(), Constants::of(function));
        let size = |value: Value| {
            let ty = function.ty(value);
            let elements = ty.shape.iter().fold(1i64, |count, &dim| count.saturating_mul(typical.size(dim)));
            elements.saturating_mul(ty.element.bytes() as i64).min(LARGEST)
        };
        let mut buffers = Self {
            owners: function.all_values().collect(),
            sizes: vec![0; count],
            producers: vec![None; count],
            is_returned: vec![false; count],
            predecessors: FxHashMap::default(),
            replaced: FxHashSet::default(),
            reads: Vec::with_capacity(function.ops.len()),
            held_throughout: function.params().iter().map(|param| size(param.value)).fold(0, i64::saturating_add),
        };
        let mut is_outer = vec![false; count];
        function.params().iter().for_each(|param| is_outer[param.value.index()] = true);
        for (at, op) in function.ops.iter().enumerate() {
            let mut reads = Owners::new();
            op.for_each_use(|value| reads.extend(is_outer[value.index()].then(|| buffers.owner(value))));
            reads.sort_unstable();
            reads.dedup();
            for &result in &op.results {
                (buffers.producers[result.index()], is_outer[result.index()]) = (Some(at as u32), true);
                if let (true, Some(&source)) = (is_view(op), reads.first()) {
                    buffers.owners[result.index()] = source;
                } else if !constants.contains(result) {
                    buffers.sizes[result.index()] = size(result);
                }
            }
            buffers.reads.push(reads);
        }
        for output in function.outputs() {
            let owner = buffers.owner(output.value);
            buffers.is_returned[owner.index()] = true;
        }
        for (argument, position) in function.replaced_arguments() {
            buffers.predecessors.insert(buffers.owner(function.outputs()[position].value), argument);
            buffers.replaced.insert(argument);
        }
        buffers
    }

    pub fn owner(&self, value: Value) -> Value {
        self.owners[value.index()]
    }

    pub fn size(&self, owner: Value) -> i64 {
        self.sizes[owner.index()]
    }

    pub fn producer(&self, value: Value) -> Option<usize> {
        self.producers[value.index()].map(|at| at as usize)
    }

    pub fn is_returned(&self, owner: Value) -> bool {
        self.is_returned[owner.index()]
    }

    /// Whether it is an argument that a result replaces.
    pub fn is_replaced(&self, owner: Value) -> bool {
        self.replaced.contains(&owner)
    }

    /// The argument whose memory a result of the operation at a position can take.
    pub fn overwritten_by(&self, result: Value, position: usize) -> Option<Value> {
        self.predecessors.get(&result).copied().filter(|argument| self.reads[position].contains(argument))
    }

    /// For each owner, how many operations read it.
    pub fn reader_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.owners.len()];
        self.reads.iter().flatten().for_each(|owner| counts[owner.index()] += 1);
        counts
    }

    /// The bytes that an operation allocates, and those that it frees, given how many readers each owner has left.
    pub fn turnover(&self, op: &Op, position: usize, readers: &[u32]) -> (i64, i64) {
        let is_last = |owner: &Value| readers[owner.index()] == 1;
        let is_new = |result: &&Value| !self.overwritten_by(**result, position).is_some_and(|old| is_last(&old));
        let freed = self.reads[position].iter().filter(|owner| is_last(owner) && !self.is_returned(**owner));
        (op.results.iter().filter(is_new).map(|&it| self.size(it)).sum(), freed.map(|&it| self.size(it)).sum())
    }

    /// The most that is held beside the parameters, when the operations run in an order.
    pub fn peak(&self, ops: &[Op], order: impl IntoIterator<Item = usize>) -> i128 {
        let (mut readers, mut held, mut peak) = (self.reader_counts(), 0i128, 0);
        for position in order {
            let (allocated, freed) = self.turnover(&ops[position], position, &readers);
            peak = peak.max(held + i128::from(allocated));
            held += i128::from(allocated - freed);
            self.reads[position].iter().for_each(|owner| readers[owner.index()] -= 1);
        }
        peak
    }
}
