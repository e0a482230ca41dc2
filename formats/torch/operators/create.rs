//! Tensors from numbers and sizes.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::{F64, I64};
use irc_dialects::ir::Value;

use super::{Emitter, Node, Table};
use crate::torch::node::Key;

pub(super) const TABLE: Table = &[
    ("zeros zeros_like new_zeros zero", zeros),
    ("empty.memory_format empty_like new_empty empty_strided new_empty_strided empty_permuted", zeros),
    ("ones ones_like new_ones", |b, n| b.full(&n.shape()?, 1, n.element()?)),
    ("full full_like new_full", |b, n| filled(b, n, "fill_value")),
    ("scalar_tensor", |b, n| filled(b, n, 0)),
    ("fill", |b, n| filled(b, n, 1)),
    ("copy", |b, n| filled(b, n, 1)),
    ("arange arange.start arange.start_step prims.iota", range),
];

fn zeros(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    b.full(&n.shape()?, 0, n.element()?)
}

fn filled(b: &mut Emitter, n: &Node<'_>, key: impl Key) -> Result<Value> {
    n.operand(b, key, n.element()?).and_then(|value| b.broadcast(value, &n.shape()?))
}

fn range(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let is_whole = |key| !n.has(key) || n.dim(key).is_ok();
    let element = if n.element()?.is_float() && !(is_whole("start") && is_whole("step")) { F64 } else { I64 };
    let mut range = b.iota(&n.shape()?, 0, element)?;
    if n.has("step") && n.known("step") != Some(1.0) {
        range = n.operand(b, "step", element).and_then(|step| b.mul(range, step))?;
    }
    if n.has("start") && n.known("start") != Some(0.0) {
        range = n.operand(b, "start", element).and_then(|start| b.add(range, start))?;
    }
    Ok(range)
}
