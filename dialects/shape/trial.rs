//! Many values for the symbols, at which two dims that no proof shows to be equal are compared.

use std::hash::BuildHasher;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{Atom, Constraint, Dim};
use crate::Name;

const TRIALS: u32 = 512;
/// Small sizes, odd ones, and ones with many divisors, so that some meet most facts.
const SIZES: [i64; 16] = [0, 1, 2, 3, 4, 5, 6, 8, 12, 24, 64, 101, 840, 1024, 4099, 2_580_480];

/// A value for every symbol and coordinate, the same in every process.
pub(super) struct Trial<'a> {
    number: u32,
    /// The symbols that follow from others.
    replaced: &'a IndexMap<Name, Dim>,
}

impl<'a> Trial<'a> {
    pub fn all(replaced: &'a IndexMap<Name, Dim>) -> impl Iterator<Item = Self> {
        (0..TRIALS).map(move |number| Self { number, replaced })
    }

    pub fn allows(&self, fact: &Constraint) -> bool {
        self.value(fact.left).zip(self.value(fact.right)).is_some_and(|(left, right)| fact.relation.holds(left, right))
    }

    /// Whether both are sizes here, and not the same.
    pub fn tells_apart(&self, a: Dim, b: Dim) -> bool {
        self.value(a).zip(self.value(b)).is_some_and(|(a, b)| a >= 0 && b >= 0 && a != b)
    }

    fn value(&self, dim: Dim) -> Option<i64> {
        let draw = |name: Name| FxBuildHasher.hash_one((name.as_str(), self.number)) as usize;
        dim.evaluate(&mut |atom| match atom {
            Atom::Symbol(name) => match self.replaced.get(&name) {
                Some(&value) => self.value(value),
                None => Some(SIZES[draw(name) % SIZES.len()]),
            },
            Atom::Coord(axis, size) => Some((draw(axis) % size as usize) as i64),
            _ => None,
        })
    }
}
