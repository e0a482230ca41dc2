//! What a program costs its busiest rank: bytes received, contraction work and memory.

use std::sync::Arc;

use indexmap::IndexMap;
use irc_dialects::dist::{Collective, Transfer, nominal};
use irc_dialects::ir::{Function, Op, Value};
use irc_dialects::shape::{Atom, Dim};
use irc_dialects::{Name, Result};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::completion::graph::Signature;

#[derive(Clone, Debug)]
pub struct CollectiveCost {
    pub kind: &'static str,
    pub axes: Vec<Name>,
    pub bytes: Dim,
    /// The name of its result, or of a bucket's first.
    pub value: Arc<str>,
}

/// An operation in a region counts once, however often it runs.
#[derive(Clone, Debug)]
pub struct Costs {
    pub collectives: Vec<CollectiveCost>,
    pub comm_bytes: Dim,
    pub matmul_flops: Dim,
    /// The parameters, and the values that are live where they take the most at nominal sizes.
    pub peak_bytes: Dim,
}

pub fn costs(function: &Function) -> Result<Costs> {
    let mut ops = Vec::new();
    function.walk(|op| ops.push(op));
    let (mut collectives, mut work) = (Vec::new(), Vec::new());
    let (mut known_traffic, mut known_work) = (FxHashMap::default(), FxHashMap::default());
    for op in ops {
        if let Some(kind) = Collective::of(op.def) {
            let (axes, bytes) =
                known_traffic.entry(Signature(function, op)).or_insert_with(|| traffic(function, op, kind)).clone()?;
            collectives.push(CollectiveCost {
                kind: kind.name(),
                axes,
                bytes,
                value: function.value(op.result()).name.clone(),
            });
        } else if op.regions.is_empty() {
            work.push(known_work.entry(Signature(function, op)).or_insert_with(|| flops(function, op)).clone()?);
        }
    }
    let comm_bytes = total(collectives.iter().map(|collective| collective.bytes));
    Ok(Costs { collectives, comm_bytes, matmul_flops: total(work), peak_bytes: peak_bytes(function) })
}

fn traffic(function: &Function, op: &Op, kind: Collective) -> Result<(Vec<Name>, Dim)> {
    let transfers = Transfer::read(&op.attrs)?;
    let (mut mesh, mut axes) = (transfers[0].mesh(), transfers[0].axes());
    if let (Collective::LocalSlice, Some(from), Some(to)) =
        (kind, &transfers[0].sources[0].ty.dist, &transfers[0].to.dist)
    {
        (mesh, axes) = (to.mesh, to.split_axes().into_iter().filter(|&axis| !from.uses(axis)).collect());
    }
    Ok((axes.into_iter().map(|axis| mesh.axes()[axis].0).collect(), function.facts.simplify(kind.bytes(&transfers))))
}

fn flops(function: &Function, op: &Op) -> Result<Dim> {
    if op.def.is_composite() {
        let insides = function.expand(op)?;
        return insides.ops.iter().map(|inner| flops(&insides, inner)).sum();
    }
    let contraction = function.describe(op)?.filter(|nest| nest.is_contraction());
    Ok(contraction.map_or(Dim::ZERO, |nest| nest.sizes().iter().product::<Dim>() * 2))
}

/// A sum on the first rank, whose blocks are the longest. Programs repeat their sizes, so equal terms are counted.
fn total(terms: impl IntoIterator<Item = Dim>) -> Dim {
    let mut counts: IndexMap<Dim, i64, FxBuildHasher> = IndexMap::default();
    terms.into_iter().for_each(|term| *counts.entry(term).or_default() += 1);
    let first_rank = |term: Dim| term.substitute(&mut |atom| matches!(atom, Atom::Coord(..)).then_some(Dim::ZERO));
    counts.into_iter().map(|(term, count)| first_rank(term) * count).sum()
}

fn peak_bytes(function: &Function) -> Dim {
    let mut known = FxHashMap::default();
    let mut bytes = |value: Value| {
        let ty = function.ty(value);
        *known.entry((ty.element, &ty.shape)).or_insert_with(|| (ty.bytes(), i128::from(nominal(ty.bytes()))))
    };
    let end = function.ops.len();
    let mut last_use = vec![0; function.values.len()];
    function.ops.iter().enumerate().for_each(|(at, op)| op.for_each_use(|value| last_use[value.index()] = at));
    function.outputs.iter().for_each(|output| last_use[output.value.index()] = end);
    let results = function.ops.iter().enumerate().flat_map(|(at, op)| op.results.iter().map(move |&value| (value, at)));
    let mut lives: Vec<_> = results.map(|(value, at)| (bytes(value), at..=last_use[value.index()].max(at))).collect();
    lives.extend(function.params.iter().map(|param| (bytes(param.value), 0..=end)));
    let mut changes = vec![0; end + 2];
    for ((_, size), life) in &lives {
        changes[*life.start()] += size;
        changes[life.end() + 1] -= size;
    }
    (1..changes.len()).for_each(|at| changes[at] += changes[at - 1]);
    let peak = (0..=end).max_by_key(|&at| changes[at]).unwrap_or(0);
    total(lives.into_iter().filter(|life| life.1.contains(&peak)).map(|life| life.0.0))
}
