//! Merges patterns that do not read each other: siblings, which then share a read, and loop nests that share a launch.

use indexmap::IndexMap;
use irc_dialects::fusion::Kind::{Contraction, Horizontal, Map, Reduce};
use irc_dialects::ir::Value;
use rustc_hash::FxBuildHasher;

use super::graph::{Graph, PatternId};
use super::plan::MOST_OPERATIONS;
use super::stage::Stage;

/// How many of the readers before it a sibling is tried with.
const SIBLINGS_TRIED: usize = 3;
const MOST_PRODUCTS: usize = 8;
/// Each nest has code of its own, so this bounds the time that one kernel takes to compile.
const MOST_NESTS: usize = 64;
/// More patterns than this are first merged in pairs.
const MERGED_IN_A_ROW: usize = 16;

impl Graph<'_> {
    pub fn merge_siblings(&mut self) {
        let mut readers: IndexMap<Value, Vec<Value>, FxBuildHasher> = IndexMap::default();
        for id in self.in_order().into_iter().filter(|&id| matches!(self.kind(id), Some(Map | Reduce | Contraction))) {
            // A pattern's number does not outlast a merge, but its last result leads to what it has become.
            let Some(&own) = self.outputs(&[id]).last() else { continue };
            let shared = self.patterns[id].inputs.iter().filter(|&&input| !self.segment.constants.has_data(input));
            shared.for_each(|&input| readers.entry(input).or_default().push(own));
        }
        for (input, readers) in readers {
            for (at, &own) in readers.iter().enumerate() {
                let mut earlier = readers[..at].iter().rev().take(SIBLINGS_TRIED);
                earlier.any(|&other| {
                    self.owner(other).zip(self.owner(own)).is_some_and(|(a, b)| self.try_siblings([a, b], input))
                });
            }
        }
    }

    fn try_siblings(&mut self, pair: [PatternId; 2], input: Value) -> bool {
        let most_nests = match pair.map(|id| self.kind(id)) {
            _ if pair[0] == pair[1] => return true,
            [Some(Map | Reduce), Some(Map | Reduce)] => 1,
            [Some(Contraction), Some(Contraction)] if pair.iter().all(|&id| self.feeds_product(id, input)) => {
                MOST_PRODUCTS
            }
            _ => return false,
        };
        self.try_beside(pair, most_nests).map(|merged| self.reopen(merged)).is_some()
    }

    /// Merges loop nests that are equally far from the end of the program, and so cannot depend on each other.
    pub fn merge_independent(&mut self) {
        let mut heights = vec![0; self.patterns.node_count()];
        let mut levels: IndexMap<usize, Vec<PatternId>, FxBuildHasher> = IndexMap::default();
        for id in self.in_order().into_iter().rev() {
            let is_view = self.kind(id).is_none() && self.segment.entries[self.patterns[id].members[0]].is_some();
            let height = heights[id.index()];
            for (producer, _) in self.producers(id) {
                heights[producer.index()] = heights[producer.index()].max(height + usize::from(!is_view));
            }
            if matches!(self.kind(id), Some(Map | Reduce | Horizontal)) && !self.is_constant(id) {
                levels.entry(height).or_default().push(id);
            }
        }
        for mut level in levels.into_values() {
            level.reverse();
            // Each merge plans all of its pattern again, so one that grew by a nest at a time would take quadratic time.
            while level.len() > MERGED_IN_A_ROW {
                let before = level.len();
                level = level.chunks(2).flat_map(|pair| self.merged_in_a_row(pair)).collect();
                if level.len() > before * 3 / 4 {
                    break;
                }
            }
            self.merged_in_a_row(&level);
        }
    }

    /// Merges each pattern into the one before it, where that can be done, and gives those that are left.
    fn merged_in_a_row(&mut self, patterns: &[PatternId]) -> Vec<PatternId> {
        let mut left: Vec<PatternId> = Vec::new();
        for &id in patterns {
            let merged = left.last().and_then(|&open| self.try_beside([open, id], MOST_NESTS));
            left.truncate(left.len() - usize::from(merged.is_some()));
            left.push(merged.unwrap_or(id));
        }
        left
    }

    fn try_beside(&mut self, pair: [PatternId; 2], most_nests: usize) -> Option<PatternId> {
        if pair.iter().any(|&id| self.is_wide(id)) {
            return None;
        }
        self.admit(pair, MOST_OPERATIONS * most_nests.min(4)).ok()?;
        let reads = |[a, b]: [PatternId; 2]| self.producers(b).any(|(producer, _)| producer == a);
        if reads(pair) || reads([pair[1], pair[0]]) {
            return None;
        }
        let reordering = self.reordering(pair).ok()?;
        self.keeps_the_peak(pair, &reordering).ok()?;
        let verdict = self.verdict(&pair).ok().filter(|verdict| verdict.nests <= most_nests)?;
        Some(self.join(Stage::Horizontal, pair, verdict, reordering))
    }
}
