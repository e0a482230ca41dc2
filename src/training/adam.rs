//! The Adam optimiser.

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Type, Value};
use irc_dialects::{Result, attrs, ensure, tensor};

use super::optimizer::{Trained, Update};

/// The argument that counts the steps taken.
pub const STEPS: &str = "adam.steps";

/// The settings of Adam with decoupled weight decay. Start from [`Adam::default`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Adam {
    /// 0.001 by default.
    pub learning_rate: f64,
    /// How much of the running means of the gradient and of its square a step keeps: 0.9 and 0.999 by default.
    pub betas: [f64; 2],
    /// Added to the root of the second mean; 1e-8 by default.
    pub epsilon: f64,
    /// 0 by default.
    pub weight_decay: f64,
}

impl Default for Adam {
    fn default() -> Self {
        Self { learning_rate: 1e-3, betas: [0.9, 0.999], epsilon: 1e-8, weight_decay: 0.0 }
    }
}

impl Adam {
    pub(super) fn update_all(&self, update: &mut Update<'_>, trained: &[Trained]) -> Result<()> {
        let are_shares = self.betas.iter().all(|beta| (0.0..1.0).contains(beta));
        ensure!(are_shares, Invalid, "the betas must be from 0 to below 1");
        update.operation = "adam";
        let corrections = self.count_step(update)?;
        trained.iter().try_for_each(|&trained| self.update(update, trained, corrections))
    }

    /// Counts the step, and gives the factors that make up for the two means' start from 0.
    fn count_step(&self, update: &mut Update<'_>) -> Result<[Value; 2]> {
        let steps = update.builder.argument(STEPS, Type::scalar(ElementType::I64))?;
        let steps = update.towards(steps).add(steps, 1).and_then(|next| update.replace(steps, next))?;
        let b = &mut update.builder;
        let steps = b.cast(steps, ElementType::F64)?;
        let [first, second] = self.betas.map(|beta| {
            let forgotten = b.pow(beta, steps).and_then(|kept| b.sub(1, kept))?;
            b.div(1, forgotten)
        });
        Ok([first?, second?])
    }

    fn update(
        &self,
        update: &mut Update<'_>,
        Trained { param, gradient, decays }: Trained,
        corrections: [Value; 2],
    ) -> Result<()> {
        let b = update.towards(param);
        let gradient = b.widened(gradient)?;
        let square = b.mul(gradient, gradient)?;
        let mut running_mean = |which: usize, suffix: &str, sample: Value| {
            let mean = update.state(param, suffix)?;
            let operands = [mean.into(), sample.into(), (1.0 - self.betas[which]).into()];
            let next = update.towards(mean).apply(&tensor::LERP, &operands, attrs![])?;
            update.replace(mean, next)?;
            let b = &mut update.builder;
            b.cast(corrections[which], b.element(mean)).and_then(|correction| b.mul(next, correction))
        };
        let (first, second) = (running_mean(0, "m", gradient)?, running_mean(1, "v", square)?);
        let b = update.towards(param);
        let spread = b.sqrt(second).and_then(|root| b.add(root, self.epsilon))?;
        let change = b.div(first, spread).and_then(|direction| update.times_learning_rate(direction))?;
        let wide = update.builder.widened(param)?;
        let decayed = if decays { update.decayed(wide, self.weight_decay)? } else { wide };
        let b = &mut update.builder;
        let next = b.sub(decayed, change).and_then(|next| b.cast(next, b.element(param)))?;
        update.replace(param, next).map(drop)
    }
}
