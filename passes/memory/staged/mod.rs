//! The memory of a program in tasks: what a rank holds between them, and what each takes while it runs.

mod fit;

use indexmap::{IndexMap, IndexSet};
use irc_dialects::Result;
use irc_dialects::dist::staged::{Event, Source, Staged};
use irc_dialects::internal::*;
use irc_dialects::ir::{Type, Value};
use irc_dialects::shape::Typical;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::fit::fit;
use super::ledger::{Since, total_size};
use super::{Gauge, Holding, MemoryKind, Profile, Usage};

/// The profile of the rank that takes the most.
pub fn profile(staged: &Staged<'_>, gauge: Gauge<'_>) -> Result<Profile> {
    of_lanes(staged, gauge).map(highest)
}

/// The first of those with the highest peak.
fn highest(profiles: Vec<Profile>) -> Profile {
    profiles.into_iter().rev().max_by_key(Profile::peak).expect("a program has a rank")
}

/// For each of the function's lanes.
pub fn of_lanes(staged: &Staged<'_>, gauge: Gauge<'_>) -> Result<Vec<Profile>> {
    let footprints: Vec<Footprint> = (0..staged.tasks.len())
        .into_par_iter()
        .map(|task| Footprint::of(staged, task, gauge))
        .collect::<Result<_>>()?;
    let kinds = MemoryKind::of_values(staged.function);
    Ok(staged
        .lanes()
        .into_par_iter()
        .map(|rank| Lane::new(staged, rank, &kinds, gauge.typical).profile(&footprints))
        .collect())
}

/// What a task takes beyond its arguments.
struct Footprint {
    /// Its weights as they are loaded, which are held throughout.
    loaded: Vec<Holding>,
    /// What it has allocated at its peak.
    at_peak: Vec<Holding>,
}

impl Footprint {
    fn of(staged: &Staged<'_>, task: usize, gauge: Gauge<'_>) -> Result<Self> {
        let Profile { live, .. } = Profile::of(&staged.excerpt(task).function, gauge)?;
        let (mut loaded, mut at_peak) = (Vec::new(), Vec::new());
        for holding in live {
            match holding.since {
                Since::Loading => loaded.push(holding),
                Since::Call => {}
                Since::Step => at_peak.push(holding),
            }
        }
        Ok(Self { loaded, at_peak })
    }
}

/// When a value's memory is taken, and when it is given back.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Life {
    /// At the end of the task that makes it, or at the start of the first that reads what was sent. None for an argument.
    from: Option<Moment>,
    /// After the last task to read it. None if the caller keeps it.
    until: Option<usize>,
    repeats: bool,
}

/// Of a task.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Moment {
    Start(usize),
    End(usize),
}

/// The values that one rank holds outside its tasks, in classes that come and go together.
struct Lane<'a> {
    staged: &'a Staged<'a>,
    rank: usize,
    events: Vec<Event>,
    classes: Vec<(Life, Vec<Holding>)>,
}

