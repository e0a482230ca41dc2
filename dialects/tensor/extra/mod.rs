//! Operations that are no loop nests, which imported models need: sorting, and sizes that depend on data.

mod argsort;
mod data_sized;

pub use argsort::ARGSORT;
pub use data_sized::{EXTENT, NONZERO};

use crate::ir::OpDef;

pub(super) const OPERATIONS: &[&OpDef] = &[&ARGSORT, &EXTENT, &NONZERO];
