//! Training: a loss and an optimiser as parts of the program, and a run of steps with its checkpoints.

mod adam;
mod checkpoints;
mod clipping;
mod examples;
mod loss;
mod optimizer;
mod precision;
mod recipe;
mod run;
mod schedule;
mod sgd;
mod trainer;

pub use self::adam::Adam;
pub(crate) use self::adam::STEPS;
pub use self::checkpoints::Checkpoints;
pub use self::examples::Examples;
pub use self::loss::{Loss, LossKind};
pub use self::optimizer::Optimizer;
pub use self::recipe::Recipe;
pub(crate) use self::recipe::{StepProgram, sizes_given_by};
pub use self::run::{Step, Training};
pub use self::schedule::{Decay, Schedule};
pub use self::sgd::Sgd;
pub use self::trainer::Trainer;
