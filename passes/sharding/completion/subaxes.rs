//! Plans a program again on a mesh with sub-axes, where an axis has more ranks than the dim that it falls on.
//!
//! That is so where there are fewer key heads than ranks. Only the operations that need the sub-axes keep the new mesh.

use irc_dialects::dist::{Layout, Refinement};
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Type};
use irc_dialects::shape::Dim;

use super::assignment::Assignment;
use super::graph::NodeId;
use super::propagation::{AxisUse, Propagation};
use crate::sharding::ids::StrategyId;
use crate::sharding::rules::View;
use crate::sharding::strategy::{Carry, Strategy};

/// The refinement that lets an axis go on from a short dim to the next, where a reshape has made the two of one.
pub fn wanted(found: &Assignment<'_>) -> Option<Refinement> {
    let function = found.catalogue.function;
    // Marks name the loops and the axes of the meshes that there are.
    let propagations = found.propagations.iter().filter(|_| function.choices().is_empty());
    let (propagation, major) = propagations.into_iter().find_map(|each| Some((each, short_dim(found, each)?)))?;
    let (coarse, axis, meshes) = (propagation.mesh, propagation.axis, function.meshes());
    let new = Refinement::new(coarse, axis, major, meshes.len())?;
    match meshes.iter().find(|mesh| mesh.name() == new.fine.name()) {
        Some(&declared) => Refinement::between(coarse, declared).filter(|_| declared.axes() == new.fine.axes()),
        None => (meshes.len() < irc_dialects::dist::Mesh::MAX_COUNT).then_some(new),
    }
}

/// The size of such a dim, if the axis also reaches work along it.
fn short_dim(found: &Assignment<'_>, propagation: &Propagation) -> Option<i64> {
    let ranks = propagation.mesh.size(propagation.axis);
    let (mut reshaped, mut worked_on) = (Vec::new(), Vec::new());
    for arrival in &propagation.arrivals {
        let AxisUse::Splits(factor, _) = propagation.uses[arrival.axis_use.index()] else { continue };
        let rule = found.graph.rule(arrival.node);
        let size =
            rule.factors[factor].size.as_constant().filter(|size| (2..ranks).contains(size) && ranks % size == 0);
        let Some(size) = size else { continue };
        let takes_the_rest = |pair: &[usize]| {
            pair[0] == factor && found.catalogue.facts().divides(Dim::from(ranks / size), rule.factors[pair[1]].size)
        };
        let mut views = rule.ports.iter().flat_map(|port| port.dims.iter().flatten());
        if views.any(|view| matches!(view, View::Product(factors) if factors.windows(2).any(takes_the_rest))) {
            reshaped.push(size);
        } else if rule.description.as_ref().is_some_and(|nest| !nest.only_moves_data()) && !worked_on.contains(&size) {
            worked_on.push(size);
        }
    }
    reshaped.into_iter().find(|size| worked_on.contains(size))
}

/// The program with its pins on the fine mesh.
pub fn refined(function: &Function, refinement: Refinement) -> Function {
    let mut refined = function.clone();
    if !function.meshes().contains(&refinement.fine) {
        refined.meshes_mut().push(refinement.fine);
    }
    let moved = |ty: &Type| {
        let pin = ty.dist().as_ref().filter(|pin| pin.mesh == refinement.coarse)?;
        Some(ty.with_dist(Some(refinement.refined(pin).into())))
    };
    for data in refined.values_mut() {
        moved(&data.ty).into_iter().for_each(|ty| data.ty = ty.into());
    }
    for global in refined.outputs_mut().iter_mut().filter_map(|output| output.global.as_mut()) {
        moved(global).into_iter().for_each(|ty| *global = ty);
    }
    refined
}

/// The strategies of an assignment for the refined program, on the coarse mesh wherever they can be. None if nothing
/// needs the sub-axes, or if a pin of the `original` would need them.
pub fn coarsened(found: &mut Assignment<'_>, original: &Function, refinement: Refinement) -> Option<Vec<StrategyId>> {
    let (mut chosen, mut known) = (Vec::with_capacity(found.chosen.len()), rustc_hash::FxHashMap::default());
    let mut needs_subaxes = false;
    for (node, &id) in found.graph.ids().zip(&found.chosen) {
        let catalogue = &mut found.catalogue;
        let coarse = *known.entry(id).or_insert_with(|| {
            let (rule, strategy) = (catalogue.rule_of(id), on_coarse_mesh(catalogue.strategy(id), refinement)?);
            strategy.is_valid(catalogue.rule(rule)).then(|| catalogue.strategy_id(rule, strategy))
        });
        needs_subaxes |= coarse.is_none() && catalogue.strategy(id).mesh == refinement.fine;
        chosen.push(match original_pin(&found.graph, node, original) {
            Some(pin) if pin.mesh == refinement.coarse => coarse?,
            Some(_) => id,
            None => coarse.unwrap_or(id),
        });
    }
    needs_subaxes.then_some(chosen)
}

fn original_pin<'a>(graph: &super::graph::Graph<'_>, node: NodeId, original: &'a Function) -> Option<&'a Layout> {
    graph.pin(node)?;
    let returned =
        graph.exits.iter().position(|&exit| exit == node).and_then(|at| original.outputs()[at].global.as_ref());
    returned.unwrap_or(original.ty(graph.node(node).value)).dist().as_deref()
}

fn on_coarse_mesh(strategy: &Strategy, refinement: Refinement) -> Option<Strategy> {
    if strategy.mesh != refinement.fine {
        return None;
    }
    let factors = strategy.factors.iter().map(|parts| refinement.coarsened_parts(parts)).collect::<Option<_>>()?;
    let carried: Vec<_> = strategy.carried.iter().map(|carry| (carry.axis, (carry.reducer, carry.operands))).collect();
    let carried = refinement.coarsened_list(&carried)?.into_iter();
    let carried = carried.map(|(axis, (reducer, operands))| Carry { reducer, axis, operands }).collect();
    Some(Strategy { mesh: refinement.coarse, factors, carried })
}
