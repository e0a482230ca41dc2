//! Sorting, searching, and finding or counting equal elements.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{I32, I64};
use irc_dialects::ir::{Reducer, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};

use super::{Emitter, Node, Table};
use crate::lowering::{position, span};

pub(super) const TABLE: Table = &[
    ("argsort", |b, n| sorted(b, n, n.flag("descending")?, None)),
    ("topk", |b, n| n.dim(b, 1).and_then(|count| sorted(b, n, n.flag("largest")?, Some(count)))),
    ("kthvalue", kth_value),
    ("mode", mode),
    ("median", |b, n| median(b, n, false)),
    ("nanmedian", |b, n| median(b, n, true)),
    ("searchsorted", |b, n| {
        let places = b.count_below(n.x()?, n.input(1)?, n.flag("right")?)?;
        b.cast(places, n.element()?)
    }),
    ("unique", unique),
    ("unique_consecutive", unique_consecutive),
    ("bincount", bincount),
];

/// The first `count` elements in order, and then their positions.
fn sorted(b: &mut Emitter, n: &mut Node<'_>, descending: bool, count: Option<Dim>) -> Result<Value> {
    let (x, axis) = (n.x()?, n.axis_of(b, "axis", n.x()?)?);
    let count = count.unwrap_or(b.size(x, axis));
    let order = b.argsort(x, axis, descending, count)?;
    n.give(&[order]);
    b.gather_elements(x, order, axis)
}

/// The element at one position of each line along an axis, and then that position.
fn chosen(b: &mut Emitter, n: &mut Node<'_>, positions: Value, axis: usize) -> Result<Value> {
    let (elements, kept) = (b.gather_elements(n.x()?, positions, axis)?, vec![Dim::ONE; n.flag("keepdim")?.into()]);
    n.give(&[b.regroup(positions, axis..axis + 1, &kept)?]);
    b.regroup(elements, axis..axis + 1, &kept)
}

fn kth_value(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (axis, count) = (n.axis_of(b, "axis", n.x()?)?, Dim::from(n.count("k")?));
    let order = b.argsort(n.x()?, axis, false, count)?;
    let last = b.narrow(order, axis, count - 1, Dim::ONE)?;
    chosen(b, n, last, axis)
}

/// The least of the commonest elements, at its last position.
fn mode(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (axis, last) = (n.axis_of(b, "axis", n.x()?)?, b.rank_from(n.x()?, 1)? - 1);
    let lines = b.move_axis(n.x()?, axis, last)?;
    let length = b.size(lines, last);
    let order = b.argsort(lines, last, false, length)?;
    let sorted = b.gather_elements(lines, order, last)?;
    let (places, starts) = (b.iota(&[length], 0, I64)?, b.count_below(sorted, sorted, false)?);
    let repeats = b.sub(places, starts)?;
    let end = b.emit_one(&tensor::ARGMAX, &[repeats], attrs![axis = last, keepdims = true])?;
    let positions = b.gather_elements(order, end, last).and_then(|positions| b.move_axis(positions, last, axis))?;
    chosen(b, n, positions, axis)
}

/// The medians, and with the mode `min` their positions. Unless it is skipped, a NaN is its line's median.
fn median(b: &mut Emitter, n: &mut Node<'_>, skips_nan: bool) -> Result<Value> {
    let (x, shape) = (b.cast(n.x()?, n.element()?)?, b.shape(n.x()?));
    let axes = if n.ints("axis")?.is_empty() { span(0..shape.len()) } else { n.axes("axis", shape.len())? };
    let others: Vec<usize> = (0..shape.len()).filter(|axis| !axes.contains(axis)).collect();
    let last = others.len();
    let lines = b.transpose(x, &[&others[..], &axes].concat()).and_then(|x| b.merge(x, last..shape.len()))?;
    let length = b.size(lines, last);
    let order = b.argsort(lines, last, false, length)?;
    let numbers = b.equal(lines, lines).and_then(|is_number| b.cast(is_number, I64))?;
    let count = b.sum(numbers, &[last], true)?;
    // NaNs are sorted last, so the first comes after the numbers.
    let is_spoilt = b.less(count, if skips_nan { Dim::ONE } else { length })?;
    let mut middle = |offset: i64| {
        let place = b.add(count, offset).and_then(|doubled| b.div(doubled, 2))?;
        b.select(is_spoilt, count, place).and_then(|place| b.gather_elements(order, place, last))
    };
    let (lower, upper) = (middle(-1)?, middle(0)?);
    let mut shape = shape;
    axes.iter().for_each(|&axis| shape[axis] = Dim::ONE);
    let shape = if n.flag("keepdim")? { shape } else { others.iter().map(|&axis| shape[axis]).collect() };
    let mut medians = b.gather_elements(lines, lower, last)?;
    if n.choice("mode", &[("avg", true), ("min", false)])? {
        let above = b.gather_elements(lines, upper, last)?;
        medians =
            b.all_wide([medians, above], |b, [below, above]| b.add(below, above).and_then(|sum| b.div(sum, 2)))?;
    } else {
        n.give(&[b.reshape(lower, &shape)?]);
    }
    b.reshape(medians, &shape)
}

/// The operand and the axis along which its slices are compared. Without an axis, they are its elements.
fn slices(b: &mut Emitter, n: &Node<'_>) -> Result<(Value, usize)> {
    let (x, axes) = (n.x()?, n.ints("axis")?);
    ensure!(axes.len() <= 1, Invalid, "it takes one axis at most");
    match axes.first() {
        Some(&axis) => Ok((x, position(axis, b.rank(x))?)),
        None => Ok((b.flatten(x)?, 0)),
    }
}

fn give_positions(b: &mut Emitter, n: &mut Node<'_>, results: &[Value]) -> Result<()> {
    let element = n.choice("dtype", &[("int64", I64), ("int32", I32)])?;
    for &result in results {
        n.give(&[b.cast(result, element)?]);
    }
    Ok(())
}

fn unique(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, axis) = slices(b, n)?;
    let [distinct, positions @ ..] = b.unique_slices(x, axis, n.flag("is_sorted")?)?;
    give_positions(b, n, &positions)?;
    Ok(distinct)
}

/// The first slice of each run of equal ones, then the run of each slice, and the length of each run.
fn unique_consecutive(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, axis) = slices(b, n)?;
    let (length, is_new) = (b.size(x, axis), b.starts_run(x, axis)?);
    let starts = b.true_positions(is_new)?;
    let ends = b.pad_axis(starts, 0, -Dim::ONE, Dim::ONE, length)?;
    let seen = b.cast(is_new, I64).and_then(|ones| b.cumsum(ones, 0))?;
    let results = [b.sub(seen, 1)?, b.sub(ends, starts)?];
    give_positions(b, n, &results)?;
    b.gather(x, starts, axis)
}

fn bincount(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (bins, element) = (b.cast(n.x()?, I64)?, n.element()?);
    let ([count], least) = (b.exactly(bins)?, n.dim(b, 2)?);
    let needed =
        b.max(bins, &[0], false).and_then(|last| b.add(last, 1)).and_then(|needed| b.maximum(needed, least))?;
    let zeros = b.run_time_size(needed).and_then(|size| b.full(&[size], 0, element))?;
    let weights = match n.optional(1)? {
        Some(weights) => b.cast(weights, element)?,
        None => b.full(&[count], 1, element)?,
    };
    b.scatter(&tensor::SCATTER, [zeros, bins, weights], 0, Some(Reducer::Sum))
}
