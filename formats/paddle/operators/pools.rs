//! Pools, with fixed or adaptive windows.

use irc_dialects::ir::{Reducer, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure, tensor};

use super::convolve::windows;
use super::images::channels_first;
use super::{Emitter, Node, Table};
use crate::lowering::window::Windows;

pub(super) const TABLE: Table = &[
    ("pool2d", |b, n| channels_first(b, n, pool)),
    ("pool3d", |b, n| channels_first(b, n, pool)),
    ("lp_pool2d", |b, n| channels_first(b, n, power_pool)),
    ("max_pool2d_with_index", max_pool_with_index),
    ("max_pool3d_with_index", max_pool_with_index),
    ("unpool", unpool),
    ("unpool3d", unpool),
];

fn kernel_size(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Vec<Dim>> {
    let sizes = if n.has(1) { n.dims(b, 1)? } else { n.sizes("kernel_size")? };
    ensure!(b.rank(x) == sizes.len() + 2, Invalid, "a window of {} dims does not fit {}", sizes.len(), b.ty(x));
    Ok(sizes)
}

/// Paddle's `ceil_mode` keeps a last window even if it starts beyond the elements.
fn pool_windows(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Windows> {
    let sizes = kernel_size(b, n, x)?;
    let (mut windows, shape) = (windows(b, n, x, &sizes)?, b.shape(x));
    if n.flag("ceil_mode")? {
        for (high, &stride) in windows.high.iter_mut().zip(&windows.strides) {
            *high = *high + stride - 1;
        }
    }
    Ok(windows.over_short(&shape[2..]).trimmed(&shape[2..]))
}

/// How many windows an adaptive pool has along each spatial dim.
fn adaptive_counts(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Option<Vec<Dim>>> {
    let sizes = kernel_size(b, n, x)?;
    Ok(if n.flag("global_pooling")? { Some(vec![Dim::ONE; sizes.len()]) } else { n.flag("adaptive")?.then_some(sizes) })
}

fn pool(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    let is_max = n.choice("pooling_type", &[("max", true), ("avg", false)])?;
    if let Some(counts) = adaptive_counts(b, n, x)? {
        return if is_max { Ok(b.adaptive_max(x, &counts)?.0) } else { b.wide(x, |b, x| b.adaptive_mean(x, &counts)) };
    }
    let windows = pool_windows(b, n, x)?;
    if is_max {
        return b.max_pool(x, &windows);
    }
    // Paddle counts as much padding at the high end as there is at the low one.
    let counted = if n.flag("exclusive")? { vec![Dim::ZERO; windows.low.len()] } else { windows.low.clone() };
    b.average_pool(x, &windows, &counted, &counted)
}

/// Unlike a norm, it takes the powers of the elements with their signs.
fn power_pool(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    let (windows, order) = (pool_windows(b, n, x)?, n.float("norm_type")?);
    if order == f64::INFINITY {
        return b.max_pool(x, &windows);
    }
    b.wide(x, |b, x| {
        if order % 2.0 == 0.0 {
            return b.unfold(x, &windows, 0).and_then(|(x, axes)| b.p_norm(x, order, &axes, false));
        }
        let sums = b.pow(x, order).and_then(|powers| b.pool(Reducer::Sum, powers, &windows))?;
        b.pow(sums, 1.0 / order)
    })
}

/// The peaks, and then the row-major position of each in its channel, or -1 for a window of padding.
fn max_pool_with_index(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let x = n.x()?;
    let (peaks, positions) = match adaptive_counts(b, n, x)? {
        Some(counts) => b.adaptive_max(x, &counts)?,
        None => {
            let (windows, pixels) = (pool_windows(b, n, x)?, b.shape(x)[2..].iter().product::<Dim>());
            let (overall, count) = (b.max_pool_positions(x, &windows)?, b.ty(x).count());
            let (is_inside, within) = (b.less(overall, count)?, b.rem(overall, pixels)?);
            (b.max_pool(x, &windows)?, b.select(is_inside, within, -1)?)
        }
    };
    n.give(&[b.cast(positions, n.element_of(1)?)?]);
    Ok(peaks)
}

fn unpool(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, rank) = (n.x()?, b.rank_from(n.x()?, 3)?);
    let sizes = if n.has(2) { n.dims(b, 2)? } else { n.sizes("output_size")? };
    ensure!(sizes.len() + 2 == rank, Invalid, "{} sizes do not fit {}", sizes.len(), b.ty(x));
    ensure!(b.rank(n.input(1)?) == rank, Invalid, "the positions do not fit {}", b.ty(x));
    let planes = [b.size(x, 0), b.size(x, 1), sizes.iter().product()];
    let zeros = b.full(&planes, 0, n.element()?)?;
    let (positions, peaks) = (b.merge(n.input(1)?, 2..rank)?, b.merge(x, 2..rank)?);
    let written = b.scatter(&tensor::SCATTER_ELEMENTS, [zeros, positions, peaks], 2, None)?;
    b.regroup(written, 2..3, &sizes)
}
