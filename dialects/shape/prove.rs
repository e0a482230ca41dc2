//! Proofs that an expression is never negative, by replacing its atoms with their bounds.
//!
//! A proof that fails, or runs out of budget, only means "not known".

use super::dim::Terms;
use super::division::gcd;
use super::known::Inequalities;
use super::memo::{Memo, memoized};
use super::{Atom, Dim, Term};

/// Expressions that one proof may look at.
const BUDGET: u32 = 200;
/// An expression longer than this counts as several.
const ORDINARY_WEIGHT: u32 = 48;
/// Facts that one chain of reasoning may use.
const MOST_FACTS: usize = 3;

impl Dim {
    /// Whether the expression is provably 0 or more, for all values of its symbols.
    pub(crate) fn is_non_negative(self) -> bool {
        thread_local!(static PROVED: Memo<Dim, bool> = Memo::default());
        match self.as_constant() {
            Some(value) => value >= 0,
            None => memoized(&PROVED, self, || self.is_non_negative_given(&Inequalities::default())),
        }
    }

    /// Whether `self <= other` is provable.
    pub(crate) fn is_at_most(self, other: Self) -> bool {
        match (self.as_constant(), other.as_constant()) {
            (Some(a), Some(b)) => a <= b,
            _ => other.plain_sum(-self).is_non_negative(),
        }
    }

    /// Whether the two are provably equal, even if written differently.
    pub(crate) fn provably_equals(self, other: Self) -> bool {
        self == other || (self.is_at_most(other) && other.is_at_most(self))
    }

    /// As [`Self::is_non_negative`], where the `given` expressions are known not to be negative.
    pub(super) fn is_non_negative_given(self, given: &Inequalities) -> bool {
        let most_steps = if given.is_empty() { 0 } else { MOST_FACTS };
        (0..=most_steps).any(|steps| Proof { budget: BUDGET, given, steps }.holds(self))
    }

    /// Whether the expression is provably never 0, because its terms share a factor that its constant lacks.
    pub(super) fn skips_zero(self) -> bool {
        let step = self.terms().iter().fold(0, |step, term| gcd(step, term.coefficient));
        step > 1 && self.constant_term() % step != 0
    }
}

fn atom_is_non_negative(atom: Atom) -> bool {
    match atom {
        Atom::Symbol(_) | Atom::Coord(..) | Atom::Index(..) => true,
        Atom::Named(named) => named.is_non_negative(),
        Atom::Mod(_, b) => b.is_non_negative(),
        Atom::Max(a, b) => a.is_non_negative() || b.is_non_negative(),
        Atom::FloorDiv(a, b) | Atom::Min(a, b) | Atom::Bcast(a, b) => a.is_non_negative() && b.is_non_negative(),
    }
}

/// The same expression with each loop variable and coordinate at its largest, for one that grows with them.
fn largest(dim: Dim) -> Option<Dim> {
    let grows = dim.terms().iter().all(|term| {
        term.coefficient > 0
            && term.atoms.iter().all(|atom| atom.operands().is_none() || !varies((*atom).into()))
            && term.atoms.iter().all(|atom| atom_is_non_negative(*atom))
    });
    grows.then(|| {
        dim.map_atoms(&mut |atom| match atom {
            Atom::Index(_, extent) => extent - 1,
            Atom::Coord(_, size) => Dim::constant(size - 1),
            _ => atom.into(),
        })
    })
}

fn varies(dim: Dim) -> bool {
    dim.mentions(&mut |atom| matches!(atom, Atom::Index(..) | Atom::Coord(..)))
}

struct Proof<'a> {
    budget: u32,
    given: &'a Inequalities,
    /// How many more facts may be used.
    steps: usize,
}

