//! The fusion dialect: groups of operations that run as one kernel.

use crate::ir::OpDef;

pub(crate) const OPERATIONS: &[&OpDef] = &[];
