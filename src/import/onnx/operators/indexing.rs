//! Operators that read, write or find positions.

use irc_dialects::ir::ElementType::{self, I64};
use irc_dialects::ir::{Reducer, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};
use smallvec::smallvec;

use super::{Emitter, Node, Operator, many, one};
use crate::import::lowering::{Border, position, span};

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
    match n.axis(b.rank(x), 0)? {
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
    b.scatter(&tensor::SCATTER_ELEMENTS, n.first()?, axis, reducer(n)?)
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
pub fn reverse_prefixes(b: &mut Emitter, x: Value, lengths: Value, batch: usize, time: usize) -> Result<Value> {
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

/// The positions at which a vector is true.
fn true_positions(b: &mut Emitter, flags: Value) -> Result<Value> {
    let [_] = b.exactly(flags)?;
    b.nonzero(flags).and_then(|positions| b.flatten(positions))
}

fn compress(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let ((x, axis), kept) = (axis_or_flat(b, n)?, true_positions(b, n.input(1)?)?);
    b.gather(x, kept, axis)
}

fn top_k(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let (x, count) = (n.input(0)?, n.maybe_int("k").map_or_else(|| n.size(b, 1), |count| Ok(count.into()))?);
    let axis = n.axis(b.rank(x), -1)?;
    let positions = b.argsort(x, axis, n.flag("largest", true), count)?;
    Ok(smallvec![b.gather_elements(x, positions, axis)?, positions])
}

fn sorting_order(b: &mut Emitter, vector: Value) -> Result<Value> {
    let size = b.size(vector, 0);
    b.argsort(vector, 0, false, size)
}

fn unique(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    /// Slices are sorted by one stable pass for each of their elements.
    const MAX_SLICE: i64 = 256;
    let (x, axis) = axis_or_flat(b, n)?;
    let (size, rank) = (b.size(x, axis), b.rank(x));
    let rows = b.move_axis(x, axis, 0).and_then(|rows| b.merge(rows, 1..rank))?;
    let width = b.size(rows, 1).as_constant().filter(|width| *width <= MAX_SLICE);
    ensure!(width.is_some(), Unsupported, "its slices must have a constant size of at most {MAX_SLICE} elements");
    let mut order = b.iota(&[size], 0, I64)?;
    for column in (0..width.unwrap_or(0)).rev() {
        let keys = b.pick(rows, 1, column).and_then(|keys| b.gather(keys, order, 0))?;
        order = sorting_order(b, keys).and_then(|step| b.gather(order, step, 0))?;
    }
    let sorted = b.gather(rows, order, 0)?;
    let previous = b.pad_axis(sorted, 0, Dim::ONE, -Dim::ONE, 0)?;
    let differs = b.not_equal(sorted, previous).and_then(|differs| b.max(differs, &span(1..2), false))?;
    let is_first = b.iota(&[size], 0, I64).and_then(|steps| b.equal(steps, 0))?;
    let is_new = b.or(is_first, differs)?;
    let mut firsts = true_positions(b, is_new).and_then(|starts| b.gather(order, starts, 0))?;
    let news = b.cast(is_new, I64)?;
    let groups = b.emit_one(&tensor::CUMSUM, &[news], attrs![axis = 0]).and_then(|count| b.sub(count, 1))?;
    let mut groups = sorting_order(b, order).and_then(|places| b.gather(groups, places, 0))?;
    if !n.flag("sorted", true) {
        let appearance = sorting_order(b, firsts)?;
        firsts = b.gather(firsts, appearance, 0)?;
        groups = sorting_order(b, appearance).and_then(|ranks| b.gather(ranks, groups, 0))?;
    }
    let (zeros, ones) = (b.full_like(firsts, 0)?, b.full(&[size], 1, ElementType::I64)?);
    let counts = b.scatter(&tensor::SCATTER, [zeros, groups, ones], 0, Some(Reducer::Sum))?;
    Ok(smallvec![b.gather(x, firsts, axis)?, firsts, groups, counts])
}
