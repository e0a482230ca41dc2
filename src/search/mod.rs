//! Finds a plan for a cluster.

mod meshes;
mod pipelines;
mod report;

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Value};
use irc_dialects::{Result, ensure, error};
use irc_formats::plan::ShortPlan;
use irc_passes::Pass;
use irc_passes::sharding::search::{Outcome, Ranking, Roles, Trial, search};

pub use self::report::{Contender, Search};
use crate::program::context;
use crate::{Options, Program};

/// A shorter plan is preferred while it is no slower than this.
const TOLERANCE: f64 = 1.002;
const RUNNERS_UP: usize = 4;

/// A plan file that pins some values, with the outcome of applying just that text.
struct PlanText {
    text: String,
    pinned: Vec<Value>,
    outcome: Outcome,
}

impl Program {
    /// Searches the layouts, and what to recompute, that make a step fastest on [`Options::cluster`] within its memory.
    /// Pins are kept. If the program has no mesh, that is chosen too, and so is a pipeline; a mesh that
    /// is given gets one if it has an axis `pp`.
    ///
    /// The step is the program with the gradients and the optimiser of `options`, at [`Options::sizes`]. `progress` is
    /// told of each stage in a few words.
    pub fn search_plan(&self, options: &Options, mut progress: impl FnMut(&str)) -> Result<Search> {
        ensure!(!self.function.is_partitioned(), Invalid, "a plan cannot be searched after `partition`");
        let cluster = options.cluster.as_ref().ok_or_else(|| error!(Input, "a search needs a cluster"))?;
        let mut trials: Vec<Trial> = Vec::new();
        let meshes = meshes::candidates(self, &cluster.0)?;
        let likeliest = meshes[0].step(options, Pass::Canonicalize)?.function;
        // Parameters that fill over two nodes call for a pipeline. The likeliest mesh without one then has it to beat.
        let is_huge =
            cluster.0.nodes.is_some_and(|nodes| pipelines::least_ranks(&likeliest, options) > 2 * nodes.devices);
        let mut pipelines =
            if is_huge { pipelines::search(self, options, &likeliest, &mut progress)? } else { Vec::new() };
        for (number, meshed) in meshes.iter().enumerate() {
            let step = if number == 0 { likeliest.clone() } else { meshed.step(options, Pass::Canonicalize)?.function };
            let outcomes = trials.iter().map(|it| &it.outcome).chain(pipelines.iter().map(|it| &it.outcome));
            let best = outcomes.filter(|outcome| outcome.fits).map(|outcome| outcome.seconds).reduce(f64::min);
            let found = search(&step, &mut context(options), best, &mut progress);
            trials.extend(found.map_err(|error| self.source.locate(error))?);
            trials.sort_by(|a, b| a.outcome.compare(&b.outcome));
            let mut summaries = rustc_hash::FxHashSet::default();
            trials.retain(|trial| summaries.insert(trial.summary.clone()));
            trials.truncate(1 + RUNNERS_UP);
            if number == 0 && !is_huge && !pipelines::is_near_ideal(&trials[0].outcome) {
                pipelines = pipelines::search(self, options, &likeliest, &mut progress)?;
            }
            let is_beaten =
                |best: f64| trials.first().is_none_or(|own| own.outcome.ranking() > Ranking::Fits { seconds: best });
            if is_huge && best.is_some_and(is_beaten) {
                break;
            }
        }
        let mut all: Vec<(&str, &Outcome)> = trials.iter().map(|it| (&*it.summary, &it.outcome)).collect();
        all.extend(pipelines.iter().map(|it| (&*it.summary, &it.outcome)));
        all.sort_by(|(_, a), (_, b)| a.compare(b));
        all.truncate(1 + RUNNERS_UP);
        progress("writing the plan");
        let (plan, summary, outcome) = match pipelines.iter().find(|it| it.summary == all[0].0) {
            Some(best) => {
                (pipelines::with_needed_sizes(self, &best.plan, options)?, best.summary.clone(), best.outcome.clone())
            }
            None => {
                let plan = self.shortest_plan(&trials[0], options)?;
                let summary = self.roles(&plan, &trials[0], options)?.summary(&trials[0].completed);
                (plan.text, summary, plan.outcome)
            }
        };
        let runners_up: Vec<_> = all[1..].iter().copied().filter(|(other, _)| *other != summary).collect();
        let outcome = if outcome.fits { outcome } else { self.fitted_in_earnest(&plan, outcome, options)? };
        let limit = context(options).memory_limit(&likeliest).unwrap_or(i64::MAX);
        let unbound = self.unbound_sizes(&likeliest, options);
        Ok(Search::new(plan, (&summary, &outcome), &runners_up, limit, unbound))
    }

