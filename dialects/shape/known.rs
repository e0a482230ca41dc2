//! What facts have shown, kept so that a question looks only at what can bear on it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::sample::Sample;
use super::{Atom, Dim};
use crate::Name;

/// Of the facts with one atom, a step of a proof tries the latest so many.
const MOST_TRIED: usize = 12;

/// Expressions that are never negative.
#[derive(Clone, Debug, Default)]
pub(super) struct Inequalities {
    all: Vec<Dim>,
    /// Positions in `all`, by the expression less its constant. Of those that differ only there, the tightest is kept.
    by_terms: FxHashMap<Dim, usize>,
    /// Positions in `all`, by the first atom of each term and whether the term is positive.
    by_atom: FxHashMap<(Atom, bool), Vec<usize>>,
    /// The samples at which some of them fails.
    ruled_out: SmallVec<[Sample; 8]>,
}

impl Inequalities {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn insert(&mut self, non_negative: Dim) {
        let failing = self.samples().filter(|sample| sample.value(non_negative).is_none_or(|value| value < 0));
        let failing: SmallVec<[Sample; 8]> = failing.collect();
        self.ruled_out.extend(failing);
        let position = *self.by_terms.entry(non_negative - non_negative.constant_term()).or_insert(self.all.len());
        if let Some(known) = self.all.get_mut(position) {
            *known = std::cmp::min_by_key(*known, non_negative, |dim| dim.constant_term());
            return;
        }
        self.all.push(non_negative);
        for term in non_negative.terms() {
            self.by_atom.entry((term.atoms[0], term.coefficient > 0)).or_default().push(position);
        }
    }

    /// The samples at which all hold.
    pub fn samples(&self) -> impl Iterator<Item = Sample> {
        Sample::all().filter(|sample| !self.ruled_out.contains(sample))
    }

    /// Those with a term that may cancel one of `goal`. The ones found through its rarest atom come first.
    pub fn that_may_cancel(&self, goal: Dim) -> SmallVec<[Dim; 8]> {
        let keys = goal.terms().iter().flat_map(|term| term.atoms.iter().map(|&atom| (atom, term.coefficient > 0)));
        let mut lists: SmallVec<[&Vec<usize>; 4]> = keys.filter_map(|key| self.by_atom.get(&key)).collect();
        lists.sort_by_key(|list| list.len());
        let mut found = SmallVec::new();
        for &position in lists.iter().flat_map(|list| &list[list.len().saturating_sub(MOST_TRIED)..]) {
            if !found.contains(&self.all[position]) {
                found.push(self.all[position]);
            }
        }
        found
    }
}

/// Pairs of a multiple and its divisor, by one symbol of the multiple.
#[derive(Clone, Debug, Default)]
pub(super) struct Multiples(FxHashMap<Option<Name>, Vec<(Dim, Dim)>>);

impl Multiples {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, multiple: Dim, divisor: Dim) {
        let pairs = self.0.entry(multiple.symbols().first().copied()).or_default();
        if !pairs.contains(&(multiple, divisor)) {
            pairs.push((multiple, divisor));
        }
    }

    /// The pairs whose multiple may be a part of `dim`.
    pub fn within(&self, dim: Dim) -> impl Iterator<Item = (Dim, Dim)> {
        let symbols = if self.is_empty() { SmallVec::new() } else { dim.symbols() };
        symbols.into_iter().map(Some).chain([None]).filter_map(|key| self.0.get(&key)).flatten().copied()
    }
}
