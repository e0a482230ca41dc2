//! What a program costs its busiest rank on any machine: bytes received and contraction work.

use std::sync::Arc;

use indexmap::IndexMap;
use irc_dialects::dist::Mesh;
use irc_dialects::dist::staged::Staged;
use irc_dialects::internal::*;
use irc_dialects::ir::Function;
use irc_dialects::shape::{Atom, Dim, Typical};
use irc_dialects::{Name, Result};
use rustc_hash::FxBuildHasher;

use super::meter::{Meter, members};
use super::runs::runs;
use super::schedule::sent_bytes;

#[derive(Clone, Debug)]
pub struct CollectiveCost {
    pub kind: &'static str,
    pub axes: Vec<Name>,
    /// Each time that it runs.
    pub bytes: Dim,
    pub count: Dim,
    /// The name of its result, or of a bucket's first.
    pub value: Arc<str>,
}

#[derive(Clone, Debug)]
pub struct Totals {
    pub collectives: Vec<CollectiveCost>,
    pub comm_bytes: Dim,
    pub matmul_flops: Dim,
}

impl Totals {
    /// In a staged function each sum is that of the rank where it is largest, and the list has the collectives of all.
    pub fn of(function: &Function) -> Result<Self> {
        if function.is_staged() {
            return of_tasks(&Staged::read(function)?);
        }
        let typical = Typical::default();
        let (mut meter, mut collectives, mut work) = (Meter::new(function, &typical), Vec::new(), Vec::new());
        for (op, count) in runs(function) {
            match meter.traffic(op)? {
                Some(traffic) => collectives.push(CollectiveCost {
                    kind: traffic.kind.name(),
                    axes: traffic.mesh.whole_names(&traffic.axes),
                    bytes: traffic.bytes,
                    count,
                    value: function.value(op.result()).name.clone(),
                }),
                None => work.push(meter.arithmetic(members(op))?.flops * count),
            }
        }
        let comm_bytes = total(collectives.iter().map(|collective| collective.bytes * collective.count));
        Ok(Self { collectives, comm_bytes, matmul_flops: total(work) })
    }
}

fn of_tasks(staged: &Staged<'_>) -> Result<Totals> {
    let (function, mut collectives) = (staged.function, Vec::new());
    // Each with the ranks that it counts for.
    let (mut bytes, mut flops) = (Vec::new(), Vec::new());
    for (number, task) in staged.tasks.iter().enumerate() {
        let (once, runs) = (Totals::of(&staged.excerpt(number).function)?, Dim::from(staged.runs(number)));
        bytes.push((task.mesh, once.comm_bytes * runs));
        flops.push((task.mesh, once.matmul_flops * runs));
        collectives.extend(once.collectives.into_iter().map(|it| CollectiveCost { count: it.count * runs, ..it }));
        for send in task.sends.iter().map(|&send| &staged.sends[send]) {
            let axes = function.pipeline().iter().filter_map(|pipeline| pipeline.axis).collect();
            let (each, value) = (sent_bytes(staged, send), function.value(send.op.result()).name.clone());
            bytes.push((send.receivers, each * runs));
            collectives.push(CollectiveCost { kind: "send", axes, bytes: each, count: runs, value });
        }
    }
    let (lanes, typical) = (staged.lanes(), Typical::of(function, &[]));
    let largest = |terms: Vec<(Mesh, Dim)>| {
        let sum = |&rank: &usize| total(terms.iter().filter(|(mesh, _)| mesh.contains(rank)).map(|&(_, term)| term));
        lanes.iter().map(sum).max_by_key(|&sum| typical.size(sum)).unwrap_or(Dim::ZERO)
    };
    Ok(Totals { collectives, comm_bytes: largest(bytes), matmul_flops: largest(flops) })
}

/// A sum on the first rank, whose blocks are the longest. Programs repeat their sizes, so equal terms are counted.
pub fn total(terms: impl IntoIterator<Item = Dim>) -> Dim {
    let mut counts: IndexMap<Dim, i64, FxBuildHasher> = IndexMap::default();
    terms.into_iter().for_each(|term| *counts.entry(term).or_default() += 1);
    let first_rank = |term: Dim| term.substitute(&mut |atom| matches!(atom, Atom::Coord(..)).then_some(Dim::ZERO));
    counts.into_iter().map(|(term, count)| first_rank(term) * count).sum()
}
