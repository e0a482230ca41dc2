//! Follows a gathered dim through the operations that could as well work on one block of it at a time.

use std::collections::{BTreeMap, BTreeSet};

use irc_dialects::dist::{Axis, Collective, Mesh, Transfer};
use irc_dialects::internal::*;
use irc_dialects::ir::{Combine, FactorKind, Index, Op, Reducer, Type, Value};
use irc_dialects::shape::Dim;
use irc_dialects::tensor;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::flow::Flow;

/// Each turn of a ring is written out, so these bound the size of the program.
const MOST_RANKS: i64 = 64;
const MOST_OPERATIONS: usize = 256;

/// A dim that one axis of a mesh splits.
#[derive(Clone, Copy, PartialEq)]
pub struct Split {
    pub mesh: Mesh,
    pub axis: Axis,
    pub size: Dim,
}

/// A gather or a reduce-scatter of one such dim.
pub struct Exchange {
    pub split: Split,
    pub dim: usize,
    /// The global type in which the dim is split.
    pub ty: Type,
}

/// All that has the dim of the keys, from some gathers on.
pub struct Keyed {
    pub split: Split,
    pub gathers: Vec<usize>,
    /// Which of its dims that is, for each value.
    pub dims: FxHashMap<Value, usize>,
    /// The primitives that read such values, each with the dim of every operand that runs along the keys.
    pub ops: BTreeMap<usize, SmallVec<[Option<usize>; 3]>>,
    /// Where the dim ends: in a reduction, a product or a reduce-scatter.
    pub ends: BTreeSet<usize>,
}

impl Exchange {
    pub fn of(op: &Op) -> Option<Self> {
        let transfer = Transfer::read(&op.attrs).ok()?.pop()?;
        let (from, to) = (&transfer.sources[0].ty, &transfer.to);
        let (ty, whole) = match Collective::of(op.def)? {
            Collective::AllGather => (from, to),
            Collective::ReduceScatter => (to, from),
            _ => return None,
        };
        let (layout, whole) = (ty.dist().as_ref()?, whole.dist().as_ref()?);
        let changed: Vec<usize> = (0..ty.rank()).filter(|&dim| layout.dims[dim] != whole.dims[dim]).collect();
        let &[dim] = &changed[..] else { return None };
        let ([part], []) = (layout.dims[dim].parts(), whole.dims[dim].parts()) else { return None };
        let &[axis] = &part.axes[..] else { return None };
        let is_plain = layout.mesh == whole.mesh
            && transfer.axes()[..] == [axis]
            && whole.reducer_along(axis).is_none_or(|reducer| reducer == Reducer::Sum);
        let split = Split { mesh: layout.mesh, axis, size: ty.shape[dim] };
        (is_plain && (2..=MOST_RANKS).contains(&split.ranks())).then(|| Self { split, dim, ty: ty.clone() })
    }
}

impl Split {
    pub fn ranks(self) -> i64 {
        self.mesh.size(self.axis)
    }
}

/// One for each set of gathers whose results meet.
pub fn find(flow: &Flow) -> Vec<Keyed> {
    let mut found: Vec<Option<Keyed>> = Vec::new();
    let mut owners: FxHashMap<usize, usize> = FxHashMap::default();
    let is_gather = |&at: &usize| flow.op(at).def == Collective::AllGather.def();
    for gather in (0..flow.function.ops.len()).filter(is_gather).filter(|&at| leads_to_products(flow, at)) {
        let Some(own) = Keyed::follow(flow, vec![gather]) else { continue };
        let met: BTreeSet<usize> = own.ops.keys().filter_map(|op| owners.get(op).copied()).collect();
        let mut gathers: Vec<usize> = met.iter().filter_map(|&at| found[at].take()).flat_map(|it| it.gathers).collect();
        gathers.push(gather);
        let joined = if gathers.len() == 1 { Some(own) } else { Keyed::follow(flow, gathers) };
        owners.extend(joined.iter().flat_map(|keyed| keyed.ops.keys()).map(|&op| (op, found.len())));
        found.push(joined);
    }
    found.into_iter().flatten().collect()
}

