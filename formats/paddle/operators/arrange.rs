//! Operations that move elements without computing.

use irc_dialects::internal::*;
use irc_dialects::ir::{Attrs, ElementType, Type, Value};
use irc_dialects::shape::{Constraint, Dim};
use irc_dialects::{Result, attrs, ensure, tensor};

use super::{Emitter, Node, Table};
use crate::lowering::{position, positions};

pub(super) const TABLE: Table = &[
    ("transpose", |b, n| b.emit_one(&tensor::TRANSPOSE, &[n.x()?], attrs![perm = n.ints("perm")?])),
    ("reshape", |b, n| n.dims(b, 1).and_then(|shape| reshape(b, n.x()?, shape))),
    ("view_shape", |b, n| reshape(b, n.x()?, n.sizes("dims")?)),
    ("flatten", flatten),
    ("squeeze", squeeze),
    ("unsqueeze", unsqueeze),
    ("expand", |b, n| n.dims(b, 1).and_then(|shape| expand(b, n.x()?, shape))),
    ("expand_as", |b, n| match n.optional(1)? {
        Some(model) => expand(b, n.x()?, b.shape(model).into_vec()),
        None => expand(b, n.x()?, n.sizes("target_shape")?),
    }),
    ("tile", |b, n| n.dims(b, 1).and_then(|repeats| b.emit_one(&tensor::TILE, &[n.x()?], attrs![repeats = repeats]))),
    ("repeat_interleave", repeat_interleave),
    ("concat", concat),
    ("stack", |b, n| b.emit_one(&tensor::STACK, &n.inputs(0)?, attrs![axis = n.int("axis")?])),
    ("slice", slice),
    ("crop", crop),
    ("strided_slice", |b, n| slicing(b, n, 1).and_then(|attrs| b.emit_one(&tensor::SLICE, &[n.x()?], attrs))),
    ("flip", |b, n| n.axes("axis", b.rank(n.x()?))?.into_iter().try_fold(n.x()?, |x, axis| b.flip(x, axis))),
    ("roll", roll),
    ("triu", |b, n| b.emit_one(&tensor::TRIU, &[n.x()?], attrs![diagonal = n.int("diagonal")?])),
    ("tril", |b, n| b.emit_one(&tensor::TRIL, &[n.x()?], attrs![diagonal = n.int("diagonal")?])),
    ("pad", pad),
];

pub(super) const LISTS: Table<Vec<Value>> = &[
    ("split", split),
    ("split_with_num", |b, n| {
        let axis = n.axis(b, 1, b.rank(n.x()?))?;
        Ok(b.emit(&tensor::SPLIT, &[n.x()?], attrs![axis = axis, parts = n.int("num")?])?.into_vec())
    }),
    ("unbind", unstack),
    ("unstack", unstack),
    ("meshgrid", meshgrid),
    ("broadcast_tensors", |b, n| broadcast_together(b, &n.inputs(0)?)),
];

fn reshape(b: &mut Emitter, x: Value, mut shape: Vec<Dim>) -> Result<Value> {
    // In an empty tensor a 0 is a size; otherwise it copies one.
    if b.ty(x).count() != Dim::ZERO {
        for (axis, dim) in shape.iter_mut().enumerate().filter(|(_, dim)| **dim == Dim::ZERO) {
            *dim = b.size(x, position(axis as i64, b.rank(x))?);
        }
    }
    b.reshape(x, &shape)
}

fn flatten(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, rank) = (n.x()?, b.rank(n.x()?));
    if rank == 0 {
        return b.flatten(x);
    }
    let (first, last) = (position(n.int("start_axis")?, rank)?, position(n.int("stop_axis")?, rank)?);
    ensure!(first <= last, Invalid, "`start_axis` comes after `stop_axis`");
    b.merge(x, first..last + 1)
}

