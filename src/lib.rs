//! A tensor compiler: symbolic shapes, sharding completion, fusion, and vectorised code through MLIR.
//!
//! Read or build a [`Program`], annotate it, run [`Pass`]es over it, ask for its [`Stats`], and compile it to an
//! [`Executable`] that runs on [`Tensor`]s. Every failure is an [`Error`] with an [`ErrorKind`].
//!
//! ```
//! use irc::{Arrays, Options, Pass, Program, Tensor};
//!
//! let program = Program::parse(
//!     "mesh world = [tp = 2]
//!      func dot(%x: f32[B, 4], %w: f32[4@tp, 1] on world) {
//!        %y = matmul(%x, %w)
//!        return %y
//!      }",
//! )?;
//! let options = Options::default();
//! let completed = program.run_passes(&[Pass::Completion], &options)?;
//! assert_eq!(completed.type_of("y")?.to_string(), "f32[B, 1] on world partial sum(tp)");
//!
//! let inputs = Arrays::from_iter([
//!     ("x", Tensor::new(&[1, 4], vec![1.0f32, 2.0, 3.0, 4.0])?),
//!     ("w", Tensor::new(&[4, 1], vec![1.0f32; 4])?),
//! ]);
//! let outputs = program.compile(&options)?.run(&inputs)?;
//! assert_eq!(outputs.get("y")?.to_vec::<f32>()?, [10.0]);
//! # Ok::<(), irc::Error>(())
//! ```

#![warn(missing_docs)]

mod arrays;
mod calibrate;
mod check;
mod cluster;
pub mod driver;
mod executable;
pub mod extend;
mod options;
mod program;
mod report;
mod search;
pub mod snapshot;
mod training;

pub use irc_dialects::interp::{Element, Tensor};
pub use irc_dialects::ir::{Builder, ElementType, Type, Value};
pub use irc_dialects::shape::Dim;
pub use irc_dialects::{Error, ErrorKind, Place, Result};
pub use irc_passes::Pass;
pub use irc_runtime::engine::KernelProfile;
pub use irc_runtime::ranks::RankMode;

pub use self::arrays::Arrays;
pub use self::check::{Check, CheckedStage};
pub use self::cluster::Cluster;
pub use self::executable::Executable;
pub use self::options::{DeviceKind, EngineKind, Options};
pub use self::program::Program;
pub use self::report::{Collective, Format, Stats};
pub use self::search::{Contender, Search};
pub use self::training::{
    Adam, Checkpoints, Decay, Examples, Loss, LossKind, Optimizer, Recipe, Schedule, Sgd, Step, Trainer, Training,
};

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../docs/training.md")]
struct TrainingManual;
