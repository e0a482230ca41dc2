//! `paddle.vision.ops`: the operations of object detectors.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{Bool, I64};
use irc_dialects::ir::{Reducer, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};
use smallvec::smallvec;

use super::convolve::windows;
use super::{Emitter, Node, Table};
use crate::lowering::resize::Filter;
use crate::lowering::sample::{Bins, Outside};

pub(super) const TABLE: Table =
    &[("roi_align", roi_align), ("deformable_conv", deformable_conv), ("yolo_box", yolo_box), ("nms", suppress)];

/// The regions come image by image, and an operand counts those of each.
fn roi_align(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let [count, _] = b.exactly(n.input(1)?)?;
    let owners = match n.optional(2)? {
        Some(counts) => {
            let (ends, numbers) = (b.cumsum(counts, 0)?, b.iota(&[count], 0, I64)?);
            b.count_below(ends, numbers, true)?
        }
        None => b.full(&[count], 0, I64)?,
    };
    let bins = Bins {
        counts: [n.count("pooled_height")?, n.count("pooled_width")?],
        scale: n.float("spatial_scale")?,
        samples: n.int("sampling_ratio")?,
        is_centred: n.flag("aligned")?,
    };
    b.roi_align([n.x()?, n.input(1)?, owners], &bins)
}

/// A convolution whose taps are moved by offsets, a pair for each group of channels, tap and output.
fn deformable_conv(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, offsets, filter) = (n.x()?, b.widened(n.input(1)?)?, n.input(2)?);
    let ([batch, channels, height, width], [_, _, rows, columns]) = (b.exactly(x)?, b.exactly(offsets)?);
    let [outputs, inputs, taps_down, taps_across] = b.exactly(filter)?;
    let (windows, real) = (windows(b, n, x, &[taps_down, taps_across])?, b.element(offsets));
    let (moved, groups) = (Dim::from(n.count("deformable_groups")?), Dim::from(n.count("groups")?));
    let (images, taps, places) = (batch * moved, taps_down * taps_across, rows * columns);
    let offsets = b.reshape(offsets, &[images, taps_down, taps_across, 2.into(), rows, columns])?;
    let mut coordinates = Vec::new();
    for (axis, size, count) in [(1, width, columns), (0, height, rows)] {
        let (tap, output) = (b.ramp(windows.sizes[axis], 1 + axis, 5, real)?, b.ramp(count, 3 + axis, 5, real)?);
        let (tap, start) =
            (b.mul(tap, windows.dilations[axis])?, b.affine(output, windows.strides[axis], -windows.low[axis])?);
        let (usual, offset) = (b.add(start, tap)?, b.pick(offsets, 3, axis)?);
        let doubled = b.add(usual, offset).and_then(|pixel| b.affine(pixel, 2, 1))?;
        coordinates.push(b.div(doubled, size).and_then(|unit| b.sub(unit, 1))?);
    }
    let grid = b.emit_one(&tensor::STACK, &coordinates, attrs![axis = -1])?;
    let grid = b.reshape(grid, &[images, taps, places, 2.into()])?;
    let x = b.reshape(x, &[images, channels.floor_div(moved), height, width])?;
    let mut samples = b.grid_sample([x, grid], Filter::Linear, Outside::Zeros, false)?;
    if let Some(mask) = n.optional(3)? {
        samples = b.reshape(mask, &[images, Dim::ONE, taps, places]).and_then(|mask| b.mul(samples, mask))?;
    }
    let samples = b.reshape(samples, &[batch, groups, inputs * taps, places])?;
    let filter = b.reshape(filter, &[groups, outputs.floor_div(groups), inputs * taps])?;
    b.einsum("ngkp,gok->ngop", &[samples, filter]).and_then(|sums| b.reshape(sums, &[batch, outputs, rows, columns]))
}

