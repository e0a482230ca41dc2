//! How many bytes the busiest rank receives in a collective.

use super::blocks::Passage;
use super::parts::spelled_out;
use super::{Axis, Collective, Mesh, Source, Transfer};
use crate::ir::Type;
use crate::shape::{Atom, Bindings, Dim, Facts};

/// The size at which a symbol counts when costs are compared.
pub const NOMINAL_SIZE: i64 = 128;

/// A size or a cost with every symbol at [`NOMINAL_SIZE`], on the first rank.
pub fn nominal(dim: Dim) -> i64 {
    let value = dim.evaluate(&mut |atom| Some(if matches!(atom, Atom::Symbol(_)) { NOMINAL_SIZE } else { 0 }));
    value.map_or(i64::MAX, |value| value.max(0))
}

impl Collective {
    /// What the busiest rank receives. Blocks count at full size.
    pub fn bytes(self, transfers: &[Transfer]) -> Dim {
        let first = &transfers[0];
        let (from, ranks) = (&first.sources[0].ty, first.mesh().group_size(&first.axes()));
        match self {
            Self::LocalSlice => Dim::ZERO,
            Self::AllGather => from.block_bytes() * (ranks - 1),
            Self::ReduceScatter => first.to.block_bytes() * (ranks - 1),
            Self::AllToAll => {
                let blocks = [first.to.block_bytes(), from.block_bytes()];
                (blocks[usize::from(nominal(blocks[1]) >= nominal(blocks[0]))] * (ranks - 1)).ceil_div(ranks)
            }
            Self::AllReduce => {
                (transfers.iter().map(|each| each.to.block_bytes()).sum::<Dim>() * (2 * (ranks - 1))).ceil_div(ranks)
            }
            Self::Permute if first.changes_ranks() => first.to.block_bytes(),
            Self::Permute => {
                let (rank, count) = first.busiest();
                let count = if first.symbols().symbols().is_empty() { count.into() } else { first.count_formula(rank) };
                count * first.to.element.bytes()
            }
        }
    }

    /// [`Self::bytes`] at nominal sizes.
    pub fn nominal_bytes(self, transfer: &Transfer) -> i64 {
        match self {
            Self::Permute if !transfer.changes_ranks() => {
                transfer.busiest().1.saturating_mul(transfer.to.element.bytes() as i64)
            }
            _ => nominal(self.bytes(std::slice::from_ref(transfer))),
        }
    }
}

impl Transfer {
    /// Every symbol that the transfer mentions, at its nominal size.
    fn symbols(&self) -> Bindings {
        let mut bindings = Bindings::default();
        self.attrs()
            .for_each_dim(|dim| dim.symbols().into_iter().for_each(|symbol| bindings.set_symbol(symbol, NOMINAL_SIZE)));
        bindings
    }

    /// The rank that receives the most at nominal sizes, and its number of elements.
    fn busiest(&self) -> (usize, i64) {
        let bindings = self.symbols();
        let passages = self.sources.iter().map(|source| Passage::new(self, source, &bindings).ok());
        let Some(passages) = passages.collect::<Option<Vec<_>>>() else {
            return (0, nominal(self.to.block_bytes()) / self.to.element.bytes() as i64);
        };
        let mut ranks = Vec::new();
        for passage in &passages {
            for blocks in [&passage.from, &passage.to] {
                let moving = (0..self.to.rank()).filter(|&dim| !passage.stays(dim));
                let axes = moving.flat_map(|dim| [&passage.from, &passage.to].map(|side| (side, dim)));
                let axes = axes.filter(|(side, _)| side.mesh == blocks.mesh).flat_map(|(side, dim)| &side.dims[dim]);
                ranks.extend(samples(blocks.mesh, &axes.flat_map(|part| part.1.iter().copied()).collect::<Vec<_>>()));
            }
        }
        ranks.sort_unstable();
        ranks.dedup();
        let received = |rank: usize| passages.iter().map(|passage| passage.received(rank)).fold(0, i64::saturating_add);
        ranks.into_iter().rev().map(|rank| (rank, received(rank))).max_by_key(|&(_, count)| count).unwrap_or((0, 0))
    }

    /// What one rank receives, as an expression. It is an upper bound where a dim has several factors or a step.
    fn count_formula(&self, rank: usize) -> Dim {
        if self.adds {
            // Between full blocks, as much goes back as would have come.
            let fetch = self.reversed();
            return fetch.count_formula(fetch.busiest().0);
        }
        let count = |source: &Source| {
            let dims = (0..self.to.rank()).map(|dim| self.overlap_formula(source, dim, rank));
            let (wanted, held) = dims.fold((Dim::ONE, Dim::ONE), |all, dim| (all.0 * dim.0, all.1 * dim.1));
            wanted - held
        };
        let exact: Dim = self.sources.iter().map(count).sum();
        if exact.is_valid() { exact } else { self.to.layout().full_block_shape(&self.to.shape).iter().product() }
    }

