//! Says why each value has its layout.

use std::sync::Arc;

use irc_dialects::Quoted;
use irc_dialects::dist::{Axis, Layout};
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Value};
use rustc_hash::FxHashMap;

use super::assignment::Assignment;
use super::graph::{Edge, NodeId};
use super::propagation::{Arrival, AxisUse, Propagation};
use crate::sharding::route::layout;
use crate::sharding::strategy::axes_of;
use crate::{Context, Topic};

pub fn record(function: &Function, found: &Assignment<'_>, context: &mut Context) {
    if !context.explains {
        return;
    }
    let sources: Vec<_> = found.propagations.iter().map(|propagation| sources(found, propagation)).collect();
    for value in function.defined_values() {
        let Some(holder) = found.graph.holder(value) else { continue };
        let (name, pin) = (&function.value(value).name, function.ty(value).dist().as_deref());
        if pin.is_some_and(Layout::is_closed) {
            context.explain(Topic::Layout, name, None, || "it is pinned".into());
            continue;
        }
        let chosen = layout(found.catalogue.ty(found.result(holder)));
        let (mut clauses, mut last) = (Vec::new(), None);
        for (&Propagation { mesh, axis, .. }, sources) in found.propagations.iter().zip(&sources) {
            if mesh == chosen.mesh && chosen.uses(axis) {
                let is_pinned = pin.is_some_and(|pin| pin.uses(axis));
                let from = followed(found, sources, holder, value).map(|from| &function.value(from).name);
                clauses.push(clause(chosen, axis, is_pinned, from));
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
fn sources(found: &Assignment<'_>, propagation: &Propagation) -> FxHashMap<NodeId, NodeId> {
    let (axis, mut sources) = (propagation.axis, FxHashMap::default());
    for &Arrival { node, axis_use, from } in &propagation.arrivals {
        let split = found.catalogue.strategy(found.strategy(node)).factor_on(axis);
        if matches!(propagation.uses[axis_use.index()], AxisUse::Splits(factor, _) if split == Some(factor)) {
            sources.entry(node).or_insert(from);
        }
    }
    let is_partial = |node: NodeId| layout(found.catalogue.ty(found.result(node))).reducer_along(axis).is_some();
    for Edge { producer, user, .. } in found.graph.edges() {
        if producer < user && is_partial(producer) && is_partial(user) {
            sources.entry(user).or_insert(producer);
        }
    }
    sources
}

/// The first other value on the way from a node to the annotation that it follows.
fn followed(found: &Assignment<'_>, sources: &FxHashMap<NodeId, NodeId>, node: NodeId, value: Value) -> Option<Value> {
    const LONGEST_COMPOSITE: usize = 256;
    let way = std::iter::successors(Some(node), |node| sources.get(node).copied());
    way.take(LONGEST_COMPOSITE).map(|node| found.graph.node(node).value).find(|&other| other != value)
}
