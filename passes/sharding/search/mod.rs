//! The search for a plan: completion with every split allowed, and with a price on work and on memory.
//!
//! `descent` finds a good assignment at one price of memory. That price rises until a plan fits without recomputing, and
//! is then bisected. Prices only estimate, so each plan that may win is partitioned, fused and fitted for its `outcome`.

mod descent;
mod outcome;
mod summary;

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Value};
use irc_dialects::{Result, error, interrupt};

use self::descent::{Descent, Point};
pub use self::outcome::{Outcome, Ranking};
pub use self::summary::Roles;
use super::completion::{self, Assignment, Landmarks};
use crate::Context;

/// The lowest price of memory, at which all of a device's is worth this part of a step, and how it rises.
const FIRST_PRICE: f64 = 1.0 / 256.0;
const RISE: f64 = 4.0;
const RISES: usize = 8;
const BISECTIONS: usize = 3;
const PRICES_OF_A_SKETCH: [f64; 2] = [1.0 / 128.0, 1.0 / 4.0];
/// A mesh whose fastest plan is estimated at this much of the best time so far gets no more tries.
const HOPELESS: f64 = 1.25;
/// Plans whose times differ by less than this part are equally good.
const CLOSE: f64 = 0.002;
/// How many plans that are held to styles get an outcome, to show why they lose.
const RIVALS: usize = 3;

/// A plan that was tried in full.
pub struct Trial {
    pub completed: Function,
    pub landmarks: Landmarks,
    pub roles: Roles,
    /// The roles in words, on this mesh.
    pub summary: String,
    pub outcome: Outcome,
}

/// Tries plans on the function's mesh. `best_so_far` is the time of a plan that fits on another, if there is one. Plans
/// that are clearly slower than that are left out.
pub fn search(
    function: &Function,
    context: &mut Context,
    best_so_far: Option<f64>,
    progress: &mut dyn FnMut(&str),
) -> Result<Vec<Trial>> {
    let mut search = Search::new(function, context, best_so_far, progress)?;
    search.run()?;
    Ok(search.trials)
}

/// One good plan, at the lowest of a few prices of memory at which it fits.
pub fn sketch(function: &Function, context: &mut Context, progress: &mut dyn FnMut(&str)) -> Result<Trial> {
    let mut search = Search::new(function, context, None, progress)?;
    let free = search.solve(0.0)?;
    for price in PRICES_OF_A_SKETCH {
        let point = search.solve(price * free.seconds.max(1e-9) / search.limit)?;
        if search.try_out(&point)?.is_some_and(|outcome| outcome.fits) {
            break;
        }
    }
    Ok(search.trials.pop().expect("nothing was there to beat"))
}

struct Search<'a, 'c> {
    descent: Descent<'a>,
    context: &'c mut Context,
    progress: &'c mut dyn FnMut(&str),
    limit: f64,
    /// For each trial.
    tried: Vec<Point>,
    trials: Vec<Trial>,
    best_so_far: Option<f64>,
}

impl<'a, 'c> Search<'a, 'c> {
    fn new(
        function: &'a Function,
        context: &'c mut Context,
        best_so_far: Option<f64>,
        progress: &'c mut dyn FnMut(&str),
    ) -> Result<Self> {
        let limit = context.cluster.as_ref().and(context.memory_limit(function));
        let limit = limit.ok_or_else(|| error!(Input, "a search needs a cluster; give one with --cluster"))? as f64;
        let descent = Descent::new(Assignment::new(function, context, true)?);
        Ok(Self { descent, context, progress, limit, tried: Vec::new(), trials: Vec::new(), best_so_far })
    }