/// The corners of the box of each anchor and cell, and then its scores. Both are 0 where the confidence is low.
fn yolo_box(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (mut x, element, anchors) = (n.x()?, n.element()?, n.values("anchors", I64)?);
    let ([batch, channels, rows, columns], classes) = (b.exactly(x)?, Dim::from(n.count("class_num")?));
    ensure!(anchors.len() % 2 == 0, Invalid, "`anchors` must hold pairs");
    let (count, is_iou_aware) = (Dim::from(anchors.len() / 2), n.flag("iou_aware")?);
    if is_iou_aware {
        x = b.slice(x, 1, count, channels)?;
    }
    // From here on the dims are [batch, anchor, row, column, entry].
    let entries = b.regroup(x, 1..2, &[count, classes + 5]).and_then(|x| b.move_axis(x, 2, 4))?;
    let chances = b.sigmoid(entries)?;
    let mut confidence = b.slice(chances, 4, 4, 5)?;
    if is_iou_aware {
        let share = n.float("iou_aware_factor")?;
        let overlap = b.slice(n.x()?, 1, 0, count).and_then(|logits| b.sigmoid(logits))?;
        let overlap = b.unsqueeze(overlap, &[4]).and_then(|overlap| b.pow(overlap, share))?;
        confidence = b.pow(confidence, 1.0 - share).and_then(|own| b.mul(own, overlap))?;
    }
    let anchors = b.constant(&[count, 2.into()], &anchors, element)?;
    let (stretch, stride) = (n.float("scale_x_y")?, n.count("downsample_ratio")?);
    let (mut starts, mut ends) = (Vec::new(), Vec::new());
    for (entry, cells) in [columns, rows].into_iter().enumerate() {
        let pixels = b.pick(n.input(1)?, 1, 1 - entry).and_then(|pixels| b.cast(pixels, element))?;
        let (pixels, cell) = (b.along(pixels, 0, 4)?, b.ramp(cells, 3 - entry, 4, element)?);
        let within = b.pick(chances, 4, entry).and_then(|within| b.affine(within, stretch, (1.0 - stretch) / 2.0))?;
        let cell_size = b.div(pixels, cells)?;
        let centre = b.add(cell, within).and_then(|centre| b.mul(centre, cell_size))?;
        let anchor = b.pick(anchors, 1, entry).and_then(|anchor| b.along(anchor, 1, 4))?;
        let side = b.pick(entries, 4, entry + 2).and_then(|log| b.exp(log)).and_then(|factor| b.mul(factor, anchor))?;
        let half = b.mul(side, cell_size).and_then(|side| b.div(side, 2 * stride))?;
        let (start, end, last) = (b.sub(centre, half)?, b.add(centre, half)?, b.sub(pixels, 1)?);
        starts.push(if n.flag("clip_bbox")? { b.maximum(start, 0)? } else { start });
        ends.push(if n.flag("clip_bbox")? { b.minimum(end, last)? } else { end });
    }
    let boxes = b.emit_one(&tensor::STACK, &[starts, ends].concat(), attrs![axis = -1])?;
    let scores = b.slice(chances, 4, 5, classes + 5).and_then(|chances| b.mul(chances, confidence))?;
    let is_unsure = b.less(confidence, n.float("conf_thresh")?)?;
    let (boxes, scores) = (b.select(is_unsure, 0, boxes)?, b.select(is_unsure, 0, scores)?);
    n.give(&[b.reshape(scores, &[batch, count * rows * columns, classes])?]);
    b.merge(boxes, 1..4)
}

fn area(b: &mut Emitter, low: Value, high: Value) -> Result<Value> {
    let sides = b.sub(high, low).and_then(|sides| b.maximum(sides, 0))?;
    b.reduce(Reducer::Prod, sides, &[1], false)
}

/// The numbers of the boxes that no earlier box that is kept overlaps too much.
fn suppress(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let ([count, _], threshold) = (b.exactly(n.x()?)?, n.float("threshold")?);
    let (low, high) = (b.slice(n.x()?, 1, 0, 2)?, b.slice(n.x()?, 1, 2, 4)?);
    let (areas, numbers, all) = (area(b, low, high)?, b.iota(&[count], 0, I64)?, b.full(&[count], 1, Bool)?);
    let (kept, _) = b.scan(count, &[all], |b, step, kept| {
        let shared_low = b.gather(low, step, 0).and_then(|own| b.maximum(own, low))?;
        let shared_high = b.gather(high, step, 0).and_then(|own| b.minimum(own, high))?;
        let (shared, sum) =
            (area(b, shared_low, shared_high)?, b.gather(areas, step, 0).and_then(|own| b.add(own, areas))?);
        let ratio = b.sub(sum, shared).and_then(|union| b.div(shared, union))?;
        let (overlaps, is_later, counts) =
            (b.greater(ratio, threshold)?, b.greater(numbers, step)?, b.gather(kept[0], step, 0)?);
        let goes = b.and(overlaps, is_later).and_then(|goes| b.and(goes, counts))?;
        Ok((smallvec![b.select(goes, 0, kept[0])?], smallvec![]))
    })?;
    b.true_positions(kept[0])
}
