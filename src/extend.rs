//! What it takes to add an operation or a pass from another crate. `examples/` has one of each.
//!
//! A *composite* is defined by its decomposition, and a *primitive* by its [`Description`] and a plain evaluation.
//! Either gets shapes, sharding, fusion and code from that alone. [`register`] makes it known to the parser.
//! A [`CustomPass`] reads a [`Function`] and builds a new one, usually with a [`Rewriter`].

pub use irc_dialects::attrs;
pub use irc_dialects::interp::Evaluation;
pub use irc_dialects::ir::{
    Access, Attr, Attrs, Backward, BinaryOp, BlockView, Call, Combine, Conditions, Description, Expr, Factor,
    FactorKind, Function, Index, Op, OpDef, OpView, Operand, Outside, Reducer, Rewriter, Scalar, UnaryOp, Values,
    lookup, register,
};
pub use irc_passes::CustomPass;
