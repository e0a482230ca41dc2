//! Elementary functions that are no primitives, in forms that keep their precision near 0 and do not overflow early.
//!
//! The forms choose between branches, so each function has its textbook derivative as a gradient of its own.

use std::f64::consts::{LN_2, PI};

use super::composite::{applied, by_slope, of_float, only, widely};
use crate::Result;
use crate::ir::{Backward, Builder, OpDef, Value};

pub static SIGN: OpDef =
    OpDef::composite("sign", 1, &[], |b, call| only(sign(b, call.operands[0]))).with_gradient(|_, _| Ok(None));

pub static LOG1P: OpDef = OpDef::composite("log1p", 1, &[], |b, call| of_float(b, call, log1p))
    .with_gradient(|b, back| by_slope(b, back, log1p_slope));

pub static EXPM1: OpDef = OpDef::composite("expm1", 1, &[], |b, call| of_float(b, call, expm1))
    .with_gradient(|b, back| by_slope(b, back, |b, x| b.exp(x)));

pub static TAN: OpDef = OpDef::composite("tan", 1, &[], |b, call| of_float(b, call, tan))
    .with_gradient(|b, back| by_slope(b, back, tan_slope));

pub static ASIN: OpDef = OpDef::composite("asin", 1, &[], |b, call| of_float(b, call, asin))
    .with_gradient(|b, back| by_slope(b, back, asin_slope));

pub static ACOS: OpDef = OpDef::composite("acos", 1, &[], |b, call| of_float(b, call, acos))
    .with_gradient(|b, back| by_slope(b, back, acos_slope));

pub static ATAN2: OpDef =
    OpDef::composite("atan2", 2, &[], |b, call| only(widely(b, call.operands, |b, wide| atan2(b, wide[0], wide[1]))))
        .with_gradient(|b, back| atan2_gradient(b, back).map(Some));

pub static SINH: OpDef = OpDef::composite("sinh", 1, &[], |b, call| of_float(b, call, sinh))
    .with_gradient(|b, back| by_slope(b, back, |b, x| applied(b, &COSH, x)));

pub static COSH: OpDef = OpDef::composite("cosh", 1, &[], |b, call| of_float(b, call, cosh))
    .with_gradient(|b, back| by_slope(b, back, |b, x| applied(b, &SINH, x)));

pub static ASINH: OpDef = OpDef::composite("asinh", 1, &[], |b, call| of_float(b, call, asinh))
    .with_gradient(|b, back| by_slope(b, back, asinh_slope));

pub static ACOSH: OpDef = OpDef::composite("acosh", 1, &[], |b, call| of_float(b, call, acosh))
    .with_gradient(|b, back| by_slope(b, back, acosh_slope));

pub static ATANH: OpDef = OpDef::composite("atanh", 1, &[], |b, call| of_float(b, call, atanh))
    .with_gradient(|b, back| by_slope(b, back, atanh_slope));

/// From here on, `x * x + 1` is `x * x` in every float type.
const HUGE: f64 = 1e9;

/// `small` where `|x|` is below the limit, and `large` elsewhere.
fn by_magnitude(b: &mut Builder, x: Value, limit: f64, small: Value, large: Value) -> Result<Value> {
    let magnitude = b.abs(x)?;
    let is_small = b.less(magnitude, limit)?;
    b.select(is_small, small, large)
}

/// A non-negative magnitude with the sign of `x`.
fn with_sign_of(b: &mut Builder, magnitude: Value, x: Value) -> Result<Value> {
    let (is_negative, negated) = (b.less(x, 0)?, b.neg(magnitude)?);
    b.select(is_negative, negated, magnitude)
}

/// `(1 - x) / 2`.
fn half_of_rest(b: &mut Builder, x: Value) -> Result<Value> {
    let scaled = b.mul(x, -0.5)?;
    b.add(scaled, 0.5)
}

