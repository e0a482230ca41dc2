//! `bitcast(x, to = u32)`: the same bits as elements of another type of the same size.

use crate::interp::{Evaluation, Tensor};
use crate::ir::{ElementType, OpDef, OpView, Type};
use crate::{Result, ensure};

pub static BITCAST: OpDef = OpDef::opaque("bitcast", 1, &["to"], infer, evaluate);

fn infer(op: &OpView<'_>) -> Result<Vec<Type>> {
    let (x, to) = (op.operands[0], op.attrs.element("to", None)?);
    ensure!(x.element.bytes() == to.bytes(), Invalid, "{} and {to} differ in size", x.element);
    ensure!(to != ElementType::Bool, Invalid, "not every byte is a bool");
    Ok(vec![Type::new(to, x.shape.clone())])
}

fn evaluate(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let x = &run.operands[0];
    Ok(vec![Tensor::from_bytes(run.result_types[0].element, x.shape(), x.clone().into_bytes()?)?])
}
