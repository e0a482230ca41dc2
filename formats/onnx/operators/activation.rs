//! Activations that an attribute names.

use irc_dialects::ir::Value;
use irc_dialects::{Result, bail};

use super::Emitter;
use super::elementwise::thresholded;

pub struct Activation {
    /// In lower case: exporters spell them both ways.
    name: String,
    alpha: f64,
    beta: f64,
}

impl Activation {
    /// It asks only for the parameters that it takes.
    pub fn named(name: &str, alpha: impl FnOnce() -> Option<f64>, beta: impl FnOnce() -> Option<f64>) -> Self {
        let name = name.to_ascii_lowercase();
        let (usual_alpha, usual_beta) = match name.as_str() {
            "affine" => (Some(1.0), Some(0.0)),
            "scaledtanh" => (Some(1.0), Some(1.0)),
            "hardsigmoid" => (Some(0.2), Some(0.5)),
            "leakyrelu" => (Some(0.01), None),
            "thresholdedrelu" | "elu" => (Some(1.0), None),
            "clip" => (Some(f64::NEG_INFINITY), Some(f64::INFINITY)),
            _ => (None, None),
        };
        let alpha = usual_alpha.map_or(0.0, |usual| alpha().unwrap_or(usual));
        let beta = usual_beta.map_or(0.0, |usual| beta().unwrap_or(usual));
        Self { name, alpha, beta }
    }

    pub fn apply(&self, b: &mut Emitter, x: Value) -> Result<Value> {
        let (alpha, beta) = (self.alpha, self.beta);
        match self.name.as_str() {
            "relu" => b.relu(x),
            "tanh" => b.tanh(x),
            "sigmoid" => b.sigmoid(x),
            "softsign" => b.softsign(x),
            "softplus" => b.softplus(x),
            "affine" => b.affine(x, alpha, beta),
            "scaledtanh" => b.mul(x, beta).and_then(|x| b.tanh(x)).and_then(|x| b.mul(x, alpha)),
            "hardsigmoid" => b.hard_sigmoid(x, alpha, beta),
            "hardswish" => b.hard_swish(x),
            "leakyrelu" => b.leaky_relu(x, alpha),
            "thresholdedrelu" => thresholded(b, x, alpha),
            "elu" => b.elu(x, alpha, 1.0),
            "clip" => b.clamp(x, alpha, beta),
            name => bail!(Unsupported, "the activation `{name}` is not supported"),
        }
    }
}