impl Proof<'_> {
    fn holds(&mut self, goal: Dim) -> bool {
        if let Some(value) = goal.as_constant() {
            return value >= 0;
        }
        if !goal.is_valid() || self.budget == 0 {
            return false;
        }
        self.budget = self.budget.saturating_sub(1 + (goal.weight() / ORDINARY_WEIGHT).pow(2));
        let plainly = goal.constant_term() >= 0
            && goal.terms().iter().all(|t| t.coefficient > 0 && t.atoms.iter().all(|a| atom_is_non_negative(*a)));
        if plainly {
            return true;
        }
        if self.given.samples().any(|sample| sample.value(goal).is_some_and(|value| value < 0)) {
            return false;
        }
        if self.follows_from_a_fact(goal) {
            return true;
        }
        // The longest atom goes first, since its bounds may cancel against the shorter ones.
        let mut atoms: Vec<Atom> = goal.terms().iter().flat_map(|term| term.atoms.iter().copied()).collect();
        atoms.retain(|atom| !matches!(atom, Atom::Symbol(_) | Atom::Named(_)));
        atoms.sort_by_key(|&atom| std::cmp::Reverse((Dim::from(atom).weight(), atom)));
        atoms.dedup();
        atoms.into_iter().take(2).any(|atom| self.eliminates(goal, atom))
    }

    fn follows_from_a_fact(&mut self, goal: Dim) -> bool {
        if self.steps == 0 {
            return false;
        }
        self.steps -= 1;
        let proved = self.given.that_may_cancel(goal).into_iter().any(|fact| {
            let mut pairs = goal.terms().iter().flat_map(|ours| fact.terms().iter().map(move |theirs| (ours, theirs)));
            pairs.any(|(ours, theirs)| {
                self.budget > 0 && cancelled(goal, ours, fact, theirs).is_some_and(|rest| self.holds(rest))
            })
        });
        self.steps += 1;
        proved
    }

    fn eliminates(&mut self, goal: Dim, atom: Atom) -> bool {
        let Some((slope, rest)) = linear_in(goal, atom) else { return false };
        let at = |value: Dim| slope.plain_product(value).plain_sum(rest);
        let (rises, falls) = (slope.is_non_negative(), (-slope).is_non_negative());
        let between =
            |proof: &mut Self, low: Dim, high: Dim| (falls || proof.holds(at(low))) && (rises || proof.holds(at(high)));
        match atom {
            Atom::Symbol(_) | Atom::Named(_) => false,
            Atom::Coord(_, size) => between(self, Dim::ZERO, Dim::constant(size - 1)),
            Atom::Index(_, extent) => between(self, Dim::ZERO, extent - 1),
            Atom::Mod(a, b) => {
                b.is_non_negative()
                    && (between(self, Dim::ZERO, b - 1) || (a.is_non_negative() && falls && self.holds(at(a))))
            }
            Atom::Min(a, b) if falls => self.holds(at(a)) || self.holds(at(b)),
            Atom::Max(a, b) if rises => self.holds(at(a)) || self.holds(at(b)),
            // In each case the atom is the operand that the other does not beat, which may itself be the goal.
            Atom::Min(a, b) => self.holds_where(at(a), b.plain_sum(-a)) && self.holds_where(at(b), a.plain_sum(-b)),
            Atom::Max(a, b) => self.holds_where(at(a), a.plain_sum(-b)) && self.holds_where(at(b), b.plain_sum(-a)),
            Atom::Bcast(a, b) => self.holds(at(a)) && self.holds(at(b)),
            Atom::FloorDiv(a, b) => {
                // Scaled by the divisor, the goal may fall short by less than one whole step.
                let scaled = |a: Dim| slope.plain_product(a).plain_sum(b.plain_product(rest)).plain_sum(b - 1);
                b.is_non_negative()
                    && ((falls || self.holds(scaled(a.plain_sum(Dim::ONE - b)))) && (rises || self.holds(scaled(a)))
                        || (a.is_non_negative() && between(self, Dim::ZERO, quotient_limit(a, b))))
            }
        }
    }

    fn holds_where(&mut self, goal: Dim, known_non_negative: Dim) -> bool {
        self.holds(goal) || self.holds(goal.plain_sum(-known_non_negative))
    }
}

/// What is left to prove of `goal` once a positive multiple of `fact` has cancelled its term `ours`.
fn cancelled(goal: Dim, ours: &Term, fact: Dim, theirs: &Term) -> Option<Dim> {
    if (ours.coefficient < 0) != (theirs.coefficient < 0) {
        return None;
    }
    let unit = Term { atoms: theirs.atoms.clone(), coefficient: theirs.coefficient.signum() };
    let multiplier = ours.exact_div(&unit).filter(|term| term.atoms.iter().all(|atom| atom_is_non_negative(*atom)))?;
    // Scaled, the goal may fall short by less than one whole step.
    let scale = Dim::constant(theirs.coefficient.abs());
    Some(goal.plain_product(scale).plain_sum(scale - 1).plain_sum(-fact.plain_product(multiplier.into())))
}

/// An upper bound of `a // b`, for operands that are not negative.
fn quotient_limit(a: Dim, b: Dim) -> Dim {
    largest(a).and_then(|top| (top + 1).exact_div(b)).map_or(a, |count| count - 1)
}

/// `dim` as `slope * atom + rest`, unless a term holds the atom twice.
fn linear_in(dim: Dim, atom: Atom) -> Option<(Dim, Dim)> {
    let (mut slope, mut rest) = (Terms::new(), Terms::new());
    for mut term in dim.all_terms() {
        match term.atoms.iter().position(|other| *other == atom) {
            Some(position) => {
                term.atoms.remove(position);
                if term.atoms.contains(&atom) {
                    return None;
                }
                slope.push(term);
            }
            None => rest.push(term),
        }
    }
    Some((Dim::collect_terms(slope), Dim::collect_terms(rest)))
}
