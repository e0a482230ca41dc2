//! Norms, paddings and shuffles of tensors with a batch, channels and spatial dims.

use irc_dialects::internal::*;
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, bail, ensure, error};

use super::{Emitter, Node, Table};
use crate::lowering::{Border, span};

pub(super) const TABLE: Table = &[
    ("batch_norm", |b, n| channels_first(b, n, batch_norm)),
    // What this changes in place are the running statistics, which no result depends on.
    ("batch_norm_", |b, n| channels_first(b, n, batch_norm)),
    ("sync_batch_norm_", |b, n| channels_first(b, n, batch_norm)),
    ("group_norm", |b, n| channels_first(b, n, |b, n, x| group_norm(b, n, x, n.int("groups")?.into()))),
    ("instance_norm", |b, n| channels_first(b, n, |b, n, x| group_norm(b, n, x, b.size(x, 1)))),
    ("prelu", |b, n| if n.text("mode")? == "channel" { channels_first(b, n, prelu) } else { plain_prelu(b, n) }),
    ("pad3d", |b, n| channels_first(b, n, pad)),
    ("pixel_shuffle", |b, n| channels_first(b, n, pixel_shuffle)),
    ("pixel_unshuffle", |b, n| channels_first(b, n, pixel_unshuffle)),
    ("channel_shuffle", |b, n| channels_first(b, n, channel_shuffle)),
    ("temporal_shift", |b, n| channels_first(b, n, temporal_shift)),
    ("maxout", maxout),
];

/// Computes with the channels in dim 1, wherever `data_format` has them.
pub(super) fn channels_first(
    b: &mut Emitter,
    n: &Node<'_>,
    compute: fn(&mut Emitter, &Node<'_>, Value) -> Result<Value>,
) -> Result<Value> {
    let last = b.rank_from(n.x()?, 2)? - 1;
    if !n.has_attr("data_format") || !n.text("data_format")?.ends_with('C') {
        return compute(b, n, n.x()?);
    }
    let x = b.move_axis(n.x()?, last, 1)?;
    let result = compute(b, n, x)?;
    ensure!(b.rank(result) == last + 1, Invalid, "the operands' ranks do not fit");
    b.move_axis(result, 1, last)
}

/// An optional operand with one element for each channel.
fn factor(b: &mut Emitter, n: &Node<'_>, x: Value, at: usize, default: i64) -> Result<Value> {
    let (channels, element) = (b.size(x, 1), b.element(x));
    n.optional(at)?.map_or_else(|| b.full(&[channels], default, element), Ok)
}

fn batch_norm(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    let is_fixed = (n.flag("is_test")? && !n.flag("trainable_statistics")?) || n.flag("use_global_stats")?;
    let (mean, variance) = match is_fixed {
        true => (n.input(1)?, n.input(2)?),
        false => b.widened(x).and_then(|x| b.moments(x, &[&[0], &span(2..b.rank(x))[..]].concat()))?,
    };
    let (scale, bias) = (factor(b, n, x, 3, 1)?, factor(b, n, x, 4, 0)?);
    b.batch_norm(x, [scale, bias, mean, variance], n.float("epsilon")?)
}

fn group_norm(b: &mut Emitter, n: &Node<'_>, x: Value, groups: Dim) -> Result<Value> {
    let (scale, bias) = (factor(b, n, x, 1, 1)?, factor(b, n, x, 2, 0)?);
    b.group_norm(x, groups, scale, bias, n.float("epsilon")?)
}

fn prelu(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    let slopes = b.per_channel(n.input(1)?, x)?;
    b.leaky_relu(x, slopes)
}

fn plain_prelu(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let slopes = if n.text("mode")? == "all" { b.reshape(n.input(1)?, &[])? } else { n.input(1)? };
    b.leaky_relu(n.x()?, slopes)
}

/// The amounts come in pairs, for the last dim first.
fn pad(b: &mut Emitter, n: &Node<'_>, mut x: Value) -> Result<Value> {
    let (amounts, mode) = (n.offsets(b, 1)?, n.text("mode")?);
    ensure!(amounts.len() == 6 && b.rank(x) == 5, Invalid, "it takes 5 dims and 6 amounts");
    for (axis, pair) in (2..5).rev().zip(amounts.chunks(2)) {
        x = match mode.as_str() {
            "constant" => b.pad_axis(x, axis, pair[0], pair[1], n.value("pad_value", n.element()?)?)?,
            "reflect" => b.pad_from_inside(x, axis, pair[0], pair[1], Border::Reflect)?,
            "replicate" => b.pad_from_inside(x, axis, pair[0], pair[1], Border::Edge)?,
            "circular" => b.pad_from_inside(x, axis, pair[0], pair[1], Border::Wrap)?,
            _ => bail!(Invalid, "there is no mode `{mode}`"),
        };
    }
    Ok(x)
}

fn pixel_shuffle(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    let ([batch, channels, height, width], factor) = (b.exactly(x)?, Dim::from(n.count("upscale_factor")?));
    let channels = channels.floor_div(factor * factor);
    let blocks = b.reshape(x, &[batch, channels, factor, factor, height, width])?;
    let woven = b.transpose(blocks, &[0, 1, 4, 2, 5, 3])?;
    b.reshape(woven, &[batch, channels, height * factor, width * factor])
}

fn pixel_unshuffle(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    let ([batch, channels, height, width], factor) = (b.exactly(x)?, Dim::from(n.count("downscale_factor")?));
    let (height, width) = (height.floor_div(factor), width.floor_div(factor));
    let woven = b.reshape(x, &[batch, channels, height, factor, width, factor])?;
    let blocks = b.transpose(woven, &[0, 1, 3, 5, 2, 4])?;
    b.merge(blocks, 1..4)
}

fn channel_shuffle(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    let groups = Dim::from(n.count("groups")?);
    let grouped = b.regroup(x, 1..2, &[groups, b.size(x, 1).floor_div(groups)])?;
    let dealt = b.move_axis(grouped, 1, 2)?;
    b.merge(dealt, 1..3)
}

/// The batch holds clips of frames. One share of the channels comes from the frame before, and one from the next.
fn temporal_shift(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    let (frames, channels, ratio) = (Dim::from(n.count("seg_num")?), b.size(x, 1), n.float("shift_ratio")? as f32);
    let count = channels.as_constant().ok_or_else(|| error!(Unsupported, "the channels must be a constant"))?;
    let [first, second] = [1.0, 2.0].map(|shares| Dim::from((count as f32 * shares * ratio) as i64));
    let clips = b.regroup(x, 0..1, &[b.size(x, 0).floor_div(frames), frames])?;
    let mut pieces = Vec::new();
    for (start, end, delay) in [(Dim::ZERO, first, 1), (first, second, -1), (second, channels, 0)] {
        let piece = b.slice(clips, 2, start, end)?;
        pieces.push(b.pad_axis(piece, 1, delay.into(), (-delay).into(), 0)?);
    }
    b.concat(&pieces, 2).and_then(|shifted| b.merge(shifted, 0..2))
}

fn maxout(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, groups) = (n.x()?, Dim::from(n.count("groups")?));
    let axis = n.axis_of(b, "axis", x)?;
    let grouped = b.regroup(x, axis..axis + 1, &[b.size(x, axis).floor_div(groups), groups])?;
    b.first_max(grouped, &[axis + 1], false)
}
