//! The tensor dialect.

mod extra;

use crate::ir::{Description, ElementType, Expr, OpDef};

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
        let (element, shape) = (run.result_types[0].element, run.result_shape()?);
        let bytes = run.scalar("value", element)?.bytes().repeat(shape.iter().product());
        Ok(vec![crate::interp::Tensor::from_bytes(element, &shape, bytes)?])
    },
);

pub(crate) const OPERATIONS: &[&[&OpDef]] = &[&[&FULL], extra::OPERATIONS];
