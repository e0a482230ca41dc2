//! `layer_norm` and `rms_norm`, over `axis` and all later dims.

use super::composite::{conformed, only, widely};
use crate::Result;
use crate::interp::Sizes;
use crate::ir::{Attrs, Backward, Builder, Call, OpDef, Scalar, Value};

pub static LAYER_NORM: OpDef = OpDef::composite("layer_norm", 3, &["axis", "eps"], |b, call| only(normalise(b, call)))
    .with_gradient(|b, back| gradient(b, back).map(Some));

pub static RMS_NORM: OpDef = OpDef::composite("rms_norm", 2, &["axis", "eps"], |b, call| only(normalise(b, call)))
    .with_gradient(|b, back| gradient(b, back).map(Some));

struct Norm {
    axes: Sizes,
    eps: Scalar,
    /// Whether the mean is taken out and a bias added, as `layer_norm` does.
    centres: bool,
}

impl Norm {
    fn new(b: &Builder, operands: &[Value], attrs: &Attrs) -> Result<Self> {
        let (rank, centres) = (b.rank(operands[0]), operands.len() == 3);
        let eps = attrs.scalar("eps", Some(if centres { 1e-5 } else { 1e-6 }.into()))?;
        Ok(Self { axes: (attrs.axis(rank, Some(-1))?..rank).collect(), eps, centres })
    }

    fn centred(&self, b: &mut Builder, x: Value) -> Result<Value> {
        if !self.centres {
            return Ok(x);
        }
        let mean = b.mean(x, &self.axes, true)?;
        b.sub(x, mean)
    }

    /// The normalised values, and what they were multiplied by. Centring first keeps a large mean from cancelling.
    fn standardised(&self, b: &mut Builder, x: Value) -> Result<(Value, Value)> {
        let centred = self.centred(b, x)?;
        let square = b.mul(centred, centred)?;
        let variance = b.mean(square, &self.axes, true)?;
        let variance = b.add(variance, self.eps)?;
        let factor = b.rsqrt(variance)?;
        Ok((b.mul(centred, factor)?, factor))
    }

    /// A scale or a bias: one number, or one for each normalised element.
    fn parameter(&self, b: &mut Builder, x: Value, value: Value, what: &str) -> Result<Value> {
        if b.rank(value) == 0 { Ok(value) } else { conformed(b, value, &b.shape(x)[self.axes[0]..], what) }
    }
}

fn normalise(b: &mut Builder, call: &Call<'_>) -> Result<Value> {
    let norm = Norm::new(b, call.operands, call.attrs)?;
    widely(b, call.operands, |b, wide| {
        let (x, scale) = (wide[0], wide[1]);
        let (standard, _) = norm.standardised(b, x)?;
        let scale = norm.parameter(b, x, scale, "the scale")?;
        let scaled = b.mul(standard, scale)?;
        let Some(&bias) = wide.get(2) else { return Ok(scaled) };
        let bias = norm.parameter(b, x, bias, "the bias")?;
        b.add(scaled, bias)
    })
}

fn gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    if back.position == 2 {
        return Ok(back.cotangent);
    }
    let norm = Norm::new(b, back.operands, back.attrs)?;
    widely(b, &[back.operands[0], back.operands[1], back.cotangent], |b, wide| {
        let (x, scale, cotangent) = (wide[0], wide[1], wide[2]);
        let (standard, factor) = norm.standardised(b, x)?;
        if back.position == 1 {
            return b.mul(cotangent, standard);
        }
        let scale = norm.parameter(b, x, scale, "the scale")?;
        let g = b.mul(cotangent, scale)?;
        let product = b.mul(g, standard)?;
        let along = b.mean(product, &norm.axes, true)?;
        let (centred, projection) = (norm.centred(b, g)?, b.mul(standard, along)?);
        let rest = b.sub(centred, projection)?;
        b.mul(rest, factor)
    })
}
