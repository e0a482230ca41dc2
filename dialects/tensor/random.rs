//! `random_uniform`, and `dropout`, which zeroes elements at random and scales the rest up.
//!
//! An element's number is a hash of `seed`, of the optional step operand and of the element's row-major position in
//! the whole tensor. There is no state, so no layout or fusion changes it.

use super::composite::{conformed, only, widely};
use crate::ir::{Builder, Call, ElementType, OpDef, Value, Values};
use crate::shape::Dim;
use crate::{Result, bail, ensure};

pub static DROPOUT: OpDef = OpDef { arity: 1..=2, ..OpDef::composite("dropout", 1, &["rate", "seed"], dropout) }
    .with_odd_operand(1, ElementType::I64)
    .with_gradient(|b, back| {
        b.emit_one(&DROPOUT, &[&[back.cotangent], &back.operands[1..]].concat(), back.attrs.clone()).map(Some)
    });

pub static RANDOM_UNIFORM: OpDef =
    OpDef { arity: 0..=1, ..OpDef::composite("random_uniform", 0, &["shape", "seed", "dtype"], random_uniform) }
        .with_odd_operand(0, ElementType::I64);

/// The step between counters, and the shifts and multipliers of the SplitMix64 generator.
const GOLDEN_GAMMA: i64 = 0x9e37_79b9_7f4a_7c15_u64 as i64;
const ROUNDS: [(i32, i64); 2] = [(30, 0xbf58_476d_1ce4_e5b9_u64 as i64), (27, 0x94d0_49bb_1331_11eb_u64 as i64)];
/// How many of a hash's top bits are compared with the rate.
const BITS: i32 = 31;

fn mixed(b: &mut Builder, mut x: Value) -> Result<Value> {
    for (shift, multiplier) in ROUNDS {
        let folded = b.shift_right(x, shift).and_then(|high| b.xor(x, high))?;
        x = b.mul(folded, multiplier)?;
    }
    Ok(x)
}

/// An `i64` for each element of a shape, of which the top `bits` of a hash are the lowest.
fn random_bits(b: &mut Builder, shape: &[Dim], seed: i64, step: Option<Value>, bits: i32) -> Result<Value> {
    let seed = b.literal(seed, ElementType::I64)?;
    let mut counter = b.add(seed, GOLDEN_GAMMA).and_then(|seed| mixed(b, seed))?;
    if let Some(step) = step {
        ensure!(b.element(step).is_integer(), Invalid, "the step must be an integer, not {}", b.element(step));
        let step = conformed(b, step, &[], "the step").and_then(|step| b.cast(step, ElementType::I64))?;
        counter = b.add(counter, step).and_then(|key| mixed(b, key))?;
    }
    let mut number = b.full(shape, 0, ElementType::I64)?;
    for axis in 0..shape.len() {
        let stride: Dim = shape[axis + 1..].iter().product();
        let offset = b.iota(shape, axis, ElementType::I64).and_then(|position| b.mul(position, stride))?;
        number = b.add(number, offset)?;
    }
    let counter = b.mul(number, GOLDEN_GAMMA).and_then(|distance| b.add(counter, distance))?;
    mixed(b, counter).and_then(|hash| b.shift_right(hash, 64 - bits))
}

fn random_uniform(b: &mut Builder, call: &Call<'_>) -> Result<Values> {
    let element = call.attrs.element("dtype", Some(ElementType::F32))?;
    // As many bits as the type holds, so that no number rounds up to 1.
    let bits = match element {
        ElementType::F64 => 53,
        ElementType::F32 => 24,
        ElementType::F16 => 11,
        ElementType::Bf16 => 8,
        _ => bail!(Invalid, "`dtype` must be a float, not {element}"),
    };
    let (shape, seed) = (call.attrs.dims("shape")?, call.attrs.int("seed", Some(0))?);
    let draw = random_bits(b, &shape, seed, call.operands.first().copied(), bits)?;
    only(b.cast(draw, element).and_then(|whole| b.mul(whole, 2f64.powi(-bits))))
}

fn dropout(b: &mut Builder, call: &Call<'_>) -> Result<Values> {
    let rate = call.attrs.scalar("rate", Some(0.5.into()))?.as_f64().unwrap_or(f64::NAN);
    ensure!((0.0..=1.0).contains(&rate), Invalid, "`rate` must be a number from 0 to 1");
    let (shape, seed) = (b.shape(call.operands[0]), call.attrs.int("seed", Some(0))?);
    let draw = random_bits(b, &shape, seed, call.operands.get(1).copied(), BITS)?;
    let kept = b.greater_equal(draw, (rate * 2f64.powi(BITS)) as i64)?;
    only(widely(b, &call.operands[..1], |b, x| {
        b.mul(x[0], 1.0 / (1.0 - rate)).and_then(|scaled| b.select(kept, scaled, 0))
    }))
}
