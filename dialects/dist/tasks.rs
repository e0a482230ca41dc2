//! The operations that give a staged program its structure. The runtime carries them out, not a task's code.

use super::Transfer;
use crate::interp::{Evaluation, Tensor};
use crate::ir::{ElementType, Infer, OpDef, Type};
use crate::shape::Dim;
use crate::{Result, bail, ensure};

const fn structure(name: &'static str, operands: usize, attrs: &'static [&'static str], infer: Infer) -> OpDef {
    OpDef::opaque(name, operands, attrs, infer, evaluate)
}

fn evaluate(_: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    bail!(Invalid, "it can stand only among the tasks of a partitioned program")
}

/// Starts a task, which has the operations up to the next. It runs on a `stage` in a `phase`, or once on a `mesh`. The
/// operands are the values of the symbols in `binds`, which other tasks have found in their data.
pub static TASK: OpDef = structure("dist.task", 0, &["phase", "stage", "mesh", "binds"], |op| {
    let are_sizes = op.operands.iter().all(|ty| ty.element == ElementType::I64 && ty.rank() == 0);
    ensure!(are_sizes, Invalid, "the operands of a task must be i64[]");
    Ok(vec![Type::new(ElementType::Bool, [Dim::ZERO])])
})
.variadic();

/// The operand as the ranks of a `stage` get it, block for block. Or else `from` a layout on one mesh `to` one on another.
pub static SEND: OpDef = structure("dist.send", 1, &["stage", "from", "to"], |op| {
    if op.attrs.get("stage").is_some() {
        return Ok(vec![op.operands[0].clone()]);
    }
    let transfers = Transfer::read(op.attrs)?;
    let (from, to) = (&transfers[0].sources[0].ty, &transfers[0].to);
    [from, to].iter().try_for_each(|ty| ty.layout().validate(ty, op.facts))?;
    let fits = from.element == op.operands[0].element && from.rank() == op.operands[0].rank();
    ensure!(fits, Invalid, "{} is not a block of {from}", op.operands[0]);
    ensure!(from.layout().partial.is_empty(), Invalid, "{from} must be reduced before it is sent");
    Ok(vec![transfers[0].local_result(op.facts)])
});

/// The operand in the first micro-batch, and in any other what the one before gave to `dist.total`.
pub static SO_FAR: OpDef = structure("dist.so_far", 1, &[], |op| Ok(vec![op.operands[0].clone()]));

/// `dist.total(so_far, next)`: what `next` is in the last micro-batch.
pub static TOTAL: OpDef = structure("dist.total", 2, &[], |op| {
    let (so_far, next) = (op.operands[0], op.operands[1]);
    ensure!(so_far == next, Invalid, "{next} cannot take the place of {so_far}");
    Ok(vec![next.clone()])
});
