//! Operators that move elements about without computing.

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Value, Values};
use irc_dialects::shape::{Constraint, Dim, List, Relation};
use irc_dialects::{Result, attrs, bail, ensure, error, tensor};

use super::creation::number;
use super::{ANY, Emitter, Node, Operator, many, one};
use crate::lowering::{Border, position, positions, span};
use crate::onnx::node::missing;

pub const OPERATORS: &[Operator] = &[
    one("Reshape", 2, "allowzero", reshape),
    one("Flatten", 1, "axis", flatten),
    one("Squeeze", 2, "axes", squeeze),
    one("Unsqueeze", 2, "axes", unsqueeze),
    one("Transpose", 1, "perm", transpose),
    one("Expand", 2, "", expand),
    one("Tile", 2, "", tile),
    one("Concat", ANY, "axis", |b, n| {
        position(n.required_int("axis")?, b.rank(n.input(0)?)).and_then(|axis| b.concat(&n.rest(0)?, axis))
    }),
    many("Split", 2, "axis split num_outputs", split),
    one("Slice", 5, "starts ends axes", slice),
    one("Pad", 4, "mode pads value", pad),
    one("CenterCropPad", 2, "axes", center_crop_pad),
    one("Trilu", 2, "upper", trilu),
    one("DepthToSpace", 1, "blocksize mode", depth_to_space),
    one("SpaceToDepth", 1, "blocksize mode", space_to_depth),
];

fn reshape(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (x, mut shape) = (n.input(0)?, n.sizes(b, 1)?);
    let old = b.shape(x);
    for (axis, size) in shape.iter_mut().enumerate().filter(|(_, size)| **size == Dim::ZERO) {
        if !n.flag("allowzero", false) {
            *size =
                *old.get(axis).ok_or_else(|| error!(Invalid, "a 0 copies dim {axis}, which {} lacks", List(&old)))?;
        }
    }
    if let Some(open) = shape.iter().position(|&size| size == Dim::from(-1)) {
        let others = -shape.iter().product::<Dim>();
        if let Some(size) =
            b.ty(x).count().exact_div(others).filter(|_| others != Dim::ZERO && others.is_non_negative())
        {
            shape[open] = size;
        }
    }
    b.reshape(x, &shape)
}

fn flatten(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = n.input(0)?;
    let shape = b.shape(x);
    let axis = if n.int("axis", 1) == shape.len() as i64 { shape.len() } else { n.axis(shape.len(), 1)? };
    b.reshape(x, &[shape[..axis].iter().product(), shape[axis..].iter().product()])
}

fn squeeze(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = n.input(0)?;
    let shape = b.shape(x);
    let axes = match n.axes(b, 1, |_| shape.len())?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axes,
        None => {
            let ones: Vec<_> = shape.iter().map(|&size| n.is_one(b, size)).collect::<Result<_>>()?;
            (0..shape.len()).filter(|&axis| ones[axis] == Some(true)).collect()
        }
    };
    if axes.iter().any(|&axis| shape[axis] != Dim::ONE) {
        return b.emit_one(&tensor::SQUEEZE, &[x], attrs![axes = axes]);
    }
    let kept: Vec<Dim> = (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect();
    b.reshape(x, &kept)
}

fn unsqueeze(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = n.input(0)?;
    let rank = b.rank(x);
    let axes = n.axes(b, 1, |added| rank + added)?.ok_or_else(|| missing("axes"))?;
    b.unsqueeze(x, &axes)
}

fn transpose(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = n.input(0)?;
    let perm = n.ints("perm").map_or_else(|| Ok((0..b.rank(x)).rev().collect()), |perm| positions(perm, b.rank(x)))?;
    n.scope.model.quantisation.transpose(b, x, &perm)
}

