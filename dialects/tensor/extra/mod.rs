//! Operations that only imported models need.

use crate::ir::OpDef;

pub(super) const OPERATIONS: &[&OpDef] = &[];
