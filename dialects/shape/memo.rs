//! What a thread has worked out about dims. Programs repeat the same few sizes, so each answer is found once.

use std::cell::RefCell;
use std::hash::Hash;
use std::thread::LocalKey;

use rustc_hash::FxHashMap;

use super::{Atom, Dim};

/// A thread forgets its answers after so many, since a process may compile program after program.
const MOST_REMEMBERED: usize = 1 << 16;

pub type Memo<K, V> = RefCell<FxHashMap<K, V>>;

pub fn memoized<K: Hash + Eq, V: Copy>(memo: &'static LocalKey<Memo<K, V>>, key: K, compute: impl FnOnce() -> V) -> V {
    memo.with_borrow(|known| known.get(&key).copied()).unwrap_or_else(|| {
        let value = compute();
        memo.with_borrow_mut(|known| {
            if known.len() >= MOST_REMEMBERED {
                known.clear();
            }
            known.insert(key, value);
        });
        value
    })
}

/// The simplified form of `atom`.
pub fn memoized_atom(atom: Atom, simplify: impl FnOnce() -> Dim) -> Dim {
    thread_local!(static SIMPLIFIED: Memo<Atom, Dim> = Memo::default());
    memoized(&SIMPLIFIED, atom, || simplify().with_long_atoms_named())
}
