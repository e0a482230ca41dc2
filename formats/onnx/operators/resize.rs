//! Operators that sample an image at new coordinates.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::F32;
use irc_dialects::ir::{Reducer, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure};

use super::{Emitter, Node, Operator, one};
use crate::lowering::resize::{Arithmetic, Coordinates, Filter, Method, Rounding, Scale, Target};
use crate::lowering::sample::Outside;
use crate::lowering::{positions, span};

const RESIZE: &str = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value keep_aspect_ratio_policy mode nearest_mode";

pub const OPERATORS: &[Operator] = &[
    one("Resize", 4, RESIZE, resize),
    one("Upsample", 2, "mode scales", resize),
    one("GridSample", 2, "align_corners mode padding_mode", grid_sample),
    one("AffineGrid", 2, "align_corners", affine_grid),
];

fn filter(n: &Node<'_>) -> Result<Filter> {
    use Rounding::{Ceil, CeilIfShrinking, Floor, HalfDown, HalfUp};
    let roundings = [("round_prefer_floor", HalfDown), ("round_prefer_ceil", HalfUp), ("floor", Floor), ("ceil", Ceil)];
    let nearest = Filter::Nearest(if n.opset < 11 { CeilIfShrinking } else { n.choice("nearest_mode", &roundings)? });
    n.choice(
        "mode",
        &[
            ("nearest", nearest),
            ("linear", Filter::Linear),
            ("bilinear", Filter::Linear),
            ("cubic", Filter::Cubic(n.float("cubic_coeff_a", -0.75))),
        ],
    )
}

/// The coordinates along each of `count` axes.
fn coordinates(b: &mut Emitter, n: &Node<'_>, count: usize) -> Result<Vec<Coordinates>> {
    let modes = [
        ("half_pixel", Some(Coordinates::HalfPixel)),
        ("half_pixel_symmetric", Some(Coordinates::HalfPixelSymmetric)),
        ("pytorch_half_pixel", Some(Coordinates::HalfPixelOr(0.0))),
        ("tf_half_pixel_for_nn", Some(Coordinates::HalfPixelUnshifted)),
        ("align_corners", Some(Coordinates::AlignCorners)),
        ("asymmetric", Some(Coordinates::Asymmetric)),
        ("tf_crop_and_resize", None),
    ];
    if let Some(mode) = n.choice("coordinate_transformation_mode", &modes)? {
        return Ok(vec![if n.opset < 11 { Coordinates::Asymmetric } else { mode }; count]);
    }
    let (region, outside) = (n.known(b, 1)?.to_f64(), n.float("extrapolation_value", 0.0));
    ensure!(region.len() == 2 * count, Invalid, "the region must have {} entries, not {}", 2 * count, region.len());
    Ok((0..count).map(|at| Coordinates::Crop { start: region[at], end: region[at + count], outside }).collect())
}

/// The scale of each axis. An input that gives them is made a constant, if it can be.
fn scales(b: &mut Emitter, n: &Node<'_>, count: usize) -> Result<Vec<Scale>> {
    if let Some(scales) = n.floats("scales") {
        return Ok(scales.iter().map(|&scale| Scale::Known(scale.into())).collect());
    }
    let scales = n.input(if n.opset < 11 { 1 } else { 2 })?;
    if let Some(known) = b.needed_tensor(scales) {
        return Ok(known.to_f64().into_iter().map(Scale::Known).collect());
    }
    n.specialise_on(b, scales)?;
    let scales = b.reshape(scales, &[count.into()])?;
    (0..count).map(|at| b.pick(scales, 0, at).map(|scale| b.scale_in(scale))).collect()
}

/// The new size along each axis, with its scale where the size has been rounded.
fn sizes(b: &mut Emitter, n: &Node<'_>, before: &[Dim]) -> Result<Vec<(Dim, Option<Scale>)>> {
    let check = |given: usize| {
        ensure!(given == before.len(), Invalid, "{given} sizes or scales do not fit {} axes", before.len());
        Ok(())
    };
    if n.optional(3).is_none_or(|sizes| b.ty(sizes).count() == Dim::ZERO) {
        let scales = scales(b, n, before.len())?;
        check(scales.len())?;
        let scaled = |(&size, scale)| Ok((b.scaled_size(size, scale, Arithmetic::OnnxRuntime)?, Some(scale)));
        return before.iter().zip(scales).map(scaled).collect();
    }
    let sizes = n.sizes(b, 3)?;
    check(sizes.len())?;
    let policies = [("stretch", None), ("not_larger", Some(Reducer::Min)), ("not_smaller", Some(Reducer::Max))];
    let Some(choice) = n.choice("keep_aspect_ratio_policy", &policies)? else {
        return Ok(sizes.into_iter().map(|size| (size, None)).collect());
    };
    let mut floats = |dims: &[Dim]| b.sizes(dims).and_then(|sizes| b.cast(sizes, F32));
    let (before, bounds) = (floats(before)?, floats(&sizes)?);
    let scale = b.div(bounds, before).and_then(|scales| b.reduce(choice, scales, &[0], false))?;
    let rounded = b.mul(before, scale).and_then(|exact| b.add(exact, 0.5))?;
    let scale = b.scale_in(scale);
    Ok(b.run_time_dims(rounded, false)?.into_iter().map(|size| (size, Some(scale))).collect())
}

fn resize(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = n.input(0)?;
    let axes = n.ints("axes").map_or(Ok(span(0..b.rank(x))), |axes| positions(axes, b.rank(x)))?;
    let before: Vec<Dim> = axes.iter().map(|&axis| b.size(x, axis)).collect();
    let (sizes, coordinates) = (sizes(b, n, &before)?, coordinates(b, n, axes.len())?);
    let mut targets = Vec::new();
    for ((axis, (size, scale)), coordinates) in axes.into_iter().zip(sizes).zip(coordinates) {
        targets.push(Target { axis, size, scale, coordinates });
    }
    targets.sort_by_key(|target| target.axis);
    let (antialias, excludes_outside) = (n.flag("antialias", false), n.flag("exclude_outside", false));
    let method = Method { filter: filter(n)?, arithmetic: Arithmetic::OnnxRuntime, antialias, excludes_outside };
    b.resize(x, &targets, &method)
}

fn grid_sample(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (linear, cubic, nearest) = (Filter::Linear, Filter::Cubic(-0.75), Filter::Nearest(Rounding::HalfUp));
    let filters =
        [("linear", linear), ("bilinear", linear), ("cubic", cubic), ("bicubic", cubic), ("nearest", nearest)];
    let paddings = [("zeros", Outside::Zeros), ("border", Outside::Border), ("reflection", Outside::ReflectedPixels)];
    let (filter, outside) = (n.choice("mode", &filters)?, n.choice("padding_mode", &paddings)?);
    b.grid_sample(n.first()?, filter, outside, n.flag("align_corners", false))
}

fn affine_grid(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let shape = n.sizes(b, 1)?;
    b.affine_grid(n.input(0)?, &shape, n.flag("align_corners", false))
}