/// `1 - x * x`, with no cancellation near 1.
fn one_minus_square(b: &mut Builder, x: Value) -> Result<Value> {
    let (below, above) = (b.sub(1, x)?, b.add(x, 1)?);
    b.mul(below, above)
}

fn sign(b: &mut Builder, x: Value) -> Result<Value> {
    let is_positive = b.greater(x, 0)?;
    let capped = b.select(is_positive, 1, x)?;
    if b.element(x).is_unsigned() {
        return Ok(capped);
    }
    let is_negative = b.less(x, 0)?;
    b.select(is_negative, -1, capped)
}

fn log1p(b: &mut Builder, x: Value) -> Result<Value> {
    let sum = b.add(x, 1)?;
    // What rounding took from `x` in the sum, the ratio gives back.
    let (log, kept) = (b.log(sum)?, b.sub(sum, 1)?);
    let ratio = b.div(x, kept)?;
    let (corrected, is_lost) = (b.mul(log, ratio)?, b.equal(kept, 0)?);
    let small = b.select(is_lost, x, corrected)?;
    by_magnitude(b, x, 0.5, small, log)
}

fn log1p_slope(b: &mut Builder, x: Value) -> Result<Value> {
    let sum = b.add(x, 1)?;
    b.div(1, sum)
}

fn expm1(b: &mut Builder, x: Value) -> Result<Value> {
    let half = b.mul(x, 0.5)?;
    let tanh = b.tanh(half)?;
    let (divisor, exp) = (half_of_rest(b, tanh)?, b.exp(x)?);
    let (small, large) = (b.div(tanh, divisor)?, b.sub(exp, 1)?);
    by_magnitude(b, x, 0.5, small, large)
}

fn tan(b: &mut Builder, x: Value) -> Result<Value> {
    let (sin, cos) = (b.sin(x)?, b.cos(x)?);
    b.div(sin, cos)
}

fn tan_slope(b: &mut Builder, x: Value) -> Result<Value> {
    let cos = b.cos(x)?;
    let square = b.mul(cos, cos)?;
    b.div(1, square)
}

fn asin(b: &mut Builder, x: Value) -> Result<Value> {
    let square = one_minus_square(b, x)?;
    let cos = b.sqrt(square)?;
    let tan = b.div(x, cos)?;
    b.atan(tan)
}

fn asin_slope(b: &mut Builder, x: Value) -> Result<Value> {
    let square = one_minus_square(b, x)?;
    b.rsqrt(square)
}

fn acos(b: &mut Builder, x: Value) -> Result<Value> {
    let (below, above) = (b.sub(1, x)?, b.add(x, 1)?);
    let ratio = b.div(below, above)?;
    let tan = b.sqrt(ratio)?;
    let half = b.atan(tan)?;
    b.mul(half, 2)
}

fn acos_slope(b: &mut Builder, x: Value) -> Result<Value> {
    let slope = asin_slope(b, x)?;
    b.neg(slope)
}

/// True for negative numbers and for -0, whose reciprocal is negative.
fn has_minus_sign(b: &mut Builder, x: Value) -> Result<Value> {
    let reciprocal = b.div(1, x)?;
    let either = b.minimum(x, reciprocal)?;
    b.less(either, 0)
}

fn atan2(b: &mut Builder, y: Value, x: Value) -> Result<Value> {
    let (rise, run) = (b.abs(y)?, b.abs(x)?);
    // Two zeros and two infinities have no ratio: the first count as flat, and the second as the diagonal.
    let (is_flat, is_diagonal) = (b.equal(rise, 0)?, b.equal(rise, run)?);
    let (ratio, of_equals) = (b.div(rise, run)?, b.not(is_flat)?);
    let of_equals = b.cast(of_equals, b.element(x))?;
    let ratio = b.select(is_diagonal, of_equals, ratio)?;
    let acute = b.atan(ratio)?;
    let (points_left, obtuse) = (has_minus_sign(b, x)?, b.sub(PI, acute)?);
    let angle = b.select(points_left, obtuse, acute)?;
    let (points_down, negated) = (has_minus_sign(b, y)?, b.neg(angle)?);
    b.select(points_down, negated, angle)
}

