//! Fits a staged function into a limit. A stage's passes are fitted as one function, so that its backward pass computes
//! again what each micro-batch in flight would otherwise keep.

use indexmap::IndexSet;
use irc_dialects::Result;
use irc_dialects::dist::Cluster;
use irc_dialects::dist::staged::{Excerpt, Reassembly, Source, Staged, Task};
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Value};
use irc_dialects::shape::Typical;
use rayon::prelude::*;

use super::of_lanes;
use crate::memory::Profile;
use crate::memory::fit::{Fitted, in_parts};

/// How often the range of each rank's budget is halved.
const HALVINGS: usize = 6;

/// The tasks of one stage that run for each micro-batch, as one function.
struct Passes {
    tasks: Vec<usize>,
    lane: usize,
    excerpt: Excerpt,
    /// Where in the function each task ends.
    ends: Vec<usize>,
}

/// The function within the limit, or else the nearest to it.
pub fn fit(function: &Function, limit: i64, cluster: Option<&Cluster>, typical: &Typical) -> Result<Fitted> {
    let staged = Staged::read(function)?;
    let stages = passes_of_stages(&staged);
    // For each lane, the share of what a stage would take by itself that it may take. The least comes with 0.
    let attempt = |shares: &[f64]| -> Result<(Function, Vec<Profile>)> {
        let fit_stage =
            |stage: &Passes| in_parts(&stage.excerpt.function, &stage.ends, shares[stage.lane], cluster, typical);
        let fitted: Vec<(Function, Vec<usize>)> = stages.par_iter().map(fit_stage).collect::<Result<_>>()?;
        let mut reassembly = Reassembly::new(&staged);
        for (stage, (function, parts)) in stages.iter().zip(fitted) {
            let excerpt =
                Excerpt { function, params: stage.excerpt.params.clone(), results: stage.excerpt.results.clone() };
            reassembly.replace(&stage.tasks, &excerpt, |position| stage.tasks[parts[position]]);
        }
        let function = reassembly.finish();
        let profiles = of_lanes(&Staged::read(&function)?, typical)?;
        Ok((function, profiles))
    };
    let lanes = staged.lanes().len();
    let mut best = attempt(&vec![1.0; lanes])?;
    if best.1.iter().any(|profile| profile.peak() > limit) {
        let mut ranges: Vec<[f64; 2]> =
            best.1.iter().map(|it| [if it.peak() > limit { 0.0 } else { 1.0 }, 1.0]).collect();
        let lows = |ranges: &[[f64; 2]]| Vec::from_iter(ranges.iter().map(|range| range[0]));
        best = attempt(&lows(&ranges))?;
        if best.1.iter().all(|profile| profile.peak() <= limit) {
            for _ in 0..HALVINGS {
                let shares: Vec<f64> = ranges.iter().map(|[low, high]| (low + high) / 2.0).collect();
                for ((range, share), profile) in ranges.iter_mut().zip(&shares).zip(attempt(&shares)?.1) {
                    range[usize::from(profile.peak() > limit)] = *share;
                }
            }
            best = attempt(&lows(&ranges))?;
        }
    }
    let profile = best.1.into_iter().rev().max_by_key(Profile::peak).expect("a program has a rank");
    Ok(Fitted { function: best.0, profile })
}

/// With chosen ranks, each task counts as a stage of its own.
fn passes_of_stages(staged: &Staged<'_>) -> Vec<Passes> {
    let (mut groups, has_stages) =
        (indexmap::IndexMap::<usize, Vec<usize>>::new(), staged.function.pipeline().is_some());
    for (number, task) in staged.tasks.iter().enumerate().filter(|(_, task)| task.phase.repeats() || !has_stages) {
        groups.entry(if has_stages { task.stage } else { number }).or_default().push(number);
    }
    let mut readers: rustc_hash::FxHashMap<Value, Vec<usize>> = Default::default();
    for (number, task) in staged.tasks.iter().enumerate() {
        task.reads().for_each(|value| readers.entry(value).or_default().push(number));
    }
    let sent =
        staged.sends.iter().map(|send| send.op).chain(staged.tasks.iter().flat_map(|task| task.joins.iter().copied()));
    let returned = staged.function.outputs().iter().map(|output| output.value);
    let sizes = staged.tasks.iter().flat_map(|task| &task.binds).map(|&(_, size)| size);
    sent.map(|op| op.operands[0])
        .chain(returned)
        .chain(sizes)
        .for_each(|it| readers.entry(it).or_default().push(usize::MAX));
    let lanes = staged.lanes();
    let passes = |numbers: Vec<usize>| {
        let tasks: Vec<&Task<'_>> = numbers.iter().map(|&number| &staged.tasks[number]).collect();
        let is_own =
            |value: &Value| matches!(staged.sources.get(value), Some(Source::Output(task)) if numbers.contains(task));
        let leaves =
            |value: &Value| readers.get(value).is_some_and(|all| all.iter().any(|task| !numbers.contains(task)));
        let inputs: IndexSet<Value> =
            tasks.iter().flat_map(|task| &task.inputs).copied().filter(|it| !is_own(it)).collect();
        let outputs: IndexSet<Value> = tasks.iter().flat_map(|task| &task.outputs).copied().filter(leaves).collect();
        let mut excerpt = staged.excerpt_of(&tasks, &Vec::from_iter(inputs), &Vec::from_iter(outputs));
        *excerpt.function.unkept_mut() = staged.function.unkept().clone();
        let ends = irc_dialects::dist::end_to_end(&Vec::from_iter(tasks.iter().map(|task| task.ops.len())))
            .map(|it| it.end)
            .collect();
        let lane = lanes.iter().position(|&rank| tasks[0].mesh.contains(rank)).unwrap_or(0);
        Passes { tasks: numbers, lane, excerpt, ends }
    };
    groups.into_values().map(passes).collect()
}
