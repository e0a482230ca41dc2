//! Chooses what to compute or gather again, by playing the step through under a budget.
//!
//! When memory runs short, the buffer goes that costs least to make again for its size and for how long it would lie
//! idle. As in dynamic tensor rematerialisation, evicted neighbours add to that cost, which spreads checkpoints evenly.

use indexmap::IndexSet;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Value};
use irc_dialects::{Result, error};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::buffers::{Buffers, Owners, is_view};
use super::recipes::Recipes;

/// The most recipes through which a buffer is made again from what is still there.
const LONGEST_CHAIN: usize = 256;
/// A play that repeats each kernel more often than this is thrashing.
const MOST_REPEATS: usize = 12;
/// A buffer below this part of the budget is not worth a line in a plan.
const NEGLIGIBLE: i64 = 1 << 16;

#[derive(Clone, Copy)]
pub enum Move {
    /// The operation at this position.
    First(usize),
    /// The recipe at this position.
    Again(usize),
}

pub struct Play {
    pub moves: Vec<Move>,
    pub peak: i64,
    pub extra_seconds: f64,
}

/// What it takes to have a buffer back for a use.
struct Price {
    seconds: f64,
    /// The buffers that it is made from, which are needed until then anyway.
    sources: Owners,
}

/// Plays one function through, and keeps what all its plays share.
pub struct Simulator<'a> {
    pub function: &'a Function,
    pub buffers: &'a Buffers,
    pub recipes: &'a Recipes,
    /// For each owner, the positions up to which it is worth keeping.
    uses: Vec<Vec<u32>>,
    /// The owners that a plan asks not to keep.
    unkept: FxHashSet<Value>,
    /// The position at which the backward pass begins.
    pub backward: usize,
    /// By owner and use; None where it cannot be had back.
    prices: FxHashMap<(Value, u32), Option<Price>>,
}

impl<'a> Simulator<'a> {
    pub fn new(function: &'a Function, buffers: &'a Buffers, recipes: &'a Recipes, unkept: FxHashSet<Value>) -> Self {
        let mut uses = vec![Vec::new(); function.values().len()];
        for (at, reads) in buffers.reads.iter().enumerate().filter(|(at, _)| !is_view(&function.ops[*at])) {
            reads.iter().for_each(|owner| uses[owner.index()].push(at as u32));
        }
        for output in function.outputs() {
            uses[buffers.owner(output.value).index()].push(function.ops.len() as u32);
        }
        // A block is small beside what is gathered from it, so it stays for as long as that is needed.
        for recipe in recipes.list.iter().rev().filter(|recipe| recipe.is_gather(function)) {
            let later = uses[recipe.results[0].index()].clone();
            for block in recipe.inputs.iter().filter(|block| buffers.size(**block) > 0) {
                uses[block.index()].extend(&later);
                uses[block.index()].sort_unstable();
            }
        }
        let loss = function.outputs().first().and_then(|first| buffers.producer(first.value));
        let backward = loss.map_or(function.ops.len(), |at| at + 1);
        Self { function, buffers, recipes, uses, unkept, backward, prices: FxHashMap::default() }
    }

    /// Keeps to the budget wherever that can be done. `spread` is the weight of evicted neighbours. None if it thrashes.
    pub fn play(&mut self, budget: i64, spread: f64) -> Option<Play> {
        let (count, held) = (self.function.values().len(), self.buffers.held_throughout);
        let play = Play { moves: Vec::new(), peak: held, extra_seconds: 0.0 };
        let (resident, spare, neighbours) = Default::default();
        let locks = vec![0; count];
        let mut player =
            Player { simulator: self, budget, spread, now: 0, held, resident, spare, locks, neighbours, play };
        for position in 0..player.simulator.function.ops.len() {
            player.perform(position)?;
        }
        Some(player.play)
    }

    /// Drops only what the plan asks not to keep.
    pub fn play_unbounded(&mut self) -> Result<Play> {
        self.play(i64::MAX, 0.0).ok_or_else(|| error!(Unsupported, "the plan recomputes too much"))
    }

    fn next_use(&self, owner: Value, from: usize) -> Option<u32> {
        let uses = &self.uses[owner.index()];
        uses.get(uses.partition_point(|&at| (at as usize) < from)).copied()
    }

    fn price(&mut self, owner: Value, needed: u32) -> Option<&Price> {
        if !self.prices.contains_key(&(owner, needed)) {
            let price = self.work_out_price(owner, needed);
            self.prices.insert((owner, needed), price);
        }
        self.prices[&(owner, needed)].as_ref()
    }