fn atan2_gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    widely(b, &[back.operands[0], back.operands[1], back.cotangent], |b, wide| {
        let (y, x, g) = (wide[0], wide[1], wide[2]);
        let (y_squared, x_squared) = (b.mul(y, y)?, b.mul(x, x)?);
        let radius_squared = b.add(y_squared, x_squared)?;
        let across = if back.position == 0 { x } else { b.neg(y)? };
        let (is_origin, slope) = (b.equal(radius_squared, 0)?, b.div(across, radius_squared)?);
        let slope = b.select(is_origin, 0, slope)?;
        b.mul(g, slope)
    })
}

fn cosh(b: &mut Builder, x: Value) -> Result<Value> {
    let magnitude = b.abs(x)?;
    let lowered = b.sub(magnitude, LN_2)?;
    let half = b.exp(lowered)?;
    let other = b.div(0.25, half)?;
    b.add(half, other)
}

fn sinh(b: &mut Builder, x: Value) -> Result<Value> {
    let (tanh, cosh) = (b.tanh(x)?, cosh(b, x)?);
    b.mul(tanh, cosh)
}

/// `log1p(excess)` for a moderate `x`, and `log(2x)` for one whose square may overflow.
fn area(b: &mut Builder, x: Value, excess: Value) -> Result<Value> {
    let (moderate, log) = (log1p(b, excess)?, b.log(x)?);
    let huge = b.add(log, LN_2)?;
    by_magnitude(b, x, HUGE, moderate, huge)
}

fn asinh(b: &mut Builder, x: Value) -> Result<Value> {
    let (magnitude, square) = (b.abs(x)?, b.mul(x, x)?);
    let sum = b.add(square, 1)?;
    let root = b.sqrt(sum)?;
    let divisor = b.add(root, 1)?;
    let rest = b.div(square, divisor)?;
    let excess = b.add(magnitude, rest)?;
    let area = area(b, magnitude, excess)?;
    with_sign_of(b, area, x)
}

fn asinh_slope(b: &mut Builder, x: Value) -> Result<Value> {
    let (magnitude, square) = (b.abs(x)?, b.mul(x, x)?);
    let sum = b.add(square, 1)?;
    let root = b.sqrt(sum)?;
    let root = by_magnitude(b, x, HUGE, root, magnitude)?;
    b.div(1, root)
}

/// `sqrt(x * x - 1)`, with no square to overflow.
fn root_of_square_minus_one(b: &mut Builder, x: Value) -> Result<Value> {
    let (below, above) = (b.sub(x, 1)?, b.add(x, 1)?);
    let (first, second) = (b.sqrt(below)?, b.sqrt(above)?);
    b.mul(first, second)
}

fn acosh(b: &mut Builder, x: Value) -> Result<Value> {
    let (below, root) = (b.sub(x, 1)?, root_of_square_minus_one(b, x)?);
    let excess = b.add(below, root)?;
    area(b, x, excess)
}

fn acosh_slope(b: &mut Builder, x: Value) -> Result<Value> {
    let root = root_of_square_minus_one(b, x)?;
    b.div(1, root)
}

fn atanh(b: &mut Builder, x: Value) -> Result<Value> {
    let magnitude = b.abs(x)?;
    let divisor = half_of_rest(b, magnitude)?;
    let ratio = b.div(magnitude, divisor)?;
    let log = log1p(b, ratio)?;
    let half = b.mul(log, 0.5)?;
    with_sign_of(b, half, x)
}

fn atanh_slope(b: &mut Builder, x: Value) -> Result<Value> {
    let divisor = one_minus_square(b, x)?;
    b.div(1, divisor)
}
