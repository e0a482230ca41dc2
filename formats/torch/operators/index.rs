//! Reading and writing at positions that are data.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{Bool, I64, U8};
use irc_dialects::ir::{OpDef, Reducer, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, bail, ensure, tensor};

use super::{Emitter, Node, Table};
use crate::lowering::{inverse_permutation, span};
use crate::torch::node::at_least_1d;

pub(super) const TABLE: Table = &[
    ("embedding", embedding),
    ("embedding_dense_backward", embedding_backward),
    ("index_select", |b, n| addressed(b, n).and_then(|(x, positions, axis)| b.gather(x, positions, axis))),
    ("gather", |b, n| addressed(b, n).and_then(|(x, positions, axis)| b.gather_elements(x, positions, axis))),
    ("scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_reduce.two", |b, n| {
        scatter(b, n, &tensor::SCATTER_ELEMENTS, n.choice("reduce", REDUCERS)?)
    }),
    ("scatter_add", |b, n| scatter(b, n, &tensor::SCATTER_ELEMENTS, Some(Reducer::Sum))),
    ("index_reduce", |b, n| scatter(b, n, &tensor::SCATTER, n.choice("reduce", REDUCERS)?)),
    ("index _unsafe_index", index),
    ("index_put _unsafe_index_put", index_put),
    ("put", |b, n| {
        let operands = [b.flatten(n.x()?)?, b.flatten(n.tensor(1)?)?, b.flatten(n.tensor(2)?)?];
        write(b, &tensor::SCATTER, operands, 0, accumulation(n)?).and_then(|line| b.reshape(line, &n.shape()?))
    }),
    ("masked_scatter", masked_scatter),
];

const REDUCERS: &[(&str, Option<Reducer>)] = &[
    ("", None),
    ("add", Some(Reducer::Sum)),
    ("sum", Some(Reducer::Sum)),
    ("multiply", Some(Reducer::Prod)),
    ("prod", Some(Reducer::Prod)),
    ("mean", Some(Reducer::Avg)),
    ("amax", Some(Reducer::Max)),
    ("amin", Some(Reducer::Min)),
];

/// Positions of which a negative one fails the run, as in PyTorch, and does not count from the end.
pub(super) fn never_negative(b: &mut Emitter, positions: Value, size: Dim) -> Result<Value> {
    let positions = b.cast(positions, I64)?;
    let (is_negative, out_of_range) = (b.less(positions, 0)?, b.sub(positions, size)?);
    b.select(is_negative, out_of_range, positions)
}

/// The first argument, its `index` and its axis `dim`.
fn addressed(b: &mut Emitter, n: &Node<'_>) -> Result<(Value, Value, usize)> {
    let ((x, axis), positions) = (n.line(b)?, at_least_1d(b, n.tensor("index")?)?);
    Ok((x, never_negative(b, positions, b.size(x, axis))?, axis))
}

fn embedding(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let ([rows, _], padding) = (b.exactly(n.x()?)?, n.dim("padding_idx")?);
    let ids = never_negative(b, n.tensor("indices")?, rows)?;
    let vectors = b.emit_one(&tensor::EMBEDDING, &[ids, n.x()?], attrs![])?;
    if padding == Dim::from(-1) || !n.element()?.is_float() {
        return Ok(vectors);
    }
    let (is_padding, fixed) = (is_padding(b, ids, padding)?, b.stop_gradient(vectors)?);
    b.select(is_padding, fixed, vectors)
}

/// Whether each vector is that of the padding, which is not trained.
fn is_padding(b: &mut Emitter, ids: Value, padding: Dim) -> Result<Value> {
    let last = b.rank(ids);
    b.unsqueeze(ids, &[last]).and_then(|ids| b.equal(ids, padding))
}

