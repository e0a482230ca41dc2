//! Operations that make tensors, or give their elements another shape or order.

use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Scalar, Value, Weight};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, bail, ensure};

use super::bits::{reinterpreted, signed_like};
use super::{Operator, one};
use crate::import::emitter::Emitter;
use crate::stablehlo::node::{Node, other_axes, require_equal};
use crate::stablehlo::syntax::{Attr, Elements};

pub const OPERATORS: &[Operator] = &[
    one("stablehlo.constant", 0, constant).with("value"),
    one("chlo.constant", 0, constant).with("value"),
    one("sdy.constant", 0, constant).with("value"),
    one("arith.constant", 0, constant).with("value"),
    one("chlo.constant_like", 1, constant_like).with("value"),
    one("stablehlo.iota", 0, |b, n| iota(b, n, &n.static_shape()?)).with("iota_dimension"),
    one("stablehlo.dynamic_iota", 1, |b, n| n.dynamic_shape(b, 0).and_then(|shape| iota(b, n, &shape)))
        .with("iota_dimension"),
    one("stablehlo.get_dimension_size", 1, dimension_size).with("dimension"),
    one("stablehlo.broadcast", 1, broadcast).with("broadcast_sizes"),
    one("stablehlo.broadcast_in_dim", 1, |b, n| broadcast_in_dim(b, n, &n.static_shape()?))
        .with("broadcast_dimensions"),
    one("stablehlo.dynamic_broadcast_in_dim", 2, |b, n| {
        n.dynamic_shape(b, 1).and_then(|shape| broadcast_in_dim(b, n, &shape))
    })
    .with("broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"),
    one("stablehlo.reshape", 1, |b, n| reshape(b, n, &n.static_shape()?)),
    one("stablehlo.dynamic_reshape", 2, |b, n| n.dynamic_shape(b, 1).and_then(|shape| reshape(b, n, &shape))),
    one("stablehlo.transpose", 1, transpose).with("permutation"),
    one("stablehlo.reverse", 1, reverse).with("dimensions"),
    one("stablehlo.concatenate", 1, concatenate).or_more().with("dimension"),
];

fn constant(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    if let Some(&weight) = n.reader.weights.get(&n.op.offset) {
        return Ok(weight);
    }
    let Some(Attr::Dense(dense)) = n.attr("value") else { bail!(Unsupported, "its value must be `dense<...>`") };
    match dense.elements(n.reader.module)? {
        Elements::Splat(number) => {
            let (number, shape) = (tensor(b, number)?, n.static_shape()?);
            n.reader.broadcasts.spread(b, number, &shape)
        }
        Elements::All(elements) => {
            let value = tensor(b, elements)?;
            if b.function().params().last().is_some_and(|param| param.value == value) {
                n.reader.weights.insert(n.op.offset, value);
            }
            Ok(value)
        }
    }
}

fn tensor(b: &mut Emitter, data: Tensor) -> Result<Value> {
    /// More elements than this make a weight.
    const MAX_LISTED: usize = 16;
    if data.element() == ElementType::U64 && data.count() <= MAX_LISTED {
        // No number in a program holds the upper half of `u64` exactly, but a negative one wraps to it.
        let (numbers, shape) = (data.to_i64(), data.ty().shape);
        let element = if numbers.iter().all(|&number| number >= 0) { ElementType::U64 } else { ElementType::I64 };
        let listed = b.constant(&shape, &numbers.into_iter().map(Scalar::from).collect::<Vec<_>>(), element)?;
        return b.cast(listed, ElementType::U64);
    }
    let name = b.origin().value.clone();
    if has_unusual_nan(&data)? {
        let bits = Tensor::from_bytes(signed_like(data.element()), data.shape(), data.bytes().to_vec())?;
        let bits = b.opaque_parameter(&name, Weight { data: Some(bits), file: None })?;
        return reinterpreted(b, bits, data.element());
    }
    b.fixed(&name, Weight { data: Some(data), file: None })
}

