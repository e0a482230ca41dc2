//! `p_norm`: the `p`-th root of the sum of the `p`-th powers of the magnitudes.

use super::SIGN;
use super::composite::{applied, number, of_float, widely};
use super::reduce::with_kept_dims;
use crate::ir::{Attrs, Backward, Builder, OpDef, Value};
use crate::{Result, ensure};

pub static P_NORM: OpDef = OpDef::composite("p_norm", 1, &["p", "axes", "keepdims"], |b, call| {
    of_float(b, call, |b, x| norm(b, x, call.attrs))
})
.with_gradient(|b, back| gradient(b, back).map(Some));

fn order(attrs: &Attrs) -> Result<f64> {
    let p = number(attrs, "p", 2.0)?;
    ensure!(p.is_finite() && p != 0.0, Invalid, "`p` cannot be {p}");
    Ok(p)
}

fn norm(b: &mut Builder, x: Value, attrs: &Attrs) -> Result<Value> {
    let p = order(attrs)?;
    let powers = match p {
        1.0 => b.abs(x)?,
        2.0 => b.mul(x, x)?,
        _ => {
            let magnitude = b.abs(x)?;
            b.pow(magnitude, p)?
        }
    };
    let sum = b.sum(powers, &attrs.axes("axes", b.rank(x))?, attrs.flag("keepdims")?)?;
    match p {
        1.0 => Ok(sum),
        2.0 => b.sqrt(sum),
        _ => b.pow(sum, 1.0 / p),
    }
}

/// `sign(x) * (|x| / norm)^(p - 1)`, and 0 where `x` or the norm is 0.
fn gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    let p = order(back.attrs)?;
    let (norm, cotangent) = (with_kept_dims(b, back, back.result)?, with_kept_dims(b, back, back.cotangent)?);
    widely(b, &[back.operands[0], norm, cotangent], |b, wide| {
        let (x, norm, g) = (wide[0], wide[1], wide[2]);
        if p == 1.0 {
            let sign = applied(b, &SIGN, x)?;
            return b.mul(g, sign);
        }
        let is_zero = b.equal(norm, 0)?;
        let divisor = b.select(is_zero, f64::INFINITY, norm)?;
        if p == 2.0 {
            let share = b.div(g, divisor)?;
            return b.mul(x, share);
        }
        let ratio = b.div(x, divisor)?;
        let (sign, magnitude) = (applied(b, &SIGN, ratio)?, b.abs(ratio)?);
        let (is_flat, power) = (b.equal(ratio, 0)?, b.pow(magnitude, p - 1.0)?);
        let slope = b.mul(sign, power)?;
        let slope = b.select(is_flat, 0, slope)?;
        b.mul(g, slope)
    })
}
