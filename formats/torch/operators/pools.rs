//! Pools over the last dims, with fixed or adaptive windows, and their backward operators.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{I32, I64};
use irc_dialects::ir::{Reducer, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, tensor};

use super::convolve::windows;
use super::{Emitter, Node, Table};
use crate::lowering::window::Windows;

pub(super) const TABLE: Table = &[
    ("max_pool2d", |b, n| Ok(max_pool(b, n, 2)?[0])),
    ("max_pool2d_with_indices_backward", |b, n| max_pool_backward(b, n, 2)),
    ("max_pool3d_with_indices_backward", |b, n| max_pool_backward(b, n, 3)),
    ("adaptive_max_pool2d_backward", |b, n| max_pool_backward(b, n, 2)),
    ("adaptive_max_pool3d_backward", |b, n| max_pool_backward(b, n, 3)),
    ("avg_pool2d", |b, n| average(b, n, n.x()?, 2)),
    ("avg_pool3d", |b, n| average(b, n, n.x()?, 3)),
    ("avg_pool2d_backward", |b, n| average_backward(b, n, 2)),
    ("avg_pool3d_backward", |b, n| average_backward(b, n, 3)),
    ("_adaptive_avg_pool2d adaptive_avg_pool2d", |b, n| adaptive_average(b, n, 2)),
    ("_adaptive_avg_pool3d adaptive_avg_pool3d", |b, n| adaptive_average(b, n, 3)),
    ("_adaptive_avg_pool2d_backward", |b, n| adaptive_average_backward(b, n, 2)),
    ("_adaptive_avg_pool3d_backward", |b, n| adaptive_average_backward(b, n, 3)),
];

pub(super) const SEVERAL: Table<Vec<Value>> = &[
    ("max_pool2d_with_indices", |b, n| max_pool(b, n, 2)),
    ("max_pool3d_with_indices", |b, n| max_pool(b, n, 3)),
    ("adaptive_max_pool2d", |b, n| adaptive_max(b, n, 2)),
    ("adaptive_max_pool3d", |b, n| adaptive_max(b, n, 3)),
];

fn last_dims(shape: &[Dim], count: usize) -> Vec<Dim> {
    shape[shape.len().saturating_sub(count)..].to_vec()
}

/// Without a stride, the windows lie side by side.
fn pool_windows(b: &Emitter, n: &Node<'_>, count: usize) -> Result<Windows> {
    let sizes: Vec<i64> = n.ints("kernel_size")?.into_iter().cycle().take(count).collect();
    let mut windows = windows(n, &sizes.iter().map(|&size| size.into()).collect::<Vec<_>>())?;
    if n.ints("stride")?.is_empty() {
        windows.strides = sizes;
    }
    let plane = last_dims(&b.shape(n.tensor("self")?), count);
    Ok(if n.flag("ceil_mode")? { windows.rounded_up().trimmed(&plane) } else { windows })
}

/// The peaks, and the row-major position of the first of each in its plane.
fn max_pool(b: &mut Emitter, n: &Node<'_>, count: usize) -> Result<Vec<Value>> {
    let (x, windows) = (n.x()?, pool_windows(b, n, count)?);
    let (unfolded, axes) = b.unfold(x, &windows, Reducer::Max.identity(n.element()?))?;
    let (peaks, kept) = (b.first_max(unfolded, &axes, false)?, b.max(unfolded, &axes, true)?);
    let (is_peak, is_nan) = (b.equal(unfolded, kept)?, b.is_nan(unfolded)?);
    let plane = last_dims(&b.shape(x), count);
    let beyond: Dim = plane.iter().product();
    let element = if beyond.is_at_most(i32::MAX.into()) { I32 } else { I64 };
    let numbers = b.numbered(&plane).and_then(|numbers| b.cast(numbers, element))?;
    let (numbers, _) = b.unfold(numbers, &windows, beyond)?;
    let candidates = b.or(is_peak, is_nan).and_then(|wins| b.select(wins, numbers, beyond))?;
    Ok(vec![peaks, b.min(candidates, &axes, false)?])
}

