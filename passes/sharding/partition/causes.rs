//! What `partition` tells `irc explain`: why each collective is there, and how the ranks share each operation.

use std::sync::Arc;

use irc_dialects::dist::{Axes, Mesh, Part, spelled_out};
use irc_dialects::internal::*;
use irc_dialects::ir::{Op, Origin, Type, Value};
use irc_dialects::shape::Dim;

use super::Partitioner;
use super::moves::Need;
use crate::sharding::ids::{StrategyId, TypeId};

#[derive(Clone, Debug, Default)]
pub struct Account {
    pub causes: Vec<Cause>,
    pub divisions: Vec<Division>,
}

/// Why one result of a collective is needed. Values go by name, since names outlive passes.
#[derive(Clone, Debug)]
pub struct Cause {
    pub result: Arc<str>,
    /// The value whose data move, or else the result of the composite that it is inside of.
    pub value: Arc<str>,
    pub is_inside: bool,
    pub demand: Demand,
}

#[derive(Clone, Debug)]
pub enum Demand {
    /// An operation reads the value in another layout.
    Operand {
        from: Type,
        to: Type,
        reader: Origin,
    },
    /// The value is computed in another layout than the completed program states, whoever chose that.
    Stated {
        from: Type,
        to: Type,
    },
    Returned {
        from: Type,
        to: Type,
    },
    /// The operation itself makes the ranks exchange data. The words follow its name.
    Operation {
        origin: Origin,
        words: String,
    },
}

/// How the loops of a primitive are dealt out to the ranks.
#[derive(Clone, Debug)]
pub struct Division {
    pub origin: Origin,
    pub is_contraction: bool,
    pub mesh: Mesh,
    pub loops: Vec<Part>,
    /// How often it runs in a step.
    pub runs: Dim,
    /// The axes along which all ranks compute the same.
    pub repeated_along: Axes,
}

impl Partitioner<'_> {
    /// Records why an operation itself makes the ranks exchange data.
    pub(super) fn explain_inner(&mut self, result: Value, op: &Op, words: &str) {
        if self.context.explains {
            let demand = Demand::Operation { origin: op.origin().clone(), words: words.to_owned() };
            self.record_cause(result, op.operands[0], demand);
        }
    }

    pub(super) fn explain_move(&mut self, result: Value, value: Value, (from, to): (TypeId, TypeId), need: Need<'_>) {
        if self.context.explains {
            let [from, to] = [from, to].map(|id| self.global(id).clone());
            let demand = match need {
                Need::Operand(op) => Demand::Operand { from, to, reader: op.origin().clone() },
                Need::Pinned => Demand::Stated { from, to },
                Need::Returned => Demand::Returned { from, to },
            };
            self.record_cause(result, value, demand);
        }
    }

    fn record_cause(&mut self, result: Value, value: Value, demand: Demand) {
        let (result, moved) = (self.builder.function().value(result).name.clone(), self.source.value(value));
        self.context.account.causes.push(Cause { result, value: moved.name.clone(), is_inside: moved.derived, demand });
    }

    /// Records how the ranks share a primitive, if it computes anything.
    pub(super) fn explain_division(&mut self, op: &Op, id: StrategyId) {
        if !self.context.explains {
            return;
        }
        let (rule, strategy) = (self.catalogue.rule(self.catalogue.rule_of(id)), self.catalogue.strategy(id));
        let Some(nest) = rule.description.as_ref().filter(|nest| !nest.only_moves_data() && !nest.operands.is_empty())
        else {
            return;
        };
        let loops = strategy.factors.iter().zip(&nest.factors).flat_map(|(parts, each)| spelled_out(parts, each.size));
        let (mesh, axes) = (strategy.mesh, 0..strategy.mesh.axes().len());
        // A pipeline is partitioned as if every rank ran all of it in each micro-batch, which none will.
        let stages = self.source.pipeline().as_ref().and_then(|pipeline| pipeline.axis_in(mesh));
        let axes = axes.filter(|&axis| Some(axis) != stages && Some(axis) != mesh.time());
        let micro_batches = mesh.time().filter(|&time| strategy.uses_axis(time)).map_or(1, |time| mesh.size(time));
        self.context.account.divisions.push(Division {
            origin: op.origin().clone(),
            is_contraction: nest.is_contraction(),
            mesh,
            loops: loops.collect(),
            runs: self.runs * micro_batches,
            repeated_along: axes.filter(|&axis| mesh.size(axis) > 1 && !strategy.uses_axis(axis)).collect(),
        });
    }
}
