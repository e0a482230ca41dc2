//! Sequences, which exporters use to split and to stack. They exist only in the importer: a placeholder value names
//! each, and only a few operators accept one.

use irc_dialects::ir::{ElementType, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Error, Result, attrs, ensure, error, tensor};

use super::{ANY, Emitter, Node, Operator, one};
use crate::lowering::position;

pub const OPERATORS: &[Operator] = &[
    one("SequenceEmpty", 0, "dtype", |b, n| Sequence::Listed(Values::new()).declare(b, n)),
    one("SequenceConstruct", ANY, "", |b, n| Sequence::Listed(n.rest(0)?).declare(b, n)),
    one("SplitToSequence", 2, "axis keepdims", |b, n| split(b, n)?.declare(b, n)),
    one("SequenceLength", 1, "", length).on_sequence(),
    one("SequenceAt", 2, "", member).on_sequence(),
    one("SequenceInsert", 3, "", |b, n| insert(b, n)?.declare(b, n)).on_sequence(),
    one("SequenceErase", 2, "", |b, n| erase(b, n)?.declare(b, n)).on_sequence(),
    one("ConcatFromSequence", 1, "axis new_axis", concat).on_sequence(),
];

const MAX_LENGTH: usize = 4096;

#[derive(Clone)]
pub enum Sequence {
    Listed(Values),
    /// Members of one shape, along the first dim of a tensor. Their number may be known only to the run.
    Stacked(Value),
    /// In a loop's body: what this step has appended to the sequence that is carried at this position.
    Tail {
        position: usize,
        members: Values,
    },
}

impl Sequence {
    pub fn of(n: &Node<'_>, placeholder: Value) -> Result<Self> {
        let sequence = n.scope.model.sequences.borrow().get(&placeholder).cloned();
        sequence.ok_or_else(|| error!(Invalid, "it takes a sequence, not a tensor"))
    }

    /// Gives it a placeholder.
    pub fn declare(self, b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
        if let Self::Listed(members) | Self::Tail { members, .. } = &self {
            ensure!(members.len() <= MAX_LENGTH, Unsupported, "a sequence may hold at most {MAX_LENGTH} tensors");
            n.scope.spend(b, members.len())?;
        }
        let placeholder = b.full(&[Dim::ZERO], 0, ElementType::Bool)?;
        n.scope.model.sequences.borrow_mut().insert(placeholder, self);
        Ok(placeholder)
    }

    /// What a loop's step has appended to the sequence that it got at this position.
    pub fn appended_to(self, carried_at: usize) -> Result<Values> {
        match self {
            Self::Tail { position, members } if position == carried_at && !members.is_empty() => Ok(members),
            _ => Err(only_appended_to()),
        }
    }

    /// The sequence with more members, which lie along the first two dims of a tensor: a loop's steps, and what each
    /// has appended.
    pub fn extended(self, b: &mut Emitter, members: Value) -> Result<Self> {
        let more = b.merge(members, 0..2)?;
        if matches!(&self, Self::Listed(members) if members.is_empty()) {
            return Ok(Self::Stacked(more));
        }
        self.stacked(b).and_then(|stack| b.concat(&[stack, more], 0)).map(Self::Stacked)
    }

    fn stacked(self, b: &mut Emitter) -> Result<Value> {
        match self {
            Self::Listed(members) => b.stack(&members, 0),
            Self::Stacked(stack) => Ok(stack),
            Self::Tail { .. } => Err(only_appended_to()),
        }
    }

    fn listed(self, b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
        if let Self::Listed(members) = self {
            return Ok(members);
        }
        let stack = self.stacked(b)?;
        (0..fixed_count(b, n, b.size(stack, 0))?).map(|at| b.pick(stack, 0, at)).collect()
    }
}

fn only_appended_to() -> Error {
    error!(Unsupported, "a loop must append to each sequence that it carries, and do nothing else with it")
}

fn fixed_count(b: &mut Emitter, n: &Node<'_>, count: Dim) -> Result<i64> {
    let fixed = n.settle_size(b, count)?.filter(|count| (0..=MAX_LENGTH as i64).contains(count));
    fixed.ok_or_else(|| error!(Unsupported, "a sequence of {count} tensors must be short and of fixed length here"))
}

fn operand(n: &Node<'_>) -> Result<Sequence> {
    Sequence::of(n, n.input(0)?)
}

