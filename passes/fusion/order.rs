//! The incremental cycle check, which keeps the patterns in a topological order as they merge.

use irc_dialects::ir::Value;
use rustc_hash::FxHashSet;

use super::graph::{Graph, PatternId};
use super::plan::Refusal;

/// The places in the topological order that a merge changes.
pub struct Reordering {
    pub merged: usize,
    pub moved: Vec<(PatternId, usize)>,
}

/// How many edges one search may follow. A merge that would take more to clear is given up.
const SEARCH_BUDGET: usize = 600;

impl Graph<'_> {
    /// An order for the graph with two patterns merged, unless that makes a cycle. As in Pearce and Kelly's algorithm,
    /// only what lies between the two is looked at.
    pub fn reordering(&self, mut pair: [PatternId; 2]) -> Result<Reordering, Refusal> {
        pair.sort_by_key(|&id| self.patterns[id].order);
        let [first, last] = pair;
        let order = |id: PatternId| self.patterns[id].order;
        let only = |id| Ok(Reordering { merged: order(id), moved: Vec::new() });
        let before = self.between(last, first, |id| self.producers(id))?;
        if before.as_ref().is_some_and(Vec::is_empty) {
            return only(first);
        }
        let after = self.between(first, last, |id| self.consumers(id))?;
        if after.as_ref().is_some_and(Vec::is_empty) {
            return only(last);
        }
        let (before, after) = before.zip(after).ok_or(Refusal::TooFar)?;
        let mut places: Vec<usize> = before.iter().chain(&after).chain(&pair).map(|&id| order(id)).collect();
        places.sort_unstable();
        let moved = before.iter().zip(&places).chain(after.iter().zip(&places[before.len() + 2..]));
        Ok(Reordering { merged: places[before.len()], moved: moved.map(|(&id, &place)| (id, place)).collect() })
    }

    /// The patterns that `next` leads to from `start` short of `goal`'s place, in order. None if there are too many.
    fn between<I>(
        &self,
        start: PatternId,
        goal: PatternId,
        next: impl Fn(PatternId) -> I,
    ) -> Result<Option<Vec<PatternId>>, Refusal>
    where
        I: Iterator<Item = (PatternId, Value)>,
    {
        let order = |id: PatternId| self.patterns[id].order;
        let window = order(start).min(order(goal))..order(start).max(order(goal));
        let (mut found, mut seen, mut budget) = (vec![start], FxHashSet::default(), SEARCH_BUDGET);
        let mut visited = 0;
        while let Some(&id) = found.get(visited) {
            for (neighbour, _) in next(id) {
                if neighbour == goal && id != start {
                    return Err(Refusal::Cycle);
                }
                if neighbour != goal && window.contains(&order(neighbour)) && seen.insert(neighbour) {
                    found.push(neighbour);
                }
                budget -= 1;
                if budget == 0 {
                    return Ok(None);
                }
            }
            visited += 1;
        }
        found.swap_remove(0);
        found.sort_unstable_by_key(|&id| order(id));
        Ok(Some(found))
    }
}