fn expand(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (x, mut shape) = (n.input(0)?, n.sizes(b, 1)?);
    let old = b.shape(x);
    shape.splice(..0, vec![Dim::ONE; old.len().saturating_sub(shape.len())]);
    for (size, &old) in shape.iter_mut().rev().zip(old.iter().rev()) {
        let wanted = *size;
        ensure!(wanted.as_constant().is_none_or(|wanted| wanted >= 0), Invalid, "a dim cannot be {wanted}");
        *size = b.simplify(wanted.bcast(old));
        b.require(Constraint::new(wanted, Relation::Stretches, *size))?;
    }
    b.broadcast(x, &shape)
}

fn tile(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (x, repeats) = (n.input(0)?, n.sizes(b, 1)?);
    ensure!(repeats.len() == b.rank(x), Invalid, "{} repeats do not fit {}", repeats.len(), b.ty(x));
    b.emit_one(&tensor::TILE, &[x], attrs![repeats = repeats])
}

fn split(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let (x, parts) = (n.input(0)?, n.outputs.len());
    let axis = n.axis(b.rank(x), 0)?;
    ensure!(parts > 0 && n.int("num_outputs", parts as i64) == parts as i64, Invalid, "it cannot have {parts} outputs");
    let given = match n.ints("split") {
        Some(sizes) => sizes.iter().map(|&size| size.into()).collect(),
        None => n.optional(1).map_or(Ok(Vec::new()), |_| n.sizes(b, 1))?,
    };
    let size = b.size(x, axis);
    let sizes = if !given.is_empty() {
        given
    } else if n.opset < 18 || b.facts().divides(parts.into(), size) {
        return b.emit(&tensor::SPLIT, &[x], attrs![axis = axis, parts = parts]);
    } else {
        let most = size.ceil_div(parts);
        (0..parts).map(|part| if part + 1 < parts { most } else { size - most * part }).collect()
    };
    ensure!(sizes.len() == parts, Invalid, "{} sizes do not fit {parts} outputs", sizes.len());
    b.emit(&tensor::SPLIT, &[x], attrs![axis = axis, sizes = sizes])
}

fn slice(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    /// No dim is this long.
    const FAR: i64 = 1 << 60;
    /// A longer step takes one element just as this does, and would overflow where the length is worked out.
    const LONGEST_STEP: i64 = 1 << 40;
    let x = n.input(0)?;
    let (shape, starts) = (b.shape(x), n.offsets_or(b, 1, "starts")?.ok_or_else(|| missing("starts"))?);
    let ends = n.offsets_or(b, 2, "ends")?.ok_or_else(|| missing("ends"))?;
    let axes = n.axes(b, 3, |_| shape.len())?.unwrap_or_else(|| span(0..starts.len().min(shape.len())));
    let steps = n.optional(4).map_or(Ok(vec![1; axes.len()]), |_| n.known(b, 4).map(|steps| steps.to_i64()))?;
    ensure!([starts.len(), ends.len(), steps.len()] == [axes.len(); 3], Invalid, "its lists differ in length");
    let (mut cut, mut from, mut to, mut by) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (at, &axis) in axes.iter().enumerate() {
        let (size, step) = (shape[axis], steps[at].clamp(-LONGEST_STEP, LONGEST_STEP));
        let near = |bound: Dim| match bound.as_constant() {
            Some(FAR..) => size,
            Some(far) if far < -FAR && step > 0 => Dim::ZERO,
            Some(far) if far < -FAR => -size - 1,
            _ => bound,
        };
        let (mut start, end) = (near(starts[at]), near(ends[at]));
        // Going backwards from before the first element, ONNX starts at that element; Python takes none.
        if step < 0 && start != Dim::from(-1) {
            start = start.max(-size);
        }
        if (start, step) != (Dim::ZERO, 1) || !b.facts().at_most(size, end) {
            cut.push(axis);
            from.push(start);
            to.push(end);
            by.push(step);
        }
    }
    if cut.is_empty() {
        return Ok(x);
    }
    let attrs = attrs![axes = cut, starts = from, ends = to];
    b.emit_one(&tensor::SLICE, &[x], if by.iter().all(|&step| step == 1) { attrs } else { attrs.with("steps", by) })
}

