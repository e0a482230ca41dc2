//! Which loops run over the rows of the batch, so that completion cuts those no finer than a micro-batch allows.

use irc_dialects::dist::{Axis, Pipeline, aligned};
use irc_dialects::internal::*;
use irc_dialects::ir::Function;
use irc_dialects::shape::{Facts, Typical};

use super::{batch_nodes, mesh_with_time};
use crate::sharding::completion::graph::Graph;
use crate::sharding::completion::propagation::{AxisUse, Propagation, Proposals};
use crate::sharding::rules::Rule;
use crate::sharding::strategy::Strategy;

pub struct Rows {
    pub propagation: Propagation,
    micro_batches: i64,
}

impl Rows {
    /// None if the function has its axis in time already.
    pub fn of(graph: &Graph<'_>, function: &Function, pipeline: &Pipeline) -> Option<Self> {
        let mesh = mesh_with_time(function, pipeline).ok()?;
        let batch = batch_nodes(graph, function, pipeline);
        let propagation = Propagation::of_batch(graph, function.facts(), (mesh, mesh.time()?), &batch);
        Some(Self { propagation, micro_batches: pipeline.micro_batches as i64 })
    }

    /// Whether a micro-batch has a row for each of the ranks among which a strategy splits them, if it does so along
    /// an axis.
    pub fn suffice(
        &self,
        proposals: &Proposals,
        (rule, strategy, axis): (&Rule, &Strategy, Axis),
        facts: &Facts,
        typical: &Typical,
    ) -> bool {
        proposals.iter().all(|proposal| {
            let AxisUse::Splits(factor, rows) = &self.propagation.uses[proposal.axis_use.index()] else { return true };
            if strategy.factor_on(axis) != Some(*factor) {
                return true;
            }
            let pairs =
                aligned(&strategy.factors[*factor], rows, rule.factors[*factor].size, self.propagation.mesh, facts);
            let Some(pairs) = pairs else { return false };
            pairs.iter().filter(|(_, rows)| !rows.axes.is_empty()).all(|(held, _)| {
                strategy.mesh.group_size(&held.axes)
                    <= (typical.size(held.size) + self.micro_batches - 1) / self.micro_batches
            })
        })
    }
}
