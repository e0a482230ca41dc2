//! What a function assumes of its symbols, and what follows from that.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

use super::division::gcd;
use super::known::{Inequalities, Multiples};
use super::trial::Trial;
use super::{Atom, Constraint, Dim, Named, Relation, Term};
use crate::{Error, Name, Result, ensure, error};

/// Answers that hold until the facts change. A copy starts empty.
#[derive(Debug)]
struct Answers<V>(Mutex<FxHashMap<Dim, V>>);

impl<V> Default for Answers<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V> Clone for Answers<V> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<V: Copy> Answers<V> {
    fn known(&self, question: Dim) -> Option<V> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&question).copied()
    }

    fn get(&self, question: Dim, work_out: impl FnOnce() -> V) -> V {
        self.known(question).unwrap_or_else(|| {
            let answer = work_out();
            self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(question, answer);
            answer
        })
    }
}

/// A set of constraints that every run is checked against, so that the compiler may rely on them.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    constraints: IndexSet<Constraint>,
    /// Symbols that an equality determines. No replacement mentions a replaced symbol.
    replaced: IndexMap<Name, Dim>,
    /// For each symbol that is left, the positions of the constraints to learn again if it is replaced.
    dependents: FxHashMap<Name, Vec<usize>>,
    non_negative: Inequalities,
    multiples: Multiples,
    /// Pairs of a size and another that it broadcasts to.
    stretches: IndexSet<(Dim, Dim)>,
    /// Expressions that are never 0.
    non_zero: IndexSet<Dim>,
    simplified: Answers<Dim>,
    /// Names, with the replaced symbols filled in.
    substituted: Answers<Dim>,
    proved: Answers<bool>,
}

impl Facts {
    /// The most constraints that a function may have.
    pub const MAX_COUNT: usize = 1_000;

    /// The constraints as they were given.
    pub fn constraints(&self) -> impl ExactSizeIterator<Item = &Constraint> {
        self.constraints.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.constraints.is_empty()
    }

    /// The equalities by which symbols are replaced. They follow from the constraints, but need not be among them.
    pub(super) fn merges(&self) -> impl Iterator<Item = Constraint> {
        self.replaced.iter().map(|(&symbol, &value)| Constraint::equal(Atom::Symbol(symbol), value))
    }

    /// Adds a constraint. One that contradicts the others is an error that names both.
    pub fn assume(&mut self, constraint: Constraint) -> Result<()> {
        ensure!(constraint.left.is_valid() && constraint.right.is_valid(), Invalid, "a constraint overflows");
        if self.constraints.contains(&constraint) {
            return Ok(());
        }
        ensure!(self.constraints.len() < Self::MAX_COUNT, Unsupported, "more than {} assumptions", Self::MAX_COUNT);
        if self.admit(&constraint) {
            return Ok(());
        }
        self.constraints.shift_remove(&constraint);
        *self = Self::of(self.constraints.iter()).unwrap_or_default();
        Err(self.contradiction(&constraint))
    }

    /// Adds a constraint, unless it turns out to contradict the others, which leaves the facts unusable.
    fn admit(&mut self, constraint: &Constraint) -> bool {
        let mut pending = BTreeSet::from([self.constraints.insert_full(constraint.clone()).0]);
        while let Some(position) = pending.pop_first() {
            let (constraint, replaced) = (self.constraints[position].clone(), self.replaced.len());
            let simplified = constraint.map_dims(|dim| self.simplify(dim));
            if !self.learn(&constraint) {
                return false;
            }
            for symbol in simplified.symbols().into_iter().filter(|_| simplified.left != simplified.right) {
                self.dependents.entry(symbol).or_default().push(position);
            }
            for symbol in self.replaced[replaced..].keys() {
                pending.extend(self.dependents.remove(symbol).unwrap_or_default());
            }
        }
        true
    }

