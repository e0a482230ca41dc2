//! The kernels and collectives of a step in order, each with its time and the memory that is held meanwhile.

use irc_dialects::internal::*;
use irc_passes::Pass;
use irc_passes::memory::Usage;
use irc_passes::sharding::cost::{Activity, Span, runs};
use rustc_hash::FxHashMap;

use crate::report::trace::Trace;

#[derive(serde::Serialize)]
pub struct Slot<'a> {
    value: &'a str,
    /// `contraction`, `kernel`, or the kind of a collective.
    kind: &'static str,
    axes: &'a [String],
    /// In all turns.
    received: i64,
    /// None without a cluster.
    seconds: Option<f64>,
    hidden: f64,
    held: i64,
}

pub fn slots(trace: &Trace) -> Vec<Slot<'_>> {
    let (function, mut most_held) = (&*trace.after(Pass::Fusion).function, FxHashMap::<&str, i64>::default());
    for Usage { value, held } in &trace.profile.over_step {
        let most = most_held.entry(value).or_default();
        *most = (*most).max(*held);
    }
    let spans: FxHashMap<&str, &Span> =
        trace.timeline.iter().flat_map(|timeline| &timeline.spans).map(|span| (&*span.value, span)).collect();
    let collectives: FxHashMap<&str, _> = trace.stats.collectives.iter().map(|each| (&*each.value, each)).collect();
    let slot = |&result| {
        let value = &*function.value(result).name;
        let (span, collective) = (spans.get(value), collectives.get(value).filter(|each| each.moves_data()));
        let contracts = span.is_some_and(|span| span.activity == Activity::Contraction);
        Some(Slot {
            value,
            kind: collective.map_or(if contracts { "contraction" } else { "kernel" }, |each| each.kind),
            axes: collective.map_or(&[], |each| &each.axes),
            received: collective.map_or(0, |each| trace.typical.size(each.bytes * each.count)),
            seconds: trace.timeline.as_ref().map(|_| span.map_or(0.0, |span| span.seconds)),
            hidden: span.map_or(0.0, |span| span.hidden),
            // A view takes no step.
            held: *most_held.get(value)?,
        })
    };
    runs(function).into_iter().filter_map(|(op, _)| slot(op.results.first()?)).collect()
}
