//! Attention and its gradient: products that make scores, work on whole rows of them, and products that consume them.
//!
//! `region` finds the operations and `stage` makes kernels of them. `plan` says how such a kernel runs, and `masks`
//! which keys it may skip.

mod masks;
mod plan;
mod region;
mod stage;

pub use self::masks::{Mask, Masks};
pub use self::plan::{AttentionPlan, Part, Side};
