//! Vectorised, threaded loops for any group, derived from its plan and from the descriptions of its operations.
//!
//! `schedule` orders the loops of a nest, `pace` tunes each sweep and `tasks` cuts the loops up. Then `sweep` writes
//! the work on one row.

mod cuts;
mod pace;
mod partials;
mod scatter;
mod schedule;
mod score_rows;
mod sweep;
mod tasks;
mod transpose;

use irc_dialects::internal::*;
use irc_dialects::shape::Dim;
use irc_dialects::{Name, Result, error};

pub use self::score_rows::ScoreRows;
use self::tasks::Tasks;
use crate::fusion::{Group, KernelPlan, Nest};
use crate::lower::concat::WideConcat;
use crate::lower::kernel::KernelBuilder;
use crate::lower::launch::{Launch, Phase};
use crate::lower::{Target, in_place, parts};

/// Well within the length that a [`Dim`] may have.
const LONGEST_COUNT: u32 = 1200;

/// Takes any group. Its contractions, if it has any, are reductions like the rest.
pub fn lower(group: &Group, target: Target) -> Result<Launch> {
    if let Some(concat) = WideConcat::find(group) {
        // A piece need not start at a cache line.
        return concat.lower(&|piece| lower(piece, Target { streams: false, ..target }));
    }
    let lower_part = |part: &Group| lower(part, target);
    let untiled = group.kind.is_tiled().then(|| KernelPlan::untiled(group));
    match untiled.as_ref().map_or(group.plan(), |plan| plan.as_ref().map_err(|refusal| *refusal)) {
        Ok(plan) => match cuts::between_sweeps(group, plan, target) {
            Some(cuts) => parts::in_turn(group, &cuts, &lower_part),
            None => nests(group, &plan.nests, target),
        },
        // A product that cannot be tiled, in a group that is then no single nest.
        Err(_) if group.nodes.len() > 1 => parts::one_by_one(group, &lower_part),
        Err(refusal) => Err(group.nodes[0].origin.blame(error!(Unsupported, "it has no loop nest: {refusal}"))),
    }
}

/// For the runs in which some symbols are 1. None unless the group is plain nests.
pub fn lower_where_one(group: &Group, symbols: &[Name], target: Target) -> Result<Option<Launch>> {
    let Some(mut plan) =
        KernelPlan::untiled(group).ok().filter(|plan| cuts::between_sweeps(group, plan, target).is_none())
    else {
        return Ok(None);
    };
    let mut narrowed = Group::of(group.function, group.nodes.clone(), group.inputs.clone(), group.outputs.clone());
    (narrowed.minor_dims, narrowed.unit_symbols) = (group.minor_dims.clone(), symbols.to_vec());
    for nest in &mut plan.nests {
        nest.space.sizes.iter_mut().for_each(|size| *size = narrowed.known(*size));
    }
    nests(&narrowed, &plan.nests, target).map(Some)
}

/// The tasks of one nest within a phase.
struct NestTasks<'a> {
    tasks: Dim,
    work: Dim,
    run: Box<WriteTask<'a>>,
}

/// Writes the code of the task with a given number.
type WriteTask<'a> = dyn Fn(&KernelBuilder, Dim) -> Result<()> + 'a;

fn nests(group: &Group, nests: &[Nest], target: Target) -> Result<Launch> {
    let mut launch = Launch::default();
    parts::start_scatters(group, &|part| lower(part, target), &mut launch)?;
    let nests: Vec<Nest> = nests.iter().map(|nest| schedule::refined(group, nest)).collect();
    let all: Vec<Tasks> = nests.iter().map(|nest| Tasks::new(group, nest, target, &mut launch)).collect();
    let main = all.iter().map(|each| NestTasks {
        tasks: each.count(),
        work: each.work(),
        run: Box::new(|k, task| each.run(k, task)),
    });
    let wide_results = || all.iter().filter_map(|each| each.wide_result);
    for result in wide_results() {
        launch.phases.push(result.widen(target)?);
    }
    launch.phases.extend(phases(main.collect(), target)?);
    for result in wide_results() {
        launch.phases.push(result.round(target)?);
    }
    let finishing = all.iter().map(|each| {
        let (tasks, work) = each.finishing();
        NestTasks { tasks, work, run: Box::new(|k, task| each.finish(k, task)) }
    });
    launch.phases.extend(phases(finishing.collect(), target)?);
    launch.in_place = in_place::pairs(group, &nests);
    Ok(launch)
}

/// One phase, unless there are never any tasks, or their number is too long an expression.
fn phases(mut nests: Vec<NestTasks>, target: Target) -> Result<Vec<Phase>> {
    nests.retain(|nest| nest.tasks != Dim::ZERO);
    let weight: u32 = nests.iter().map(|nest| nest.tasks.weight().max(nest.work.weight())).sum();
    let parts = weight.div_ceil(LONGEST_COUNT).max(1) as usize;
    nests.chunks(nests.len().div_ceil(parts).max(1)).map(|nests| phase(nests, target)).collect()
}

/// A kernel whose tasks are those of each nest in turn.
fn phase(nests: &[NestTasks], target: Target) -> Result<Phase> {
    let k = KernelBuilder::new(target.capabilities());
    let (begin, end) = k.task_range();
    let mut before = k.index(0);
    for nest in nests {
        let (first, last) = (k.max(k.sub(begin, before), 0), k.min(k.sub(end, before), nest.tasks));
        // Without the branch, the invariants of every nest would be hoisted to the start of each call.
        k.guard(k.less(first, last), || {
            k.try_for_each(first, last, 1, |task| (nest.run)(&k, k.new_index(task, nest.tasks)))
        })?;
        before = k.add(before, nest.tasks);
    }
    let (tasks, work) = (nests.iter().map(|nest| nest.tasks).sum(), nests.iter().map(|nest| nest.work).sum());
    Ok(k.finish(tasks, work))
}
