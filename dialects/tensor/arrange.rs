//! Composites that only rearrange or mask elements.

use super::composite::{conformed, only, require_before_reshape};
use crate::ir::{Attrs, BinaryOp, Builder, Call, ElementType, OpDef, Value, Values};
use crate::shape::{Dim, Shape};
use crate::{Result, ensure};

/// The most results that a `split` may have.
const MAX_PARTS: i64 = 1 << 16;

pub static SQUEEZE: OpDef = OpDef::composite("squeeze", 1, &["axes"], |b, call| {
    let (x, mut shape) = (call.operands[0], b.shape(call.operands[0]));
    let mut axes = call.attrs.axes("axes", shape.len())?;
    if call.attrs.get("axes").is_none() {
        axes.retain(|axis| shape[*axis] == Dim::ONE);
    }
    axes.iter().for_each(|&axis| shape[axis] = Dim::ONE);
    let kept: Shape = (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect();
    only(conformed(b, x, &shape, "the operand").and_then(|x| b.reshape(x, &kept)))
});

pub static UNSQUEEZE: OpDef = OpDef::composite("unsqueeze", 1, &["axes"], |b, call| {
    let rank = b.rank(call.operands[0]) + call.attrs.ints("axes")?.len();
    only(b.unsqueeze(call.operands[0], &call.attrs.axes("axes", rank)?))
});

pub static TILE: OpDef = OpDef::composite("tile", 1, &["repeats"], |b, call| only(tile(b, call)));

pub static STACK: OpDef = OpDef::composite("stack", 1, &["axis"], |b, call| {
    let shape = b.shape(call.operands[0]);
    let axis = call.attrs.axis(shape.len() + 1, Some(0))?;
    let layer = |&x: &Value| conformed(b, x, &shape, "every operand").and_then(|x| b.unsqueeze(x, &[axis]));
    let layers = call.operands.iter().map(layer).collect::<Result<Values>>()?;
    only(b.concat(&layers, axis))
})
.variadic();

pub static SPLIT: OpDef = OpDef::composite("split", 1, &["axis", "parts", "sizes"], split);

pub static TRIU: OpDef =
    OpDef::composite("triu", 1, &["diagonal"], |b, call| triangle(b, call, BinaryOp::GreaterEqual));

pub static TRIL: OpDef = OpDef::composite("tril", 1, &["diagonal"], |b, call| triangle(b, call, BinaryOp::LessEqual));

pub static EMBEDDING: OpDef =
    OpDef::composite("embedding", 2, &[], |b, call| only(b.gather(call.operands[1], call.operands[0], 0)))
        .with_odd_operand(0, ElementType::I64);

fn tile(b: &mut Builder, call: &Call<'_>) -> Result<Value> {
    let (mut shape, mut repeats) = (b.shape(call.operands[0]), call.attrs.dims("repeats")?);
    let rank = shape.len().max(repeats.len());
    for list in [&mut shape, &mut repeats] {
        list.insert_many(0, std::iter::repeat_n(Dim::ONE, rank - list.len()));
    }
    let (mut spaced, mut repeated, mut merged) = (Shape::new(), Shape::new(), Shape::new());
    for (size, times) in shape.into_iter().zip(repeats) {
        if times != Dim::ONE {
            spaced.push(Dim::ONE);
            repeated.push(times);
        }
        spaced.push(size);
        repeated.push(size);
        merged.push(times * size);
    }
    let copies = b.reshape(call.operands[0], &spaced).and_then(|x| b.broadcast(x, &repeated))?;
    b.reshape(copies, &merged)
}

fn split(b: &mut Builder, call: &Call<'_>) -> Result<Values> {
    let (x, mut shape) = (call.operands[0], b.shape(call.operands[0]));
    let (axis, by_parts) = (call.attrs.axis(shape.len(), Some(0))?, call.attrs.get("parts").is_some());
    ensure!(by_parts != call.attrs.get("sizes").is_some(), Invalid, "give either `parts` or `sizes`");
    let sizes = if by_parts {
        let parts = call.attrs.int("parts", None)?;
        ensure!((1..=MAX_PARTS).contains(&parts), Invalid, "`parts` must be from 1 to {MAX_PARTS}, not {parts}");
        let even = shape[axis].modulo(parts).as_constant().is_none_or(|rest| rest == 0);
        ensure!(even, Invalid, "a dim of {} does not split into {parts} equal parts", shape[axis]);
        Shape::from_elem(b.simplify(shape[axis].floor_div(parts)), parts as usize)
    } else {
        call.attrs.dims("sizes")?
    };
    ensure!(!sizes.is_empty(), Invalid, "`sizes` is empty");
    ensure!(sizes.len() as i64 <= MAX_PARTS, Unsupported, "more than {MAX_PARTS} results");
    shape[axis] = b.simplify(sizes.iter().copied().sum());
    if sizes.len() > 1 && sizes.iter().all(|&size| size == sizes[0]) {
        // With the parts as a dim of their own, a layout such as `{3, 768@tp}` carries over to each.
        if by_parts {
            require_before_reshape(b, x, axis, shape[axis])?;
        } else {
            conformed(b, x, &shape, "with these sizes, the operand")?;
        }
        shape[axis] = sizes[0];
        let mut stacked = shape.clone();
        stacked.insert(axis, sizes.len().into());
        let stacked = b.reshape(x, &stacked)?;
        return (0..sizes.len())
            .map(|part| b.slice(stacked, axis, part, part + 1).and_then(|x| b.reshape(x, &shape)))
            .collect();
    }
    let (x, mut end) = (conformed(b, x, &shape, "with these sizes, the operand")?, Dim::ZERO);
    let part = |size: Dim| {
        end = end + size;
        b.narrow(x, axis, end - size, size)
    };
    sizes.into_iter().map(part).collect()
}

/// The gradient of a `split` with these attributes: the gradients of its parts, joined. Through its insides, each
/// part would be padded to the whole and added, which is quadratic in the number of parts.
pub fn split_gradient(b: &mut Builder, attrs: &Attrs, cotangents: &[Value]) -> Result<Value> {
    let mut shape = b.shape(cotangents[0]);
    let axis = attrs.axis(shape.len(), Some(0))?;
    if cotangents.iter().any(|&cotangent| b.ty(cotangent).shape != shape) {
        return b.concat(cotangents, axis);
    }
    // Equal parts get a dim of their own, as in the decomposition.
    let layers = cotangents.iter().map(|&cotangent| b.unsqueeze(cotangent, &[axis])).collect::<Result<Values>>()?;
    let stacked = b.concat(&layers, axis)?;
    shape[axis] = shape[axis] * Dim::from(cotangents.len());
    b.reshape(stacked, &shape)
}

fn triangle(b: &mut Builder, call: &Call<'_>, keeps: BinaryOp) -> Result<Values> {
    let (x, shape) = (call.operands[0], b.shape(call.operands[0]));
    ensure!(shape.len() >= 2, Invalid, "the operand must have at least 2 dims, not {}", shape.len());
    let [row, column] = [0, 1].map(|axis| b.iota(&shape[shape.len() - 2..], axis, ElementType::I64));
    let diagonal = b.sub(column?, row?)?;
    let kept = b.binary(keeps, diagonal, call.attrs.dim("diagonal", Some(Dim::ZERO))?)?;
    only(b.select(kept, x, 0))
}
