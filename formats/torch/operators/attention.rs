//! Scaled dot-product attention, as `torch.export` keeps it and as the pair that autograd makes of it on the CPU.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{Bool, I64};
use irc_dialects::ir::{Attrs, Value};
use irc_dialects::tensor::AttentionScores;
use irc_dialects::{Result, attrs, error, tensor};

use super::activations::dropout;
use super::{Emitter, Node, Table};

pub(super) const TABLE: Table = &[("scaled_dot_product_attention", |b, n| Attention::new(b, n)?.result(b, n))];

pub(super) const SEVERAL: Table<Vec<Value>> = &[
    ("_scaled_dot_product_flash_attention_for_cpu", |b, n| {
        n.expect("dropout_p", 0.0)?;
        let attention = Attention::new(b, n)?;
        let (scores, last) = (attention.scores(b)?.biased, b.rank(attention.query) - 1);
        Ok(vec![attention.result(b, n)?, b.log_sum_exp(scores, &[last], false)?])
    }),
    ("_scaled_dot_product_flash_attention_for_cpu_backward", backward),
];

/// The operands, with as many heads of keys and values as of queries.
struct Attention {
    query: Value,
    key: Value,
    value: Value,
    bias: Option<Value>,
    attrs: Attrs,
}

impl Attention {
    fn new(b: &mut Emitter, n: &Node<'_>) -> Result<Self> {
        let query = n.tensor("query")?;
        b.rank_from(query, 2)?;
        let (key, value) = (for_each_head(b, n.tensor("key")?, query)?, for_each_head(b, n.tensor("value")?, query)?);
        let mut attrs = if n.has("scale") { attrs![scale = n.float("scale")?] } else { attrs![] };
        if n.has("attn_mask") {
            attrs = attrs.with("zero_if_blind", true);
        }
        Ok(Self { query, key, value, bias: bias(b, n)?, attrs })
    }

    fn scores(&self, b: &mut Emitter) -> Result<AttentionScores> {
        AttentionScores::new(b, self.query, self.key, self.bias, &self.attrs)
    }

    fn result(&self, b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
        let rate = n.float("dropout_p")?;
        if rate == 0.0 {
            let operands: Vec<Value> = [self.query, self.key, self.value].into_iter().chain(self.bias).collect();
            return b.emit_one(&tensor::ATTENTION, &operands, self.attrs.clone());
        }
        let weights = self.scores(b).and_then(|scores| dropout(b, n, scores.weights, rate))?;
        b.widened(self.value).and_then(|value| b.matmul(weights, value))
    }
}

/// Keys or values, each head repeated for its group of queries.
fn for_each_head(b: &mut Emitter, x: Value, query: Value) -> Result<Value> {
    let (Some(axis), Some(of_query)) = (b.rank(x).checked_sub(3), b.rank(query).checked_sub(3)) else { return Ok(x) };
    let (heads, wanted) = (b.size(x, axis), b.size(query, of_query));
    if wanted == 1.into() {
        return Ok(x);
    }
    let group =
        wanted.exact_div(heads).ok_or_else(|| error!(Unsupported, "{wanted} heads do not make {heads} groups"))?;
    b.repeat_each(x, axis, group)
}

/// The mask and causality, as what they add to the scores.
fn bias(b: &mut Emitter, n: &Node<'_>) -> Result<Option<Value>> {
    let (query, key) = (n.tensor("query")?, n.tensor("key")?);
    let (element, mut bias) = (b.element(query), n.optional("attn_mask"));
    let zero = b.scalar(0, element)?;
    if let Some(is_seen) = bias.filter(|&mask| b.element(mask) == Bool) {
        bias = Some(b.select(is_seen, zero, f64::NEG_INFINITY)?);
    }
    if n.flag("is_causal")? {
        let (queries, keys) = (b.size(query, b.rank(query) - 2), b.size(key, b.rank_from(key, 2)? - 2));
        let (rows, columns) = (b.ramp(queries, 0, 2, I64)?, b.ramp(keys, 1, 2, I64)?);
        let is_seen = b.less_equal(columns, rows)?;
        bias = Some(b.select(is_seen, bias.unwrap_or(zero), f64::NEG_INFINITY)?);
    }
    Ok(bias)
}

/// The weights are computed again, so the saved `logsumexp` is not needed.
fn backward(b: &mut Emitter, n: &Node<'_>) -> Result<Vec<Value>> {
    n.expect("dropout_p", 0.0)?;
    let attention = Attention::new(b, n)?;
    let [.., heads, _, width] = b.exactly::<4>(attention.query)?;
    let (weights, cotangent) = (attention.scores(b)?.weights, b.widened(n.x()?)?);
    let [query, key, value] = [attention.query, attention.key, attention.value].map(|x| b.widened(x));
    let of_value = b.einsum("bhqk,bhqd->bhkd", &[weights, cotangent])?;
    let of_weights = b.einsum("bhqd,bhkd->bhqk", &[cotangent, value?])?;
    let expected = b.widened(n.tensor("out")?).and_then(|out| b.mul(out, cotangent))?;
    let excess = b.sum(expected, &[3], true).and_then(|expected| b.sub(of_weights, expected))?;
    let scale = match n.has("scale") {
        true => n.operand(b, "scale", b.element(excess))?,
        false => b.scalar(width, n.element()?.accumulator()).and_then(|width| b.rsqrt(width))?,
    };
    let of_scores = b.mul(weights, excess).and_then(|of_scores| b.mul(of_scores, scale))?;
    let mut results = vec![b.matmul(of_scores, key?)?];
    for (name, gradient) in [("key", b.einsum("bhqk,bhqd->bhkd", &[of_scores, query?])?), ("value", of_value)] {
        let groups = b.size(n.tensor(name)?, 1);
        results.push(match groups == heads {
            true => gradient,
            false => {
                b.regroup(gradient, 1..2, &[groups, heads.floor_div(groups)]).and_then(|x| b.sum(x, &[2], false))?
            }
        });
    }
    Ok(results)
}
