//! The one description of a primitive operation, from which every pass derives its rules.
//!
//! A primitive is a loop nest. For each combination of its [`Factor`]s it reads one element of each
//! operand, at the position that the operand's [`Access`] gives, computes its body, and combines that
//! into the result at the position that the result's access gives.

use smallvec::{SmallVec, smallvec};

use super::{ElementType, Scalar, Type};
use crate::shape::{Constraint, Dim, Relation, Shape};

/// A position in [`Description::factors`].
pub type FactorId = usize;

/// A loop index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Factor {
    /// How many steps it takes.
    pub size: Dim,
    /// How they relate.
    pub kind: FactorKind,
}

/// How the steps of a factor relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FactorKind {
    /// Its steps are independent and write different elements.
    Parallel,
    /// Its steps are combined into the same elements.
    Reduced,
    /// Each step writes the combination of itself and all earlier steps.
    Scanned,
}

/// How the position along one dim is made of factors.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Index {
    /// The dim is exactly the product of these factors, major first. With none, it has size 1.
    Product(SmallVec<[FactorId; 2]>),
    /// The dim has the factor's size or size 1, and only the run shows which.
    Stretch(FactorId),
    /// A sum of factors with an offset; see [`Self::window`].
    Window(Window),
    /// The position is the element read from this integer operand. A negative one counts from the end;
    /// one that is then out of range is an error.
    Data(usize),
    /// The position is `mod(flat // stride, size of the dim)`, where `flat` is the row-major number of the
    /// factors: the part of a reshape whose two sides have no factors in common.
    /// Only irc's own operations use it.
    #[non_exhaustive]
    #[allow(missing_docs)]
    Digit { factors: SmallVec<[FactorId; 4]>, stride: Dim },
}

/// The position `offset + sum of factor * step`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub steps: SmallVec<[(FactorId, Dim); 2]>,
    pub offset: Dim,
    pub outside: Outside,
}

/// What a window does with a position beyond its dim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outside {
    /// There is none.
    Never,
    /// The operand has no element there; see [`Expr::FirstPresent`].
    Absent,
    /// It is taken modulo the dim's size.
    Wraps,
}

/// One [`Index`] for each dim of a tensor.
pub type Access = SmallVec<[Index; 4]>;

impl Index {
    /// A dim that is one factor.
    pub fn factor(factor: FactorId) -> Self {
        Self::Product(smallvec![factor])
    }

    /// Position 0 of a dim of size 1.
    pub fn unit() -> Self {
        Self::Product(SmallVec::new())
    }

    /// The position `offset + sum of factor * step`.
    pub fn window(steps: &[(FactorId, Dim)], offset: Dim, outside: Outside) -> Self {
        Self::Window(Window { steps: steps.into(), offset, outside })
    }

    /// The factors that the position is computed from directly.
    pub(crate) fn factors(&self) -> SmallVec<[FactorId; 4]> {
        match self {
            Self::Product(factors) => factors[..].into(),
            Self::Stretch(factor) => smallvec![*factor],
            Self::Window(window) => window.steps.iter().map(|&(factor, _)| factor).collect(),
            Self::Data(_) => SmallVec::new(),
            Self::Digit { factors, .. } => factors.clone(),
        }
    }

    /// The position in a dim of `size`, where the factors stand at `at`. None for [`Self::Data`].
    pub(crate) fn position(&self, size: Dim, factors: &[Factor], at: &[Dim]) -> Option<Dim> {
        let flat = |ids: &[FactorId]| ids.iter().fold(Dim::ZERO, |flat, &id| flat * factors[id].size + at[id]);
        Some(match self {
            Self::Product(ids) => flat(ids),
            Self::Stretch(id) => at[*id] * (size - 1).min(1),
            Self::Window(Window { steps, offset, outside }) => {
                let position = steps.iter().map(|&(id, step)| at[id] * step).sum::<Dim>() + *offset;
                if *outside == Outside::Wraps && size != Dim::ZERO { position.modulo(size) } else { position }
            }
            Self::Data(_) => return None,
            Self::Digit { stride, .. } if *stride == Dim::ZERO || size == Dim::ZERO => Dim::ZERO,
            Self::Digit { factors, stride } => flat(factors).floor_div(*stride).modulo(size),
        })
    }
}

macro_rules! named {
    ($(#[$doc:meta])* $type:ident { $($(#[$variant_doc:meta])* $variant:ident = $name:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $type { $(#[doc = concat!("`", $name, "`.")] $(#[$variant_doc])* $variant),+ }

        impl $type {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name that the text format uses.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }
        }
    };
}