/// The member that an operand names, or else the last.
fn place(b: &mut Emitter, n: &Node<'_>, input: usize, members: &[Value]) -> Result<usize> {
    let at = n.optional(input).map_or(Ok(-1.0), |_| n.known_number(b, input))?;
    position(at as i64, members.len())
        .map_err(|_| error!(Invalid, "a sequence of {} has no member {at}", members.len()))
}

fn length(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let length = match operand(n)? {
        Sequence::Listed(members) => members.len().into(),
        other => other.stacked(b).map(|stack| b.size(stack, 0))?,
    };
    b.scalar(length, ElementType::I64)
}

fn member(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (sequence, at) = (operand(n)?, n.input(1)?);
    if let Sequence::Listed(members) = &sequence {
        let are_alike = members.iter().all(|&member| b.ty(member) == b.ty(members[0]));
        if !are_alike || b.tensor(at).is_some() {
            return Ok(members[place(b, n, 1, members)?]);
        }
    }
    let (stack, at) = (sequence.stacked(b)?, b.reshape(at, &[])?);
    b.gather(stack, at, 0)
}

fn insert(b: &mut Emitter, n: &Node<'_>) -> Result<Sequence> {
    let new = n.input(1)?;
    match (operand(n)?, n.optional(2)) {
        (Sequence::Tail { position, mut members }, None) => {
            members.push(new);
            Ok(Sequence::Tail { position, members })
        }
        (Sequence::Stacked(stack), None) if b.shape(stack)[1..] == b.shape(new)[..] => {
            b.unsqueeze(new, &[0]).and_then(|new| b.concat(&[stack, new], 0)).map(Sequence::Stacked)
        }
        (sequence, at) => {
            let mut members = sequence.listed(b, n)?;
            let is_last = at.is_none() || n.known_number(b, 2)? == members.len() as f64;
            members.insert(if is_last { members.len() } else { place(b, n, 2, &members)? }, new);
            Ok(Sequence::Listed(members))
        }
    }
}

fn erase(b: &mut Emitter, n: &Node<'_>) -> Result<Sequence> {
    let mut members = operand(n)?.listed(b, n)?;
    members.remove(place(b, n, 1, &members)?);
    Ok(Sequence::Listed(members))
}

fn concat(b: &mut Emitter, n: &Node<'_>) -> Result<Value> {
    let (axis, is_new) = (n.required_int("axis")?, n.flag("new_axis", false));
    let stack = match operand(n)? {
        Sequence::Listed(members) => {
            return b.emit_one(if is_new { &tensor::STACK } else { &tensor::CONCAT }, &members, attrs![axis = axis]);
        }
        other => other.stacked(b)?,
    };
    b.rejoin(stack, axis, is_new)
}

fn split(b: &mut Emitter, n: &Node<'_>) -> Result<Sequence> {
    let x = n.input(0)?;
    let axis = n.axis(b.rank(x), 0)?;
    let (size, is_even) = (b.size(x, axis), n.optional(1).is_none_or(|split| b.rank(split) == 0));
    let mut sizes = n.optional(1).map_or(Ok(vec![Dim::ONE]), |_| n.sizes(b, 1))?;
    // The standard ignores `keepdims` beside a size, but PyTorch writes `unbind` so, and ONNX Runtime follows it.
    let drops_axis = is_even && sizes == [Dim::ONE] && !n.flag("keepdims", true);
    if is_even {
        let (most, count) = (sizes[0], size.ceil_div(sizes[0]));
        let is_short = count.as_constant().is_some_and(|count| count <= MAX_LENGTH as i64);
        if !is_short && b.facts().divides(most, size) {
            let parts = if drops_axis { x } else { b.regroup(x, axis..axis + 1, &[count, most])? };
            return b.move_axis(parts, axis, 0).map(Sequence::Stacked);
        }
        let count = fixed_count(b, n, count)?;
        sizes = (0..count).map(|part| if part + 1 < count { most } else { size - most * part }).collect();
    }
    let mut members = if sizes.is_empty() {
        Values::new()
    } else {
        b.emit(&tensor::SPLIT, &[x], attrs![axis = axis, sizes = sizes])?
    };
    for member in members.iter_mut().filter(|_| drops_axis) {
        *member = b.regroup(*member, axis..axis + 1, &[])?;
    }
    Ok(Sequence::Listed(members))
}