    fn work_out_price(&self, owner: Value, needed: u32) -> Option<Price> {
        let mut price = Price { seconds: 0.0, sources: Owners::new() };
        let mut chain: IndexSet<usize, FxBuildHasher> = [self.recipes.making(owner)?].into_iter().collect();
        let mut done = 0;
        while let Some(&recipe) = chain.get_index(done) {
            let recipe = &self.recipes.list[recipe];
            for &input in &recipe.inputs {
                let is_still_needed = self.uses[input.index()].last().is_some_and(|&last| last >= needed);
                match self.buffers.size(input) {
                    0 if is_still_needed || !self.buffers.is_replaced(input) => {}
                    _ if is_still_needed => price.sources.push(input),
                    _ => _ = chain.insert(self.recipes.making(input)?),
                }
            }
            (price.seconds, done) = (price.seconds + recipe.seconds, done + 1);
            if chain.len() > LONGEST_CHAIN {
                return None;
            }
        }
        Some(price)
    }
}

struct Player<'s, 'a> {
    simulator: &'s mut Simulator<'a>,
    budget: i64,
    spread: f64,
    now: usize,
    held: i64,
    resident: IndexSet<Value, FxBuildHasher>,
    /// What was made again only on the way to something else.
    spare: Vec<Value>,
    /// By owner: how many operations in progress need it.
    locks: Vec<u32>,
    neighbours: Neighbours,
    play: Play,
}

impl Player<'_, '_> {
    fn perform(&mut self, position: usize) -> Option<()> {
        let (buffers, op) = (self.simulator.buffers, &self.simulator.function.ops[position]);
        self.now = position;
        if position == self.simulator.backward {
            self.evict_unkept();
        }
        let reads = if is_view(op) { &[][..] } else { &buffers.reads[position] };
        self.lock(reads);
        reads.iter().try_for_each(|&owner| self.bring_back(owner))?;
        let is_new = |result: &Value| buffers.overwritten_by(*result, position).is_none();
        self.make(&op.results.iter().copied().filter(is_new).collect::<Owners>(), Move::First(position));
        self.unlock(reads);
        let blocks = reads.iter().filter_map(|&owner| self.simulator.recipes.making(owner));
        let blocks: Owners = blocks.flat_map(|recipe| &self.simulator.recipes.list[recipe].inputs).copied().collect();
        for owner in
            std::mem::take(&mut self.spare).into_iter().chain(blocks).chain(reads.iter().chain(&op.results).copied())
        {
            if self.simulator.next_use(owner, position + 1).is_none() {
                self.release(owner);
            }
        }
        Some(())
    }

    fn lock(&mut self, owners: &[Value]) {
        owners.iter().for_each(|owner| self.locks[owner.index()] += 1);
    }

    fn unlock(&mut self, owners: &[Value]) {
        owners.iter().for_each(|owner| self.locks[owner.index()] -= 1);
    }

    fn is_there(&self, owner: Value) -> bool {
        self.simulator.buffers.size(owner) == 0
            || self.simulator.buffers.is_returned(owner)
            || self.resident.contains(&owner)
    }

    fn bring_back(&mut self, wanted: Value) -> Option<()> {
        let recipes = self.simulator.recipes;
        let mut stack = vec![(wanted, false)];
        while let Some((owner, has_inputs)) = stack.pop() {
            if !has_inputs && self.is_there(owner) {
                continue;
            }
            let at = recipes.making(owner)?;
            let recipe = &recipes.list[at];
            if !has_inputs {
                self.lock(&recipe.inputs);
                stack.push((owner, true));
                // The gathers come last, so that their results lie about for the least time.
                let is_gathered = |input: &Value| {
                    recipes.making(*input).is_some_and(|it| recipes.list[it].is_gather(self.simulator.function))
                };
                let (gathered, computed): (Vec<Value>, Vec<Value>) =
                    recipe.inputs.iter().copied().partition(is_gathered);
                stack.extend(gathered.into_iter().chain(computed).map(|input| (input, false)));
                continue;
            }
            recipe.results.iter().for_each(|&result| self.release(result));
            self.make(&recipe.results, Move::Again(at));
            self.unlock(&recipe.inputs);
            self.spare.extend(&recipe.results);
            self.neighbours.came_back(owner);
            self.play.extra_seconds += recipe.seconds;
            if self.play.moves.len() > MOST_REPEATS * (self.simulator.function.ops.len() + 16) {
                return None;
            }
        }
        Some(())
    }

    fn make(&mut self, results: &[Value], how: Move) {
        let bytes: i64 = results.iter().map(|&result| self.simulator.buffers.size(result)).sum();
        while self.held.saturating_add(bytes) > self.budget
            && let Some(victim) = self.cheapest()
        {
            self.evict(victim);
        }
        self.held = self.held.saturating_add(bytes);
        self.resident.extend(results.iter().filter(|&&result| self.simulator.buffers.size(result) > 0));
        self.play.peak = self.play.peak.max(self.held);
        self.play.moves.push(how);
    }

