//! Keeps what a choice has left out from reaching a gradient.
//!
//! In `where(x > 0, sqrt(x), 0)` the gradient of the root is 0 for a negative `x`, but its slope there is NaN, and so
//! is their product. A *gate* is the condition under which a gradient was let through. It follows the gradient back
//! through elementwise operations, and zeroes it again after each slope that may not be finite.

use irc_dialects::internal::*;
use irc_dialects::ir::{Builder, Op, OpDef, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, tensor};
use rustc_hash::FxHashMap;

/// The operations whose gradient is a `where` between the cotangent and 0.
const CHOICES: [&OpDef; 4] = [&tensor::WHERE, &tensor::MAXIMUM, &tensor::MINIMUM, &tensor::CLIP];

/// For some gradients, a condition outside of which they are 0.
#[derive(Default)]
pub struct Gates(FxHashMap<Value, Value>);

impl Gates {
    /// Passes the gate of `cotangent` on to `gradient`, which has just been built for an operand of `op`.
    pub fn pass(
        &mut self,
        b: &mut Builder,
        op: &Op,
        position: usize,
        cotangent: Value,
        gradient: Value,
    ) -> Result<Value> {
        let inherited = self.0.get(&cotangent).copied().filter(|_| tensor::is_elementwise(op.def));
        let own = if CHOICES.contains(&op.def) { condition_of(b, gradient)? } else { None };
        let (gate, gradient) = match (inherited, own) {
            (None, None) => return Ok(gradient),
            (Some(outer), Some(inner)) => (b.and(outer, inner)?, gradient),
            (None, Some(gate)) => (gate, gradient),
            (Some(gate), None) if has_finite_slope(b, op, position) => (gate, gradient),
            (Some(gate), None) => (gate, b.select(gate, gradient, 0)?),
        };
        self.0.insert(gradient, gate);
        Ok(gradient)
    }

    /// Notes that `sum` is `gradient` summed over some dims. The gate holds if it does not vary along those.
    pub fn note_reduction(&mut self, b: &Builder, gradient: Value, sum: Value) {
        let Some(&gate) = self.0.get(&gradient) else { return };
        let mut dims = b.ty(gate).shape.iter().rev().zip(b.ty(sum).shape.iter().rev());
        if b.rank(gate) <= b.rank(sum) && dims.all(|(&own, &full)| own == Dim::ONE || own == full) {
            self.0.insert(sum, gate);
        }
    }

    /// Notes that `total` is the sum of two gradients. The gate holds if both have it.
    pub fn note_addition(&mut self, [first, second]: [Value; 2], total: Value) {
        if let Some(&gate) = self.0.get(&first).filter(|&gate| self.0.get(&second) == Some(gate)) {
            self.0.insert(total, gate);
        }
    }
}

/// Where the `where` that has just given `gradient` does not choose its 0.
fn condition_of(b: &mut Builder, gradient: Value) -> Result<Option<Value>> {
    let choice = b.open_ops().last().filter(|op| op.def == &tensor::WHERE && op.result() == gradient);
    let Some(&[condition, _, otherwise]) = choice.map(|op| &op.operands[..]) else { return Ok(None) };
    if number(b, otherwise) == Some(0.0) { Ok(Some(condition)) } else { b.not(condition).map(Some) }
}

fn number(b: &Builder, value: Value) -> Option<f64> {
    b.function().value(value).number()
}

/// Whether the slope of `op` in an operand is finite whatever the operands hold.
fn has_finite_slope(b: &Builder, op: &Op, position: usize) -> bool {
    let scales = op.def == &tensor::MUL || (op.def == &tensor::DIV && position == 0);
    if scales {
        return number(b, op.operands[1 - position]).is_some_and(f64::is_normal);
    }
    [&tensor::ADD, &tensor::SUB, &tensor::NEG, &tensor::ABS, &tensor::CAST, &tensor::RELU].contains(&op.def)
}
