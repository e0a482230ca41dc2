//! Says why each value has its layout.

use irc_dialects::Quoted;
use irc_dialects::ir::{Function, Value};
use rustc_hash::FxHashMap;

use super::Plan;
use super::graph::{NO_NODE, NodeId, is_closed};
use super::reach::Spot;
use super::route::layout;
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
        if chosen.is_replicated() {
            let text = || "it is replicated: no annotation leads to it, or a split would move more bytes".into();
            context.explain(Topic::Layout, name, None, text);
        }
        for (((mesh, axis), _), sources) in plan.reaches.iter().zip(&sources) {
            if *mesh != chosen.mesh || !chosen.uses(*axis) {
                continue;
            }
            let from = followed(plan, sources, holder, value).map(|from| &function.value(from).name);
            let (axis_name, is_partial) = (mesh.axes()[*axis].0, chosen.partial_axes().contains(axis));
            let cuts = |dim: &irc_dialects::dist::DimLayout| dim.parts().iter().any(|part| part.axes.contains(axis));
            let state = match chosen.dims.iter().position(cuts) {
                Some(dim) => format!("dim {dim} is split over {axis_name}"),
                None => format!("it is partial over {axis_name}"),
            };
            let is_pinned = pin.is_some_and(|pin| pin.uses(*axis));
            context.explain(Topic::Layout, name, from.filter(|_| !is_pinned), || match from {
                _ if is_pinned => format!("{state}, as pinned"),
                Some(from) if is_partial => {
                    format!("{state}: each rank computes a term from its share of %{}", Quoted(from))
                }
                Some(from) => format!("{state}, following %{}", Quoted(from)),
                None => format!("{state}, which moves the fewest bytes"),
            });
        }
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
