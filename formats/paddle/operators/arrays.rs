//! Tensor arrays, which stand for Python's lists in loops.
//!
//! An array is a list of values for as long as its length is known. After that it is one tensor, with the elements
//! along its first dim.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, error, tensor};
use smallvec::smallvec;

use super::{Emitter, Node, Table};
use crate::lowering::position;
use crate::paddle::node::Item;

pub(super) const TABLE: Table = &[
    ("array_length", |b, n| match array(n)? {
        Item::List(elements) => b.sizes(&[elements.len().into()]),
        &Item::Tensor(stack) => b.rank_from(stack, 1).and_then(|_| b.sizes(&[b.size(stack, 0)])),
    }),
    ("array_read", read),
    ("slice_array_dense", read),
    ("array_to_tensor", to_tensor),
];

/// Those whose first result is an array.
pub(super) const CHANGES: Table<Item> = &[
    ("create_array", |_, _| Ok(Item::List([].into()))),
    ("array_write", write),
    ("array_pop", pop),
    ("slice_array", slice),
];

fn array<'a>(n: &'a Node<'_>) -> Result<&'a Item> {
    n.operands.first().and_then(Option::as_ref).ok_or_else(|| error!(Invalid, "the array is missing"))
}

/// An array as one tensor.
pub fn stacked(b: &mut Emitter, array: &Item) -> Result<Value> {
    match array {
        Item::Tensor(stack) => Ok(*stack),
        Item::List(elements) => {
            ensure!(!elements.is_empty(), Invalid, "the array is empty");
            b.stack(elements, 0)
        }
    }
}

fn stack_of(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let stack = stacked(b, array(n)?)?;
    b.rank_from(stack, 1).map(|_| stack)
}

fn index(b: &mut Emitter, n: &Node<'_>, at: usize) -> Result<Value> {
    let first = *n.inputs(at)?.first().ok_or_else(|| error!(Invalid, "the index is missing"))?;
    b.reshape(first, &[]).and_then(|index| b.cast(index, I64))
}

fn read(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let index = index(b, n, 1)?;
    if let (Item::List(elements), Some(known)) = (array(n)?, b.tensor(index)) {
        return Ok(elements[position(known.to_i64()[0], elements.len())?]);
    }
    stack_of(b, n).and_then(|stack| b.gather(stack, index, 0))
}

/// Replaces an element, or appends one.
fn write(b: &mut Emitter, n: &mut Node<'_>) -> Result<Item> {
    let (element, index) = (n.input(1)?, index(b, n, 2)?);
    if let Item::List(elements) = array(n)? {
        let known = b.tensor(index).map(|known| known.to_i64()[0]);
        if let Some(at) = known.or(elements.is_empty().then_some(0)) {
            let (at, mut elements) = (position(at, elements.len() + 1)?, elements.to_vec());
            elements.splice(at..elements.len().min(at + 1), [element]);
            return Ok(Item::List(elements.into()));
        }
    }
    let stack = stack_of(b, n)?;
    let length = b.size(stack, 0);
    let appended = |b: &mut Emitter| b.unsqueeze(element, &[0]).and_then(|layer| b.concat(&[stack, layer], 0));
    if b.dims(index).is_some_and(|index| index == [length]) {
        return appended(b).map(Item::Tensor);
    }
    let is_next = b.equal(index, length)?;
    let longer = b.branch(|b| Ok(smallvec![appended(b)?]))?;
    let replaced = b.branch(|b| Ok(smallvec![b.scatter(&tensor::SCATTER, [stack, index, element], 0, None)?]))?;
    Ok(Item::Tensor(b.if_else(is_next, longer, replaced)?[0]))
}

/// The array without an element, and then that element.
fn pop(b: &mut Emitter, n: &mut Node<'_>) -> Result<Item> {
    let at = i64::from(n.int("index")? as i32);
    if let Item::List(elements) = array(n)? {
        let mut elements = elements.to_vec();
        n.give(&[elements.remove(position(at, elements.len())?)]);
        return Ok(Item::List(elements.into()));
    }
    let stack = stack_of(b, n)?;
    let length = b.size(stack, 0);
    n.give(&[b.pick(stack, 0, at)?]);
    let at = if at < 0 { length + at } else { at.into() };
    let pieces = [b.narrow(stack, 0, Dim::ZERO, at)?, b.narrow(stack, 0, at + 1, length - at - 1)?];
    b.concat(&pieces, 0).map(Item::Tensor)
}

fn slice(b: &mut Emitter, n: &mut Node<'_>) -> Result<Item> {
    let (stack, starts, ends) = (stack_of(b, n)?, n.offsets(b, 1)?, n.offsets(b, 2)?);
    b.emit_one(&tensor::SLICE, &[stack], attrs![axes = [0], starts = starts, ends = ends]).map(Item::Tensor)
}

fn to_tensor(b: &mut Emitter, n: &mut Node<'_>) -> Result<Value> {
    let (axis, stacks) = (n.int("axis")?, n.flag("use_stack")?);
    if let Item::List(elements) = array(n)? {
        ensure!(!elements.is_empty(), Invalid, "the array is empty");
        return b.emit_one(if stacks { &tensor::STACK } else { &tensor::CONCAT }, elements, attrs![axis = axis]);
    }
    let stack = stack_of(b, n)?;
    b.rejoin(stack, axis, stacks)
}
