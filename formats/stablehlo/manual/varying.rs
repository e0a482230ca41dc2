//! Finds the device dims along which each value of a manual computation may differ.

use irc_dialects::cf::{IF, WHILE};
use irc_dialects::internal::*;
use irc_dialects::ir::{Block, Op, Value};
use irc_dialects::tensor::{DIV, REM};
use rustc_hash::FxHashMap;

use super::collectives::{COLLECTIVE, DEVICE_NUMBER, dims_of, unifies};
use super::devices::{Devices, Mask};
use crate::import::emitter::Emitter;

#[derive(Default)]
pub struct Varying {
    masks: FxHashMap<Value, Mask>,
    /// The values that are the device's number divided by this much.
    quotients: FxHashMap<Value, i64>,
    /// The values that are the device's position along a dim, as `jax.lax.axis_index` computes it.
    pub positions: FxHashMap<Value, usize>,
}

impl Varying {
    pub fn of(&self, x: Value) -> Mask {
        self.masks.get(&x).copied().unwrap_or_default()
    }

    pub fn of_all(&self, values: &[Value]) -> Mask {
        values.iter().fold(Mask::NONE, |mask, &x| mask | self.of(x))
    }

    /// Whether this added anything.
    pub fn widen(&mut self, x: Value, mask: Mask) -> bool {
        let old = self.of(x);
        self.masks.insert(x, old | mask);
        old | mask != old
    }

    pub fn follow(&mut self, b: &mut Emitter, devices: &Devices, block: &Block) {
        for op in &block.ops {
            let given = self.of_all(&op.operands);
            let mask = match &op.regions()[..] {
                [body] if *op.def == WHILE => {
                    self.repetition(b, devices, op, body);
                    continue;
                }
                sides if *op.def == IF => {
                    for side in sides {
                        self.follow(b, devices, side);
                        op.results.iter().zip(&side.results).for_each(|(&x, &own)| _ = self.widen(x, self.of(own)));
                    }
                    given
                }
                _ if *op.def == DEVICE_NUMBER => {
                    self.quotients.insert(op.result(), 1);
                    Mask::of(&Vec::from_iter(0..devices.rank()))
                }
                _ if *op.def == COLLECTIVE && unifies(op) => given.without(Mask::of(&dims_of(op))),
                _ if *op.def == COLLECTIVE => given | Mask::of(&dims_of(op)),
                _ => self.position(b, devices, op).map_or(given, |dim| Mask::of(&[dim])),
            };
            op.results.iter().for_each(|&result| _ = self.widen(result, mask));
        }
    }

    /// The dim, if the operation ends `number / stride % size`.
    fn position(&mut self, b: &mut Emitter, devices: &Devices, op: &Op) -> Option<usize> {
        let [dividend, divisor] = op.operands[..] else { return None };
        let (&stride, divisor) =
            (self.quotients.get(&dividend)?, b.tensor(divisor).filter(|it| it.shape().is_empty())?);
        let divisor = divisor.to_i64()[0];
        if *op.def == DIV {
            self.quotients.insert(op.result(), stride.saturating_mul(divisor));
        }
        let fits = |&dim: &usize| *op.def == REM && (devices.stride(dim), devices.size(dim)) == (stride, divisor);
        (0..devices.rank()).find(fits).inspect(|&dim| _ = self.positions.insert(op.result(), dim))
    }

    /// All that is carried differs where the number of turns does.
    fn repetition(&mut self, b: &mut Emitter, devices: &Devices, op: &Op, body: &Block) {
        for round in 0.. {
            let turns = self.of(op.operands[0]) | self.of(body.results[0]);
            let mut is_settled = round > 0;
            for ((&param, &first), &next) in body.params.iter().zip(&op.operands[1..]).zip(&body.results[1..]) {
                is_settled &= !self.widen(param, turns | self.of(first) | self.of(next));
            }
            if is_settled {
                break;
            }
            self.follow(b, devices, body);
        }
        op.results.iter().zip(&body.params).for_each(|(&result, &param)| _ = self.widen(result, self.of(param)));
    }
}
