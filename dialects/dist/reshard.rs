//! `dist.reshard`: the same value in the layout that its type states.

use crate::ir::{Description, OpDef};

pub static RESHARD: OpDef = OpDef::primitive(
    "dist.reshard",
    1,
    &[],
    |op| {
        let x = op.operands[0];
        Ok(Description { operands: vec![Description::identity(x.rank())], ..Description::over(x.element, &x.shape) })
    },
    |run| Ok(run.operands.to_vec()),
)
.with_gradient(|_, backward| Ok(Some(backward.cotangent)));
