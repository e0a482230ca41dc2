//! `broadcast`: repeats a tensor along new dims and dims of size 1.

use super::operands::broadcast_operands;
use crate::ensure;
use crate::interp::array;
use crate::ir::OpDef;
use crate::shape::List;

pub static BROADCAST: OpDef = OpDef::primitive(
    "broadcast",
    1,
    &["shape"],
    |op| {
        let (x, shape) = (op.operands[0], op.attrs.dims("shape")?);
        ensure!(x.rank() <= shape.len(), Invalid, "cannot broadcast {} to {}", List(&x.shape), List(&shape));
        Ok(broadcast_operands(op, x.element, &shape))
    },
    |run| Ok(vec![array::broadcast(&run.operands[0], &run.bindings.sizes(&run.attrs.dims("shape")?)?)?]),
)
.with_gradient(|_, back| Ok(Some(back.cotangent)));
