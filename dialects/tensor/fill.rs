//! Operations that make a tensor from nothing.

use crate::interp::{Evaluation, Tensor, array, scalar_tensor};
use crate::ir::{Description, ElementType, Expr, OpDef, OpView, Type};
use crate::shape::Dim;
use crate::{Result, ensure};

pub static FULL: OpDef = OpDef::primitive(
    "full",
    0,
    &["shape", "value", "dtype"],
    |op| {
        let element = op.attrs.element("dtype", Some(ElementType::F32))?;
        let body = Expr::Constant(op.attrs.scalar("value", Some(0.into()))?.fitted(element)?, element);
        Ok(Description { body, ..Description::over(element, &op.attrs.dims("shape")?) })
    },
    |run| {
        let value = run.scalar("value", run.attrs.element("dtype", Some(ElementType::F32))?)?;
        Ok(vec![array::filled(&value, &run.bindings.sizes(&run.attrs.dims("shape")?)?)?])
    },
);

pub static IOTA: OpDef = OpDef::primitive(
    "iota",
    0,
    &["shape", "axis", "dtype"],
    |op| {
        let (element, shape) = (op.attrs.element("dtype", Some(ElementType::I64))?, op.attrs.dims("shape")?);
        let position = Expr::Position(op.attrs.axis(shape.len(), Some(0))?);
        let body = if element == ElementType::I64 { position } else { Expr::Cast(element, position.into()) };
        Ok(Description { body, ..Description::over(element, &shape) })
    },
    |run| {
        let shape = run.bindings.sizes(&run.attrs.dims("shape")?)?;
        let (before, size, after) = array::around(&shape, run.attrs.axis(shape.len(), Some(0))?);
        let values = (0..before * size * after).map(|flat| (flat / after % size) as i64);
        Ok(vec![Tensor::from_i64(run.attrs.element("dtype", Some(ElementType::I64))?, &shape, values)?])
    },
);

/// A small tensor whose elements are listed, and may be expressions of sizes.
pub static CONSTANT: OpDef =
    OpDef::opaque("constant", 0, &["shape", "values", "dtype"], infer_constant, evaluate_constant);

fn infer_constant(op: &OpView<'_>) -> Result<Vec<Type>> {
    let ty = Type::new(op.attrs.element("dtype", Some(ElementType::F32))?, op.attrs.dims("shape")?);
    let values = op.attrs.scalars("values")?;
    ensure!(ty.count() == Dim::from(values.len()), Invalid, "{} values do not make {ty}", values.len());
    for value in values {
        let valid = value.fitted(ty.element)?.dim().is_none_or(Dim::is_valid);
        ensure!(valid, Invalid, "a value overflows or divides by zero");
    }
    Ok(vec![ty])
}

fn evaluate_constant(run: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let (element, mut bytes) = (run.result_types[0].element, Vec::new());
    for value in run.attrs.scalars("values")? {
        bytes.extend_from_slice(scalar_tensor(value, element, run.bindings)?.bytes());
    }
    Ok(vec![Tensor::from_bytes(element, &run.result_shape()?, bytes)?])
}
