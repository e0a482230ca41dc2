//! The `completion` pass: gives every value a layout, so that the whole program moves the fewest bytes.
//!
//! [`rule`] derives from each description how its work can be split, and [`graph`] makes the program a graph of such
//! choices. [`search`] then takes the mesh axes one at a time: [`reach`] follows the annotations, [`choices`] lists
//! what each node can do, [`route`] prices the reshards between neighbours, and [`solver`] picks the cheapest whole.

mod choices;
pub(crate) mod cost;
pub(crate) mod graph;
mod linear;
mod reach;
mod reasons;
mod relax;
pub(crate) mod route;
pub(crate) mod rule;
mod search;
mod solver;
pub(crate) mod strategy;

use irc_dialects::Result;
use irc_dialects::ir::Function;
pub(crate) use search::{Plan, StrategyId, TypeId};

use self::graph::{NO_NODE, Role};
use crate::Context;

pub fn run(function: &Function, context: &mut Context) -> Result<Function> {
    let mut completed = function.clone();
    if function.meshes.is_empty() || function.is_partitioned() {
        return Ok(completed);
    }
    let plan = Plan::find(function)?;
    let ty = |node| plan.catalogue.ty(plan.result(node));
    for (data, &(_, holder)) in completed.values.iter_mut().zip(&plan.graph.values).filter(|each| each.1.1 != NO_NODE) {
        data.ty = plan.catalogue.shared(plan.result(holder));
    }
    for (output, &exit) in completed.outputs.iter_mut().zip(&plan.graph.exits) {
        let (computed, node) = (ty(plan.graph.values[output.value.index()].1), &plan.graph.nodes[exit as usize]);
        let is_free = node.role == Role::Boundary && node.value == output.value;
        let stays = is_free && route::layout(computed).partial.is_empty();
        output.global = Some(if stays { computed } else { ty(exit) }.clone());
    }
    if context.explains {
        reasons::record(function, &plan, context);
    }
    Ok(completed)
}
