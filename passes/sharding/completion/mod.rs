//! The `completion` pass: gives every value a layout, so that the whole program takes the least time on a cluster, or
//! without one moves the fewest bytes.
//!
//! `graph` makes the program a graph of choices, and `variables` weighs them. `assignment` then takes the mesh axes in
//! turns: `propagation` follows the pins, `candidates` lists what each node can do, `domains` prices that, and `pbqp`
//! picks the cheapest whole, where each edge costs the reshard between its ends. `refine` has a last look at each
//! reshard, and `record` writes the outcome into the program. `subaxes` may have all this done again, on a finer mesh.
//! `micro_batches` adds one more axis to a completed program, which runs in time.

mod assignment;
mod beside;
mod candidates;
mod domains;
mod evidence;
mod graph;
mod landmarks;
mod micro_batches;
mod pbqp;
mod propagation;
mod reasons;
mod record;
mod refine;
mod restate;
mod style;
mod subaxes;
mod trws;
mod variables;

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::Function;

pub(super) use self::assignment::Assignment;
use self::beside::{beside, is_large};
pub(super) use self::domains::CostTables;
use self::graph::NodeRole;
pub use self::landmarks::Landmarks;
pub(super) use self::micro_batches::cut_into_micro_batches;
pub(super) use self::style::Style;
use crate::Context;
use crate::sharding::route::layout;

pub fn run(function: &Function, context: &mut Context) -> Result<Function> {
    if function.meshes().is_empty() || function.is_partitioned() {
        return Ok(function.clone());
    }
    let mut found = planned(function, context)?;
    if let Some(refinement) = subaxes::wanted(&found).filter(|_| function.pipeline().is_none()) {
        let refined = subaxes::refined(function, refinement);
        let mut finer = planned(&refined, context)?;
        if let Some(coarsened) = subaxes::coarsened(&mut finer, function, refinement) {
            let as_planned = std::mem::replace(&mut finer.chosen, coarsened);
            if finer.total_cost() < found.total_cost() {
                let completed = completed(&mut finer);
                // Reasons follow the axes as they were planned.
                finer.chosen = as_planned;
                reasons::record(&refined, &finer, context);
                return Ok(completed);
            }
        }
    }
    let completed = completed(&mut found);
    reasons::record(function, &found, context);
    Ok(completed)
}

pub(super) fn planned<'a>(function: &'a Function, context: &mut Context) -> Result<Assignment<'a>> {
    let (mut found, mut costs) = (Assignment::new(function, context, false)?, CostTables::default());
    found.plan_each_axis(&mut costs);
    if context.cluster.is_some() {
        found.plan_axes_together(&mut costs);
    }
    Ok(found)
}

/// The program with an assignment written into it.
pub(super) fn completed(found: &mut Assignment<'_>) -> Function {
    let (function, in_parallel) = (found.catalogue.function, is_large(&found.graph));
    let mut decide = || {
        let reshards = refine::follow_neighbours(found);
        record::choices(found, &reshards)
    };
    let (choices, mut completed) =
        if in_parallel { beside(decide, || function.clone()) } else { (decide(), function.clone()) };
    state_layouts(found, &mut completed);
    *completed.choices_mut() = choices;
    completed
}

fn state_layouts(found: &Assignment<'_>, completed: &mut Function) {
    let type_of = |node| found.catalogue.ty(found.result(node));
    for (data, nodes) in completed.values_mut().iter_mut().zip(&found.graph.values) {
        if let Some(holder) = nodes.holder {
            data.ty = type_of(holder).clone();
        }
    }
    for (position, &exit) in found.graph.exits.iter().enumerate() {
        let value = completed.outputs()[position].value;
        let (held, node) = (&completed.value(value).ty, found.graph.node(exit));
        let is_free = node.role == NodeRole::Boundary && node.value == value;
        let returned = if is_free && layout(held).partial.is_empty() { held } else { type_of(exit) };
        completed.outputs_mut()[position].global = Some((**returned).clone());
    }
}