    /// How many positions of a dim a rank wants from a source, and how many of those it holds.
    fn overlap_formula(&self, source: &Source, dim: usize, rank: usize) -> (Dim, Dim) {
        let (from, to, shift) = (source.ty.layout(), self.to.layout(), source.shift(dim));
        let full = to.full_block_shape(&self.to.shape)[dim];
        if shift.is_none() && from.mesh == to.mesh && from.dims[dim] == to.dims[dim] {
            return (full, full);
        }
        let (Some(held), Some(mut wanted)) = (span(&source.ty, dim, rank), span(&self.to, dim, rank)) else {
            return (full, Dim::ZERO);
        };
        if let Some(halo) = self.halo(dim) {
            wanted = (wanted.0 * halo.stride, (wanted.1 - 1) * halo.stride + halo.extent);
        }
        if let Some(shift) = shift {
            if shift.step != Dim::ONE {
                return (full, Dim::ZERO);
            }
            wanted = (wanted.0 + shift.offset, wanted.1 + shift.offset);
            if !shift.wraps {
                wanted = (wanted.0.max(shift.low), wanted.1.min(shift.high));
            }
        }
        let turns = if shift.is_some_and(|shift| shift.wraps) { -1..2 } else { 0..1 };
        let common = |by: Dim| (wanted.1.min(held.1 + by) - wanted.0.max(held.0 + by)).max(0);
        ((wanted.1 - wanted.0).max(0), turns.map(|turn| common(source.ty.shape[dim] * turn)).sum())
    }
}

/// The start and the end, exclusive, of a rank's block along a dim that has one factor.
fn span(ty: &Type, dim: usize, rank: usize) -> Option<(Dim, Dim)> {
    let mesh = ty.layout().mesh;
    let [part] = &spelled_out(ty.layout().dims[dim].parts(), ty.shape[dim])[..] else { return None };
    let mut coords = Bindings::default();
    mesh.bind_coords(rank, &mut coords);
    let at_rank = |dim: Dim| {
        dim.substitute(&mut |atom| {
            if let Atom::Coord(name, _) = atom { coords.coord(name).map(Dim::from) } else { None }
        })
    };
    let (start, length) = part.block(mesh, &Facts::default());
    Some((at_rank(start), at_rank(start + length)))
}

impl Passage {
    /// How many elements a rank wants and does not hold.
    fn received(&self, rank: usize) -> i64 {
        let (mut wanted, mut held) = (1i64, 1i64);
        for dim in 0..self.to.dims.len() {
            let length = self.to.length(dim, rank);
            let counts = match (self.stays(dim), self.is_intricate(dim)) {
                (true, _) => (length, length),
                (false, true) => (length, 0),
                (false, false) if self.is_reversed => {
                    (self.lent(dim, rank), self.segments(dim, rank, rank).iter().map(|own| own.length as i64).sum())
                }
                (false, false) if self.keeps_positions(dim) => (length, self.from.held_in_common(&self.to, dim, rank)),
                (false, false) => (
                    self.wanted(dim, rank).iter().map(|(_, run)| run.end - run.start).sum(),
                    self.segments(dim, rank, rank).iter().map(|segment| segment.length as i64).sum(),
                ),
            };
            (wanted, held) = (wanted.saturating_mul(counts.0), held.saturating_mul(counts.1));
        }
        wanted - held
    }
}

/// The ranks along some axes. Of a large group, only those near its corners, so that its size costs no time.
fn samples(mesh: Mesh, axes: &[Axis]) -> Vec<usize> {
    const ALL_UP_TO: i64 = 16;
    let axes: Vec<Axis> = (0..mesh.axes().len()).filter(|axis| axes.contains(axis)).collect();
    if mesh.group_size(&axes) <= ALL_UP_TO {
        return mesh.group(mesh.first_rank(), &axes);
    }
    let indices = axes.iter().fold(vec![0], |ranks, &axis| {
        let last = mesh.size(axis) as usize - 1;
        let positions =
            if axes.len() <= 2 { vec![0, 1.min(last), last.saturating_sub(1), last] } else { vec![0, last] };
        ranks.iter().flat_map(|rank| positions.iter().map(move |at| rank + at * mesh.stride(axis))).collect()
    });
    indices.into_iter().map(|index| mesh.rank_at(index)).collect()
}
