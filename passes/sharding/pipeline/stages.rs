//! Gives each operation of a micro-batch its stage.

use irc_dialects::dist::{Phase, Pipeline, Schedule};
use irc_dialects::internal::*;
use irc_dialects::{Quoted, Result, ensure, error};

use super::flow::Flow;
use super::phases::Work;
use super::{Site, backward, balance};
use crate::Context;

/// For each operation; None for those that are copied or run once.
pub fn of_micro_batch(
    flow: &Flow<'_>,
    work: &Work,
    pipeline: &Pipeline,
    context: &Context,
) -> Result<Vec<Option<Site>>> {
    let stages = pipeline.depth(flow.function.meshes()[0]) * pipeline.chunks;
    let mut forward: Vec<usize> =
        flow.placed().filter(|&op| work.phases[op] == Phase::Forward && !work.is_total[op]).collect();
    let count = forward.len();
    ensure!(
        stages == 1 || count >= stages,
        Invalid,
        "a micro-batch has {count} operations, too few for {stages} stages"
    );
    let stated = (!pipeline.cuts.is_empty()).then(|| by_cuts(flow, &forward, pipeline)).transpose()?;
    if let Some(stated) = &stated {
        forward.sort_by_key(|&op| stated[op]);
    }
    let positions = backward::positions(flow, work, &forward);
    let of_positions = match stated {
        Some(stated) => forward.iter().map(|&op| stated[op]).collect(),
        None => balance::stages(flow, work, &forward, &positions, stages, context)?,
    };
    let site = |(position, &phase): (&Option<usize>, _)| {
        position.map(|position| Site { phase, stage: of_positions.get(position).copied().unwrap_or(0) })
    };
    let mut sites: Vec<Option<Site>> = positions.iter().zip(&work.phases).map(site).collect();
    if pipeline.schedule == Schedule::ZeroBubble {
        put_off_weights(flow, &mut sites);
    }
    Ok(sites)
}

/// For each operation, the first stage whose cut depends on it, or else the last.
fn by_cuts(flow: &Flow<'_>, forward: &[usize], pipeline: &Pipeline) -> Result<Vec<usize>> {
    let (function, last) = (flow.function, pipeline.cuts.len());
    let mut stages = vec![last; flow.len()];
    for (stage, cut) in pipeline.cuts.iter().enumerate().rev() {
        let is_cut = |op: &usize| flow.op(*op).results.iter().any(|&result| function.value(result).name == *cut);
        let unknown =
            || error!(Invalid, "the cut %{} is not computed outside branches and loops, or is not needed", Quoted(cut));
        let op = (0..flow.len()).rfind(is_cut).ok_or_else(unknown)?;
        stages[op] = stage;
    }
    for op in (0..flow.len()).rev() {
        for producer in flow.uses[op].iter().filter_map(|&value| flow.producer(value)) {
            stages[producer] = stages[producer].min(stages[op]);
        }
    }
    if let Some(empty) = (0..=last).find(|&stage| forward.iter().all(|&op| stages[op] != stage)) {
        let cut = Quoted(&pipeline.cuts[empty.min(last - 1)]);
        return Err(error!(
            Invalid,
            "the cut %{cut} leaves stage {empty} no work; list the cuts in the order of the program"
        ));
    }
    Ok(stages)
}

/// Takes out of each backward pass what no other stage waits for.
fn put_off_weights(flow: &Flow<'_>, sites: &mut [Option<Site>]) {
    for op in flow.placed().rev() {
        let Some(site) = sites[op].filter(|site| site.phase == Phase::Backward) else { continue };
        let put_off = Site { phase: Phase::Weights, ..site };
        if flow.readers[op].iter().all(|&reader| sites[reader].is_none_or(|other| other == put_off)) {
            sites[op] = Some(put_off);
        }
    }
}
