//! Reads the strategies of a completed program back, with no search.

use irc_dialects::dist::Layout;
use irc_dialects::internal::*;
use irc_dialects::ir::Value;
use rustc_hash::FxHashMap;

use super::assignment::Assignment;
use super::graph::{NodeId, NodeRole};
use crate::sharding::ids::StrategyId;
use crate::sharding::implied::Surroundings;
use crate::sharding::route::layout;
use crate::sharding::rules::linear::Operands;
use crate::sharding::strategy::{Carry, Strategy};

impl Assignment<'_> {
    /// Gives each node the strategy that the program states or implies.
    pub(super) fn restate(&mut self) {
        for node in self.graph.ids() {
            if let Some(pin) = self.graph.pin(node).cloned() {
                self.hold_in(node, &pin);
            }
        }
        let mut known: FxHashMap<_, Vec<StrategyId>> = FxHashMap::default();
        for instance in &self.graph.instances {
            let held = |&value: &Value| self.graph.holder(value).map(|holder| self.result(holder));
            let stated = |value: &Value| held(value).filter(|_| self.catalogue.function.ty(*value).dist().is_some());
            let (operands, results) = (instance.op.operands.iter(), instance.op.results.iter());
            let around = Surroundings {
                template: instance.template,
                operands: operands.map(held).collect(),
                results: results.map(stated).collect(),
            };
            let count = self.catalogue.template(instance.template).members.len();
            let members: Vec<NodeId> = self.graph.members(instance).take(count).collect();
            let written: Vec<Option<StrategyId>> = members.iter().map(|&node| self.stated(node)).collect();
            let strategies = known.entry((around, written)).or_insert_with_key(|(around, written)| {
                around.strategies(&mut self.catalogue, |_, member, implied| written[member].unwrap_or(implied))
            });
            members.iter().zip(&*strategies).for_each(|(node, &strategy)| self.chosen[node.index()] = strategy);
        }
        self.follow_inputs();
    }

    /// Has the nodes that only hand a value on take it as it is, unless the program says otherwise.
    pub(super) fn follow_inputs(&mut self) {
        for node in self.graph.ids() {
            let hands_on = matches!(self.graph.node(node).role, NodeRole::Entry | NodeRole::Fanout);
            if let (true, None, &[Some(input)]) = (hands_on, self.stated(node), &self.graph.node(node).inputs[..]) {
                self.hold_in(node, &layout(self.catalogue.ty(self.result(input))).clone());
            }
        }
    }

    /// For a node that hands a value on.
    pub(super) fn hold_in(&mut self, node: NodeId, layout: &Layout) {
        let factors = layout.dims.iter().map(|dim| dim.parts().into()).collect();
        let mut carried: Vec<Carry> =
            layout.partial.iter().map(|&(reducer, axis)| Carry { reducer, axis, operands: Operands::ALL }).collect();
        carried.sort_by_key(|carry| carry.axis);
        let strategy = Strategy { mesh: layout.mesh, factors, carried };
        self.chosen[node.index()] = self.catalogue.strategy_id(self.graph.node(node).rule, strategy);
    }
}
