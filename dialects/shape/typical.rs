//! The values at which unbound sizes count when costs are compared.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Atom, Constraint, Dim, Relation};
use crate::Name;
use crate::dist::NOMINAL_SIZE;
use crate::ir::Function;

/// Moving one symbol can break what another was moved for.
const ROUNDS: usize = 3;

/// A value for every symbol: the one that is given, or else the nearest to 128 that the facts allow and that leaves no
/// tensor empty.
#[derive(Clone, Debug, Default)]
pub struct Typical(FxHashMap<Name, i64>);

impl Typical {
    pub fn of(function: &Function, given: &[(Name, i64)]) -> Self {
        let mut typical = Self(given.iter().copied().collect());
        let (mut seen, mut wishes) = (FxHashSet::default(), Vec::new());
        for &dim in function.values.iter().flat_map(|data| &data.ty.shape) {
            if dim.as_constant().is_none() && seen.insert(dim) {
                wishes.push(Constraint::new(dim, Relation::AtLeast, 1));
            }
        }
        let wishes: Vec<&Constraint> = function.facts.constraints().chain(&wishes).collect();
        for _ in 0..ROUNDS {
            for &wish in &wishes {
                if !typical.meets(wish) {
                    let mut free = wish.symbols();
                    free.retain(|symbol| given.iter().all(|(fixed, _)| fixed != symbol));
                    for symbol in free {
                        if typical.move_to_meet(symbol, wish, function) {
                            break;
                        }
                    }
                }
            }
        }
        typical
    }

    pub fn symbol(&self, name: Name) -> i64 {
        self.0.get(&name).copied().unwrap_or(NOMINAL_SIZE)
    }

    /// Whether every symbol is at 128.
    pub fn is_usual(&self) -> bool {
        self.0.is_empty()
    }

    /// A size or a cost on the first rank. One that depends on symbols is never 0.
    pub fn size(&self, dim: Dim) -> i64 {
        dim.as_constant().unwrap_or_else(|| self.value(dim).map_or(i64::MAX, |value| value.max(1)))
    }

    fn value(&self, dim: Dim) -> Option<i64> {
        dim.evaluate(&mut |atom| Some(if let Atom::Symbol(name) = atom { self.symbol(name) } else { 0 }))
    }

    fn meets(&self, wish: &Constraint) -> bool {
        self.value(wish.left).zip(self.value(wish.right)).is_some_and(|(left, right)| wish.relation.holds(left, right))
    }

    /// Tries other values for a symbol, the nearest first. One must meet the wish and break no fact.
    fn move_to_meet(&mut self, symbol: Name, wish: &Constraint, function: &Function) -> bool {
        let (before, symbols) = (self.symbol(symbol), [symbol]);
        let kept: Vec<&Constraint> = function.facts.about(&symbols).filter(|fact| self.meets(fact)).collect();
        let stated = kept.iter().chain([&wish]).flat_map(|fact| [fact.left, fact.right]);
        let bounds = stated.flat_map(|side| [self.value(side).unwrap_or(1), side.constant_term().saturating_abs()]);
        let around_bounds = bounds.flat_map(|bound| [bound, bound.saturating_add(1), bound.saturating_sub(1)]);
        let near = (before.saturating_sub(NOMINAL_SIZE)..before.saturating_add(NOMINAL_SIZE))
            .chain((0..40).map(|bits| 1 << bits));
        let mut tries: Vec<i64> = around_bounds.chain(near).filter(|&value| value >= 1).collect();
        let distance = |value: &i64| (*value as f64 / before as f64).ln().abs();
        tries.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
        let works = |&value: &i64| {
            self.0.insert(symbol, value);
            self.meets(wish) && kept.iter().all(|fact| self.meets(fact))
        };
        let found = tries.into_iter().find(works);
        match found.unwrap_or(before) {
            NOMINAL_SIZE => self.0.remove(&symbol),
            value => self.0.insert(symbol, value),
        };
        found.is_some()
    }
}
