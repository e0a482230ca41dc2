//! Operators that make tensors from attributes, shapes and a few numbers.

use std::f64::consts::TAU;

use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Scalar, Value, Weight};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, bail, ensure};

use super::{Emitter, Node, Operator, one};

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
        return n.scope.weight(b, tensor).and_then(|weight| b.fixed(&name, weight));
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
    b.fixed(&name, Weight { data: Some(data), file: None })
}

/// The only element of a tensor.
pub fn number(tensor: &Tensor) -> Result<Scalar> {
    ensure!(tensor.count() == 1, Invalid, "expected one element, not {}", tensor.ty());
    Ok(if tensor.element().is_float() { tensor.to_f64()[0].into() } else { tensor.to_i64()[0].into() })
}

fn constant_of_shape(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (shape, value) = (n.sizes(b, 0)?, n.tensor("value").map(|value| n.scope.weight(b, value)));
    match value.transpose()?.and_then(|weight| weight.data) {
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
    let operands: [Value; 3] = n.first()?;
    let element = b.element(operands[0]);
    if element.is_integer() {
        // Only the distance becomes a size: the bounds may lie far beyond any.
        let (start, limit, step) = (b.reshape(operands[0], &[])?, b.reshape(operands[1], &[])?, n.offset(b, 2)?);
        ensure!(step != Dim::ZERO, Invalid, "the step cannot be 0");
        let (from, to) = (b.cast(start, ElementType::I64)?, b.cast(limit, ElementType::I64)?);
        let distance = b.sub(to, from).and_then(|distance| n.integers(b, distance, true))?[0];
        let count = if step.is_non_negative() { distance.ceil_div(step) } else { -(-distance).floor_div(step) };
        let steps = b.iota(&[count.max(0)], 0, element)?;
        return match b.dims(start) {
            Some(start) => b.affine(steps, step, start[0]),
            None => b.affine(steps, step, 0).and_then(|offsets| b.add(offsets, start)),
        };
    }
    let [start, limit, step] = operands.map(|x| b.reshape(x, &[]).and_then(|x| b.widened(x)));
    let (start, step) = (start?, step?);
    let distance = b.sub(limit?, start)?;
    let count = b.div(distance, step).and_then(|steps| b.ceil(steps))?;
    let count = b.cast(count, ElementType::I64).and_then(|count| b.maximum(count, 0))?;
    let count = n.sizes_of(b, count)?[0];
    let steps = b.iota(&[count], 0, element.accumulator())?;
    let values = b.mul(steps, step).and_then(|distances| b.add(distances, start))?;
    b.cast(values, element)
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