fn embedding_backward(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (ids, mut cotangent, shape) = (n.operand(b, "indices", I64)?, n.x()?, n.shape()?);
    if n.flag("scale_grad_by_freq")? {
        let (zeros, ones) = (b.full(&shape[..1], 0, I64)?, b.full_like(ids, 1)?);
        let counts = b.scatter(&tensor::SCATTER, [zeros, ids, ones], 0, Some(Reducer::Sum))?;
        let counts = b.unsqueeze(counts, &[1]).and_then(|counts| b.gather(counts, ids, 0))?;
        cotangent = b.cast_like(counts, cotangent).and_then(|counts| b.div(cotangent, counts))?;
    }
    let trained =
        is_padding(b, ids, n.dim("padding_idx")?).and_then(|is_padding| b.select(is_padding, 0, cotangent))?;
    let zeros = b.full(&shape, 0, n.element()?)?;
    b.scatter(&tensor::SCATTER, [zeros, ids, trained], 0, Some(Reducer::Sum))
}

fn accumulation(n: &Node<'_>) -> Result<Option<Reducer>> {
    Ok(n.flag("accumulate")?.then_some(Reducer::Sum))
}

fn write(
    b: &mut Emitter,
    def: &'static OpDef,
    operands: [Value; 3],
    axis: usize,
    how: Option<Reducer>,
) -> Result<Value> {
    let how = match how {
        Some(Reducer::Sum) if b.element(operands[0]) == Bool => Some(Reducer::Max),
        Some(Reducer::Prod) if b.element(operands[0]) == Bool => Some(Reducer::Min),
        _ => how,
    };
    if *def == tensor::SCATTER { b.scatter(def, operands, axis, how) } else { b.scatter_elements(operands, axis, how) }
}

/// The updates, which are the fourth argument, cut or repeated to the shape of the positions.
fn updates_at(b: &mut Emitter, n: &Node<'_>, positions: Value) -> Result<Value> {
    let (updates, shape) = (n.operand(b, 3, n.element()?)?, b.shape(positions));
    if b.rank(updates) == 0 {
        return b.broadcast(updates, &shape);
    }
    let excess: Vec<Dim> = shape.iter().zip(b.shape(updates)).map(|(&wanted, size)| wanted - size).collect();
    b.pad(updates, &vec![Dim::ZERO; excess.len()], &excess, 0)
}

fn scatter(b: &mut Emitter, n: &Node<'_>, def: &'static OpDef, reducer: Option<Reducer>) -> Result<Value> {
    let ((x, positions, axis), element) = (addressed(b, n)?, n.element()?);
    if b.shape(positions).contains(&Dim::ZERO) {
        return Ok(x);
    }
    let updates = if *def == tensor::SCATTER { at_least_1d(b, n.tensor(3)?)? } else { updates_at(b, n, positions)? };
    let reducer = match reducer {
        Some(reducer) if n.known("include_self") == Some(0.0) => reducer,
        _ => return write(b, def, [x, positions, updates], axis, reducer),
    };
    let step = if reducer == Reducer::Avg { Reducer::Sum } else { reducer };
    let blank = b.full_like(x, step.identity(element))?;
    let mut combined = write(b, def, [blank, positions, updates], axis, Some(step))?;
    let (shape, written) = (b.shape(x), b.shape(updates));
    let (zeros, ones) = (b.full(&shape, 0, I64)?, b.full(&written, 1, I64)?);
    let counts = write(b, def, [zeros, positions, ones], axis, Some(Reducer::Sum))?;
    if reducer == Reducer::Avg {
        let counts = b.maximum(counts, 1).and_then(|counts| b.cast(counts, element))?;
        combined = if element.is_float() { b.div(combined, counts)? } else { b.floor_divide(combined, counts)? };
    }
    b.equal(counts, 0).and_then(|is_missed| b.select(is_missed, x, combined))
}

/// NumPy's advanced indexing: a tensor in which the indexed dims lie side by side, and the positions along each.
struct Indexed {
    x: Value,
    /// The transposition that brought the dims together.
    order: Vec<usize>,
    first: usize,
    positions: Vec<Value>,
}

