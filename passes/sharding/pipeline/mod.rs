//! The part of `partition` that gives each rank only some of the work: a pipeline, or meshes on chosen ranks.
//!
//! The program is partitioned as if every rank ran all of it, and `flow` reads the result as a graph. In a pipeline,
//! `phases` says when each operation runs, `stages` where those of a micro-batch do, with `backward` and `balance`,
//! and `ends` where the others do. With chosen ranks, `meshes` does. The `writer` then makes tasks and sends.

mod accumulate;
mod backward;
mod balance;
mod ends;
mod flow;
mod meshes;
mod phases;
mod stages;
mod writer;

use irc_dialects::Result;
use irc_dialects::dist::staged::{Excerpt, Reassembly, Staged};
use irc_dialects::dist::{Phase, Pipeline};
use irc_dialects::internal::*;
use irc_dialects::ir::Function;
use rayon::prelude::*;

use self::flow::Flow;
use super::{completion, partition};
use crate::Context;

/// Where and when an operation runs. Outside a micro-batch, and with chosen ranks, a `stage` only stands for its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Site {
    phase: Phase,
    stage: usize,
}

impl Site {
    /// The position of its ranks, where the stages are dealt in turn to so many sets of them.
    fn place(self, places: usize) -> usize {
        self.stage % places
    }
}

/// The `partition` pass.
pub fn run(function: &Function, context: &mut Context) -> Result<Function> {
    let chooses_ranks = function.meshes().iter().any(|mesh| mesh.chosen_ranks().is_some());
    let staged = match function.pipeline() {
        _ if function.is_partitioned() => return Ok(function.clone()),
        Some(pipeline) => pipelined(function, pipeline, context)?,
        None if chooses_ranks => meshes::on_their_ranks(partition::without_buckets(function, context)?)?,
        None => return partition::run(function, context),
    };
    Staged::read(&staged)?.check_progress()?;
    in_each_task(&staged, context, |task, _| {
        let mut task = task.clone();
        partition::join_small_all_reduces(&mut task.ops)?;
        Ok(task)
    })
}

fn pipelined(function: &Function, pipeline: &Pipeline, context: &mut Context) -> Result<Function> {
    let mut whole = partition::without_buckets(&completion::cut_into_micro_batches(function, pipeline)?, context)?;
    let sizes = flow::add_size_values(&mut whole);
    let repeated = phases::repeated_results(&Flow::new(&whole, &sizes))?;
    let whole = accumulate::one_of_the_copies(whole, &repeated)?;
    let mut flow = Flow::new(&whole, &sizes);
    let work = phases::of_ops(&mut flow, pipeline)?;
    let sites = stages::of_micro_batch(&flow, &work, pipeline, context)?;
    writer::write(&flow, &ends::placement(&flow, &work, sites, pipeline)?)
}

/// Runs a pass on the code of each task of a staged function.
pub fn in_each_task(
    function: &Function,
    context: &mut Context,
    pass: impl Fn(&Function, &mut Context) -> Result<Function> + Sync,
) -> Result<Function> {
    let staged = Staged::read(function)?;
    let (interrupt, blank) = (irc_dialects::interrupt::Interrupt::current(), context.for_a_task(function));
    let change = |task: usize| {
        let (excerpt, mut own) = (staged.excerpt(task), blank.clone());
        let function = interrupt.during(|| pass(&excerpt.function, &mut own))?;
        Ok((Excerpt { function, ..excerpt }, own))
    };
    let changed: Vec<(Excerpt, Context)> =
        (0..staged.tasks.len()).into_par_iter().map(change).collect::<Result<_>>()?;
    let mut reassembly = Reassembly::new(&staged);
    for (task, (excerpt, own)) in changed.into_iter().enumerate() {
        reassembly.replace(&[task], &excerpt, |_| task);
        context.reasons.extend(own.reasons);
        context.warnings.extend(own.warnings);
    }
    Ok(reassembly.finish())
}
