//! `min`, `max` and `bcast`: associative choices, kept as a sorted chain with no needless member.

use smallvec::SmallVec;

use super::memo::memoized_atom;
use super::{Atom, Dim};

type Members = SmallVec<[Dim; 4]>;

impl Dim {
    /// The smaller of two expressions.
    #[must_use]
    pub fn min(self, other: impl Into<Self>) -> Self {
        choose(Atom::Min, self, other.into(), |kept, dropped| kept.is_at_most(dropped))
    }

    /// The larger of two expressions.
    #[must_use]
    pub fn max(self, other: impl Into<Self>) -> Self {
        choose(Atom::Max, self, other.into(), |kept, dropped| dropped.is_at_most(kept))
    }

    /// What two sizes broadcast to. That they can is a separate constraint.
    #[must_use]
    pub fn bcast(self, other: Self) -> Self {
        fn cannot_be_one(dim: Dim) -> bool {
            dim == Dim::ZERO || Dim::constant(2).is_at_most(dim) || (dim - 1).skips_zero()
        }
        choose(Atom::Bcast, self, other, |kept, dropped| {
            let prefers_dropped = dropped.as_constant().is_some() && kept.as_constant().is_none();
            dropped == Self::ONE || (cannot_be_one(kept) && !prefers_dropped) || kept.provably_equals(dropped)
        })
    }

    /// The expression, brought within `low..=high`, where `low <= high`.
    #[must_use]
    pub fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    /// 1 where the expression is negative and 0 elsewhere.
    pub(crate) fn negative_flag(self) -> Self {
        if self.is_non_negative() {
            Self::ZERO
        } else if self.is_at_most(Self::constant(-1)) {
            Self::ONE
        } else {
            (-self).clamp(0, 1)
        }
    }
}

fn choose(join: fn(Dim, Dim) -> Atom, a: Dim, b: Dim, beats: fn(Dim, Dim) -> bool) -> Dim {
    if !a.is_valid() || !b.is_valid() {
        return Dim::INVALID;
    }
    if a == b {
        return a;
    }
    if a.as_constant().is_some() && b.as_constant().is_some() {
        return if beats(a, b) { a } else { b };
    }
    memoized_atom(join(a, b), || {
        let (mut kept, mut others) = (Members::new(), Members::new());
        flatten(join, a, &mut kept);
        flatten(join, b, &mut others);
        // Each chain is as short as it can be already. Of two equal members, the shorter stays.
        let is_first = |x: Dim, y: Dim| x.weight().cmp(&y.weight()).then_with(|| x.written_order(y)).is_le();
        let ousts = |x: Dim, y: Dim| x == y || (beats(x, y) && (is_first(x, y) || !beats(y, x)));
        others.retain(|other| !kept.iter().any(|&member| ousts(member, *other)));
        kept.retain(|member| !others.iter().any(|&other| ousts(other, *member)));
        kept.extend(others);
        kept.sort_by(|x, y| x.written_order(*y));
        // Text is read a link at a time, so each link must be as short as reading would make it.
        let (mut members, mut chain) = (kept.into_iter(), None);
        while let Some(member) = members.next() {
            let joined = chain.map_or(member, |chain| join(chain, member).into());
            let shortened = without_empty_case(joined).with_long_atoms_named();
            if shortened != joined {
                return members.fold(shortened, |chain, member| choose(join, chain, member, beats));
            }
            chain = Some(joined);
        }
        chain.unwrap_or(a)
    })
}

/// `min(S, 1)` tells an empty dim from the others. It can go where the form for the others is right for 0 too,
/// as in `max(S + min(S, 1) - 1, 0)`, which is `S`.
fn without_empty_case(dim: Dim) -> Dim {
    let mut flagged = None;
    dim.mentions(&mut |atom| {
        if let Atom::Min(a, b) = atom {
            flagged = [(a, b), (b, a)].into_iter().find_map(|(size, one)| size.as_symbol().filter(|_| one == Dim::ONE));
        }
        flagged.is_some()
    });
    // A loop variable's extent would not follow the substitution. Each further symbol triples the work, and a name hides
    // any amount of it.
    let is_simple =
        || dim.symbols().len() <= 3 && !dim.mentions(&mut |atom| matches!(atom, Atom::Index(..) | Atom::Named(_)));
    let Some(symbol) = flagged.map(Atom::Symbol).filter(|_| is_simple()) else { return dim };
    let at = |dim: Dim, value: Dim| dim.substitute(&mut |atom| (atom == symbol).then_some(value));
    let (others, empty) = (at(at(dim, Dim::from(symbol) + 1), Dim::from(symbol) - 1), at(dim, Dim::ZERO));
    let agrees = others.is_valid() && empty.is_valid() && at(others, Dim::ZERO) == empty;
    if agrees && others.weight() < dim.weight() { others } else { dim }
}

fn flatten(join: fn(Dim, Dim) -> Atom, dim: Dim, members: &mut Members) {
    match dim.as_atom().and_then(|atom| atom.operands().filter(|&(a, b)| join(a, b) == atom)) {
        Some((a, b)) => {
            flatten(join, a, members);
            flatten(join, b, members);
        }
        None => members.push(dim),
    }
}
