//! Attention and its gradient, as one kernel that keeps a few rows of scores at a time.
//!
//! Rows are not cut into blocks of keys, so what the program does to a row happens exactly as it is written, to rows
//! that are fully masked too. Memory is linear in the number of keys.

mod axes;
mod over_keys;
mod over_queries;
mod scores;
mod visible;

use irc_dialects::ir::ElementType::F32;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, error};

use self::axes::{Axes, Block};
use self::over_keys::OverKeys;
use self::over_queries::OverQueries;
use self::scores::Scores;
use self::visible::Visible;
use crate::fusion::Group;
use crate::fusion::attention::Part;
use crate::fusion::index::digits;
use crate::lower::Target;
use crate::lower::cpu::loops::ScoreRows;
use crate::lower::cpu::vectors::even_part;
use crate::lower::kernel::{KernelBuilder, Pointer};
use crate::lower::launch::{Buffer, Launch, Phase};

const QUERIES_IN_A_BLOCK: usize = 48;
/// Where sums over the queries tie the blocks of a batch together, a batch is cut up until there are this many tasks.
const LEAST_TASKS: usize = 16;
/// Added to the length of a row, so that the rows of a block do not all fall into the same sets of the cache.
const PADDING: usize = 16;

pub fn lower(group: &Group, target: Target) -> Result<Launch> {
    let attention = Attention::new(group, target)?;
    let mut launch = Launch::default();
    let (batches, tasks) = (attention.axes.batches, attention.tasks_in_a_batch);
    let shared = attention.over_queries.iter().filter(|_| tasks != Dim::ONE);
    let partial: Vec<Buffer> = shared.map(|each| launch.add_temporary(F32, batches * tasks * each.length())).collect();
    launch.phases.push(attention.phase(&partial)?);
    for (number, (each, &buffer)) in attention.over_queries.iter().zip(&partial).enumerate() {
        launch.phases.push(Phase { joins_previous: number > 0, ..each.finishing_phase(buffer, tasks)? });
    }
    Ok(launch)
}

/// The schedule: a task takes every so-manyth block of the queries of one batch.
struct Attention<'a> {
    axes: Axes<'a>,
    scores: Vec<Scores<'a>>,
    rows: ScoreRows<'a>,
    visible: Option<Visible<'a>>,
    over_keys: Vec<OverKeys<'a>>,
    over_queries: Vec<OverQueries<'a>>,
    blocks: Dim,
    tasks_in_a_batch: Dim,
    /// From one row of scores to the next.
    stride: Dim,
}

/// A thread's memory, for each product of each kind.
struct Scratch {
    keys: Vec<Pointer>,
    values: Vec<Pointer>,
    /// A block of rows for each product that makes scores. The weights take their place.
    rows: Vec<Pointer>,
}

impl<'a> Attention<'a> {
    fn new(group: &'a Group<'a>, target: Target) -> Result<Self> {
        let planned = group.plan().ok().and_then(|plan| Some((&plan.nests[0], plan.attention.as_ref()?)));
        let (nest, plan) = planned.ok_or_else(|| error!(Internal, "attention has no plan"))?;
        let axes = Axes::new(group, plan, &nest.space, target);
        let (mut scores, mut over_keys, mut over_queries) = (Vec::new(), Vec::new(), Vec::new());
        for side in &plan.sides {
            match side.part {
                Part::Scores => scores.push(Scores::new(axes, side)),
                Part::OverKeys { weights } => over_keys.push(OverKeys::new(axes, side, weights)),
                Part::OverQueries { weights } => over_queries.push(OverQueries::new(axes, side, weights)),
            }
        }
        let rows = ScoreRows::new(group, nest, &plan.weights, target);
        let blocks = axes.queries.ceil_div(QUERIES_IN_A_BLOCK);
        let tasks_in_a_batch = match over_queries.first() {
            None => blocks,
            // A task has sums of its own, which should take no more room than its scores would.
            Some(first) => {
                let most = axes.queries.ceil_div(first.stride().max(QUERIES_IN_A_BLOCK));
                Dim::from(LEAST_TASKS).ceil_div(axes.batches.max(1)).min(most).max(1)
            }
        };
        Ok(Attention {
            visible: Visible::new(axes, nest, rows.widest_step()),
            stride: scores[0].row_length() + PADDING,
            axes,
            scores,
            rows,
            over_keys,
            over_queries,
            blocks,
            tasks_in_a_batch,
        })
    }

