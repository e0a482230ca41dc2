//! Where the time and the memory of a step go.

use indexmap::IndexMap;
use irc_dialects::Quoted;
use irc_passes::memory::{Holding, MemoryKind, Profile, size_in_words};
use irc_passes::sharding::cost::{Activity, Timeline, time_in_words};

use super::exchange::BETWEEN_MESHES;
use super::names;
use super::trace::Trace;

/// How many families of values are named for each kind of memory.
const MOST_NAMED: usize = 4;

#[derive(serde::Serialize)]
pub struct Table {
    pub title: String,
    pub rows: Vec<Row>,
}

#[derive(serde::Serialize)]
pub struct Row {
    pub label: String,
    pub figure: String,
    /// Of the step's time, of its bytes or of its peak.
    pub share: f64,
    pub note: String,
    /// The largest things that it is made of.
    pub parts: Vec<Row>,
}

pub fn tables(trace: &Trace) -> Vec<Table> {
    let mut tables = Vec::from(trace.timeline.as_ref().map_or_else(|| traffic(trace), time));
    tables.push(memory(&trace.profile));
    tables.retain(|table| !table.rows.is_empty());
    tables
}

fn table(title: &str, mut rows: Vec<Row>) -> Table {
    rows.sort_by(|a, b| b.share.total_cmp(&a.share));
    Table { title: title.to_owned(), rows }
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

fn of_bytes(label: String, bytes: i64, whole: i64) -> Row {
    let (figure, share) = (size_in_words(bytes), share(bytes as f64, whole as f64));
    Row { label, figure, share, note: String::new(), parts: Vec::new() }
}

fn time(timeline: &Timeline) -> [Table; 2] {
    // The seconds that each adds to the step, and those that are hidden.
    let mut sums: [IndexMap<String, (f64, f64)>; 2] = Default::default();
    for span in timeline.spans.iter().filter(|span| span.seconds > 0.0) {
        let labels = match &span.activity {
            Activity::Contraction => vec!["contractions".to_owned()],
            Activity::OtherKernel => vec!["other kernels".to_owned()],
            Activity::Waiting => vec!["waiting for other stages".to_owned()],
            Activity::Collective(kind, axes) => {
                vec![kind.name().to_owned(), axes.iter().map(|axis| axis.as_str()).collect::<Vec<_>>().join(", ")]
            }
        };
        for (sums, label) in sums.iter_mut().zip(labels) {
            let (added, hidden) = sums.entry(label).or_default();
            (*added, *hidden) = (*added + span.seconds - span.hidden, *hidden + span.hidden);
        }
    }
    let step = timeline.step_seconds();
    let row = |(label, (added, hidden)): (String, (f64, f64))| {
        let note = if hidden > 0.0 { format!("{} more is hidden", time_in_words(hidden)) } else { String::new() };
        Row { label, figure: time_in_words(added), share: share(added, step), note, parts: Vec::new() }
    };
    let [by_kind, by_axis] = sums.map(|sums| sums.into_iter().map(row).collect());
    [table("Time by kind", by_kind), table("Time in collectives, by axis", by_axis)]
}

/// Without a cluster there is no time, and bytes stand in for it.
fn traffic(trace: &Trace) -> [Table; 2] {
    let mut sums: [IndexMap<String, i64>; 2] = Default::default();
    for collective in trace.stats.collectives.iter().filter(|collective| collective.moves_data()) {
        let way = if collective.axes.is_empty() { BETWEEN_MESHES.to_owned() } else { collective.axes.join(", ") };
        for (sums, label) in sums.iter_mut().zip([collective.kind.to_owned(), way]) {
            let sum = sums.entry(label).or_default();
            *sum = sum.saturating_add(trace.typical.size(collective.bytes * collective.count));
        }
    }
    let whole = sums[0].values().copied().fold(0, i64::saturating_add);
    let [by_kind, by_axis] =
        sums.map(|sums| sums.into_iter().map(|(label, sum)| of_bytes(label, sum, whole)).collect());
    [table("Bytes received, by kind", by_kind), table("Bytes received, by axis", by_axis)]
}

fn memory(profile: &Profile) -> Table {
    let peak = profile.peak();
    let row = |(kind, bytes)| {
        let holdings = profile.live.iter().filter(|holding| holding.kind == kind);
        Row { parts: largest_families(holdings, peak), ..of_bytes(kind.name().to_owned(), bytes, peak) }
    };
    let title = match profile.over_step.iter().position(|usage| usage.held == peak) {
        Some(at) if at + 1 < profile.over_step.len() => {
            format!("Memory at the peak, while %{} is computed", Quoted(&profile.over_step[at].value))
        }
        _ => "Memory at the peak".to_owned(),
    };
    table(&title, profile.by_kind().into_iter().map(row).collect())
}

/// What has been updated already goes by the name of the argument that it replaces.
fn name_of(holding: &Holding) -> &str {
    let is_replaced = matches!(holding.kind, MemoryKind::Weights | MemoryKind::State);
    holding.name.strip_prefix("next_").filter(|_| is_replaced).unwrap_or(&holding.name)
}

fn largest_families<'a>(holdings: impl Iterator<Item = &'a Holding>, peak: i64) -> Vec<Row> {
    let mut families: IndexMap<String, Vec<&Holding>> = IndexMap::new();
    holdings.for_each(|holding| families.entry(names::family(name_of(holding))).or_default().push(holding));
    let bytes = |members: &[&Holding]| members.iter().map(|holding| holding.size).fold(0, i64::saturating_add);
    let mut families: Vec<Vec<&Holding>> = families.into_values().collect();
    families.sort_by_key(|members| std::cmp::Reverse(bytes(members)));
    let others = if families.len() > MOST_NAMED + 1 { families.split_off(MOST_NAMED).concat() } else { Vec::new() };
    let row = |members: &Vec<&Holding>| {
        let note = if members.len() > 2 { format!("{} values", members.len()) } else { String::new() };
        Row { note, ..of_bytes(names::describe(members.iter().copied().map(name_of)), bytes(members), peak) }
    };
    let others = (!others.is_empty()).then(|| of_bytes(format!("{} others", others.len()), bytes(&others), peak));
    families.iter().map(row).chain(others).collect()
}