/// Whether every way from a gather comes to a product before it comes to any other reduction, as that of a mask does not.
fn leads_to_products(flow: &Flow, gather: usize) -> bool {
    let (mut open, mut seen) = (vec![gather], BTreeSet::new());
    while let Some(at) = open.pop() {
        for &reader in flow.readers(flow.op(at).result()) {
            match flow.describe(reader) {
                Some(nest) if nest.is_contraction() => {}
                Some(nest) if nest.combine == Combine::Assign && seen.len() < MOST_OPERATIONS => {
                    open.extend(seen.insert(reader).then_some(reader));
                }
                _ => return false,
            }
        }
    }
    true
}

impl Keyed {
    /// None if something needs the dim whole.
    fn follow(flow: &Flow, gathers: Vec<usize>) -> Option<Self> {
        let exchanges: Vec<Exchange> = gathers.iter().map(|&at| Exchange::of(flow.op(at))).collect::<Option<_>>()?;
        let split = Some(exchanges[0].split).filter(|&split| exchanges.iter().all(|each| each.split == split))?;
        let mut open: Vec<(Value, usize)> =
            gathers.iter().zip(&exchanges).map(|(&at, exchange)| (flow.op(at).result(), exchange.dim)).collect();
        let (dims, ops, ends) = Default::default();
        let mut keyed = Self { split, gathers, dims, ops, ends };
        while let Some((value, dim)) = open.pop() {
            if flow.is_returned(value) || keyed.ops.len() > MOST_OPERATIONS {
                return None;
            }
            keyed.dims.insert(value, dim);
            for &reader in flow.readers(value) {
                keyed.enter(flow, reader, (value, dim), &mut open)?;
            }
        }
        Some(keyed)
    }

    /// Adds an operation that reads a value with the dim, and its result to `open` if that has the dim too.
    fn enter(
        &mut self,
        flow: &Flow,
        at: usize,
        (value, dim): (Value, usize),
        open: &mut Vec<(Value, usize)>,
    ) -> Option<()> {
        let op = flow.op(at);
        if op.def == Collective::ReduceScatter.def() {
            Exchange::of(op).filter(|exchange| exchange.split == self.split && exchange.dim == dim)?;
            self.ends.insert(at);
            return Some(());
        }
        if !self.ops.contains_key(&at) {
            let nest = flow.describe(at)?;
            let operand = op.operands.iter().position(|&operand| operand == value)?;
            let &[factor] = &nest.operands[operand][dim].factors()[..] else { return None };
            let along = |access: &[Index]| {
                let mut dims = (0..access.len()).filter(|&dim| access[dim].factors().contains(&factor));
                let first = dims.next();
                (first.is_none_or(|dim| access[dim] == Index::factor(factor)) && dims.next().is_none()).then_some(first)
            };
            match (along(&nest.result)?, nest.factors[factor].kind, nest.combine) {
                (Some(dim), FactorKind::Parallel, Combine::Assign | Combine::Fold(_)) if can_shorten(op) => {
                    open.push((op.result(), dim));
                }
                (None, FactorKind::Reduced, Combine::Fold(Reducer::Sum | Reducer::Max)) => _ = self.ends.insert(at),
                _ => return None,
            }
            self.ops.insert(at, nest.operands.iter().map(|access| along(access)).collect::<Option<_>>()?);
        }
        op.operands
            .iter()
            .zip(&self.ops[&at])
            .all(|(&operand, &own)| operand != value || own == Some(dim))
            .then_some(())
    }

    /// The gathers, and the operations with the dim in their results, that an operation's operands come from.
    pub fn cone(&self, flow: &Flow, ends: &[usize]) -> BTreeSet<usize> {
        let (mut open, mut cone) = (ends.to_vec(), BTreeSet::new());
        while let Some(at) = open.pop() {
            let operands = flow.op(at).operands.iter().filter(|operand| self.dims.contains_key(operand));
            open.extend(operands.filter_map(|&operand| flow.producer(operand)).filter(|&at| cone.insert(at)));
        }
        cone
    }
}

/// Whether an operation takes a shorter dim with no change but to an attribute `shape`.
fn can_shorten(op: &Op) -> bool {
    use tensor::{BROADCAST, CONCAT, EINSUM, MATMUL, PAD, RESHAPE, SLICE, SUM, TRANSPOSE};
    let others = [&BROADCAST, &CONCAT, &EINSUM, &MATMUL, &PAD, &RESHAPE, &SLICE, &SUM, &TRANSPOSE];
    tensor::is_elementwise(op.def) || others.contains(&op.def)
}
