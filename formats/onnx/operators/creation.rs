//! Operators that make tensors from attributes, shapes and a few numbers.

use std::f64::consts::TAU;

use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Scalar, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, bail, ensure};

use super::{Emitter, Node, Operator, one};
use crate::import::in_memory;

pub const OPERATORS: &[Operator] = &[
    one("Constant", 0, "value value_float value_floats value_int value_ints", constant),
    one("ConstantOfShape", 1, "value", constant_of_shape),
    one("Shape", 1, "start end", shape),
    one("Size", 1, "", |b, n| n.input(0).map(|x| b.ty(x).count()).and_then(|count| b.scalar(count, ElementType::I64))),
    one("Range", 3, "stash_type", range),
    one("OptionalHasElement", 1, "", |b, n| b.scalar(i64::from(n.optional(0).is_some()), ElementType::Bool)),
    one("OptionalGetElement", 1, "", |_, n| n.input(0)),
    one("EyeLike", 1, "dtype k", eye_like),
    one("HannWindow", 1, "periodic output_datatype", |b, n| window(b, n, &[0.5, -0.5])),
    one("BlackmanWindow", 1, "periodic output_datatype", |b, n| window(b, n, &[0.42, -0.5, 0.08])),
    one("HammingWindow", 1, "periodic output_datatype alpha beta", |b, n| match n.opset {
        ..29 => window(b, n, &[25.0 / 46.0, -21.0 / 46.0]),
        _ => window(b, n, &[n.float("alpha", 0.54), -n.float("beta", 0.46)]),
    }),
];

fn constant(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let name = b.origin().value.clone();
    let data = if let Some(tensor) = n.tensor("value") {
        let stored = n.scope.weight(b, tensor).and_then(|weight| b.fixed(&name, weight))?;
        return n.scope.as_declared(b, stored, tensor);
    } else if let Some(float) = n.maybe_float("value_float") {
        Tensor::new(&[], vec![float as f32])?
    } else if let Some(floats) = n.floats("value_floats") {
        Tensor::new(&[floats.len()], floats.to_vec())?
    } else if let Some(int) = n.maybe_int("value_int") {
        Tensor::new(&[], vec![int])?
    } else if let Some(ints) = n.ints("value_ints") {
        Tensor::new(&[ints.len()], ints.to_vec())?
    } else {
        bail!(Invalid, "it has no value");
    };
    b.fixed(&name, in_memory(data))
}

/// The only element of a tensor.
pub fn number(tensor: &Tensor) -> Result<Scalar> {
    ensure!(tensor.count() == 1, Invalid, "expected one element, not {}", tensor.ty());
    if tensor.element().is_float() {
        return Ok(tensor.to_f64()[0].into());
    }
    let value = tensor.to_i128()[0];
    ensure!(value <= i64::MAX.into(), Unsupported, "{value} is too large a number here");
    Ok((value as i64).into())
}

fn constant_of_shape(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (shape, value) = (n.sizes(b, 0)?, n.tensor("value").map(|value| n.scope.weight(b, value)));
    match value.transpose()?.and_then(|weight| weight.data) {
        // A number in a program's text is at most the greatest `i64`.
        Some(value) if value.element() == ElementType::U64 => {
            let name = b.origin().value.clone();
            let value = b.fixed(&name, in_memory(value))?;
            b.reshape(value, &[]).and_then(|value| b.broadcast(value, &shape))
        }
        Some(value) => b.full(&shape, number(&value)?, value.element()),
        None => b.full(&shape, 0, ElementType::F32),
    }
}

fn shape(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let shape = b.shape(n.input(0)?);
    let rank = shape.len() as i64;
    let clamped = |bound: i64| (if bound < 0 { bound + rank } else { bound }).clamp(0, rank) as usize;
    b.sizes(shape.get(clamped(n.int("start", 0))..clamped(n.int("end", rank))).unwrap_or(&[]))
}

fn range(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [start, limit, step] = n.first()?;
    let (start, limit) = (b.reshape(start, &[])?, b.reshape(limit, &[])?);
    if b.element(start).is_integer() {
        let step = n.offset(b, 2)?;
        return integer_range(b, n, start, limit, step);
    }
    let step = b.reshape(step, &[])?;
    // PyTorch and ONNX Runtime count in f64: the f32 nearest to 0.01 is a little less, and fits 101 times in 0..1.
    let [from, to, by] = [start, limit, step].map(|number| b.cast(number, ElementType::F64));
    let (distance, by) = (b.sub(to?, from?)?, by?);
    let count = b.div(distance, by).and_then(|steps| b.ceil(steps))?;
    let count = b.cast(count, ElementType::I64).and_then(|count| b.maximum(count, 0))?;
    let count = n.sizes_of(b, count)?[0];
    b.wide(start, |b, start| {
        let (element, step) = (b.element(start), b.widened(step)?);
        let distances = b.iota(&[count], 0, element).and_then(|steps| b.mul(steps, step))?;
        b.add(distances, start)
    })
}

fn integer_range(b: &mut Emitter, n: &Node<'_>, start: Value, limit: Value, step: Dim) -> Result<Value> {
    ensure!(step != Dim::ZERO, Invalid, "the step cannot be 0");
    // Only the distance becomes a size: the bounds may lie far beyond any.
    let (from, to) = (b.cast(start, ElementType::I64)?, b.cast(limit, ElementType::I64)?);
    let distance = b.sub(to, from)?;
    let distance = match step.is_non_negative() && b.dims(distance).is_none() {
        true => b.maximum(distance, 0).and_then(|ahead| n.sizes_of(b, ahead))?[0],
        false => n.offsets_of(b, distance)?[0],
    };
    let count = if step.is_non_negative() { distance.ceil_div(step) } else { -(-distance).floor_div(step) };
    let element = b.element(start);
    let steps = b.iota(&[count.max(0)], 0, element)?;
    match b.dims(start) {
        Some(start) => b.affine(steps, step, start[0]),
        None => b.affine(steps, step, 0).and_then(|offsets| b.add(offsets, start)),
    }
}

fn eye_like(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = n.input(0)?;
    let ([rows, columns], element) = (b.exactly(x)?, n.element("dtype", b.element(x))?);
    let (rows, columns) = (b.ramp(rows, 0, 2, ElementType::I64)?, b.ramp(columns, 1, 2, ElementType::I64)?);
    let diagonals = b.sub(columns, rows)?;
    let is_one = b.equal(diagonals, n.int("k", 0))?;
    b.cast(is_one, element)
}

/// A sum of cosines, with these coefficients for 0, 1, 2, ... turns over the window.
fn window(b: &mut Emitter, n: &Node<'_>, coefficients: &[f64]) -> Result<Value> {
    let size = n.size(b, 0)?;
    let steps = b.iota(&[size], 0, ElementType::F64)?;
    let turns = b.div(steps, size - i64::from(!n.flag("periodic", true)))?;
    let mut sum = b.full_like(turns, coefficients[0])?;
    for (harmonic, &coefficient) in coefficients.iter().enumerate().skip(1) {
        let wave = b.mul(turns, TAU * harmonic as f64).and_then(|angle| b.cos(angle))?;
        sum = b.mul(wave, coefficient).and_then(|term| b.add(sum, term))?;
    }
    b.cast(sum, n.element("output_datatype", ElementType::F32)?)
}
