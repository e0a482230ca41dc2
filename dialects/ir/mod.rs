//! The SSA core: types, functions, operation definitions, the builder and the verifier.

mod attr;
mod builder;
mod definition;
mod description;
mod element;
mod function;
mod registry;
mod rewrite;
mod types;
mod verify;

pub use attr::{Attr, Attrs, Scalar};
pub use builder::{Builder, Operand};
pub use definition::{Backward, Call, Decompose, Evaluate, Gradient, OpDef, OpView, Semantics};
pub use description::{
    Access, BinaryOp, Combine, Description, Expr, Factor, FactorId, FactorKind, Index, Outside, Reducer, UnaryOp,
    Window,
};
pub use element::ElementType;
pub use function::{Block, Function, Op, Origin, Output, Param, Value, ValueData, Values, Weight};
pub use registry::{lookup, operations, register};
pub use rewrite::Rewriter;
pub use types::Type;
