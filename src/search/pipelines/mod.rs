//! Searches the stages, the micro-batches and the schedule of a pipeline.
//!
//! It descends from a likely arrangement to ever faster neighbours. Layouts are searched once for each size of the inner
//! axis, and their pins serve all arrangements with that size.

mod arrangement;
mod sizes;

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Value};
use irc_dialects::{Error, ErrorKind, Result};
use irc_formats::plan::{self, ShortPlan};
use irc_passes::Pass;
use irc_passes::sharding::search::{self, Outcome, Roles};
use rustc_hash::{FxHashMap, FxHashSet};

use self::arrangement::{Arrangement, Devices, Room, STAGES};
pub use self::sizes::with_needed_sizes;
use super::PlanText;
use crate::program::context;
use crate::{Options, Program};

/// Where a plan with no pipeline spends less of its time than this outside kernels, none can be much faster.
const LEAST_OVERHEAD: f64 = 0.03;
/// The share of a rank's memory that the first try gives to parameters. Gradients and activations take the rest.
const SHARE_OF_PARAMETERS: f64 = 0.4;
/// A neighbour must be faster by more than this for the descent to go on from it.
const LEAST_GAIN: f64 = 0.005;
/// A try takes time by the operations of the step, so a large one gets fewer.
const OPERATIONS_TRIED: usize = 200_000;
const FEWEST_TRIES: usize = 6;
const MOST_TRIES: usize = 20;

pub struct Candidate {
    arrangement: Arrangement,
    pub plan: String,
    pub summary: String,
    pub outcome: Outcome,
}

/// The pins that a search has found under one arrangement.
struct Layouts {
    completed: Function,
    pinned: Vec<Value>,
    roles: Roles,
}

struct Descent<'a> {
    program: &'a Program,
    options: &'a Options,
    progress: &'a mut dyn FnMut(&str),
    room: Room,
    /// As a list in TOML.
    batch: String,
    /// By the size of the inner axis, and by whether there is an outer one.
    layouts: FxHashMap<(i64, bool), Layouts>,
    tried: Vec<Arrangement>,
    found: Vec<Candidate>,
}

/// How many ranks must share the parameters of a step for them to fit comfortably.
pub fn least_ranks(step: &Function, options: &Options) -> i64 {
    let settings = context(options);
    let typical = settings.typical(step);
    let bytes: f64 = step.params().iter().map(|param| typical.size(step.ty(param.value).bytes()) as f64).sum();
    (bytes / (SHARE_OF_PARAMETERS * settings.memory_limit(step).unwrap_or(i64::MAX) as f64)).ceil() as i64
}

/// Whether a plan with no pipeline leaves one nothing to gain.
pub fn is_near_ideal(plain: &Outcome) -> bool {
    plain.fits && plain.collective_seconds + plain.repeated_seconds < LEAST_OVERHEAD * plain.seconds
}

/// The pipelines that were worth trying in full. `step` is the program with its gradients and its update.
pub fn search(
    program: &Program,
    options: &Options,
    step: &Function,
    progress: &mut dyn FnMut(&str),
) -> Result<Vec<Candidate>> {
    let function = &*program.function;
    let nodes = options.cluster.as_ref().and_then(|cluster| cluster.0.nodes).filter(|_| function.meshes().is_empty());
    let devices = nodes.map(|nodes| Devices { all: nodes.count * nodes.devices, of_node: nodes.devices });
    let devices = devices.filter(|devices| devices.all > 1);
    let given_depth = function.meshes().first().and_then(|mesh| Some(mesh.size(mesh.axis(STAGES).ok()?)));
    let batch = batch_arguments(function, step);
    let may_have_one = function.pipeline().is_none() && (devices.is_some() || given_depth.is_some());
    let Some(first) = batch.first().filter(|_| may_have_one) else { return Ok(Vec::new()) };

    let first =
        step.params().iter().find(|param| *step.value(param.value).name == **first).expect("passes keep arguments");
    let room = Room { rows: context(options).typical(step).size(step.ty(first.value).shape[0]).max(1), devices };
    let batch = format!("[{}]", batch.iter().map(|name| plan::quoted(name)).collect::<Vec<_>>().join(", "));
    let (layouts, tried, found) = Default::default();
    let mut descent = Descent { program, options, progress, room, batch, layouts, tried, found };
    let tries = (OPERATIONS_TRIED / step.ops.len().max(1)).clamp(FEWEST_TRIES, MOST_TRIES);
    descent.run(room.first_arrangement(given_depth.unwrap_or(1), least_ranks(step, options)), tries)?;
    Ok(descent.found)
}

