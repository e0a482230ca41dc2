//! Views, copies and conversions, and other operators that move elements about.

use irc_dialects::internal::*;
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};

use super::{Emitter, Node, Table};
use crate::lowering::diagonal::matrices_last;
use crate::lowering::{Border, inverse_permutation, position, positions, span};
use crate::torch::node::at_least_1d;

pub(super) const TABLE: Table = &[
    ("alias clone contiguous lift_fresh lift_fresh_copy", |_, n| n.x()),
    ("_to_copy to.dtype to.dtype_layout to.device to.other type_as prims.convert_element_type", |b, n| {
        n.operand(b, 0, n.element()?)
    }),
    ("detach", |b, n| if n.element()?.is_float() { b.stop_gradient(n.x()?) } else { n.x() }),
    ("view _unsafe_view view_copy view_as reshape reshape_as flatten.using_ints unflatten.int", reshape),
    ("unsqueeze squeeze squeeze.dim squeeze.dims", reshape),
    ("expand expand_as broadcast_to", |b, n| b.broadcast(n.x()?, &n.shape()?)),
    ("permute permute_copy", |b, n| positions(&n.ints(1)?, b.rank(n.x()?)).and_then(|perm| b.transpose(n.x()?, &perm))),
    ("t numpy_T", |b, n| {
        let reversed: Vec<usize> = (0..b.rank(n.x()?)).rev().collect();
        b.transpose(n.x()?, &reversed)
    }),
    ("transpose.int", swap_axes),
    ("repeat", |b, n| b.emit_one(&tensor::TILE, &[n.x()?], attrs![repeats = n.dims(1)?])),
    ("flip", |b, n| {
        let x = at_least_1d(b, n.x()?)?;
        positions(&n.ints(1)?, b.rank(x))?.into_iter().try_fold(x, |x, axis| b.flip(x, axis))
    }),
    ("tril", |b, n| b.emit_one(&tensor::TRIL, &[n.x()?], attrs![diagonal = n.dim(1)?])),
    ("triu", |b, n| b.emit_one(&tensor::TRIU, &[n.x()?], attrs![diagonal = n.dim(1)?])),
    ("cat concat", concat),
    ("stack", |b, n| pieces(b, n).and_then(|layers| b.emit_one(&tensor::STACK, &layers, attrs![axis = n.int(1)?]))),
    ("constant_pad_nd", |b, n| pad(b, n, None)),
    ("reflection_pad1d reflection_pad2d reflection_pad3d", |b, n| pad(b, n, Some(Border::Reflect))),
    ("replication_pad1d replication_pad2d replication_pad3d", |b, n| pad(b, n, Some(Border::Edge))),
    ("pad", |b, n| {
        let (reflect, edge, wrap) = (Some(Border::Reflect), Some(Border::Edge), Some(Border::Wrap));
        let borders = [("constant", None), ("reflect", reflect), ("replicate", edge), ("circular", wrap)];
        pad(b, n, n.choice("mode", &borders)?)
    }),
    ("unfold", unfold),
    ("diagonal", |b, n| {
        let order = matrices_last([n.int("dim1")?, n.int("dim2")?], b.rank(n.x()?))?;
        b.transpose(n.x()?, &order).and_then(|matrices| b.diagonals(matrices, n.int("offset")?))
    }),
    ("diagonal_scatter", |b, n| {
        let order = matrices_last([n.int("dim1")?, n.int("dim2")?], b.rank(n.x()?))?;
        let (matrices, diagonals) = (b.transpose(n.x()?, &order)?, n.operand(b, 1, n.element()?)?);
        let written = b.with_diagonals(matrices, n.int("offset")?, diagonals)?;
        b.transpose(written, &inverse_permutation(&order))
    }),
];

fn reshape(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    b.reshape(n.x()?, &n.shape()?)
}

fn swap_axes(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = at_least_1d(b, n.x()?)?;
    let (rank, mut perm) = (b.rank(x), span(0..b.rank(x)));
    perm.swap(n.axis(1, rank)?, n.axis(2, rank)?);
    b.transpose(x, &perm)
}

/// The tensors of the first argument that have elements. An empty vector may be joined to anything.
fn pieces(b: &mut Emitter, n: &Node<'_>) -> Result<Vec<Value>> {
    let mut pieces = n.tensors(0);
    pieces.retain(|&piece| !b.shape(piece).contains(&Dim::ZERO));
    pieces.into_iter().map(|piece| b.cast(piece, n.element()?)).collect()
}

fn concat(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let axis = n.axis("dim", n.ty()?.rank())?;
    pieces(b, n).and_then(|pieces| b.concat(&pieces, axis))
}

/// The amounts come in pairs, from the last dim backwards.
fn pad(b: &mut Emitter, n: &Node<'_>, border: Option<Border>) -> Result<Value> {
    let (mut x, rank, amounts) = (n.x()?, b.rank(n.x()?), n.dims(1)?);
    let (mut low, mut high) = (vec![Dim::ZERO; rank], vec![Dim::ZERO; rank]);
    for (back, pair) in (1..).zip(amounts.chunks_exact(2)) {
        let axis = position(-back, rank)?;
        (low[axis], high[axis]) = (pair[0], pair[1]);
    }
    let Some(border) = border else { return b.pad(x, &low, &high, n.fill("value", n.element()?)?) };
    for axis in 0..rank {
        // PyTorch mirrors and repeats the whole dim, also the part that a negative amount removes.
        let crops = [low[axis], high[axis]].iter().any(|&amount| !b.facts().at_most(Dim::ZERO, amount));
        ensure!(!(crops && border == Border::Wrap), Unsupported, "irc lacks it with amounts that may be negative");
        x = b.pad_from_inside(x, axis, low[axis].max(0), high[axis].max(0), border)?;
        x = b.pad_axis(x, axis, low[axis].min(0), high[axis].min(0), 0)?;
    }
    Ok(x)
}

fn unfold(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = at_least_1d(b, n.x()?)?;
    let attrs = attrs![axes = [n.axis(1, b.rank(x))?], sizes = [n.dim("size")?], strides = [n.int("step")?]];
    b.emit_one(&tensor::UNFOLD, &[x], attrs)
}
