//! Norms of a sum: of a layer and its residual, or of embeddings.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{F32, I32, I64};
use irc_dialects::ir::{Value, Values};
use irc_dialects::{Result, attrs, tensor};
use smallvec::smallvec;

use crate::import::emitter::Emitter;
use crate::onnx::node::Node;
use crate::onnx::operators::quantise::quantised_input;
use crate::onnx::operators::{Operator, many};

pub const OPERATORS: &[Operator] = &[
    many("SkipLayerNormalization", 5, "epsilon", |b, n| skip_norm(b, n, true)),
    many("SkipSimplifiedLayerNormalization", 4, "epsilon", |b, n| skip_norm(b, n, false)),
    many("EmbedLayerNormalization", 9, "epsilon mask_index_type", |b, n| {
        let rows = |b: &mut Emitter, input, ids| b.emit_one(&tensor::EMBEDDING, &[ids, n.input(input)?], attrs![]);
        embed_norm(b, n, [n.input(5)?, n.input(6)?], n.optional(8), rows)
    }),
    many("QEmbedLayerNormalization", 18, "epsilon", quantised_embed_norm),
];

fn epsilon(n: &Node<'_>) -> f64 {
    n.float("epsilon", 1e-12)
}

fn skip_norm(b: &mut Emitter, n: &Node<'_>, centres: bool) -> Result<Values> {
    let ([x, skip, scale], bias) = (n.first()?, n.optional(if centres { 4 } else { 3 }));
    let (mut sum, last) = (b.widened(x)?, b.rank_from(x, 1)? - 1);
    // The bias comes first, so that it joins the product that it belongs to.
    for term in bias.into_iter().chain([skip]) {
        sum = b.widened(term).and_then(|term| b.add(sum, term))?;
    }
    let (scale, attrs) = (b.widened(scale)?, attrs![axis = last, eps = epsilon(n)]);
    let (y, mean, variance) = if centres {
        let element = b.element(sum);
        let shift = n.optional(3).map(|shift| b.widened(shift)).transpose()?;
        let shift = shift.map_or_else(|| b.scalar(0, element), Ok)?;
        let (mean, variance) = b.moments(sum, &[last])?;
        (b.emit_one(&tensor::LAYER_NORM, &[sum, scale, shift], attrs)?, mean, variance)
    } else {
        let mean_square = b.square(sum).and_then(|square| b.mean(square, &[last], true))?;
        (b.emit_one(&tensor::RMS_NORM, &[sum, scale], attrs)?, b.full_like(mean_square, 0)?, mean_square)
    };
    let inverse = b.inverse_deviation(variance, epsilon(n))?;
    Ok(smallvec![b.cast_like(y, x)?, b.cast(mean, F32)?, b.cast(inverse, F32)?, b.cast_like(sum, x)?])
}

/// `rows` looks up ids in the table that is the input with some number.
fn embed_norm(
    b: &mut Emitter,
    n: &Node<'_>,
    [scale, shift]: [Value; 2],
    positions: Option<Value>,
    rows: impl Fn(&mut Emitter, usize, Value) -> Result<Value>,
) -> Result<Values> {
    let [batch, length] = b.exactly(n.input(0)?)?;
    let positions = positions.map_or_else(|| b.iota(&[length], 0, I64), Ok)?;
    let mut sum = rows(b, 2, n.input(0)?).and_then(|words| b.widened(words))?;
    for (table, ids) in [(3, positions)].into_iter().chain(n.optional(1).map(|segments| (4, segments))) {
        let term = rows(b, table, ids).and_then(|term| b.widened(term))?;
        sum = b.add(sum, term)?;
    }
    let y = b.all_wide([scale, shift], |b, [scale, shift]| {
        b.emit_one(&tensor::LAYER_NORM, &[sum, scale, shift], attrs![axis = 2, eps = epsilon(n)])
    })?;
    let lengths = match n.optional(7) {
        Some(mask) => b.equal(mask, 1).and_then(|is_set| b.cast(is_set, I32)).and_then(|it| b.sum(it, &[1], false))?,
        None => b.full(&[batch], 0, I32)?,
    };
    Ok(smallvec![y, lengths, b.cast_like(sum, y)?])
}

/// Inputs 2 to 6 are codes. Their scales follow 6 inputs later, and their zero points 11.
fn quantised_embed_norm(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let input = |b: &mut Emitter, number: usize| quantised_input(b, n, [number, number + 6, number + 11], 1);
    let (scale, shift) = (input(b, 5)?, input(b, 6)?);
    let parameters = [b.dequantised(scale)?, b.dequantised(shift)?];
    embed_norm(b, n, parameters, None, |b, table, ids| {
        let mut rows = input(b, table)?;
        rows.codes.value = b.gather(rows.codes.value, ids, 0)?;
        b.dequantised(rows)
    })
}
