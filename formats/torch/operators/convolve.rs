//! Convolutions, and sampling images.

use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, bail, ensure};

use super::{Emitter, Node, Table};
use crate::lowering::resize::{Filter, Rounding};
use crate::lowering::sample::Outside;
use crate::lowering::window::Windows;

pub(super) const TABLE: Table =
    &[("convolution conv1d conv2d conv3d", convolve), ("grid_sampler_2d grid_sampler_3d", grid_sample)];

pub(super) const SEVERAL: Table<Vec<Value>> = &[("convolution_backward", backward)];

/// The windows that `stride`, `padding` and `dilation` describe. One number stands for all dims.
pub(super) fn windows(n: &Node<'_>, sizes: &[Dim]) -> Result<Windows> {
    fn each<T: Clone>(given: Vec<T>, default: Vec<T>) -> Result<Vec<T>> {
        match given.len() {
            0 => Ok(default),
            1 => Ok(vec![given[0].clone(); default.len()]),
            count if count == default.len() => Ok(given),
            count => bail!(Invalid, "{count} numbers do not fit {} dims", default.len()),
        }
    }
    let Windows { sizes, strides, dilations, low, .. } = Windows::new(sizes);
    let (strides, dilations) = (each(n.ints("stride")?, strides)?, each(n.ints("dilation")?, dilations)?);
    let low = each(n.dims("padding")?, low)?;
    Ok(Windows { sizes, strides, dilations, high: low.clone(), low })
}

fn filter_windows(b: &Emitter, n: &Node<'_>) -> Result<Windows> {
    let weight = n.tensor("weight")?;
    b.rank_from(weight, 3)?;
    windows(n, &b.shape(weight)[2..])
}

/// With the high padding at which an image of `large` has just the windows that `small` has positions.
fn between(mut windows: Windows, large: &[Dim], small: &[Dim]) -> Windows {
    for (axis, (&size, &count)) in large.iter().zip(small).skip(2).enumerate() {
        windows.high[axis] = (count - 1) * windows.strides[axis] + windows.reach(axis) - windows.low[axis] - size;
    }
    windows
}

fn convolve(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (mut x, weight, windows, groups) = (n.x()?, n.tensor("weight")?, filter_windows(b, n)?, n.int("groups")?);
    if b.rank(x) < b.rank(weight) {
        x = b.unsqueeze(x, &[0])?;
    }
    let y = if n.flag("transposed")? {
        let windows = between(windows, &n.shape()?, &b.shape(x));
        b.conv_transpose(x, weight, &windows, groups)?
    } else {
        b.conv(x, weight, &windows, groups)?
    };
    b.add_per_channel(y, n.optional("bias"))
}

fn backward(b: &mut Emitter, n: &Node<'_>) -> Result<Vec<Value>> {
    let (cotangent, x, weight, groups) = (n.x()?, n.tensor("input")?, n.tensor("weight")?, n.int("groups")?);
    let (windows, rank) = (filter_windows(b, n)?, b.rank(weight));
    ensure!(b.rank(x) == rank && b.rank(cotangent) == rank, Invalid, "the weight's rank is not the input's");
    let (of_input, of_weight) = if n.flag("transposed")? {
        let exact = between(windows, &b.shape(cotangent), &b.shape(x));
        (b.conv(cotangent, weight, &exact, groups)?, b.filter_gradient(cotangent, x, &exact, groups)?)
    } else {
        let exact = between(windows.clone(), &b.shape(x), &b.shape(cotangent));
        (b.conv_transpose(cotangent, weight, &exact, groups)?, b.filter_gradient(x, cotangent, &windows, groups)?)
    };
    let places: Vec<usize> = (0..rank).filter(|&axis| axis != 1).collect();
    Ok(vec![of_input, of_weight, b.sum(cotangent, &places, false)?])
}

fn grid_sample(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let filter = match n.int("interpolation_mode")? {
        0 => Filter::Linear,
        1 => Filter::Nearest(Rounding::HalfUp),
        _ => Filter::Cubic(-0.75),
    };
    let outside = match n.int("padding_mode")? {
        0 => Outside::Zeros,
        1 => Outside::Border,
        _ => Outside::Reflection,
    };
    b.grid_sample([n.x()?, n.tensor("grid")?], filter, outside, n.flag("align_corners")?)
}
