//! Searches the stages, the micro-batches and the schedule of a pipeline.
//!
//! It descends from a likely shape to ever faster neighbours. Layouts are searched once for each size of the inner axis,
//! and their pins serve all shapes with that size.

mod shape;

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Value};
use irc_dialects::{ErrorKind, Result};
use irc_formats::plan::{self, ShortPlan};
use irc_passes::Pass;
use irc_passes::sharding::search::{self, Outcome, pipeline_in_words};
use rustc_hash::{FxHashMap, FxHashSet};

use self::shape::{Room, STAGES, Shape};
use crate::program::context;
use crate::{Options, Program};

/// Where a plan with no pipeline spends less of its time than this outside kernels, none can be much faster.
const LEAST_OVERHEAD: f64 = 0.03;
/// The share of a rank's memory that the first shape gives to parameters. Gradients and activations take the rest.
const SHARE_OF_PARAMETERS: f64 = 0.4;
/// A neighbour must be faster by more than this for the descent to go on from it.
const LEAST_GAIN: f64 = 0.005;
/// A shape takes time by the operations of the step, so a large one gets fewer tries.
const OPERATIONS_IN_ALL_SHAPES: usize = 200_000;
const FEWEST_AND_MOST_SHAPES: (usize, usize) = (6, 20);

pub struct Candidate {
    pub plan: String,
    pub summary: String,
    pub outcome: Outcome,
}

/// The pins that a search has found under one shape.
struct Layouts {
    completed: Function,
    pinned: Vec<Value>,
    /// What the summary says of that shape, to be replaced for others.
    outer: i64,
    axes_in_words: String,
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
    tried: Vec<Shape>,
    found: Vec<(Shape, Candidate)>,
}

/// How many ranks must share the parameters of a step for them to fit comfortably.
pub fn least_ranks(step: &Function, options: &Options) -> i64 {
    let (settings, typical) = (context(options), context(options).typical(step));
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
    let devices = nodes.map(|nodes| (nodes.count * nodes.devices, nodes.devices)).filter(|&(all, _)| all > 1);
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
    let shapes =
        (OPERATIONS_IN_ALL_SHAPES / step.ops.len().max(1)).clamp(FEWEST_AND_MOST_SHAPES.0, FEWEST_AND_MOST_SHAPES.1);
    descent.run(room.first_shape(given_depth.unwrap_or(1), least_ranks(step, options)), shapes)?;
    Ok(descent.found.into_iter().map(|(_, candidate)| candidate).collect())
}

/// The arguments that are neither trained nor state, and whose dim 0 is that of the first of them. A symbol there is
/// likelier to be the batch than a number.
fn batch_arguments<'a>(function: &'a Function, step: &Function) -> Vec<&'a str> {
    let followed: FxHashSet<&str> =
        step.params_of_results().iter().map(|(param, _)| &*step.value(*param).name).collect();
    let data =
        function.arguments().map(|param| function.value(param.value)).filter(|data| !followed.contains(&*data.name));
    let with_rows: Vec<_> = data.filter_map(|data| Some((&*data.name, *data.ty.shape.first()?))).collect();
    let rows = with_rows.iter().find(|(_, rows)| rows.as_constant().is_none()).or(with_rows.first()).map(|it| it.1);
    with_rows.into_iter().filter(|it| Some(it.1) == rows).map(|it| it.0).collect()
}

impl Descent<'_> {
    fn run(&mut self, first: Shape, most: usize) -> Result<()> {
        self.try_out(first)?;
        let mut centre = first;
        // If the first shape cannot be compiled, the program needs its whole batch or has too little to cut.
        while !self.found.is_empty() && self.tried.len() < most {
            let Some(next) = self.room.neighbours(centre).into_iter().find(|it| !self.tried.contains(it)) else {
                break;
            };
            let before = self.best().map(|(_, best)| best.outcome.ranking());
            self.try_out(next)?;
            if let Some((shape, best)) = self.best()
                && before.is_none_or(|(misses, figure)| best.outcome.ranking() < (misses, (1.0 - LEAST_GAIN) * figure))
            {
                centre = *shape;
            }
        }
        Ok(())
    }

    fn best(&self) -> Option<&(Shape, Candidate)> {
        self.found.iter().min_by(|a, b| a.1.outcome.compare(&b.1.outcome))
    }

    fn try_out(&mut self, shape: Shape) -> Result<()> {
        self.tried.push(shape);
        match self.candidate(shape) {
            Ok(candidate) => self.found.extend(candidate.map(|candidate| (shape, candidate))),
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Invalid) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// None if it is slower than the best so far.
    fn candidate(&mut self, shape: Shape) -> Result<Option<Candidate>> {
        let (piped, outer) = (self.program.with_plan(&self.room.tables(shape, &self.batch))?, self.room.outer(shape));
        let key = (shape.inner, outer > 1);
        let in_words = pipeline_in_words(&piped.function).unwrap_or_default();
        let Some(layouts) = self.layouts.get(&key) else {
            let step = piped.step(self.options, Pass::Canonicalize)?;
            let best = search::sketch(&step.function, &mut context(self.options), self.progress)?;
            let (pinned, plan, outcome) = self.program.fewest_pins(&best, self.options)?;
            let axes_in_words = best.summary.strip_prefix(&in_words).unwrap_or_default().to_owned();
            self.layouts.insert(key, Layouts { completed: best.completed, pinned, outer, axes_in_words });
            return Ok(Some(Candidate { plan, summary: best.summary, outcome }));
        };
        let axes = layouts.axes_in_words.replace(&format!("outer = {}:", layouts.outer), &format!("outer = {outer}:"));
        let (program, Layouts { completed, pinned, .. }) = (&self.program.function, layouts);
        let plan = ShortPlan { program, completed, shaped: &piped.function, pinned, recompute: &[], regather: &[] };
        let (plan, summary) = (plan.text(), in_words + &axes);
        (self.progress)(&format!("trying {summary}"));
        let bound =
            self.best().filter(|(_, best)| best.outcome.fits).map_or(f64::INFINITY, |(_, best)| best.outcome.seconds);
        let completed = self.program.with_plan(&plan)?.step(self.options, Pass::Completion)?;
        let outcome = Outcome::unless_slower(&completed.function, &mut context(self.options), bound)?;
        Ok(outcome.map(|outcome| Candidate { plan, summary, outcome }))
    }
}
