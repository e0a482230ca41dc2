//! Random programs: a seeded generator, a judge and a shrinker.

mod case;
mod control;
mod generate;
mod judge;
pub mod mlir_runner;
mod noise;
mod pins;
mod planning;
mod proposals;
mod shrink;
mod tally;
mod unrolled;
mod xla;

pub use case::Case;
pub use generate::{Scale, generate};
pub use judge::{Judge, Verdict};
pub use shrink::shrink;
pub use tally::Tally;
