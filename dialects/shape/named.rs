//! Names for long sizes. A layer's sizes mention those of the layer before several times, so written out they double
//! with the depth. Under a name, each is written, simplified and evaluated once.

use std::cell::RefCell;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, Mutex, PoisonError};

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Atom, Dim};
use crate::Name;

/// A quotient, remainder or choice that is longer than this is given a name.
const LONGEST_UNNAMED: u32 = 96;
/// How many names may build on each other. Evaluation recurses this deep.
const MAX_DEPTH: u32 = 1_000;

/// A long function of symbols alone. Proofs know only whether it can be negative.
#[derive(Clone, Copy)]
pub struct Named(&'static Definition);

struct Definition {
    /// A digest of how the atom is written, and so the same in every process.
    name: Name,
    atom: Atom,
    symbols: SmallVec<[Name; 4]>,
    is_non_negative: bool,
    depth: u32,
}

impl Named {
    /// The one name of an atom that has operands.
    pub fn new(atom: Atom) -> Self {
        static TABLE: LazyLock<Mutex<FxHashMap<Atom, Named>>> = LazyLock::new(Mutex::default);
        let table = || TABLE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = table().get(&atom) {
            return known;
        }
        let value = Dim::from(atom);
        let definition = Definition {
            name: Name::new(&format!("size_{:012x}", fnv1a(&atom.to_string()) >> 16)),
            atom,
            symbols: value.symbols(),
            is_non_negative: value.is_non_negative(),
            depth: 1 + value.named_parts().iter().map(|inner| inner.0.depth).max().unwrap_or(0),
        };
        *table().entry(atom).or_insert_with(|| Self(Box::leak(Box::new(definition))))
    }

    /// Whether a word has the form of these names, which no symbol may have: printed, the two would be one.
    pub fn could_be_called(word: &str) -> bool {
        word.strip_prefix("size_")
            .is_some_and(|digest| digest.len() == 12 && digest.bytes().all(|byte| byte.is_ascii_hexdigit()))
    }

    pub fn name(self) -> Name {
        self.0.name
    }

    /// What the name stands for, which may hold other names.
    pub fn definition(self) -> Atom {
        self.0.atom
    }

    pub fn symbols(self) -> &'static [Name] {
        &self.0.symbols
    }

    pub(super) fn is_non_negative(self) -> bool {
        self.0.is_non_negative
    }

    /// The names that the dims depend on, each after those in its definition.
    pub fn all_in(dims: impl IntoIterator<Item = Dim>) -> Vec<Self> {
        let mut found: IndexSet<Self> = dims.into_iter().flat_map(Dim::named_parts).collect();
        let mut next = 0;
        while let Some(&named) = found.get_index(next) {
            found.extend(Dim::from(named.definition()).named_parts());
            next += 1;
        }
        found.sort_by_key(|named| (named.0.depth, named.name()));
        found.into_iter().collect()
    }

    /// The value for these values of [`Self::symbols`]. The last one is remembered, so that later names can use it.
    pub(super) fn evaluate(self, sizes: SmallVec<[i64; 4]>) -> Option<i64> {
        type Evaluated = (SmallVec<[i64; 4]>, Option<i64>);
        thread_local!(static LAST: RefCell<FxHashMap<Named, Evaluated>> = RefCell::default());
        let known = LAST.with_borrow(|last| last.get(&self).filter(|(at, _)| *at == sizes).map(|(_, value)| *value));
        known.unwrap_or_else(|| {
            let value = Dim::from(self.definition()).evaluate(&mut |atom| {
                self.symbols().iter().position(|&symbol| Atom::Symbol(symbol) == atom).map(|at| sizes[at])
            });
            LAST.with_borrow_mut(|last| last.insert(self, (sizes, value)));
            value
        })
    }
}

/// A hash that no release of a library changes, since the names are printed.
fn fnv1a(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

impl Dim {
    /// The same value, with a name in place of each outermost atom that is long.
    pub(super) fn with_long_atoms_named(self) -> Self {
        let is_long = |atom: Atom| {
            let varies = &mut |atom| matches!(atom, Atom::Index(..) | Atom::Coord(..));
            atom.weight() > LONGEST_UNNAMED && !Self::from(atom).mentions(varies)
        };
        if !self.terms().iter().flat_map(|term| &term.atoms).any(|&atom| is_long(atom)) {
            return self;
        }
        self.map_atoms(&mut |atom| match is_long(atom).then(|| Named::new(atom)) {
            Some(named) if named.0.depth > MAX_DEPTH => Self::INVALID,
            Some(named) => Atom::Named(named).into(),
            None => atom.into(),
        })
    }

    /// The names that are written in the expression.
    fn named_parts(self) -> Vec<Named> {
        let mut parts = Vec::new();
        self.mentions(&mut |atom| {
            if let Atom::Named(named) = atom {
                parts.push(named);
            }
            false
        });
        parts
    }

    pub(crate) fn has_named_parts(self) -> bool {
        self.mentions(&mut |atom| matches!(atom, Atom::Named(_)))
    }
}

impl PartialEq for Named {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Named {}

impl Hash for Named {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl fmt::Debug for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}
