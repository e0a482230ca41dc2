//! Random programs: a seeded generator, a judge and a shrinker.

mod case;
mod generate;
mod judge;
mod noise;
mod pins;
mod proposals;
mod shrink;

pub use generate::generate;
pub use judge::{Judge, Verdict};
pub use shrink::shrink;
