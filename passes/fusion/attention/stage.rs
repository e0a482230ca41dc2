//! The `attention` stage. Each product that consumes scores gets its own copy of all that makes them, and then those
//! that can run together are merged. So the backward pass computes the weights again, rather than keep them.

use irc_dialects::fusion::Kind;
use rustc_hash::FxHashSet;

use super::region::{Finder, Region};
use crate::fusion::graph::{Graph, PatternId};
use crate::fusion::segment::Members;
use crate::fusion::stage::{Stage, TrackerEntry};

impl Graph<'_> {
    /// Must run on the first patterns, each of which stores one value.
    pub fn fuse_attention(&mut self) {
        let (finder, mut tried) = (Finder::new(self.segment), FxHashSet::default());
        for op in 0..self.segment.ops.len() {
            if !tried.contains(&op)
                && let Some(region) = finder.region_around(op)
                && region.inside.iter().chain(&region.consumers).all(|op| !tried.contains(op))
            {
                self.fuse_region(&region);
                tried.extend(region.inside.into_iter().chain(region.consumers));
            }
        }
    }

    fn fuse_region(&mut self, region: &Region) -> Option<()> {
        let segment = self.segment;
        // A weight is packed once for a plain product, but attention would pack it in every run.
        for &product in region.sources.iter().chain(&region.consumers) {
            let inputs = &self.patterns[self.owners[product]?].inputs;
            if inputs.iter().any(|&input| segment.constants.has_data(input)) {
                return None;
            }
        }
        let mut planned = Vec::new();
        for &consumer in &region.consumers {
            let id = self.owners[consumer]?;
            let members = self.with_copies(id, region);
            let verdict = segment.verdict(self.catalog, &members, &segment.ops[consumer].results).ok();
            planned.push((consumer, members, verdict.filter(|verdict| verdict.kind == Kind::Attention)?));
        }
        for (consumer, members, verdict) in planned {
            let id = self.owners[consumer]?;
            self.set_members(id, members);
            self.patterns[id].verdict = Some(verdict);
            let (joiner, anchor) = (segment.ops[consumer].result(), self.anchor(id));
            let step = TrackerEntry::Joined { stage: Stage::Attention, joiner, anchor, is_upstream: true };
            self.patterns[id].steps.push(step);
        }
        self.retire_originals(region);
        for (&earlier, &later) in region.consumers.iter().zip(region.consumers.iter().skip(1)) {
            let pair = [self.owners[earlier]?, self.owners[later]?];
            if self.producers(pair[1]).all(|(producer, _)| producer != pair[0]) {
                self.try_joining(pair);
            }
        }
        Some(())
    }

    /// The members of a consumer's pattern, and of all patterns of the region that lead to it.
    fn with_copies(&self, consumer: PatternId, region: &Region) -> Members {
        let (mut ids, mut visited) = (vec![consumer], 0);
        while let Some(&id) = ids.get(visited) {
            for (producer, value) in self.producers(id) {
                let is_inside = self.segment.producer(value).is_some_and(|op| region.inside.contains(&op));
                if is_inside && !ids.contains(&producer) {
                    ids.push(producer);
                }
            }
            visited += 1;
        }
        self.union(&ids)
    }

    /// Drops the patterns that have been copied. What others still read of them, the first kernel that can stores.
    fn retire_originals(&mut self, region: &Region) {
        for &op in region.inside.iter().rev() {
            let Some(id) = self.owners[op] else { continue };
            if self.outputs(&[id]).is_empty() {
                self.set_members(id, Members::new());
                continue;
            }
            let kernels: Vec<PatternId> = region.consumers.iter().filter_map(|&op| self.owners[op]).collect();
            kernels.into_iter().find_map(|kernel| self.try_joining([kernel, id]));
        }
    }

    fn try_joining(&mut self, pair: [PatternId; 2]) -> Option<PatternId> {
        let reordering = self.reordering(pair).ok()?;
        let verdict = self.verdict(&pair).ok().filter(|verdict| verdict.kind == Kind::Attention)?;
        let merged = self.merge(pair, reordering);
        self.patterns[merged].verdict = Some(verdict);
        Some(merged)
    }
}
