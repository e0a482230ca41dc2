//! The axes of a nest as loops, and how the nest's data lie along them. Each target orders these loops in its own way.

use irc_dialects::internal::*;
use irc_dialects::ir::{Expr, Value};
use irc_dialects::shape::{Atom, Dim, Shape};

use crate::fusion::index::{digits, first_step, placed_at, typical, variables};
use crate::fusion::{Group, Level, Nest, Role};
use crate::unknown;

const MOST_CUTS: usize = 4;

/// Neighbouring axes of a nest, major first, that are counted through as one.
#[derive(Clone, Debug)]
pub struct Loop {
    /// The number and the size of each.
    axes: Vec<(usize, Dim)>,
    pub size: Dim,
}

impl Loop {
    pub fn over(axis: usize, size: Dim) -> Self {
        Self { axes: vec![(axis, size)], size }
    }

    /// Sets the positions of the loop's axes.
    pub fn place(&self, positions: &mut [Dim], at: Dim) {
        let sizes: Shape = self.axes.iter().map(|&(_, size)| size).collect();
        self.axes.iter().zip(digits(at, &sizes)).for_each(|(&(axis, _), digit)| positions[axis] = digit);
    }

    pub fn minor(&self) -> usize {
        self.axes[self.axes.len() - 1].0
    }
}

pub fn sizes(loops: &[Loop]) -> Shape {
    loops.iter().map(|each| each.size).collect()
}

pub fn extent(loops: &[Loop]) -> Dim {
    sizes(loops).iter().product()
}

/// An element of memory that the nest touches.
pub struct MemoryAccess {
    pub value: Value,
    pub index: Shape,
    pub offset: Dim,
    pub is_write: bool,
    /// Whether it is made for every element of the nest, at an index that is known beforehand.
    pub is_plain: bool,
}

impl MemoryAccess {
    pub fn step(&self, along: &Loop) -> i64 {
        first_step(self.offset, along.minor())
    }

    /// Whether vectors along one loop would scatter it, while it lies in one piece along another.
    pub fn crosses(&self, along: &Loop, other: &Loop, lanes: i64) -> bool {
        let is_long = |each: &Loop| 2 * typical(each.size) >= lanes;
        self.is_plain && self.step(along) > 4 && self.step(other) == 1 && is_long(along) && is_long(other)
    }
}

pub fn accesses(group: &Group, nest: &Nest) -> Vec<MemoryAccess> {
    let access = |value, index: &Shape, is_write, is_plain| MemoryAccess {
        value,
        index: index.clone(),
        offset: group.offset(value, index),
        is_write,
        is_plain,
    };
    let reads = nest.uses.iter().filter(|each| each.sweeps != 0 && group.node(each.value).is_none());
    let reads = reads.map(|each| access(each.value, &each.read.index, false, !each.read.is_conditional));
    let writes =
        nest.roots.iter().filter(|root| matches!(root.role, Role::Store(Level::Element) | Role::Scan | Role::Scatter));
    reads.chain(writes.map(|root| access(root.value, &root.index, true, true))).collect()
}

/// Whether the nest must go through its columns one by one.
pub fn keeps_order(nest: &Nest) -> bool {
    nest.roots.iter().any(|root| matches!(root.role, Role::Scan | Role::Scatter))
}

/// The nest with each axis cut in two where an access takes it apart, as one does after a reshape that merges dims.
pub fn refined(group: &Group, nest: &Nest) -> Nest {
    let mut nest = nest.clone();
    if keeps_order(&nest) {
        return nest;
    }
    for _ in 0..MOST_CUTS {
        let mut cut = None;
        let mut divides_axis = |atom| {
            if let Atom::FloorDiv(position, minor) | Atom::Mod(position, minor) = atom
                && let Some(Atom::Index(axis, size)) = position.as_atom()
                && (axis as usize) < nest.space.sizes.len()
            {
                let is_whole = |major: &Dim| major.is_non_negative() && minor.is_non_negative();
                cut = size.exact_div(minor).filter(is_whole).map(|major| (axis as usize, major, minor));
            }
            cut.is_some()
        };
        accesses(group, &nest).iter().any(|access| access.offset.mentions(&mut divides_axis));
        let Some((axis, major, minor)) = cut else { break };
        let new = nest.space.sizes.len();
        nest.space.sizes[axis] = major;
        nest.space.sizes.push(minor);
        if nest.space.columns.contains(&axis) {
            nest.space.columns.push(new);
        }
        let mut at = variables(&nest.space.sizes);
        at[axis] = at[axis] * minor + at[new];
        let of_roots = nest.roots.iter_mut().flat_map(|root| root.index.iter_mut().chain(&mut root.at));
        let of_uses = nest.uses.iter_mut().flat_map(|each| &mut each.read.index);
        of_roots.chain(of_uses).for_each(|position| *position = placed_at(*position, &at));
    }
    nest
}

/// Loops over the axes in this order, with neighbours joined where no index tells them apart.
pub fn coalesced(group: &Group, nest: &Nest, accesses: &[MemoryAccess], axes: Vec<usize>) -> Vec<Loop> {
    let sizes = &nest.space.sizes;
    let counts = |value| group.node(value).is_some_and(|node| mentions_position(&node.description.body));
    let apart = nest
        .uses
        .iter()
        .filter(|each| each.read.is_conditional || counts(each.value))
        .flat_map(|each| &each.read.index);
    let counted = nest.roots.iter().filter(|root| counts(root.value)).flat_map(|root| &root.index);
    let results = nest
        .roots
        .iter()
        .filter(|root| matches!(root.role, Role::Store(_)))
        .map(|root| group.offset(root.value, &root.index));
    let seen: Vec<Dim> =
        accesses.iter().map(|access| access.offset).chain(results).chain(apart.chain(counted).copied()).collect();
    let runs_on = |major: usize, minor: usize| {
        let mut joined = variables(sizes);
        (joined[major], joined[minor]) = (Dim::ZERO, joined[major] * sizes[minor] + joined[minor]);
        seen.iter().all(|&dim| placed_at(dim, &joined) == dim)
    };
    let mut loops: Vec<Loop> = Vec::new();
    for axis in axes.into_iter().filter(|&axis| sizes[axis] != Dim::ONE) {
        match loops.last_mut() {
            Some(last) if runs_on(last.minor(), axis) => {
                last.axes.push((axis, sizes[axis]));
                last.size = last.size * sizes[axis];
            }
            _ => loops.push(Loop { axes: vec![(axis, sizes[axis])], size: sizes[axis] }),
        }
    }
    loops
}

fn mentions_position(expression: &Expr) -> bool {
    match expression {
        Expr::Position(_) => true,
        Expr::Operand(_) | Expr::Constant(..) | Expr::FirstPresent(_) => false,
        Expr::Unary(_, inner) | Expr::Cast(_, inner) => mentions_position(inner),
        Expr::Binary(_, parts) => parts.iter().any(mentions_position),
        Expr::Select(parts) => parts.iter().any(mentions_position),
        other => unknown(other),
    }
}
