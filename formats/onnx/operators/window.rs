//! Convolutions and pools.

use irc_dialects::internal::*;
use irc_dialects::ir::{Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};
use smallvec::smallvec;

use super::{Emitter, Node, Operator, many, one};
use crate::lowering::quantised::Codes;
use crate::lowering::span;
use crate::lowering::window::Windows;
use crate::onnx::node::missing;

pub const CONV: &str = "auto_pad dilations group kernel_shape pads strides";

pub const OPERATORS: &[Operator] = &[
    one("Conv", 3, CONV, |b, n| biased(b, n, convolve)),
    one(
        "ConvTranspose",
        3,
        "auto_pad dilations group kernel_shape pads strides output_padding output_shape",
        |b, n| biased(b, n, conv_transpose),
    ),
    many("CausalConvWithState", 4, "activation dilation", causal_conv),
    many("MaxPool", 1, "auto_pad ceil_mode dilations kernel_shape pads strides storage_order", max_pool),
    one("AveragePool", 1, "auto_pad ceil_mode dilations kernel_shape pads strides count_include_pad", average_pool),
    one("LpPool", 1, "auto_pad ceil_mode dilations kernel_shape pads strides p", lp_pool),
    one("GlobalMaxPool", 1, "", |b, n| global(b, n, |b, x, axes| b.first_max(x, axes, true))),
    one("GlobalAveragePool", 1, "", |b, n| global(b, n, |b, x, axes| b.mean(x, axes, true))),
    one("GlobalLpPool", 1, "p", |b, n| {
        global(b, n, |b, x, axes| b.wide(x, |b, x| b.p_norm(x, n.int("p", 2), axes, true)))
    }),
    one("MaxUnpool", 3, "kernel_shape pads strides", max_unpool),
    one("Col2Im", 3, "dilations pads strides", col2im),
];

/// An attribute with `length` entries, none below `least`, which is also their default.
fn list(n: &Node<'_>, name: &str, length: usize, least: i64) -> Result<Vec<i64>> {
    let list = n.ints(name).filter(|list| !list.is_empty()).map_or(vec![least; length], <[i64]>::to_vec);
    ensure!(list.len() == length, Invalid, "`{name}` must have {length} entries, not {}", list.len());
    ensure!(list.iter().all(|entry| (least..1 << 31).contains(entry)), Invalid, "`{name}` cannot be {list:?}");
    Ok(list)
}

fn dims(ints: &[i64]) -> Vec<Dim> {
    ints.iter().map(|&int| int.into()).collect()
}

/// Windows of these sizes, with the node's strides, dilations and explicit padding.
fn explicit_windows(n: &Node<'_>, sizes: &[Dim]) -> Result<Windows> {
    let (count, pads) = (sizes.len(), dims(&list(n, "pads", 2 * sizes.len(), 0)?));
    let (strides, dilations) = (list(n, "strides", count, 1)?, list(n, "dilations", count, 1)?);
    Ok(Windows { sizes: sizes.into(), strides, dilations, low: pads[..count].into(), high: pads[count..].into() })
}

/// For the `SAME` modes, whether an odd amount of padding goes to the high end.
fn same_mode(n: &Node<'_>) -> Result<Option<bool>> {
    let modes =
        [("NOTSET", None), ("", None), ("VALID", None), ("SAME_UPPER", Some(true)), ("SAME_LOWER", Some(false))];
    n.choice("auto_pad", &modes)
}

fn windows_over(b: &Emitter, n: &Node<'_>, x: Value, sizes: &[Dim]) -> Result<Windows> {
    ensure!(b.rank(x) == sizes.len() + 2, Invalid, "a window of {} dims does not fit {}", sizes.len(), b.ty(x));
    let mut windows = explicit_windows(n, sizes)?;
    if let Some(odd_goes_high) = same_mode(n)? {
        windows.pad_same(&b.shape(x)[2..], odd_goes_high);
    }
    Ok(windows)
}

fn groups(n: &Node<'_>) -> Result<i64> {
    n.count_or("group", 1)
}

