//! Operators of object detectors.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{F32, I64};
use irc_dialects::ir::Value;
use irc_dialects::{Result, attrs, tensor};

use super::{Emitter, Node, Operator, one};
use crate::lowering::sample::Bins;

pub const OPERATORS: &[Operator] = &[
    one("NonMaxSuppression", 5, "center_point_box", suppress),
    one(
        "RoiAlign",
        3,
        "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
        roi_align,
    ),
];

/// `[batch, boxes, 4]`: two opposite corners of each box.
fn corners(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let ([batch, count, _], boxes) = (b.exactly(n.input(0)?)?, b.cast(n.input(0)?, F32)?);
    if !n.flag("center_point_box", false) {
        return Ok(boxes);
    }
    let pairs = b.reshape(boxes, &[batch, count, 2.into(), 2.into()])?;
    let (centre, half) = (b.pick(pairs, 2, 0)?, b.pick(pairs, 2, 1).and_then(|size| b.mul(size, 0.5))?);
    let corners = [b.sub(centre, half)?, b.add(centre, half)?];
    b.concat(&corners, 2)
}

fn suppress(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let mut operands = vec![corners(b, n)?, b.cast(n.input(1)?, F32)?];
    for (input, default, element) in [(2, 0.0, I64), (3, 0.0, F32), (4, f64::NEG_INFINITY, F32)] {
        operands.push(match n.optional(input) {
            Some(value) => b.reshape(value, &[]).and_then(|value| b.cast(value, element))?,
            None => b.scalar(default, element)?,
        });
    }
    let count = b.fresh_symbol();
    b.emit_one(&tensor::extra::SUPPRESS, &operands, attrs![any_corners = true, defines = [count]])
}

fn roi_align(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    // Implementations disagree on what the mode "max" takes the greatest of.
    n.choice("mode", &[("avg", ())])?;
    let modes = [("half_pixel", true), ("output_half_pixel", false)];
    let bins = Bins {
        counts: [n.count_or("output_height", 1)?, n.count_or("output_width", 1)?],
        scale: n.float("spatial_scale", 1.0),
        samples: n.int("sampling_ratio", 0),
        is_centred: n.opset >= 16 && n.choice("coordinate_transformation_mode", &modes)?,
    };
    b.roi_align(n.first()?, &bins)
}
