//! Data that are the same in every turn of a loop move once, before it.

use irc_dialects::internal::*;
use irc_dialects::ir::{Index, Op, Value};
use irc_dialects::{Name, Result};
use rustc_hash::FxHashSet;

use super::Partitioner;
use super::moves::Need;
use crate::sharding::cost;
use crate::sharding::ids::TypeId;

impl<'a> Partitioner<'a> {
    /// Runs those operations of a loop that give the same in every turn and lead to an exchange. Then fetches all that
    /// the others read from outside, which so serves later users too.
    pub(super) fn before_loop(&mut self, repetition: &'a Op) -> Result<()> {
        let mut inside = Vec::new();
        collect(repetition, &mut inside);
        let steady = self.steady_results(&inside)?;
        inside.retain(|op| op.def.is_primitive());
        let mut early = FxHashSet::default();
        for &op in inside.iter().rev() {
            let is_early = steady.contains(&op.result()) && (early.contains(&op.result()) || self.exchanges_data(op));
            early.extend(is_early.then(|| op.result()));
            for (operand, wanted) in self.reads(op).into_iter().filter(|(operand, _)| steady.contains(operand)) {
                if is_early || self.moves(self.flat.held(operand), wanted) {
                    early.insert(operand);
                }
            }
        }
        for op in inside {
            if early.contains(&op.result()) {
                self.block(std::slice::from_ref(op))?;
                continue;
            }
            self.builder.set_origin(op.origin().clone());
            for (operand, wanted) in self.reads(op) {
                if self.is_defined(operand) && self.moves(self.flat.held(operand), wanted) {
                    self.fetch(operand, wanted, Need::Operand(op))?;
                }
            }
        }
        self.builder.set_origin(repetition.origin().clone());
        Ok(())
    }

    pub(super) fn is_defined(&self, value: Value) -> bool {
        !self.copies[value.index()].is_empty()
    }

    /// The results that are the same in every turn. The loop may take none, so their operations must be unable to fail.
    fn steady_results(&self, inside: &[&Op]) -> Result<FxHashSet<Value>> {
        let changing: FxHashSet<Name> = inside.iter().flat_map(|op| op.defined_symbols()).collect();
        let mut steady = FxHashSet::default();
        for op in inside.iter().filter(|op| op.def.is_primitive()) {
            let is_steady = |&operand: &Value| {
                self.is_defined(operand) || steady.contains(&operand) || self.source.value(operand).literal.is_some()
            };
            if op.operands.iter().all(is_steady)
                && self.source.symbols_used_by(op).iter().all(|symbol| !changing.contains(symbol))
                && !self.can_fail(op)?
            {
                steady.insert(op.result());
            }
        }
        Ok(steady)
    }

    fn can_fail(&self, op: &Op) -> Result<bool> {
        let indices = self.source.describe(op)?.into_iter().flat_map(|nest| nest.operands).flatten();
        let looks_up = indices.into_iter().any(|index| matches!(index, Index::Data(_)));
        Ok(looks_up || !self.source.requirements(op)?.is_empty())
    }

    /// The operands of a primitive, each with the type in which it is read.
    fn reads(&self, op: &Op) -> Vec<(Value, TypeId)> {
        let wanted = self.catalogue.port_types(self.flat.strategy(op.result()));
        op.operands.iter().copied().zip(wanted.iter().copied()).collect()
    }

    /// Whether data travel inside a primitive, or on the way to the stated layout of its result.
    fn exchanges_data(&mut self, op: &Op) -> bool {
        let (flat, result) = (self.flat, op.result());
        cost::communicates(self.catalogue.inner_cost(flat.strategy(result)))
            || self.moves(flat.computed(result), flat.held(result))
    }

    fn moves(&mut self, from: TypeId, to: TypeId) -> bool {
        cost::communicates(self.catalogue.route(from, to).cost)
    }
}

/// An operation, and then all those in its regions.
fn collect<'a>(op: &'a Op, found: &mut Vec<&'a Op>) {
    found.push(op);
    op.regions().iter().flat_map(|region| &region.ops).for_each(|inner| collect(inner, found));
}
