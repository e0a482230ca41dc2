//! One rank's share of a primitive.

use std::rc::Rc;
use std::sync::Arc;

use irc_dialects::dist::{Collective, DimLayout, Layout, Mesh, Part, Parts, Transfer};
use irc_dialects::ir::{Builder, Combine, Description, ElementType, Index, Op, Reducer, Type, Value, Values};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, error};
use smallvec::smallvec;

use super::moves::Need;
use super::{Partitioner, indexed, windows};
use crate::completion::TypeId;
use crate::completion::graph::NodeId;
use crate::completion::route::layout;
use crate::completion::rule::{Effect, Rule, View, counted_factor, is_piecewise};
use crate::completion::strategy::{Strategy, axes_of};

/// What the operations that are split in the same way have in common.
pub struct Split {
    rule: Arc<Rule>,
    strategy: Strategy,
    /// Of the operands, and last of the result.
    ids: Vec<TypeId>,
    types: Vec<Type>,
}

/// An operation with the way in which it is split.
pub struct Share<'a> {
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

impl Share<'_> {
    /// Where this rank's range of an unbroken factor starts, and how long it is.
    pub fn range(&self, factor: usize, b: &Builder) -> (Dim, Dim) {
        let (start, length) = self.strategy.factors[factor][0].block(self.strategy.mesh, &b.function().facts);
        (b.simplify(start), b.simplify(length))
    }

    /// The operation itself, on this rank's blocks.
    pub fn apply(&self, b: &mut Builder) -> Result<Value> {
        let attrs = self.op.attrs.clone();
        let attrs = if attrs.get("shape").is_some() { attrs.with("shape", &self.shape[..]) } else { attrs };
        b.emit_one(self.op.def, &self.blocks, attrs)
    }

    /// A split factor with this effect, and the dim of operand 0 that it is.
    fn split_dim(&self, effect: impl Fn(Effect) -> bool) -> Option<(usize, usize)> {
        let factor = (0..self.nest.factors.len())
            .find(|&at| self.strategy.splits(at) && effect(self.rule.factors[at].effect))?;
        Some((factor, self.nest.operands[0].iter().position(|index| *index == Index::factor(factor))?))
    }

    /// The type of operand 0 with one dim replaced.
    fn summary(&self, dim: usize, size: Dim, parts: Parts, partial: &[(Reducer, usize)]) -> Type {
        let (mut ty, mut dims) = (self.types[0].clone(), layout(&self.types[0]).dims.clone());
        (ty.shape[dim], dims[dim]) = (size, DimLayout::Parts(parts));
        ty.with_dist(Some(Layout::new(self.strategy.mesh, dims, [&layout(&ty).partial, partial].concat()).into()))
    }
}

impl<'a> Partitioner<'a> {
    fn split(&mut self, node: NodeId) -> Rc<Split> {
        let plan = &self.plan;
        let work_out = || {
            let (rule, strategy, ids) =
                (plan.graph.rule(node).clone(), plan.strategy(node).clone(), plan.types(node).to_vec());
            Rc::new(Split { rule, strategy, types: ids.iter().map(|&id| plan.catalogue.ty(id).clone()).collect(), ids })
        };
        self.splits.entry(plan.strategy_id(node)).or_insert_with(work_out).clone()
    }

    pub(super) fn primitive(&mut self, op: &'a Op) -> Result<Value> {
        let node = self.plan.graph.values[op.result().index()].0;
        let (split, mut blocks) = (self.split(node), Values::new());
        let Split { rule, strategy, ids, types } = &*split;
        for ((&operand, &id), port) in op.operands.iter().zip(ids).zip(&rule.ports) {
            let splits = |view: &View| match view {
                View::Product(factors) => {
                    factors.is_empty() || factors.iter().any(|&at| rule.factors[at].effect != Effect::Whole)
                }
                View::Shifted(_) => true,
            };
            self.warn_of_gather(op, operand, id, |dim| port.dims[dim].iter().any(splits));
            blocks.push(self.fetch(operand, id, Need::Operand(op))?);
        }
        let result = ids[op.operands.len()];
        let nest = rule.description.as_ref().ok_or_else(|| error!(Internal, "a primitive has no description"))?;
        let shape = self.local_type(result).shape.clone();
        let block = self.share(Share { op, rule, nest, strategy, types, blocks, shape })?;
        let block = self.builder.materialised(block)?;
        self.conformed(block, result)
    }

