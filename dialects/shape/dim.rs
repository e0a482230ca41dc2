//! Dims: polynomials with integer coefficients over [`Atom`]s, interned in one canonical form.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::iter::{Product, Sum};
use std::ops::{Add, Mul, Neg, Sub};

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::memo::{Memo, memoized};
use super::{Named, division};
use crate::Name;
use crate::intern::Interner;

/// The most atoms and terms that one expression may hold when written out.
const MAX_WEIGHT: u32 = 2_000;

/// An integer expression: a size, an offset or a loop position.
///
/// Arithmetic never fails on the spot. A result that overflows 64 bits, divides by zero or grows
/// past 2,000 parts is invalid, as is all that is computed from it, and no program accepts it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Dim(Repr);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Repr {
    Constant(i64),
    Sum(Interned),
    Invalid,
}

/// What a polynomial cannot take apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atom {
    /// A size that a run binds. It is never negative.
    Symbol(Name),
    /// A rank's position along a mesh axis of the given size.
    Coord(Name, i64),
    /// A loop variable, from 0 to just below the extent.
    Index(u32, Dim),
    FloorDiv(Dim, Dim),
    Mod(Dim, Dim),
    Min(Dim, Dim),
    Max(Dim, Dim),
    Bcast(Dim, Dim),
    /// A long size under a short name.
    Named(Named),
}

/// A coefficient times a product of atoms, which are sorted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term {
    pub atoms: SmallVec<[Atom; 2]>,
    pub coefficient: i64,
}

pub(super) type Terms = SmallVec<[Term; 4]>;

/// Terms by falling degree, then by their atoms. None is a constant.
#[derive(PartialEq, Eq, Hash)]
struct Polynomial {
    terms: Box<[Term]>,
    constant: i64,
    weight: u32,
}

static POLYNOMIALS: Interner<Polynomial> = Interner::new();