impl Indexed {
    fn new(b: &mut Emitter, n: &Node<'_>) -> Result<Self> {
        let (indices, positions, rank) = (n.optionals("indices"), n.tensors("indices"), b.rank(n.x()?));
        let has_mask = positions.iter().any(|&index| matches!(b.element(index), Bool | U8));
        ensure!(!has_mask, Unsupported, "irc lacks it with a mask, where sizes depend on data");
        let axes: Vec<usize> = (0..indices.len()).filter(|&axis| indices[axis].is_some()).collect();
        let (first, order) = match axes[..] {
            [] => bail!(Invalid, "it has no index"),
            [first, ..] if axes.iter().copied().eq(first..first + axes.len()) => (first, span(0..rank)),
            _ => (0, axes.iter().copied().chain((0..rank).filter(|axis| !axes.contains(axis))).collect()),
        };
        Ok(Self { x: b.transpose(n.x()?, &order)?, order, first, positions })
    }

    /// The tensor with the indexed dims as one, and the positions along that.
    fn merged(&self, b: &mut Emitter) -> Result<(Value, Value)> {
        let axes = self.first..self.first + self.positions.len();
        let mut flat = self.positions[0];
        if axes.len() > 1 {
            flat = b.scalar(0, I64)?;
            for (axis, &positions) in axes.clone().zip(&self.positions) {
                let size = b.size(self.x, axis);
                let minor = b.checked_positions(positions, size)?;
                flat = b.mul(flat, size).and_then(|major| b.add(major, minor))?;
            }
        }
        Ok((b.merge(self.x, axes)?, flat))
    }
}

fn index(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let indexed = Indexed::new(b, n)?;
    let (lines, flat) = indexed.merged(b)?;
    let sizes = &b.shape(indexed.x)[indexed.first..][..indexed.positions.len()];
    let grid = b.shape(flat);
    match b.counting_axes(&indexed.positions, sizes, grid.len()).filter(|_| indexed.first == 0) {
        Some(axes) => b.spread_over(indexed.x, &axes, &grid),
        None => b.gather(lines, flat, indexed.first),
    }
}

fn index_put(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (values, reducer) = (n.operand(b, "values", n.element()?)?, accumulation(n)?);
    if let [mask] = n.tensors("indices")[..]
        && b.element(mask) == Bool
        && b.ty(values).count() == Dim::ONE
    {
        let (axis, rank) = (n.optionals("indices").iter().take_while(|index| index.is_none()).count(), b.rank(n.x()?));
        let (mask, value) = (b.along(mask, axis, rank)?, b.reshape(values, &[])?);
        let value = if reducer.is_some() { b.add(n.x()?, value)? } else { value };
        return b.select(mask, value, n.x()?);
    }
    let indexed = Indexed::new(b, n)?;
    let (lines, flat) = indexed.merged(b)?;
    let reached = b.gather(lines, flat, indexed.first).map(|old| b.shape(old))?;
    let leading_ones = b.rank(values).saturating_sub(reached.len());
    let values = b.regroup(values, 0..leading_ones, &[]).and_then(|values| b.broadcast(values, &reached))?;
    let (written, shape) =
        (write(b, &tensor::SCATTER, [lines, flat, values], indexed.first, reducer)?, b.shape(indexed.x));
    b.reshape(written, &shape).and_then(|written| b.transpose(written, &inverse_permutation(&indexed.order)))
}

fn masked_scatter(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let shape = n.shape()?;
    let (mask, source) = (b.broadcast(n.tensor("mask")?, &shape)?, b.flatten(n.tensor("source")?)?);
    let ones = b.flatten(mask).and_then(|mask| b.cast(mask, I64))?;
    let counts = b.cumsum(ones, 0).and_then(|counts| b.reshape(counts, &shape))?;
    let shifted = b.pad_axis(source, 0, Dim::ONE, Dim::ZERO, 0)?;
    b.gather(shifted, counts, 0).and_then(|taken| b.select(mask, taken, n.x()?))
}
