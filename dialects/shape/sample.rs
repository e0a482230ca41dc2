//! A few fixed values for all symbols. One of them often shows a claim to be false, which saves the search for a proof.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::{Atom, Dim};
use crate::Name;

/// A choice of a value for every symbol, coordinate and loop variable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Sample(u32);

impl Sample {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..6).map(Self)
    }

    /// None where the expression has no value, as in a loop of no steps.
    pub fn value(self, dim: Dim) -> Option<i64> {
        let pick = |hash: u64, values: &[i64]| values[(hash >> (8 * self.0)) as usize % values.len()];
        let end = |hash: u64, extent: i64| (extent > 0).then(|| pick(hash, &[0, extent - 1]));
        let size = |name: Name| match self.0 {
            0..3 => [0, 1, 4099][self.0 as usize],
            _ => pick(FxBuildHasher.hash_one(name), &[0, 1, 2, 7, 64, 1021, 3001]),
        };
        dim.evaluate_as_written(&mut |atom| match atom {
            Atom::Symbol(name) => Some(size(name)),
            // To a proof, a name is one more symbol.
            Atom::Named(named) => Some(size(named.name()) - i64::from(!named.is_non_negative())),
            Atom::Coord(axis, size) => end(FxBuildHasher.hash_one(axis), size),
            Atom::Index(id, extent) => end(FxBuildHasher.hash_one(id + 1), self.value(extent)?),
            _ => None,
        })
    }
}