    /// The program at the given sizes with its gradients, up to a pass.
    fn step(&self, options: &Options, last: Pass) -> Result<Self> {
        let sizes: Vec<(&str, usize)> = options.sizes.iter().map(|(name, size)| (name.as_str(), *size)).collect();
        self.bind_dims(&sizes)?.step_at_any_size(options, last)
    }

    fn step_at_any_size(&self, options: &Options, last: Pass) -> Result<Self> {
        let mut passes = if options.wrt.is_empty() { Vec::new() } else { vec![Pass::Grad] };
        passes.extend([Pass::Canonicalize, last]);
        passes.dedup();
        self.run_passes(&passes, options)
    }

    /// The fewest pins from which completion finds as good a plan again.
    fn fewest_pins(&self, trial: &Trial, options: &Options) -> Result<PlanText> {
        let mut best: Option<PlanText> = None;
        for pinned in trial.pin_sets() {
            let plan = self.written(trial, pinned, None, options)?;
            let is_enough = is_as_good(&plan.outcome, &trial.outcome);
            let is_beaten = |shorter: &PlanText| {
                !is_as_good(&shorter.outcome, &plan.outcome) && plan.outcome.ranking() < shorter.outcome.ranking()
            };
            if best.as_ref().is_none_or(is_beaten) {
                best = Some(plan);
            }
            if is_enough {
                break;
            }
        }
        Ok(best.expect("there is a set of pins"))
    }

    /// As [`Self::fewest_pins`], where the plan also names what is computed and gathered again, if that is as good.
    fn shortest_plan(&self, trial: &Trial, options: &Options) -> Result<PlanText> {
        let plain = self.fewest_pins(trial, options)?;
        let outcome = &plain.outcome;
        if !outcome.fits || (outcome.recomputed.is_empty() && outcome.regathered.is_empty()) {
            return Ok(plain);
        }
        // Names cannot say all that a limit chooses, such as when a value comes back.
        let listing = self.written(trial, plain.pinned.clone(), Some(outcome), options)?;
        Ok(if is_as_good(&listing.outcome, outcome) { listing } else { plain })
    }

    /// The plan that pins some values as a trial has them, and lists what an outcome `repeats`.
    fn written(
        &self,
        trial: &Trial,
        pinned: Vec<Value>,
        repeats: Option<&Outcome>,
        options: &Options,
    ) -> Result<PlanText> {
        let (recompute, regather) = repeats.map_or((&[][..], &[][..]), |it| (&it.recomputed, &it.regathered));
        let (program, completed) = (&self.function, &trial.completed);
        let text = ShortPlan { program, completed, shaped: completed, pinned: &pinned, recompute, regather }.text();
        let completed = self.with_plan(&text)?.step(options, Pass::Completion)?;
        Ok(PlanText { text, pinned, outcome: Outcome::of(&completed.function, &mut context(options))? })
    }

    /// What the axes do in a written plan. Its few pins may lead to another plan than the trial's, which is as good.
    fn roles(&self, plan: &PlanText, trial: &Trial, options: &Options) -> Result<Roles> {
        if plan.outcome.collective_seconds == trial.outcome.collective_seconds {
            return Ok(trial.roles.clone());
        }
        Roles::of_pins(&self.with_plan(&plan.text)?.step(options, Pass::Canonicalize)?.function, &mut context(options))
    }

    /// The passes themselves try harder to fit than a search does, or else say what stands in the way.
    fn fitted_in_earnest(&self, plan: &str, outcome: Outcome, options: &Options) -> Result<Outcome> {
        let fused =
            self.with_plan(plan)?.step(options, Pass::Fusion).map_err(|error| error.context("no plan was found"))?;
        let stats = fused.stats_with(options)?;
        let (seconds, peak_bytes) =
            (stats.step_seconds.unwrap_or(0.0), context(options).typical(&fused.function).size(stats.peak_bytes));
        let repeated_seconds = outcome.repeated_seconds + seconds - outcome.seconds;
        Ok(Outcome { fits: true, seconds, peak_bytes, repeated_seconds, ..outcome })
    }

    /// The symbols of the arguments that had to be guessed, as in `B = 128`.
    fn unbound_sizes(&self, completed: &Function, options: &Options) -> Vec<String> {
        let typical = context(options).typical(completed);
        let dims = completed.params().iter().flat_map(|param| &completed.ty(param.value).shape);
        let symbols: indexmap::IndexSet<_> = dims.flat_map(|dim| dim.symbols()).collect();
        symbols.into_iter().map(|symbol| format!("{symbol} = {}", typical.symbol(symbol))).collect()
    }
}

fn is_as_good(own: &Outcome, other: &Outcome) -> bool {
    own.fits == other.fits && own.ranking() <= other.ranking().scaled(TOLERANCE)
}