/// A named dim that is not 1 stays. A dynamic one is taken to be 1, as Paddle's own types take it.
fn squeeze(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, named) = (n.x()?, n.constants(b, 1)?);
    let named: Vec<usize> = named.iter().map(|&axis| position(axis, b.rank(x).max(1))).collect::<Result<_>>()?;
    let goes = |&axis: &usize| match b.facts().decide(&Constraint::equal(b.size(x, axis), 1)) {
        verdict if named.is_empty() => verdict == Some(true),
        verdict => named.contains(&axis) && verdict != Some(false),
    };
    let axes: Vec<usize> = (0..b.rank(x)).filter(goes).collect();
    without_axes(b, x, axes)
}

fn without_axes(b: &mut Emitter, x: Value, axes: Vec<usize>) -> Result<Value> {
    if axes.is_empty() { Ok(x) } else { b.emit_one(&tensor::SQUEEZE, &[x], attrs![axes = axes]) }
}

/// Each axis counts the dims that the ones before it have added.
fn unsqueeze(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let mut shape = b.shape(n.x()?);
    for axis in n.constants(b, 1)? {
        shape.insert(position(axis, shape.len() + 1)?, Dim::ONE);
    }
    b.reshape(n.x()?, &shape)
}

fn expand(b: &mut Emitter, x: Value, mut shape: Vec<Dim>) -> Result<Value> {
    for (dim, own) in shape.iter_mut().rev().zip(b.shape(x).into_iter().rev()) {
        if *dim == Dim::from(-1) {
            *dim = own;
        }
    }
    b.broadcast(x, &shape)
}

fn repeat_interleave(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let axis = position(n.int("axis")?, b.rank(n.x()?))?;
    b.repeat_each(n.x()?, axis, n.int("repeats")?.into())
}

fn concat(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let pieces = n.inputs(0)?;
    let axis = n.axis(b, 1, pieces.first().map_or(0, |&piece| b.rank(piece)))?;
    // Merging the inputs' symbols now keeps them out of the broadcasts of later layers.
    for pair in pieces.windows(2) {
        let dims = b.shape(pair[0]).into_iter().zip(b.shape(pair[1])).enumerate();
        for (_, (first, second)) in dims.filter(|&(at, _)| at != axis) {
            b.require(Constraint::equal(first, second))?;
        }
    }
    b.concat(&pieces, axis)
}

/// The attributes of a `slice` whose starts, ends and perhaps steps are the operands from `first` on.
pub(super) fn slicing(b: &mut Emitter, n: &Node<'_>, first: usize) -> Result<Attrs> {
    // Paddle writes an open end as the limit of a 32-bit integer.
    let open = |dim: Dim| match dim.as_constant() {
        Some(far) if far.unsigned_abs() >= i32::MAX as u64 => (far.signum() * i64::MAX).into(),
        _ => dim,
    };
    let mut bounds = |at| -> Result<Vec<Dim>> { Ok(n.offsets(b, at)?.into_iter().map(open).collect()) };
    let attrs = attrs![axes = n.ints("axes")?, starts = bounds(first)?, ends = bounds(first + 1)?];
    Ok(if n.has(first + 2) { attrs.with("steps", n.constants(b, first + 2)?) } else { attrs })
}

fn slice(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (mut x, rank) = (n.x()?, b.rank(n.x()?));
    let (axes, dropped) = (n.axes("axes", rank)?, n.axes("decrease_axis", rank)?);
    let starts = n.inputs(1)?.into_iter().map(|start| b.flatten(start)).collect::<Result<Vec<_>>>()?;
    let starts = b.concat(&starts, 0)?;
    if b.tensor(starts).is_some() || !axes.iter().all(|axis| dropped.contains(axis)) {
        let attrs = slicing(b, n, 1)?;
        let mut ends = attrs.dims_of_length("ends", axes.len(), None)?;
        for ((end, start), axis) in ends.iter_mut().zip(attrs.dims("starts")?).zip(&axes) {
            // The element at -1 ends at 0, which here means the end of the dim.
            if dropped.contains(axis) {
                *end = start + 1 + b.size(x, *axis) * (start.negative_flag() - (start + 1).negative_flag());
            }
        }
        let sliced = b.emit_one(&tensor::SLICE, &[x], attrs.with("ends", &ends[..]))?;
        return without_axes(b, sliced, dropped);
    }
    // Plain indexing by computed positions needs no symbols.
    let mut order: Vec<(usize, usize)> = axes.into_iter().zip(0..).collect();
    order.sort_unstable();
    for (axis, entry) in order.into_iter().rev() {
        let index = b.pick(starts, 0, entry)?;
        x = b.gather(x, index, axis)?;
    }
    Ok(x)
}

