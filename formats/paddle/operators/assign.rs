//! Writes to slices, and at positions that are data.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{Bool, I64};
use irc_dialects::ir::{Reducer, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};

use super::arrange::{broadcast_together, slicing};
use super::create::listed;
use super::index::{axis, index_list};
use super::{Emitter, Node, Table};

pub(super) const TABLE: Table = &[
    ("scatter", scatter),
    ("scatter_nd_add", |b, n| b.scatter_nd(n.x()?, n.input(1)?, n.input(2)?, Some(Reducer::Sum))),
    ("index_add", |b, n| {
        b.scatter(&tensor::SCATTER, [n.x()?, n.input(1)?, n.input(2)?], axis(b, n)?, Some(Reducer::Sum))
    }),
    ("put_along_axis", put_along_axis),
    ("index_put", index_put),
    ("set_value", |b, n| {
        let values = listed(b, &n.sizes("shape")?, &n.values("values", n.element()?)?, n)?;
        set_slice(b, n, values, 1)
    }),
    ("set_value_with_tensor", |b, n| set_slice(b, n, n.input(1)?, 2)),
];

/// Without `overwrite`, the rows that are named are cleared and then added to.
fn scatter(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, indices, updates) = (n.x()?, index_list(b, n)?, n.input(2)?);
    if n.flag("overwrite")? {
        return b.scatter(&tensor::SCATTER, [x, indices, updates], 0, None);
    }
    let zeros = b.full_like(updates, 0)?;
    let cleared = b.scatter(&tensor::SCATTER, [x, indices, zeros], 0, None)?;
    b.scatter(&tensor::SCATTER, [cleared, indices, updates], 0, Some(Reducer::Sum))
}

fn put_along_axis(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    use Reducer::{Avg, Max, Min, Prod, Sum};
    let folds = [("add", Sum), ("mul", Prod), ("multiply", Prod), ("mean", Avg), ("amax", Max), ("amin", Min)];
    let reducer = if n.text("reduce")? == "assign" { None } else { Some(n.choice("reduce", &folds)?) };
    let (x, indices, mut updates, axis) = (n.x()?, n.input(1)?, n.input(2)?, axis(b, n)?);
    // Updates beyond the shape of the indices are left out.
    for (at, size) in b.shape(indices).into_iter().enumerate().take(b.rank(updates)) {
        updates = if b.size(updates, at) == size { updates } else { b.slice(updates, at, 0, size)? };
    }
    let put = |b: &mut Emitter, x, updates, reducer| b.scatter_elements([x, indices, updates], axis, reducer);
    let (Some(fold), false) = (reducer, n.flag("include_self")?) else { return put(b, x, updates, reducer) };
    let fold_or_sum = if fold == Avg { Sum } else { fold };
    let neutral = b.full_like(updates, fold_or_sum.identity(n.element()?))?;
    let folded = put(b, x, neutral, None).and_then(|cleared| put(b, cleared, updates, Some(fold_or_sum)))?;
    if fold != Avg {
        return Ok(folded);
    }
    let (zeros, ones) = (b.full_like(x, 0)?, b.full_like(updates, 1)?);
    let counts = put(b, zeros, ones, Some(Sum)).and_then(|counts| b.maximum(counts, 1))?;
    b.div(folded, counts)
}

/// The values for a part of this shape. NumPy lets them have more dims, if the leading ones are 1.
fn fitted(b: &mut Emitter, n: &Node<'_>, values: Value, shape: &[Dim]) -> Result<Value> {
    let surplus = b.rank(values).saturating_sub(shape.len());
    let values = b.regroup(values, 0..surplus, &[]).and_then(|values| b.cast(values, n.element()?))?;
    b.broadcast(values, shape)
}

/// `x[i, j, ...] = values`, or `+=`. A mask stands for the positions where it is true.
fn index_put(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, indices, values, accumulates) = (n.x()?, n.inputs(1)?, n.input(2)?, n.flag("accumulate")?);
    let shape = b.shape(x);
    if let [mask] = indices[..]
        && b.element(mask) == Bool
        && let Some((masked, rest)) = shape.split_at_checked(b.rank(mask))
        && b.shape(values).iter().rev().skip(rest.len()).all(|size| *size == Dim::ONE)
    {
        // All that are chosen get the same values, so their count is not needed.
        let mask = b.reshape(mask, masked).and_then(|mask| b.along(mask, 0, shape.len()))?;
        let values = fitted(b, n, values, rest)?;
        let values = if accumulates { b.add(x, values)? } else { values };
        return b.select(mask, values, x);
    }
    let mut positions = Vec::new();
    for index in indices {
        if b.element(index) == Bool {
            let chosen = b.nonzero(index)?;
            for axis in 0..b.rank(index) {
                positions.push(b.pick(chosen, 0, axis)?);
            }
        } else {
            positions.push(b.cast(index, I64)?);
        }
    }
    ensure!(
        (1..=shape.len()).contains(&positions.len()),
        Invalid,
        "{} indices do not fit {}",
        positions.len(),
        b.ty(x)
    );
    let positions = broadcast_together(b, &positions)?;
    let values = fitted(b, n, values, &[&b.shape(positions[0])[..], &shape[positions.len()..]].concat())?;
    let tuples = b.emit_one(&tensor::STACK, &positions, attrs![axis = -1])?;
    b.scatter_nd(x, tuples, values, accumulates.then_some(Reducer::Sum))
}

/// `x[starts:ends:steps] = values`, as a scatter to the positions that the same slice takes of a numbering.
///
/// Paddle saves a computed index `i` as the slice `i:i + 1`. For -1 that is empty, and nothing is written.
fn set_slice(b: &mut Emitter, n: &Node<'_>, values: Value, first_bound: usize) -> Result<Value> {
    let (shape, dropped) = (b.shape(n.x()?), n.axes("decrease_axes", b.rank(n.x()?))?);
    let (numbers, is_whole) = (b.numbered(&shape)?, n.ints("axes")?.is_empty());
    let positions = if is_whole {
        numbers
    } else {
        slicing(b, n, first_bound).and_then(|attrs| b.emit_one(&tensor::SLICE, &[numbers], attrs))?
    };
    let (slice, kept) = (b.shape(positions), |axis: &usize| !dropped.contains(axis));
    let mut part: Vec<Dim> = (0..slice.len()).filter(kept).map(|axis| slice[axis]).collect();
    // Each `None` in the index adds a dim before the axis that it names.
    for axis in n.ints("none_axes")?.into_iter().rev() {
        part.insert((0..slice.len()).filter(|at| kept(at) && (*at as i64) < axis).count(), Dim::ONE);
    }
    let undropped: Vec<Dim> = (0..slice.len()).map(|axis| if kept(&axis) { slice[axis] } else { Dim::ONE }).collect();
    let values = fitted(b, n, values, &part).and_then(|values| b.reshape(values, &undropped))?;
    if is_whole {
        return Ok(values);
    }
    let (values, flat) = (b.broadcast(values, &slice)?, b.flatten(n.x()?)?);
    let written = b.scatter(&tensor::SCATTER, [flat, positions, values], 0, None)?;
    b.reshape(written, &shape)
}
