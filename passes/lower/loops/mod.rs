//! Vectorised, threaded loops for any group, derived from its plan and from the descriptions of its operations.
//!
//! `schedule` orders the loops of a nest, `tasks` cuts them up, `sweep` does the work on one row, and `evaluator`
//! computes the elements.

mod accumulator;
mod cuts;
mod evaluator;
mod lanes;
mod partials;
mod pieces;
mod scalar;
mod schedule;
mod sweep;
mod tasks;
mod traffic;
mod transpose;

use irc_dialects::ir::Value;
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, error};

pub use self::evaluator::Evaluator;
pub use self::lanes::Lanes;
use self::schedule::Schedule;
use self::sweep::{Buffered, Row};
use self::tasks::Tasks;
use super::kernel::{Builder, Pointer};
use super::launch::{Launch, Phase};
use super::{Target, in_place};
use crate::fusion::{Group, Nest, Plan, Role};

/// Well within the length that a [`Dim`] may have.
const LONGEST_COUNT: u32 = 1200;

/// Takes any group. Its contractions, if it has any, are reductions like the rest.
pub fn lower(group: &Group, target: Target) -> Result<Launch> {
    let untiled = group.kind.is_tiled().then(|| Plan::untiled(group));
    match untiled.as_ref().map_or(group.plan(), |plan| plan.as_ref().map_err(|refusal| *refusal)) {
        Ok(plan) => match cuts::between_sweeps(group, plan, target) {
            Some(cuts) => cuts::lower(group, &cuts, target),
            None => nests(group, &plan.nests, target),
        },
        // A product that cannot be tiled, in a group that is then no single nest.
        Err(_) if group.nodes.len() > 1 => {
            cuts::lower(group, &group.nodes.iter().map(|node| vec![node.result]).collect::<Vec<_>>(), target)
        }
        Err(refusal) => Err(group.nodes[0].origin.blame(error!(Unsupported, "it has no loop nest: {refusal}"))),
    }
}

/// Turns a row of attention's scores, which lies in `row` as `f32`, into that row of the second product's operand.
pub fn rewrite_row(k: &Builder, group: &Group, index: &[Dim], row: Pointer) -> Result<()> {
    let nest = &group.plan().map_err(|refusal| error!(Internal, "attention has no plan: {refusal}"))?.nests[0];
    let buffered = |value: Value, index: &Shape| Buffered { value, index: index.clone(), pointer: row };
    let stored = nest.roots.iter().filter(|root| matches!(root.role, Role::Store(_)));
    let targets = stored.map(|root| buffered(root.value, &root.index)).collect();
    let (schedule, sources) = (&Schedule::of_row(nest), vec![buffered(nest.anchor, &Shape::new())]);
    let positions = index.iter().copied().chain([Dim::ZERO]).collect();
    Row { k, group, nest, schedule, positions, lanes: Lanes::SCALAR, range: None, sources, targets }.sweeps().map(drop)
}

/// The tasks of one nest within a phase.
struct Share<'a> {
    tasks: Dim,
    work: Dim,
    run: Box<WriteTask<'a>>,
}

/// Writes the code of the task with a given number.
type WriteTask<'a> = dyn Fn(&Builder, Dim) -> Result<()> + 'a;

fn nests(group: &Group, nests: &[Nest], target: Target) -> Result<Launch> {
    let mut launch = Launch::default();
    cuts::start_scatters(group, target, &mut launch)?;
    let nests: Vec<Nest> = nests.iter().map(|nest| schedule::refined(group, nest)).collect();
    let all: Vec<Tasks> = nests.iter().map(|nest| Tasks::new(group, nest, target, &mut launch)).collect();
    let main = all.iter().map(|each| Share {
        tasks: each.count(),
        work: each.work(),
        run: Box::new(|k, task| each.run(k, task)),
    });
    launch.phases.extend(phases(main.collect(), target)?);
    let finishing = all.iter().map(|each| {
        let (tasks, work) = each.finishing();
        Share { tasks, work, run: Box::new(|k, task| each.finish(k, task)) }
    });
    launch.phases.extend(phases(finishing.collect(), target)?);
    launch.in_place = in_place::pairs(group, &nests);
    Ok(launch)
}

/// One phase, unless there are never any tasks, or their number is too long an expression.
fn phases(mut shares: Vec<Share>, target: Target) -> Result<Vec<Phase>> {
    shares.retain(|share| share.tasks != Dim::ZERO);
    let weight: u32 = shares.iter().map(|share| share.tasks.weight().max(share.work.weight())).sum();
    let parts = weight.div_ceil(LONGEST_COUNT).max(1) as usize;
    shares.chunks(shares.len().div_ceil(parts).max(1)).map(|shares| phase(shares, target)).collect()
}

/// A kernel whose tasks are those of each share in turn.
fn phase(shares: &[Share], target: Target) -> Result<Phase> {
    let k = Builder::new(target);
    let (begin, end) = k.task_range();
    let mut before = k.index(0);
    for share in shares {
        let (first, last) = (k.max(k.sub(begin, before), 0), k.min(k.sub(end, before), share.tasks));
        // Without the branch, the invariants of every nest would be hoisted to the start of each call.
        k.begin_if(k.less(first, last));
        (share.run)(&k, k.new_index(k.begin_for(first, last, 1, &[]).index, share.tasks))?;
        k.end_for(&[]);
        k.end_if(&[]);
        before = k.add(before, share.tasks);
    }
    let (tasks, work) = (shares.iter().map(|share| share.tasks).sum(), shares.iter().map(|share| share.work).sum());
    Ok(k.finish(tasks, work))
}
