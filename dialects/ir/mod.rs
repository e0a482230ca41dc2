//! The SSA core: types, functions, operation definitions, the builder and the verifier.

mod attr;
mod builder;
mod choices;
mod definition;
mod description;
mod element;
mod function;
mod output;
mod registry;
mod rewrite;
mod scalar;
mod soundness;
mod types;
mod unkept;
mod verify;

pub use attr::{Attr, Attrs};
pub use builder::{Builder, Operand};
pub use choices::{Choice, Choices, LoopSplit, MemberName, PartialOperands};
pub(crate) use definition::RegionTypes;
pub use definition::{
    Backward, BlockAttrs, BlockView, Call, Decompose, Evaluate, Gradient, Infer, OpDef, OpView, Semantics,
};
pub use description::{
    Access, BinaryOp, Combine, Conditions, Description, Expr, Factor, FactorId, FactorKind, Index, Outside, Reducer,
    UnaryOp, Window,
};
pub use element::{ElementType, Encoding};
pub use function::{Block, Function, Op, Origin, Param, Value, ValueData, Values, Weight};
pub use output::{Output, OutputRole};
pub use registry::{lookup, operations, qualifier, register};
pub use rewrite::Rewriter;
pub use scalar::Scalar;
pub use types::Type;
pub use unkept::Unkept;
