//! Operators that sample an image at new coordinates.

use irc_dialects::ir::ElementType::{F64, I64};
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure, error};

use super::{Emitter, Node, Operator, one};
use crate::import::lowering::resize::{Coordinates, Filter, Resize, Rounding, scaled_size};
use crate::import::lowering::{positions, span};

const RESIZE: &str = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value keep_aspect_ratio_policy mode nearest_mode";

pub const OPERATORS: &[Operator] = &[
    one("Resize", 4, RESIZE, resize),
    one("Upsample", 2, "mode scales", resize),
    one("GridSample", 2, "align_corners mode padding_mode", grid_sample),
    one("AffineGrid", 2, "align_corners", affine_grid),
];

fn filter(n: &Node<'_>) -> Result<Filter> {
    use Rounding::{Ceil, Floor, HalfDown, HalfUp};
    let roundings = [("round_prefer_floor", HalfDown), ("round_prefer_ceil", HalfUp), ("floor", Floor), ("ceil", Ceil)];
    let nearest = Filter::Nearest(if n.opset < 11 { Floor } else { n.choice("nearest_mode", &roundings)? });
    n.choice(
        "mode",
        &[("nearest", nearest), ("linear", Filter::Linear), ("cubic", Filter::Cubic(n.float("cubic_coeff_a", -0.75)))],
    )
}

