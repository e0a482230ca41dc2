//! Rebuilds the body of a manual computation for all devices at once.

use irc_dialects::cf::{IF, WHILE};
use irc_dialects::dist::RESHARD;
use irc_dialects::internal::*;
use irc_dialects::ir::{Block, ElementType, Op, Value, Values};
use irc_dialects::{Result, ensure};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::batching;
use super::collectives::{COLLECTIVE, DEVICE_NUMBER, carried_out};
use super::devices::{Devices, Mask};
use super::varying::Varying;
use crate::import::emitter::Emitter;
use crate::lowering::span;

pub struct Lifter<'a> {
    devices: &'a Devices,
    varying: Varying,
    /// For each value of one device, that of all, in the form in which its mask has it kept.
    copies: FxHashMap<Value, Value>,
}

impl<'a> Lifter<'a> {
    pub fn run(
        b: &mut Emitter,
        devices: &'a Devices,
        body: &Block,
        arguments: &[(Value, Mask)],
    ) -> Result<Vec<(Value, Mask)>> {
        let (mut lifter, origin) =
            (Self { devices, varying: Varying::default(), copies: FxHashMap::default() }, b.origin().clone());
        for (&param, &(argument, mask)) in body.params.iter().zip(arguments) {
            lifter.varying.widen(param, mask);
            lifter.copies.insert(param, argument);
        }
        lifter.varying.follow(b, devices, body);
        lifter.block(b, body)?;
        b.set_origin(origin);
        Ok(body.results.iter().map(|&x| (lifter.copy(x), lifter.varying.of(x))).collect())
    }

    fn copy(&self, x: Value) -> Value {
        self.copies.get(&x).copied().unwrap_or(x)
    }

    fn lifted(&self, b: &mut Emitter, x: Value) -> Result<Value> {
        self.devices.lifted(b, self.copy(x), self.varying.of(x))
    }

    /// The copy of a value in the form of a wider mask.
    fn widened(&self, b: &mut Emitter, x: Value, mask: Mask) -> Result<Value> {
        if mask == Mask::NONE {
            Ok(self.copy(x))
        } else {
            self.lifted(b, x).and_then(|x| self.devices.spread(b, x, mask))
        }
    }

    /// The copies of some values in the forms of others.
    fn handed(&self, b: &mut Emitter, values: &[Value], to: &[Value]) -> Result<Values> {
        values.iter().zip(to).map(|(&x, &to)| self.widened(b, x, self.varying.of(to))).collect()
    }

    fn block(&mut self, b: &mut Emitter, block: &Block) -> Result<()> {
        for op in &block.ops {
            b.set_origin(op.origin().clone());
            let first_new = b.function().values().len();
            let results = self.operation(b, op).map_err(|error| error.at(op.origin().offset))?;
            for (&old, new) in op.results.iter().zip(results) {
                let data = b.function().value(old).clone();
                if new.index() >= first_new && !data.derived {
                    b.set_name(new, data.name);
                }
                self.copies.insert(old, new);
            }
        }
        Ok(())
    }

    fn operation(&mut self, b: &mut Emitter, op: &Op) -> Result<Values> {
        let (devices, mask) = (self.devices, self.varying.of(op.result()));
        let position = |b: &mut Emitter, dim| b.iota(&devices.shape(Mask::of(&[dim]), &[]), dim, ElementType::U32);
        Ok(match &op.regions()[..] {
            [body] if *op.def == WHILE => self.repetition(b, op, body)?,
            [then, otherwise] if *op.def == IF => self.branches(b, op, [then, otherwise])?,
            // It is about the axes that are not manual, which completion chooses afresh.
            _ if *op.def == RESHARD => smallvec![self.copy(op.operands[0])],
            _ if *op.def == COLLECTIVE => {
                let result = self.lifted(b, op.operands[0]).and_then(|x| carried_out(b, devices, op, x))?;
                smallvec![devices.pinned(b, result, mask)?]
            }
            _ if *op.def == DEVICE_NUMBER => {
                let numbers = b.numbered(&devices.shape(mask, &[]))?;
                smallvec![b.cast(numbers, ElementType::U32)?]
            }
            _ if let Some(&dim) = self.varying.positions.get(&op.result()) => smallvec![position(b, dim)?],
            _ if mask == Mask::NONE => {
                let operands: Values = op.operands.iter().map(|&x| self.copy(x)).collect();
                b.emit(op.def, &operands, op.attrs.clone())?
            }
            _ => {
                let operands: Vec<_> = op.operands.iter().map(|&x| (self.copy(x), self.varying.of(x))).collect();
                smallvec![batching::apply(b, devices, op, &operands, mask)?]
            }
        })
    }

    /// `where` for each device, by a lifted condition.
    fn choose(&self, b: &mut Emitter, condition: Value, chosen: Value, otherwise: Value) -> Result<Value> {
        let rank = b.rank(chosen);
        b.along(condition, 0, rank).and_then(|condition| b.select(condition, chosen, otherwise))
    }

    /// Where devices disagree on the condition, all compute both sides.
    fn branches(&mut self, b: &mut Emitter, op: &Op, sides: [&Block; 2]) -> Result<Values> {
        ensure!(op.defined_symbols().is_empty(), Unsupported, "a branch in it changes a size");
        let (condition, is_uniform) = (self.copy(op.operands[0]), self.varying.of(op.operands[0]) == Mask::NONE);
        let mut side = |b: &mut Emitter, at: usize| {
            self.block(b, sides[at]).and_then(|()| self.handed(b, &sides[at].results, &op.results))
        };
        if is_uniform {
            let (then, otherwise) = (b.branch(|b| side(b, 0))?, b.branch(|b| side(b, 1))?);
            return b.if_else(condition, then, otherwise);
        }
        let (then, otherwise) = (side(b, 0)?, side(b, 1)?);
        then.into_iter().zip(otherwise).map(|(then, otherwise)| self.choose(b, condition, then, otherwise)).collect()
    }

    /// Where devices disagree on the condition, all turn until the last is done, and those that are keep their values.
    fn repetition(&mut self, b: &mut Emitter, op: &Op, body: &Block) -> Result<Values> {
        ensure!(op.defined_symbols().is_empty(), Unsupported, "a loop in it changes a size");
        let turns = self.varying.of_all(&[op.operands[0], body.results[0]]);
        let (starts, initial) =
            (self.widened(b, op.operands[0], turns)?, self.handed(b, &op.operands[1..], &body.params)?);
        let turn = |lifter: &mut Self, b: &mut Emitter, carried: &[Value]| {
            lifter.copies.extend(body.params.iter().copied().zip(carried.iter().copied()));
            lifter.block(b, body)?;
            let again = lifter.widened(b, body.results[0], turns)?;
            Ok([again].into_iter().chain(lifter.handed(b, &body.results[1..], &body.params)?).collect::<Values>())
        };
        if turns == Mask::NONE {
            return b.repeat(starts, &initial, |b, carried| turn(self, b, carried));
        }
        let all = span(0..self.devices.rank());
        let any_starts = b.max(starts, &all, false)?;
        let last = b.repeat(any_starts, &[&[starts], &initial[..]].concat(), |b, carried| {
            let next = turn(self, b, &carried[1..])?.into_iter().zip(carried);
            let next: Values = next.map(|(next, &old)| self.choose(b, carried[0], next, old)).collect::<Result<_>>()?;
            Ok([b.max(next[0], &all, false)?].into_iter().chain(next).collect())
        })?;
        Ok(last[1..].into())
    }
}