named! {
    /// A scalar function of one element, giving the same type. Integers wrap.
    UnaryOp {
        Neg = "neg", Abs = "abs", Exp = "exp", Log = "log", Sqrt = "sqrt", Rsqrt = "rsqrt", Tanh = "tanh",
        Erf = "erf", Sin = "sin", Cos = "cos", Atan = "atan", Floor = "floor", Ceil = "ceil",
        /// To the nearest integer, halves to the even one.
        Round = "round",
        /// Logical on `bool`, bitwise on integers.
        Not = "not",
    }
}

named! {
    /// A scalar function of two elements of one type. Comparisons give `bool`; integers wrap.
    BinaryOp {
        Add = "add", Sub = "sub", Mul = "mul",
        /// Integers round towards zero, and give 0 for a divisor of 0.
        Div = "div",
        /// The remainder with the dividend's sign, as C's `fmod` and `%`; 0 for an integer divisor of 0.
        Rem = "rem",
        /// As C's `pow`. For integers, a negative exponent gives 0 unless the base is 1 or -1.
        Pow = "pow",
        /// NaN if either is.
        Maximum = "maximum",
        /// NaN if either is.
        Minimum = "minimum",
        Equal = "equal", NotEqual = "not_equal", Less = "less", LessEqual = "less_equal", Greater = "greater",
        GreaterEqual = "greater_equal", And = "and", Or = "or", Xor = "xor",
        /// A count outside the type's width gives 0.
        ShiftLeft = "shift_left",
        /// Fills with zeros, for signed types too. A count outside the type's width gives 0.
        ShiftRight = "shift_right",
    }
}

named! {
    /// How values are combined. `Avg`, `Any` and `All` occur only in partial values.
    Reducer { Sum = "sum", Max = "max", Min = "min", Prod = "prod", Avg = "avg", Any = "any", All = "all" }
}

impl BinaryOp {
    pub(crate) fn is_comparison(self) -> bool {
        (Self::Equal..=Self::GreaterEqual).contains(&self)
    }
}

impl Reducer {
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|reducer| reducer.name() == name)
    }

    /// The function that joins two values. For `Avg`, the division is left to the caller.
    pub(crate) fn step(self) -> BinaryOp {
        match self {
            Self::Sum | Self::Avg => BinaryOp::Add,
            Self::Max | Self::Any => BinaryOp::Maximum,
            Self::Min | Self::All => BinaryOp::Minimum,
            Self::Prod => BinaryOp::Mul,
        }
    }

    /// The result of combining nothing.
    pub(crate) fn identity(self, element: ElementType) -> Scalar {
        match self {
            Self::Sum | Self::Avg | Self::Any => 0.into(),
            Self::Prod | Self::All => 1.into(),
            Self::Max if element.is_float() => f64::NEG_INFINITY.into(),
            Self::Min if element.is_float() => f64::INFINITY.into(),
            Self::Max => element.integer_range().0.into(),
            // No `Dim` holds the greatest `u64`, but a float saturates to it.
            Self::Min if element == ElementType::U64 => (u64::MAX as f64).into(),
            Self::Min => element.integer_range().1.into(),
        }
    }
}

/// A scalar body. Each node's result is rounded to its element type, except that a reduction over
/// 16-bit floats carries its sum, and a product that feeds the sum, in f32.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Expr {
    /// The element read from this operand.
    Operand(usize),
    /// A number of an element type.
    Constant(Scalar, ElementType),
    /// Where a factor stands, as `i64`.
    Position(FactorId),
    /// A function of one expression.
    Unary(UnaryOp, Box<Expr>),
    /// A function of two expressions.
    Binary(BinaryOp, Box<[Expr; 2]>),
    /// A `bool`, the value if it is true, and the value if it is false.
    Select(Box<[Expr; 3]>),
    /// Floats go to integers towards zero, saturating, with NaN as 0. Integers wrap. `bool` is `!= 0`.
    Cast(ElementType, Box<Expr>),
    /// The element of the first operand whose windows all fall inside it, or else this constant.
    FirstPresent(Scalar),
}

impl Expr {
    /// A function of two expressions.
    pub fn binary(op: BinaryOp, a: Self, b: Self) -> Self {
        Self::Binary(op, Box::new([a, b]))
    }
}