/// The coordinates along each of `count` axes.
fn coordinates(b: &mut Emitter, n: &Node<'_>, count: usize) -> Result<Vec<Coordinates>> {
    let modes = [
        ("half_pixel", Some(Coordinates::HalfPixel)),
        ("half_pixel_symmetric", Some(Coordinates::HalfPixelSymmetric)),
        ("pytorch_half_pixel", Some(Coordinates::PytorchHalfPixel)),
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
    Ok((0..count).map(|at| Coordinates::Crop(region[at], region[at + count], outside)).collect())
}

/// The new size along each axis, with its scale where the size has been rounded.
fn targets(b: &mut Emitter, n: &Node<'_>, before: &[Dim]) -> Result<Vec<(Dim, Option<f64>)>> {
    let check = |given: usize| {
        ensure!(given == before.len(), Invalid, "{given} sizes or scales do not fit {} axes", before.len());
        Ok(())
    };
    if n.optional(3).is_none_or(|sizes| b.ty(sizes).count() == Dim::ZERO) {
        let scales = match n.floats("scales") {
            Some(scales) => scales.iter().map(|&scale| scale.into()).collect(),
            None => n.known(b, if n.opset < 11 { 1 } else { 2 })?.to_f64(),
        };
        check(scales.len())?;
        return before.iter().zip(scales).map(|(&size, scale)| Ok((scaled_size(size, scale)?, Some(scale)))).collect();
    }
    let sizes = n.sizes(b, 3)?;
    check(sizes.len())?;
    type Choose = fn(f64, f64) -> f64;
    let policies: [(_, Option<Choose>); 3] =
        [("stretch", None), ("not_larger", Some(f64::min)), ("not_smaller", Some(f64::max))];
    let Some(choose) = n.choice("keep_aspect_ratio_policy", &policies)? else {
        return Ok(sizes.into_iter().map(|size| (size, None)).collect());
    };
    let constants = |dims: &[Dim]| dims.iter().map(|dim| Some(dim.as_constant()? as f64)).collect::<Option<Vec<_>>>();
    let (before, sizes) = constants(before)
        .zip(constants(&sizes))
        .ok_or_else(|| error!(Unsupported, "keeping the aspect ratio needs constant sizes"))?;
    let scale = sizes.iter().zip(&before).map(|(size, before)| size / before).reduce(choose).unwrap_or(1.0);
    Ok(before.iter().map(|before| (((before * scale + 0.5) as i64).into(), Some(scale))).collect())
}

fn resize(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = n.input(0)?;
    let axes = n.ints("axes").map_or(Ok(span(0..b.rank(x))), |axes| positions(axes, b.rank(x)))?;
    let before: Vec<Dim> = axes.iter().map(|&axis| b.size(x, axis)).collect();
    let (targets, coordinates, filter) = (targets(b, n, &before)?, coordinates(b, n, axes.len())?, filter(n)?);
    let (antialias, excludes_outside) = (n.flag("antialias", false), n.flag("exclude_outside", false));
    let each_axis = |b: &mut Emitter, x: Value| {
        (0..axes.len()).rev().try_fold(x, |x, at| {
            let ((size, scale), coordinates) = (targets[at], coordinates[at]);
            // Opset 10 rounds up when it shrinks.
            let is_old_shrink =
                n.opset < 11 && scale.is_some_and(|scale| scale < 1.0) && matches!(filter, Filter::Nearest(_));
            let filter = if is_old_shrink { Filter::Nearest(Rounding::Ceil) } else { filter };
            b.resize(x, axes[at], &Resize { size, scale, filter, coordinates, antialias, excludes_outside })
        })
    };
    if matches!(filter, Filter::Nearest(_)) { each_axis(b, x) } else { b.wide(x, each_axis) }
}

#[derive(Clone, Copy, PartialEq)]
enum Outside {
    Zeros,
    Border,
    Reflection,
}

/// The coordinates brought within a dim, by clamping or by mirroring at its outermost samples or edges.
fn confined(b: &mut Emitter, mut at: Value, size: Dim, outside: Outside, aligns_corners: bool) -> Result<Value> {
    if outside == Outside::Reflection {
        let (margin, period) = if aligns_corners { (0.0, ((size - 1) * 2).max(1)) } else { (0.5, size * 2) };
        let distance = b.affine(at, 1, margin).and_then(|shifted| b.abs(shifted))?;
        let forward = b.rem(distance, period)?;
        let backward = b.sub(period, forward)?;
        at = b.minimum(forward, backward).and_then(|mirrored| b.affine(mirrored, 1, -margin))?;
    }
    b.clamp(at, 0, size - 1)
}

fn grid_sample(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let ([x, grid], aligns_corners) = (n.first()?, n.flag("align_corners", false));
    let (rank, shape, points) = (b.rank_from(x, 3)?, b.shape(x), b.shape(grid));
    ensure!(
        points.len() == rank && points[rank - 1] == Dim::from(rank - 2),
        Invalid,
        "{} is no grid for {}",
        b.ty(grid),
        b.ty(x)
    );
    let (linear, cubic) = (Some(Filter::Linear), Some(Filter::Cubic(-0.75)));
    let filter = n.choice(
        "mode",
        &[("linear", linear), ("bilinear", linear), ("cubic", cubic), ("bicubic", cubic), ("nearest", None)],
    )?;
    let outside = n.choice(
        "padding_mode",
        &[("zeros", Outside::Zeros), ("border", Outside::Border), ("reflection", Outside::Reflection)],
    )?;
    let radius = if filter == cubic { 2 } else { 1 };
    let grid = b.widened(grid).and_then(|grid| b.merge(grid, 1..rank - 1))?;
    // Both are [batch, point, tap], with the taps of all axes so far.
    let start = [shape[0], b.size(grid, 1), Dim::ONE];
    let element = b.element(grid);
    let (mut flat, mut weights) = (b.full(&start, 0, I64)?, b.full(&start, 1, element)?);
    for axis in 2..rank {
        let (size, unit) = (shape[axis], b.pick(grid, 2, rank - 1 - axis)?);
        let scaled = b.add(unit, 1).and_then(|unit| b.mul(unit, size - i64::from(aligns_corners)))?;
        let at = b.affine(scaled, 0.5, if aligns_corners { 0.0 } else { -0.5 })?;
        let at = if outside == Outside::Zeros || filter == cubic {
            at
        } else {
            confined(b, at, size, outside, aligns_corners)?
        };
        let at = b.unsqueeze(at, &[2, 3])?;
        let (taps, mut tap_weights) = match filter {
            None => (b.round(at)?, b.full_like(at, 1)?),
            Some(filter) => {
                let offsets =
                    b.iota(&[(2 * radius).into()], 0, element).and_then(|steps| b.affine(steps, 1, 1 - radius))?;
                let taps = b.floor(at).and_then(|first| b.add(first, offsets))?;
                (taps, b.sub(taps, at).and_then(|distances| b.weigh(distances, filter))?)
            }
        };
        let inside = confined(b, taps, size, outside, aligns_corners)?;
        if outside == Outside::Zeros {
            tap_weights = b.equal(inside, taps).and_then(|is_inside| b.select(is_inside, tap_weights, 0))?;
        }
        let (major, inside) = (b.unsqueeze(flat, &[3]).and_then(|flat| b.mul(flat, size))?, b.cast(inside, I64)?);
        flat = b.add(major, inside).and_then(|flat| b.merge(flat, 2..4))?;
        weights = b.unsqueeze(weights, &[3]).and_then(|weights| b.mul(weights, tap_weights))?;
        weights = b.merge(weights, 2..4)?;
    }
    let (pixels, reads) = (b.merge(x, 2..rank)?, [shape[0], shape[1], start[1], b.size(flat, 2)]);
    let flat = b.unsqueeze(flat, &[1]).and_then(|flat| b.broadcast(flat, &reads))?;
    let samples = b.merge(flat, 2..4).and_then(|flat| b.gather_elements(pixels, flat, 2))?;
    let sampled = b.wide(samples, |b, samples| {
        let (samples, weights) = (b.reshape(samples, &reads)?, b.unsqueeze(weights, &[1])?);
        let weighed = b.cast_like(weights, samples).and_then(|weights| b.mul(samples, weights))?;
        b.sum(weighed, &[3], false)
    })?;
    b.regroup(sampled, 2..3, &points[1..rank - 1])
}

fn affine_grid(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (theta, shape, aligns_corners) = (n.input(0)?, n.sizes(b, 1)?, n.flag("align_corners", false));
    ensure!(matches!(shape.len(), 4 | 5), Invalid, "the size must have 4 or 5 entries, not {}", shape.len());
    let (count, element, [batch, _, _]) = (shape.len() - 2, b.element(theta), b.exactly(theta)?);
    let matrix = [&[batch], &vec![Dim::ONE; count][..], &[count.into(), (count + 1).into()]].concat();
    let theta = b.cast(theta, F64).and_then(|theta| b.reshape(theta, &matrix))?;
    let mut grid = b.pick(theta, count + 2, count)?;
    for (axis, &size) in shape[2..].iter().enumerate() {
        let doubled =
            b.ramp(size, axis + 1, count + 2, F64).and_then(|steps| b.affine(steps, 2, i64::from(!aligns_corners)))?;
        let unit = b.div(doubled, (size - i64::from(aligns_corners)).max(1)).and_then(|unit| b.sub(unit, 1))?;
        let term = b.pick(theta, count + 2, count - 1 - axis).and_then(|column| b.mul(column, unit))?;
        grid = b.add(grid, term)?;
    }
    b.cast(grid, element)
}