    fn of<'a>(constraints: impl IntoIterator<Item = &'a Constraint>) -> Option<Self> {
        let mut facts = Self::default();
        constraints.into_iter().all(|constraint| facts.admit(constraint)).then_some(facts)
    }

    /// An error if the constraint cannot hold beside these facts.
    pub fn refuse_contradiction(&self, constraint: &Constraint) -> Result<()> {
        if self.decide(constraint) == Some(false) { Err(self.contradiction(constraint)) } else { Ok(()) }
    }

    /// Names the facts that the constraint clashes with; of up to 32, only those that the clash needs.
    fn contradiction(&self, constraint: &Constraint) -> Error {
        let mut causes = self.connected_to(constraint.symbols());
        if causes.len() <= 32 {
            for position in (0..causes.len()).rev() {
                let left_out = causes.remove(position);
                if Self::of(causes.iter().copied().chain([constraint])).is_some() {
                    causes.insert(position, left_out);
                }
            }
        }
        let demand = constraint.demand();
        match causes.is_empty() {
            true => {
                error!(Invalid, "{demand}, which cannot hold{}", self.merges_into(&[constraint.left, constraint.right]))
            }
            false => error!(Invalid, "{demand}, but {}", demands(causes)),
        }
    }

    /// The end of a message about dims that equalities put in place of symbols, as in " (add %y needs K == 3)".
    pub(super) fn merges_into(&self, dims: &[Dim]) -> String {
        let replaced = self.replaced.iter().filter(|&(_, value)| dims.contains(value));
        let symbols: Vec<Name> = replaced.map(|(&symbol, _)| symbol).collect();
        let merging = |fact: &&Constraint| matches!(fact.relation, Relation::Equal | Relation::Stretches);
        let merges = demands(self.about(&symbols).filter(merging));
        if merges.is_empty() { merges } else { format!(" ({merges})") }
    }

    /// The constraints that share symbols with these, directly or through each other.
    fn connected_to(&self, mut pending: Vec<Name>) -> Vec<&Constraint> {
        let mut by_symbol: FxHashMap<Name, Vec<usize>> = FxHashMap::default();
        for (position, fact) in self.constraints.iter().enumerate() {
            fact.symbols().into_iter().for_each(|symbol| by_symbol.entry(symbol).or_default().push(position));
        }
        let mut connected = BTreeSet::new();
        while let Some(symbol) = pending.pop() {
            for position in by_symbol.remove(&symbol).unwrap_or_default() {
                if connected.insert(position) {
                    pending.extend(self.constraints[position].symbols());
                }
            }
        }
        connected.into_iter().map(|position| &self.constraints[position]).collect()
    }

    /// The constraints that mention any of the symbols.
    pub fn about<'a>(&'a self, symbols: &'a [Name]) -> impl Iterator<Item = &'a Constraint> {
        let mentions = |dim: Dim| dim.symbols().iter().any(|symbol| symbols.contains(symbol));
        self.constraints.iter().filter(move |fact| mentions(fact.left) || mentions(fact.right))
    }

    /// Whether the constraint always holds or never does; None if that depends on the run.
    pub fn decide(&self, constraint: &Constraint) -> Option<bool> {
        let (left, right) = (self.simplify(constraint.left), self.simplify(constraint.right));
        let equal = |a: Dim, b: Dim| match self.equal(a, b) {
            true => Some(true),
            false => self.differ(a, b).then_some(false),
        };
        let at_most = |a: Dim, b: Dim| match self.at_most(a, b) {
            true => Some(true),
            false => self.at_most(b + 1, a).then_some(false),
        };
        match constraint.relation {
            Relation::Equal => equal(left, right),
            Relation::NotEqual => equal(left, right).map(|equal| !equal),
            Relation::AtMost => at_most(left, right),
            Relation::AtLeast => at_most(right, left),
            Relation::Stretches => match (equal(left, Dim::ONE), equal(left, right)) {
                (Some(true), _) | (_, Some(true)) => Some(true),
                (Some(false), Some(false)) => Some(false),
                _ => self.stretches.contains(&(left, right)).then_some(true),
            },
        }
    }

    /// Whether two simplified dims are provably equal.
    pub fn equal(&self, a: Dim, b: Dim) -> bool {
        // Multiplying out an exact quotient shows that `(S*T) // 2` is `T*(S // 2)` for an even `S`.
        let cancels = |(_, divisor): (Dim, Dim)| {
            divisor.as_constant().is_some_and(|divisor| divisor != 0) && self.simplify((a - b) * divisor) == Dim::ZERO
        };
        a == b
            || (self.at_most(a, b) && self.at_most(b, a))
            || self.multiples.within(a).chain(self.multiples.within(b)).any(cancels)
    }

    /// Whether two simplified dims are provably equal, or at least equal at many sizes that the facts allow. Two ways
    /// to write a size can outgrow any proof, so this is enough where each run checks that they agree.
    pub(crate) fn seem_equal(&self, a: Dim, b: Dim) -> bool {
        if self.equal(a, b) {
            return true;
        }
        // Polynomials of symbols have just one form, and the facts may allow none of the sizes that would show them to differ.
        let is_polynomial = (a - b).is_valid() && !(a - b).mentions(&mut |atom| !matches!(atom, Atom::Symbol(_)));
        let facts = LazyCell::new(|| self.connected_to(Constraint::equal(a, b).symbols()));
        let refutes = |trial: Trial<'_>| trial.tells_apart(a, b) && facts.iter().all(|fact| trial.allows(fact));
        !is_polynomial && !self.differ(a, b) && !Trial::all(&self.replaced).any(refutes)
    }

    fn differ(&self, a: Dim, b: Dim) -> bool {
        let gap = a - b;
        let stated = self.non_zero.contains(&gap) || self.non_zero.contains(&-gap);
        stated || gap.skips_zero() || self.at_most(a + 1, b) || self.at_most(b + 1, a)
    }

    /// Whether `a <= b` is provable, for simplified dims.
    pub fn at_most(&self, a: Dim, b: Dim) -> bool {
        let follows = |goal: Dim| {
            !goal.terms().is_empty() && self.proved.get(goal, || goal.is_non_negative_given(&self.non_negative))
        };
        a.is_at_most(b) || (!self.non_negative.is_empty() && follows(b - a))
    }

    /// Whether `divisor` provably divides `dim`.
    pub fn divides(&self, divisor: Dim, dim: Dim) -> bool {
        let through = |(multiple, known): (Dim, Dim)| {
            dim.exact_div(multiple).is_some_and(|cofactor| (cofactor * known).exact_div(divisor).is_some())
        };
        dim.exact_div(divisor).is_some() || self.multiples.within(dim).any(through)
    }

    /// `dim`, rewritten by these facts for as long as that shortens it.
    pub fn simplify(&self, dim: Dim) -> Dim {
        if self.constraints.is_empty() || dim.terms().is_empty() {
            return dim;
        }
        self.simplified.get(dim, || {
            // One rewrite can make room for another. Those that follow only shorten, so they end.
            let step = |dim: Dim| {
                let dim = dim.map_atoms(&mut |atom| self.simplify_atom(atom));
                self.join_exact_quotients(self.cancel_exact_quotients(dim))
            };
            let shorter = |&dim: &Dim| Some(step(dim)).filter(|next| next.is_valid() && next.weight() < dim.weight());
            std::iter::successors(Some(step(dim)), shorter).last().unwrap_or(dim)
        })
    }

    fn simplify_atom(&self, atom: Atom) -> Dim {
        let Some((a, b)) = atom.operands() else {
            return match atom {
                Atom::Symbol(name) => self.replaced.get(&name).copied().unwrap_or_else(|| atom.into()),
                Atom::Named(named) => self.simplify_named(named),
                _ => atom.into(),
            };
        };
        let (a, b) = (self.simplify(a), self.simplify(b));
        let offset = Dim::constant(a.constant_term());
        match atom {
            Atom::Min(..) if self.at_most(a, b) => a,
            Atom::Min(..) if self.at_most(b, a) => b,
            Atom::Max(..) if self.at_most(a, b) => b,
            Atom::Max(..) if self.at_most(b, a) => a,
            Atom::Bcast(..) if self.at_most(2.into(), a) || self.stretches.contains(&(b, a)) => a,
            Atom::Bcast(..) if self.at_most(2.into(), b) || self.stretches.contains(&(a, b)) => b,
            Atom::Bcast(..) if self.equal(a, b) => std::cmp::min_by_key(a, b, |dim| dim.weight()),
            Atom::Mod(..) if self.divides(b, a - offset) => offset.modulo(b),
            Atom::FloorDiv(..) if self.divides(b, a - offset) => (a - offset).floor_div(b) + offset.floor_div(b),
            _ => atom.with_operands(a, b),
        }
    }

    fn simplify_named(&self, named: Named) -> Dim {
        // Other facts seldom shorten a definition, and every later name would change with it.
        let whole = Dim::from(Atom::Named(named));
        if named.symbols().iter().all(|symbol| !self.replaced.contains_key(symbol)) {
            return whole;
        }
        self.substituted.get(whole, || {
            whole.substitute(&mut |atom| match atom {
                Atom::Symbol(name) => self.replaced.get(&name).copied(),
                Atom::Named(_) => self.substituted.known(atom.into()),
                _ => None,
            })
        })
    }

    /// `b * (a // b)` is `a` where `b` divides `a`.
    fn cancel_exact_quotients(&self, dim: Dim) -> Dim {
        if self.multiples.is_empty() {
            return dim;
        }
        let terms = dim.terms().iter().map(|term| {
            let whole = Dim::from(term.clone());
            term.atoms.iter().fold(whole, |term, &atom| self.cancel_quotient(term, atom).unwrap_or(term))
        });
        terms.sum::<Dim>() + dim.constant_term()
    }

    /// A term with an exact quotient in it multiplied out, if the term also has its divisor.
    fn cancel_quotient(&self, term: Dim, quotient: Atom) -> Option<Dim> {
        let Atom::FloorDiv(a, b) = quotient else { return None };
        if self.divides(b, a) {
            return Some(term.exact_div(b * quotient)? * a);
        }
        // Half of an even `T // 2` is written `T // 4`, whether or not `T` is even.
        self.multiples.within(a).find_map(|(multiple, divisor)| {
            let inner = multiple.as_atom().filter(|_| multiple.floor_div(divisor).as_atom() == Some(quotient))?;
            let term = term.exact_div(divisor * quotient)? * multiple;
            Some(self.cancel_quotient(term, inner).unwrap_or(term))
        })
    }

    /// `B - B // 2` is `B // 2` where 2 divides `B`.
    fn join_exact_quotients(&self, dim: Dim) -> Dim {
        if self.multiples.is_empty() || dim.terms().len() < 2 {
            return dim;
        }
        let joined = |&quotient: &Atom| {
            let Atom::FloorDiv(a, b) = quotient else { return None };
            let whole = a.as_atom().filter(|_| b.as_constant().is_some_and(|b| b > 0) && self.divides(b, a))?;
            let in_quotients = dim.map_atoms(&mut |atom| if atom == whole { b * quotient } else { atom.into() });
            let is_shorter = in_quotients.is_valid() && in_quotients.terms().len() < dim.terms().len();
            is_shorter.then(|| self.cancel_exact_quotients(in_quotients))
        };
        dim.terms().iter().flat_map(|term| &term.atoms).find_map(joined).unwrap_or(dim)
    }

    /// Draws the consequences of a constraint. False if it cannot hold.
    fn learn(&mut self, constraint: &Constraint) -> bool {
        let (left, right) = (self.simplify(constraint.left), self.simplify(constraint.right));
        let verdict = self.decide(constraint);
        match constraint.relation {
            _ if verdict == Some(false) || !left.is_valid() || !right.is_valid() => return false,
            // A proof that two sides are equal does not yet make them one expression.
            Relation::Equal => self.learn_zero(left - right),
            _ if verdict == Some(true) => return true,
            Relation::AtMost => self.learn_order(left, right),
            Relation::AtLeast => self.learn_order(right, left),
            Relation::NotEqual if self.at_most(left, right) => self.learn_order(left + 1, right),
            Relation::NotEqual if self.at_most(right, left) => self.learn_order(right + 1, left),
            Relation::NotEqual => drop(self.non_zero.insert(left - right)),
            Relation::Stretches if self.differ(left, Dim::ONE) => self.learn_zero(left - right),
            Relation::Stretches if self.differ(left, right) || right == Dim::ONE => self.learn_zero(left - 1),
            Relation::Stretches => drop(self.stretches.insert((left, right))),
        }
        (self.simplified, self.substituted, self.proved) = Default::default();
        true
    }

    fn learn_order(&mut self, small: Dim, large: Dim) {
        if self.at_most(large, small) {
            self.learn_zero(large - small);
        } else if let Some(empty) = forced_to_zero(large - small) {
            self.learn_zero(empty);
        } else if (large - small).is_valid() {
            self.non_negative.insert(large - small);
        }
    }

    fn learn_zero(&mut self, zero: Dim) {
        if zero.terms().is_empty() {
            return;
        }
        if let Some((multiple, divisor)) = divisibility(zero) {
            self.multiples.insert(multiple, divisor);
        } else if let Some((symbol, value)) = solve_for_a_symbol(zero) {
            let old = Atom::Symbol(symbol);
            for other in self.replaced.values_mut().filter(|other| other.mentions(&mut |atom| atom == old)) {
                let is_alias = other.as_atom() == Some(old);
                *other = if is_alias { value } else { other.substitute(&mut |atom| (atom == old).then_some(value)) };
            }
            self.replaced.insert(symbol, value);
        } else if let Some(empty) = [zero, -zero].into_iter().find_map(forced_to_zero) {
            self.learn_zero(empty);
        } else {
            // Half of an even `B` is even where 4 divides `B`, which shows once the half is multiplied out.
            let multiplied = |(_, divisor): (Dim, Dim)| {
                divisor.as_constant().filter(|&divisor| divisor > 0)?;
                divisibility(self.cancel_exact_quotients(zero * divisor))
            };
            let further = self.multiples.within(zero).find_map(multiplied);
            if let Some((multiple, divisor)) = further.or_else(|| divisibility_of_a_quotient(zero)) {
                self.multiples.insert(multiple, divisor);
            }
            self.non_negative.insert(zero);
            self.non_negative.insert(-zero);
        }
    }
}