#[derive(Clone, Copy)]
struct Interned(&'static Polynomial);

impl PartialEq for Interned {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Interned {}

impl Hash for Interned {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl Atom {
    /// The two operands of an atom that has them.
    pub fn operands(self) -> Option<(Dim, Dim)> {
        match self {
            Self::Symbol(_) | Self::Coord(..) | Self::Index(..) | Self::Named(_) => None,
            Self::FloorDiv(a, b) | Self::Mod(a, b) | Self::Min(a, b) | Self::Max(a, b) | Self::Bcast(a, b) => {
                Some((a, b))
            }
        }
    }

    /// The same function of other operands, simplified.
    pub fn with_operands(self, a: Dim, b: Dim) -> Dim {
        match self {
            Self::Symbol(_) | Self::Coord(..) | Self::Index(..) | Self::Named(_) => self.into(),
            Self::FloorDiv(..) => a.floor_div(b),
            Self::Mod(..) => a.modulo(b),
            Self::Min(..) => a.min(b),
            Self::Max(..) => a.max(b),
            Self::Bcast(..) => a.bcast(b),
        }
    }

    pub(super) fn weight(self) -> u32 {
        1 + self.operands().map_or(0, |(a, b)| a.weight() + b.weight())
    }
}

impl Term {
    pub(super) fn constant(coefficient: i64) -> Self {
        Self { atoms: SmallVec::new(), coefficient }
    }

    fn times(&self, other: &Self) -> Option<Self> {
        let mut atoms: SmallVec<_> = self.atoms.iter().chain(&other.atoms).copied().collect();
        atoms.sort_unstable();
        Some(Self { atoms, coefficient: self.coefficient.checked_mul(other.coefficient)? })
    }
}

impl Dim {
    /// The constant 0.
    pub const ZERO: Self = Self::constant(0);
    /// The constant 1.
    pub const ONE: Self = Self::constant(1);
    pub(super) const INVALID: Self = Self(Repr::Invalid);

    /// A known size.
    pub const fn constant(value: i64) -> Self {
        Self(Repr::Constant(value))
    }

    /// A size that each run binds, to 0 or more.
    pub fn symbol(name: &str) -> Self {
        Atom::Symbol(Name::new(name)).into()
    }

    /// A rank's position along a mesh axis.
    pub(crate) fn coord(axis: Name, size: i64) -> Self {
        if size == 1 { Self::ZERO } else { Atom::Coord(axis, size).into() }
    }

    /// A loop variable below `extent`. What is derived from it holds only inside the loop.
    pub(crate) fn index(id: u32, extent: Self) -> Self {
        if extent == Self::ONE { Self::ZERO } else { Atom::Index(id, extent).into() }
    }

    /// The value, if it depends on nothing.
    pub fn as_constant(self) -> Option<i64> {
        match self.0 {
            Repr::Constant(value) => Some(value),
            _ => None,
        }
    }

    /// Whether the expression is within the limits, with no overflow or division by zero.
    pub fn is_valid(self) -> bool {
        self != Self::INVALID
    }

    /// The atom that the whole expression is, if it is one.
    pub(crate) fn as_atom(self) -> Option<Atom> {
        match self.terms() {
            [Term { atoms, coefficient: 1 }] if atoms.len() == 1 && self.constant_term() == 0 => Some(atoms[0]),
            _ => None,
        }
    }

    /// The symbol that the whole expression is, if it is one.
    pub(crate) fn as_symbol(self) -> Option<Name> {
        match self.as_atom()? {
            Atom::Symbol(name) => Some(name),
            _ => None,
        }
    }

    /// The terms that are not constant. The expression is their sum plus [`Self::constant_term`].
    pub(crate) fn terms(self) -> &'static [Term] {
        match self.0 {
            Repr::Sum(Interned(polynomial)) => &polynomial.terms,
            _ => &[],
        }
    }

    pub(crate) fn constant_term(self) -> i64 {
        match self.0 {
            Repr::Constant(value) => value,
            Repr::Sum(Interned(polynomial)) => polynomial.constant,
            Repr::Invalid => 0,
        }
    }

    /// How long the expression is, in terms and atoms.
    pub(crate) fn weight(self) -> u32 {
        match self.0 {
            Repr::Sum(Interned(polynomial)) => polynomial.weight,
            _ => 1,
        }
    }

    /// Whether any atom, at any depth, passes the test. A loop variable's extent is not looked into, and of a name's
    /// definition only the symbols are.
    pub(crate) fn mentions(self, test: &mut impl FnMut(Atom) -> bool) -> bool {
        let mut atoms = self.terms().iter().flat_map(|term| &term.atoms);
        atoms.any(|&atom| match atom {
            _ if test(atom) => true,
            Atom::Named(named) => named.symbols().iter().any(|&symbol| test(Atom::Symbol(symbol))),
            _ => atom.operands().is_some_and(|(a, b)| a.mentions(test) || b.mentions(test)),
        })
    }

    /// The symbols that the expression depends on, each once.
    pub(crate) fn symbols(self) -> SmallVec<[Name; 4]> {
        let mut symbols = SmallVec::new();
        self.mentions(&mut |atom| {
            if let Atom::Symbol(name) = atom
                && !symbols.contains(&name)
            {
                symbols.push(name);
            }
            false
        });
        symbols
    }

    /// Replaces each outermost atom by what `replace` gives for it.
    pub(crate) fn map_atoms(self, replace: &mut impl FnMut(Atom) -> Self) -> Self {
        if self.terms().is_empty() {
            return self;
        }
        let terms = self.terms().iter().map(|term| {
            term.atoms.iter().fold(Self::constant(term.coefficient), |product, &atom| product * replace(atom))
        });
        terms.sum::<Self>() + self.constant_term()
    }

    /// Replaces the atoms for which `replace` gives an expression, at any depth, and simplifies.
    pub(crate) fn substitute(self, replace: &mut impl FnMut(Atom) -> Option<Self>) -> Self {
        Substitution { replace, done: FxHashMap::default() }.dim(self)
    }

    /// All terms, the constant last if it is not 0.
    pub(super) fn all_terms(self) -> Terms {
        let constant = (self.constant_term() != 0).then(|| Term::constant(self.constant_term()));
        self.terms().iter().cloned().chain(constant).collect()
    }

    /// The sum of terms in any order, with like terms collected and nothing else simplified.
    pub(super) fn collect_terms(mut terms: Terms) -> Self {
        terms.sort_unstable_by(|a, b| b.atoms.len().cmp(&a.atoms.len()).then_with(|| a.atoms.cmp(&b.atoms)));
        let mut collected: Vec<Term> = Vec::with_capacity(terms.len());
        for term in terms {
            match collected.last_mut() {
                Some(last) if last.atoms == term.atoms => match last.coefficient.checked_add(term.coefficient) {
                    Some(sum) => last.coefficient = sum,
                    None => return Self::INVALID,
                },
                _ => collected.push(term),
            }
        }
        let constant = collected.pop_if(|term| term.atoms.is_empty()).map_or(0, |term| term.coefficient);
        collected.retain(|term| term.coefficient != 0);
        if collected.is_empty() {
            return Self::constant(constant);
        }
        let atoms = || collected.iter().flat_map(|term| &term.atoms);
        let weight = atoms().fold(collected.len() as u32, |sum, atom| sum.saturating_add(atom.weight()));
        let unwritable = collected.iter().any(|term| term.coefficient == i64::MIN) || constant == i64::MIN;
        let poisoned = atoms().any(|atom| atom.operands().is_some_and(|(a, b)| !a.is_valid() || !b.is_valid()));
        if weight > MAX_WEIGHT || unwritable || poisoned {
            return Self::INVALID;
        }
        Self(Repr::Sum(Interned(POLYNOMIALS.intern(Polynomial { terms: collected.into(), constant, weight }))))
    }

    pub(super) fn plain_sum(self, other: Self) -> Self {
        thread_local!(static SUMS: Memo<[Dim; 2], Dim> = Memo::default());
        match (self.0, other.0) {
            (Repr::Invalid, _) | (_, Repr::Invalid) => Self::INVALID,
            (Repr::Constant(a), Repr::Constant(b)) => a.checked_add(b).map_or(Self::INVALID, Self::constant),
            (Repr::Constant(0), _) => other,
            (_, Repr::Constant(0)) => self,
            _ => memoized(&SUMS, [self, other], || {
                Self::collect_terms(self.all_terms().into_iter().chain(other.all_terms()).collect())
            }),
        }
    }

    pub(super) fn plain_product(self, other: Self) -> Self {
        thread_local!(static PRODUCTS: Memo<[Dim; 2], Dim> = Memo::default());
        match (self.0, other.0) {
            (Repr::Invalid, _) | (_, Repr::Invalid) => Self::INVALID,
            (Repr::Constant(a), Repr::Constant(b)) => a.checked_mul(b).map_or(Self::INVALID, Self::constant),
            (Repr::Constant(1), _) => other,
            (_, Repr::Constant(1)) => self,
            _ => memoized(&PRODUCTS, [self, other], || {
                let (left, right) = (self.all_terms(), other.all_terms());
                if left.len() * right.len() > MAX_WEIGHT as usize {
                    return Self::INVALID;
                }
                let products = left.iter().flat_map(|a| right.iter().map(|b| a.times(b)));
                products.collect::<Option<Terms>>().map_or(Self::INVALID, Self::collect_terms)
            }),
        }
    }

    /// An order on how expressions are written, the same in every process. It is not their order as numbers.
    pub(crate) fn written_order(self, other: Self) -> Ordering {
        if self == other {
            return Ordering::Equal;
        }
        let key = |dim: Self| (dim.terms().is_empty(), dim.terms(), dim.constant_term(), dim.is_valid());
        key(self).cmp(&key(other))
    }
}

struct Substitution<'a> {
    replace: &'a mut dyn FnMut(Atom) -> Option<Dim>,
    done: FxHashMap<Named, Dim>,
}

impl Substitution<'_> {
    fn dim(&mut self, dim: Dim) -> Dim {
        dim.map_atoms(&mut |atom| self.atom(atom))
    }

    fn atom(&mut self, atom: Atom) -> Dim {
        if let Some(replacement) = (self.replace)(atom) {
            return replacement;
        }
        match (atom, atom.operands()) {
            (Atom::Named(named), _) => self.named(named),
            (_, None) => atom.into(),
            (_, Some((a, b))) => match (self.dim(a), self.dim(b)) {
                same if same == (a, b) => atom.into(),
                (a, b) => atom.with_operands(a, b),
            },
        }
    }

    fn named(&mut self, named: Named) -> Dim {
        if named.symbols().iter().all(|&symbol| (self.replace)(Atom::Symbol(symbol)).is_none()) {
            return Atom::Named(named).into();
        }
        if !self.done.contains_key(&named) {
            // The earliest first, so that nothing recurses far.
            for inner in Named::all_in([Atom::Named(named).into()]) {
                if !self.done.contains_key(&inner) {
                    let value = self.atom(inner.definition()).with_long_atoms_named();
                    self.done.insert(inner, value);
                }
            }
        }
        self.done[&named]
    }
}

