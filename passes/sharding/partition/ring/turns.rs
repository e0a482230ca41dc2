//! The turns of one round: the blocks move on by one rank, and the operations on whole keys are repeated on them.

use std::collections::BTreeSet;
use std::sync::Arc;

use irc_dialects::Result;
use irc_dialects::dist::{Collective, DimLayout, Layout, Part, Shift, Transfer};
use irc_dialects::internal::*;
use irc_dialects::ir::{BlockView, Combine, Op, Rewriter, Type, Value, Values};
use irc_dialects::shape::Dim;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::flow::Flow;
use super::keyed::{Exchange, Keyed, Split};
use crate::Context;
use crate::sharding::partition::{Cause, Demand};
use crate::sharding::route::layout;

/// The most operations of a mask that are repeated for each block.
const MOST_REPEATED: usize = 96;

pub struct Writer<'a> {
    pub flow: &'a Flow<'a>,
    pub rewriter: Rewriter<'a>,
    context: &'a mut Context,
    /// How many permutes serve each value.
    permutes: FxHashMap<Arc<str>, usize>,
}

impl<'a> Writer<'a> {
    pub fn new(flow: &'a Flow<'a>, context: &'a mut Context) -> Result<Self> {
        Ok(Self { flow, rewriter: Rewriter::new(flow.function)?, context, permutes: FxHashMap::default() })
    }

    /// Where the block starts that a rank has after so many turns, and how long it is.
    fn block(&self, split: Split, turn: i64) -> (Dim, Dim) {
        let (b, ranks, own) = (&self.rewriter.builder, split.ranks(), split.mesh.coord(split.axis));
        let owner = if turn % ranks == 0 { own } else { (own + turn).modulo(ranks) };
        if b.function().facts().divides(ranks.into(), split.size) {
            let full = b.simplify(split.size.floor_div(ranks));
            return (full * owner, full);
        }
        let full = split.size.ceil_div(ranks);
        (b.simplify((full * owner).min(split.size)), b.simplify((split.size - full * owner).clamp(0, full)))
    }

    /// Sends a block of what `op` exchanges to the rank before, and gives that of the rank after, padded to full length.
    pub fn pass_on(&mut self, op: &Op, exchange: &Exchange, block: Value) -> Result<Value> {
        let (Exchange { split, dim, ty }, b) = (exchange, &mut self.rewriter.builder);
        let (dim, full) = (*dim, b.simplify(split.size.ceil_div(split.ranks())));
        let (size, mut dims) = (full * split.ranks(), layout(ty).dims.clone());
        dims[dim] = DimLayout::Parts(smallvec![Part { size, axes: smallvec![split.axis] }]);
        let mut padded: Type = ty.clone();
        padded.shape[dim] = size;
        let padded = padded.with_dist(Some(Layout::new(split.mesh, dims, layout(ty).partial.clone()).into()));
        let mut transfer = Transfer::between(&padded, &padded);
        transfer.sources[0].shifts.push(Shift {
            dim,
            offset: full,
            step: Dim::ONE,
            low: Dim::ZERO,
            high: size,
            wraps: true,
        });

        let block = b.pad_axis(block, dim, Dim::ZERO, b.simplify(full - b.ty(block).shape[dim]), 0)?;
        let arrived = b.emit_one(Collective::Permute.def(), &[block], transfer.attrs())?;
        let moved = self.flow.function.value(op.operands[0]);
        let count = self.permutes.entry(moved.name.clone()).and_modify(|count| *count += 1).or_insert(1);
        let name: Arc<str> = format!("{}.ring{count}", moved.name).into();
        b.set_name(arrived, name.clone());
        if self.context.explains {
            let words = "attends along a split dim, so the blocks of keys and values go round a ring".to_owned();
            let demand = Demand::Operation { origin: op.origin().clone(), words };
            let cause = Cause { result: name, value: moved.name.clone(), is_inside: moved.derived, demand };
            self.context.account.causes.push(cause);
        }
        Ok(arrived)
    }

    /// A block that has arrived in this turn, at its true length.
    pub fn unpadded(&mut self, exchange: &Exchange, block: Value, turn: i64) -> Result<Value> {
        let (_, length) = self.block(exchange.split, turn);
        self.rewriter.builder.narrow(block, exchange.dim, Dim::ZERO, length)
    }

