//! Sequences whose length is known at import, which exporters use to split and to stack. They exist only
//! in the importer: a placeholder value names each, and only these operators accept one.

use irc_dialects::ir::{ElementType, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, error, tensor};

use super::{ANY, Emitter, Node, Operator, one};
use crate::import::lowering::position;

pub const OPERATORS: &[Operator] = &[
    one("SequenceEmpty", 0, "dtype", |b, n| sequence(b, n, Values::new())),
    one("SequenceConstruct", ANY, "", |b, n| sequence(b, n, n.rest(0)?)),
    one("SplitToSequence", 2, "axis keepdims", split),
    one("SequenceLength", 1, "", |b, n| b.scalar(members(n)?.len(), ElementType::I64)).on_sequence(),
    one("SequenceAt", 2, "", |b, n| members(n).and_then(|members| Ok(members[place(b, n, 1, &members)?])))
        .on_sequence(),
    one("SequenceInsert", 3, "", insert).on_sequence(),
    one("SequenceErase", 2, "", erase).on_sequence(),
    one("ConcatFromSequence", 1, "axis new_axis", concat).on_sequence(),
];

const MAX_LENGTH: usize = 4096;

fn sequence(b: &mut Emitter, n: &Node<'_>, members: Values) -> Result<Value> {
    ensure!(members.len() <= MAX_LENGTH, Unsupported, "a sequence may hold at most {MAX_LENGTH} tensors");
    n.scope.spend(b, members.len())?;
    let placeholder = b.full(&[Dim::ZERO], 0, ElementType::Bool)?;
    n.scope.model.sequences.borrow_mut().insert(placeholder, members);
    Ok(placeholder)
}

fn members(n: &Node<'_>) -> Result<Values> {
    let members = n.scope.model.sequences.borrow().get(&n.input(0)?).cloned();
    members.ok_or_else(|| error!(Invalid, "its input 0 must be a sequence"))
}

/// The member that an operand names, or else the last.
fn place(b: &mut Emitter, n: &Node<'_>, input: usize, members: &[Value]) -> Result<usize> {
    let at = n.optional(input).map_or(Ok(-1.0), |_| n.known_number(b, input))?;
    position(at as i64, members.len())
        .map_err(|_| error!(Invalid, "a sequence of {} has no member {at}", members.len()))
}

fn insert(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let mut members = members(n)?;
    let is_last = n.optional(2).is_none() || n.known_number(b, 2)? == members.len() as f64;
    members.insert(if is_last { members.len() } else { place(b, n, 2, &members)? }, n.input(1)?);
    sequence(b, n, members)
}

fn erase(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let mut members = members(n)?;
    members.remove(place(b, n, 1, &members)?);
    sequence(b, n, members)
}

fn concat(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let def = if n.flag("new_axis", false) { &tensor::STACK } else { &tensor::CONCAT };
    b.emit_one(def, &members(n)?, attrs![axis = n.required_int("axis")?])
}

fn split(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let x = n.input(0)?;
    let axis = n.axis(b.rank(x), 0)?;
    let (size, mut sizes) = (b.size(x, axis), n.optional(1).map_or(Ok(vec![Dim::ONE]), |_| n.sizes(b, 1))?);
    if n.optional(1).is_none_or(|split| b.rank(split) == 0) {
        let (most, count) = (sizes[0], n.settle_size(b, size.ceil_div(sizes[0]))?);
        let count = count.filter(|count| (0..=MAX_LENGTH as i64).contains(count));
        let count = count.ok_or_else(|| error!(Unsupported, "cutting {size} by {most} gives no small, fixed count"))?;
        sizes = (0..count).map(|part| if part + 1 < count { most } else { size - most * part }).collect();
    }
    let mut members = if sizes.is_empty() {
        Values::new()
    } else {
        b.emit(&tensor::SPLIT, &[x], attrs![axis = axis, sizes = sizes])?
    };
    for member in members.iter_mut().filter(|_| n.optional(1).is_none() && !n.flag("keepdims", true)) {
        *member = b.regroup(*member, axis..axis + 1, &[])?;
    }
    sequence(b, n, members)
}