// `Dim` itself is not `Ord`, so that `a < b` cannot be mistaken for a comparison of sizes.
impl Ord for Atom {
    fn cmp(&self, other: &Self) -> Ordering {
        let kind = |atom: &Self| match atom {
            Self::Symbol(_) => 0,
            Self::Coord(..) => 1,
            Self::Index(..) => 2,
            Self::FloorDiv(..) => 3,
            Self::Mod(..) => 4,
            Self::Min(..) => 5,
            Self::Max(..) => 6,
            Self::Bcast(..) => 7,
            Self::Named(_) => 8,
        };
        kind(self).cmp(&kind(other)).then_with(|| match (*self, *other, self.operands().zip(other.operands())) {
            (Self::Symbol(a), Self::Symbol(b), _) => a.cmp(&b),
            (Self::Named(a), Self::Named(b), _) if a != b => {
                a.name().cmp(&b.name()).then_with(|| a.definition().cmp(&b.definition()))
            }
            (Self::Coord(a, m), Self::Coord(b, n), _) => (a, m).cmp(&(b, n)),
            (Self::Index(a, m), Self::Index(b, n), _) => a.cmp(&b).then_with(|| m.written_order(n)),
            (_, _, Some(((a, m), (b, n)))) => a.written_order(b).then_with(|| m.written_order(n)),
            _ => Ordering::Equal,
        })
    }
}

