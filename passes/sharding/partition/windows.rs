//! Operations that read through windows: slices, pads, rolls, joins and the sliding windows of convolutions.

use irc_dialects::dist::{Collective, Shift, Source, Transfer};
use irc_dialects::internal::*;
use irc_dialects::ir::{Builder, Expr, Function, Index, Op, Outside, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, tensor};

use super::Partitioner;
use super::local::LocalOp;

impl Partitioner<'_> {
    /// The share of an operation whose windows reach into other ranks' blocks.
    pub(super) fn shift(&mut self, mut local: LocalOp<'_>, transfer: Transfer) -> Result<Value> {
        let halos: Vec<usize> = transfer.halos.iter().map(|halo| halo.dim).collect();
        let reading = self.composed(&local, transfer);
        let moved = self.halos.get(&reading).copied().map_or_else(|| self.permute(local.op, &reading), Ok)?;
        if halos.is_empty() {
            self.shifted.insert(moved, reading);
            return Ok(moved);
        }
        self.halos.insert(reading, moved);
        local.blocks[0] = moved;
        local.apply_with_halos(&mut self.builder, &halos)
    }

    /// The share of an operation whose windows are added to other ranks' blocks too.
    pub(super) fn spill(&mut self, mut local: LocalOp<'_>, transfer: &Transfer) -> Result<Value> {
        let (b, start) = (&mut self.builder, local.blocks[0]);
        let covered = transfer.reversed().local_result(b.function().facts());
        local.blocks[0] = b.full(&covered.shape, 0, covered.element)?;
        let sums = local.apply_with_halos(b, &transfer.halos.iter().map(|halo| halo.dim).collect::<Vec<_>>())?;
        let arrived = self.collective(Collective::Permute, transfer, &[sums], &local.op.origin().value)?;
        self.explain_inner(arrived, local.op, "adds windows along a split dim, so the edges of the blocks travel");
        self.builder.add(start, arrived)
    }

    fn permute(&mut self, op: &Op, (transfer, blocks): &(Transfer, Values)) -> Result<Value> {
        let moved = self.collective(Collective::Permute, transfer, blocks, &op.origin().value)?;
        self.explain_inner(moved, op, "reads along a split dim, so the edges of the blocks travel");
        Ok(moved)
    }

    /// A transfer that reads past the shifts which only it uses, so that two shifts travel as one.
    fn composed(&self, local: &LocalOp<'_>, outer: Transfer) -> (Transfer, Values) {
        let (mut whole, mut blocks) = (Transfer { sources: Vec::new(), ..outer.clone() }, Values::new());
        for ((source, &block), operand) in outer.sources.iter().zip(&local.blocks).zip(&local.op.operands) {
            let has_one_user = self.flat.has_one_use(*operand);
            let joins = |(inner, _): &&(Transfer, Values)| {
                let plain = |source: &Source| source.shifts.iter().all(|shift| shift.step == Dim::ONE && !shift.wraps);
                let one_fill = inner.fill.zip(whole.fill).is_none_or(|(a, b)| a == b);
                has_one_user && inner.to == source.ty && one_fill && plain(source) && inner.sources.iter().all(plain)
            };
            match self.shifted.get(&block).filter(joins) {
                Some((inner, read)) => {
                    whole.fill = whole.fill.or(inner.fill);
                    whole.sources.extend(inner.sources.iter().map(|earlier| through(source, earlier)));
                    blocks.extend_from_slice(read);
                }
                None => {
                    whole.sources.push(source.clone());
                    blocks.push(block);
                }
            }
        }
        (whole, blocks)
    }
}

/// What `outer` reads of `inner`'s tensor, where its own is the result that `inner` goes into.
fn through(outer: &Source, inner: &Source) -> Source {
    let along = |source: &Source, dim: usize| {
        let still =
            Shift { dim, offset: Dim::ZERO, step: Dim::ONE, low: Dim::ZERO, high: source.ty.shape[dim], wraps: false };
        source.shift(dim).copied().unwrap_or(still)
    };
    let shifted = (0..inner.ty.rank()).filter(|&dim| outer.shift(dim).or(inner.shift(dim)).is_some());
    let shifts = shifted.map(|dim| (along(outer, dim), along(inner, dim))).map(|(a, b)| Shift {
        offset: a.offset + b.offset,
        low: b.low.max(a.low + b.offset),
        high: b.high.min(a.high + b.offset),
        ..b
    });
    Source { ty: inner.ty.clone(), shifts: shifts.collect() }
}

/// Removes the permutes that later ones read past.
pub fn drop_unread_permutes(function: &mut Function) {
    fn retain(ops: &mut Vec<Op>, is_read: &[bool]) {
        ops.retain(|op| op.def != Collective::Permute.def() || is_read[op.result().index()]);
        ops.iter_mut().flat_map(|op| op.regions_mut()).for_each(|region| retain(&mut region.ops, is_read));
    }
    let mut is_read = vec![false; function.values().len()];
    function.ops.iter().for_each(|op| op.for_each_use(|value| is_read[value.index()] = true));
    function.outputs().iter().for_each(|output| is_read[output.value.index()] = true);
    retain(&mut function.ops, &is_read);
}

/// The share of an operation that shifts its one operand, where every window stays within the rank's block.
pub fn within_block(b: &mut Builder, local: &LocalOp<'_>) -> Result<Value> {
    let fill = if let Expr::FirstPresent(fill) = local.nest.body { fill } else { 0.into() };
    let mut x = local.blocks[0];
    for (dim, index) in local.nest.operands[0].iter().enumerate() {
        let Index::Window(window) = index else { continue };
        let (mut offset, step, length) = (window.offset, window.steps[0].1, local.shape[dim]);
        if let Some(unit) = local.rule.units.iter().find(|unit| unit.dim == dim && local.strategy.splits(unit.factor)) {
            let held = local.strategy.block_length(local.rule, unit.factor, b.function().facts());
            offset = offset.floor_div(local.rule.factors[unit.factor].size) * held;
        }
        if window.outside == Outside::Wraps {
            x = b.emit_one(&tensor::ROTATE, &[x], attrs![shifts = [-offset], axes = [dim]])?;
            continue;
        }
        if step != Dim::ONE {
            let end = if step.is_non_negative() { i64::MAX } else { -i64::MAX };
            x = b.emit_one(
                &tensor::SLICE,
                &[x],
                attrs![axes = [dim], starts = [offset], ends = [end], steps = [step]],
            )?;
            offset = Dim::ZERO;
        }
        x = b.pad_axis(x, dim, -offset, offset + length - b.ty(x).shape[dim], fill)?;
    }
    Ok(x)
}
