//! Sorting is no loop nest. But it is split like a search for an extreme that gives several positions. And `bitcast`,
//! which makes the keys of some sorts, is split like a function of each element.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{
    Combine, Description, ElementType, Expr, FactorKind, Function, Index, Op, OpDef, Reducer, UnaryOp,
};
use irc_dialects::tensor::extra::{ARGSORT, BITCAST};

/// Whether operations of this kind are split as one, by a rule.
pub fn has_rule(def: &OpDef) -> bool {
    def.is_primitive() || def == &ARGSORT || def == &BITCAST
}

/// The description that an operation's rule is derived from, if it has one.
pub fn described(function: &Function, op: &Op) -> Result<Option<Description>> {
    if op.def == &BITCAST {
        // Any body serves that commutes with no reduction.
        let (ty, body) = (function.ty(op.result()), Expr::Unary(UnaryOp::Sin, Expr::Operand(0).into()));
        let operands = vec![Description::identity(ty.rank())];
        return Ok(Some(Description { operands, body, ..Description::over(ty.element, &ty.shape) }));
    }
    if op.def != &ARGSORT {
        return function.describe(op);
    }
    let (x, shape) = (function.ty(op.operands[0]), &function.ty(op.result()).shape);
    let (axis, mut nest) = (op.attrs.axis(x.rank(), Some(-1))?, Description::over(ElementType::I64, shape));
    let (sorted, mut access) = (nest.factor(x.shape[axis], FactorKind::Reduced), Description::identity(x.rank()));
    access[axis] = Index::factor(sorted);
    if function.facts().equal(shape[axis], x.shape[axis]) {
        nest.keep_whole(sorted);
    }
    Ok(Some(Description { operands: vec![access], combine: Combine::Locate(Reducer::Max), ..nest }))
}

/// Whether a search gives several positions: its result has a dim that its operand lacks.
pub fn selects(nest: &Description) -> bool {
    let is_read = |factor: usize| nest.operands.iter().flatten().any(|index| index.factors().contains(&factor));
    !nest.result.iter().flat_map(Index::factors).all(is_read)
}
