//! What a function assumes of its symbols, and what follows from that.

use indexmap::{IndexMap, IndexSet};

use super::{Atom, Constraint, Dim, Relation};
use crate::{Name, Result, bail, ensure};

/// A set of constraints that every run is checked against, so that the compiler may rely on them.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    constraints: IndexSet<Constraint>,
    /// Symbols that an equality determines. No replacement mentions a replaced symbol.
    replaced: IndexMap<Name, Dim>,
    non_negative: IndexSet<Dim>,
    /// Pairs of a multiple and its divisor.
    multiples: IndexSet<(Dim, Dim)>,
    stretches: IndexSet<(Dim, Dim)>,
}

impl Facts {
    /// The constraints as they were given.
    pub fn constraints(&self) -> impl ExactSizeIterator<Item = &Constraint> {
        self.constraints.iter()
    }

    /// Adds a constraint. One that contradicts the others is an error that names both.
    pub fn assume(&mut self, constraint: Constraint) -> Result<()> {
        ensure!(constraint.left.is_valid() && constraint.right.is_valid(), Invalid, "a constraint overflows");
        if self.constraints.contains(&constraint) {
            return Ok(());
        }
        self.refuse_contradiction(&constraint)?;
        let replaced = self.replaced.len();
        self.learn(&constraint);
        self.constraints.insert(constraint);
        if self.replaced.len() > replaced {
            self.relearn();
        }
        Ok(())
    }

    /// An error if the constraint cannot hold beside these facts.
    pub fn refuse_contradiction(&self, constraint: &Constraint) -> Result<()> {
        if self.decide(constraint) != Some(false) {
            return Ok(());
        }
        let symbols = (constraint.left.symbols().into_iter()).chain(constraint.right.symbols()).collect::<Vec<_>>();
        let causes: Vec<String> = self.about(&symbols).map(Constraint::demand).collect();
        if causes.is_empty() {
            bail!(Invalid, "{}, which cannot hold", constraint.demand());
        }
        bail!(Invalid, "{}, but {}", constraint.demand(), causes.join(" and "))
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
            false => (self.at_most(a + 1, b) || self.at_most(b + 1, a)).then_some(false),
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
        a == b || (self.at_most(a, b) && self.at_most(b, a))
    }

    /// Whether `a <= b` is provable, for simplified dims.
    pub fn at_most(&self, a: Dim, b: Dim) -> bool {
        let follows = |goal: Dim| self.non_negative.iter().any(|&fact| (goal - fact).is_non_negative());
        a.is_at_most(b) || (!self.non_negative.is_empty() && (b - a).is_non_negative_given(&follows))
    }

    /// Whether `divisor` provably divides `dim`.
    pub fn divides(&self, divisor: Dim, dim: Dim) -> bool {
        let through = |&(multiple, known): &(Dim, Dim)| {
            dim.exact_div(multiple).is_some_and(|cofactor| (cofactor * known).exact_div(divisor).is_some())
        };
        dim.exact_div(divisor).is_some() || self.multiples.iter().any(through)
    }

    /// The shortest form of `dim` that these facts allow.
    pub fn simplify(&self, dim: Dim) -> Dim {
        if self.constraints.is_empty() || dim.terms().is_empty() {
            return dim;
        }
        self.cancel_exact_quotients(dim.map_atoms(&mut |atom| self.simplify_atom(atom)))
    }

    fn simplify_atom(&self, atom: Atom) -> Dim {
        let Some((a, b)) = atom.operands() else {
            return match atom {
                Atom::Symbol(name) => self.replaced.get(&name).copied().unwrap_or_else(|| atom.into()),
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
            Atom::Mod(..) if self.divides(b, a - offset) => offset.modulo(b),
            Atom::FloorDiv(..) if self.divides(b, a - offset) => (a - offset).floor_div(b) + offset.floor_div(b),
            _ => atom.with_operands(a, b),
        }
    }

    /// `b * (a // b)` is `a` where `b` divides `a`.
    fn cancel_exact_quotients(&self, dim: Dim) -> Dim {
        if self.multiples.is_empty() {
            return dim;
        }
        let terms = dim.terms().iter().map(|term| {
            term.atoms.iter().fold(Dim::from(term.clone()), |term, &atom| match atom {
                Atom::FloorDiv(a, b) if self.divides(b, a) => term.exact_div(b * atom).map_or(term, |rest| rest * a),
                _ => term,
            })
        });
        terms.sum::<Dim>() + dim.constant_term()
    }

    fn learn(&mut self, constraint: &Constraint) {
        let (left, right) = (self.simplify(constraint.left), self.simplify(constraint.right));
        let mut bound = |dim: Dim| {
            if !dim.is_non_negative() {
                self.non_negative.insert(dim);
            }
        };
        match constraint.relation {
            Relation::AtMost => bound(right - left),
            Relation::AtLeast => bound(left - right),
            Relation::NotEqual if left.is_at_most(right) => bound(right - left - 1),
            Relation::NotEqual if right.is_at_most(left) => bound(left - right - 1),
            Relation::NotEqual => {}
            Relation::Stretches => drop(self.stretches.insert((left, right))),
            Relation::Equal => self.learn_zero(left - right),
        }
    }

    fn learn_zero(&mut self, zero: Dim) {
        if zero == Dim::ZERO {
            return;
        }
        let mut divisibility = None;
        zero.mentions(&mut |atom| {
            if let Atom::Mod(a, b) | Atom::FloorDiv(a, b) = atom
                && [a.modulo(b), a - b * a.floor_div(b)].iter().any(|&rest| rest == zero || rest == -zero)
            {
                divisibility = Some((a, b));
            }
            divisibility.is_some()
        });
        if let Some(pair) = divisibility {
            self.multiples.insert(pair);
        } else if let Some((symbol, value)) = solve_for_a_symbol(zero) {
            let mut replace = |atom| (atom == Atom::Symbol(symbol)).then_some(value);
            self.replaced.values_mut().for_each(|other| *other = other.substitute(&mut replace));
            self.replaced.insert(symbol, value);
        } else {
            self.non_negative.extend([zero, -zero]);
        }
    }

    /// Restates everything in terms of the symbols that are left.
    fn relearn(&mut self) {
        loop {
            let replaced = self.replaced.len();
            self.non_negative.clear();
            self.multiples.clear();
            self.stretches.clear();
            for constraint in self.constraints.clone() {
                self.learn(&constraint);
            }
            if self.replaced.len() == replaced {
                return;
            }
        }
    }
}

/// A symbol and its value, where `zero == 0` determines one as something that is never negative.
fn solve_for_a_symbol(zero: Dim) -> Option<(Name, Dim)> {
    zero.terms().iter().rev().find_map(|term| {
        let [Atom::Symbol(symbol)] = term.atoms[..] else { return None };
        let value = (Dim::from(term.clone()) - zero).exact_div(term.coefficient.into())?;
        (!value.symbols().contains(&symbol) && value.is_non_negative()).then_some((symbol, value))
    })
}