    /// A value of the source. A mask as large as the scores is made anew, so that only the part that is read is computed.
    fn afresh(&mut self, value: Value) -> Result<Value> {
        let (flow, count) = (self.flow, self.flow.function.ty(value).count());
        let is_part_of_it = |&at: &usize| {
            flow.describe(at).is_some_and(|nest| nest.combine == Combine::Assign && nest.ty.count() == count)
        };
        let (mut open, mut cone) = (vec![value], BTreeSet::new());
        while let Some(value) = open.pop().filter(|_| cone.len() < MOST_REPEATED) {
            if let Some(at) = flow.producer(value).filter(is_part_of_it).filter(|&at| cone.insert(at)) {
                open.extend(&flow.op(at).operands);
            }
        }
        let mut copies: FxHashMap<Value, Value> = FxHashMap::default();
        for op in cone.into_iter().map(|at| flow.op(at)) {
            let copy_of =
                |operand: &Value| copies.get(operand).map_or_else(|| self.rewriter.get(*operand), |&it| Ok(it));
            let operands = op.operands.iter().map(copy_of).collect::<Result<Values>>()?;
            copies.insert(op.result(), self.rewriter.builder.emit_one(op.def, &operands, op.attrs.clone())?);
        }
        copies.get(&value).map_or_else(|| self.rewriter.get(value), |&copy| Ok(copy))
    }
}

/// One trip of the blocks round the ring.
pub struct Round<'a> {
    keyed: &'a Keyed,
    /// The operations that are repeated in each turn.
    ops: Vec<usize>,
    travellers: Vec<Traveller<'a>>,
}

/// What a gather would have brought.
struct Traveller<'a> {
    gather: &'a Op,
    exchange: Exchange,
    own: Value,
    /// The block that arrived last.
    held: Value,
}

impl<'a> Round<'a> {
    /// For a round that computes these ends.
    pub fn new<'f: 'a>(writer: &mut Writer<'f>, keyed: &'a Keyed, ends: &[usize]) -> Result<Self> {
        let (flow, mut cone) = (writer.flow, keyed.cone(writer.flow, ends));
        cone.extend(ends);
        let mut travellers = Vec::new();
        for gather in keyed.gathers.iter().filter(|at| cone.contains(at)).map(|&at| flow.op(at)) {
            let own = writer.rewriter.get(gather.operands[0])?;
            travellers.extend(Exchange::of(gather).map(|exchange| Traveller { gather, exchange, own, held: own }));
        }
        Ok(Self { keyed, ops: cone.into_iter().filter(|at| keyed.ops.contains_key(at)).collect(), travellers })
    }

    /// Gives this turn's block of each value of the source that it computes. Turns are taken in order.
    pub fn take(&mut self, writer: &mut Writer, turn: i64) -> Result<FxHashMap<Value, Value>> {
        let (flow, (start, length)) = (writer.flow, writer.block(self.keyed.split, turn));
        let mut blocks = FxHashMap::default();
        for each in &mut self.travellers {
            writer.rewriter.stand_for(each.gather);
            let is_home = turn % self.keyed.split.ranks() == 0;
            each.held = if is_home { each.own } else { writer.pass_on(each.gather, &each.exchange, each.held)? };
            blocks.insert(each.gather.result(), writer.unpadded(&each.exchange, each.held, turn)?);
        }
        for &at in &self.ops {
            let (op, mut operands) = (flow.op(at), Values::new());
            writer.rewriter.stand_for(op);
            let work: Dim = flow.describe(at).iter().flat_map(|nest| &nest.factors).map(|factor| factor.size).product();
            for (&operand, &dim) in op.operands.iter().zip(&self.keyed.ops[&at]) {
                operands.push(match (blocks.get(&operand), dim) {
                    (Some(&block), _) => block,
                    (None, None) => writer.rewriter.get(operand)?,
                    (None, Some(dim)) => {
                        let is_large = flow.function.ty(operand).count() == work;
                        let whole = if is_large { writer.afresh(operand)? } else { writer.rewriter.get(operand)? };
                        writer.rewriter.builder.narrow(whole, dim, start, length)?
                    }
                });
            }
            let (b, mut shape) = (&mut writer.rewriter.builder, flow.function.ty(op.result()).shape.clone());
            self.keyed.dims.get(&op.result()).into_iter().for_each(|&dim| shape[dim] = length);
            let types: Vec<&Type> = operands.iter().map(|&operand| b.ty(operand)).collect();
            let attrs = op.def.attrs_on_blocks(&BlockView::new(&op.attrs, &types, &shape, &[]))?;
            let block = b.emit_one(op.def, &operands, attrs)?;
            blocks.insert(op.result(), b.reshape(block, &shape)?);
        }
        Ok(blocks)
    }
}