/// irc's text spells only one NaN, and small tensors are saved in it. The sign of a NaN decides its place in `top_k`.
fn has_unusual_nan(data: &Tensor) -> Result<bool> {
    const MAX_SPELLED: usize = 64;
    if !data.element().is_float() || data.count() > MAX_SPELLED {
        return Ok(false);
    }
    let usual = data.to_f64().into_iter().map(|number| if number.is_nan() { f64::NAN } else { number });
    Ok(Tensor::from_f64(data.element(), data.shape(), usual)?.bytes() != data.bytes())
}

fn constant_like(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let number: Scalar = if n.element()?.is_float() { n.float("value")?.into() } else { n.int("value", None)?.into() };
    let (number, shape) = (b.scalar(number, n.element()?)?, b.shape(n.operands[0]));
    n.reader.broadcasts.spread(b, number, &shape)
}

fn iota(b: &mut Emitter, n: &mut Node<'_, '_>, shape: &[Dim]) -> Result<Value> {
    let axis = n.axis("iota_dimension", shape.len())?;
    let ramp = b.ramp(shape[axis], axis, shape.len(), n.element()?)?;
    n.reader.broadcasts.spread(b, ramp, shape)
}

fn dimension_size(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.operands[0];
    let size = b.size(x, n.axis("dimension", b.rank(x))?);
    b.scalar(size, n.element()?)
}

fn broadcast(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.operands[0];
    let shape: Shape = n.ints("broadcast_sizes")?.into_iter().map(Dim::from).chain(b.shape(x)).collect();
    n.reader.broadcasts.spread(b, x, &shape)
}

fn broadcast_in_dim(b: &mut Emitter, n: &mut Node<'_, '_>, shape: &[Dim]) -> Result<Value> {
    let (x, places) = (n.operands[0], n.axes("broadcast_dimensions", shape.len())?);
    ensure!(places.len() == b.rank(x), Invalid, "{} dims are placed, but the operand has {}", places.len(), b.rank(x));
    let known_equal = n.axes("known_nonexpanding_dimensions", b.rank(x))?;
    for (axis, &place) in places.iter().enumerate() {
        let (size, wanted) = (b.size(x, axis), shape[place]);
        if known_equal.contains(&axis) || b.facts().at_most(2.into(), size) {
            require_equal(b, size, wanted)?;
        }
    }
    let source = n.reader.broadcasts.source(x);
    let places = &places[places.len() - b.rank(source)..];
    let mut order: Vec<usize> = (0..places.len()).collect();
    order.sort_by_key(|&axis| places[axis]);
    let first = places.iter().copied().min().unwrap_or(shape.len());
    let gaps: Vec<usize> = other_axes(places, shape.len()).into_iter().filter_map(|at| at.checked_sub(first)).collect();
    let placed = b.transpose(source, &order).and_then(|ordered| b.unsqueeze(ordered, &gaps))?;
    n.reader.broadcasts.spread(b, placed, shape)
}

fn reshape(b: &mut Emitter, n: &mut Node<'_, '_>, shape: &[Dim]) -> Result<Value> {
    let (x, count): (_, Dim) = (n.operands[0], shape.iter().product());
    ensure!(shape.iter().all(|size| size.as_constant().is_none_or(|size| size >= 0)), Invalid, "a size is negative");
    let source = n.reader.broadcasts.source(x);
    if b.rank(source) == 0 && b.ty(x).count() == count {
        return n.reader.broadcasts.spread(b, source, shape);
    }
    b.reshape(x, shape)
}

fn transpose(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (x, rank) = (n.operands[0], b.rank(n.operands[0]));
    let order = n.axes("permutation", rank)?;
    ensure!(order.len() == rank, Invalid, "the permutation must have {rank} dims, not {}", order.len());
    b.transpose(x, &order)
}

fn reverse(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let x = n.operands[0];
    n.axes("dimensions", b.rank(x))?.into_iter().try_fold(x, |x, axis| b.flip(x, axis))
}

fn concatenate(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    let (first, rank) = (n.operands[0], b.rank(n.operands[0]));
    let axis = n.axis("dimension", rank)?;
    for &piece in &n.operands[1..] {
        ensure!(b.rank(piece) == rank, Invalid, "{} and {} differ in rank", b.ty(first), b.ty(piece));
        for other in other_axes(&[axis], rank) {
            require_equal(b, b.ty(first).shape[other], b.ty(piece).shape[other])?;
        }
    }
    b.concat(&n.operands, axis)
}
