//! Vectorised, threaded loops for any group, derived from its plan and from the descriptions of its operations.
//!
//! `schedule` orders the loops of a nest, `tasks` cuts them up, `sweep` does the work on one row, and `evaluator`
//! computes the elements.

mod accumulator;
mod evaluator;
mod lanes;
mod partials;
mod scalar;
mod schedule;
mod sweep;
mod tasks;
mod transpose;

use irc_dialects::ir::{Combine, Description, ElementType, Value};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, error};
use rustc_hash::FxHashMap;

pub use self::evaluator::Evaluator;
pub use self::lanes::Lanes;
use self::schedule::Schedule;
use self::sweep::{Buffered, Row};
use self::tasks::Tasks;
use super::Target;
use super::kernel::{Builder, Pointer};
use super::launch::{Buffer, Launch, Phase, Slot};
use crate::fusion::{Group, Nest, Node, Plan, Role};

/// Well within the length that a [`Dim`] may have.
const LONGEST_COUNT: u32 = 1200;

/// Takes any group. Its contractions, if it has any, are reductions like the rest.
pub fn lower(group: &Group, target: Target) -> Result<Launch> {
    let untiled = group.kind.is_tiled().then(|| Plan::untiled(group));
    match untiled.as_ref().map_or(group.plan(), |plan| plan.as_ref().map_err(|refusal| *refusal)) {
        Ok(plan) => nests(group, &plan.nests, target),
        Err(_) if group.nodes.len() > 1 => one_by_one(group, target),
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
    run: Box<dyn Fn(&Builder, Dim) -> Result<()> + 'a>,
}

fn nests(group: &Group, nests: &[Nest], target: Target) -> Result<Launch> {
    let mut launch = Launch::default();
    for node in group.nodes.iter().filter(|node| matches!(node.description.combine, Combine::Update(_))) {
        let buffers = |value| buffer_of(group, value);
        append(&mut launch, &starting_copy(group, node), &buffers, target)?;
    }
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

/// A group that writes the operand which a scatter starts from in the place of its result.
fn starting_copy<'a>(group: &Group<'a>, scatter: &Node) -> Group<'a> {
    let ty = &scatter.description.ty;
    let description =
        Description { operands: vec![Description::identity(ty.rank())], ..Description::over(ty.element, &ty.shape) };
    let copy = Node { operands: scatter.operands[..1].into(), description: description.into(), ..scatter.clone() };
    let mut needed = rustc_hash::FxHashSet::from_iter(copy.operands.iter().copied());
    let mut nodes = vec![copy];
    for node in group.nodes.iter().rev() {
        if needed.contains(&node.result) {
            needed.extend(&node.operands);
            nodes.push(node.clone());
        }
    }
    nodes.reverse();
    part(group, nodes, group.inputs.clone(), scatter.result)
}

fn part<'a>(group: &Group<'a>, nodes: Vec<Node>, inputs: Vec<Value>, output: Value) -> Group<'a> {
    let mut part = Group::of(group.function, nodes, inputs, vec![output]);
    part.minor_dims = group.minor_dims.clone();
    part
}

fn buffer_of(group: &Group, value: Value) -> Option<Buffer> {
    let among = |values: &[Value]| values.iter().position(|&other| other == value);
    among(&group.inputs).map(Buffer::Input).or_else(|| among(&group.outputs).map(Buffer::Output))
}

/// For the rare product that cannot be tiled and whose group is no single nest: a phase for each operation.
fn one_by_one(group: &Group, target: Target) -> Result<Launch> {
    let (mut launch, mut between) = (Launch::default(), FxHashMap::default());
    for node in &group.nodes {
        let (element, count): (ElementType, _) = (node.description.ty.element, node.description.ty.count());
        if !group.outputs.contains(&node.result) {
            between.insert(node.result, launch.add_temporary(element, count));
        }
        let buffers = |value| between.get(&value).copied().or_else(|| buffer_of(group, value));
        append(&mut launch, &part(group, vec![node.clone()], node.operands.to_vec(), node.result), &buffers, target)?;
    }
    Ok(launch)
}

/// Adds the phases of a part of a group to the group's launch.
fn append(launch: &mut Launch, part: &Group, buffers: &dyn Fn(Value) -> Option<Buffer>, target: Target) -> Result<()> {
    let Launch { mut phases, temporaries } = lower(part, target)?;
    for slot in phases.iter_mut().flat_map(|phase| &mut phase.frame) {
        let Slot::Buffer(buffer) = slot else { continue };
        let outer = match *buffer {
            Buffer::Input(number) => buffers(part.inputs[number]),
            Buffer::Output(number) => buffers(part.outputs[number]),
            Buffer::Temporary(number) => Some(Buffer::Temporary(launch.temporaries.len() + number)),
        };
        *buffer = outer.ok_or_else(|| error!(Internal, "a part of a group touches a value that has no buffer"))?;
    }
    launch.phases.extend(phases);
    launch.temporaries.extend(temporaries);
    Ok(())
}
