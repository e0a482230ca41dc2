//! Says why each value has its layout.

use std::sync::Arc;

use irc_dialects::Quoted;
use irc_dialects::dist::{Axis, Layout};
use irc_dialects::ir::{Function, Value};
use rustc_hash::FxHashMap;

use super::Plan;
use super::graph::{NO_NODE, NodeId, is_closed};
use super::reach::Spot;
use super::route::layout;
use super::strategy::axes_of;
use crate::{Context, Topic};

pub fn record(function: &Function, plan: &Plan<'_>, context: &mut Context) {
    let sources: Vec<_> = (0..plan.reaches.len()).map(|at| sources(plan, at)).collect();
    let mut values: Vec<Value> = function.params.iter().map(|param| param.value).collect();
    function.walk(|op| values.extend(op.results.iter().chain(op.regions.iter().flat_map(|region| &region.params))));
    for value in values {
        let (name, holder) = (&function.value(value).name, plan.graph.values[value.index()].1);
        let (pin, chosen) = (function.ty(value).dist.as_deref(), layout(plan.catalogue.ty(plan.result(holder))));
        if pin.is_some_and(is_closed) {
            context.explain(Topic::Layout, name, None, || "it is pinned".into());
            continue;
        }
        let (mut clauses, mut last) = (Vec::new(), None);
        for (((mesh, axis), _), sources) in plan.reaches.iter().zip(&sources) {
            if *mesh == chosen.mesh && chosen.uses(*axis) {
                let is_pinned = pin.is_some_and(|pin| pin.uses(*axis));
                let from = followed(plan, sources, holder, value).map(|from| &function.value(from).name);
                clauses.push(clause(chosen, *axis, is_pinned, from));
                last = from.filter(|_| !is_pinned).or(last);
            }
        }
        if clauses.is_empty() {
            clauses.push("it is replicated: no annotation leads to it, or a split would move more bytes".into());
        }
        context.explain(Topic::Layout, name, last, || clauses.join("; "));
    }
}

/// What a value does with one axis, and why.
fn clause(chosen: &Layout, axis: Axis, is_pinned: bool, from: Option<&Arc<str>>) -> String {
    let name = chosen.mesh.axes()[axis].0;
    let dim = chosen.dims.iter().position(|dim| axes_of(dim.parts()).contains(&axis));
    let state = dim.map_or(format!("it is partial over {name}"), |dim| format!("dim {dim} is split over {name}"));
    match from.map(|from| Quoted(from)) {
        _ if is_pinned => format!("{state}, as pinned"),
        Some(from) if dim.is_none() => format!("{state}, since each rank has only its share of %{from}"),
        Some(from) => format!("{state}, following %{from}"),
        None => format!("{state}, which moves the fewest bytes"),
    }
}

/// For each node that uses an axis, the neighbour that its use follows.
fn sources(plan: &Plan<'_>, at: usize) -> FxHashMap<NodeId, NodeId> {
    let (((_, axis), reach), mut sources) = (&plan.reaches[at], FxHashMap::default());
    for &(node, spot, from) in &reach.arrivals {
        if matches!(reach.spots[spot as usize], Spot::At(factor, _) if plan.strategy(node).factor_on(*axis) == Some(factor))
        {
            sources.entry(node).or_insert(from);
        }
    }
    for (input, user, _) in plan.graph.edges().filter(|edge| edge.0 < edge.1) {
        let is_partial = |node: NodeId| layout(plan.catalogue.ty(plan.result(node))).partial_axes().contains(axis);
        if is_partial(input) && is_partial(user) {
            sources.entry(user).or_insert(input);
        }
    }
    sources
}

/// The first other value on the way from a node to the annotation that it follows.
fn followed(plan: &Plan<'_>, sources: &FxHashMap<NodeId, NodeId>, node: NodeId, value: Value) -> Option<Value> {
    const LONGEST_COMPOSITE: usize = 256;
    let way = std::iter::successors(Some(node), |node| sources.get(node).copied().filter(|&from| from != NO_NODE));
    way.take(LONGEST_COMPOSITE).map(|node| plan.graph.nodes[node as usize].value).find(|&other| other != value)
}
