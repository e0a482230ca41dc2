//! Activations.

use irc_dialects::ir::Value;
use irc_dialects::{Result, attrs, ensure, tensor};

use super::{Emitter, Node, Table};

pub(super) const TABLE: Table = &[
    ("relu", |b, n| b.relu(n.x()?)),
    ("relu6", |b, n| b.clamp(n.x()?, 0, 6)),
    ("sigmoid", |b, n| b.cast(n.x()?, n.element()?).and_then(|x| b.sigmoid(x))),
    ("silu", |b, n| b.silu(n.x()?)),
    ("swish", |b, n| b.silu(n.x()?)),
    ("gelu", |b, n| b.emit_one(&tensor::GELU, &[n.x()?], attrs![approximate = n.flag("approximate")?])),
    ("leaky_relu", |b, n| b.leaky_relu(n.x()?, n.float("negative_slope")?)),
    ("elu", |b, n| b.elu(n.x()?, n.float("alpha")?, 1.0)),
    ("celu", |b, n| b.elu(n.x()?, n.float("alpha")?, n.float("alpha")?)),
    ("selu", |b, n| b.selu(n.x()?, n.float("alpha")?, n.float("scale")?)),
    ("hardtanh", |b, n| b.clamp(n.x()?, n.float("t_min")?, n.float("t_max")?)),
    ("hardsigmoid", |b, n| b.hard_sigmoid(n.x()?, n.float("slope")?, n.float("offset")?)),
    ("hardswish", |b, n| b.hard_swish(n.x()?)),
    ("softplus", |b, n| softplus(b, n.x()?, n.float("beta")?, n.float("threshold")?)),
    ("mish", mish),
    ("logsigmoid", |b, n| b.neg(n.x()?).and_then(|y| b.softplus(y)).and_then(|y| b.neg(y))),
    ("softsign", |b, n| b.softsign(n.x()?)),
    ("tanh_shrink", |b, n| b.tanh(n.x()?).and_then(|y| b.sub(n.x()?, y))),
    ("softshrink", |b, n| {
        b.clamp(n.x()?, -n.float("threshold")?, n.float("threshold")?).and_then(|y| b.sub(n.x()?, y))
    }),
    ("hardshrink", hardshrink),
    ("thresholded_relu", |b, n| {
        let passes = b.greater(n.x()?, n.float("threshold")?)?;
        b.select(passes, n.x()?, n.float("value")?)
    }),
    ("stanh", |b, n| {
        let squashed = b.mul(n.x()?, n.float("scale_a")?).and_then(|x| b.tanh(x))?;
        b.mul(squashed, n.float("scale_b")?)
    }),
    ("rrelu", |b, n| {
        ensure!(n.flag("is_test")?, Unsupported, "it draws random numbers; save the model in eval mode");
        b.leaky_relu(n.x()?, (n.float("lower")? + n.float("upper")?) / 2.0)
    }),
];

fn softplus(b: &mut Emitter, x: Value, beta: f64, threshold: f64) -> Result<Value> {
    let scaled = b.affine(x, beta, 0)?;
    let (is_linear, soft) = (b.greater(scaled, threshold)?, b.softplus(scaled)?);
    let soft = b.affine(soft, 1.0 / beta, 0)?;
    b.select(is_linear, x, soft)
}

fn hardshrink(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let magnitude = b.abs(n.x()?)?;
    let is_small = b.less_equal(magnitude, n.float("threshold")?)?;
    b.select(is_small, 0, n.x()?)
}

fn mish(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    /// From here on, the tanh of `x` and of its softplus are both 1.
    const SATURATED: f64 = 20.0;
    let (x, threshold) = (n.x()?, n.float("lambda")?);
    if threshold >= SATURATED {
        return b.mish(x);
    }
    let gate = softplus(b, x, 1.0, threshold).and_then(|soft| b.tanh(soft))?;
    b.mul(x, gate)
}
