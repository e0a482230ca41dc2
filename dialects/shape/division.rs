//! Floor division and remainder, with Python's signs.
//!
//! A rule may assume that the divisor is not 0, so `(B*S) // S` is `B`.

use smallvec::SmallVec;

use super::dim::Terms;
use super::memo::memoized_atom;
use super::{Atom, Dim, Term};

pub(super) fn floor_div(a: i64, b: i64) -> Option<i64> {
    let quotient = a.checked_div(b)?;
    Some(quotient - i64::from(a % b != 0 && (a < 0) != (b < 0)))
}

pub(super) fn modulo(a: i64, b: i64) -> Option<i64> {
    let remainder = if b == -1 { 0 } else { a.checked_rem(b)? };
    Some(if remainder != 0 && (remainder < 0) != (b < 0) { remainder + b } else { remainder })
}

pub(super) fn gcd(a: i64, b: i64) -> i64 {
    let (mut a, mut b) = (a.unsigned_abs(), b.unsigned_abs());
    while b != 0 {
        (a, b) = (b, a % b);
    }
    i64::try_from(a).unwrap_or(1)
}

impl Term {
    pub(super) fn exact_div(&self, divisor: &Self) -> Option<Self> {
        let mut atoms = self.atoms.clone();
        for atom in &divisor.atoms {
            atoms.remove(atoms.iter().position(|other| other == atom)?);
        }
        let coefficient = self.coefficient.checked_div(divisor.coefficient)?;
        (self.coefficient % divisor.coefficient == 0).then_some(Self { atoms, coefficient })
    }

    fn gcd(&self, other: &Self) -> Self {
        let mut unused = other.atoms.clone();
        let shared = |atom: &Atom| unused.iter().position(|other| other == atom).map(|at| unused.remove(at)).is_some();
        let atoms = self.atoms.iter().copied().filter(shared).collect();
        Self { atoms, coefficient: gcd(self.coefficient, other.coefficient) }
    }
}

impl Dim {
    /// Division that rounds down.
    pub fn floor_div(self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        match (self.as_constant(), divisor.as_constant()) {
            (Some(a), Some(b)) => floor_div(a, b).map_or(Self::INVALID, Self::constant),
            (_, Some(1)) => self,
            _ => memoized_atom(Atom::FloorDiv(self, divisor), || or_of_choice(divide(self, divisor).0, self, divisor)),
        }
    }

    /// Division by a positive divisor that rounds up.
    pub fn ceil_div(self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        (self + (divisor - 1)).floor_div(divisor)
    }

    /// The remainder of [`Self::floor_div`], which has the divisor's sign.
    pub fn modulo(self, divisor: impl Into<Self>) -> Self {
        let divisor = divisor.into();
        match (self.as_constant(), divisor.as_constant()) {
            (Some(a), Some(b)) => modulo(a, b).map_or(Self::INVALID, Self::constant),
            _ => memoized_atom(Atom::Mod(self, divisor), || divide(self, divisor).1),
        }
    }

    /// The `q` with `q * divisor == self` as polynomials, if there is one.
    pub(crate) fn exact_div(self, divisor: Self) -> Option<Self> {
        if divisor == Self::ZERO || !divisor.is_valid() {
            return None;
        }
        if self == divisor {
            return Some(Self::ONE);
        }
        let (quotient, rest) = long_division(self, divisor);
        (rest == Self::ZERO && quotient.is_valid()).then_some(quotient)
    }

    /// The greatest single term that divides both, or one of the two if it divides the other.
    pub(crate) fn common_factor(self, other: Self) -> Self {
        if other.exact_div(self).is_some() {
            return self;
        }
        if self.exact_div(other).is_some() {
            return other;
        }
        let terms = self.all_terms().into_iter().chain(other.all_terms());
        terms.reduce(|a, b| a.gcd(&b)).map_or(Self::ONE, Self::from)
    }
}

/// Some `q` and `r` with `dividend == q * divisor + r`, where no term of `r` is a multiple of the divisor's first.
fn long_division(dividend: Dim, divisor: Dim) -> (Dim, Dim) {
    let divisor_terms = divisor.all_terms();
    let Some(leading) = divisor_terms.first() else { return (Dim::ZERO, dividend) };
    let (mut quotient, mut rest) = (Dim::ZERO, dividend);
    for _ in 0..64 {
        let step: Terms = rest.all_terms().iter().filter_map(|term| term.exact_div(leading)).collect();
        if step.is_empty() {
            break;
        }
        let step = Dim::collect_terms(step);
        quotient = quotient.plain_sum(step);
        rest = rest.plain_sum(-step.plain_product(divisor));
    }
    (quotient, rest)
}

/// Takes the whole multiples of `divisor` out of `dividend`.
fn split_multiples(dividend: Dim, divisor: Dim) -> (Dim, Dim) {
    let (quotient, rest) = long_division(dividend, divisor);
    if let Some(k) = divisor.as_constant() {
        let whole = rest.constant_term().div_euclid(k);
        return (quotient + whole, rest - Dim::constant(whole) * k);
    }
    // `P // (P + S)` would only get longer as `1 + -S // (P + S)`.
    let shorter = rest.all_terms().len() < dividend.all_terms().len();
    if shorter && rest.is_valid() { (quotient, rest) } else { (Dim::ZERO, dividend) }
}

fn is_below(value: Dim, limit: Dim) -> bool {
    value.is_non_negative() && value.is_at_most(limit - 1)
}

