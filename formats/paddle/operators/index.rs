//! Reads at positions that are data.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{Bool, I64};
use irc_dialects::ir::Value;
use irc_dialects::{Result, attrs, tensor};
use smallvec::smallvec;

use super::{Emitter, Node, Table};
use crate::lowering::position;

pub(super) const TABLE: Table = &[
    ("embedding", embedding),
    ("gather", |b, n| n.axis(b, 2, b.rank(n.x()?)).and_then(|axis| gather(b, n, axis))),
    ("index_select", |b, n| gather(b, n, axis(b, n)?)),
    ("gather_nd", |b, n| b.gather_nd(n.x()?, n.input(1)?, 0)),
    ("take_along_axis", |b, n| axis(b, n).and_then(|axis| b.gather_elements(n.x()?, n.input(1)?, axis))),
    ("index_sample", |b, n| b.gather_elements(n.x()?, n.input(1)?, 1)),
    ("one_hot", |b, n| {
        let depth = n.dim(b, 1)?;
        b.one_hot(n.x()?, depth, b.rank(n.x()?)).and_then(|hot| b.cast(hot, n.element()?))
    }),
    ("nonzero", |b, n| b.nonzero(n.x()?).and_then(|positions| b.transpose(positions, &[1, 0]))),
    ("masked_select", masked_select),
    ("multiplex", multiplex),
    ("repeat_interleave_with_tensor_index", repeat_each),
    ("shard_index", shard_index),
    ("gather_tree", gather_tree),
];

pub(super) fn axis(b: &Emitter, n: &Node<'_>) -> Result<usize> {
    position(n.int("axis")?, b.rank(n.x()?))
}

/// Indices of the shape `[n, 1]` count as `[n]`.
pub(super) fn index_list(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let indices = n.input(1)?;
    if b.rank(indices) == 2 { b.emit_one(&tensor::SQUEEZE, &[indices], attrs![axes = [1]]) } else { Ok(indices) }
}

fn gather(b: &mut Emitter, n: &Node<'_>, axis: usize) -> Result<Value> {
    let indices = index_list(b, n)?;
    b.gather(n.x()?, indices, axis)
}

fn embedding(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (ids, padding) = (n.x()?, n.int("padding_idx")?);
    let rows = b.emit_one(&tensor::EMBEDDING, &[ids, n.input(1)?], attrs![])?;
    if padding == -1 {
        return Ok(rows);
    }
    let is_padding = b.equal(ids, padding)?;
    let is_padding = b.along(is_padding, 0, b.rank(rows))?;
    b.select(is_padding, 0, rows)
}

fn masked_select(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let both = b.select(n.input(1)?, n.x()?, n.x()?)?;
    let shape = b.shape(both);
    let mask = b.cast(n.input(1)?, Bool).and_then(|mask| b.broadcast(mask, &shape))?;
    let (elements, mask) = (b.flatten(both)?, b.flatten(mask)?);
    let positions = b.true_positions(mask)?;
    b.gather(elements, positions, 0)
}

/// Each row comes from the operand that the index names for it.
fn multiplex(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (choices, chosen) = (b.stack(&n.inputs(0)?, 1)?, index_list(b, n)?);
    let tuples = b.cast(chosen, I64).and_then(|chosen| b.unsqueeze(chosen, &[1]))?;
    b.gather_nd(choices, tuples, 1)
}

/// Each position of an axis, as often as its own count says.
fn repeat_each(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, axis) = (n.x()?, axis(b, n)?);
    let size = b.size(x, axis);
    let counts = b.cast(n.input(1)?, I64).and_then(|counts| b.broadcast(counts, &[size]))?;
    let (ends, total) = (b.cumsum(counts, 0)?, b.sum(counts, &[0], false)?);
    let places = b.run_time_size(total).and_then(|total| b.iota(&[total], 0, I64))?;
    let sources = b.count_below(ends, places, true)?;
    b.gather(x, sources, axis)
}

/// The ids of one of several equal shards, counted from its start.
fn shard_index(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let size = (n.count("index_num")? - 1) / n.count("nshards")? + 1;
    let (shards, local) = (b.div(n.x()?, size)?, b.rem(n.x()?, size)?);
    let is_own = b.equal(shards, n.int("shard_id")?)?;
    b.select(is_own, local, n.int("ignore_value")?)
}

/// The tokens of a beam search's final beams, found by following their parents back through `[time, batch, beam]`.
fn gather_tree(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (tokens, parents) = (n.x()?, b.cast(n.input(1)?, I64)?);
    let [length, batch, width] = b.exactly(tokens)?;
    let finalists = b.iota(&[batch, width], 1, I64)?;
    let (_, stacked) = b.scan(length, &[finalists], |b, step, beams| {
        let time = b.sub(length - 1, step)?;
        let mut followed = |all| b.gather(all, time, 0).and_then(|now| b.gather_elements(now, beams[0], 1));
        Ok((smallvec![followed(parents)?], smallvec![followed(tokens)?]))
    })?;
    b.flip(stacked[0], 0)
}
