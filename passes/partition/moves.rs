//! Brings values into the layouts that their users need, and says why data moves.

use std::sync::Arc;

use irc_dialects::dist::{Collective, Transfer};
use irc_dialects::ir::{ElementType, Op, Reducer, Type, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Quoted, Result};

use super::Partitioner;
use crate::Topic;
use crate::completion::route::{Move, layout};
use crate::completion::strategy::axes_of;
use crate::completion::{TypeId, cost};

/// Who wants a value in another layout.
#[derive(Clone, Copy)]
pub enum Need<'a> {
    Operand(&'a Op),
    Pinned,
    Returned,
}

impl Partitioner<'_> {
    /// This rank's block of a value in a layout. A copy that is made on the way serves later users too.
    pub(super) fn fetch(&mut self, value: Value, wanted: TypeId, need: Need<'_>) -> Result<Value> {
        let data = self.source.value(value);
        if let Some(number) = data.literal {
            let literal = self.builder.literal(number, data.ty.element)?;
            return self.spread(literal, &[], &self.global(wanted).clone());
        }
        let (mut nearest, price) = self.nearest_copy(value, wanted);
        let hub = self.plan.graph.hub(self.plan.graph.values[value.index()].1).map(|hub| self.plan.result(hub));
        if let Some(hub) = hub.filter(|_| cost::communicates(price)) {
            let (start, _) = self.nearest_copy(value, hub);
            self.follow(value, start, hub, need)?;
            (nearest, _) = self.nearest_copy(value, wanted);
        }
        self.follow(value, nearest, wanted, need)
    }

    fn nearest_copy(&mut self, value: Value, wanted: TypeId) -> ((TypeId, Value), cost::Cost) {
        let priced =
            self.copies[value.index()].iter().map(|&copy| (copy, self.plan.catalogue.route(copy.0, wanted).cost));
        priced.min_by_key(|&(copy, price)| (price, copy.0 != wanted)).expect("a value is defined before it is used")
    }

    pub(super) fn follow(
        &mut self,
        value: Value,
        start: (TypeId, Value),
        goal: TypeId,
        need: Need<'_>,
    ) -> Result<Value> {
        let (mut at, mut block) = start;
        for (how, to) in self.plan.catalogue.route(at, goal).steps.clone() {
            let (from, next) = (self.global(at).clone(), self.plan.catalogue.type_id(to.clone()));
            block = match how {
                Move::Relabel => self.conformed(block, next)?,
                Move::Spread => self.spread(block, &layout(&from).partial, &to)?,
                Move::Collective(kind) => {
                    let moved = self.collective(kind, &Transfer::between(&from, &to), &[block], self.name(value))?;
                    self.explain_move(moved, value, (start.0, goal), need);
                    moved
                }
            };
            at = next;
            self.copies[value.index()].push((at, block));
            if !matches!(need, Need::Pinned) {
                self.copied.push(value);
            }
        }
        Ok(block)
    }

    /// A block with the local shape of its layout, which may be another way to write the same sizes.
    pub(super) fn conformed(&mut self, block: Value, id: TypeId) -> Result<Value> {
        let shape = self.local_type(id).shape.clone();
        if self.builder.ty(block).shape == shape { Ok(block) } else { self.builder.reshape(block, &shape) }
    }

    /// Makes a value partial. The first rank keeps it, so that it counts once.
    fn spread(&mut self, mut block: Value, already: &[(Reducer, usize)], to: &Type) -> Result<Value> {
        let (mesh, b) = (layout(to).mesh, &mut self.builder);
        for reducer in [Reducer::Prod, Reducer::Sum] {
            let added = layout(to).partial.iter().filter(|entry| entry.0 == reducer && !already.contains(entry));
            let distance: Dim = added.map(|entry| mesh.coord(entry.1)).sum();
            if distance != Dim::ZERO {
                let is_first = b.literal(distance, ElementType::I64).and_then(|distance| b.equal(distance, 0))?;
                block = b.select(is_first, block, reducer.identity(to.element))?;
            }
        }
        Ok(block)
    }

    /// Adds a collective, under a name of its own that begins with that of the value it serves.
    pub(super) fn collective(
        &mut self,
        kind: Collective,
        transfer: &Transfer,
        blocks: &[Value],
        name: &str,
    ) -> Result<Value> {
        let result = self.builder.emit_one(kind.def(), blocks, transfer.attrs())?;
        let mut name = format!("{name}.{}", kind.name());
        let count = self.names.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            name += &count.to_string();
        }
        self.builder.set_name(result, name);
        Ok(result)
    }

    /// Records why an operation itself makes the ranks exchange data.
    pub(super) fn explain_inner(&mut self, result: Value, op: &Op, cause: &str) {
        let (name, from) = (self.builder.function().value(result).name.clone(), self.name(op.operands[0]));
        self.context.explain(Topic::Collective, &name, Some(from), || format!("{} {cause}", op.origin));
        self.context.explain(Topic::Remedy, &name, Some(from), || format!("split %{} along another dim", Quoted(from)));
    }

    fn explain_move(&mut self, result: Value, value: Value, (from, to): (TypeId, TypeId), need: Need<'_>) {
        if !self.context.explains {
            return;
        }
        let result: Arc<str> = self.builder.function().value(result).name.clone();
        let (name, from, to) = (self.name(value), self.plan.catalogue.ty(from), self.plan.catalogue.ty(to));
        let (shown, reduces) = (Quoted(name), !Transfer::between(from, to).reduced_axes().is_empty());
        let is_param = {
            // The parameters' nodes come first.
            let node = |value: Value| self.plan.graph.values[value.index()].1;
            self.source.params.last().is_some_and(|last| node(value) <= node(last.value))
        };
        let (cause, remedy) = match need {
            Need::Operand(op) => (
                format!("%{shown} is {from}, but {} needs it as {to}", op.origin),
                is_param.then(|| format!("pin %{shown} as {to}")),
            ),
            Need::Pinned => (
                format!("%{shown} comes out as {from}, but is pinned as {to}"),
                Some(format!("pin %{shown} as {from}")),
            ),
            Need::Returned => (
                format!("%{shown} is {from}, but is returned as {to}"),
                Some(format!("pin %{shown} as {from}{}", if reduces { ", to return the terms unreduced" } else { "" })),
            ),
        };
        self.context.explain(Topic::Collective, &result, Some(name), || cause);
        if let Some(remedy) = remedy {
            self.context.explain(Topic::Remedy, &result, Some(name), || remedy);
        }
    }

    /// Warns if an operand is gathered along a dim that the operation has no way to split.
    pub(super) fn warn_of_gather(&mut self, op: &Op, value: Value, wanted: TypeId, can_split: impl Fn(usize) -> bool) {
        let Some(&(held, _)) = self.copies[value.index()].first().filter(|copy| copy.0 != wanted) else { return };
        let (held, wanted) = (layout(self.global(held)), layout(self.global(wanted)));
        let gathered = |dim: &usize| {
            let axes = axes_of(held.dims[*dim].parts());
            !can_split(*dim)
                && axes.iter().any(|&axis| held.mesh.size(axis) > 1 && (held.mesh != wanted.mesh || !wanted.uses(axis)))
        };
        if let Some(dim) = (0..held.dims.len()).find(gathered) {
            let name = Quoted(self.name(value));
            let warning =
                format!("{} cannot work on blocks of dim {dim} of %{name}, so every rank gathers all of it", op.origin);
            if self.context.warnings.last() != Some(&warning) {
                self.context.warnings.push(warning);
            }
        }
    }
}
