//! Copies a cheap producer into each of its readers, where that beats storing its result.

use irc_dialects::fusion::Kind;
use irc_dialects::ir::{Combine, Value};
use irc_dialects::shape::Dim;

use super::catalog::Verdict;
use super::graph::{Graph, PatternId};
use super::index::typical;
use super::plan::MOST_OPERATIONS;
use super::segment::Members;
use super::stage::TrackerEntry;

const MOST_COPIED: usize = 32;
/// A result is not stored if it is this many times larger than all it is made of, unless it is small or dear.
const EXPANSION: i64 = 16;
const SMALL: i64 = 1 << 16;
const CHEAP_IN_ALL: u32 = 24;
const CHEAP_EACH: u32 = 4;

impl Graph<'_> {
    pub fn recompute(&mut self) {
        for id in self.in_order().into_iter().rev() {
            if matches!(self.kind(id), Some(Kind::Map | Kind::Reduce)) {
                self.outputs(&[id]).into_iter().rev().for_each(|value| self.try_copying(id, value));
            }
        }
    }

    fn try_copying(&mut self, owner: PatternId, value: Value) {
        let segment = self.segment;
        let cone = segment.cone(&self.patterns[owner].members, &[value]);
        let is_trivial = |&op: &usize| segment.entry(op).description.combine == Combine::Assign;
        if (segment.escapes)(value) || cone.len() > MOST_COPIED || !cone.iter().all(is_trivial) {
            return;
        }
        let mut readers: Vec<PatternId> =
            self.consumers(owner).filter_map(|(reader, read)| (read == value).then_some(reader)).collect();
        readers.sort_unstable();
        readers.dedup();
        let mut rest = self.outputs(&[owner]);
        rest.retain(|&output| output != value);
        let remaining = segment.verdict(self.catalog, &segment.cone(&self.patterns[owner].members, &rest), &rest);
        if remaining.is_err() && !rest.is_empty() {
            return;
        }
        let mut saving = self.cost(owner) - remaining.map_or(0.0, |verdict| verdict.cost);
        let mut copies = Vec::new();
        for reader in readers {
            let Some(before) = self.patterns[reader].verdict.filter(|_| !self.is_wide(reader)) else { return };
            let mut members: Members = [&self.patterns[reader].members[..], &cone].concat();
            members.sort();
            members.dedup();
            let is_loaded_once = segment.constants.has_data(value) && !self.is_constant(reader);
            if members.len() > MOST_OPERATIONS || is_loaded_once || self.feeds_product(reader, value) {
                return;
            }
            if self.copy_raises_the_peak(value, &segment.inputs(&cone), [owner, reader]) {
                return;
            }
            let outputs = self.outputs(&[reader]);
            let Ok(after) = segment.verdict(self.catalog, &members, &outputs) else { return };
            saving -= after.cost - before.cost;
            copies.push((reader, members, after));
        }
        // Work on lone numbers is done before a reader's loops, and so costs it nothing.
        let is_lone = |&op: &usize| segment.entry(op).description.ty.count() == Dim::ONE;
        let saves_a_launch = rest.is_empty() && cone.iter().all(is_lone);
        if saving > 0.0 || saves_a_launch || self.expands(&cone, value) {
            for (reader, members, verdict) in copies {
                let step = TrackerEntry::Copied { value, into: self.anchor(reader) };
                self.set_members(reader, members);
                self.patterns[reader].verdict = Some(verdict);
                self.patterns[reader].steps.push(step);
                self.reopen(reader);
            }
            self.prune(owner);
            self.reopen(owner);
        }
    }

    /// Whether a value is cheaply made of far less data, as a causal mask is. Storing it would cost memory that grows
    /// faster than the inputs do.
    fn expands(&self, cone: &[usize], value: Value) -> bool {
        let segment = self.segment;
        let count = segment.function.ty(value).count();
        let sources = segment.inputs(cone).into_iter().map(|input| typical(segment.function.ty(input).count()));
        let costs = || cone.iter().map(|&op| segment.entry(op).cost);
        let is_cheap = costs().all(|cost| cost <= CHEAP_EACH) && costs().sum::<u32>() <= CHEAP_IN_ALL;
        let is_large = count.as_constant().is_none_or(|count| count > SMALL);
        is_cheap && is_large && typical(count) / EXPANSION >= sources.fold(1, i64::saturating_add)
    }

    /// Drops the members of a group that nothing needs any longer.
    pub fn prune(&mut self, id: PatternId) {
        if self.kind(id).is_none() {
            return;
        }
        let outputs = self.outputs(&[id]);
        let members = self.segment.cone(&self.patterns[id].members, &outputs);
        let verdict = self.segment.verdict(self.catalog, &members, &outputs);
        let before = self.patterns[id].verdict.map(|verdict| Verdict { anchor: 0, ..verdict });
        self.patterns[id].verdict = verdict.ok().or(before);
        if members.len() < self.patterns[id].members.len() {
            self.set_members(id, members);
        }
    }
}
