//! Work that ranks repeat, and work that they sit out.

use indexmap::IndexMap;
use irc_dialects::dist::{Axis, Mesh, Part};
use irc_passes::sharding::partition::Division;

use super::names;
use super::trace::Trace;

/// A smaller part of the work is not worth a line.
const LEAST_SHARE: f64 = 0.01;
/// Ranks that wait for less of an operation's time are as good as busy.
const LEAST_WAIT: f64 = 0.1;

/// One line for each way in which work is wasted: in contractions first, and then by its share.
pub fn lines(trace: &Trace) -> Vec<String> {
    let (contractions, others): (Vec<_>, Vec<_>) = trace.divisions.iter().partition(|it| it.is_contraction);
    [lines_about("matmul", &contractions, trace), lines_about("other", &others, trace)].concat()
}

fn lines_about(work: &str, divisions: &[&Division], trace: &Trace) -> Vec<String> {
    // By the way in which they waste it, the names of operations with their steps.
    let (mut wasted, mut all_steps) = (IndexMap::<String, Vec<(&str, f64)>>::new(), 0.0);
    for division in divisions {
        let lengths = division.loops.iter().map(|part| part.full_block(division.mesh));
        let steps: f64 = lengths.chain([division.runs]).map(|length| trace.typical.size(length) as f64).product();
        all_steps += steps;
        let idleness = division.loops.iter().filter_map(|part| idleness(part, division.mesh, trace));
        for fault in repetition(division).into_iter().chain(idleness) {
            wasted.entry(fault).or_default().push((&*division.origin.value, steps));
        }
    }
    let mut lines = Vec::new();
    for (fault, mut operations) in wasted {
        let share = operations.iter().map(|&(_, steps)| steps).sum::<f64>() / all_steps;
        if share >= LEAST_SHARE {
            operations.sort_by(|(_, a), (_, b)| b.total_cmp(a));
            let names = names::describe(operations.iter().map(|&(name, _)| name));
            lines.push((share, format!("{:.0}% of the {work} work: {fault} {names}", 100.0 * share)));
        }
    }
    lines.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    lines.into_iter().map(|(_, line)| line).collect()
}

fn ranks_along(mesh: Mesh, axes: &[Axis]) -> String {
    let names: Vec<String> = axes.iter().map(|&axis| mesh.axes()[axis].0.to_string()).collect();
    format!("the {} ranks along {}", mesh.group_size(axes), names::in_words(&names))
}

fn repetition(Division { mesh, repeated_along, .. }: &Division) -> Option<String> {
    (!repeated_along.is_empty()).then(|| format!("{} all compute the same in", ranks_along(*mesh, repeated_along)))
}

fn idleness(part: &Part, mesh: Mesh, trace: &Trace) -> Option<String> {
    let (size, ranks) = (trace.typical.size(part.size), mesh.group_size(&part.axes));
    let wait = 1.0 - size as f64 / (ranks as f64 * trace.typical.size(part.full_block(mesh)) as f64);
    (size > 0 && wait >= LEAST_WAIT).then(|| match ranks - busy_ranks(size, &part.axes, mesh) {
        0 => format!("{} get unequal blocks of a dim of {size} in", ranks_along(mesh, &part.axes)),
        idle => format!("a dim of {size} leaves {idle} of {} with nothing to do in", ranks_along(mesh, &part.axes)),
    })
}

/// How many ranks have a block that is not empty.
fn busy_ranks(size: i64, axes: &[Axis], mesh: Mesh) -> i64 {
    let Some((&first, rest)) = axes.split_first().filter(|_| size > 0) else { return size.min(1) };
    let full = (size - 1) / mesh.size(first) + 1;
    size / full * busy_ranks(full, rest, mesh) + busy_ranks(size % full, rest, mesh)
}
