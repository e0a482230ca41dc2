//! Attention, and the position embedding that goes with it.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{Bool, F32, I64};
use irc_dialects::ir::{Attrs, BinaryOp, ElementType, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::tensor::AttentionScores;
use irc_dialects::{Result, attrs, bail, ensure, tensor};
use smallvec::smallvec;

use super::{Emitter, Node, Operator, many, one};

const ATTENTION: &str = "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision left_window_size right_window_size";

pub const OPERATORS: &[Operator] = &[
    many("Attention", 7, ATTENTION, attention),
    many("LinearAttention", 6, "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads", linear_attention),
    one("RotaryEmbedding", 4, "interleaved num_heads rotary_embedding_dim", rotary_embedding),
];

/// `[batch, length, heads * width]` as `[batch, length, heads, width]`.
fn unpacked(b: &mut Emitter, x: Value, heads: i64) -> Result<Value> {
    let [_, _, hidden] = b.exactly(x)?;
    b.regroup(x, 2..3, &[heads.into(), hidden.floor_div(heads)])
}

/// `[batch, length, heads * width]` as `[batch, heads, length, width]`.
pub fn split_heads(b: &mut Emitter, x: Value, heads: i64) -> Result<Value> {
    unpacked(b, x, heads).and_then(|x| b.move_axis(x, 2, 1))
}

pub fn join_heads(b: &mut Emitter, x: Value) -> Result<Value> {
    b.move_axis(x, 1, 2).and_then(|x| b.merge(x, 2..4))
}

/// An operand as `[batch, heads, length, width]`.
fn by_heads(b: &mut Emitter, n: &Node<'_>, input: usize, heads: &str) -> Result<Value> {
    let x = n.input(input)?;
    if b.rank(x) == 4 { Ok(x) } else { split_heads(b, x, n.count(heads)?) }
}

/// Repeats each head, so that there are `heads` along the axis.
pub fn shared(b: &mut Emitter, x: Value, axis: usize, heads: Dim) -> Result<Value> {
    let own = b.size(x, axis);
    ensure!(
        own != Dim::ZERO && heads.modulo(own).as_constant().is_none_or(|rest| rest == 0),
        Invalid,
        "{heads} heads cannot share {own}"
    );
    b.repeat_each(x, axis, heads.floor_div(own))
}

/// One over the root of a head's size, in f32.
fn default_scale(b: &mut Emitter, width: Dim) -> Result<Value> {
    let width = b.scalar(width, F32)?;
    b.rsqrt(width)
}

/// Which of `keys` keys each of `queries` queries may see, by their positions; None for all.
fn visible(b: &mut Emitter, n: &Node<'_>, queries: Dim, keys: Dim, past: Dim) -> Result<Option<Value>> {
    let (key, steps) = (b.ramp(keys, 3, 4, I64)?, b.ramp(queries, 2, 4, I64)?);
    let (mut query, mut conditions) = (b.affine(steps, 1, past)?, Vec::new());
    if let Some(lengths) = n.optional(6) {
        let lengths = b.along(lengths, 0, 4)?;
        conditions.push(b.less(key, lengths)?);
        query = b.sub(lengths, queries).and_then(|offsets| b.add(steps, offsets))?;
    }
    let ahead = b.sub(key, query)?;
    let causal = if n.flag("is_causal", false) { 0 } else { -1 };
    for (reach, sign, op) in [
        (causal, 1, BinaryOp::LessEqual),
        (n.int("right_window_size", -1), 1, BinaryOp::LessEqual),
        (n.int("left_window_size", -1), -1, BinaryOp::GreaterEqual),
    ] {
        if reach >= 0 {
            conditions.push(b.binary(op, ahead, reach * sign)?);
        }
    }
    conditions.pop().map(|last| conditions.into_iter().try_fold(last, |all, next| b.and(all, next))).transpose()
}

/// What is added to the scores: `-inf` where a key is hidden.
fn score_bias(
    b: &mut Emitter,
    n: &Node<'_>,
    [queries, keys]: [Dim; 2],
    past: Dim,
    element: ElementType,
) -> Result<Option<Value>> {
    let (zero, mut bias) = (b.scalar(0, element)?, None);
    if let Some(mask) = n.optional(3) {
        let mask =
            if b.element(mask) == Bool { b.select(mask, zero, f64::NEG_INFINITY)? } else { b.cast(mask, element)? };
        let last = b.rank_from(mask, 1)? - 1;
        let short = if n.opset < 24 && b.size(mask, last) == Dim::ONE { Dim::ZERO } else { keys - b.size(mask, last) };
        bias = Some(b.pad_axis(mask, last, Dim::ZERO, short.max(0), f64::NEG_INFINITY)?);
    }
    match visible(b, n, queries, keys, past)? {
        Some(is_visible) => b.select(is_visible, bias.unwrap_or(zero), f64::NEG_INFINITY).map(Some),
        None => Ok(bias),
    }
}

fn attention(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let query = by_heads(b, n, 0, "q_num_heads")?;
    let (mut key, mut value) = (by_heads(b, n, 1, "kv_num_heads")?, by_heads(b, n, 2, "kv_num_heads")?);
    let ([_, heads, queries, _], fresh) = (b.exactly(query)?, b.size(key, 2));
    if n.optional(4).or(n.optional(5)).is_some() {
        ensure!(n.optional(6).is_none(), Invalid, "it cannot take both a past and the keys' lengths");
        (key, value) = (b.concat(&[n.input(4)?, key], 2)?, b.concat(&[n.input(5)?, value], 2)?);
    }
    let (keys, values) = (shared(b, key, 1, heads)?, shared(b, value, 1, heads)?);
    let (length, element) = (b.size(key, 2), b.element(query).accumulator());
    let (bias, attrs) = (score_bias(b, n, [queries, length], length - fresh, element)?, attention_attributes(n)?);
    let operands: Values = [query, keys, values].into_iter().chain(bias).collect();
    let mut y = b.emit_one(&tensor::ATTENTION, &operands, attrs.clone())?;
    if b.rank(n.input(0)?) == 3 {
        y = join_heads(b, y)?;
    }
    if !n.wants(3) {
        return Ok(smallvec![y, key, value]);
    }
    let scores = AttentionScores::new(b, query, keys, bias, &attrs)?;
    let shown = match n.int("qk_matmul_output_mode", 0) {
        0 => scores.products,
        1 => scores.capped,
        2 => scores.biased,
        3 => scores.weights,
        mode => bail!(Invalid, "`qk_matmul_output_mode` cannot be {mode}"),
    };
    Ok(smallvec![y, key, value, b.cast_like(shown, query)?])
}

fn attention_attributes(n: &Node<'_>) -> Result<Attrs> {
    let mut attrs = attrs![];
    if let Some(scale) = n.maybe_float("scale") {
        attrs = attrs.with("scale", scale);
    }
    if let Some(cap) = n.maybe_float("softcap").filter(|&cap| cap != 0.0) {
        attrs = attrs.with("softcap", cap);
    }
    if n.int("softmax_precision", 0) != 0 {
        attrs = attrs.with("precision", n.element("softmax_precision", F32)?);
    }
    // Under a causal mask alone, each query sees the first key.
    if n.optional(3).or(n.optional(6)).is_some() || n.int("left_window_size", -1) >= 0 {
        attrs = attrs.with("zero_if_blind", true);
    }
    Ok(attrs)
}

fn linear_attention(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let rules =
        [("gated_delta", (true, true)), ("gated", (true, false)), ("delta", (false, true)), ("linear", (false, false))];
    let ((decays, corrects), key_heads) = (n.choice("update_rule", &rules)?, n.count("kv_num_heads")?);
    let heads = if n.int("v_num_heads", 0) == 0 { key_heads } else { n.count("v_num_heads")? };
    let output_heads = Dim::from(heads.max(n.count("q_num_heads")?));
    // Each is [batch, length, heads, width].
    let mut read = |input: usize, own: i64, heads: Dim| {
        let x = b.cast(n.input(input)?, F32).and_then(|x| unpacked(b, x, own))?;
        shared(b, x, 2, heads)
    };
    let query = read(0, n.count("q_num_heads")?, output_heads)?;
    let (key, value) = (read(1, key_heads, heads.into())?, read(2, heads, heads.into())?);
    let decay = decays.then(|| read(4, heads, heads.into())).transpose()?;
    let rate = corrects.then(|| b.cast(n.input(5)?, F32).and_then(|rate| b.along(rate, 0, 4))).transpose()?;
    let ([batch, length, _, width], like) = (b.exactly(key)?, n.optional(3).unwrap_or(n.input(0)?));
    let scale = match n.float("scale", 0.0) {
        0.0 => default_scale(b, width)?,
        scale => b.scalar(scale, F32)?,
    };
    let shape = [batch, heads.into(), width, b.size(value, 3)];
    let initial = match n.optional(3) {
        Some(past) => b.cast(past, F32).and_then(|past| b.reshape(past, &shape))?,
        None => b.full(&shape, 0, F32)?,
    };
    let (last, stacked) = b.scan(length, &[initial], |b, step, states| {
        let (mut state, key, mut update) = (states[0], b.gather(key, step, 1)?, b.gather(value, step, 1)?);
        if let Some(decay) = decay {
            let kept = b.gather(decay, step, 1).and_then(|decay| b.exp(decay))?;
            state = b.along(kept, 0, 4).and_then(|kept| b.mul(state, kept))?;
        }
        if let Some(rate) = rate {
            let surprise = b.einsum("bhkv,bhk->bhv", &[state, key]).and_then(|recalled| b.sub(update, recalled))?;
            update = b.gather(rate, step, 1).and_then(|rate| b.mul(rate, surprise))?;
        }
        let state = b.einsum("bhk,bhv->bhkv", &[key, update]).and_then(|outer| b.add(state, outer))?;
        let operands = [b.gather(query, step, 1)?, shared(b, state, 1, output_heads)?];
        let output = b.einsum("bhk,bhkv->bhv", &operands).and_then(|output| b.mul(output, scale))?;
        Ok((smallvec![state], [output].into_iter().chain(n.wants(2).then_some(state)).collect()))
    })?;
    let y = b.move_axis(stacked[0], 0, 1).and_then(|y| b.merge(y, 2..4))?;
    let mut results: Values = smallvec![b.cast_like(y, n.input(0)?)?, b.cast_like(last[0], like)?];
    if let Some(&states) = stacked.get(1) {
        results.push(b.move_axis(states, 0, 1).and_then(|states| b.cast_like(states, like))?);
    }
    Ok(results)
}

fn rotary_embedding(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [packed, cos, sin] = n.first()?;
    let (x, heads_axis) =
        if b.rank(packed) == 4 { (packed, 1) } else { (unpacked(b, packed, n.count("num_heads")?)?, 2) };
    let width = b.size(x, 3);
    let rotated = if n.int("rotary_embedding_dim", 0) == 0 { width } else { n.count("rotary_embedding_dim")?.into() };
    let mut table = |table: Value| {
        let rows = n.optional(3).map_or(Ok(table), |positions| b.gather(table, positions, 0))?;
        let [_, _, _] = b.exactly(rows)?;
        b.unsqueeze(rows, &[heads_axis])
    };
    let angles = [table(cos)?, table(sin)?];
    let y = b.rotary(x, angles, rotated, n.flag("interleaved", false))?;
    let shape = b.shape(packed);
    b.reshape(y, &shape)
}