fn pad(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = n.input(0)?;
    let (rank, amounts) = (b.rank(x), n.offsets_or(b, 1, "pads")?.ok_or_else(|| missing("pads"))?);
    let axes = n.axes(b, 3, |_| rank)?.unwrap_or_else(|| span(0..rank));
    ensure!(amounts.len() == 2 * axes.len(), Invalid, "{} amounts do not fit {} axes", amounts.len(), axes.len());
    let (mut low, mut high) = (vec![Dim::ZERO; rank], vec![Dim::ZERO; rank]);
    for (at, &axis) in axes.iter().enumerate() {
        (low[axis], high[axis]) = (amounts[at], amounts[at + axes.len()]);
    }
    let modes = [
        ("constant", None),
        ("edge", Some(Border::Edge)),
        ("reflect", Some(Border::Reflect)),
        ("wrap", Some(Border::Wrap)),
    ];
    if let Some(border) = n.choice("mode", &modes)? {
        return (0..rank).try_fold(x, |x, axis| b.pad_from_inside(x, axis, low[axis], high[axis], border));
    }
    let Some(value) = n.optional(2) else { return b.pad(x, &low, &high, n.float("value", 0.0)) };
    if let Some(value) = b.tensor(value) {
        return b.pad(x, &low, &high, number(&value)?);
    }
    let shape = b.shape(x);
    let everywhere = b.full(&shape, 1, ElementType::Bool)?;
    let (is_inside, padded) = (b.pad(everywhere, &low, &high, 0)?, b.pad(x, &low, &high, 0)?);
    let value = b.reshape(value, &[])?;
    b.select(is_inside, padded, value)
}

fn center_crop_pad(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (x, sizes) = (n.input(0)?, n.sizes(b, 1)?);
    let axes = n.ints("axes").map_or(Ok(span(0..b.rank(x))), |axes| positions(axes, b.rank(x)))?;
    ensure!(sizes.len() == axes.len(), Invalid, "{} sizes do not fit {} axes", sizes.len(), axes.len());
    axes.into_iter().zip(sizes).try_fold(x, |x, (axis, size)| {
        let gained = size - b.size(x, axis);
        let low = gained.max(0).floor_div(2) - (-gained).max(0).floor_div(2);
        b.pad_axis(x, axis, low, gained - low, 0)
    })
}

fn trilu(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let diagonal = n.optional(1).map_or(Ok(Dim::ZERO), |_| n.offset(b, 1))?;
    let def = if n.flag("upper", true) { &tensor::TRIU } else { &tensor::TRIL };
    b.emit_one(def, &[n.input(0)?], attrs![diagonal = diagonal])
}

/// The side of a block, and whether the channel is the major part of the depth.
fn blocks(n: &Node<'_>) -> Result<(Dim, bool)> {
    Ok((n.count("blocksize")?.into(), n.choice("mode", &[("DCR", false), ("CRD", true)])?))
}

fn depth_to_space(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (x, (side, is_channel_major)) = (n.input(0)?, blocks(n)?);
    let [batch, depth, height, width] = b.exactly(x)?;
    let channels = depth.floor_div(side * side);
    let (parts, perm) = match is_channel_major {
        true => ([channels, side, side], [0, 1, 4, 2, 5, 3]),
        false => ([side, side, channels], [0, 3, 4, 1, 5, 2]),
    };
    let moved = b.regroup(x, 1..2, &parts).and_then(|parts| b.transpose(parts, &perm))?;
    b.reshape(moved, &[batch, channels, height * side, width * side])
}

fn space_to_depth(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (x, (side, is_channel_major)) = (n.input(0)?, blocks(n)?);
    let [_, _, height, width] = b.exactly(x)?;
    if [height, width].iter().any(|size| size.modulo(side).as_constant().is_some_and(|rest| rest != 0)) {
        bail!(Invalid, "{} does not divide into blocks of {side}", b.ty(x));
    }
    let parts = b.regroup(x, 2..4, &[height.floor_div(side), side, width.floor_div(side), side])?;
    let moved = b.transpose(parts, if is_channel_major { &[0, 1, 3, 5, 2, 4] } else { &[0, 3, 5, 1, 2, 4] })?;
    b.merge(moved, 1..4)
}
