//! The scores seen as a batch of matrices, with a row for each query and a column for each key.

use irc_dialects::Result;
use irc_dialects::shape::{Dim, Shape};

use super::QUERIES_IN_A_BLOCK;
use crate::fusion::attention::{AttentionPlan, Side};
use crate::fusion::index::digits;
use crate::fusion::{Group, Space};
use crate::lower::Target;
use crate::lower::cpu::contraction::epilogue::Epilogue;
use crate::lower::cpu::vectors::for_each_vector;
use crate::lower::kernel::elements::{Evaluator, Lanes};
use crate::lower::kernel::{KernelBuilder, Pointer, Val};

#[derive(Clone, Copy)]
pub struct Axes<'a> {
    pub group: &'a Group<'a>,
    pub plan: &'a AttentionPlan,
    space: &'a Space,
    pub target: Target,
    pub batches: Dim,
    pub queries: Dim,
    pub keys: Dim,
}

/// Neighbouring queries of one batch.
#[derive(Clone, Copy)]
pub struct Block {
    pub batch: Dim,
    pub first: Val,
    pub count: Val,
    /// The range of the keys that they see, unless it is always all.
    pub keys: Option<[Val; 2]>,
    /// From one row of scores to the next.
    pub stride: Dim,
}

impl Block {
    pub fn row(self, k: &KernelBuilder, rows: Pointer, line: Val) -> Pointer {
        k.offset(rows, k.mul(line, self.stride))
    }
}

impl<'a> Axes<'a> {
    pub fn new(group: &'a Group<'a>, plan: &'a AttentionPlan, space: &'a Space, target: Target) -> Self {
        let [batches, queries, keys] = [&plan.batch, &plan.queries, &space.columns].map(|axes| space.extent(axes));
        Self { group, plan, space, target, batches, queries, keys }
    }

    pub fn most_in_a_block(self) -> Dim {
        self.queries.min(QUERIES_IN_A_BLOCK)
    }

    /// The index of a score.
    pub fn score(self, batch: Dim, query: Dim, key: Dim) -> Shape {
        let mut index = Shape::from_elem(key, self.space.sizes.len());
        for (axes, flat) in [(&self.plan.batch, batch), (&self.plan.queries, query)] {
            axes.iter().zip(digits(flat, &self.space.sizes_of(axes))).for_each(|(&axis, digit)| index[axis] = digit);
        }
        index
    }

    /// The index of the first score in a row of a block.
    pub fn query(self, k: &KernelBuilder, block: Block, line: Val) -> Shape {
        self.score(block.batch, k.new_index(k.add(block.first, line), self.queries), Dim::ZERO)
    }

    pub fn key_range(self, k: &KernelBuilder, block: Block) -> [Val; 2] {
        block.keys.unwrap_or_else(|| [k.index(0), k.dim(self.keys)])
    }

    /// Reads the rows of a product's operand that belong to a block. `put` is given each vector with its line and its
    /// place in that line.
    pub fn read_queries(
        self,
        k: &KernelBuilder,
        block: Block,
        (side, operand): (&Side, usize),
        put: impl Fn(Val, Dim, Val),
    ) -> Result<()> {
        k.try_for_each(0, block.count, 1, |line| {
            let (score, width) = (self.query(k, block, line), side.width());
            for_each_vector(k, self.target.lanes(), k.index(0), k.dim(width), width, |along, lanes| {
                let index = side.node.operand_index(self.group.function, operand, &side.factors(&score, along));
                put(line, along, Evaluator::new(k, self.group).value(side.node.operands[operand], &index, lanes)?);
                Ok(())
            })
        })
    }

    /// Stores whatever hangs on a vector of a product's sums, where its factors stand at `at`.
    pub fn store_results(self, k: &KernelBuilder, side: &Side, at: &[Dim], sums: Val, lanes: Lanes) -> Result<()> {
        Epilogue { group: self.group, product: &side.node, target: self.target }.store(k, at, sums, lanes)
    }
}
