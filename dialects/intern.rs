//! One copy of each value, which lives as long as the process.

use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::{Mutex, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashSet};

pub(crate) struct Interner<T: ?Sized + 'static>(Mutex<FxHashSet<&'static T>>);

impl<T: ?Sized + Eq + Hash> Interner<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(FxHashSet::with_hasher(FxBuildHasher)))
    }

    /// Equal values get the same address.
    pub fn intern(&self, value: impl Borrow<T> + Into<Box<T>>) -> &'static T {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = all.get::<T>(value.borrow()) {
            return known;
        }
        let stored: &'static T = Box::leak(value.into());
        all.insert(stored);
        stored
    }
}
