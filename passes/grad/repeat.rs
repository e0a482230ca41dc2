//! The gradient of `cf.while`: a second loop, which takes the turns from the last to the first.
//!
//! Each of its turns reads the carried values from their tapes, runs the body again, and then back. It carries the
//! gradients of the carried values, and the sums of those of the values that the body reads from outside.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{Block, Op, Type, Value, Values};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, attrs, cf, tensor};
use rustc_hash::FxHashSet;

use super::prune;
use super::replay::Replay;
use super::sweep::{Sweep, spread};
use super::tape::Tapes;

/// What of a loop lies between a wanted parameter and the loss.
struct Active<'a> {
    body: &'a Block,
    /// The positions of carried values.
    states: Vec<usize>,
    stacks: Vec<Stack<'a>>,
    captured: Values,
}

/// A carried value that the body only appends to. Its gradient stays as it is, and each turn reads its own piece.
struct Stack<'a> {
    position: usize,
    append: &'a Op,
    axis: usize,
    gradient: Value,
}

impl Sweep {
    pub fn repeat(&mut self, op: &Op, arriving: &[Option<Value>]) -> Result<()> {
        let active = self.active(op, arriving)?;
        self.work_for(op, op.result());
        let mut tapes = Tapes::new(&mut self.builder, self.turns.get(&op.result()).copied())?;
        let mut carried = vec![self.builder.full(&[], 0, I64)?];
        for &at in &active.states {
            carried.push(arriving[at].map_or_else(|| self.builder.full_like(op.results[at], 0), Ok)?);
        }
        for &value in &active.captured {
            carried.push(self.take_gradient(value)?);
        }
        let (types, symbols) = self.backward_types(op, &active, &carried);

        let outside = std::mem::take(&mut self.gradients);
        let params = self.builder.begin_region(&types)?;
        let yielded = self.turn_back(op, &active, &mut tapes, &params)?;
        let mut body = self.builder.end_region(&yielded)?;
        self.gradients = outside;
        let mut read = body.results.iter().copied().collect();
        prune(&mut body.ops, &mut read);
        let turns = tapes.turns;
        tapes.record(&mut self.builder, op.result(), &read)?;

        self.work_for(op, op.result());
        carried.insert(0, self.builder.less(carried[0], turns)?);
        let attrs = if symbols.is_empty() { attrs![] } else { attrs![defines = &symbols[..]] };
        let results = self.builder.emit_with(&cf::WHILE, &carried, attrs, vec![body], &[])?;
        let (of_states, of_captured) = results[1..].split_at(active.states.len());
        self.gradients.extend(active.captured.iter().copied().zip(of_captured.iter().copied()));
        for (&at, &gradient) in active.states.iter().zip(of_states) {
            self.accumulate_reshaped(op.operands[at + 1], gradient)?;
        }
        for stack in &active.stacks {
            self.accumulate_piece(op.operands[stack.position + 1], stack, Dim::ZERO)?;
        }
        Ok(())
    }