/// The quotient and the remainder, simplified together so that they can be joined again.
fn divide(dividend: Dim, divisor: Dim) -> (Dim, Dim) {
    if divisor == Dim::ZERO || !divisor.is_valid() || !dividend.is_valid() {
        return (Dim::INVALID, Dim::INVALID);
    }
    if divisor.as_constant().is_some_and(|k| k < 0) {
        let (quotient, remainder) = divide(-dividend, -divisor);
        return (quotient, -remainder);
    }
    let (whole, rest) = split_multiples(dividend, divisor);
    if rest == Dim::ZERO || is_below(rest, divisor) {
        return (whole, rest);
    }
    if is_below(rest + divisor, divisor) {
        return (whole - 1, rest + divisor);
    }
    if !divisor.is_non_negative() {
        return (whole + Atom::FloorDiv(rest, divisor), Atom::Mod(rest, divisor).into());
    }
    if let Some((factor, high, low)) = shared_factor(rest, divisor)
        && let Some(smaller) = divisor.exact_div(factor)
    {
        return (whole + high.floor_div(smaller), factor * high.modulo(smaller) + low);
    }
    (whole + nested_quotient(rest, divisor), nested_remainder(rest, divisor))
}

/// A factor `g` of the divisor with `dividend == g * high + low` and `0 <= low < g`, as in `(64*i + j) // 128`.
fn shared_factor(dividend: Dim, divisor: Dim) -> Option<(Dim, Dim, Dim)> {
    let content = divisor.all_terms().into_iter().reduce(|a, b| a.gcd(&b))?;
    let mut candidates: SmallVec<[Dim; 4]> = dividend.terms().iter().map(|term| term.gcd(&content).into()).collect();
    candidates.extend(divisor.exact_div(content.into()));
    candidates.retain(|factor| *factor != Dim::ONE && *factor != divisor && factor.is_non_negative());
    candidates.into_iter().find_map(|factor| {
        let (high, low) = split_multiples(dividend, factor);
        (high != Dim::ZERO && (low == Dim::ZERO || is_below(low, factor))).then_some((factor, high, low))
    })
}

/// The one term that is a bare atom which `select` accepts, and the rest of the sum.
fn lone_atom(sum: Dim, select: impl Fn(Atom) -> bool) -> Option<((Dim, Dim), Dim)> {
    let bare = |term: &&Term| term.coefficient == 1 && term.atoms.len() == 1 && select(term.atoms[0]);
    let mut found = sum.terms().iter().filter(bare);
    let atom = found.next().filter(|_| found.next().is_none())?.atoms[0];
    Some((atom.operands()?, sum.plain_sum(-Dim::from(atom))))
}

/// `(x // k + y) // m` is `(x + k*y) // (k*m)`.
fn nested_quotient(dividend: Dim, divisor: Dim) -> Dim {
    lone_atom(dividend, |atom| matches!(atom, Atom::FloorDiv(_, k) if k.is_non_negative()))
        .filter(|(_, rest)| rest.as_constant().is_some())
        .map(|((x, k), rest)| (x + k * rest).floor_div(k * divisor))
        .filter(|merged| merged.is_valid())
        .unwrap_or_else(|| or_of_choice(Atom::FloorDiv(dividend, divisor).into(), dividend, divisor))
}

/// The shorter of a quotient and [`quotient_of_choice`].
fn or_of_choice(quotient: Dim, dividend: Dim, divisor: Dim) -> Dim {
    quotient_of_choice(dividend, divisor).filter(|other| other.weight() < quotient.weight()).unwrap_or(quotient)
}

/// `(max(x, y) + c) // k` is `max((x + c) // k, (y + c) // k)`, and likewise for `min`.
fn quotient_of_choice(dividend: Dim, divisor: Dim) -> Option<Dim> {
    let offset = dividend.constant_term();
    let choice = (dividend - offset).as_atom().filter(|atom| matches!(atom, Atom::Min(..) | Atom::Max(..)))?;
    let (x, y) = choice.operands().filter(|_| divisor.as_constant().is_some_and(|k| k > 0))?;
    Some(choice.with_operands((x + offset).floor_div(divisor), (y + offset).floor_div(divisor)))
        .filter(|dim| dim.is_valid())
}

/// `mod(mod(x, k*m) + y, m)` is `mod(x + y, m)`.
fn nested_remainder(dividend: Dim, divisor: Dim) -> Dim {
    match lone_atom(dividend, |atom| matches!(atom, Atom::Mod(_, k) if k.exact_div(divisor).is_some())) {
        Some(((x, _), rest)) => (x + rest).modulo(divisor),
        None => Atom::Mod(dividend, divisor).into(),
    }
}

/// Joins `b * (a // b) + mod(a, b)` into `a`, wherever that shortens the sum.
pub(super) fn rejoin_remainders(sum: Dim) -> Dim {
    if sum.terms().len() < 2 {
        return sum;
    }
    for term in sum.terms() {
        for (position, &atom) in term.atoms.iter().enumerate() {
            let Atom::Mod(a, b) = atom else { continue };
            let mut cofactor = term.clone();
            cofactor.atoms.remove(position);
            let expanded = a.plain_sum(-b.plain_product(a.floor_div(b)));
            let joined = sum.plain_sum(Dim::from(cofactor).plain_product(expanded.plain_sum(-Dim::from(atom))));
            if joined.is_valid() && joined.weight() < sum.weight() {
                return rejoin_remainders(joined);
            }
        }
    }
    sum
}