/// How the body's values reach the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Combine {
    /// Each is one element.
    Assign,
    /// They are folded over the reduced factors, or accumulated along the scanned one.
    Fold(Reducer),
    /// The result is the `i64` position, along the one reduced factor, of the greatest (`Max`) or least
    /// (`Min`) value: the first of equal ones, or the first NaN.
    Locate(Reducer),
    /// The result starts as operand 0, which the body does not read. Each value is folded into the element
    /// that the result's access names; with None it replaces it, the last in row-major order winning.
    Update(Option<Reducer>),
}

/// All that passes know of a primitive operation, for given operand types and attributes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Description {
    /// The loop indices.
    pub factors: SmallVec<[Factor; 6]>,
    /// Where each operand is read.
    pub operands: Vec<Access>,
    /// Only products, and for [`Combine::Update`] a position read from data or, in irc's own operations, a window.
    pub result: Access,
    /// The result's type.
    pub ty: Type,
    /// What each step computes.
    pub body: Expr,
    /// How those values reach the result.
    pub combine: Combine,
    /// What methods such as [`Self::matching`] and [`Self::keep_whole`] have noted.
    pub conditions: Conditions,
}

/// The part of a [`Description`] that only its methods change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Conditions {
    /// What the sizes must satisfy.
    pub(crate) requires: Vec<Constraint>,
    /// The factors that are never split among ranks.
    pub(crate) unsplit: SmallVec<[FactorId; 2]>,
}

impl Description {
    /// A copy of operand 0 with no factors and no dims yet.
    pub fn new(element: ElementType) -> Self {
        Self {
            factors: SmallVec::new(),
            operands: Vec::new(),
            result: Access::new(),
            ty: Type::scalar(element),
            body: Expr::Operand(0),
            combine: Combine::Assign,
            conditions: Conditions::default(),
        }
    }

    /// As [`Self::new`], with one parallel factor for each dim of the result: factor `i` is dim `i`.
    pub fn over(element: ElementType, shape: &[Dim]) -> Self {
        let mut description = Self::new(element);
        for &size in shape {
            description.parallel_dim(size);
        }
        description
    }

    /// Adds a factor.
    pub fn factor(&mut self, size: Dim, kind: FactorKind) -> FactorId {
        self.factors.push(Factor { size, kind });
        self.factors.len() - 1
    }

    /// Says that every rank must take all steps of a factor.
    pub fn keep_whole(&mut self, factor: FactorId) {
        self.conditions.unsplit.push(factor);
    }

    /// Appends a result dim that is one new parallel factor.
    pub fn parallel_dim(&mut self, size: Dim) -> FactorId {
        let factor = self.factor(size, FactorKind::Parallel);
        self.result_dim(&[factor]);
        factor
    }

    /// Appends a result dim that is the product of some factors.
    pub fn result_dim(&mut self, factors: &[FactorId]) {
        self.ty.shape.push(factors.iter().map(|&factor| self.factors[factor].size).product());
        self.result.push(Index::Product(factors.into()));
    }

    /// The index of an operand's dim that must have the factor's size.
    pub fn matching(&mut self, size: Dim, factor: FactorId) -> Index {
        if size != self.factors[factor].size {
            self.conditions.requires.push(Constraint::equal(self.factors[factor].size, size));
        }
        Index::factor(factor)
    }

    /// The index of an operand's dim that broadcasts to the factor's size.
    pub(crate) fn broadcasting(&mut self, size: Dim, factor: FactorId, facts: &crate::shape::Facts) -> Index {
        let full = self.factors[factor].size;
        if size == Dim::ONE && full != Dim::ONE {
            Index::unit()
        } else if facts.equal(size, full) || size == Dim::ZERO || facts.at_most(2.into(), size) {
            self.matching(size, factor)
        } else {
            self.conditions.requires.push(Constraint::new(size, Relation::Stretches, full));
            Index::Stretch(factor)
        }
    }

    /// The access that reads dim `i` at factor `i`.
    pub fn identity(rank: usize) -> Access {
        (0..rank).map(Index::factor).collect()
    }

    pub(crate) fn sizes(&self) -> Shape {
        self.factors.iter().map(|factor| factor.size).collect()
    }

    /// Whether the result is elements of the operands, moved about but not computed with.
    pub(crate) fn only_moves_data(&self) -> bool {
        self.combine == Combine::Assign && matches!(self.body, Expr::Operand(_) | Expr::FirstPresent(_))
    }

    /// Whether this is a sum of products of operands: a matmul, an einsum or a convolution.
    pub(crate) fn is_contraction(&self) -> bool {
        self.combine == Combine::Fold(Reducer::Sum) && matches!(self.body, Expr::Binary(BinaryOp::Mul, _))
    }
}
