//! Brings values into the layouts that their users need.

use irc_dialects::dist::{Collective, Transfer};
use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Op, Reducer, Type, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Quoted, Result};

use super::{Held, Partitioner};
use crate::sharding::cost;
use crate::sharding::ids::TypeId;
use crate::sharding::route::{self, Move, layout};
use crate::sharding::strategy::axes_of;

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
        if let Some(shared) = self.flat.shared(value).filter(|_| cost::communicates(price)) {
            let (start, _) = self.nearest_copy(value, shared);
            self.follow(value, start, shared, need)?;
            (nearest, _) = self.nearest_copy(value, wanted);
        }
        self.follow(value, nearest, wanted, need)
    }

    fn nearest_copy(&mut self, value: Value, wanted: TypeId) -> (Held, cost::Cost) {
        let priced = self.copies[value.index()].iter().map(|&copy| (copy, self.catalogue.route(copy.ty, wanted).cost));
        priced.min_by_key(|&(copy, price)| (price, copy.ty != wanted)).expect("a value is defined before it is used")
    }

    pub(super) fn follow(&mut self, value: Value, start: Held, goal: TypeId, need: Need<'_>) -> Result<Value> {
        let Held { ty: mut at, mut block } = start;
        for (how, to) in self.catalogue.route(at, goal).steps.clone() {
            let (from, next) = (self.global(at).clone(), self.catalogue.type_id(&to));
            block = match how {
                Move::Relabel => self.conformed(block, next)?,
                Move::Spread => self.spread(block, &layout(&from).partial, &to)?,
                Move::Collective(kind) => {
                    let moved = self.collective(kind, &route::transfer(&from, &to), &[block], self.name(value))?;
                    self.explain_move(moved, value, (start.ty, goal), need);
                    self.builder.cast(moved, to.held_element())?
                }
            };
            at = next;
            self.copies[value.index()].push(Held { ty: at, block });
            if !matches!(need, Need::Pinned) {
                self.copied.push(value);
            }
        }
        Ok(block)
    }

    /// A block with the elements and the local shape of its layout, which may be another way to write the same sizes.
    pub(super) fn conformed(&mut self, block: Value, id: TypeId) -> Result<Value> {
        let block = self.builder.cast(block, self.catalogue.ty(id).held_element())?;
        let shape = self.local_type(id).shape.clone();
        if self.builder.ty(block).shape == shape { Ok(block) } else { self.builder.reshape(block, &shape) }
    }

    /// Makes a value partial. The first rank keeps it, so that it counts once.
    fn spread(&mut self, mut block: Value, already: &[(Reducer, usize)], to: &Type) -> Result<Value> {
        let (mesh, b) = (layout(to).mesh, &mut self.builder);
        block = b.cast(block, to.held_element())?;
        for reducer in [Reducer::Prod, Reducer::Sum] {
            let added = layout(to).partial.iter().filter(|entry| !already.contains(entry));
            let distance: Dim = added.filter(|&&(kind, _)| kind == reducer).map(|&(_, axis)| mesh.coord(axis)).sum();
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

    /// Warns if an operand is gathered along a dim that the operation has no way to split.
    pub(super) fn warn_of_gather(&mut self, op: &Op, value: Value, wanted: TypeId, can_split: impl Fn(usize) -> bool) {
        let Some(&Held { ty: held, .. }) = self.copies[value.index()].first().filter(|copy| copy.ty != wanted) else {
            return;
        };
        let (held, wanted) = (layout(self.global(held)), layout(self.global(wanted)));
        let gathered = |dim: &usize| {
            let axes = axes_of(held.dims[*dim].parts());
            !can_split(*dim)
                && axes.iter().any(|&axis| held.mesh.size(axis) > 1 && (held.mesh != wanted.mesh || !wanted.uses(axis)))
        };
        if let Some(dim) = (0..held.dims.len()).find(gathered) {
            let name = Quoted(self.name(value));
            let warning = format!(
                "{} cannot work on blocks of dim {dim} of %{name}, so every rank gathers all of it",
                op.origin()
            );
            if self.context.warnings.last() != Some(&warning) {
                self.context.warnings.push(warning);
            }
        }
    }
}
