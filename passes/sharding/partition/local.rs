//! One rank's share of a primitive.

use std::rc::Rc;
use std::sync::Arc;

use irc_dialects::dist::{Mesh, Part};
use irc_dialects::internal::*;
use irc_dialects::ir::{BlockView, Builder, Description, ElementType, Index, Op, Type, Value, Values};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, error};
use smallvec::SmallVec;

use super::moves::Need;
use super::{Partitioner, indexed, windows};
use crate::sharding::ids::{StrategyId, TypeId};
use crate::sharding::rules::{Effect, Rule, View, counted_factor, is_piecewise};
use crate::sharding::strategy::Strategy;

/// What the operations that are split in the same way have in common.
pub struct SplitTypes {
    rule: Arc<Rule>,
    strategy: Strategy,
    /// Of the operands, and last of the result.
    ids: Vec<TypeId>,
    /// The same, with the elements that a rank computes with.
    types: Vec<Type>,
}

/// An operation with the way in which it is split.
pub struct LocalOp<'a> {
    pub op: &'a Op,
    pub rule: &'a Rule,
    pub nest: &'a Description,
    pub strategy: &'a Strategy,
    /// The global types of the operands, and last of the result.
    pub types: &'a [Type],
    /// This rank's blocks of the operands.
    pub blocks: Values,
    /// The shape of this rank's block of the result.
    pub shape: Shape,
}

impl LocalOp<'_> {
    /// Where this rank's range of an unbroken factor starts, and how long it is.
    pub fn range(&self, factor: usize, b: &Builder) -> (Dim, Dim) {
        let (start, length) = self.strategy.factors[factor][0].block(self.strategy.mesh, b.function().facts());
        (b.simplify(start), b.simplify(length))
    }

    /// The operation itself, on this rank's blocks.
    pub fn apply(&self, b: &mut Builder) -> Result<Value> {
        self.apply_with_halos(b, &[])
    }

    /// As [`Self::apply`], where the block of operand 0 has halos along these dims.
    pub fn apply_with_halos(&self, b: &mut Builder, halos: &[usize]) -> Result<Value> {
        let operands: SmallVec<[&Type; 4]> = self.blocks.iter().map(|&block| b.ty(block)).collect();
        let attrs = self.op.def.attrs_on_blocks(&BlockView::new(&self.op.attrs, &operands, &self.shape, halos))?;
        drop(operands);
        b.emit_one(self.op.def, &self.blocks, attrs)
    }
}

impl<'a> Partitioner<'a> {
    fn split_types(&mut self, id: StrategyId) -> Rc<SplitTypes> {
        let catalogue = &self.catalogue;
        let work_out = || {
            let (rule, ids) = (catalogue.rule(catalogue.rule_of(id)).clone(), catalogue.port_types(id).to_vec());
            let types: Vec<Type> = ids.iter().map(|&id| Type::clone(catalogue.ty(id))).collect();
            let types = catalogue.strategy(id).working_types(&rule, &types);
            Rc::new(SplitTypes { rule, strategy: catalogue.strategy(id).clone(), ids, types })
        };
        self.split_types.entry(id).or_insert_with(work_out).clone()
    }

    pub(super) fn primitive(&mut self, op: &'a Op) -> Result<Value> {
        let (split, mut blocks) = (self.split_types(self.flat.strategy(op.result())), Values::new());
        let SplitTypes { rule, strategy, ids, types } = &*split;
        self.explain_division(op, self.flat.strategy(op.result()));
        for (at, &operand) in op.operands.iter().enumerate() {
            let (id, port) = (ids[at], &rule.ports[at]);
            let splits = |view: &View| match view {
                View::Product(factors) => {
                    factors.is_empty() || factors.iter().any(|&at| rule.factors[at].effect != Effect::Whole)
                }
                View::Shifted(_) => true,
            };
            self.warn_of_gather(op, operand, id, |dim| port.dims[dim].iter().any(splits));
            let block = self.fetch(operand, id, Need::Operand(op))?;
            blocks.push(self.builder.cast(block, types[at].element)?);
        }
        let result = ids[op.operands.len()];
        let nest = rule.description.as_ref().ok_or_else(|| error!(Internal, "a primitive has no description"))?;
        let shape = self.local_type(result).shape.clone();
        let block = self.carry_out(LocalOp { op, rule, nest, strategy, types, blocks, shape })?;
        let block = self.builder.materialised(block)?;
        self.conformed(block, result)
    }

    fn carry_out(&mut self, mut local: LocalOp<'_>) -> Result<Value> {
        let (nest, strategy, b) = (local.nest, local.strategy, &mut self.builder);
        stretch(b, &mut local)?;
        if let Some(transfer) = strategy.transfer(local.rule, local.types) {
            return if transfer.adds { self.spill(local, &transfer) } else { self.shift(local, transfer) };
        }
        if nest.operands.len() == 1 && is_piecewise(nest) {
            let is_split = strategy.factors.iter().any(|parts| !parts.is_empty());
            if is_split || nest.operands[0] == nest.result {
                return windows::within_block(b, &local);
            }
        }
        if let Some(factor) = counted_factor(nest).filter(|&factor| strategy.splits(factor)) {
            let counted = positions(b, &strategy.factors[factor], strategy.mesh, factor, local.shape.len())?;
            return b.cast(counted, nest.ty.element).and_then(|counted| b.broadcast(counted, &local.shape));
        }
        if let Some(lookup) = local.rule.lookup.filter(|lookup| strategy.splits(lookup.factor)) {
            return indexed::within_block(b, local, lookup);
        }
        match strategy.joint(local.rule) {
            Some(joint) => self.jointly(&local, joint),
            None => local.apply(b),
        }
    }
}

/// The global positions of this rank's elements, along one dim of a tensor whose other dims have size 1.
pub fn positions(b: &mut Builder, parts: &[Part], mesh: Mesh, dim: usize, rank: usize) -> Result<Value> {
    let blocks: Vec<(Dim, Dim)> = parts.iter().map(|part| part.block(mesh, b.function().facts())).collect();
    let lengths: Shape = blocks.iter().map(|&(_, length)| b.simplify(length)).collect();
    let mut flat = b.literal(0, ElementType::I64)?;
    for (at, (part, &(start, _))) in parts.iter().zip(&blocks).enumerate() {
        let within = b.iota(&lengths, at, ElementType::I64).and_then(|within| b.add(within, start))?;
        flat = if at == 0 { within } else { b.mul(flat, part.size).and_then(|outer| b.add(outer, within))? };
    }
    let shape: Shape = (0..rank).map(|at| if at == dim { lengths.iter().product() } else { Dim::ONE }).collect();
    if shape == lengths { Ok(flat) } else { b.reshape(flat, &shape) }
}

/// A dim that may be 1 arrives whole. Where its factor is split, it is stretched and then cut to this rank's range.
fn stretch(b: &mut Builder, local: &mut LocalOp<'_>) -> Result<()> {
    for (operand, access) in local.nest.operands.iter().enumerate() {
        for (dim, index) in access.iter().enumerate() {
            if let Index::Stretch(factor) = *index
                && local.strategy.splits(factor)
            {
                let ((start, length), mut shape) = (local.range(factor, b), b.shape(local.blocks[operand]));
                shape[dim] = local.rule.factors[factor].size;
                let stretched = b.broadcast(local.blocks[operand], &shape)?;
                local.blocks[operand] = b.narrow(stretched, dim, start, length)?;
            }
        }
    }
    Ok(())
}