/// A size of -1 takes the rest of the dim.
fn crop(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (mut x, sizes, starts) = (n.x()?, n.dims(b, 1)?, n.dims(b, 2)?);
    ensure!(sizes.len() == b.rank(x) && starts.len() == b.rank(x), Invalid, "it takes a size and a start for each dim");
    for (axis, (size, start)) in sizes.into_iter().zip(starts).enumerate() {
        let end = if size == Dim::from(-1) { b.size(x, axis) } else { start + size };
        x = b.slice(x, axis, start, end)?;
    }
    Ok(x)
}

fn roll(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (attrs, axes) = (attrs![shifts = n.offsets(b, 1)?], n.ints("axis")?);
    b.emit_one(&tensor::ROLL, &[n.x()?], if axes.is_empty() { attrs } else { attrs.with("axes", axes) })
}

fn pad(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, amounts) = (n.x()?, n.sizes("paddings")?);
    ensure!(amounts.len() == 2 * b.rank(x), Invalid, "`paddings` must have two entries for each dim");
    let (low, high): (Vec<Dim>, Vec<Dim>) = amounts.chunks(2).map(|pair| (pair[0], pair[1])).unzip();
    let value = n.scalar(b, 1, b.element(x))?;
    b.pad(x, &low, &high, value)
}

fn split(b: &mut Emitter, n: &mut Node<'_>) -> Result<Vec<Value>> {
    let (x, mut sizes) = (n.x()?, n.dims(b, 1)?);
    let axis = n.axis(b, 2, b.rank(x))?;
    if let Some(open) = sizes.iter().position(|size| *size == Dim::from(-1)) {
        sizes[open] = b.size(x, axis) - 1 - sizes.iter().copied().sum::<Dim>();
    }
    Ok(b.emit(&tensor::SPLIT, &[x], attrs![axis = axis, sizes = sizes])?.into_vec())
}

fn unstack(b: &mut Emitter, n: &mut Node<'_>) -> Result<Vec<Value>> {
    let (x, count) = (n.x()?, n.op.result()?.ty["D"].as_array().map_or(0, Vec::len));
    let axes = positions(&[n.int("axis")?], b.rank(x))?;
    let layers = b.emit(&tensor::SPLIT, &[x], attrs![axis = axes[0], sizes = vec![1; count]])?;
    layers.into_iter().map(|layer| without_axes(b, layer, axes.clone())).collect()
}

fn meshgrid(b: &mut Emitter, n: &mut Node<'_>) -> Result<Vec<Value>> {
    let lines = n.inputs(0)?.into_iter().map(|line| b.flatten(line)).collect::<Result<Vec<_>>>()?;
    ensure!(lines.len() <= Type::MAX_RANK, Unsupported, "{} dims; the limit is {}", lines.len(), Type::MAX_RANK);
    let shape: Vec<Dim> = lines.iter().map(|&line| b.size(line, 0)).collect();
    let spread = |(axis, line)| b.along(line, axis, shape.len()).and_then(|line| b.broadcast(line, &shape));
    lines.into_iter().enumerate().map(spread).collect()
}

pub(super) fn broadcast_together(b: &mut Emitter, values: &[Value]) -> Result<Vec<Value>> {
    // Only the type of this is read.
    let mut common = b.full(&[], 0, ElementType::Bool)?;
    for &value in values {
        common = b.select(common, value, value).and_then(|spread| b.cast(spread, ElementType::Bool))?;
    }
    let shape = b.shape(common);
    values.iter().map(|&value| b.broadcast(value, &shape)).collect()
}
