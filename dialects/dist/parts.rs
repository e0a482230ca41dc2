//! The factors of one dim and the mesh axes that cut them.

use smallvec::{SmallVec, smallvec};

use super::{Axis, Mesh};
use crate::shape::{Dim, Facts};

pub type Axes = SmallVec<[Axis; 2]>;

/// One factor of a dim. It is cut into blocks by its first axis, each block by the next, and so on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    pub size: Dim,
    pub axes: Axes,
}

/// The factors of a dim, major first. In canonical form, a dim that is not split has none.
pub type Parts = SmallVec<[Part; 1]>;

impl Part {
    pub fn whole(size: Dim) -> Self {
        Self { size, axes: Axes::new() }
    }

    /// Where a rank's block starts and how long it is, as expressions of its coordinates.
    pub fn block(&self, mesh: Mesh, facts: &Facts) -> (Dim, Dim) {
        self.axes.iter().fold((Dim::ZERO, self.size), |(start, size), &axis| {
            let ranks = Dim::from(mesh.size(axis));
            let even = facts.divides(ranks, size);
            let full = if even { size.floor_div(ranks) } else { size.ceil_div(ranks) };
            let before = if ranks == Dim::ONE { Dim::ZERO } else { full * mesh.coord(axis) };
            (start + before, if even { full } else { (size - before).clamp(0, full) })
        })
    }

    /// The length of a block that is not short.
    pub fn full_block(&self, mesh: Mesh) -> Dim {
        self.size.ceil_div(mesh.group_size(&self.axes))
    }

    /// The same blocks as two factors, the major one of size `outer`.
    fn cut(&self, outer: Dim, mesh: Mesh, facts: &Facts) -> Option<(Self, Self)> {
        let inner = self.size.exact_div(outer)?;
        let (mut left, mut taken) = (outer, 0);
        while taken < self.axes.len() && left != Dim::ONE {
            let ranks = Dim::from(mesh.size(self.axes[taken]));
            left = facts.divides(ranks, left).then(|| left.floor_div(ranks))?;
            taken += 1;
        }
        let (major, minor) = self.axes.split_at(taken);
        Some((Self { size: outer, axes: major.into() }, Self { size: inner, axes: minor.into() }))
    }
}

/// The fewest factors that give every rank the same elements.
pub fn canonical(mesh: Mesh, parts: impl IntoIterator<Item = Part>) -> Parts {
    let mut merged = Parts::new();
    for part in parts.into_iter().filter(|part| part.size != Dim::ONE || !part.axes.is_empty()) {
        let joins = |last: &&mut Part| {
            let block = last.size.exact_div(mesh.group_size(&last.axes).into());
            block.is_some_and(|block| part.axes.is_empty() || block == Dim::ONE)
        };
        match merged.last_mut().filter(joins) {
            Some(last) => {
                last.size = last.size * part.size;
                last.axes.extend(part.axes);
            }
            None => merged.push(part),
        }
    }
    if merged.iter().all(|part| part.axes.is_empty()) { Parts::new() } else { merged }
}

/// The parts of a dim, with one that is whole in place of none.
pub fn spelled_out(parts: &[Part], size: Dim) -> Parts {
    if parts.is_empty() { smallvec![Part::whole(size)] } else { parts.into() }
}

/// Deals a dim's parts out to factors of the given sizes; None if its blocks are not blocks of those factors.
pub fn deal(parts: &[Part], sizes: &[Dim], mesh: Mesh, facts: &Facts) -> Option<Vec<Parts>> {
    if parts.is_empty() {
        return Some(vec![Parts::new(); sizes.len()]);
    }
    let mut pending: Vec<Part> = parts.iter().rev().cloned().collect();
    let mut dealt = Vec::with_capacity(sizes.len());
    for &size in sizes.split_last()?.1 {
        let (mut missing, mut taken) = (size, Parts::new());
        while missing != Dim::ONE {
            let mut part = pending.pop()?;
            if missing.exact_div(part.size).is_none() {
                let (major, minor) = part.cut(missing, mesh, facts)?;
                pending.push(minor);
                part = major;
            }
            missing = missing.exact_div(part.size)?;
            taken.push(part);
        }
        dealt.push(canonical(mesh, taken));
    }
    dealt.push(canonical(mesh, pending.into_iter().rev()));
    Some(dealt)
}

