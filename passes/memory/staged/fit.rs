//! Fits a staged function into a limit. A stage's passes are fitted as one function, so that its backward pass computes
//! again what each micro-batch in flight would otherwise keep.

use indexmap::{IndexMap, IndexSet};
use irc_dialects::Result;
use irc_dialects::dist::staged::{Excerpt, Reassembly, Source, Staged, Task};
use irc_dialects::dist::{Cluster, end_to_end};
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Value};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{highest, of_lanes};
use crate::memory::fit::{Fitted, in_parts};
use crate::memory::{Gauge, MemoryKind, Profile};

/// How many budgets are tried for a rank, and the part of its room for activations that may stay unused.
const TRIES: usize = 4;
const SLACK: f64 = 0.08;

/// The tasks of one stage that run for each micro-batch, as one function.
struct StageCode {
    tasks: Vec<usize>,
    lane: usize,
    excerpt: Excerpt,
    /// Where in the function each task ends.
    ends: Vec<usize>,
}

/// A share of what a stage would take by itself, and the peak of its rank with that.
#[derive(Clone, Copy)]
struct Sample {
    share: f64,
    peak: i64,
}

/// The search for the largest share with which one rank fits. Its peak is about linear in that.
struct Bracket {
    fitting: Option<Sample>,
    too_large: Option<Sample>,
    /// What the rank holds with no activation at all.
    floor: i64,
}

impl Bracket {
    fn new(profile: &Profile) -> Self {
        let floor = profile.live.iter().filter(|it| it.kind != MemoryKind::Activations).map(|it| it.size).sum();
        Self { fitting: None, too_large: None, floor }
    }

    fn note(&mut self, sample: Sample, limit: i64) {
        let end = if sample.peak <= limit { &mut self.fitting } else { &mut self.too_large };
        *end = Some(sample);
    }

    /// The share that is taken if no other is tried. The least comes with 0.
    fn best(&self) -> f64 {
        self.fitting.map_or(0.0, |fitting| fitting.share)
    }

    fn next(&self, limit: i64) -> f64 {
        let (low, room) =
            (self.fitting.unwrap_or(Sample { share: 0.0, peak: self.floor }), (limit - self.floor) as f64);
        let Some(high) = self.too_large.filter(|_| (limit - low.peak) as f64 > SLACK * room.max(0.0)) else {
            return self.best();
        };
        let part = ((limit - low.peak) as f64 - SLACK * room / 2.0) / (high.peak - low.peak) as f64;
        low.share + (high.share - low.share) * part.clamp(0.1, 0.9)
    }
}

/// The function within the limit, or else the nearest to it. One that `gives_up_early` is left as it is if its parameters
/// and gradients alone are too large.
pub fn fit(
    function: &Function,
    limit: i64,
    gives_up_early: bool,
    cluster: Option<&Cluster>,
    gauge: Gauge<'_>,
) -> Result<Fitted> {
    let staged = Staged::read(function)?;
    let stages = code_of_stages(&staged);
    let mut shares = vec![1.0; staged.lanes().len()];
    let fit_stage = |stage: &StageCode, share: f64| -> Result<(Excerpt, Vec<usize>)> {
        let (function, parts) = in_parts(&stage.excerpt.function, &stage.ends, share, cluster, gauge.typical)?;
        Ok((Excerpt { function, params: stage.excerpt.params.clone(), results: stage.excerpt.results.clone() }, parts))
    };
    let mut fitted: Vec<_> = stages.par_iter().map(|stage| fit_stage(stage, 1.0)).collect::<Result<_>>()?;
    let mut brackets: Vec<Bracket> = Vec::new();
    for round in 0.. {
        let mut reassembly = Reassembly::new(&staged);
        for (stage, (excerpt, parts)) in stages.iter().zip(&fitted) {
            reassembly.replace(&stage.tasks, excerpt, |position| stage.tasks[parts[position]]);
        }
        let function = reassembly.finish();
        let profiles = of_lanes(&Staged::read(&function)?, gauge)?;
        if round == 0 {
            brackets.extend(profiles.iter().map(Bracket::new));
        }
        for ((bracket, &share), profile) in brackets.iter_mut().zip(&shares).zip(&profiles) {
            bracket.note(Sample { share, peak: profile.peak() }, limit);
        }
        let next: Vec<f64> = brackets.iter().map(|it| if round < TRIES { it.next(limit) } else { it.best() }).collect();
        let is_hopeless = gives_up_early && brackets.iter().any(|bracket| bracket.floor > limit);
        if next == shares || round > TRIES || is_hopeless {
            return Ok(Fitted { function, profile: highest(profiles) });
        }
        let changed = stages.par_iter().zip(&mut fitted).filter(|(stage, _)| next[stage.lane] != shares[stage.lane]);
        changed.try_for_each(|(stage, fitted)| fit_stage(stage, next[stage.lane]).map(|new| *fitted = new))?;
        shares = next;
    }
    unreachable!("the last round returns")
}

/// With chosen ranks, each task counts as a stage of its own.
fn code_of_stages(staged: &Staged<'_>) -> Vec<StageCode> {
    let has_stages = staged.function.pipeline().is_some();
    let mut groups: IndexMap<usize, Vec<usize>> = IndexMap::new();
    for (number, task) in staged.tasks.iter().enumerate().filter(|(_, task)| task.phase.repeats() || !has_stages) {
        groups.entry(if has_stages { task.stage } else { number }).or_default().push(number);
    }
    let mut readers: FxHashMap<Value, Vec<usize>> = FxHashMap::default();
    for (number, task) in staged.tasks.iter().enumerate() {
        task.reads().for_each(|value| readers.entry(value).or_default().push(number));
    }
    let sent =
        staged.sends.iter().map(|send| send.op).chain(staged.tasks.iter().flat_map(|task| task.joins.iter().copied()));
    let returned = staged.function.outputs().iter().map(|output| output.value);
    let sizes = staged.tasks.iter().flat_map(|task| &task.binds).map(|&(_, size)| size);
    let read_outside_tasks: FxHashSet<Value> = sent.map(|op| op.operands[0]).chain(returned).chain(sizes).collect();
    let lanes = staged.lanes();
    let code = |numbers: Vec<usize>| {
        let tasks: Vec<&Task<'_>> = numbers.iter().map(|&number| &staged.tasks[number]).collect();
        let is_own =
            |value: &Value| matches!(staged.sources.get(value), Some(Source::Output(task)) if numbers.contains(task));
        let leaves = |value: &Value| {
            read_outside_tasks.contains(value)
                || readers.get(value).into_iter().flatten().any(|task| !numbers.contains(task))
        };
        let inputs: IndexSet<Value> =
            tasks.iter().flat_map(|task| &task.inputs).copied().filter(|it| !is_own(it)).collect();
        let outputs: IndexSet<Value> = tasks.iter().flat_map(|task| &task.outputs).copied().filter(leaves).collect();
        let mut excerpt = staged.excerpt_of(&tasks, &Vec::from_iter(inputs), &Vec::from_iter(outputs));
        *excerpt.function.unkept_mut() = staged.function.unkept().clone();
        let ends = end_to_end(&Vec::from_iter(tasks.iter().map(|task| task.ops.len()))).map(|it| it.end).collect();
        let lane = lanes.iter().position(|&rank| tasks[0].mesh.contains(rank)).unwrap_or(0);
        StageCode { tasks: numbers, lane, excerpt, ends }
    };
    groups.into_values().map(code).collect()
}