    fn run(&mut self) -> Result<()> {
        let mut low = self.solve(0.0)?;
        let (mut high, first_price) = (None, FIRST_PRICE * low.seconds.max(1e-9) / self.limit);
        // Another mesh has a plan that this one's fastest does not come near, whatever its memory.
        let is_hopeless = self.best_so_far.is_some_and(|best| low.seconds > HOPELESS * best);
        if !self.is_enough(&low)? && !is_hopeless {
            for rise in 0..RISES {
                let point = self.solve(first_price * RISE.powi(rise as i32))?;
                if self.is_enough(&point)? {
                    high = Some(point);
                    break;
                }
                low = point;
            }
        }
        let bisections = if self.trials.is_empty() && self.best_so_far.is_some() { 0 } else { BISECTIONS };
        for _ in 0..bisections {
            let Some(upper) = high.as_ref().filter(|upper| upper.seconds > (1.0 + CLOSE) * low.seconds) else { break };
            let point = self.solve((upper.price * low.price.max(first_price / RISE)).sqrt())?;
            if self.is_enough(&point)? { high = Some(point) } else { low = point }
        }
        if self.trials.is_empty() && self.best_so_far.is_none() {
            self.try_out(&low)?;
        }
        let price = self.best().map_or(low.price, |at| self.tried[at].price);
        let rivals = if is_hopeless || self.best_so_far.is_some() { 0 } else { RIVALS };
        for rival in self.descent.rivals(price).into_iter().take(rivals) {
            self.try_out(&rival)?;
        }
        Ok(())
    }

    fn solve(&mut self, price: f64) -> Result<Point> {
        interrupt::check()?;
        (self.progress)(&format!("searching on {}", summary::mesh(self.descent.found.catalogue.function)));
        Ok(self.descent.solve(price))
    }

    /// Whether dearer memory cannot lead to a better plan: this one fits as it is, or is slower than one that fits.
    fn is_enough(&mut self, point: &Point) -> Result<bool> {
        let function = self.descent.found.catalogue.function;
        let depth = function.pipeline().as_ref().map_or(1, |pipeline| pipeline.depth(function.meshes()[0]));
        if point.parameter_bytes / depth as f64 > self.limit {
            return Ok(false);
        }
        if let Some(best) = self.best() {
            let (known, outcome) = (&self.tried[best], &self.trials[best].outcome);
            if point.seconds - known.seconds > outcome.repeated_seconds + CLOSE * outcome.seconds {
                return Ok(true);
            }
        }
        Ok(self
            .try_out(point)?
            .is_none_or(|outcome| outcome.fits && outcome.repeated_seconds <= CLOSE * outcome.seconds))
    }

    /// The position of the fastest trial that fits.
    fn best(&self) -> Option<usize> {
        let fitting = (0..self.trials.len()).filter(|&at| self.trials[at].outcome.fits);
        fitting.min_by(|&a, &b| self.trials[a].outcome.seconds.total_cmp(&self.trials[b].outcome.seconds))
    }

    /// None if it is slower than a plan that fits on another mesh, and does not fit as it is either.
    fn try_out(&mut self, point: &Point) -> Result<Option<&Outcome>> {
        if let Some(at) = self.tried.iter().position(|known| known.chosen == point.chosen) {
            return Ok(Some(&self.trials[at].outcome));
        }
        let found = &mut self.descent.found;
        found.chosen.clone_from(&point.chosen);
        let roles = Roles::of(found);
        let summary = roles.summary(found.catalogue.function);
        (self.progress)(&format!("trying {summary}"));
        let (completed, landmarks) = (completion::completed(found), Landmarks::of(found));
        let bound = self.best_so_far.unwrap_or(f64::INFINITY);
        let Some(outcome) = Outcome::unless_slower(&completed, self.context, bound)? else { return Ok(None) };
        self.tried.push(point.clone());
        self.trials.push(Trial { completed, landmarks, roles, summary, outcome });
        Ok(self.trials.last().map(|trial| &trial.outcome))
    }
}

impl Trial {
    /// Ever larger sets of values whose pins may lead completion to this plan.
    pub fn pin_sets(&self) -> Vec<Vec<Value>> {
        let params: Vec<Value> = self.completed.params().iter().map(|param| param.value).collect();
        let Landmarks { products, moved } = &self.landmarks;
        let with_products = [&params[..], products].concat();
        let with_moves = [&with_products[..], moved].concat();
        vec![params, with_products, with_moves, self.completed.defined_values()]
    }
}
