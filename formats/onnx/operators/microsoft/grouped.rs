//! The attention and the position embedding that ONNX Runtime's builders of language models write.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::tensor::AttentionScores;
use irc_dialects::{Result, bail, ensure, tensor};
use smallvec::smallvec;

use super::attention::{parts, scale_attribute};
use crate::import::emitter::Emitter;
use crate::onnx::node::Node;
use crate::onnx::operators::attention::{join_heads, shared, split_heads};
use crate::onnx::operators::{Operator, many, one};

const ATTENTION: &str = "causal do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale smooth_softmax softcap";
/// The later inputs are for a quantised cache, norms of the heads and ragged queries.
const KNOWN_INPUTS: usize = 12;

pub const OPERATORS: &[Operator] = &[
    many("GroupQueryAttention", 17, ATTENTION, group_query_attention),
    one("RotaryEmbedding", 4, "interleaved is_packed_batching num_heads rotary_embedding_dim scale", rotary_embedding),
];

/// Turns `[batch, heads, length, width]` by the rows of two tables at `[batch, length]`.
fn turned(b: &mut Emitter, x: Value, tables: [Value; 2], positions: Value, interleaved: bool) -> Result<Value> {
    let ([_, _], [_, half]) = (b.exactly(positions)?, b.exactly(tables[0])?);
    let [cos, sin] = tables.map(|table| b.gather(table, positions, 0).and_then(|rows| b.unsqueeze(rows, &[1])));
    b.rotary(x, [cos?, sin?], half * 2, interleaved)
}

fn rotary_embedding(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    ensure!(n.float("scale", 1.0) == 1.0, Unsupported, "a `scale` is not supported");
    let [packed, mut positions, cos, sin] = n.first()?;
    let x = match (b.shape(packed).as_slice(), n.int("num_heads", 0)) {
        ([_, _, _, _], _) => packed,
        (&[_, _, hidden], 0) => {
            let [_, half] = b.exactly(cos)?;
            b.regroup(packed, 2..3, &[hidden.floor_div(half * 2), half * 2]).and_then(|x| b.move_axis(x, 2, 1))?
        }
        _ => split_heads(b, packed, n.count("num_heads")?)?,
    };
    if b.rank(positions) < 2 {
        let (first, steps) = (b.reshape(positions, &[Dim::ONE; 2])?, b.ramp(b.size(x, 2), 1, 2, b.element(positions))?);
        positions = b.add(first, steps)?;
    }
    let y = turned(b, x, [cos, sin], positions, n.flag("interleaved", false))?;
    if b.rank(packed) == 4 { Ok(y) } else { join_heads(b, y) }
}

/// The queries, keys and values, each `[batch, heads, length, width]`.
fn operands(b: &mut Emitter, n: &Node<'_>) -> Result<[Value; 3]> {
    let (heads, key_heads) = (n.count("num_heads")?, n.count("kv_num_heads")?);
    let [query, key, value] = if n.optional(1).is_some() {
        n.first()?
    } else {
        let [_, _, hidden] = b.exactly(n.input(0)?)?;
        let width = hidden.floor_div(heads + 2 * key_heads);
        parts(b, n.input(0)?, [heads, key_heads, key_heads].map(|heads| width * heads))?
    };
    Ok([split_heads(b, query, heads)?, split_heads(b, key, key_heads)?, split_heads(b, value, key_heads)?])
}

/// Where in the cache each sequence's new tokens go.
struct Cache {
    length: Dim,
    /// The first of them, the last that is not padding, and all, to broadcast to `[batch, heads, tokens, width]`.
    starts: Value,
    lasts: Value,
    places: Value,
}

impl Cache {
    fn new(b: &mut Emitter, n: &Node<'_>, [batch, tokens]: [Dim; 2]) -> Result<Self> {
        let total = n.size(b, 6)?;
        let lasts = b.cast(n.input(5)?, I64).and_then(|it| b.reshape(it, &[batch, Dim::ONE, Dim::ONE, Dim::ONE]))?;
        // A first prompt may be padded at its end, so it starts at 0 whatever its length is.
        let starts = b.add(lasts, Dim::ONE - tokens).and_then(|starts| b.maximum(starts, 0))?;
        let places = b.ramp(tokens, 2, 4, I64).and_then(|steps| b.add(starts, steps))?;
        let past = n.optional(3).map(|past| b.exactly(past).map(|[_, _, length, _]| length)).transpose()?;
        Ok(Self { length: b.simplify(past.map_or(total, |past| total.max(past))), starts, lasts, places })
    }

