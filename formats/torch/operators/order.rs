//! Sorting and searching. Every sort is stable.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure};

use super::{Emitter, Node, Table};
use crate::torch::promotion::common_element;

pub(super) const TABLE: Table = &[
    ("median", |b, n| flat_median(b, n, false)),
    ("nanmedian", |b, n| flat_median(b, n, true)),
    ("searchsorted", |b, n| search(b, n, [0, 1])),
    ("bucketize", |b, n| search(b, n, [1, 0])),
];

pub(super) const SEVERAL: Table<Vec<Value>> = &[
    ("sort sort.stable", |b, n| sorted(b, n, n.flag("descending")?)),
    ("topk", |b, n| sorted(b, n, n.flag("largest")?)),
    ("kthvalue", |b, n| {
        let ((x, axis), count) = (n.line(b)?, n.dim("k")?);
        let order = b.argsort(x, axis, false, count)?;
        b.narrow(order, axis, count - 1, Dim::ONE).and_then(|last| with_elements(b, x, last, axis))
    }),
    ("median.dim", |b, n| n.line(b).and_then(|(x, axis)| median(b, x, axis, false))),
    ("nanmedian.dim", |b, n| n.line(b).and_then(|(x, axis)| median(b, x, axis, true))),
];

fn with_elements(b: &mut Emitter, x: Value, positions: Value, axis: usize) -> Result<Vec<Value>> {
    Ok(vec![b.gather_elements(x, positions, axis)?, positions])
}

fn sorted(b: &mut Emitter, n: &Node<'_>, descending: bool) -> Result<Vec<Value>> {
    let (x, axis) = n.line(b)?;
    let count = n.shape()?.get(axis).copied().unwrap_or(Dim::ONE);
    b.argsort(x, axis, descending, count).and_then(|order| with_elements(b, x, order, axis))
}

/// The lower of the two middle elements. Unless it is skipped, the first NaN is its line's median.
fn median(b: &mut Emitter, x: Value, axis: usize, skips_nan: bool) -> Result<Vec<Value>> {
    let length = b.size(x, axis);
    ensure!(length != Dim::ZERO, Unsupported, "irc lacks it for no elements");
    let order = b.argsort(x, axis, false, length)?;
    let numbers = b.equal(x, x).and_then(|is_number| b.cast(is_number, I64))?;
    let count = b.sum(numbers, &[axis], true)?;
    let is_spoilt = b.less(count, if skips_nan { Dim::ONE } else { length })?;
    let middle = b.sub(count, 1).and_then(|last| b.div(last, 2))?;
    let place = b.select(is_spoilt, count, middle)?;
    b.gather_elements(order, place, axis).and_then(|position| with_elements(b, x, position, axis))
}

fn flat_median(b: &mut Emitter, n: &Node<'_>, skips_nan: bool) -> Result<Value> {
    let line = b.flatten(n.x()?)?;
    Ok(median(b, line, 0, skips_nan)?[0])
}

fn search(b: &mut Emitter, n: &Node<'_>, [lines, values]: [usize; 2]) -> Result<Value> {
    let element = common_element(b, n)?;
    let (mut lines, values) = (n.operand(b, lines, element)?, n.operand(b, values, element)?);
    if let Some(order) = n.optional("sorter") {
        let last = b.rank_from(lines, 1)? - 1;
        lines = b.gather_elements(lines, order, last)?;
    }
    b.count_below(lines, values, n.flag("right")? || n.text("side") == "right")
}
