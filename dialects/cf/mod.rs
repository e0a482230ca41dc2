//! The control-flow dialect: branches and loops over regions.

use crate::ir::OpDef;

pub(crate) const OPERATIONS: &[&OpDef] = &[];
