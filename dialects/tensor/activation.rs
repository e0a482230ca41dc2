//! Elementwise composites: activations and interpolation.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::composite::{only, widely};
use crate::Result;
use crate::ir::{Builder, OpDef, Value};

/// The square root of 2 / pi.
const GELU_SCALE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const GELU_CUBIC: f64 = 0.044715;

pub static RELU: OpDef = OpDef::composite("relu", 1, &[], |b, call| only(b.maximum(call.operands[0], 0)))
    .with_gradient(|b, back| {
        b.greater(back.result, 0).and_then(|active| b.select(active, back.cotangent, 0)).map(Some)
    });

pub static SIGMOID: OpDef = OpDef::composite("sigmoid", 1, &[], |b, call| {
    only(widely(b, call.operands, |b, x| one_plus_exp_of_minus(b, x[0]).and_then(|below| b.div(1, below))))
})
.with_gradient(|b, back| {
    let gradient = widely(b, &[back.result, back.cotangent], |b, v| {
        let slope = b.sub(1, v[0]).and_then(|rest| b.mul(v[0], rest))?;
        b.mul(v[1], slope)
    });
    gradient.map(Some)
});

pub static SILU: OpDef = OpDef::composite("silu", 1, &[], |b, call| {
    only(widely(b, call.operands, |b, x| one_plus_exp_of_minus(b, x[0]).and_then(|below| b.div(x[0], below))))
})
.with_gradient(|b, back| {
    let gradient = widely(b, &[back.operands[0], back.cotangent], |b, v| {
        let gate = b.sigmoid(v[0])?;
        let leak = b.sub(1, gate).and_then(|rest| b.mul(v[0], rest))?;
        let slope = b.add(leak, 1).and_then(|factor| b.mul(gate, factor))?;
        b.mul(v[1], slope)
    });
    gradient.map(Some)
});

pub static GELU: OpDef = OpDef::composite("gelu", 1, &["approximate"], |b, call| {
    only(widely(b, call.operands, |b, x| {
        let (half, step) = (b.mul(x[0], 0.5)?, smooth_sign(b, x[0], call.attrs.flag("approximate")?)?);
        b.add(step, 1).and_then(|gate| b.mul(half, gate))
    }))
})
.with_gradient(|b, back| {
    let approximate = back.attrs.flag("approximate")?;
    let gradient = widely(b, &[back.operands[0], back.cotangent], |b, v| {
        let (step, square) = (smooth_sign(b, v[0], approximate)?, b.mul(v[0], v[0])?);
        // The slope of the step, over `GELU_SCALE`.
        let bell = if approximate {
            let flatness = b.mul(step, step).and_then(|square| b.sub(1, square))?;
            let inner = b.mul(square, 3.0 * GELU_CUBIC).and_then(|cubic| b.add(cubic, 1))?;
            b.mul(flatness, inner)?
        } else {
            b.mul(square, -0.5).and_then(|exponent| b.exp(exponent))?
        };
        let (scaled, gate) = (b.mul(v[0], GELU_SCALE)?, b.add(step, 1)?);
        let twice = b.mul(scaled, bell).and_then(|change| b.add(gate, change))?;
        b.mul(twice, 0.5).and_then(|slope| b.mul(v[1], slope))
    });
    gradient.map(Some)
});

pub static LERP: OpDef = OpDef::composite("lerp", 3, &[], |b, call| {
    only(widely(b, call.operands, |b, v| {
        let change = b.sub(v[1], v[0]).and_then(|distance| b.mul(v[2], distance))?;
        b.add(v[0], change)
    }))
});

fn one_plus_exp_of_minus(b: &mut Builder, x: Value) -> Result<Value> {
    let decay = b.neg(x).and_then(|minus| b.exp(minus))?;
    b.add(decay, 1)
}

/// `erf(x / sqrt(2))`, or its approximation by `tanh`.
fn smooth_sign(b: &mut Builder, x: Value, approximate: bool) -> Result<Value> {
    if !approximate {
        return b.mul(x, FRAC_1_SQRT_2).and_then(|scaled| b.erf(scaled));
    }
    let cubic = b.mul(x, x).and_then(|square| b.mul(square, GELU_SCALE * GELU_CUBIC))?;
    let inner = b.add(cubic, GELU_SCALE).and_then(|factor| b.mul(x, factor))?;
    b.tanh(inner)
}
