//! Convolutions, and the columns and frames that their windows make.

use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, bail, ensure};

use super::images::channels_first;
use super::{Emitter, Node, Table};
use crate::lowering::window::Windows;

pub(super) const TABLE: Table = &[
    ("conv2d", |b, n| channels_first(b, n, conv)),
    ("conv3d", |b, n| channels_first(b, n, conv)),
    ("depthwise_conv2d", |b, n| channels_first(b, n, conv)),
    ("conv2d_transpose", |b, n| channels_first(b, n, conv_transpose)),
    ("conv3d_transpose", |b, n| channels_first(b, n, conv_transpose)),
    ("depthwise_conv2d_transpose", |b, n| channels_first(b, n, conv_transpose)),
    ("unfold", unfold),
    ("fold", |b, n| b.fold(n.x()?, &n.sizes("output_sizes")?, &column_windows(n)?)),
    ("frame", frame),
    ("overlap_add", overlap_add),
];

pub(super) fn windows(b: &Emitter, n: &Node<'_>, x: Value, sizes: &[Dim]) -> Result<Windows> {
    let (count, mut windows) = (sizes.len(), Windows::new(sizes));
    ensure!(b.rank(x) == count + 2, Invalid, "a window of {count} dims does not fit {}", b.ty(x));
    for (name, list) in [("strides", &mut windows.strides), ("dilations", &mut windows.dilations)] {
        if n.has_attr(name) {
            *list = n.ints(name)?;
        }
        let fits = list.len() == count && list.iter().all(|step| (1..=i32::MAX.into()).contains(step));
        ensure!(fits, Invalid, "`{name}` must be {count} positive numbers");
    }
    let amounts = n.sizes("paddings")?;
    let algorithm = if n.has_attr("padding_algorithm") { n.text("padding_algorithm")? } else { String::new() };
    match algorithm.as_str() {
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
    let (mut windows, shape) = (filter_windows(b, n, x)?, b.shape(x));
    // At symbolic sizes the case is refused instead: allowing for it would slow down every strided convolution.
    if shape[2..].iter().all(|size| size.as_constant().is_some()) {
        windows = windows.over_short(&shape[2..]);
    }
    b.conv(x, n.input(1)?, &windows, n.int("groups")?)
}

fn conv_transpose(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    let (mut windows, groups) = (filter_windows(b, n, x)?, n.int("groups")?);
    ensure!(groups >= 1, Invalid, "there are no groups of channels");
    let (wanted, extra) = (if n.has(2) { n.dims(b, 2)? } else { n.sizes("output_size")? }, n.sizes("output_padding")?);
    for axis in 0..windows.sizes.len() {
        let full = (b.size(x, axis + 2) - 1) * windows.strides[axis] + windows.reach(axis);
        windows.high[axis] = match wanted.get(axis) {
            Some(&size) => full - windows.low[axis] - size,
            None => windows.high[axis] - extra.get(axis).copied().unwrap_or(Dim::ZERO),
        };
    }
    b.conv_transpose(x, n.input(1)?, &windows, groups)
}

/// Here the amounts of padding are top, left, bottom and right.
fn column_windows(n: &Node<'_>) -> Result<Windows> {
    let (sizes, amounts) = (n.sizes("kernel_sizes")?, n.sizes("paddings")?);
    ensure!(sizes.len() == 2 && amounts.len() == 4, Invalid, "it takes 2 sizes and 4 amounts of padding");
    let (strides, dilations) = (n.ints("strides")?, n.ints("dilations")?);
    Ok(Windows { sizes, strides, dilations, low: amounts[..2].into(), high: amounts[2..].into() })
}

fn unfold(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let [_, _, _, _] = b.exactly(n.x()?)?;
    let (windows, _) = b.unfold(n.x()?, &column_windows(n)?, 0)?;
    let columns = b.transpose(windows, &[0, 1, 4, 5, 2, 3])?;
    b.merge(columns, 4..6).and_then(|columns| b.merge(columns, 1..4))
}

fn hops(n: &Node<'_>, length: Dim) -> Result<Windows> {
    Ok(Windows { strides: vec![n.count("hop_length")?], ..Windows::new(&[length]) })
}

/// Along the last axis it gives `[..., length, frames]`, and along the first `[frames, length, ...]`.
fn frame(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (last, windows) = (b.rank_from(n.x()?, 1)? - 1, hops(n, n.count("frame_length")?.into())?);
    if n.int("axis")? != 0 {
        let (frames, _) = b.unfold(n.x()?, &windows, 0)?;
        return b.move_axis(frames, last, last + 1);
    }
    let (frames, _) = b.move_axis(n.x()?, 0, last).and_then(|x| b.unfold(x, &windows, 0))?;
    b.move_axis(frames, last + 1, 0).and_then(|frames| b.move_axis(frames, last + 1, 0))
}

fn overlap_add(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (mut x, last, is_first) = (n.x()?, b.rank_from(n.x()?, 2)? - 1, n.int("axis")? == 0);
    if is_first {
        x = b.move_axis(x, 1, last).and_then(|x| b.move_axis(x, 0, last))?;
    }
    let (shape, windows) = (b.shape(x), hops(n, b.size(x, last - 1))?);
    let length = (shape[last] - 1) * windows.strides[0] + shape[last - 1];
    let sums = b.merge(x, 0..last - 1).and_then(|columns| b.fold(columns, &[length], &windows))?;
    let sums = b.regroup(sums, 0..2, &shape[..last - 1])?;
    if is_first { b.move_axis(sums, last - 1, 0) } else { Ok(sums) }
}
