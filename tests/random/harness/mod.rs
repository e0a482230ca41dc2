//! Random programs: a seeded generator, a judge and a shrinker.

mod case;
mod generate;
mod judge;
pub mod mlir_runner;
mod noise;
mod pins;
mod proposals;
mod shrink;
mod xla;

pub use generate::generate;
pub use judge::{Judge, Verdict};
pub use shrink::shrink;
pub use xla::Xla;
