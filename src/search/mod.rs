//! Finds a plan for a cluster.

mod meshes;
mod report;

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Value};
use irc_dialects::{Result, ensure, error};
use irc_formats::plan::ShortPlan;
use irc_passes::Pass;
use irc_passes::sharding::search::{Outcome, Trial, search};

pub use self::report::{Contender, Search};
use crate::program::context;
use crate::{Options, Program};

/// A shorter plan is preferred while it is no slower than this.
const TOLERANCE: f64 = 1.002;
const RUNNERS_UP: usize = 4;

impl Program {
    /// Searches the layouts, and what to recompute, that make a step fastest on [`Options::cluster`] within its memory.
    /// Pins are kept. The mesh is chosen too if the program has none.
    ///
    /// The step is the program with the gradients and the optimiser of `options`, at [`Options::sizes`]. `progress` is
    /// told of each stage in a few words.
    pub fn search_plan(&self, options: &Options, mut progress: impl FnMut(&str)) -> Result<Search> {
        ensure!(!self.function.is_partitioned(), Invalid, "a plan cannot be searched after `partition`");
        let cluster = options.cluster.as_ref().ok_or_else(|| error!(Input, "a search needs a cluster"))?;
        let mut trials: Vec<Trial> = Vec::new();
        for meshed in meshes::candidates(self, &cluster.0)? {
            let step = meshed.step(options, Pass::Canonicalize)?;
            let best = trials.first().filter(|best| best.outcome.fits).map(|best| best.outcome.seconds);
            let found = search(&step.function, &mut context(options), best, &mut progress);
            trials.extend(found.map_err(|error| self.source.locate(error))?);
            trials.sort_by(|a, b| a.outcome.ranking().partial_cmp(&b.outcome.ranking()).expect("no time is NaN"));
            let mut summaries = rustc_hash::FxHashSet::default();
            trials.retain(|trial| summaries.insert(trial.summary.clone()));
            trials.truncate(1 + RUNNERS_UP);
        }
        progress("writing the plan");
        let (plan, outcome) = self.shortest_plan(&trials[0], options)?;
        let limit = context(options).memory_limit(&trials[0].completed).unwrap_or(i64::MAX);
        let unbound = self.unbound_sizes(&trials[0].completed, options);
        Ok(Search::new(plan, (&trials[0].summary, &outcome), &trials[1..], limit, unbound))
    }

    /// The program at the given sizes with its gradients, up to a pass.
    fn step(&self, options: &Options, last: Pass) -> Result<Self> {
        let sizes: Vec<(&str, usize)> = options.sizes.iter().map(|(name, size)| (name.as_str(), *size)).collect();
        let grad = (!options.wrt.is_empty()).then_some(Pass::Grad);
        let passes: Vec<Pass> =
            grad.into_iter().chain([Pass::Canonicalize]).chain((last != Pass::Canonicalize).then_some(last)).collect();
        self.bind_dims(&sizes)?.run_passes(&passes, options)
    }

    /// The fewest pins from which completion finds as good a plan again, and the outcome of applying just that text.
    fn shortest_plan(&self, trial: &Trial, options: &Options) -> Result<(String, Outcome)> {
        let written = |pinned: &[Value], found: Option<&Outcome>| -> Result<(String, Outcome)> {
            let (recompute, regather) = found.map_or((&[][..], &[][..]), |it| (&it.recomputed, &it.regathered));
            let text =
                ShortPlan { program: &self.function, completed: &trial.completed, pinned, recompute, regather }.text();
            let completed = self.with_plan(&text)?.step(options, Pass::Completion)?;
            Ok((text, Outcome::of(&completed.function, &mut context(options))?))
        };
        let is_as_good =
            |own: &Outcome, other: &Outcome| own.fits == other.fits && own.ranking().1 <= TOLERANCE * other.ranking().1;
        let mut best: Option<(Vec<Value>, String, Outcome)> = None;
        for pinned in trial.pin_sets() {
            let (text, outcome) = written(&pinned, None)?;
            let is_enough = is_as_good(&outcome, &trial.outcome);
            if best
                .as_ref()
                .is_none_or(|known| !is_as_good(&known.2, &outcome) && outcome.ranking() < known.2.ranking())
            {
                best = Some((pinned, text, outcome));
            }
            if is_enough {
                break;
            }
        }
        let (pinned, text, outcome) = best.expect("there is a set of pins");
        if !outcome.fits {
            // Fitting in earnest tries harder, or else says what stands in the way.
            let fused = self
                .with_plan(&text)?
                .step(options, Pass::Fusion)
                .map_err(|error| error.context("no plan was found"))?;
            let stats = fused.stats_with(options)?;
            let (seconds, peak_bytes) =
                (stats.step_seconds.unwrap_or(0.0), context(options).typical(&fused.function).size(stats.peak_bytes));
            let repeated_seconds = outcome.repeated_seconds + seconds - outcome.seconds;
            return Ok((text, Outcome { fits: true, seconds, peak_bytes, repeated_seconds, ..outcome }));
        }
        if outcome.recomputed.is_empty() && outcome.regathered.is_empty() {
            return Ok((text, outcome));
        }
        // Names cannot say all that a limit chooses, such as when a value comes back.
        let (listing, listed) = written(&pinned, Some(&outcome))?;
        Ok(if is_as_good(&listed, &outcome) { (listing, listed) } else { (text, outcome) })
    }

    /// The symbols of the arguments that had to be guessed, as in `B = 128`.
    fn unbound_sizes(&self, completed: &Function, options: &Options) -> Vec<String> {
        let typical = context(options).typical(completed);
        let dims = completed.params().iter().flat_map(|param| &completed.ty(param.value).shape);
        let symbols: indexmap::IndexSet<_> = dims.flat_map(|dim| dim.symbols()).collect();
        symbols.into_iter().map(|symbol| format!("{symbol} = {}", typical.symbol(symbol))).collect()
    }
}
