//! Operations that are no loop nests, which imported models need: sorting, and sizes that depend on data.

mod argsort;
mod bits;
mod data_sized;
mod suppress;

pub use argsort::ARGSORT;
pub use data_sized::{EXTENT, NONZERO};
pub use suppress::SUPPRESS;

use crate::ir::OpDef;

pub(super) const OPERATIONS: &[&OpDef] = &[&ARGSORT, &EXTENT, &NONZERO, &SUPPRESS];
