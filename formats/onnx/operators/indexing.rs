//! Operators that read, write or find positions.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{Reducer, Value, Values};
use irc_dialects::{Result, attrs, ensure, tensor};
use smallvec::smallvec;

use super::{Emitter, Node, Operator, many, one};
use crate::lowering::{Border, position};

pub const OPERATORS: &[Operator] = &[
    one("Gather", 2, "axis", gather),
    one("GatherElements", 2, "axis", |b, n| {
        n.axis(b.rank(n.input(0)?), 0).and_then(|axis| b.gather_elements(n.input(0)?, n.input(1)?, axis))
    }),
    one("GatherND", 2, "batch_dims", gather_nd),
    one("Scatter", 3, "axis", scatter_elements),
    one("ScatterElements", 3, "axis reduction", scatter_elements),
    one("ScatterND", 3, "reduction", |b, n| b.scatter_nd(n.input(0)?, n.input(1)?, n.input(2)?, reducer(n)?)),
    one("TensorScatter", 3, "axis mode", tensor_scatter),
    one("OneHot", 3, "axis", one_hot),
    one("ReverseSequence", 2, "batch_axis time_axis", reverse_sequence),
    one("NonZero", 1, "", |b, n| b.nonzero(n.input(0)?)),
    one("Compress", 2, "axis", compress),
    many("TopK", 2, "axis k largest sorted", top_k),
    many("Unique", 1, "axis sorted", unique),
];

fn gather(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [x, indices] = n.first()?;
    let axis = n.axis(b.rank(x), 0)?;
    if axis == 0
        && let Some(rows) = n.scope.model.quantisation.gather_rows(b, x, indices)?
    {
        return Ok(rows);
    }
    match axis {
        0 if b.rank(x) == 2 && b.element(x).is_float() && b.rank(indices) > 0 => {
            b.emit_one(&tensor::EMBEDDING, &[indices, x], attrs![])
        }
        axis => b.gather(x, indices, axis),
    }
}

fn gather_nd(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let ([x, indices], batch) = (n.first()?, n.int("batch_dims", 0));
    ensure!((0..b.rank(x) as i64).contains(&batch), Invalid, "`batch_dims` cannot be {batch}");
    b.gather_nd(x, indices, batch as usize)
}

fn reducer(n: &Node<'_>) -> Result<Option<Reducer>> {
    use Reducer::{Avg, Max, Min, Prod, Sum};
    n.choice(
        "reduction",
        &[
            ("none", None),
            ("add", Some(Sum)),
            ("mul", Some(Prod)),
            ("max", Some(Max)),
            ("min", Some(Min)),
            ("mean", Some(Avg)),
        ],
    )
}

fn scatter_elements(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let axis = n.axis(b.rank(n.input(0)?), 0)?;
    b.scatter_elements(n.first()?, axis, reducer(n)?)
}

fn tensor_scatter(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [cache, update] = n.first()?;
    let (rank, shape) = (b.rank(update), b.shape(update));
    let axis = n.axis(rank, -2)?;
    ensure!(axis > 0 && rank == b.rank(cache), Invalid, "{} cannot be written along axis {axis}", b.ty(update));
    let mut positions = b.ramp(shape[axis], axis, rank, I64)?;
    if let Some(starts) = n.optional(2) {
        positions = b.along(starts, 0, rank).and_then(|starts| b.add(starts, positions))?;
    }
    if n.choice("mode", &[("linear", false), ("circular", true)])? {
        positions = b.bring_inside(positions, b.size(cache, axis), Border::Wrap)?;
    }
    let positions = b.broadcast(positions, &shape)?;
    b.scatter(&tensor::SCATTER_ELEMENTS, [cache, positions, update], axis, None)
}

fn one_hot(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [indices, depth, values] = n.first()?;
    let (axis, depth) = (n.axis(b.rank(indices) + 1, -1)?, b.reshape(depth, &[])?);
    let (mut indices, depth) = (b.cast(indices, I64)?, b.cast(depth, I64)?);
    let depth = n.sizes_of(b, depth)?[0];
    if n.opset >= 11 {
        let (is_negative, wrapped) = (b.less(indices, 0)?, b.add(indices, depth)?);
        indices = b.select(is_negative, wrapped, indices)?;
    }
    let (is_hot, values) = (b.one_hot(indices, depth, axis)?, b.reshape(values, &[2.into()])?);
    let (off, on) = (b.pick(values, 0, 0)?, b.pick(values, 0, 1)?);
    b.select(is_hot, on, off)
}

/// `x` with the first `lengths[i]` steps of each sample reversed.
fn reverse_prefixes(b: &mut Emitter, x: Value, lengths: Value, batch: usize, time: usize) -> Result<Value> {
    let (rank, shape, lengths) = (b.rank(x), b.shape(x), b.cast(lengths, I64)?);
    let (steps, lengths) = (b.ramp(shape[time], time, rank, I64)?, b.along(lengths, batch, rank)?);
    let (is_within, last) = (b.less(steps, lengths)?, b.sub(lengths, 1)?);
    let mirrored = b.sub(last, steps)?;
    let positions = b.select(is_within, mirrored, steps).and_then(|positions| b.broadcast(positions, &shape))?;
    b.gather_elements(x, positions, time)
}

fn reverse_sequence(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [x, lengths] = n.first()?;
    let (batch, time) = (position(n.int("batch_axis", 1), b.rank(x))?, position(n.int("time_axis", 0), b.rank(x))?);
    reverse_prefixes(b, x, lengths, batch, time)
}

/// The value and its axis, or without the attribute the flattened value and its only axis.
fn axis_or_flat(b: &mut Emitter, n: &Node<'_>) -> Result<(Value, usize)> {
    let x = n.input(0)?;
    Ok(if n.maybe_int("axis").is_some() { (x, n.axis(b.rank(x), 0)?) } else { (b.flatten(x)?, 0) })
}

fn compress(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let ((x, axis), kept) = (axis_or_flat(b, n)?, b.true_positions(n.input(1)?)?);
    b.gather(x, kept, axis)
}

fn top_k(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let (x, count) = (n.input(0)?, n.maybe_int("k").map_or_else(|| n.size(b, 1), |count| Ok(count.into()))?);
    let axis = n.axis(b.rank(x), -1)?;
    let positions = b.argsort(x, axis, n.flag("largest", true), count)?;
    Ok(smallvec![b.gather_elements(x, positions, axis)?, positions])
}

fn unique(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let (x, axis) = axis_or_flat(b, n)?;
    Ok(Values::from_slice(&b.unique_slices(x, axis, n.flag("sorted", true))?))
}