fn filter_windows(b: &Emitter, n: &Node<'_>, x: Value, weight: Value) -> Result<Windows> {
    b.rank_from(weight, 3)?;
    windows_over(b, n, x, &b.shape(weight)[2..])
}

fn convolve(b: &mut Emitter, n: &Node<'_>, x: Value, weight: Value) -> Result<Value> {
    let windows = filter_windows(b, n, x, weight)?;
    n.scope.model.quantisation.conv(b, [x, weight], &windows, groups(n)?)
}

pub fn convolve_codes(b: &mut Emitter, n: &Node<'_>, x: Codes, weight: Codes) -> Result<Value> {
    let windows = filter_windows(b, n, x.value, weight.value)?;
    b.integer_conv(x, weight, &windows, groups(n)?)
}

type Convolution = fn(&mut Emitter, &Node<'_>, Value, Value) -> Result<Value>;

/// A convolution and its bias. A 16-bit sum may be in range only once the bias is added, so it is kept wide.
fn biased(b: &mut Emitter, n: &Node<'_>, convolution: Convolution) -> Result<Value> {
    let ([x, weight], bias) = (n.first()?, n.optional(2));
    if bias.is_none() {
        return convolution(b, n, x, weight);
    }
    b.all_wide([x, weight], |b, [x, weight]| {
        let product = convolution(b, n, x, weight)?;
        b.add_per_channel(product, bias).inspect(|&y| n.scope.model.quantisation.pass_on_product(product, y))
    })
}

fn conv_transpose(b: &mut Emitter, n: &Node<'_>, x: Value, weight: Value) -> Result<Value> {
    let (count, input, same) = (b.rank_from(weight, 3)? - 2, b.shape(x), same_mode(n)?);
    ensure!(input.len() == count + 2, Invalid, "{} does not fit {}", b.ty(weight), b.ty(x));
    let (mut windows, extra) = (explicit_windows(n, &b.shape(weight)[2..])?, list(n, "output_padding", count, 0)?);
    let given = n.ints("output_shape").filter(|shape| !shape.is_empty());
    ensure!(given.is_none_or(|shape| shape.len() >= count), Invalid, "`output_shape` must have {count} entries");
    for axis in 0..count {
        let (size, stride) = (input[axis + 2], windows.strides[axis]);
        let wanted = given.map(|shape| shape[shape.len() - count + axis].into()).or(same.map(|_| size * stride));
        if let Some(wanted) = wanted {
            let surplus = (size - 1) * stride + windows.reach(axis) + extra[axis] - wanted;
            windows.share_padding(axis, surplus.max(0), same == Some(true));
            windows.high[axis] = windows.high[axis] + surplus.min(0);
        }
        windows.high[axis] = windows.high[axis] - extra[axis];
    }
    b.conv_transpose(x, weight, &windows, groups(n)?)
}

fn causal_conv(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let ([x, weight], dilation) = (n.first()?, n.int("dilation", 1));
    let ([_, channels, length], [_, _, size]) = (b.exactly(x)?, b.exactly(weight)?);
    let history = (size - 1) * dilation;
    let extended = match n.optional(3) {
        Some(past) => b.concat(&[past, x], 2)?,
        None => b.pad_axis(x, 2, history, Dim::ZERO, 0)?,
    };
    let activates = n.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    let y = b.wide(extended, |b, extended| {
        let attrs = attrs![dilations = [dilation], groups = channels];
        let y = b.widened(weight).and_then(|weight| b.emit_one(&tensor::CONV, &[extended, weight], attrs))?;
        let y = b.add_per_channel(y, n.optional(2))?;
        if activates { b.silu(y) } else { Ok(y) }
    })?;
    Ok(smallvec![y, b.narrow(extended, 2, length, history)?])
}

fn kernel_shape(n: &Node<'_>) -> Result<Vec<Dim>> {
    let count = n.ints("kernel_shape").ok_or_else(|| missing("kernel_shape"))?.len();
    Ok(dims(&list(n, "kernel_shape", count, 1)?))
}

/// A pool's windows with the padding that the node states.
fn stated_windows(b: &Emitter, n: &Node<'_>) -> Result<Windows> {
    windows_over(b, n, n.input(0)?, &kernel_shape(n)?)
}

/// A pool's windows, padded further for a last one that overhangs. `SAME` fixes their count by itself.
fn pool_windows(b: &Emitter, n: &Node<'_>) -> Result<Windows> {
    let (stated, shape) = (stated_windows(b, n)?, b.shape(n.input(0)?));
    Ok(match (same_mode(n)?, n.flag("ceil_mode", false)) {
        (Some(_), _) => stated,
        (None, true) => stated.rounded_up().trimmed(&shape[2..]),
        (None, false) => stated.over_short(&shape[2..]).trimmed(&shape[2..]),
    })
}

fn max_pool(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let (x, windows) = (n.input(0)?, pool_windows(b, n)?);
    let peaks = b.max_pool(x, &windows)?;
    if !n.wants(1) {
        return Ok(smallvec![peaks]);
    }
    let mut positions = b.max_pool_positions(x, &windows)?;
    if n.flag("storage_order", false) {
        let mut shape = b.shape(x);
        shape[2..].reverse();
        let numbers = b.numbered(&shape)?;
        let perm: Vec<usize> = [0, 1].into_iter().chain((2..shape.len()).rev()).collect();
        let column_major = b.transpose(numbers, &perm).and_then(|numbers| b.flatten(numbers))?;
        positions = b.gather(column_major, positions, 0)?;
    }
    Ok(smallvec![peaks, positions])
}

fn average_pool(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (stated, windows) = (stated_windows(b, n)?, pool_windows(b, n)?);
    let counts_padding = n.flag("count_include_pad", false);
    // ONNX's reference counts what a last window overhangs, and ONNX Runtime does not. Without dilations,
    // PyTorch's exports settle that in the runtime's favour.
    let is_disputed = |axis: usize| windows.dilations[axis] > 1 && !windows.high[axis].is_at_most(stated.high[axis]);
    ensure!(
        !(counts_padding && n.flag("ceil_mode", false) && (0..windows.sizes.len()).any(is_disputed)),
        Unsupported,
        "implementations disagree on `ceil_mode` with `count_include_pad` and dilations"
    );
    let counted = if !counts_padding {
        Windows::new(&stated.sizes)
    } else if n.opset < 19 && !n.flag("ceil_mode", false) {
        // Only here does ONNX Runtime count what a window overhangs the padding.
        windows.clone()
    } else {
        stated
    };
    b.average_pool(n.input(0)?, &windows, &counted.low, &counted.high)
}

fn lp_pool(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let windows = pool_windows(b, n)?;
    b.wide(n.input(0)?, |b, x| b.unfold(x, &windows, 0).and_then(|(x, axes)| b.p_norm(x, n.int("p", 2), &axes, false)))
}

fn global(
    b: &mut Emitter,
    n: &Node<'_>,
    pool: impl FnOnce(&mut Emitter, Value, &[usize]) -> Result<Value>,
) -> Result<Value> {
    let x = n.input(0)?;
    let axes = span(2..b.rank_from(x, 2)?);
    pool(b, x, &axes)
}

fn max_unpool(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let [x, positions] = n.first()?;
    let (windows, mut shape, element) = (windows_over(b, n, x, &kernel_shape(n)?)?, b.shape(x), b.element(x));
    for (axis, size) in shape[2..].iter_mut().enumerate() {
        *size = (*size - 1) * windows.strides[axis] + windows.sizes[axis] - windows.low[axis] - windows.high[axis];
    }
    let shape = n.optional(2).map_or(Ok(shape.to_vec()), |_| n.sizes(b, 2))?;
    let zeros = b.full(&[shape.iter().product()], 0, element)?;
    b.scatter(&tensor::SCATTER, [zeros, positions, x], 0, None).and_then(|written| b.reshape(written, &shape))
}

fn col2im(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (x, image, block) = (n.input(0)?, n.sizes(b, 1)?, n.sizes(b, 2)?);
    b.fold(x, &image, &explicit_windows(n, &block)?)
}