/// The arguments that are neither trained nor state, and whose dim 0 is that of the first of them. A symbol there is
/// likelier to be the batch than a number.
fn batch_arguments<'a>(function: &'a Function, step: &Function) -> Vec<&'a str> {
    let followed: FxHashSet<&str> =
        step.params_of_results().iter().map(|(param, _)| &*step.value(*param).name).collect();
    let data =
        function.arguments().map(|param| function.value(param.value)).filter(|data| !followed.contains(&*data.name));
    let with_rows: Vec<_> = data.filter_map(|data| Some((&*data.name, *data.ty.shape.first()?))).collect();
    let first = with_rows.iter().find(|(_, rows)| rows.as_constant().is_none()).or(with_rows.first());
    let Some(&(_, batch)) = first else { return Vec::new() };
    with_rows.into_iter().filter_map(|(name, rows)| (rows == batch).then_some(name)).collect()
}

/// Whether an error only says that a program does not suit a pipeline.
fn is_refusal(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Invalid)
}

impl Descent<'_> {
    fn run(&mut self, first: Arrangement, most: usize) -> Result<()> {
        self.try_out(first)?;
        let mut centre = first;
        // If the first one cannot be compiled, the program needs its whole batch or has too little to cut.
        while !self.found.is_empty() && self.tried.len() < most {
            let Some(next) = self.room.neighbours(centre).into_iter().find(|it| !self.tried.contains(it)) else {
                break;
            };
            let before = self.best().map(|best| best.outcome.ranking());
            self.try_out(next)?;
            if let Some(best) = self.best()
                && before.is_none_or(|before| best.outcome.ranking() < before.scaled(1.0 - LEAST_GAIN))
            {
                centre = best.arrangement;
            }
        }
        Ok(())
    }

    fn best(&self) -> Option<&Candidate> {
        self.found.iter().min_by(|a, b| a.outcome.compare(&b.outcome))
    }

    fn try_out(&mut self, arrangement: Arrangement) -> Result<()> {
        self.tried.push(arrangement);
        match self.candidate(arrangement) {
            Ok(candidate) => self.found.extend(candidate),
            Err(error) if is_refusal(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// None if it is slower than the best so far.
    fn candidate(&mut self, arrangement: Arrangement) -> Result<Option<Candidate>> {
        let piped = self.program.with_plan(&self.room.tables(arrangement, &self.batch))?;
        let key = (arrangement.inner, self.room.outer(arrangement) > 1);
        let Some(Layouts { completed, pinned, roles }) = self.layouts.get(&key) else {
            let step = piped.step(self.options, Pass::Canonicalize)?;
            let best = search::sketch(&step.function, &mut context(self.options), self.progress)?;
            let written = self.program.fewest_pins(&best, self.options)?;
            let roles = self.program.roles(&written, &best, self.options)?;
            let (summary, PlanText { text: plan, pinned, outcome }) = (roles.summary(&step.function), written);
            self.layouts.insert(key, Layouts { completed: best.completed, pinned, roles });
            return Ok(Some(Candidate { arrangement, plan, summary, outcome }));
        };
        let (program, shaped) = (&self.program.function, &piped.function);
        let plan = ShortPlan { program, completed, shaped, pinned, recompute: &[], regather: &[] }.text();
        let summary = roles.summary(shaped);
        (self.progress)(&format!("trying {summary}"));
        let bound = self.best().filter(|best| best.outcome.fits).map_or(f64::INFINITY, |best| best.outcome.seconds);
        let completed = self.program.with_plan(&plan)?.step(self.options, Pass::Completion)?;
        let outcome = Outcome::unless_slower(&completed.function, &mut context(self.options), bound)?;
        Ok(outcome.map(|outcome| Candidate { arrangement, plan, summary, outcome }))
    }
}
