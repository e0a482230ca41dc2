//! Code for the elements of a group's values, derived from the descriptions of its operations.
//!
//! This is the part of a kernel that is the same on every target. A schedule opens the loops and says at which index,
//! and for how many lanes, it wants a value; the [`Evaluator`] gives the loads and the arithmetic.

mod accumulator;
mod evaluator;
mod hints;
mod lanes;
mod masks;
mod pieces;
mod scalar;

pub use self::accumulator::{Accumulator, State, states};
pub use self::evaluator::{Evaluator, Point, placed};
pub use self::hints::{Contiguous, MemoryHints};
pub use self::lanes::Lanes;
