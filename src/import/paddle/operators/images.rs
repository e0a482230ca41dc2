//! Operations on tensors of a batch, channels and spatial dims.

use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{Reducer, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, bail, ensure, error};

use super::{Emitter, Node, Table};
use crate::import::lowering::resize::{Coordinates, Filter, Resize, Rounding, scaled_size};
use crate::import::lowering::window::Windows;
use crate::import::lowering::{Border, span};

pub(super) const TABLE: Table = &[
    ("conv2d", |b, n| channels_first(b, n, conv)),
    ("conv3d", |b, n| channels_first(b, n, conv)),
    ("depthwise_conv2d", |b, n| channels_first(b, n, conv)),
    ("conv2d_transpose", |b, n| channels_first(b, n, conv_transpose)),
    ("conv3d_transpose", |b, n| channels_first(b, n, conv_transpose)),
    ("depthwise_conv2d_transpose", |b, n| channels_first(b, n, conv_transpose)),
    ("pool2d", |b, n| channels_first(b, n, pool)),
    ("pool3d", |b, n| channels_first(b, n, pool)),
    ("max_pool2d_with_index", |b, n| channels_first(b, n, pool)),
    ("max_pool3d_with_index", |b, n| channels_first(b, n, pool)),
    ("batch_norm", |b, n| channels_first(b, n, batch_norm)),
    // What this changes in place are the running statistics, which no result depends on.
    ("batch_norm_", |b, n| channels_first(b, n, batch_norm)),
    ("group_norm", |b, n| channels_first(b, n, |b, n, x| group_norm(b, n, x, n.int("groups")?.into()))),
    ("instance_norm", |b, n| channels_first(b, n, |b, n, x| group_norm(b, n, x, b.size(x, 1)))),
    ("prelu", |b, n| if n.text("mode")? == "channel" { channels_first(b, n, prelu) } else { plain_prelu(b, n) }),
    ("pad3d", |b, n| channels_first(b, n, pad)),
    ("pixel_shuffle", |b, n| channels_first(b, n, pixel_shuffle)),
    ("nearest_interp", |b, n| channels_first(b, n, interpolate)),
    ("linear_interp", |b, n| channels_first(b, n, interpolate)),
    ("bilinear_interp", |b, n| channels_first(b, n, interpolate)),
    ("trilinear_interp", |b, n| channels_first(b, n, interpolate)),
    ("bicubic_interp", |b, n| channels_first(b, n, interpolate)),
];

