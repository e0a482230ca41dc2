//! The gradient of `cf.if`: another branch on the same condition, which runs the chosen region again and then back.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{Block, Op, Value, Values};
use rustc_hash::FxHashSet;

use super::replay::Replay;
use super::sweep::Sweep;

impl Sweep {
    pub fn branch(&mut self, op: &Op, arriving: &[Option<Value>]) -> Result<()> {
        let captured: Values = self.varied_uses(op).into_iter().collect();
        let outside = std::mem::take(&mut self.gradients);
        let mut reached = FxHashSet::default();
        let [then, otherwise] = [0, 1].map(|arm| self.reversed(&op.regions()[arm], arriving, &captured, &mut reached));
        self.gradients = outside;
        self.work_for(op, captured[0]);
        let gradients = self.builder.if_else(op.operands[0], then?, otherwise?)?;
        // A gradient of zeros would become NaN at an infinity on which the loss does not depend.
        let mut gradients = captured.into_iter().zip(gradients).filter(|(value, _)| reached.contains(value));
        gradients.try_for_each(|(value, gradient)| self.accumulate(value, gradient))
    }

    /// A region that yields the gradients of the `captured` values. Those that the loss depends on join `reached`.
    fn reversed(
        &mut self,
        region: &Block,
        arriving: &[Option<Value>],
        captured: &[Value],
        reached: &mut FxHashSet<Value>,
    ) -> Result<Block> {
        self.builder.begin_region(&[])?;
        let mut replay = Replay::default();
        let again = self.replayed(&mut replay, &region.ops)?;
        for (&result, gradient) in region.results.iter().zip(arriving) {
            if let Some(gradient) = *gradient {
                let result = replay.value(&mut self.builder, result)?;
                self.accumulate_reshaped(result, gradient)?;
            }
        }
        self.walk_back(&again)?;
        reached.extend(captured.iter().filter(|value| self.gradients.contains_key(value)));
        let gradients = captured.iter().map(|&value| self.take_gradient(value)).collect::<Result<Values>>()?;
        self.builder.end_region(&gradients)
    }
}
