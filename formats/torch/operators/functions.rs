//! Elementwise functions of one tensor.

use std::f64::consts::{LOG2_E, LOG10_E, PI};

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{Bool, F64};
use irc_dialects::ir::Value;

use super::{Emitter, Node, Table};

pub(super) const TABLE: Table = &[
    ("neg", |b, n| b.neg(n.x()?)),
    ("abs", |b, n| if n.element()?.is_unsigned() { n.x() } else { b.abs(n.x()?) }),
    ("sign", sign),
    ("signbit", |b, n| b.has_minus_sign(n.x()?)),
    ("isnan", |b, n| b.is_nan(n.x()?)),
    ("isinf", is_infinite),
    ("floor", |b, n| whole(b, n, |b, x| b.floor(x))),
    ("ceil", |b, n| whole(b, n, |b, x| b.ceil(x))),
    ("round", |b, n| whole(b, n, |b, x| b.round(x))),
    ("trunc", |b, n| whole(b, n, Emitter::truncated)),
    ("round.decimals", |b, n| b.wide(n.x()?, |b, x| b.round_to(x, n.int("decimals")?))),
    ("reciprocal", |b, n| real(b, n, |b, x| b.div(1, x))),
    ("sqrt", |b, n| real(b, n, |b, x| b.sqrt(x))),
    ("rsqrt", |b, n| real(b, n, |b, x| b.rsqrt(x))),
    ("exp", |b, n| real(b, n, |b, x| b.exp(x))),
    ("exp2", |b, n| real(b, n, |b, x| b.pow(2, x))),
    ("expm1", |b, n| real(b, n, Emitter::expm1)),
    ("log", |b, n| real(b, n, |b, x| b.log(x))),
    ("log1p", |b, n| real(b, n, Emitter::log1p)),
    // In f64, so that a power of the base gives a whole number.
    ("log2", |b, n| in_f64(b, n, |b, x| b.log(x).and_then(|log| b.mul(log, LOG2_E)))),
    ("log10", |b, n| in_f64(b, n, |b, x| b.log(x).and_then(|log| b.mul(log, LOG10_E)))),
    ("sin", |b, n| real(b, n, |b, x| b.sin(x))),
    ("cos", |b, n| real(b, n, |b, x| b.cos(x))),
    ("tan", |b, n| real(b, n, Emitter::tan)),
    ("asin", |b, n| real(b, n, Emitter::asin)),
    ("acos", |b, n| real(b, n, Emitter::acos)),
    ("atan", |b, n| real(b, n, |b, x| b.atan(x))),
    ("sinh", |b, n| real(b, n, Emitter::sinh)),
    ("cosh", |b, n| real(b, n, Emitter::cosh)),
    ("tanh", |b, n| real(b, n, |b, x| b.tanh(x))),
    ("asinh", |b, n| real(b, n, Emitter::asinh)),
    ("acosh", |b, n| real(b, n, Emitter::acosh)),
    ("atanh", |b, n| real(b, n, Emitter::atanh)),
    ("sigmoid", |b, n| real(b, n, |b, x| b.sigmoid(x))),
    ("erf", |b, n| real(b, n, |b, x| b.erf(x))),
    ("erfc", |b, n| in_f64(b, n, Emitter::erfc)),
    ("special_erfcx", |b, n| in_f64(b, n, Emitter::scaled_erfc)),
    ("erfinv", |b, n| in_f64(b, n, Emitter::inverse_erf)),
    ("lgamma", |b, n| in_f64(b, n, Emitter::log_gamma)),
    ("digamma", |b, n| in_f64(b, n, Emitter::digamma)),
    ("angle", |b, n| real(b, n, angle)),
];

type Elementwise = fn(&mut Emitter, Value) -> Result<Value>;

/// A function of floats, to which integers are converted.
fn real(b: &mut Emitter, n: &Node<'_>, function: Elementwise) -> Result<Value> {
    n.operand(b, 0, n.element()?).and_then(|x| function(b, x))
}

fn in_f64(b: &mut Emitter, n: &Node<'_>, function: Elementwise) -> Result<Value> {
    n.operand(b, 0, F64).and_then(|x| function(b, x))
}

/// A rounding, which leaves integers as they are.
fn whole(b: &mut Emitter, n: &Node<'_>, round: Elementwise) -> Result<Value> {
    if n.element()?.is_float() { round(b, n.x()?) } else { n.x() }
}

/// Unlike the operation `sign`, it is 0 for NaN.
fn sign(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = n.x()?;
    if n.element()?.is_unsigned() {
        return b.cast(x, Bool);
    }
    let (is_nan, sign) = (b.is_nan(x)?, b.sign(x)?);
    b.select(is_nan, 0, sign)
}

fn is_infinite(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    if !b.element(n.x()?).is_float() {
        return b.full(&n.shape()?, 0, Bool);
    }
    b.abs(n.x()?).and_then(|magnitude| b.equal(magnitude, f64::INFINITY))
}

fn angle(b: &mut Emitter, x: Value) -> Result<Value> {
    let (is_negative, is_nan, zero) = (b.less(x, 0)?, b.is_nan(x)?, b.full_like(x, 0)?);
    b.select(is_negative, PI, zero).and_then(|angle| b.select(is_nan, x, angle))
}