/// Computes with the channels in dim 1, wherever `data_format` has them.
fn channels_first(
    b: &mut Emitter,
    n: &Node<'_>,
    compute: fn(&mut Emitter, &Node<'_>, Value) -> Result<Value>,
) -> Result<Value> {
    let last = b.rank_from(n.x()?, 2)? - 1;
    if n.op.attr("data_format").is_none() || !n.text("data_format")?.ends_with('C') {
        return compute(b, n, n.x()?);
    }
    let x = b.move_axis(n.x()?, last, 1)?;
    let result = compute(b, n, x)?;
    ensure!(b.rank(result) == last + 1, Invalid, "the operands' ranks do not fit");
    b.move_axis(result, 1, last)
}

fn windows(b: &Emitter, n: &Node<'_>, x: Value, sizes: &[Dim]) -> Result<Windows> {
    let (count, mut windows) = (sizes.len(), Windows::new(sizes));
    ensure!(b.rank(x) == count + 2, Invalid, "a window of {count} dims does not fit {}", b.ty(x));
    for (name, list) in [("strides", &mut windows.strides), ("dilations", &mut windows.dilations)] {
        if n.op.attr(name).is_some() {
            *list = n.ints(name)?;
        }
        let fits = list.len() == count && list.iter().all(|step| (1..=i32::MAX.into()).contains(step));
        ensure!(fits, Invalid, "`{name}` must be {count} positive numbers");
    }
    let (amounts, given) = (n.sizes("paddings")?, n.op.attr("padding_algorithm").is_some());
    match if given { n.text("padding_algorithm")? } else { String::new() }.as_str() {
        "VALID" => {}
        "SAME" => {
            // Paddle drops the dilation here.
            windows.dilations.fill(1);
            windows.pad_same(&b.shape(x)[2..], true);
        }
        _ if amounts.len() == count => (windows.low, windows.high) = (amounts.clone(), amounts),
        _ if amounts.len() == 2 * count => {
            (windows.low, windows.high) = amounts.chunks(2).map(|pair| (pair[0], pair[1])).unzip()
        }
        _ => bail!(Invalid, "`paddings` must have one or two entries for each of {count} dims"),
    }
    Ok(windows)
}

fn filter_windows(b: &Emitter, n: &Node<'_>, x: Value) -> Result<Windows> {
    b.rank_from(n.input(1)?, 3)?;
    windows(b, n, x, &b.shape(n.input(1)?)[2..])
}

fn conv(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    b.conv(x, n.input(1)?, &filter_windows(b, n, x)?, n.int("groups")?)
}

fn conv_transpose(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    let (mut windows, groups) = (filter_windows(b, n, x)?, n.int("groups")?);
    ensure!(groups >= 1, Invalid, "there are no groups of channels");
    let (wanted, extra) =
        (if n.has(2) { n.dims(b, 2, false)? } else { n.sizes("output_size")? }, n.sizes("output_padding")?);
    for axis in 0..windows.sizes.len() {
        let full = (b.size(x, axis + 2) - 1) * windows.strides[axis] + windows.reach(axis);
        windows.high[axis] = match wanted.get(axis) {
            Some(&size) => full - windows.low[axis] - size,
            None => windows.high[axis] - extra.get(axis).copied().unwrap_or(Dim::ZERO),
        };
    }
    b.conv_transpose(x, n.input(1)?, &windows, groups)
}

fn pool(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    let sizes = if n.has(1) { n.dims(b, 1, false)? } else { n.sizes("kernel_size")? };
    let kind = if n.op.attr("pooling_type").is_some() { n.text("pooling_type")? } else { "max".to_owned() };
    ensure!(kind == "max" || kind == "avg", Unsupported, "`{kind}` pooling is not supported");
    let (mut windows, is_max) = (windows(b, n, x, &sizes)?, kind == "max");
    if n.flag("global_pooling")? || n.flag("adaptive")? {
        let counts = if n.flag("global_pooling")? { vec![Dim::ONE; sizes.len()] } else { sizes };
        return (2..).zip(counts).try_fold(x, |x, (axis, count)| adaptive_pool(b, x, axis, count, is_max));
    }
    let rounds_up = n.flag("ceil_mode")?;
    if !is_max {
        return b.average_pool(x, &windows, rounds_up, !n.flag("exclusive")?);
    }
    if rounds_up {
        windows = windows.rounded_up();
    }
    b.pool(Reducer::Max, x, &windows)
}

/// Window `i` of `count` runs from `floor(i * size / count)` to `ceil((i + 1) * size / count)`.
fn adaptive_pool(b: &mut Emitter, x: Value, axis: usize, count: Dim, is_max: bool) -> Result<Value> {
    let (size, rank, element) = (b.size(x, axis), b.rank(x) + 1, b.element(x));
    if let Some(width) = size.exact_div(count) {
        let windows = b.regroup(x, axis..axis + 1, &[count, width])?;
        return if is_max { b.max(windows, &[axis + 1], false) } else { b.mean(windows, &[axis + 1], false) };
    }
    let (window, position) = (b.ramp(count, axis, rank, I64)?, b.ramp(size, axis + 1, rank, I64)?);
    let (start, place) = (b.mul(window, size)?, b.mul(position, count)?);
    let offset = b.sub(place, start)?;
    let (after_start, before_end) = (b.greater(offset, -count)?, b.less(offset, size)?);
    let (is_inside, x) = (b.and(after_start, before_end)?, b.unsqueeze(x, &[axis])?);
    let reducer = if is_max { Reducer::Max } else { Reducer::Sum };
    let folded = b
        .select(is_inside, x, reducer.identity(element))
        .and_then(|kept| b.reduce(reducer, kept, &[axis + 1], false))?;
    if is_max {
        return Ok(folded);
    }
    let widths = b.cast(is_inside, element).and_then(|ones| b.sum(ones, &[1], false))?;
    b.div(folded, widths)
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
    let (amounts, mode) = (n.dims(b, 1, true)?, n.text("mode")?);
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
    let ([batch, channels, height, width], factor) = (b.exactly(x)?, Dim::from(n.int("upscale_factor")?));
    let channels = channels.floor_div(factor * factor);
    let blocks = b.reshape(x, &[batch, channels, factor, factor, height, width])?;
    let woven = b.transpose(blocks, &[0, 1, 4, 2, 5, 3])?;
    b.reshape(woven, &[batch, channels, height * factor, width * factor])
}

fn interpolate(b: &mut Emitter, n: &Node<'_>, mut x: Value) -> Result<Value> {
    let (count, method, aligned) = (b.rank(x) - 2, n.text("interp_method")?, n.flag("align_corners")?);
    let mut scales = match n.optional(3)? {
        Some(scales) => b.tensor(scales).ok_or_else(|| error!(Unsupported, "the scale must be a constant"))?.to_f64(),
        None => n.floats("scale")?,
    };
    if let [only] = scales[..] {
        scales = vec![only; count];
    }
    let sizes = match [2, 1].into_iter().find(|&at| n.has(at)) {
        Some(at) => {
            scales.clear();
            n.dims(b, at, false)?
        }
        None if scales.is_empty() => {
            let names = ["out_d", "out_h", "out_w"].into_iter().skip(3usize.saturating_sub(count));
            names.map(|name| n.int(name).map(Dim::from)).collect::<Result<_>>()?
        }
        None => b.shape(x)[2..]
            .iter()
            .zip(&scales)
            .map(|(&size, &scale)| scaled_size(size, scale))
            .collect::<Result<_>>()?,
    };
    ensure!(sizes.len() == count, Invalid, "it needs a size or a scale for each of {count} dims");
    let (filter, coordinates) = match method.as_str() {
        "nearest" => {
            (Filter::Nearest(if aligned { Rounding::HalfUp } else { Rounding::Floor }), Coordinates::Asymmetric)
        }
        "bicubic" => (Filter::Cubic(-0.75), Coordinates::HalfPixel),
        _ if n.int("align_mode")? == 1 => (Filter::Linear, Coordinates::Asymmetric),
        _ => (Filter::Linear, Coordinates::PytorchHalfPixel),
    };
    let coordinates = if aligned { Coordinates::AlignCorners } else { coordinates };
    for (at, size) in sizes.into_iter().enumerate() {
        let scale = scales.get(at).copied().filter(|_| !aligned);
        x = b.resize(
            x,
            at + 2,
            &Resize { size, scale, filter, coordinates, antialias: false, excludes_outside: false },
        )?;
    }
    Ok(x)
}
