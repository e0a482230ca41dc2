//! `dist.reshard`: the same value in the layout that its type states.

use crate::ensure;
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

/// The first operand in the layout of the second, whose elements are not read.
pub static RESHARD_LIKE: OpDef = OpDef::primitive(
    "dist.reshard_like",
    2,
    &[],
    |op| {
        let (x, model) = (op.operands[0], op.operands[1]);
        ensure!(x.rank() == model.rank(), Invalid, "the operands have {} and {} dims", x.rank(), model.rank());
        let mut nest = Description::over(x.element, &x.shape);
        let access = model.shape.iter().enumerate().map(|(factor, &size)| nest.matching(size, factor)).collect();
        Ok(Description { operands: vec![Description::identity(x.rank()), access], ..nest })
    },
    |run| Ok(run.operands[..1].to_vec()),
)
.with_gradient(|_, backward| Ok((backward.position == 0).then_some(backward.cotangent)));
