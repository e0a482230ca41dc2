//! The special functions of `chlo`.

use irc_dialects::ir::ElementType::F64;
use irc_dialects::ir::Value;
use irc_dialects::{Result, ensure};

use super::{Operator, pointwise};
use crate::import::emitter::Emitter;
use crate::stablehlo::node::Node;

pub const OPERATORS: &[Operator] = &[
    pointwise("chlo.bessel_i1e", 1, |b, n| in_double(b, n, |b, x| b.scaled_bessel_i1(x[0]))),
    pointwise("chlo.digamma", 1, |b, n| in_double(b, n, |b, x| digamma(b, x[0]))),
    pointwise("chlo.erf_inv", 1, |b, n| in_double(b, n, |b, x| b.inverse_erf(x[0]))),
    pointwise("chlo.erfc", 1, erfc),
    pointwise("chlo.lgamma", 1, |b, n| in_double(b, n, |b, x| b.log_gamma(x[0]))),
    pointwise("chlo.polygamma", 2, |b, n| in_double(b, n, |b, x| polygamma(b, x[0], x[1]))),
    pointwise("chlo.zeta", 2, |b, n| in_double(b, n, |b, x| b.hurwitz_zeta(x[0], x[1]))),
];

fn in_double(b: &mut Emitter, n: &Node<'_, '_>, compute: fn(&mut Emitter, &[Value]) -> Result<Value>) -> Result<Value> {
    let element = b.element(n.operands[0]);
    ensure!(element.is_float(), Invalid, "it takes floats, not {element}");
    let wide: Vec<Value> = n.operands.iter().map(|&x| b.cast(x, F64)).collect::<Result<_>>()?;
    compute(b, &wide).and_then(|result| b.cast(result, element))
}

/// NaN at 0, as at every other pole.
fn digamma(b: &mut Emitter, x: Value) -> Result<Value> {
    let (is_zero, elsewhere) = (b.equal(x, 0)?, b.digamma(x)?);
    b.select(is_zero, f64::NAN, elsewhere)
}

/// `(-1)^(order + 1) * order! * zeta(order + 1, x)`.
fn polygamma(b: &mut Emitter, order: Value, x: Value) -> Result<Value> {
    let next = b.add(order, 1)?;
    let (sign, factorial) = (b.pow(-1, next)?, b.log_gamma(next).and_then(|log| b.exp(log))?);
    let higher = b.hurwitz_zeta(next, x).and_then(|zeta| b.mul(zeta, factorial)).and_then(|size| b.mul(sign, size))?;
    let (is_first, first, is_negative) = (b.equal(order, 0)?, digamma(b, x)?, b.less(order, 0)?);
    b.select(is_first, first, higher).and_then(|result| b.select(is_negative, f64::NAN, result))
}

/// JAX's exact `gelu` is made of this, so it is kept cheap for `f32`.
fn erfc(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Value> {
    /// `exp(z^2) * erfc(z) / t` in rising powers of `t = 2 / (2 + z)`. It is fitted to 5e-8, up to where `f32` underflows.
    const COEFFICIENTS: [f64; 9] = [
        0.2820862345,
        0.2823785017,
        0.2430806779,
        0.2027776609,
        -0.0268389686,
        0.2783749079,
        -0.4874671941,
        0.2847031967,
        -0.05909505976,
    ];
    if b.element(n.operands[0]) == F64 {
        return b.erfc(n.operands[0]);
    }
    b.wide(n.operands[0], |b, x| {
        // Unlike `abs`, this has a slope at 0.
        let (is_negative, negated) = (b.less(x, 0)?, b.neg(x)?);
        let z = b.select(is_negative, negated, x)?;
        let t = b.add(z, 2).and_then(|sum| b.div(2, sum))?;
        let mut scaled = b.mul(t, COEFFICIENTS[8])?;
        for &coefficient in COEFFICIENTS[..8].iter().rev() {
            scaled = b.add(scaled, coefficient).and_then(|sum| b.mul(sum, t))?;
        }
        let tail = b.mul(x, negated).and_then(|exponent| b.exp(exponent)).and_then(|decay| b.mul(decay, scaled))?;
        b.sub(2, tail).and_then(|mirrored| b.select(is_negative, mirrored, tail))
    })
}