impl<'a> Lane<'a> {
    fn new(staged: &'a Staged<'a>, rank: usize, kinds: &FxHashMap<Value, MemoryKind>, typical: &Typical) -> Self {
        let (function, events) = (staged.function, staged.events(rank));
        // By value, its first and last reader. A task's first run comes in the same order as its last.
        let mut readers: IndexMap<Value, (usize, usize)> = IndexMap::new();
        for event in events.iter().filter(|event| event.micro_batch + 1 == staged.runs(event.task)) {
            for value in staged.tasks[event.task].reads() {
                let (_, last) = readers.entry(value).or_insert((event.task, event.task));
                *last = event.task;
            }
        }
        let is_own = |ty: &Type| ty.dist().as_ref().is_none_or(|layout| layout.mesh.contains(rank));
        let returned = function.outputs().iter().filter(|output| is_own(function.output_type(output)));
        let returned: IndexSet<Value> = returned.map(|output| output.value).collect();
        let replaced =
            function.replaced_arguments().into_iter().map(|(_, position)| function.outputs()[position].value);
        // State is written over its predecessor, and an accumulator over its start.
        let mut in_place: FxHashSet<Value> = replaced.collect();
        let mut accumulators = FxHashMap::default();
        for accumulator in staged.tasks.iter().flat_map(|task| &task.accumulators) {
            in_place.insert(accumulator.start());
            accumulators.insert(accumulator.total.result(), accumulator.start());
        }
        let arguments =
            function.arguments().filter(|param| is_own(function.global_type(param))).map(|param| param.value);
        let computed = readers.keys().chain(returned.iter().filter(|value| !readers.contains_key(*value))).copied();
        let mut classes: IndexMap<Life, Vec<Holding>> = IndexMap::new();
        for value in arguments.chain(computed.filter(|it| staged.sources.contains_key(it) && !in_place.contains(it))) {
            let source = staged.sources.get(accumulators.get(&value).unwrap_or(&value)).copied();
            let (first, last) = readers.get(&value).copied().unzip();
            let from = match source {
                Some(Source::Send(_)) => first.or(events.last().map(|event| event.task)).map(Moment::Start),
                source => source.map(|source| Moment::End(staged.producer(source))),
            };
            let until = last.filter(|_| source.is_some() && !returned.contains(&value));
            let kind = if accumulators.contains_key(&value) { MemoryKind::Gradients } else { MemoryKind::Activations };
            let (data, kind) = (function.value(value), kinds.get(&value).copied().unwrap_or(kind));
            let life = Life { from, until, repeats: source.is_some_and(|source| staged.repeats(source)) };
            classes.entry(life).or_default().push(Holding::new(&data.name, kind, data.ty.bytes(), typical));
        }
        Self { staged, rank, events, classes: classes.into_iter().collect() }
    }

    fn profile(&self, footprints: &[Footprint]) -> Profile {
        let staged = self.staged;
        let own = footprints.iter().zip(&staged.tasks).filter(|(_, task)| task.mesh.contains(self.rank));
        let mut live: Vec<Holding> = own.flat_map(|(footprint, _)| footprint.loaded.iter().cloned()).collect();
        let (loaded, sizes) =
            (total_size(&live), Vec::from_iter(self.classes.iter().map(|(_, holdings)| total_size(holdings))));
        let working: Vec<i64> = footprints.iter().map(|footprint| total_size(&footprint.at_peak)).collect();
        let mut counts: Vec<i64> = self.classes.iter().map(|(life, _)| i64::from(life.from.is_none())).collect();
        let mut over_step = Vec::new();
        let (mut peak, mut task_at_peak, mut counts_at_peak) = (-1, None, counts.clone());
        for &Event { task, micro_batch } in &self.events {
            let (is_first, is_last) = (micro_batch == 0, micro_batch + 1 == staged.runs(task));
            for ((life, _), count) in self.classes.iter().zip(&mut counts) {
                *count += i64::from(life.from == Some(Moment::Start(task)) && (life.repeats || is_first));
            }
            let outside = counts
                .iter()
                .zip(&sizes)
                .fold(loaded, |sum, (count, size)| sum.saturating_add(size.saturating_mul(*count)));
            let held = outside.saturating_add(working[task]);
            let value = staged.function.value(staged.tasks[task].marker.result()).name.clone();
            over_step.push(Usage { value, held });
            if held > peak {
                (peak, task_at_peak, counts_at_peak) = (held, Some(task), counts.clone());
            }
            for ((life, _), count) in self.classes.iter().zip(&mut counts) {
                let happens = life.repeats || is_last;
                *count += i64::from(happens && life.from == Some(Moment::End(task)))
                    - i64::from(happens && life.until == Some(task));
            }
        }
        for ((_, holdings), count) in self.classes.iter().zip(counts_at_peak).filter(|&(_, count)| count > 0) {
            live.extend(holdings.iter().map(|holding| holding.times(count)));
        }
        live.extend(task_at_peak.iter().flat_map(|&task| footprints[task].at_peak.iter().cloned()));
        live.sort_by_key(|holding| std::cmp::Reverse(holding.size));
        Profile { over_step, live }
    }
}
