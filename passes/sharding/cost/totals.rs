//! What a program costs its busiest rank on any machine: bytes received and contraction work.

use std::sync::Arc;

use indexmap::IndexMap;
use irc_dialects::internal::*;
use irc_dialects::ir::Function;
use irc_dialects::shape::{Atom, Dim, Typical};
use irc_dialects::{Name, Result};
use rustc_hash::FxBuildHasher;

use super::meter::{Meter, members};
use super::runs::runs;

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
pub struct Costs {
    pub collectives: Vec<CollectiveCost>,
    pub comm_bytes: Dim,
    pub matmul_flops: Dim,
}

pub fn costs(function: &Function) -> Result<Costs> {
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
    Ok(Costs { collectives, comm_bytes, matmul_flops: total(work) })
}

/// A sum on the first rank, whose blocks are the longest. Programs repeat their sizes, so equal terms are counted.
pub fn total(terms: impl IntoIterator<Item = Dim>) -> Dim {
    let mut counts: IndexMap<Dim, i64, FxBuildHasher> = IndexMap::default();
    terms.into_iter().for_each(|term| *counts.entry(term).or_default() += 1);
    let first_rank = |term: Dim| term.substitute(&mut |atom| matches!(atom, Atom::Coord(..)).then_some(Dim::ZERO));
    counts.into_iter().map(|(term, count)| first_rank(term) * count).sum()
}
