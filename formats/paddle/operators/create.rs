//! Constants, ranges and shapes.

use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::ElementType::{self, Bool, F64, I64};
use irc_dialects::ir::{OpDef, Operand, Scalar, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};

use super::{Emitter, Node, Table};
use crate::import::in_memory;
use crate::lowering::{position, span};

pub(super) const TABLE: Table = &[
    ("full", |b, n| filled(b, &n.sizes("shape")?, n.value("value", n.element()?)?.into(), n)),
    ("full_int_array", |b, n| b.constant(&[n.ints("value")?.len().into()], &n.values("value", I64)?, n.element()?)),
    ("full_like", |b, n| n.number(b, 1, n.element()?).and_then(|value| filled(b, &b.shape(n.x()?), value, n))),
    ("full_with_tensor", |b, n| {
        let (value, shape) = (n.number(b, 0, n.element()?)?, n.dims(b, 1)?);
        filled(b, &shape, value, n)
    }),
    ("full_batch_size_like", full_batch_size_like),
    ("empty", |b, n| n.dims(b, 0).and_then(|shape| filled(b, &shape, 0.into(), n))),
    ("empty_like", |b, n| filled(b, &b.shape(n.x()?), 0.into(), n)),
    ("assign_value", |b, n| listed(b, &n.sizes("shape")?, &n.values("values", n.element()?)?, n)),
    ("shape", shape),
    ("shape64", shape),
    ("numel", |b, n| b.scalar(b.ty(n.x()?).count(), I64)),
    ("is_empty", |b, n| b.scalar(b.ty(n.x()?).count(), I64).and_then(|count| b.equal(count, 0))),
    ("arange", arange),
    ("linspace", |b, n| evenly_spaced(b, n).and_then(|points| b.cast(points, n.element()?))),
    ("logspace", |b, n| {
        let (exponents, base) = (evenly_spaced(b, n)?, as_value(b, n, 3)?);
        b.pow(base, exponents).and_then(|powers| b.cast(powers, n.element()?))
    }),
    ("eye", eye),
    ("tril_indices", |b, n| triangle(b, n, &tensor::TRIL, ["rows", "cols"])),
    ("triu_indices", |b, n| triangle(b, n, &tensor::TRIU, ["row", "col"])),
    ("sequence_mask", sequence_mask),
];

fn filled(b: &mut Emitter, shape: &[Dim], value: Operand, n: &Node<'_>) -> Result<Value> {
    match value {
        Operand::Number(number) if shape.is_empty() => b.scalar(number, n.element()?),
        Operand::Number(number) => b.full(shape, number, n.element()?),
        Operand::Value(value) => b.broadcast(value, shape),
    }
}

pub(super) fn listed(b: &mut Emitter, shape: &[Dim], values: &[Scalar], n: &Node<'_>) -> Result<Value> {
    let (element, sizes) = (n.element()?, [values.len()]);
    let data = match element.is_float() {
        true => Tensor::from_f64(element, &sizes, values.iter().filter_map(|value| value.as_f64()))?,
        false => {
            Tensor::from_i64(element, &sizes, values.iter().filter_map(|&value| whole(value.into())?.as_constant()))?
        }
    };
    let name = format!("{}.values", b.origin().value);
    let table = b.fixed(&name, in_memory(data))?;
    b.reshape(table, shape)
}

fn full_batch_size_like(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, mut shape) = (n.x()?, n.sizes("shape")?);
    let (from, to) = (position(n.int("input_dim_idx")?, b.rank(x))?, position(n.int("output_dim_idx")?, shape.len())?);
    shape[to] = b.size(x, from);
    filled(b, &shape, n.value("value", n.element()?)?.into(), n)
}

fn shape(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let sizes = b.sizes(&b.shape(n.x()?))?;
    b.cast(sizes, n.element()?)
}

