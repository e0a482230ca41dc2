//! Operations that sample an image at new coordinates.

use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure};

use super::images::channels_first;
use super::{Emitter, Node, Table};
use crate::lowering::resize::{Arithmetic, Coordinates, Filter, Method, Rounding, Scale, Target};
use crate::lowering::sample::Outside;

pub(super) const TABLE: Table = &[
    ("nearest_interp", |b, n| channels_first(b, n, interpolate)),
    ("linear_interp", |b, n| channels_first(b, n, interpolate)),
    ("bilinear_interp", |b, n| channels_first(b, n, interpolate)),
    ("trilinear_interp", |b, n| channels_first(b, n, interpolate)),
    ("bicubic_interp", |b, n| channels_first(b, n, interpolate)),
    ("interp_antialias", |b, n| channels_first(b, n, interpolate_smoothly)),
    ("grid_sample", grid_sample),
    ("affine_grid", |b, n| n.dims(b, 1).and_then(|shape| b.affine_grid(n.x()?, &shape, n.flag("align_corners")?))),
];

/// One scale for each of `count` dims, or none.
fn scales(b: &mut Emitter, n: &Node<'_>, count: usize) -> Result<Vec<Scale>> {
    let Some(scales) = n.optional(3)? else {
        let scales: Vec<Scale> = n.floats("scale")?.into_iter().map(Scale::Known).collect();
        return Ok(if scales.len() == 1 { scales.repeat(count) } else { scales });
    };
    let scales = b.broadcast(scales, &[count.into()])?;
    (0..count).map(|at| b.pick(scales, 0, at).map(|scale| b.scale_in(scale))).collect()
}

fn targets(b: &mut Emitter, n: &Node<'_>, x: Value, coordinates: Coordinates) -> Result<Vec<Target>> {
    let (count, given) = (b.rank(x) - 2, [2, 1].into_iter().find(|&at| n.has(at)));
    let scales = if given.is_some() { Vec::new() } else { scales(b, n, count)? };
    let sizes = match given {
        Some(at) => n.dims(b, at)?,
        None if scales.is_empty() => {
            let names = ["out_d", "out_h", "out_w"].into_iter().skip(3usize.saturating_sub(count));
            names.map(|name| n.int(name).map(Dim::from)).collect::<Result<_>>()?
        }
        None => {
            let scaled = b.shape(x).into_iter().skip(2).zip(&scales);
            scaled.map(|(size, &scale)| b.scaled_size(size, scale, Arithmetic::Paddle)).collect::<Result<_>>()?
        }
    };
    ensure!(sizes.len() == count, Invalid, "it needs a size or a scale for each of {count} dims");
    let target = |at: usize| Target { axis: at + 2, size: sizes[at], scale: scales.get(at).copied(), coordinates };
    Ok((0..count).map(target).collect())
}

fn interpolate(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    let is_aligned = n.flag("align_corners")?;
    let (filter, coordinates) = match n.text("interp_method")?.as_str() {
        "nearest" if is_aligned => (Filter::Nearest(Rounding::HalfUp), Coordinates::AlignCorners),
        "nearest" => (Filter::Nearest(Rounding::Floor), Coordinates::Asymmetric),
        "bicubic" if is_aligned => (Filter::Cubic(-0.75), Coordinates::AlignCorners),
        "bicubic" => (Filter::Cubic(-0.75), Coordinates::HalfPixelOr(-0.5)),
        _ if is_aligned => (Filter::Linear, Coordinates::AlignCorners),
        _ if n.int("align_mode")? == 1 => (Filter::Linear, Coordinates::Asymmetric),
        "bilinear" => (Filter::Linear, Coordinates::HalfPixelOr(0.0)),
        _ => (Filter::Linear, Coordinates::HalfPixel),
    };
    let method = Method { filter, arithmetic: Arithmetic::Paddle, antialias: false, excludes_outside: false };
    targets(b, n, x, coordinates).and_then(|targets| b.resize(x, &targets, &method))
}

fn interpolate_smoothly(b: &mut Emitter, n: &Node<'_>, x: Value) -> Result<Value> {
    ensure!(!n.flag("align_corners")?, Unsupported, "`align_corners` must be false");
    let filter = n.choice("interp_method", &[("bilinear", Filter::Linear), ("bicubic", Filter::Cubic(-0.5))])?;
    let method = Method { filter, arithmetic: Arithmetic::Paddle, antialias: true, excludes_outside: true };
    targets(b, n, x, Coordinates::HalfPixel).and_then(|targets| b.resize(x, &targets, &method))
}

fn grid_sample(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let filters = [("bilinear", Filter::Linear), ("nearest", Filter::Nearest(Rounding::HalfUp))];
    let paddings = [("zeros", Outside::Zeros), ("border", Outside::Border), ("reflection", Outside::Reflection)];
    let (filter, outside) = (n.choice("mode", &filters)?, n.choice("padding_mode", &paddings)?);
    b.grid_sample([n.x()?, n.input(1)?], filter, outside, n.flag("align_corners")?)
}
