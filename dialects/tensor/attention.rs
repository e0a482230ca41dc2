//! `attention`: `softmax(scale * q @ k^T + bias) @ v`, over the last two dims.
//!
//! It is differentiated through its insides, of which fusion makes one kernel in each direction.

use super::MATMUL;
use super::composite::{number, only};
use super::operands::Domain;
use crate::ir::{Attrs, Builder, Call, OpDef, Value};
use crate::{Result, attrs, ensure};

const ATTRIBUTES: &[&str] = &["scale", "softcap", "precision", "zero_if_blind"];

pub static ATTENTION: OpDef =
    OpDef { arity: 3..=4, ..OpDef::composite("attention", 3, ATTRIBUTES, |b, call| only(attend(b, call))) };

/// The steps from queries and keys to the weights of the values. 16-bit floats are f32 here.
pub struct AttentionScores {
    pub products: Value,
    pub capped: Value,
    pub biased: Value,
    pub weights: Value,
}

impl AttentionScores {
    /// Adds the steps that `attention` takes with these attributes.
    pub fn new(b: &mut Builder, query: Value, key: Value, bias: Option<Value>, attrs: &Attrs) -> Result<Self> {
        let scaled = scaled(b, query, attrs)?;
        let element = b.element(scaled);
        let key = b.cast(key, element)?;
        let products = b.emit_one(&MATMUL, &[scaled, key], attrs![transpose_b = true])?;
        let capped = capped(b, products, number(attrs, "softcap", 0.0)?)?;
        let bias = bias.map(|bias| b.cast(bias, element)).transpose()?;
        let biased = bias.map_or(Ok(capped), |bias| b.add(capped, bias))?;

        let logits = b.cast(biased, attrs.element("precision", Some(element))?)?;
        let weights = b.softmax(logits, b.rank(logits) - 1)?;
        let mut weights = b.cast(weights, element)?;
        if let (Some(bias), true) = (bias, attrs.flag("zero_if_blind")?) {
            let last_axis: Vec<usize> = b.rank(bias).checked_sub(1).into_iter().collect();
            let best = b.max(bias, &last_axis, true)?;
            let is_blind = b.equal(best, f64::NEG_INFINITY)?;
            weights = b.select(is_blind, 0, weights)?;
        }
        Ok(Self { products, capped, biased, weights })
    }
}

/// The queries times `scale`, which by default is one over the root of their width.
fn scaled(b: &mut Builder, query: Value, attrs: &Attrs) -> Result<Value> {
    let (query, width) = (b.widened(query)?, b.ty(query).shape[b.rank(query) - 1]);
    if attrs.get("scale").is_some() {
        return b.mul(query, number(attrs, "scale", 1.0)?);
    }
    if let Some(width) = width.as_constant() {
        return b.mul(query, 1.0 / (width as f64).sqrt());
    }
    let width = b.literal(width, b.element(query))?;
    let scale = b.rsqrt(width)?;
    b.mul(query, scale)
}

fn capped(b: &mut Builder, products: Value, cap: f64) -> Result<Value> {
    if cap == 0.0 {
        return Ok(products);
    }
    let ratio = b.div(products, cap)?;
    let bent = b.tanh(ratio)?;
    b.mul(bent, cap)
}

fn attend(b: &mut Builder, call: &Call<'_>) -> Result<Value> {
    for &operand in call.operands {
        Domain::Floats.common(&[b.ty(operand)])?;
    }
    let (query, key, value) = (call.operands[0], call.operands[1], call.operands[2]);
    let are_matrices = [query, key, value].iter().all(|&operand| b.rank(operand) >= 2);
    ensure!(are_matrices, Invalid, "the queries, keys and values must have at least 2 dims");
    let weights = AttentionScores::new(b, query, key, call.operands.get(3).copied(), call.attrs)?.weights;
    let value = b.cast(value, b.element(weights))?;
    let mixed = b.matmul(weights, value)?;
    b.cast(mixed, b.element(query))
}