    /// With zeros after the end of an axis, up to the cache's length.
    fn filled_up(&self, b: &mut Emitter, x: Value, axis: usize) -> Result<Value> {
        let missing = self.length - b.size(x, axis);
        b.pad_axis(x, axis, Dim::ZERO, missing, 0)
    }

    /// The past up to the new tokens, then those, then zeros.
    fn updated(&self, b: &mut Emitter, past: Option<Value>, fresh: Value) -> Result<Value> {
        let (mut shape, element) = (b.shape(fresh), b.element(fresh));
        let places = b.broadcast(self.places, &shape)?;
        shape[2] = self.length;
        let before = match past {
            Some(past) => {
                let padded = self.filled_up(b, past, 2)?;
                let is_past = b.ramp(self.length, 2, 4, I64).and_then(|place| b.less(place, self.starts))?;
                b.select(is_past, padded, 0)?
            }
            None => b.full(&shape, 0, element)?,
        };
        b.scatter_elements([before, places, fresh], 2, None)
    }

    /// Which keys each query sees.
    fn visible(&self, b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
        let key = b.ramp(self.length, 3, 4, I64)?;
        if !n.flag("causal", true) {
            return b.less_equal(key, self.lasts);
        }
        let behind = b.sub(self.places, key)?;
        let is_earlier = b.greater_equal(behind, 0)?;
        match n.int("local_window_size", -1) {
            ..0 => Ok(is_earlier),
            window => b.less(behind, window).and_then(|is_near| b.and(is_earlier, is_near)),
        }
    }
}

fn group_query_attention(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    if let Some(input) = (KNOWN_INPUTS..n.inputs.len()).find(|&input| n.optional(input).is_some()) {
        bail!(Unsupported, "its input {input} is not supported");
    }
    let [mut query, mut key, value] = operands(b, n)?;
    let [batch, heads, tokens, _] = b.exactly(query)?;
    let cache = Cache::new(b, n, [batch, tokens])?;
    if n.flag("do_rotary", false) {
        let positions = n.optional(9).map_or_else(|| b.reshape(cache.places, &[batch, tokens]), Ok)?;
        let (tables, interleaved) = ([n.input(7)?, n.input(8)?], n.flag("rotary_interleaved", false));
        query = turned(b, query, tables, positions, interleaved)?;
        key = turned(b, key, tables, positions, interleaved)?;
    }
    let (keys, values) = (cache.updated(b, n.optional(3), key)?, cache.updated(b, n.optional(4), value)?);

    let element = b.element(query).accumulator();
    let bias = match n.optional(10) {
        Some(bias) => b.exactly(bias).and_then(|[_, _, _, _]| b.cast(bias, element))?,
        None => b.full(&[Dim::ONE, Dim::ONE, Dim::ONE, cache.length], 0, element)?,
    };
    let bias = cache.filled_up(b, bias, 3)?;
    let bias = cache.visible(b, n).and_then(|is_visible| b.select(is_visible, bias, f64::NEG_INFINITY))?;
    let mut attrs = scale_attribute(n);
    if let Some(cap) = n.maybe_float("softcap").filter(|&cap| cap > 0.0) {
        attrs = attrs.with("softcap", cap);
    }
    let operands = [query, shared(b, keys, 1, heads)?, shared(b, values, 1, heads)?, bias];
    let mut y = b.emit_one(&tensor::ATTENTION, &operands, attrs.clone())?;
    if n.optional(11).is_some() || n.int("smooth_softmax", 0) == 1 {
        // A sink is one more score, with no value. The others keep this share of the weight.
        let scores = AttentionScores::new(b, query, operands[1], Some(bias), &attrs)?.biased;
        let mut odds = b.log_sum_exp(scores, &[3], true)?;
        if let Some(sinks) = n.optional(11) {
            let sinks = b.cast(sinks, element).and_then(|sinks| b.along(sinks, 1, 4))?;
            odds = b.sub(odds, sinks)?;
        }
        y = b.wide(y, |b, y| b.sigmoid(odds).and_then(|share| b.mul(y, share)))?;
    }
    Ok(smallvec![join_heads(b, y)?, keys, values])
}