    fn share(&mut self, mut share: Share<'_>) -> Result<Value> {
        let (nest, strategy, b) = (share.nest, share.strategy, &mut self.builder);
        if let Some(transfer) = strategy.transfer(share.rule, share.types) {
            return self.shift(&share, transfer);
        }
        if nest.operands.len() == 1 && is_piecewise(nest) {
            let is_split = strategy.factors.iter().any(|parts| !parts.is_empty());
            if is_split || nest.operands[0] == nest.result {
                return windows::within_block(b, &share);
            }
        }
        stretch(b, &mut share)?;
        if let Some(factor) = counted_factor(nest).filter(|&factor| strategy.splits(factor)) {
            let counted = positions(b, &strategy.factors[factor], strategy.mesh, factor, share.shape.len())?;
            return b.cast(counted, nest.ty.element).and_then(|counted| b.broadcast(counted, &share.shape));
        }
        if let Some(lookup) = share.rule.lookup.filter(|lookup| strategy.splits(lookup.0)) {
            return indexed::within_block(b, share, lookup);
        }
        if let Some(split) = share.split_dim(|effect| effect == Effect::Scan) {
            return self.scan(&share, split);
        }
        match (nest.combine, share.split_dim(|effect| matches!(effect, Effect::Term(_)))) {
            (Combine::Locate(reducer), Some(split)) => self.locate(&share, reducer, split),
            _ => share.apply(b),
        }
    }

    /// Each rank scans its block, and adds the totals of the blocks before it.
    fn scan(&mut self, share: &Share<'_>, (factor, dim): (usize, usize)) -> Result<Value> {
        let (mesh, axes) = (share.strategy.mesh, axes_of(&share.strategy.factors[factor]));
        let ranks = Part { size: mesh.group_size(&axes).into(), axes };
        let (scanned, total) = (share.apply(&mut self.builder)?, self.builder.sum(share.blocks[0], &[dim], true)?);
        let from = share.summary(dim, ranks.size, smallvec![ranks.clone()], &[]);
        let transfer = Transfer::between(&from, &share.summary(dim, ranks.size, Parts::new(), &[]));
        let totals = self.collective(Collective::AllGather, &transfer, &[total], &share.op.origin.value)?;
        self.explain_inner(
            totals,
            share.op,
            "runs along a split dim, so each rank needs the totals of those before it",
        );
        let b = &mut self.builder;
        let order = positions(b, &[Part::whole(ranks.size)], mesh, dim, from.rank())?;
        let is_earlier = b.less(order, ranks.block(mesh, &b.function().facts).0)?;
        let before = b.select(is_earlier, totals, 0).and_then(|earlier| b.sum(earlier, &[dim], true))?;
        b.add(scanned, before)
    }

    /// The ranks agree on the extreme value, and each offers the first position at which it has it.
    fn locate(&mut self, share: &Share<'_>, reducer: Reducer, (factor, dim): (usize, usize)) -> Result<Value> {
        let (x, parts) = (share.blocks[0], &share.strategy.factors[factor]);
        let pending: Vec<_> = axes_of(parts).into_iter().map(|axis| (reducer, axis)).collect();
        let [from, to] = [&pending[..], &[]].map(|partial| share.summary(dim, Dim::ONE, Parts::new(), partial));
        let own = self.builder.reduce(reducer, x, &[dim], true)?;
        let extreme =
            self.collective(Collective::AllReduce, &Transfer::between(&from, &to), &[own], &share.op.origin.value)?;
        self.explain_inner(extreme, share.op, "searches a split dim, so the ranks must agree on the extreme value");
        let b = &mut self.builder;
        let mut found = b.equal(x, extreme)?;
        if from.element.is_float() {
            found = b.not_equal(x, x).and_then(|is_nan| b.or(found, is_nan))?;
        }
        let places = positions(b, parts, share.strategy.mesh, dim, from.rank())?;
        let offered = b.select(found, places, i64::MAX)?;
        b.min(offered, &[dim], share.shape.len() == from.rank())
    }
}

/// The global positions of this rank's elements, along one dim of a tensor whose other dims have size 1.
fn positions(b: &mut Builder, parts: &[Part], mesh: Mesh, dim: usize, rank: usize) -> Result<Value> {
    let blocks: Vec<(Dim, Dim)> = parts.iter().map(|part| part.block(mesh, &b.function().facts)).collect();
    let lengths: Shape = blocks.iter().map(|block| b.simplify(block.1)).collect();
    let mut flat = b.literal(0, ElementType::I64)?;
    for (at, (part, block)) in parts.iter().zip(&blocks).enumerate() {
        let within = b.iota(&lengths, at, ElementType::I64).and_then(|local| b.add(local, block.0))?;
        flat = if at == 0 { within } else { b.mul(flat, part.size).and_then(|outer| b.add(outer, within))? };
    }
    let shape: Shape = (0..rank).map(|at| if at == dim { lengths.iter().product() } else { Dim::ONE }).collect();
    if shape == lengths { Ok(flat) } else { b.reshape(flat, &shape) }
}

/// A dim that may be 1 arrives whole. Where its factor is split, it is stretched and then cut to this rank's range.
fn stretch(b: &mut Builder, share: &mut Share<'_>) -> Result<()> {
    for (operand, access) in share.nest.operands.iter().enumerate() {
        for (dim, index) in access.iter().enumerate() {
            if let Index::Stretch(factor) = *index
                && share.strategy.splits(factor)
            {
                let ((start, length), mut shape) = (share.range(factor, b), b.shape(share.blocks[operand]));
                shape[dim] = share.rule.factors[factor].size;
                let stretched = b.broadcast(share.blocks[operand], &shape)?;
                share.blocks[operand] = b.narrow(stretched, dim, start, length)?;
            }
        }
    }
    Ok(())
}
