//! How the learning rate changes over a run.

use std::f64::consts::PI;

use irc_dialects::{Result, ensure, error};

/// How the learning rate falls after the warm-up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decay {
    /// It stays.
    #[default]
    Constant,
    /// In a straight line.
    Linear,
    /// Along half a period of a cosine.
    Cosine,
}

impl Decay {
    /// `constant`, `linear` or `cosine`.
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "constant" => Ok(Self::Constant),
            "linear" => Ok(Self::Linear),
            "cosine" => Ok(Self::Cosine),
            _ => Err(error!(Input, "unknown decay `{name}`; choose constant, linear or cosine")),
        }
    }
}

/// A warm-up and a decay, as Hugging Face's `transformers` has them. Start from [`Schedule::default`], which keeps the
/// optimiser's rate, and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Schedule {
    /// Over so many steps the rate rises from 0 to the optimiser's.
    pub warmup_steps: u64,
    /// How it falls then.
    pub decay: Decay,
    /// The step after which it has fallen all the way. The warm-up counts.
    pub decay_steps: u64,
    /// What it falls to.
    pub final_learning_rate: f64,
}

impl Schedule {
    pub(super) fn verify(&self, peak: f64) -> Result<()> {
        for rate in [peak, self.final_learning_rate] {
            ensure!(rate.is_finite() && rate >= 0.0, Invalid, "a learning rate must be 0 or more, not {rate}");
        }
        let Self { warmup_steps, decay_steps, .. } = *self;
        ensure!(
            self.decay == Decay::Constant || decay_steps > warmup_steps,
            Invalid,
            "the decay ends at step {decay_steps}, which is not after the warm-up of {warmup_steps} steps"
        );
        Ok(())
    }

    /// The rate of the step that follows so many.
    pub(super) fn learning_rate(&self, peak: f64, taken: u64) -> f64 {
        if taken < self.warmup_steps {
            return peak * taken as f64 / self.warmup_steps as f64;
        }
        let progress = || ((taken - self.warmup_steps) as f64 / (self.decay_steps - self.warmup_steps) as f64).min(1.0);
        let left = match self.decay {
            Decay::Constant => return peak,
            Decay::Linear => 1.0 - progress(),
            Decay::Cosine => 0.5 * (1.0 + (PI * progress()).cos()),
        };
        self.final_learning_rate + (peak - self.final_learning_rate) * left
    }
}