    /// The sums over the queries go to `partial`, a part for each task. With none, the task has them all to itself.
    fn phase(&self, partial: &[Buffer]) -> Result<Phase> {
        let Axes { batches, queries, keys, plan, target, .. } = self.axes;
        let tasks = batches * self.tasks_in_a_batch;
        let k = KernelBuilder::new(target.capabilities());
        let scratch = self.scratch(&k);
        let (begin, _) = k.task_range();
        k.for_each_task(tasks, |task| {
            let at = digits(task, &[batches, self.tasks_in_a_batch]);
            let (batch, first_block) = (at[0], at[1]);
            k.guard(k.or(k.equal(task, begin), k.equal(first_block, 0)), || self.pack(&k, batch, &scratch))?;
            let mut sums = Vec::new();
            for (number, each) in self.over_queries.iter().enumerate() {
                sums.push(match partial.get(number) {
                    Some(&buffer) => k.offset(k.buffer(buffer, F32), task * each.length()),
                    None => k.scratch(F32, each.length()),
                });
                each.clear(&k, sums[number]);
            }
            k.try_for_each(first_block, self.blocks, self.tasks_in_a_batch, |block| {
                let [first, end] = even_part(&k, queries, block, self.blocks);
                let block = Block { batch, first, count: k.sub(end, first), keys: None, stride: self.stride };
                self.block(&k, block, &scratch, &sums)
            })?;
            let mut own = self.over_queries.iter().zip(sums).filter(|_| partial.is_empty());
            own.try_for_each(|(each, sums)| each.finish(&k, batch, [k.index(0), k.dim(keys)], sums, Dim::ONE))
        })?;
        let width: Dim = plan.sides.iter().map(|side| side.width()).sum();
        Ok(k.finish(tasks, batches * queries * keys * width))
    }

    fn scratch(&self, k: &KernelBuilder) -> Scratch {
        let rows = 0..self.scores.len().max(self.axes.plan.weights.len());
        Scratch {
            keys: self.scores.iter().map(|each| each.keys.scratch(k)).collect(),
            values: self.over_keys.iter().map(|each| each.values.scratch(k)).collect(),
            rows: rows.map(|_| k.scratch(F32, self.axes.most_in_a_block() * self.stride)).collect(),
        }
    }

    fn pack(&self, k: &KernelBuilder, batch: Dim, scratch: &Scratch) -> Result<()> {
        self.scores.iter().zip(&scratch.keys).try_for_each(|(each, &to)| each.keys.pack_all(k, batch, to))?;
        self.over_keys.iter().zip(&scratch.values).try_for_each(|(each, &to)| each.values.pack_all(k, batch, to))
    }

    fn block(&self, k: &KernelBuilder, mut block: Block, scratch: &Scratch, sums: &[Pointer]) -> Result<()> {
        block.keys = self.visible.as_ref().map(|visible| visible.range(k, block)).transpose()?;
        for ((each, &keys), &rows) in self.scores.iter().zip(&scratch.keys).zip(&scratch.rows) {
            each.multiply(k, block, keys, rows)?;
        }
        k.try_for_each(0, block.count, 1, |line| {
            let buffers: Vec<Pointer> = scratch.rows.iter().map(|&rows| block.row(k, rows, line)).collect();
            self.rows.rewrite(k, self.axes.query(k, block, line), &buffers, block.keys)
        })?;
        for (each, &values) in self.over_keys.iter().zip(&scratch.values) {
            each.multiply(k, block, scratch.rows[each.weights], values)?;
        }
        let mut over_queries = self.over_queries.iter().zip(sums);
        over_queries.try_for_each(|(each, &sums)| each.multiply(k, block, scratch.rows[each.weights], sums))
    }
}