/// The sums are made with the channels last, as the convolutions around a pool have them.
fn max_pool_backward(b: &mut Emitter, n: &Node<'_>, count: usize) -> Result<Value> {
    let rank = b.rank_from(n.x()?, count + 1)?;
    let (channels, last) = (rank - count - 1, rank - 1);
    let zeros = b.full(&n.shape()?, 0, n.element()?).and_then(|zeros| b.move_axis(zeros, channels, last))?;
    let (indices, cotangent) =
        (b.move_axis(n.tensor("indices")?, channels, last)?, b.move_axis(n.x()?, channels, last)?);
    let (shape, plane) = (b.shape(zeros), channels..last);
    let operands = [b.merge(zeros, plane.clone())?, b.merge(indices, plane.clone())?, b.merge(cotangent, plane)?];
    let sums = b.scatter(&tensor::SCATTER_ELEMENTS, operands, channels, Some(Reducer::Sum))?;
    b.reshape(sums, &shape).and_then(|sums| b.move_axis(sums, last, channels))
}

fn average(b: &mut Emitter, n: &Node<'_>, x: Value, count: usize) -> Result<Value> {
    let windows = pool_windows(b, n, count)?;
    if n.has("divisor_override") {
        return b
            .wide(x, |b, x| b.pool(Reducer::Sum, x, &windows).and_then(|sum| b.div(sum, n.dim("divisor_override")?)));
    }
    let counted = if n.flag("count_include_pad")? { windows.low.clone() } else { vec![Dim::ZERO; count] };
    b.average_pool(x, &windows, &counted, &counted)
}

fn average_backward(b: &mut Emitter, n: &Node<'_>, count: usize) -> Result<Value> {
    let (cotangent, windows, shape) = (b.widened(n.x()?)?, pool_windows(b, n, count)?, n.shape()?);
    let element = b.element(cotangent);
    // What one element adds to the mean of its window.
    let ones = b.full(&last_dims(&shape, count), 1, element)?;
    let (mean, sum) = (average(b, n, ones, count)?, b.pool(Reducer::Sum, ones, &windows)?);
    let shares = b.div(mean, sum).and_then(|share| b.mul(cotangent, share))?;
    let whole = [&b.shape(shares)[..], &windows.sizes].concat();
    let shares = b.along(shares, 0, whole.len()).and_then(|shares| b.broadcast(shares, &whole))?;
    b.full(&shape, 0, element).and_then(|x| b.unfold(x, &windows, 0))?;
    b.pull_back(shares, 0)
}

/// The first argument with a batch dim, and how many windows it gets along each of its last dims.
fn adaptive_operand(b: &mut Emitter, n: &Node<'_>, count: usize) -> Result<(Value, Vec<Dim>)> {
    let x = if b.rank(n.x()?) == count + 1 { b.unsqueeze(n.x()?, &[0])? } else { n.x()? };
    b.rank_from(x, count + 2)?;
    Ok((x, last_dims(&n.shape()?, count)))
}

fn adaptive_average(b: &mut Emitter, n: &Node<'_>, count: usize) -> Result<Value> {
    let (x, counts) = adaptive_operand(b, n, count)?;
    b.wide(x, |b, x| b.adaptive_mean(x, &counts))
}

fn adaptive_max(b: &mut Emitter, n: &Node<'_>, count: usize) -> Result<Vec<Value>> {
    let (x, counts) = adaptive_operand(b, n, count)?;
    b.adaptive_max(x, &counts).map(|(peaks, positions)| vec![peaks, positions])
}

fn adaptive_average_backward(b: &mut Emitter, n: &Node<'_>, count: usize) -> Result<Value> {
    let (cotangent, sizes) = adaptive_operand(b, n, count)?;
    b.wide(cotangent, |b, cotangent| b.adaptive_mean_gradient(cotangent, &sizes))
}