    fn active<'a>(&self, op: &'a Op, arriving: &[Option<Value>]) -> Result<Active<'a>> {
        let (body, mut captured) = (&op.regions()[0], self.varied_uses(op));
        let varied = self.varied_within(op, captured.iter().copied().collect());
        let needed = needed_within(body, arriving, &varied);
        captured.retain(|value| needed.contains(value));
        let (mut states, mut stacks) = (Vec::new(), Vec::new());
        for (position, param) in body.params.iter().enumerate().filter(|(_, param)| varied.contains(param)) {
            match (only_append(body, position), arriving[position]) {
                (Some(append), Some(gradient)) => {
                    let axis = append.attrs.axis(self.builder.rank(*param), Some(0))?;
                    stacks.push(Stack { position, append, axis, gradient });
                }
                (_, gradient) if gradient.is_some() || needed.contains(param) => states.push(position),
                _ => {}
            }
        }
        Ok(Active { body, states, stacks, captured: captured.into_iter().collect() })
    }

    /// Adds the values of a loop's body that change, in any turn, with those from outside.
    fn varied_within(&self, op: &Op, mut varied: FxHashSet<Value>) -> FxHashSet<Value> {
        let body = &op.regions()[0];
        loop {
            let known = varied.len();
            for ((&param, first), next) in body.params.iter().zip(&op.operands[1..]).zip(&body.results[1..]) {
                if varied.contains(first) || varied.contains(next) {
                    varied.insert(param);
                }
            }
            spread(self.builder.function(), &body.ops, &mut varied);
            if varied.len() == known {
                return varied;
            }
        }
    }

    /// The types of what the second loop carries, and its symbols for the dims of gradients that change.
    fn backward_types(&mut self, op: &Op, active: &Active<'_>, carried: &[Value]) -> (Vec<Type>, Shape) {
        let (b, mut renaming, mut symbols) = (&mut self.builder, Replay::default(), Shape::new());
        let mut types: Vec<Type> = carried.iter().map(|&value| b.ty(value).with_dist(None)).collect();
        for (ty, &at) in types[1..].iter_mut().zip(&active.states) {
            let own = b.shape(op.results[at]).into_iter().filter_map(Dim::as_symbol);
            for symbol in own.filter(|symbol| op.defined_symbols().contains(symbol)) {
                renaming.symbols.entry(symbol).or_insert_with(|| {
                    symbols.push(b.fresh_symbol());
                    symbols[symbols.len() - 1]
                });
            }
            *ty = renaming.ty(b, op.results[at]).with_dist(None);
        }
        (types, symbols)
    }

    /// The body of the second loop. Its parameters are a count, and the gradients of the states and captured values.
    fn turn_back(&mut self, op: &Op, active: &Active<'_>, tapes: &mut Tapes, params: &[Value]) -> Result<Values> {
        let (b, body, mut replay) = (&mut self.builder, active.body, Replay::default());
        let count = b.add(params[0], 1)?;
        let (goes_on, turn) = (b.less(count, tapes.turns)?, b.sub(tapes.turns, count)?);
        for symbol in op.defined_symbols() {
            let size = tapes.size(b, Dim::symbol(symbol.as_str()), turn)?;
            replay.symbols.insert(symbol, b.extent(size)?);
        }
        for ((&param, &first), &next) in body.params.iter().zip(&op.operands[1..]).zip(&body.results[1..]) {
            let shape = replay.ty(b, param).shape;
            let state = match next == param {
                // What is only handed on needs no tape, but a value of its own for its gradient to gather in.
                true => b.emit_one(&tensor::RESHAPE, &[first], attrs![shape = &shape[..]])?,
                false => tapes.value(b, param, &shape, turn)?,
            };
            replay.stand_in(b, param, state);
        }
        let states: Values = active.states.iter().map(|&at| replay.values[&body.params[at]]).collect();
        self.varied.extend(&states);
        let ops = self.replayed(&mut replay, &body.ops)?;

        self.work_for(op, op.result());
        let (of_states, of_captured) = params[1..].split_at(states.len());
        self.gradients.extend(active.captured.iter().copied().zip(of_captured.iter().copied()));
        for (&at, &gradient) in active.states.iter().zip(of_states) {
            let next = replay.value(&mut self.builder, body.results[at + 1])?;
            self.accumulate_reshaped(next, gradient)?;
        }
        for stack in &active.stacks {
            let mut start = replay.ty(&self.builder, body.params[stack.position]).shape[stack.axis];
            for &piece in &stack.append.operands[1..] {
                let piece = replay.value(&mut self.builder, piece)?;
                self.accumulate_piece(piece, stack, start)?;
                start = start + self.builder.ty(piece).shape[stack.axis];
            }
        }
        self.open_loops += 1;
        self.walk_back(&ops)?;
        self.open_loops -= 1;
        let gradients = states.iter().chain(&active.captured).map(|&value| self.take_gradient(value));
        [Ok(goes_on), Ok(count)].into_iter().chain(gradients).collect()
    }

    /// Gives a value that lies at `start` in a stack its part of the stack's gradient.
    fn accumulate_piece(&mut self, piece: Value, stack: &Stack<'_>, start: Dim) -> Result<()> {
        let length = self.builder.ty(piece).shape[stack.axis];
        let gradient = self.builder.narrow(stack.gradient, stack.axis, start, length)?;
        self.accumulate_reshaped(piece, gradient)
    }
}

/// The varied values of a loop's body, and from outside it, on which a result with a gradient depends.
fn needed_within(body: &Block, arriving: &[Option<Value>], varied: &FxHashSet<Value>) -> FxHashSet<Value> {
    let mut needed = FxHashSet::default();
    loop {
        let known = needed.len();
        for ((param, next), gradient) in body.params.iter().zip(&body.results[1..]).zip(arriving) {
            if gradient.is_some() || needed.contains(param) {
                needed.extend(varied.get(next).copied());
            }
        }
        for op in body.ops.iter().rev() {
            if op.results.iter().any(|result| needed.contains(result)) {
                op.for_each_use(|value| needed.extend(varied.get(&value).copied()));
            }
        }
        if needed.len() == known {
            return needed;
        }
    }
}

/// The `concat` that appends to a carried value and is yielded in its place, if nothing else reads either.
fn only_append(body: &Block, position: usize) -> Option<&Op> {
    let (param, next) = (body.params[position], body.results[position + 1]);
    let appends = |op: &&Op| op.def == &tensor::CONCAT && op.operands[0] == param && op.result() == next;
    let append = body.ops.iter().find(appends)?;
    let mut uses = body.results.iter().filter(|value| [param, next].contains(value)).count();
    body.ops.iter().for_each(|op| op.for_each_use(|value| uses += usize::from([param, next].contains(&value))));
    (uses == 2).then_some(append)
}
