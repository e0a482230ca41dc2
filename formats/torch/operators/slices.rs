//! Reading and writing ranges of a dim. Their lengths are PyTorch's, which knows more of the sizes than irc is told.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, error, tensor};

use super::{Emitter, Node, Table};

pub(super) const TABLE: Table = &[
    ("slice narrow.default narrow_copy", slice),
    ("select.int", |b, n| {
        let (x, axis) = n.line(b)?;
        let position = from_front(b, n.dim("index")?, b.size(x, axis));
        b.narrow(x, axis, position, Dim::ONE)
    }),
    ("slice_scatter", |b, n| {
        let (x, axis) = n.line(b)?;
        let part = n.operand(b, "src", n.element()?)?;
        let (range, element) = (Slice::of(b, n, b.size(x, axis), b.size(part, axis))?, n.element()?);
        let (spread, marks) = (range.spread(b, part, axis)?, b.full(&[range.count], 1, element)?);
        let is_written = range.spread(b, marks, 0).and_then(|marks| b.not_equal(marks, 0))?;
        let is_written = b.along(is_written, axis, b.rank(x))?;
        b.select(is_written, spread, x)
    }),
    ("slice_backward", |b, n| {
        let (cotangent, axis) = n.line(b)?;
        Slice::of(b, n, n.shape()?[axis], b.size(cotangent, axis))?.spread(b, cotangent, axis)
    }),
    ("select_scatter", |b, n| {
        let (x, axis) = n.line(b)?;
        let layer = n.operand(b, "src", n.element()?).and_then(|layer| b.unsqueeze(layer, &[axis]))?;
        let position = from_front(b, n.dim("index")?, b.size(x, axis));
        let ramp = b.ramp(b.size(x, axis), axis, b.rank(x), I64)?;
        b.equal(ramp, position).and_then(|is_written| b.select(is_written, layer, x))
    }),
    ("diff", difference),
];

pub(super) const SEVERAL: Table<Vec<Value>> = &[
    ("split split.sizes split_with_sizes split_with_sizes_copy chunk tensor_split.sections", |b, n| {
        let (x, axis) = n.line(b)?;
        split(b, x, axis, n.types.iter().flatten().map(|ty| ty.shape[axis]).collect())
    }),
    ("unbind.int unbind_copy.int", |b, n| {
        let (x, axis) = n.line(b)?;
        split(b, x, axis, vec![Dim::ONE; n.types.len()])
    }),
];

/// A position that may count from the end.
fn from_front(b: &Emitter, position: Dim, size: Dim) -> Dim {
    b.simplify(position + size * position.negative_flag())
}

/// `count` positions of a dim of `size`.
struct Slice {
    first: Dim,
    step: i64,
    count: Dim,
    size: Dim,
}

impl Slice {
    fn of(b: &Emitter, n: &Node<'_>, size: Dim, count: Dim) -> Result<Self> {
        let start = if n.has("start") { n.dim("start")? } else { Dim::ZERO };
        let first = match start.as_constant() {
            Some(start) if start < i32::MIN.into() && size.as_constant().is_none() => Dim::ZERO,
            _ if count == size => Dim::ZERO,
            _ => b.simplify(from_front(b, start, size).max(0)),
        };
        Ok(Self { first, step: if n.has("step") { n.int("step")? } else { 1 }, count, size })
    }

    /// The whole dim, with `part` at these positions and zeros elsewhere.
    fn spread(&self, b: &mut Emitter, mut part: Value, axis: usize) -> Result<Value> {
        if self.step > 1 {
            part = b.unsqueeze(part, &[axis + 1])?;
            part = b.pad_axis(part, axis + 1, Dim::ZERO, Dim::from(self.step - 1), 0)?;
            part = b.merge(part, axis..axis + 2)?;
        }
        b.pad_axis(part, axis, self.first, self.size - self.first - self.count * self.step, 0)
    }
}

fn slice(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (x, axis) = n.line(b)?;
    let Slice { first, step, count, size } = Slice::of(b, n, b.size(x, axis), n.shape()?[axis])?;
    if count == size {
        return Ok(x);
    }
    let attrs = attrs![axes = [axis], starts = [first], ends = [first + count * step]];
    let sliced = b.emit_one(&tensor::SLICE, &[x], if step == 1 { attrs } else { attrs.with("steps", [step]) })?;
    if b.size(sliced, axis) == count || step != 1 { Ok(sliced) } else { b.narrow(x, axis, first, count) }
}

fn split(b: &mut Emitter, x: Value, axis: usize, sizes: Vec<Dim>) -> Result<Vec<Value>> {
    Ok(b.emit(&tensor::SPLIT, &[x], attrs![axis = axis, sizes = sizes])?.to_vec())
}

fn difference(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let ((x, axis), element) = (n.line(b)?, n.element()?);
    let pieces = [n.optional("prepend"), Some(x), n.optional("append")];
    let pieces = pieces.into_iter().flatten().map(|piece| b.cast(piece, element)).collect::<Result<Vec<_>>>()?;
    let mut line = b.concat(&pieces, axis)?;
    for _ in 0..u8::try_from(n.int("n")?).map_err(|_| error!(Unsupported, "irc lacks so high an order"))? {
        let count = b.size(line, axis) - 1;
        let (later, earlier) = (b.narrow(line, axis, Dim::ONE, count)?, b.narrow(line, axis, Dim::ZERO, count)?);
        line = if element.is_float() || element.is_integer() { b.sub(later, earlier)? } else { b.xor(later, earlier)? };
    }
    Ok(line)
}
