//! Activations with corners. At a corner each has the slope that PyTorch gives it.

use super::EXPM1;
use super::composite::{applied, by_slope, number, of_float, only, widely};
use crate::Result;
use crate::ir::{Attrs, Backward, Builder, OpDef, Value};

pub static RELU: OpDef = OpDef::composite("relu", 1, &[], |b, call| only(b.maximum(call.operands[0], 0)))
    .with_gradient(|b, back| {
        let is_active = b.greater(back.result, 0)?;
        b.select(is_active, back.cotangent, 0).map(Some)
    });

pub static LEAKY_RELU: OpDef =
    OpDef::composite("leaky_relu", 1, &["slope"], |b, call| of_float(b, call, |b, x| leak(b, x, x, call.attrs)))
        .with_gradient(|b, back| {
            widely(b, &[back.operands[0], back.cotangent], |b, wide| leak(b, wide[0], wide[1], back.attrs)).map(Some)
        });

pub static PRELU: OpDef = OpDef::composite("prelu", 2, &[], |b, call| {
    let (x, slope) = (call.operands[0], call.operands[1]);
    only(scaled_unless_positive(b, x, x, slope))
})
.with_gradient(|b, back| prelu_gradient(b, back).map(Some));

pub static ELU: OpDef = OpDef::composite("elu", 1, &["alpha", "width", "gain"], |b, call| {
    let elu = Elu::new(call.attrs)?;
    of_float(b, call, |b, x| elu.value(b, x))
})
.with_gradient(|b, back| {
    let elu = Elu::new(back.attrs)?;
    by_slope(b, back, |b, x| elu.slope(b, x))
});

pub static CLIP: OpDef = OpDef::composite("clip", 3, &[], |b, call| {
    let (mut x, low, high) = (call.operands[0], call.operands[1], call.operands[2]);
    if !is_number(b, low, f64::NEG_INFINITY) {
        x = b.maximum(x, low)?;
    }
    // With no bound at all, one step still checks the element types and makes a value of its own.
    if !is_number(b, high, f64::INFINITY) || x == call.operands[0] {
        x = b.minimum(x, high)?;
    }
    only(Ok(x))
})
.with_gradient(|b, back| clip_gradient(b, back).map(Some));

pub static HARD_SIGMOID: OpDef = OpDef::composite("hard_sigmoid", 1, &["slope", "offset"], |b, call| {
    let ramp = Ramp::new(call.attrs)?;
    of_float(b, call, |b, x| ramp.value(b, x))
})
.with_gradient(|b, back| {
    let ramp = Ramp::new(back.attrs)?;
    by_slope(b, back, |b, x| ramp.slope(b, x))
});

pub static HARD_SWISH: OpDef = OpDef::composite("hard_swish", 1, &[], |b, call| {
    of_float(b, call, |b, x| {
        let gate = Ramp::DEFAULT.value(b, x)?;
        b.mul(x, gate)
    })
})
.with_gradient(|b, back| by_slope(b, back, hard_swish_slope));

fn is_number(b: &Builder, value: Value, number: f64) -> bool {
    b.function().value(value).number() == Some(number)
}

fn times(b: &mut Builder, x: Value, factor: f64) -> Result<Value> {
    if factor == 1.0 { Ok(x) } else { b.mul(x, factor) }
}

/// `value` where `x` is positive, and `value * slope` elsewhere.
fn scaled_unless_positive(b: &mut Builder, x: Value, value: Value, slope: Value) -> Result<Value> {
    let (is_positive, scaled) = (b.greater(x, 0)?, b.mul(value, slope)?);
    b.select(is_positive, value, scaled)
}

fn leak(b: &mut Builder, x: Value, value: Value, attrs: &Attrs) -> Result<Value> {
    let slope = b.literal(number(attrs, "slope", 0.01)?, b.element(x))?;
    scaled_unless_positive(b, x, value, slope)
}

fn prelu_gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    let (x, slope, g) = (back.operands[0], back.operands[1], back.cotangent);
    if back.position == 0 {
        return scaled_unless_positive(b, x, g, slope);
    }
    let negative_part = b.minimum(x, 0)?;
    b.mul(g, negative_part)
}

/// The gradient goes to the operand that is the result: at a bound, to the bound.
fn clip_gradient(b: &mut Builder, back: &Backward<'_>) -> Result<Value> {
    let (x, low, high, y) = (back.operands[0], back.operands[1], back.operands[2], back.result);
    let is_chosen = match back.position {
        0 => {
            let (is_above_low, is_below_high) = (b.greater(y, low)?, b.less(y, high)?);
            b.and(is_above_low, is_below_high)?
        }
        1 => {
            let (is_raised, is_below_high) = (b.less_equal(x, low)?, b.less(y, high)?);
            b.and(is_raised, is_below_high)?
        }
        _ => b.equal(y, high)?,
    };
    b.select(is_chosen, back.cotangent, 0)
}

/// `gain * x` where `x` is positive, and `gain * alpha * (exp(x / width) - 1)` elsewhere.
struct Elu {
    alpha: f64,
    width: f64,
    gain: f64,
}

impl Elu {
    fn new(attrs: &Attrs) -> Result<Self> {
        let (alpha, width) = (number(attrs, "alpha", 1.0)?, number(attrs, "width", 1.0)?);
        Ok(Self { alpha, width, gain: number(attrs, "gain", 1.0)? })
    }

    fn value(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let exponent = times(b, x, 1.0 / self.width)?;
        let curve = applied(b, &EXPM1, exponent)?;
        let (curve, is_positive) = (times(b, curve, self.alpha)?, b.greater(x, 0)?);
        let chosen = b.select(is_positive, x, curve)?;
        times(b, chosen, self.gain)
    }

    fn slope(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let exponent = times(b, x, 1.0 / self.width)?;
        let decay = b.exp(exponent)?;
        let (curve, is_positive) = (times(b, decay, self.gain * self.alpha / self.width)?, b.greater(x, 0)?);
        b.select(is_positive, self.gain, curve)
    }
}

/// `slope * x + offset`, clipped to lie from 0 to 1.
struct Ramp {
    slope: f64,
    offset: f64,
}

impl Ramp {
    const DEFAULT: Self = Self { slope: 1.0 / 6.0, offset: 0.5 };

    fn new(attrs: &Attrs) -> Result<Self> {
        let slope = number(attrs, "slope", Self::DEFAULT.slope)?;
        Ok(Self { slope, offset: number(attrs, "offset", Self::DEFAULT.offset)? })
    }

    fn line(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let scaled = times(b, x, self.slope)?;
        b.add(scaled, self.offset)
    }

    fn value(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let line = self.line(b, x)?;
        let raised = b.maximum(line, 0)?;
        b.minimum(raised, 1)
    }

    fn slope(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let line = self.line(b, x)?;
        let (is_above_floor, is_below_top) = (b.greater(line, 0)?, b.less(line, 1)?);
        let (rises, slope) = (b.and(is_above_floor, is_below_top)?, b.literal(self.slope, b.element(x))?);
        b.select(rises, slope, 0)
    }
}

fn hard_swish_slope(b: &mut Builder, x: Value) -> Result<Value> {
    let rising = Ramp { slope: 1.0 / 3.0, offset: 0.5 }.line(b, x)?;
    let (is_off, is_on) = (b.less_equal(x, -3)?, b.greater_equal(x, 3)?);
    let upper = b.select(is_on, 1, rising)?;
    b.select(is_off, 0, upper)
}
