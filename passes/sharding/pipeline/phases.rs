//! When in a step each operation of a pipeline runs, and which are so cheap that each task makes its own copy.

use irc_dialects::dist::{Axis, Collective, Phase, Pipeline, Transfer};
use irc_dialects::internal::*;
use irc_dialects::ir::{Combine, Function, Op, Value};
use irc_dialects::shape::{Atom, Dim};
use irc_dialects::{Result, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::flow::Flow;
use crate::constants::Constants;
use crate::sharding::NEEDS_WHOLE_BATCH;
use crate::sharding::route::layout;
use crate::sharding::template::OpKey;

/// For each operation.
pub struct Work {
    /// None is in [`Phase::Weights`] yet.
    pub phases: Vec<Phase>,
    /// Whether it adds up or joins the micro-batches. It runs for each, and its result is there after the last.
    pub is_total: Vec<bool>,
}

pub fn of_ops(flow: &mut Flow<'_>, pipeline: &Pipeline) -> Result<Work> {
    let mut work = by_dependence(flow)?;
    flow.mark_copied(cheap_ops(flow, pipeline, &work)?);
    let is_awaited = flow.ancestry((0..flow.len()).filter(|&op| work.phases[op].repeats()));
    (0..flow.len()).filter(|&op| !is_awaited[op]).for_each(|op| work.phases[op] = Phase::After);
    find_backward_pass(flow, &mut work);
    Ok(work)
}

/// The positions of the results that each micro-batch computes alike, such as the counter of a loop over its rows.
pub fn repeated_results(flow: &Flow<'_>) -> Result<Vec<usize>> {
    if flow.function.ops.iter().all(|op| op.regions().is_empty()) {
        return Ok(Vec::new());
    }
    let (work, outputs) = (by_dependence(flow)?, flow.function.outputs());
    let repeats = |at: &usize| {
        flow.producer(outputs[*at].value).is_some_and(|op| work.phases[op].repeats() && !work.is_total[op])
    };
    Ok((0..outputs.len()).filter(repeats).collect())
}

/// What depends on no micro-batch comes before them, and what depends on a total after them.
fn by_dependence(flow: &Flow<'_>) -> Result<Work> {
    let function = flow.function;
    let time = function.meshes()[0].time().expect("a pipeline's mesh has an axis in time");
    let mut work = Work { phases: Vec::new(), is_total: Vec::new() };
    // For each operation, a total that it is or that it depends on.
    let mut totals: Vec<Option<usize>> = Vec::new();
    for (at, op) in function.ops.iter().enumerate() {
        let producers = || flow.uses[at].iter().filter_map(|&value| flow.producer(value));
        let (total, timing) = (producers().find_map(|producer| totals[producer]), timing(function, op, time)?);
        let repeats = timing != Timing::Steady || producers().any(|it| work.phases[it].repeats() && !work.is_total[it]);
        if let (Some(total), true) = (total, repeats) {
            let reader = op.origin();
            let error = error!(
                Unsupported,
                "it needs the whole batch, but in a pipeline {reader} reads it in each micro-batch"
            );
            return Err(flow.op(flow.producer(flow.op(total).operands[0]).unwrap_or(total)).origin().blame(error));
        }
        work.phases.push(match total {
            _ if repeats => Phase::Forward,
            Some(_) => Phase::After,
            None => Phase::Before,
        });
        work.is_total.push(timing == Timing::Total);
        totals.push(total.or((timing == Timing::Total).then_some(at)));
    }
    Ok(work)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timing {
    /// It has nothing to do with micro-batches but through its operands.
    Steady,
    /// The operation differs from one micro-batch to the next.
    Varies,
    /// It adds up or joins them.
    Total,
}

fn timing(function: &Function, op: &Op, time: Axis) -> Result<Timing> {
    let (coord, mut varies) = (function.meshes()[0].coord_name(time), false);
    let mut is_coord = |atom: Atom| matches!(atom, Atom::Coord(name, _) if name == coord);
    function.for_each_dim_of(op, |dim| varies |= dim.mentions(&mut is_coord));
    let refusal = || op.origin().blame(error!(Unsupported, "{NEEDS_WHOLE_BATCH}"));
    if let Some(kind) = Collective::of(op.def) {
        let transfer = Transfer::read(&op.attrs)?.remove(0);
        let (from, to) = (layout(&transfer.sources[0].ty), layout(&transfer.to));
        match kind {
            Collective::AllReduce | Collective::AllGather if transfer.axes()[..] == [time] => return Ok(Timing::Total),
            // Between layouts whose factors do not line up, all axes count although the rows stay.
            Collective::Permute if to.uses(time) => {}
            _ if transfer.axes().contains(&time) => return Err(refusal()),
            _ => {}
        }
        varies |= from.uses(time) || to.uses(time);
    }
    for inner in op.regions().iter().flat_map(|region| &region.ops) {
        match timing(function, inner, time)? {
            Timing::Total => return Err(refusal()),
            inner => varies |= inner == Timing::Varies,
        }
    }
    Ok(if varies { Timing::Varies } else { Timing::Steady })
}

#[derive(Clone, Copy, PartialEq)]
enum Effort {
    /// A view, or a broadcast.
    Rearranges,
    Maps,
    More,
}

/// Views, what is computed when the weights are loaded, and what is mapped from the batch, from scalars or from nothing:
/// masks, positions and random bits. Kept or sent, those would cost more than they do to make. Also the gathers that the
/// plan asks to repeat.
fn cheap_ops(flow: &Flow<'_>, pipeline: &Pipeline, work: &Work) -> Result<Vec<bool>> {
    let (function, constants) = (flow.function, Constants::of(flow.function));
    let mut has_model = vec![false; function.values().len()];
    for param in function.params().iter().map(|param| param.value) {
        has_model[param.index()] =
            function.ty(param).rank() > 0 && !pipeline.batch.contains(&function.value(param).name);
    }
    let regathered: FxHashSet<&str> = function.unkept().regather.iter().map(|name| &**name).collect();
    let mut is_regathered = |value: Value| regathered.contains(&*function.value(value).name);
    let (mut efforts, mut is_cheap) = (FxHashMap::default(), Vec::with_capacity(flow.len()));
    for (at, op) in function.ops.iter().enumerate() {
        let effort = match efforts.get(&OpKey { function, op }) {
            Some(&known) => known,
            None => effort(function, op)?,
        };
        efforts.insert(OpKey { function, op }, effort);
        let reads_model = flow.uses[at].iter().any(|value| has_model[value.index()]);
        op.results.iter().for_each(|result| has_model[result.index()] = reads_model);
        let only_operand = |value: &Value| flow.uses[flow.producer(*value)?].first().copied();
        let is_repeated_gather = work.phases[at] == Phase::Before
            && Collective::of(op.def) == Some(Collective::AllGather)
            && std::iter::successors(Some(op.result()), only_operand).any(&mut is_regathered);
        let is_light = effort == Effort::Rearranges || (effort == Effort::Maps && !reads_model);
        is_cheap.push(is_light || constants.contains(op.result()) || is_repeated_gather);
    }
    Ok(is_cheap)
}

fn effort(function: &Function, op: &Op) -> Result<Effort> {
    if Collective::of(op.def) == Some(Collective::LocalSlice) {
        return Ok(Effort::Maps);
    }
    let Some(nest) = function.describe(op)?.filter(|nest| nest.combine == Combine::Assign) else {
        return Ok(Effort::More);
    };
    let keeps_all = |&operand: &Value| {
        let (before, after): (Dim, Dim) = (function.ty(operand).count(), nest.ty.count());
        before == after || after.exact_div(before).is_some()
    };
    let rearranges = nest.only_moves_data() && op.operands.len() == 1 && op.operands.iter().all(keeps_all);
    Ok(if rearranges { Effort::Rearranges } else { Effort::Maps })
}

/// In a training step, that is what the gradients and the updates need and the loss does not.
fn find_backward_pass(flow: &Flow<'_>, work: &mut Work) {
    let function = flow.function;
    let loss = function.outputs()[0].value;
    if function.ty(loss).rank() > 0 || !function.ty(loss).element.is_float() {
        return;
    }
    let for_params = function.params_of_results().into_iter().map(|(_, at)| function.outputs()[at].value);
    let trains = flow.ancestry(for_params.filter_map(|value| flow.producer(value)));
    let makes_loss = flow.ancestry(flow.producer(loss));
    for op in flow.placed() {
        let follows = flow.suppliers(op).any(|supplier| work.phases[supplier] == Phase::Backward);
        if work.phases[op].repeats() && (follows || (trains[op] && !makes_loss[op])) {
            work.phases[op] = Phase::Backward;
        }
    }
}