impl PartialOrd for Atom {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl From<Atom> for Dim {
    fn from(atom: Atom) -> Self {
        Term { atoms: smallvec![atom], coefficient: 1 }.into()
    }
}

impl From<Term> for Dim {
    fn from(term: Term) -> Self {
        Self::collect_terms(smallvec![term])
    }
}

impl From<i64> for Dim {
    fn from(value: i64) -> Self {
        Self::constant(value)
    }
}

impl From<i32> for Dim {
    fn from(value: i32) -> Self {
        Self::constant(value.into())
    }
}

impl From<usize> for Dim {
    fn from(value: usize) -> Self {
        i64::try_from(value).map_or(Self::INVALID, Self::constant)
    }
}

impl<T: Into<Self>> Add<T> for Dim {
    type Output = Self;
    fn add(self, other: T) -> Self {
        division::rejoin_remainders(self.plain_sum(other.into()))
    }
}

impl<T: Into<Self>> Sub<T> for Dim {
    type Output = Self;
    fn sub(self, other: T) -> Self {
        self + -other.into()
    }
}

impl<T: Into<Self>> Mul<T> for Dim {
    type Output = Self;
    fn mul(self, other: T) -> Self {
        division::rejoin_remainders(self.plain_product(other.into()))
    }
}

impl Neg for Dim {
    type Output = Self;
    fn neg(self) -> Self {
        self.plain_product(Self::constant(-1))
    }
}

impl Sum for Dim {
    fn sum<I: Iterator<Item = Self>>(dims: I) -> Self {
        division::rejoin_remainders(dims.fold(Self::ZERO, Self::plain_sum))
    }
}

impl Product for Dim {
    fn product<I: Iterator<Item = Self>>(dims: I) -> Self {
        dims.fold(Self::ONE, Mul::mul)
    }
}

impl<'a> Product<&'a Self> for Dim {
    fn product<I: Iterator<Item = &'a Self>>(dims: I) -> Self {
        dims.copied().product()
    }
}
