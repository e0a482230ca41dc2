//! `require`: a condition on sizes, by which a composite states what none of its other operations needs.

use crate::interp::{Evaluation, Tensor};
use crate::ir::{Builder, Description, ElementType, Expr, OpDef, OpView};
use crate::shape::{Constraint, Dim};
use crate::{Result, attrs, ensure};

pub static REQUIRE: OpDef = OpDef::primitive("require", 0, &["size", "equals"], describe, evaluate);

/// Requires two sizes to be equal, unless the facts prove it.
pub(super) fn require_equal(b: &mut Builder, size: Dim, wanted: Dim) -> Result<()> {
    if !b.function().facts.equal(b.simplify(size), b.simplify(wanted)) {
        b.emit_one(&REQUIRE, &[], attrs![size = size, equals = wanted])?;
    }
    Ok(())
}

fn describe(op: &OpView<'_>) -> Result<Description> {
    let mut nest = Description::new(ElementType::Bool);
    nest.body = Expr::Constant(1.into(), ElementType::Bool);
    nest.conditions.requires.push(Constraint::equal(op.attrs.dim("size", None)?, op.attrs.dim("equals", None)?));
    Ok(nest)
}

fn evaluate(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let attrs = run.bound_attrs()?;
    let (size, wanted) = (attrs.int("size", None)?, attrs.int("equals", None)?);
    ensure!(size == wanted, Run, "a size of {size} must be {wanted}");
    Ok(vec![Tensor::from_i64(ElementType::Bool, &[], [1])?])
}
