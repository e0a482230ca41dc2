//! Stochastic gradient descent.

use irc_dialects::internal::*;
use irc_dialects::{Result, ensure};

use super::optimizer::{Trained, Update};

/// The settings of stochastic gradient descent, as PyTorch has it. Start from [`Sgd::default`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sgd {
    /// 0.001 by default.
    pub learning_rate: f64,
    /// How much of the last step's direction a step keeps. It is 0 by default; any other adds the state `NAME.m`.
    pub momentum: f64,
    /// So much of a parameter is added to its gradient; 0 by default.
    pub weight_decay: f64,
}

impl Default for Sgd {
    fn default() -> Self {
        Self { learning_rate: 1e-3, momentum: 0.0, weight_decay: 0.0 }
    }
}

impl Sgd {
    pub(super) fn update_all(&self, update: &mut Update<'_>, trained: &[Trained]) -> Result<()> {
        ensure!((0.0..1.0).contains(&self.momentum), Invalid, "the momentum must be from 0 to below 1");
        update.operation = "sgd";
        for &Trained { param, gradient, decays } in trained {
            let b = update.towards(param);
            let (wide, mut direction) = (b.widened(param)?, b.widened(gradient)?);
            if decays && self.weight_decay != 0.0 {
                direction = b.mul(wide, self.weight_decay).and_then(|decay| b.add(direction, decay))?;
            }
            if self.momentum != 0.0 {
                let velocity = update.state(param, "m")?;
                let b = update.towards(velocity);
                let next = b.mul(velocity, self.momentum).and_then(|kept| b.add(kept, direction))?;
                direction = update.replace(velocity, next)?;
            }
            update.towards(param);
            let change = update.times_learning_rate(direction)?;
            let b = &mut update.builder;
            let next = b.sub(wide, change).and_then(|next| b.cast(next, b.element(param)))?;
            update.replace(param, next)?;
        }
        Ok(())
    }
}
