//! The collectives of a step as entries of a report. Those that differ only in names, as in equal layers, are one.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::shape::Dim;
use irc_passes::Pass;
use irc_passes::sharding::cost::{time_in_words, total};
use irc_passes::sharding::partition::Cause;
use rustc_hash::FxHashMap;

use super::amount::Amount;
use super::trace::Trace;
use super::{Collective, cause, names};

/// Stands in for the axes of a send to a mesh on other ranks, which has none.
pub const BETWEEN_MESHES: &str = "between meshes";

pub struct Exchange<'a> {
    /// They have one kind and the same axes.
    pub collectives: Vec<Collective>,
    /// Each list is of causes that are alike.
    pub causes: Vec<Vec<&'a Cause>>,
    /// Of all of them, in all turns.
    pub bytes: Dim,
    /// What they add to the step. None without a cluster, and for what the busiest rank of a pipeline does not run
    /// itself: the sends, and the collectives of other stages.
    pub seconds: Option<f64>,
}

type CausesByLikeness<'a> = IndexMap<String, Vec<&'a Cause>>;

/// The collectives that move data and have a cause that `is_wanted`, dearest first.
pub fn exchanges<'a>(trace: &'a Trace, is_wanted: impl Fn(&[&Cause]) -> bool) -> Result<Vec<Exchange<'a>>> {
    let (fused, mut results) = (trace.after(Pass::Fusion), FxHashMap::default());
    let name = |value| &*fused.function.value(value).name;
    fused.function.walk(|op| results.extend(op.results.first().map(|&first| (name(first), &op.results))));
    let mut entries: IndexMap<_, (Vec<Collective>, CausesByLikeness)> = IndexMap::new();
    for collective in trace.stats.collectives.iter().filter(|collective| collective.moves_data()) {
        let members = results[&*collective.value];
        let causes: Vec<&Cause> = members.iter().filter_map(|&member| trace.cause(name(member))).collect();
        if !is_wanted(&causes) {
            continue;
        }
        let likenesses: Vec<String> = causes.iter().map(|cause| cause::likeness(cause, trace)).collect();
        let kinds: BTreeSet<String> = likenesses.iter().cloned().collect();
        let key = (collective.kind, &collective.axes, collective.bytes, kinds);
        let (collectives, alike) = entries.entry(key).or_default();
        collectives.push(collective.clone());
        likenesses.into_iter().zip(causes).for_each(|(likeness, cause)| alike.entry(likeness).or_default().push(cause));
    }
    let spans = trace.timeline.iter().flat_map(|timeline| &timeline.spans);
    let added: FxHashMap<&str, f64> = spans.map(|span| (&*span.value, span.exposed())).collect();
    let mut exchanges = Vec::new();
    for (collectives, causes) in entries.into_values() {
        let bytes = total(collectives.iter().map(|each| each.bytes * each.count));
        let seconds = collectives.iter().filter_map(|each| added.get(&*each.value).copied()).reduce(|a, b| a + b);
        exchanges.push(Exchange { collectives, causes: causes.into_values().collect(), bytes, seconds });
    }
    let price = |exchange: &Exchange<'_>| (exchange.seconds.unwrap_or(0.0), trace.typical.size(exchange.bytes));
    exchanges.sort_by(|a, b| price(b).partial_cmp(&price(a)).unwrap_or(std::cmp::Ordering::Equal));
    Ok(exchanges)
}

impl Exchange<'_> {
    /// How often one of the collectives runs.
    pub fn count(&self) -> Dim {
        self.collectives.iter().map(|collective| collective.count).sum()
    }

    /// The values whose data move.
    pub fn moved(&self) -> String {
        match self.causes.is_empty() {
            true => names::describe(self.collectives.iter().map(|collective| &*collective.value)),
            false => names::describe(self.causes.iter().flatten().map(|cause| &*cause.value)),
        }
    }

    pub fn title(&self, trace: &Trace) -> String {
        let (Collective { kind, axes, .. }, count) = (&self.collectives[0], self.count());
        let times = if count == Dim::ONE { String::new() } else { format!("{} × ", count.enclosed()) };
        let time = self.seconds.map(|seconds| format!("{}, ", time_in_words(seconds))).unwrap_or_default();
        let amount = Amount::bytes(self.bytes, &trace.typical);
        let way = if axes.is_empty() { BETWEEN_MESHES.to_owned() } else { format!("over {}", axes.join(", ")) };
        format!("{times}{kind} of {} {way}: {time}{amount}", self.moved())
    }

    pub fn sentences(&self, trace: &Trace) -> Vec<String> {
        self.causes.iter().map(|alike| cause::in_words(alike, trace)).collect()
    }
}
