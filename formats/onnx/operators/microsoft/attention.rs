//! Attention as ONNX Runtime's optimiser fuses it.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{self, I64};
use irc_dialects::ir::{Attrs, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::tensor::AttentionScores;
use irc_dialects::{Result, attrs, bail, ensure, tensor};
use smallvec::smallvec;

use super::quantised::biased_product;
use crate::import::emitter::Emitter;
use crate::onnx::node::Node;
use crate::onnx::operators::attention::{join_heads, split_heads};
use crate::onnx::operators::quantise::quantised_input;
use crate::onnx::operators::{Operator, many};

const ATTENTION: &str = "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim scale unidirectional";

pub const OPERATORS: &[Operator] = &[
    many("Attention", 7, ATTENTION, |b, n| {
        let projected = n.lower_as(b, "MatMul", &[n.optional(0), n.optional(1)])?[0];
        let projected = n.optional(2).map_or(Ok(projected), |bias| b.add(projected, bias))?;
        self_attention(b, n, projected, Masks { padding: n.optional(3), bias: n.optional(5) }, n.optional(4))
    }),
    many("QAttention", 9, ATTENTION, |b, n| {
        let operands = [quantised_input(b, n, [0, 3, 6], 1)?, quantised_input(b, n, [1, 4, 7], 1)?];
        let projected = biased_product(b, operands, n.optional(2)).and_then(|x| b.cast_like(x, n.input(3)?))?;
        self_attention(b, n, projected, Masks { padding: n.optional(5), bias: None }, n.optional(8))
    }),
    many("MultiHeadAttention", 10, "mask_filter_value num_heads scale unidirectional", multi_head_attention),
];

#[derive(Clone, Copy)]
struct Masks {
    /// Flags for the keys, or the positions between which they lie.
    padding: Option<Value>,
    bias: Option<Value>,
}

/// The attribute `scale`, in which 0 asks for the default.
pub fn scale_attribute(n: &Node<'_>) -> Attrs {
    n.maybe_float("scale").filter(|&scale| scale != 0.0).map_or(attrs![], |scale| attrs![scale = scale])
}

/// Parts of these sizes, along the last dim.
pub fn parts(b: &mut Emitter, x: Value, sizes: [Dim; 3]) -> Result<[Value; 3]> {
    let parts = b.emit(&tensor::SPLIT, &[x], attrs![axis = -1, sizes = sizes])?;
    Ok([parts[0], parts[1], parts[2]])
}

/// Which keys are not padding, to broadcast to `[batch, heads, queries, keys]`.
fn is_real(b: &mut Emitter, mask: Value, batch: Dim, keys: Dim) -> Result<Value> {
    let shape = b.shape(mask);
    match shape[..] {
        [count] => {
            let (bounds, key) = (b.cast(mask, I64).and_then(|it| b.along(it, 0, 4))?, b.ramp(keys, 3, 4, I64)?);
            // With one sequence, one bound for each could also be written for any number of them.
            if !b.facts().equal(count, batch * 2) || count == batch {
                return b.regroup(bounds, 0..1, &[batch]).and_then(|ends| b.less(key, ends));
            }
            let (ends, starts) = (b.narrow(bounds, 0, Dim::ZERO, batch)?, b.narrow(bounds, 0, batch, batch)?);
            let (is_before_end, is_after_start) = (b.less(key, ends)?, b.greater_equal(key, starts)?);
            b.and(is_before_end, is_after_start)
        }
        [_, _] => b.unsqueeze(mask, &[1, 2]).and_then(|flags| b.greater(flags, 0)),
        [_, _, _] => b.unsqueeze(mask, &[1]).and_then(|flags| b.greater(flags, 0)),
        _ => bail!(Unsupported, "a mask of {} is not supported", b.ty(mask)),
    }
}

/// What is added to the scores, whose queries follow `past` keys.
fn score_bias(
    b: &mut Emitter,
    n: &Node<'_>,
    masks: Masks,
    [batch, queries, keys, past]: [Dim; 4],
    element: ElementType,
) -> Result<Option<Value>> {
    let (zero, mut bias) = (b.scalar(0, element)?, masks.bias.map(|bias| b.cast(bias, element)).transpose()?);
    if let Some(mask) = masks.padding {
        let is_real = is_real(b, mask, batch, keys)?;
        let filter = b.select(is_real, zero, n.float("mask_filter_value", -10_000.0))?;
        bias = Some(bias.map_or(Ok(filter), |bias| b.add(bias, filter))?);
    }
    if !n.flag("unidirectional", false) {
        return Ok(bias);
    }
    let (key, query) = (b.ramp(keys, 3, 4, I64)?, b.ramp(queries, 2, 4, I64)?);
    // A lone query sees every key.
    let reach = past + keys * (Dim::from(2) - queries).max(0);
    let is_visible = b.sub(key, query).and_then(|ahead| b.less_equal(ahead, reach))?;
    b.select(is_visible, bias.unwrap_or(zero), f64::NEG_INFINITY).map(Some)
}

/// The result with its heads joined, all keys, all values, and the scores if they are asked for.
fn attend(
    b: &mut Emitter,
    n: &Node<'_>,
    operands: [Value; 3],
    masks: Masks,
    past: Option<[Value; 2]>,
) -> Result<Values> {
    let [query, mut key, mut value] = operands;
    let ([batch, _, queries, _], [_, _, fresh, _]) = (b.exactly(query)?, b.exactly(key)?);
    if let Some([keys, values]) = past {
        (key, value) = (b.concat(&[keys, key], 2)?, b.concat(&[values, value], 2)?);
    }
    let (keys, element) = (b.size(key, 2), b.element(query).accumulator());
    let bias = score_bias(b, n, masks, [batch, queries, keys, keys - fresh], element)?;
    let operands: Values = [query, key, value].into_iter().chain(bias).collect();
    let y = b.emit_one(&tensor::ATTENTION, &operands, scale_attribute(n)).and_then(|y| join_heads(b, y))?;
    let mut results: Values = smallvec![y, key, value];
    if n.wants(3) {
        let scores = AttentionScores::new(b, query, key, bias, &scale_attribute(n))?;
        results.push(b.cast_like(scores.biased, query)?);
    }
    Ok(results)
}

fn self_attention(
    b: &mut Emitter,
    n: &Node<'_>,
    projected: Value,
    masks: Masks,
    past: Option<Value>,
) -> Result<Values> {
    for attribute in ["do_rotary", "past_present_share_buffer"] {
        ensure!(!n.flag(attribute, false), Unsupported, "`{attribute}` is not supported");
    }
    let ([_, _, width], heads) = (b.exactly(projected)?, n.count("num_heads")?);
    let sizes = match n.ints("qkv_hidden_sizes") {
        None | Some([]) => [width.floor_div(3); 3],
        Some(&[query, key, value]) => [query, key, value].map(Dim::from),
        Some(_) => bail!(Invalid, "`qkv_hidden_sizes` must have three entries"),
    };
    let [query, key, value] = parts(b, projected, sizes)?.map(|part| split_heads(b, part, heads));
    let past = past.map(|past| Result::Ok([b.pick(past, 0, 0)?, b.pick(past, 0, 1)?])).transpose()?;
    let results = attend(b, n, [query?, key?, value?], masks, past)?;
    if !n.wants(1) {
        return Ok(smallvec![results[0]]);
    }
    Ok(smallvec![results[0], b.stack(&results[1..3], 0)?])
}

/// The queries, keys and values, each `[batch, heads, length, width]`.
fn operands(b: &mut Emitter, n: &Node<'_>) -> Result<[Value; 3]> {
    let (query, heads) = (n.input(0)?, n.count("num_heads")?);
    let unstacked = |b: &mut Emitter, stack: Value, part: usize| {
        let [_, _, _, _, _] = b.exactly(stack)?;
        b.pick(stack, 3, part).and_then(|x| b.move_axis(x, 2, 1))
    };
    let split = |b: &mut Emitter, x: Value| if b.rank(x) == 4 { Ok(x) } else { split_heads(b, x, heads) };
    let mut operands = match (n.optional(1), n.optional(2)) {
        (None, _) => [unstacked(b, query, 0)?, unstacked(b, query, 1)?, unstacked(b, query, 2)?],
        (Some(both), None) => [split(b, query)?, unstacked(b, both, 0)?, unstacked(b, both, 1)?],
        (Some(key), Some(value)) => [split(b, query)?, split(b, key)?, split(b, value)?],
    };
    if let Some(bias) = n.optional(3) {
        let widths = operands.map(|operand| b.size(operand, 3));
        let biases = parts(b, bias, widths.map(|width| width * heads))?;
        // Keys and values that come by heads are a cache, and have had their biases.
        let count = if n.optional(1).is_some_and(|key| b.rank(key) == 4) { 1 } else { 3 };
        for at in 0..count {
            let bias = b.reshape(biases[at], &[heads.into(), Dim::ONE, widths[at]])?;
            operands[at] = b.add(operands[at], bias)?;
        }
    }
    Ok(operands)
}

fn multi_head_attention(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    ensure!(n.optional(8).or(n.optional(9)).is_none(), Unsupported, "a cache that beams share is not supported");
    let past = n.optional(6).map(|keys| Result::Ok([keys, n.input(7)?])).transpose()?;
    let operands = operands(b, n)?;
    attend(b, n, operands, Masks { padding: n.optional(4), bias: n.optional(5) }, past)
}
