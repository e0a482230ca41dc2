//! `Loop`. Unlike `cf.while`, it may carry sequences, and values whose ranks change.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{Bool, I64};
use irc_dialects::ir::{Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure};

use super::{Emitter, Node, Sequence};
use crate::onnx::proto::Graph;

/// How many steps it may take for the ranks to settle.
const MAX_PEELED: usize = 4;

pub fn lower(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let (body, carried, yes) = (n.graph("body")?, n.rest(2)?, b.scalar(1, Bool)?);
    ensure!(body.outputs.len() > carried.len(), Invalid, "the body must give a condition and {} values", carried.len());
    let mut single = |input: usize| n.optional(input).map(|value| b.reshape(value, &[])).transpose();
    let (limit, condition) = (single(0)?, single(1)?.unwrap_or(yes));
    let mut state = Loop { n, body, limit, condition, carried, peeled: Vec::new() };
    loop {
        let mut changes_rank = false;
        let outcome = state.remaining_steps(b, &mut changes_rank);
        if !changes_rank || state.peeled.len() == MAX_PEELED {
            return outcome;
        }
        if let Some(results) = state.peel(b)? {
            return Ok(results);
        }
    }
}

/// A loop, less the steps that have been peeled off and built before it.
struct Loop<'a> {
    n: &'a Node<'a>,
    body: &'a Graph,
    limit: Option<Value>,
    condition: Value,
    carried: Values,
    /// What each peeled step gave to be stacked.
    peeled: Vec<Values>,
}

struct Step {
    goes_on: Value,
    carried: Values,
    layers: Values,
}

