//! Operations that are no loop nests, which imported models need: sorting, bits, and sizes that depend on data.

mod argsort;
mod bitcast;
mod bits;
mod data_sized;
mod suppress;

pub use argsort::ARGSORT;
pub use bitcast::BITCAST;
pub use data_sized::{EXTENT, NONZERO};
pub use suppress::SUPPRESS;

use crate::ir::OpDef;

pub(super) const OPERATIONS: &[&OpDef] = &[&ARGSORT, &BITCAST, &EXTENT, &NONZERO, &SUPPRESS];