fn whole(number: Operand) -> Option<Dim> {
    match number {
        Operand::Number(Scalar::Int(dim)) => Some(dim),
        Operand::Number(Scalar::Float(value)) if value.fract() == 0.0 && value.abs() < 9e15 => {
            Some((value as i64).into())
        }
        _ => None,
    }
}

fn as_value(b: &mut Emitter, n: &Node<'_>, at: usize) -> Result<Value> {
    let value = b.reshape(n.input(at)?, &[])?;
    b.cast(value, F64)
}

fn arange(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let element = n.element()?;
    let (start, end, step) = (n.number(b, 0, element)?, n.number(b, 1, element)?, n.number(b, 2, element)?);
    let count = match (whole(start), whole(end), whole(step).and_then(Dim::as_constant)) {
        (Some(start), Some(end), Some(step)) => {
            ensure!(step != 0, Invalid, "a step cannot be 0");
            (-(start - end).floor_div(step)).max(0)
        }
        _ => {
            let (start, end, step) = (as_value(b, n, 0)?, as_value(b, n, 1)?, as_value(b, n, 2)?);
            let (start, end, step) = (b.cast(start, element)?, b.cast(end, element)?, b.cast(step, element)?);
            let distance = b.sub(end, start)?;
            let wide = if element.is_float() { element } else { F64 };
            let (distance, step) = (b.cast(distance, wide)?, b.cast(step, wide)?);
            let count = b.div(distance, step).and_then(|steps| b.ceil(steps)).and_then(|count| b.maximum(count, 0))?;
            b.run_time_size(count)?
        }
    };
    let ramp = b.iota(&[count], 0, element)?;
    if let (Operand::Number(start), Operand::Number(step)) = (start, step) {
        return b.affine(ramp, step, start);
    }
    let offsets = b.mul(ramp, step)?;
    b.add(offsets, start)
}

fn evenly_spaced(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (start, end, count) = (as_value(b, n, 0)?, as_value(b, n, 1)?, n.dim(b, 2)?);
    let (ramp, distance) = (b.iota(&[count], 0, F64)?, b.sub(end, start)?);
    let offsets = b.mul(ramp, distance).and_then(|scaled| b.div(scaled, (count - 1).max(1)))?;
    b.add(offsets, start)
}

fn eye(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (rows, columns) = (n.dim(b, 0)?, n.dim(b, 1)?);
    identity(b, rows, if columns == Dim::from(-1) { rows } else { columns }, n.element()?)
}

pub(super) fn identity(b: &mut Emitter, rows: Dim, columns: Dim, element: ElementType) -> Result<Value> {
    let (rows, columns) = (b.ramp(rows, 0, 2, I64)?, b.ramp(columns, 1, 2, I64)?);
    let diagonal = b.equal(rows, columns)?;
    b.cast(diagonal, element)
}

/// The rows and then the columns of the elements in a triangle of a matrix.
fn triangle(b: &mut Emitter, n: &Node<'_>, def: &'static OpDef, [rows, columns]: [&str; 2]) -> Result<Value> {
    let ones = b.full(&[n.int(rows)?.into(), n.int(columns)?.into()], 1, Bool)?;
    let kept = b.emit_one(def, &[ones], attrs![diagonal = n.int("offset")?])?;
    b.nonzero(kept).and_then(|positions| b.cast(positions, n.element()?))
}

/// Whether each position is within each length. A width below 0 stands for the greatest length.
fn sequence_mask(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (lengths, rank, mut width) = (b.cast(n.x()?, I64)?, b.rank(n.x()?), n.dim(b, 1)?);
    if width.as_constant().is_some_and(|width| width < 0) {
        let longest = b.max(lengths, &span(0..rank), false).and_then(|longest| b.maximum(longest, 0))?;
        width = b.run_time_size(longest)?;
    }
    let (positions, lengths) = (b.iota(&[width], 0, I64)?, b.unsqueeze(lengths, &[rank])?);
    b.less(positions, lengths).and_then(|mask| b.cast(mask, n.element()?))
}