impl Loop<'_> {
    fn step(&self, b: &mut Emitter, number: Dim, carried: &[Value]) -> Result<Step> {
        let mut arguments = vec![b.scalar(number, I64)?, b.scalar(1, Bool)?];
        // A body may declare these two as vectors of one element.
        for (argument, info) in arguments.iter_mut().zip(&self.body.inputs) {
            let shape = info.ty.as_ref().and_then(|ty| ty.tensor.as_ref()?.shape.as_ref());
            if shape.is_some_and(|shape| !shape.dims.is_empty()) {
                *argument = b.unsqueeze(*argument, &[0])?;
            }
        }
        arguments.extend(carried);
        let outputs = self.n.scope.in_turn(arguments[0], |scope| scope.inline(b, self.body, &arguments))?;
        let (next, layers) = outputs[1..].split_at(carried.len());
        let is_sequence = |value: &Value| self.n.scope.is_sequence(*value);
        let are_alike = carried.iter().map(is_sequence).eq(next.iter().map(is_sequence));
        ensure!(are_alike && !layers.iter().any(is_sequence), Invalid, "the body mixes up sequences and tensors");
        Ok(Step { goes_on: b.reshape(outputs[0], &[])?, carried: next.into(), layers: layers.into() })
    }

    /// Builds the next step by itself. If it turns out not to be taken, this gives the loop's results.
    fn peel(&mut self, b: &mut Emitter) -> Result<Option<Values>> {
        let number = Dim::from(self.peeled.len());
        let is_taken = match self.limit {
            Some(limit) => b.less(number, limit).and_then(|is_below| b.and(self.condition, is_below))?,
            None => self.condition,
        };
        let decision = self.n.decided(b, is_taken)?;
        let Step { mut goes_on, carried, layers } = self.step(b, number, &self.carried)?;
        match decision {
            Some(true) => {}
            Some(false) => {
                let mut results = self.carried.clone();
                for (output, &layer) in layers.iter().enumerate() {
                    let (shape, element) = ([&[Dim::ZERO], &b.shape(layer)[..]].concat(), b.element(layer));
                    results.push(b.full(&shape, 0, element).and_then(|empty| self.after_peeled(b, output, empty))?);
                }
                return Ok(Some(results));
            }
            None => goes_on = checked(b, is_taken).and_then(|is_taken| b.and(goes_on, is_taken))?,
        }
        (self.condition, self.carried) = (goes_on, carried);
        self.peeled.push(layers);
        Ok(None)
    }

    /// The layers that the peeled steps gave for a stacked output, followed by a stack.
    fn after_peeled(&self, b: &mut Emitter, output: usize, stack: Value) -> Result<Value> {
        let layers: Values =
            self.peeled.iter().map(|layers| b.unsqueeze(layers[output], &[0])).collect::<Result<_>>()?;
        b.concat(&[&layers[..], &[stack]].concat(), 0)
    }

    /// Builds the steps that have not been peeled, and gives the loop's results.
    fn remaining_steps(&self, b: &mut Emitter, changes_rank: &mut bool) -> Result<Values> {
        let is_sequence = |value: Value| self.n.scope.is_sequence(value);
        let tensors: Values = self.carried.iter().copied().filter(|&value| !is_sequence(value)).collect();
        let limit = self.limit.map(|limit| b.affine(limit, 1, -(self.peeled.len() as i64))).transpose()?;
        let mut never_breaks = is_true(b, self.condition);
        let (last, mut stacks) = b.iterate(limit, self.condition, &tensors, |b, count, states| {
            // As a size, the step's number can bound slices.
            let number = b.extent(count)? + self.peeled.len();
            let step = self.step_on_tensors(b, number, states)?;
            *changes_rank = states.iter().zip(&step.carried).any(|(&state, &next)| b.rank(state) != b.rank(next));
            ensure!(!*changes_rank, Unsupported, "the ranks of the carried values keep changing");
            never_breaks &= is_true(b, step.goes_on);
            Ok((step.goes_on, step.carried, step.layers))
        })?;
        ensure!(limit.is_some() || !never_breaks, Invalid, "it has neither a count nor a condition, and never ends");
        if let Some(count) = limit.filter(|_| never_breaks).and_then(|limit| b.dims(limit)) {
            for stack in &mut stacks {
                *stack = b.regroup(*stack, 0..1, &[count[0].max(0)])?;
            }
        }
        let (appended, stacks) = stacks.split_at(self.carried.len() - tensors.len());
        let (mut last, mut appended, mut results) = (last.into_iter(), appended.iter(), Values::new());
        for &first in &self.carried {
            results.extend(match is_sequence(first).then(|| appended.next()).flatten() {
                Some(&members) => Some(Sequence::of(self.n, first)?.extended(b, members)?.declare(b, self.n)?),
                None => last.next(),
            });
        }
        for (output, &stack) in stacks.iter().enumerate() {
            results.push(self.after_peeled(b, output, stack)?);
        }
        Ok(results)
    }

    /// A step that carries only the tensors. What it appends to each sequence comes first among its layers.
    fn step_on_tensors(&self, b: &mut Emitter, number: Dim, states: &[Value]) -> Result<Step> {
        let (mut states, mut arguments) = (states.iter().copied(), Values::new());
        for (position, &first) in self.carried.iter().enumerate() {
            if self.n.scope.is_sequence(first) {
                let tail = Sequence::Tail { position, members: Values::new() };
                arguments.push(tail.declare(b, self.n)?);
            } else {
                arguments.extend(states.next());
            }
        }
        let step = self.step(b, number, &arguments)?;
        let (mut carried, mut layers) = (Values::new(), Values::new());
        for (position, next) in step.carried.into_iter().enumerate() {
            if self.n.scope.is_sequence(next) {
                let members = Sequence::of(self.n, next)?.appended_to(position)?;
                layers.push(b.stack(&members, 0)?);
            } else {
                carried.push(next);
            }
        }
        layers.extend(step.layers);
        Ok(Step { goes_on: step.goes_on, carried, layers })
    }
}

fn is_true(b: &mut Emitter, condition: Value) -> bool {
    b.dims(condition).is_some_and(|flags| flags == [Dim::ONE])
}

/// A condition that is true, in a run that fails unless this one is: no size is negative.
fn checked(b: &mut Emitter, condition: Value) -> Result<Value> {
    let origin = b.origin().clone();
    b.stand_for("the step that must be taken to set the ranks of Loop", origin.value.clone());
    let zero = b.cast(condition, I64).and_then(|flag| b.sub(flag, 1)).and_then(|size| b.extent(size))?;
    b.set_origin(origin);
    b.scalar(zero, I64).and_then(|zero| b.equal(zero, 0))
}