/// Two layouts of a dim of `size` over the same factors, if there are such.
pub fn aligned(a: &[Part], b: &[Part], size: Dim, mesh: Mesh, facts: &Facts) -> Option<Vec<(Part, Part)>> {
    // A lone factor is written as its dim is, which facts may have shortened: `T` for `2*(T // 2)`.
    let size =
        [a, b].iter().find(|parts| parts.len() > 1).map_or(size, |parts| parts.iter().map(|part| part.size).product());
    let stack = |parts: &[Part]| match parts {
        [] | [_] => vec![Part { size, axes: parts.first().map(|only| only.axes.clone()).unwrap_or_default() }],
        _ => parts.iter().rev().cloned().collect(),
    };
    let (mut a, mut b, mut pairs) = (stack(a), stack(b), Vec::new());
    while !a.is_empty() || !b.is_empty() {
        // Beside a factor of 0, one side can end while the other goes on.
        if (a.is_empty() || b.is_empty()) && a.iter().chain(&b).any(|part| part.size != Dim::ONE) {
            return None;
        }
        let [mut x, mut y] = [&mut a, &mut b].map(|side| side.pop().unwrap_or(Part::whole(Dim::ONE)));
        if x.size != y.size {
            x.size = spelled_by(&y, &b, &a).unwrap_or(x.size);
            y.size = spelled_by(&x, &a, &b).unwrap_or(y.size);
        }
        if x.size != y.size {
            let x_is_longer = x.size.exact_div(y.size).is_some();
            let (longer, outer, rest) = if x_is_longer { (&mut x, y.size, &mut a) } else { (&mut y, x.size, &mut b) };
            let (major, minor) = longer.cut(outer, mesh, facts)?;
            *longer = major;
            rest.push(minor);
        }
        // Axes that go on cutting a single element may be a factor of their own on one side only.
        let is_unit_next = |side: &[Part]| side.last().is_some_and(|next| next.size == Dim::ONE);
        if is_unit_next(&a) != is_unit_next(&b) && x.size != Dim::ONE {
            let (whole, rest) = if is_unit_next(&a) { (&mut y, &mut b) } else { (&mut x, &mut a) };
            if let Some((major, minor)) = whole.cut(whole.size, mesh, facts) {
                *whole = major;
                rest.push(minor);
            }
        }
        pairs.push((x, y));
    }
    Some(pairs)
}

/// The size of one side's next factor as the other side writes it, if the factors after it end both sides. Facts may
/// have shortened it. The factors that are left come last first.
fn spelled_by(other: &Part, others_left: &[Part], own_left: &[Part]) -> Option<Dim> {
    let (last, between) = others_left.split_at_checked(own_left.len())?;
    let end_alike = last.iter().zip(own_left).all(|(theirs, own)| theirs.size == own.size);
    end_alike.then(|| between.iter().chain([other]).map(|part| part.size).product())
}

/// The parts with only some of their axes. Where sizes allow, those go on cutting where they did.
pub fn keeping(parts: &[Part], mesh: Mesh, keeps: impl Fn(Axis) -> bool) -> Parts {
    let mut kept = Parts::new();
    for part in parts {
        let (mut size, mut axes) = (part.size, &part.axes[..]);
        let only_kept = |axes: &[Axis]| axes.iter().copied().filter(|&axis| keeps(axis)).collect();
        while let [first, _, ..] = *axes
            && let Some(block) = size.exact_div(mesh.size(first).into())
        {
            kept.push(Part { size: mesh.size(first).into(), axes: only_kept(&[first]) });
            (size, axes) = (block, &axes[1..]);
        }
        kept.push(Part { size, axes: only_kept(axes) });
    }
    canonical(mesh, kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mesh() -> Mesh {
        Mesh::new("world", &[("dp", 2), ("tp", 4)], 0).unwrap()
    }

    fn part(size: impl Into<Dim>, axes: &[Axis]) -> Part {
        Part { size: size.into(), axes: axes.into() }
    }

    #[test]
    fn factors_merge_only_where_the_blocks_are_the_same() {
        let s = Dim::symbol("S");
        assert_eq!(canonical(mesh(), [part(8, &[1]), part(s, &[])])[..], [part(s * 8, &[1])]);
        assert_eq!(canonical(mesh(), [part(2, &[0]), part(s, &[1])])[..], [part(s * 2, &[0, 1])]);
        assert_eq!(canonical(mesh(), [part(s, &[0]), part(8, &[])]).len(), 2);
        assert_eq!(canonical(mesh(), [part(3, &[]), part(8, &[1])]).len(), 2);
        assert!(canonical(mesh(), [part(3, &[]), part(s, &[])]).is_empty());
    }

    #[test]
    fn axes_are_dealt_to_the_factors_that_they_divide() {
        let dealt = |sizes: [i64; 2]| deal(&[part(24, &[0, 1])], &sizes.map(Dim::from), mesh(), &Facts::default());
        assert_eq!(dealt([2, 12]), Some(vec![smallvec![part(2, &[0])], smallvec![part(12, &[1])]]));
        assert_eq!(dealt([8, 3]), Some(vec![smallvec![part(8, &[0, 1])], smallvec![]]));
        assert_eq!(dealt([3, 8]), None);
    }

    #[test]
    fn a_minor_axis_keeps_its_place_when_the_major_one_goes() {
        assert_eq!(keeping(&[part(24, &[0, 1])], mesh(), |axis| axis == 1)[..], [part(2, &[]), part(12, &[1])]);
    }
}