/// The multiple and the divisor, where `zero == 0` says that the one is a multiple of the other.
fn divisibility(zero: Dim) -> Option<(Dim, Dim)> {
    // That 9 divides `3*T` comes as `3*mod(T, 3) == 0`.
    let shared = zero.all_terms().iter().fold(0, |shared, term| gcd(shared, term.coefficient));
    let (zero, mut found) = (zero.exact_div(shared.into())?, None);
    zero.mentions(&mut |atom| {
        if let Atom::Mod(a, b) | Atom::FloorDiv(a, b) = atom
            && [a.modulo(b), a - b * a.floor_div(b)].iter().any(|&rest| rest == zero || rest == -zero)
        {
            found = Some((a, b));
        }
        found.is_some()
    });
    found
}

/// As [`divisibility`], for a multiple that is a quotient itself, as in `T // 2 == 2*(T // 4)`.
fn divisibility_of_a_quotient(zero: Dim) -> Option<(Dim, Dim)> {
    let [first, second] = zero.terms() else { return None };
    [(first, second), (second, first)].into_iter().find_map(|(whole, parts)| {
        let multiple = Dim::from(Term { coefficient: 1, ..whole.clone() });
        let divisor = Dim::from(parts.coefficient.checked_div(-whole.coefficient).filter(|&divisor| divisor > 1)?);
        (zero == (multiple - divisor * multiple.floor_div(divisor)) * whole.coefficient).then_some((multiple, divisor))
    })
}

/// The one symbol of `non_negative`, if any size but 0 would make that negative.
fn forced_to_zero(non_negative: Dim) -> Option<Dim> {
    let [symbol] = non_negative.symbols()[..] else { return None };
    if non_negative.has_named_parts() {
        return None;
    }
    let symbol = Atom::Symbol(symbol);
    let otherwise = non_negative.substitute(&mut |atom| (atom == symbol).then(|| Dim::from(symbol) + 1));
    (otherwise.is_valid() && otherwise.is_at_most((-1).into())).then(|| symbol.into())
}

/// A symbol and its value, where `zero == 0` determines one as something that is never negative.
fn solve_for_a_symbol(zero: Dim) -> Option<(Name, Dim)> {
    zero.terms().iter().rev().find_map(|term| {
        let [Atom::Symbol(symbol)] = term.atoms[..] else { return None };
        let value = (Dim::from(term.clone()) - zero).exact_div(term.coefficient.into())?;
        (!value.symbols().contains(&symbol) && value.is_non_negative()).then_some((symbol, value))
    })
}

fn demands<'a>(facts: impl IntoIterator<Item = &'a Constraint>) -> String {
    facts.into_iter().take(8).map(Constraint::demand).collect::<Vec<_>>().join(" and ")
}
