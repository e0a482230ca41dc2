//! Operators of object detectors.

use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{Reducer, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, tensor};
use smallvec::smallvec;

use super::{Emitter, Node, Operator, one};
use crate::import::lowering::resize::Filter;

pub const OPERATORS: &[Operator] = &[
    one("NonMaxSuppression", 5, "center_point_box", suppress),
    one(
        "RoiAlign",
        3,
        "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
        roi_align,
    ),
];

/// The least and the greatest corner of each box, both `[batch, 1, boxes, 2]`.
fn corners(b: &mut Emitter, n: &Node<'_>) -> Result<[Value; 2]> {
    let [batch, count, _] = b.exactly(n.input(0)?)?;
    let pairs = b.reshape(n.input(0)?, &[batch, Dim::ONE, count, 2.into(), 2.into()])?;
    let (mut first, mut second) = (b.pick(pairs, 3, 0)?, b.pick(pairs, 3, 1)?);
    if n.flag("center_point_box", false) {
        let half = b.mul(second, 0.5)?;
        (first, second) = (b.sub(first, half)?, b.add(first, half)?);
    }
    Ok([b.minimum(first, second)?, b.maximum(first, second)?])
}

fn area(b: &mut Emitter, [low, high]: [Value; 2]) -> Result<Value> {
    let sides = b.sub(high, low).and_then(|sides| b.maximum(sides, 0))?;
    b.reduce(Reducer::Prod, sides, &[3], false)
}

/// Each step takes the best open box of every class of every sample, and closes those that overlap it.
fn suppress(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let ([low, high], scores) = (corners(b, n)?, n.input(1)?);
    let ([batch, classes, count], element) = (b.exactly(scores)?, b.element(scores));
    let mut single = |input: usize, default: f64, element| match n.optional(input) {
        Some(value) => b.reshape(value, &[]),
        None => b.scalar(default, element),
    };
    let (limit, overlap, least) =
        (single(2, 0.0, I64)?, single(3, 0.0, element)?, single(4, f64::NEG_INFINITY, element)?);
    let (is_open, steps) = (b.greater(scores, least)?, b.iota(&[count], 0, I64)?);
    let [low, high] = [low, high].map(|corner| b.broadcast(corner, &[batch, classes, count, 2.into()]));
    let (boxes, any) = ([low?, high?], b.max(is_open, &[0, 1, 2], false)?);
    let areas = area(b, boxes)?;
    let (_, stacked) = b.iterate(Some(limit), any, &[is_open], |b, _, states| {
        let open_scores = b.select(states[0], scores, f64::NEG_INFINITY)?;
        let best = b.emit_one(&tensor::ARGMAX, &[open_scores], attrs![axis = 2, keepdims = true])?;
        let both = b.unsqueeze(best, &[3]).and_then(|best| b.broadcast(best, &[batch, classes, Dim::ONE, 2.into()]))?;
        let chosen = [b.gather_elements(boxes[0], both, 2)?, b.gather_elements(boxes[1], both, 2)?];
        let shared = [b.maximum(chosen[0], boxes[0])?, b.minimum(chosen[1], boxes[1])?];
        let (shared, sum) = (area(b, shared)?, area(b, chosen).and_then(|own| b.add(own, areas))?);
        let ratio = b.sub(sum, shared).and_then(|union| b.div(shared, union))?;
        let (overlaps, is_best) = (b.greater(ratio, overlap)?, b.equal(steps, best)?);
        let is_closed = b.or(overlaps, is_best)?;
        let is_open = b.select(is_closed, 0, states[0])?;
        let taken = b.gather_elements(states[0], best, 2).and_then(|was_open| b.select(was_open, best, -1))?;
        Ok((b.max(is_open, &[0, 1, 2], false)?, smallvec![is_open], smallvec![b.merge(taken, 1..3)?]))
    })?;
    let taken = b.move_axis(stacked[0], 0, 2)?;
    let places = b.greater_equal(taken, 0).and_then(|is_taken| b.nonzero(is_taken))?;
    let places = b.transpose(places, &[1, 0])?;
    let numbers = b.gather_nd(taken, places, 0).and_then(|numbers| b.unsqueeze(numbers, &[1]))?;
    b.slice(places, 1, 0, 2).and_then(|owners| b.concat(&[owners, numbers], 1))
}

/// The weight of each pixel along one axis in each bin of each region, as `[regions, bins, size]`.
fn bin_weights(b: &mut Emitter, n: &Node<'_>, [start, end]: [Value; 2], bins: i64, size: Dim) -> Result<Value> {
    let modes = [("half_pixel", true), ("output_half_pixel", false)];
    let is_centred = n.opset >= 16 && n.choice("coordinate_transformation_mode", &modes)?;
    let (element, length) = (b.element(start), b.sub(end, start)?);
    let length = if is_centred { length } else { b.maximum(length, 1)? };
    let (start, width) = (b.affine(start, 1, if is_centred { -0.5 } else { 0.0 })?, b.div(length, bins)?);
    let (samples, most) = match n.int("sampling_ratio", 0) {
        ..=0 => {
            let samples = b.ceil(width)?;
            let most = b.cast(samples, I64).and_then(|samples| b.max(samples, &[0, 1, 2, 3], false))?;
            (samples, b.maximum(most, 0).and_then(|most| b.extent(most))?)
        }
        ratio => (b.scalar(ratio, element)?, ratio.into()),
    };
    // The dims are [regions, bins, samples, pixels].
    let (bin, sample, pixel) =
        (b.ramp(bins.into(), 1, 4, element)?, b.ramp(most, 2, 4, element)?, b.ramp(size, 3, 4, element)?);
    let within = b.add(sample, 0.5).and_then(|middle| b.div(middle, samples))?;
    let offset = b.add(bin, within).and_then(|bins| b.mul(bins, width))?;
    let at = b.add(start, offset)?;
    let is_near = b.clamp(at, -1, size).and_then(|near| b.equal(near, at))?;
    let counts = b.less(sample, samples).and_then(|exists| b.and(exists, is_near))?;
    let distances = b.clamp(at, 0, size - 1).and_then(|inside| b.sub(inside, pixel))?;
    let weights = b.weigh(distances, Filter::Linear).and_then(|weights| b.div(weights, samples))?;
    b.select(counts, weights, 0).and_then(|weights| b.sum(weights, &[2], false))
}

fn roi_align(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    // Implementations disagree on what the mode "max" takes the greatest of.
    n.choice("mode", &[("avg", ())])?;
    let [x, regions, owners] = n.first()?;
    let ([_, _, height, width], [count, _]) = (b.exactly(x)?, b.exactly(regions)?);
    let regions = b.widened(regions).and_then(|regions| b.mul(regions, n.float("spatial_scale", 1.0)))?;
    let regions = b.reshape(regions, &[count, Dim::ONE, Dim::ONE, Dim::ONE, 4.into()])?;
    let edges: Values = (0..4).map(|edge| b.pick(regions, 4, edge)).collect::<Result<_>>()?;
    let bins = |name: &str| n.maybe_int(name).map_or(Ok(1), |_| n.count(name));
    let rows = bin_weights(b, n, [edges[1], edges[3]], bins("output_height")?, height)?;
    let columns = bin_weights(b, n, [edges[0], edges[2]], bins("output_width")?, width)?;
    b.wide(x, |b, x| {
        let banded = b.gather(x, owners, 0).and_then(|images| b.einsum("rchw,rih->rciw", &[images, rows]))?;
        b.einsum("rciw,rjw->rcij", &[banded, columns])
    })
}