    fn release(&mut self, owner: Value) {
        if self.resident.swap_remove(&owner) {
            self.held -= self.simulator.buffers.size(owner);
        }
    }

    fn evict(&mut self, owner: Value) {
        self.release(owner);
        if let Some(price) =
            self.simulator.next_use(owner, self.now).and_then(|needed| self.simulator.price(owner, needed))
        {
            self.neighbours.evicted(owner, price);
        }
    }

    fn evict_unkept(&mut self) {
        for owner in self.resident.clone() {
            let needed = self.simulator.next_use(owner, self.now).filter(|_| self.simulator.unkept.contains(&owner));
            if !self.simulator.buffers.is_returned(owner)
                && needed.is_some_and(|at| self.simulator.price(owner, at).is_some())
            {
                self.evict(owner);
            }
        }
    }

    fn cheapest(&mut self) -> Option<Value> {
        let (mut best, mut least) = (None, f64::INFINITY);
        for &owner in &self.resident {
            let size = self.simulator.buffers.size(owner);
            if self.locks[owner.index()] > 0 || self.simulator.buffers.is_returned(owner) {
                continue;
            }
            let Some(needed) = self.simulator.next_use(owner, self.now) else { return Some(owner) };
            if size < self.budget / NEGLIGIBLE {
                continue;
            }
            // Most is held where the backward pass begins, so what is needed before then is of little help.
            let idle = (needed as usize - self.now + 1) as f64;
            let horizon = (self.simulator.backward.saturating_sub(self.now) + 32) as f64;
            let is_unkept = self.simulator.unkept.contains(&owner) && needed as usize >= self.simulator.backward;
            let is_going_anyway = is_unkept && self.now < self.simulator.backward;
            let Some(price) = self.simulator.price(owner, needed) else { continue };
            let seconds = if is_going_anyway {
                0.0
            } else {
                price.seconds + self.spread * self.neighbours.seconds_around(owner, price)
            };
            let score = seconds / size as f64 / ((idle / horizon).min(1.0) * (1.0 + 1e-6 * idle));
            if score < least {
                (best, least) = (Some(owner), score);
            }
        }
        best
    }
}

/// The evicted buffers, in runs that are made from one another. It is a union-find, so a run never splits again.
#[derive(Default)]
struct Neighbours {
    evictions: Vec<Eviction>,
    /// For each owner that is evicted now, its position in `evictions`.
    absent: FxHashMap<Value, usize>,
    /// For a buffer, the evicted ones that are made from it.
    dependants: FxHashMap<Value, Owners>,
}

struct Eviction {
    /// Another of its run, or itself if it is the root.
    parent: usize,
    own_seconds: f64,
    /// Kept up to date only at the root.
    seconds_of_run: f64,
}

impl Neighbours {
    fn root(&mut self, mut at: usize) -> usize {
        while self.evictions[at].parent != at {
            let grandparent = self.evictions[self.evictions[at].parent].parent;
            self.evictions[at].parent = grandparent;
            at = grandparent;
        }
        at
    }

    /// The roots of the runs that a buffer is made from or goes into.
    fn adjacent(&mut self, owner: Value, price: &Price) -> SmallVec<[usize; 4]> {
        let near = price.sources.iter().chain(self.dependants.get(&owner).into_iter().flatten());
        let mut runs: SmallVec<[usize; 4]> = near.filter_map(|it| self.absent.get(it).copied()).collect();
        runs.iter_mut().for_each(|run| *run = self.root(*run));
        runs.sort_unstable();
        runs.dedup();
        runs
    }

    fn seconds_around(&mut self, owner: Value, price: &Price) -> f64 {
        self.adjacent(owner, price).into_iter().map(|run| self.evictions[run].seconds_of_run).sum()
    }

    fn evicted(&mut self, owner: Value, price: &Price) {
        let (own, seconds_of_run) = (self.evictions.len(), price.seconds + self.seconds_around(owner, price));
        self.adjacent(owner, price).into_iter().for_each(|run| self.evictions[run].parent = own);
        self.evictions.push(Eviction { parent: own, own_seconds: price.seconds, seconds_of_run });
        self.absent.insert(owner, own);
        price.sources.iter().for_each(|&source| self.dependants.entry(source).or_default().push(owner));
    }

    fn came_back(&mut self, owner: Value) {
        if let Some(at) = self.absent.remove(&owner) {
            let (root, seconds) = (self.root(at), self.evictions[at].own_seconds);
            self.evictions[root].seconds_of_run -= seconds;
        }
    }
}
