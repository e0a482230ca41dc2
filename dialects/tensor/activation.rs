//! Smooth activations, and interpolation.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::LOG1P;
use super::composite::{applied, by_slope, of_float, only, widely};
use crate::Result;
use crate::ir::{Builder, ElementType, OpDef, Value};

/// The square root of 2 / pi.
pub const GELU_SCALE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
/// The weight of the cube in the `tanh` of an approximate `gelu`.
pub const GELU_CUBIC: f64 = 0.044715;
/// Beyond this the slope of `gelu` in `f32` is 0 or 1. It would be within 2e-17 of that, and would soon make gradients
/// subnormal, with which some processors multiply ten times slower.
const LEAST_BELL_EXPONENT: f64 = -40.0;

pub static SIGMOID: OpDef = OpDef::composite("sigmoid", 1, &[], |b, call| {
    of_float(b, call, |b, x| {
        let divisor = one_plus_exp_of_minus(b, x)?;
        b.div(1, divisor)
    })
})
.with_gradient(|b, back| {
    let gradient = widely(b, &[back.result, back.cotangent], |b, wide| {
        let (y, g) = (wide[0], wide[1]);
        let rest = b.sub(1, y)?;
        let slope = b.mul(y, rest)?;
        b.mul(g, slope)
    });
    gradient.map(Some)
});

pub static SILU: OpDef = OpDef::composite("silu", 1, &[], |b, call| {
    of_float(b, call, |b, x| {
        let divisor = one_plus_exp_of_minus(b, x)?;
        b.div(x, divisor)
    })
})
.with_gradient(|b, back| by_slope(b, back, silu_slope));

pub static GELU: OpDef = OpDef::composite("gelu", 1, &["approximate"], |b, call| {
    of_float(b, call, |b, x| {
        let (half, step) = (b.mul(x, 0.5)?, smooth_sign(b, x, call.attrs.flag("approximate")?)?);
        let gate = b.add(step, 1)?;
        b.mul(half, gate)
    })
})
.with_gradient(|b, back| by_slope(b, back, |b, x| gelu_slope(b, x, back.attrs.flag("approximate")?)));

pub static SOFTPLUS: OpDef = OpDef::composite("softplus", 1, &[], |b, call| of_float(b, call, softplus))
    .with_gradient(|b, back| by_slope(b, back, |b, x| b.sigmoid(x)));

pub static MISH: OpDef = OpDef::composite("mish", 1, &[], |b, call| {
    of_float(b, call, |b, x| {
        let gate = mish_gate(b, x)?;
        b.mul(x, gate)
    })
})
.with_gradient(|b, back| by_slope(b, back, mish_slope));

pub static SOFTSIGN: OpDef = OpDef::composite("softsign", 1, &[], |b, call| {
    of_float(b, call, |b, x| {
        let divisor = one_plus_magnitude(b, x)?;
        b.div(x, divisor)
    })
})
.with_gradient(|b, back| by_slope(b, back, softsign_slope));

pub static LERP: OpDef = OpDef::composite("lerp", 3, &[], |b, call| {
    only(widely(b, call.operands, |b, wide| {
        let (start, end, weight) = (wide[0], wide[1], wide[2]);
        let distance = b.sub(end, start)?;
        let change = b.mul(weight, distance)?;
        b.add(start, change)
    }))
});

fn one_plus_exp_of_minus(b: &mut Builder, x: Value) -> Result<Value> {
    let negated = b.neg(x)?;
    let decay = b.exp(negated)?;
    b.add(decay, 1)
}

fn silu_slope(b: &mut Builder, x: Value) -> Result<Value> {
    let gate = b.sigmoid(x)?;
    let rest = b.sub(1, gate)?;
    let leak = b.mul(x, rest)?;
    let factor = b.add(leak, 1)?;
    b.mul(gate, factor)
}

/// `erf(x / sqrt(2))`, or its approximation by `tanh`.
fn smooth_sign(b: &mut Builder, x: Value, approximate: bool) -> Result<Value> {
    if !approximate {
        let scaled = b.mul(x, FRAC_1_SQRT_2)?;
        return b.erf(scaled);
    }
    let square = b.mul(x, x)?;
    let cubic = b.mul(square, GELU_SCALE * GELU_CUBIC)?;
    let factor = b.add(cubic, GELU_SCALE)?;
    let inner = b.mul(x, factor)?;
    b.tanh(inner)
}

fn gelu_slope(b: &mut Builder, x: Value, approximate: bool) -> Result<Value> {
    let (step, square) = (smooth_sign(b, x, approximate)?, b.mul(x, x)?);
    // The slope of the step, over `GELU_SCALE`.
    let bell = if approximate {
        let flatness = tanh_slope(b, step)?;
        let cubic = b.mul(square, 3.0 * GELU_CUBIC)?;
        let inner = b.add(cubic, 1)?;
        b.mul(flatness, inner)?
    } else {
        let exponent = b.mul(square, -0.5)?;
        let bell = b.exp(exponent)?;
        if b.element(x) == ElementType::F64 {
            bell
        } else {
            b.less(exponent, LEAST_BELL_EXPONENT).and_then(|vanishes| b.select(vanishes, 0, bell))?
        }
    };
    let (scaled, gate) = (b.mul(x, GELU_SCALE)?, b.add(step, 1)?);
    let change = b.mul(scaled, bell)?;
    let twice = b.add(gate, change)?;
    b.mul(twice, 0.5)
}

/// The slope of `tanh` where it has the value `y`.
fn tanh_slope(b: &mut Builder, y: Value) -> Result<Value> {
    let square = b.mul(y, y)?;
    b.sub(1, square)
}

fn softplus(b: &mut Builder, x: Value) -> Result<Value> {
    let magnitude = b.abs(x)?;
    let negated = b.neg(magnitude)?;
    let decay = b.exp(negated)?;
    let (tail, ramp) = (applied(b, &LOG1P, decay)?, b.maximum(x, 0)?);
    b.add(ramp, tail)
}

fn mish_gate(b: &mut Builder, x: Value) -> Result<Value> {
    let softplus = applied(b, &SOFTPLUS, x)?;
    b.tanh(softplus)
}

fn mish_slope(b: &mut Builder, x: Value) -> Result<Value> {
    let gate = mish_gate(b, x)?;
    let (outer, inner) = (tanh_slope(b, gate)?, b.sigmoid(x)?);
    let slope_of_gate = b.mul(outer, inner)?;
    let change = b.mul(x, slope_of_gate)?;
    b.add(gate, change)
}

fn one_plus_magnitude(b: &mut Builder, x: Value) -> Result<Value> {
    let magnitude = b.abs(x)?;
    b.add(magnitude, 1)
}

fn softsign_slope(b: &mut Builder, x: Value) -> Result<Value> {
    let divisor = one_plus_magnitude(b, x)?;
    let square = b.mul(divisor, divisor)?;
    b.div(1, square)
}
