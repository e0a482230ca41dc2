//! Reads and writes at positions that are data.

use irc_dialects::ir::ElementType::Bool;
use irc_dialects::ir::{OpDef, Reducer, Value};
use irc_dialects::{Result, attrs, bail, ensure, tensor};

use super::arrange::slicing;
use super::create::listed;
use super::{Emitter, Node, Table};
use crate::import::lowering::position;

pub(super) const TABLE: Table = &[
    ("embedding", embedding),
    ("gather", |b, n| n.axis(b, 2, b.rank(n.x()?)).and_then(|axis| gather(b, n, axis))),
    ("index_select", |b, n| gather(b, n, axis(b, n)?)),
    ("gather_nd", |b, n| b.gather_nd(n.x()?, n.input(1)?, 0)),
    ("take_along_axis", |b, n| axis(b, n).and_then(|axis| b.gather_elements(n.x()?, n.input(1)?, axis))),
    ("index_sample", |b, n| b.gather_elements(n.x()?, n.input(1)?, 1)),
    ("one_hot", |b, n| {
        let depth = n.dim(b, 1)?;
        b.one_hot(n.x()?, depth, b.rank(n.x()?)).and_then(|hot| b.cast(hot, n.element()?))
    }),
    ("nonzero", |b, n| b.nonzero(n.x()?).and_then(|positions| b.transpose(positions, &[1, 0]))),
    ("masked_select", masked_select),
    ("scatter", scatter),
    ("scatter_nd_add", |b, n| b.scatter_nd(n.x()?, n.input(1)?, n.input(2)?, Some(Reducer::Sum))),
    ("index_add", |b, n| write(b, n, &tensor::SCATTER, Some(Reducer::Sum))),
    ("put_along_axis", put_along_axis),
    ("set_value", |b, n| {
        let values = listed(b, &n.sizes("shape")?, &n.values("values", n.element()?)?, n)?;
        set_slice(b, n, values, 1)
    }),
    ("set_value_with_tensor", |b, n| set_slice(b, n, n.input(1)?, 2)),
];

fn axis(b: &Emitter, n: &Node<'_>) -> Result<usize> {
    position(n.int("axis")?, b.rank(n.x()?))
}

/// Indices of the shape `[n, 1]` count as `[n]`.
fn index_list(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let indices = n.input(1)?;
    if b.rank(indices) == 2 { b.emit_one(&tensor::SQUEEZE, &[indices], attrs![axes = [1]]) } else { Ok(indices) }
}

fn gather(b: &mut Emitter, n: &Node<'_>, axis: usize) -> Result<Value> {
    let indices = index_list(b, n)?;
    b.gather(n.x()?, indices, axis)
}

fn embedding(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (ids, padding) = (n.x()?, n.int("padding_idx")?);
    let rows = b.emit_one(&tensor::EMBEDDING, &[ids, n.input(1)?], attrs![])?;
    if padding == -1 {
        return Ok(rows);
    }
    let is_padding = b.equal(ids, padding)?;
    let is_padding = b.along(is_padding, 0, b.rank(rows))?;
    b.select(is_padding, 0, rows)
}

fn masked_select(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let both = b.select(n.input(1)?, n.x()?, n.x()?)?;
    let shape = b.shape(both);
    let mask = b.cast(n.input(1)?, Bool).and_then(|mask| b.broadcast(mask, &shape))?;
    let (elements, mask) = (b.flatten(both)?, b.flatten(mask)?);
    let positions = b.nonzero(mask).and_then(|positions| b.flatten(positions))?;
    b.gather(elements, positions, 0)
}

/// Without `overwrite`, the rows that are named are cleared and then added to.
fn scatter(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (x, indices, updates) = (n.x()?, index_list(b, n)?, n.input(2)?);
    if n.flag("overwrite")? {
        return b.scatter(&tensor::SCATTER, [x, indices, updates], 0, None);
    }
    let zeros = b.full_like(updates, 0)?;
    let cleared = b.scatter(&tensor::SCATTER, [x, indices, zeros], 0, None)?;
    b.scatter(&tensor::SCATTER, [cleared, indices, updates], 0, Some(Reducer::Sum))
}

fn write(b: &mut Emitter, n: &Node<'_>, def: &'static OpDef, reducer: Option<Reducer>) -> Result<Value> {
    b.scatter(def, [n.x()?, n.input(1)?, n.input(2)?], axis(b, n)?, reducer)
}

fn put_along_axis(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let reducer = match n.text("reduce")?.as_str() {
        "assign" => None,
        "add" => Some(Reducer::Sum),
        "mul" | "multiply" => Some(Reducer::Prod),
        "mean" => Some(Reducer::Avg),
        "amax" => Some(Reducer::Max),
        "amin" => Some(Reducer::Min),
        other => bail!(Unsupported, "the reduction `{other}` is not supported"),
    };
    ensure!(reducer.is_none() || n.flag("include_self")?, Unsupported, "`include_self` must be true");
    write(b, n, &tensor::SCATTER_ELEMENTS, reducer)
}

/// `x[starts:ends:steps] = values`, as a scatter to the positions that the same slice takes of a numbering.
fn set_slice(b: &mut Emitter, n: &Node<'_>, values: Value, first_bound: usize) -> Result<Value> {
    let (x, attrs) = (n.x()?, slicing(b, n, first_bound)?);
    ensure!(n.ints("none_axes")?.is_empty(), Unsupported, "an assignment's index cannot hold `None`");
    let (shape, dropped) = (b.shape(x), n.axes("decrease_axes", b.rank(x))?);
    let numbers = b.numbered(&shape)?;
    let positions = b.emit_one(&tensor::SLICE, &[numbers], attrs)?;
    let positions = b.emit_one(&tensor::SQUEEZE, &[positions], attrs![axes = dropped])?;
    // NumPy lets the values have more dims than the slice, if the leading ones are 1.
    let surplus = b.rank(values).saturating_sub(b.rank(positions));
    let values = b.regroup(values, 0..surplus, &[]).and_then(|values| b.cast(values, n.element()?))?;
    let slice = b.shape(positions);
    let (values, flat) = (b.broadcast(values, &slice)?, b.flatten(x)?);
    let written = b.scatter(&tensor::SCATTER, [flat, positions, values], 0, None)?;
    b.reshape(written, &shape)
}
