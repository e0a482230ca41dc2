//! Which operands of an operation may stay partial: those in which it commutes with the pending reduction.

use irc_dialects::internal::*;
use irc_dialects::ir::{BinaryOp, Combine, Description, Expr, Reducer, Scalar, UnaryOp};
use smallvec::{SmallVec, smallvec};

use crate::unknown;

/// A set of operands. The last bit stands for all that have no bit of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Operands(u64);

impl Operands {
    pub const ALL: Self = Self(u64::MAX);

    pub fn only(operand: usize) -> Self {
        Self(1 << operand.min(63))
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn includes(self, other: Self) -> bool {
        self.with(other) == self
    }

    /// The positions in the set, of an operation with so many operands.
    pub fn among(self, count: usize) -> Vec<usize> {
        (0..count).filter(|&operand| self.meets(Self::only(operand))).collect()
    }
}

impl FromIterator<usize> for Operands {
    fn from_iter<I: IntoIterator<Item = usize>>(operands: I) -> Self {
        operands.into_iter().map(Self::only).fold(Self::default(), Self::with)
    }
}

type OperandSets = SmallVec<[Operands; 2]>;

/// The sets of operands that can all be partial under `reducer`, the others being whole, to give a partial result.
pub fn carriers(nest: &Description, reducer: Reducer) -> OperandSets {
    let commutes = |fold: Reducer| fold.step() == reducer.step();
    // An average of integers rounds, so nothing commutes with it.
    if reducer == Reducer::Avg && !nest.ty.element.is_float() {
        return OperandSets::new();
    }
    let through_body =
        || Body { reducer, is_float: nest.ty.element.is_float(), operands: nest.operands.len() }.of(&nest.body);
    match nest.combine {
        Combine::Assign => through_body(),
        Combine::Fold(fold) if commutes(fold) => through_body(),
        Combine::Update(fold) if fold.is_none_or(commutes) => {
            through_body().into_iter().map(|set| set.with(Operands::only(0))).collect()
        }
        _ => OperandSets::new(),
    }
}

struct Body {
    reducer: Reducer,
    is_float: bool,
    operands: usize,
}

impl Body {
    fn of(&self, body: &Expr) -> OperandSets {
        let adds = self.reducer.step() == BinaryOp::Add;
        match body {
            Expr::Operand(operand) => smallvec![Operands::only(*operand)],
            Expr::Constant(number, _) if self.is_steady(*number) => smallvec![Operands::default()],
            // Several pieces leave no gap for the constant.
            Expr::FirstPresent(number) if self.operands > 1 || self.is_steady(*number) => smallvec![Operands::ALL],
            Expr::Unary(UnaryOp::Neg, inner) if adds => self.of(inner),
            Expr::Binary(op, sides) if *op == self.reducer.step() || (adds && *op == BinaryOp::Sub) => {
                self.both(&sides[0], &sides[1])
            }
            Expr::Binary(BinaryOp::Mul, sides) if adds => {
                apart(self.of(&sides[0]), &sides[1]).into_iter().chain(apart(self.of(&sides[1]), &sides[0])).collect()
            }
            Expr::Binary(BinaryOp::Div, sides) if adds && self.is_float => apart(self.of(&sides[0]), &sides[1]),
            Expr::Select(sides) => apart(self.both(&sides[1], &sides[2]), &sides[0]),
            _ => OperandSets::new(),
        }
    }

    fn both(&self, a: &Expr, b: &Expr) -> OperandSets {
        let (left, right) = (self.of(a), self.of(b));
        let pairs = left.iter().flat_map(|&x| right.iter().map(move |&y| (x, y)));
        // An operand that one side takes as partial must not be read as whole by the other.
        let agree = |&(x, y): &(Operands, Operands)| x.0 & reads(b).0 & !y.0 == 0 && y.0 & reads(a).0 & !x.0 == 0;
        pairs.filter(agree).map(|(x, y)| x.with(y)).collect()
    }

    /// Whether reducing a number that every rank holds gives that number.
    fn is_steady(&self, number: Scalar) -> bool {
        match self.reducer {
            Reducer::Sum => number.as_f64() == Some(0.0),
            Reducer::Prod => number.as_f64() == Some(1.0),
            _ => true,
        }
    }
}

fn apart(mut sets: OperandSets, whole: &Expr) -> OperandSets {
    sets.retain(|set| !set.meets(reads(whole)));
    sets
}

fn reads(body: &Expr) -> Operands {
    let all = |sides: &[Expr]| sides.iter().map(reads).fold(Operands::default(), Operands::with);
    match body {
        Expr::Operand(operand) => Operands::only(*operand),
        Expr::FirstPresent(_) => Operands::ALL,
        Expr::Constant(..) | Expr::Position(_) => Operands::default(),
        Expr::Unary(_, inner) | Expr::Cast(_, inner) => reads(inner),
        Expr::Binary(_, sides) => all(&sides[..]),
        Expr::Select(sides) => all(&sides[..]),
        other => unknown(other),
    }
}
