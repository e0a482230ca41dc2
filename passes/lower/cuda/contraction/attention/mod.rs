//! Attention and its gradient. No score leaves the registers of the thread that makes it.
//!
//! `rows` finds the reductions along each row of scores, such as its greatest and its sum, and stores them. Then the
//! `consumers` of the weights make their scores again. Both `walk` over what is `visible`. What the program does to a
//! row happens as it is written, memory is linear in the lengths, and no sum needs an atomic.

mod consumers;
mod cores;
mod operand;
mod rows;
mod slab;
mod visible;
mod walk;

use irc_dialects::internal::*;
use irc_dialects::ir::Value;
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, error};
use rustc_hash::FxHashSet;

use self::cores::{Cores, WARP_LINES};
use self::visible::Visible;
use self::walk::Kept;
use crate::fusion::attention::{AttentionPlan, Part, Side};
use crate::fusion::index::digits;
use crate::fusion::{Group, Nest, Role, Root};
use crate::lower::cuda::Gpu;
use crate::lower::cuda::grid::{apart, unflattened};
use crate::lower::kernel::{BLOCK, KernelBuilder, MmaType, Pointer, Val, WARP};
use crate::lower::launch::{Buffer, Launch};

/// Shared memory has room for the operands of so many products that make scores.
const MOST_SCORES: usize = 2;
/// Up to so many queries, as in decoding, scores take little memory, and a block's lines would be mostly padding.
const FEW_QUERIES: i64 = 4;
/// The queries or keys of one block.
const KEPT: usize = BLOCK / WARP * WARP_LINES;

struct Attention<'a> {
    group: &'a Group<'a>,
    nest: &'a Nest,
    plan: &'a AttentionPlan,
    gpu: Gpu,
    cores: Cores,
    batches: Dim,
    queries: Dim,
    keys: Dim,
    /// Each reduction along the rows, with the array of its results.
    reductions: Vec<(&'a Root, Buffer)>,
    visible: Option<Visible>,
}

/// None where the operations had better run one by one.
pub fn lower(group: &Group, gpu: Gpu) -> Result<Option<Launch>> {
    let planned = group.plan().ok().and_then(|plan| Some((&plan.nests[0], plan.attention.as_ref()?)));
    let (nest, plan) = planned.ok_or_else(|| error!(Internal, "attention has no plan"))?;
    let [batches, queries, keys] =
        [&plan.batch, &plan.queries, &nest.space.columns].map(|axes| nest.space.extent(axes));
    if nest.products.len() > MOST_SCORES || queries.is_at_most(FEW_QUERIES.into()) {
        return Ok(None);
    }
    let mut launch = Launch::default();
    let along = nest.roots.iter().filter(|root| root.role == Role::Along);
    let reductions = along
        .map(|root| (root, launch.add_temporary(group.function.ty(root.value).element, batches * queries)))
        .collect();
    let cores = Cores(MmaType::Tf32);
    let mut attention = Attention { group, nest, plan, gpu, cores, batches, queries, keys, reductions, visible: None };
    attention.cores = attention.choose_cores();
    attention.visible = attention.find_masks(&mut launch);

    let mut segments = Vec::from_iter(attention.visible.as_ref().map(|visible| attention.look_at_masks(visible)));
    segments.push(attention.rows());
    segments.extend(attention.consumers()?);
    launch.phases = apart(segments)?;
    Ok(Some(launch))
}

impl<'a> Attention<'a> {
    /// The index of a score.
    fn score(&self, batch: Dim, query: Dim, key: Dim) -> Shape {
        let mut index = Shape::from_elem(key, self.nest.space.sizes.len());
        for (axes, flat) in [(&self.plan.batch, batch), (&self.plan.queries, query)] {
            axes.iter()
                .zip(digits(flat, &self.nest.space.sizes_of(axes)))
                .for_each(|(&axis, digit)| index[axis] = digit);
        }
        index
    }

    /// Where a product's factors stand, for a key or else a query, and a position along its width.
    fn factors(&self, side: &Side, batch: Dim, is_key: bool, line: Dim, along: Dim) -> Shape {
        let (query, key) = if is_key { (Dim::ZERO, line) } else { (line, Dim::ZERO) };
        side.factors(&self.score(batch, query, key), along)
    }

    fn lines(&self, are_keys: bool) -> Dim {
        if are_keys { self.keys } else { self.queries }
    }

    /// Of one step of a walk, whose registers hold the scores of so many products.
    fn passed_lines(&self, products: usize) -> usize {
        if products > 1 || self.cores.0 == MmaType::Tf32 { 32 } else { 64 }
    }

    /// How many it takes to keep all keys, or else all queries.
    fn blocks(&self, keep_keys: bool) -> Dim {
        self.lines(keep_keys).ceil_div(KEPT) * self.batches
    }

    /// Under a causal mask the first keys and the last queries have the most work, so their blocks start first.
    fn kept(&self, k: &KernelBuilder, are_keys: bool, block: Val) -> Kept {
        let pieces = self.lines(are_keys).ceil_div(KEPT);
        let at = unflattened(k, block, &[pieces, self.batches]);
        let piece = if are_keys { at[0] } else { k.sub(pieces - 1, at[0]) };
        Kept { are_keys, batch: k.new_index(at[1], self.batches), first: k.mul(piece, KEPT) }
    }

    /// The products whose scores these roots read.
    fn sources(&self, roots: &[&Root]) -> Vec<&'a Side> {
        let is_read = |side: &&Side| roots.iter().any(|root| self.reads(root, side.node.result));
        self.plan.sides.iter().filter(|side| side.part == Part::Scores).filter(is_read).collect()
    }

    /// Whether a root reads a product's score itself, as opposed to through a reduction.
    fn reads(&self, root: &Root, product: Value) -> bool {
        let mut reached = FxHashSet::from_iter([product]);
        for node in self.group.nodes.iter().filter(|node| node.is_trivial() || node.result == root.value) {
            if node.operands.iter().any(|operand| reached.contains(operand)) {
                reached.insert(node.result);
            }
        }
        reached.contains(&root.value)
    }

    fn results(&self, k: &KernelBuilder, root: &Root, buffer: Buffer, batch: Dim) -> Pointer {
        k.offset(k.buffer(buffer, self.group.function.ty(root.value).element), batch * self.queries)
    }
}
