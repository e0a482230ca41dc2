//! Which elements each rank holds at given sizes, and which of them another rank wants.

use std::ops::Range;

use smallvec::SmallVec;

use super::cuts::{Cut, count_below, run_count, runs};
use super::parts::spelled_out;
use super::{Axes, Halo, Mesh, Shift, Source, Transfer, combine_into};
use crate::Result;
use crate::interp::{Sizes, Tensor};
use crate::ir::{Reducer, Type};
use crate::shape::Bindings;

/// A stretch of one dim that goes from a sender's block to a receiver's, by its local positions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    pub sent: usize,
    pub received: usize,
    pub length: usize,
}

/// Picks a segment's position in the sender's block, or in the receiver's.
pub(super) type Side = fn(&Segment) -> usize;

impl Segment {
    pub fn sent(&self) -> usize {
        self.sent
    }

    pub fn received(&self) -> usize {
        self.received
    }
}

/// A layout at known sizes.
pub(super) struct Blocks {
    pub mesh: Mesh,
    pub dims: Vec<Vec<(i64, Axes)>>,
}

impl Blocks {
    pub fn new(ty: &Type, bindings: &Bindings) -> Result<Self> {
        let layout = ty.layout();
        let dims = layout.dims.iter().zip(&ty.shape).map(|(dim, &size)| {
            let parts = spelled_out(dim.parts(), size).into_iter();
            parts.map(|part| Ok((bindings.size(part.size)? as i64, part.axes))).collect()
        });
        Ok(Self { mesh: layout.mesh, dims: dims.collect::<Result<_>>()? })
    }

    fn block(&self, (size, axes): &(i64, Axes), rank: usize) -> Range<i64> {
        axes.iter().fold(0..*size, |range, &axis| {
            let ranks = self.mesh.size(axis);
            let full = (range.end - range.start + ranks - 1) / ranks;
            let start = range.start + full * self.mesh.position(rank, axis) as i64;
            start.min(range.end)..(start + full).min(range.end)
        })
    }

    /// The block that has a position of a dim with one factor.
    fn block_around(&self, dim: usize, position: i64) -> Range<i64> {
        let (size, axes) = &self.dims[dim][0];
        axes.iter().fold(0..*size, |range, &axis| {
            let ranks = self.mesh.size(axis);
            let full = (range.end - range.start + ranks - 1) / ranks;
            let start = position - (position - range.start) % full;
            start..(start + full).min(range.end)
        })
    }

    pub fn size(&self, dim: usize) -> i64 {
        self.dims[dim].iter().map(|part| part.0).product()
    }

    pub fn length(&self, dim: usize, rank: usize) -> i64 {
        self.dims[dim].iter().map(|part| self.block(part, rank)).map(|range| range.end - range.start).product()
    }

    pub fn shape(&self, rank: usize) -> Sizes {
        (0..self.dims.len()).map(|dim| self.length(dim, rank) as usize).collect()
    }

    /// How many positions of a dim a rank holds under both of two layouts.
    pub fn held_in_common(&self, other: &Self, dim: usize, rank: usize) -> i64 {
        let [own, others] = [self, other].map(|side| side.cuts(dim, rank));
        let alike = own.iter().zip(&others).take_while(|(a, b)| a.size == b.size).count();
        let shared = own.iter().zip(&others).take(alike);
        let outer: i64 =
            shared.map(|(a, b)| (a.block.end.min(b.block.end) - a.block.start.max(b.block.start)).max(0)).product();
        let mut sides = [&own[alike..], &others[alike..]];
        sides.sort_by_key(|cuts| run_count(cuts));
        let within = |run: Range<i64>| count_below(sides[1], run.end) - count_below(sides[1], run.start);
        if outer == 0 { 0 } else { outer * runs(sides[0]).into_iter().map(within).sum::<i64>() }
    }

    fn cuts(&self, dim: usize, rank: usize) -> SmallVec<[Cut; 4]> {
        self.dims[dim].iter().map(|part| Cut { size: part.0, block: self.block(part, rank) }).collect()
    }

    /// The global positions that a rank holds along a dim, in rising order.
    pub fn held(&self, dim: usize, rank: usize) -> Vec<Range<i64>> {
        runs(&self.cuts(dim, rank))
    }
}

/// A [`Shift`] at known sizes.
#[derive(Clone)]
struct KnownShift {
    offset: i64,
    step: i64,
    /// The positions that the source gives.
    given: Range<i64>,
    wraps: bool,
}

/// The way of one source's elements into a transfer's result, at known sizes.
pub(super) struct Passage {
    pub from: Blocks,
    pub to: Blocks,
    shifts: Vec<Option<KnownShift>>,
    /// For each dim, the stride and the extent of a halo.
    halos: Vec<Option<(i64, i64)>>,
    /// Whether the elements go the opposite way, out of the halos of `to` and into `from`.
    pub is_reversed: bool,
}

impl Passage {
    pub fn new(transfer: &Transfer, source: &Source, bindings: &Bindings) -> Result<Self> {
        if transfer.adds {
            let fetch = transfer.reversed();
            return Ok(Self { is_reversed: true, ..Self::new(&fetch, &fetch.sources[0], bindings)? });
        }
        let value = |dim| bindings.evaluate(dim);
        let shift = |shift: &Shift| {
            let given = value(shift.low)?..value(shift.high)?;
            Ok(KnownShift { offset: value(shift.offset)?, step: value(shift.step)?, given, wraps: shift.wraps })
        };
        let halo = |halo: &Halo| Ok((value(halo.stride)?, value(halo.extent)?));
        let dims = || 0..transfer.to.rank();
        Ok(Self {
            from: Blocks::new(&source.ty, bindings)?,
            to: Blocks::new(&transfer.to, bindings)?,
            shifts: dims().map(|dim| source.shift(dim).map(shift).transpose()).collect::<Result<_>>()?,
            halos: dims().map(|dim| transfer.halo(dim).map(halo).transpose()).collect::<Result<_>>()?,
            is_reversed: false,
        })
    }

    /// The shape of the block that a rank starts with.
    pub fn sent_shape(&self, rank: usize) -> Sizes {
        if !self.is_reversed {
            return self.from.shape(rank);
        }
        let covered = |(count, halo): (usize, &Option<(i64, i64)>)| {
            halo.map_or(count, |(stride, extent)| ((count as i64 - 1) * stride + extent).max(0) as usize)
        };
        self.to.shape(rank).into_iter().zip(&self.halos).map(covered).collect()
    }

    /// Summed over all ranks along a dim, how many of the positions that `holder` has there lie in their halos.
    pub fn lent(&self, dim: usize, holder: usize) -> i64 {
        let Some((stride, extent)) = self.halos[dim] else { return self.from.length(dim, holder) };
        let offset = self.shifts[dim].as_ref().map_or(0, |shift| shift.offset);
        let mut total = 0;
        for held in self.from.held(dim, holder) {
            let (start, end) = (held.start - offset, held.end - offset);
            let mut window = ((start - extent).div_euclid(stride.max(1))).max(0);
            while window < self.to.size(dim) {
                let block = self.to.block_around(dim, window);
                if block.start * stride >= end {
                    break;
                }
                total += (end.min((block.end - 1) * stride + extent) - start.max(block.start * stride)).max(0);
                window = block.end;
            }
        }
        total
    }

    /// Whether every rank already holds, along this dim, just what it wants.
    pub fn stays(&self, dim: usize) -> bool {
        self.from.mesh == self.to.mesh && self.from.dims[dim] == self.to.dims[dim] && self.keeps_positions(dim)
    }

    pub fn keeps_positions(&self, dim: usize) -> bool {
        self.shifts[dim].is_none() && self.halos[dim].is_none()
    }

    /// Whether listing the runs of a dim would take too long for an estimate.
    pub fn is_intricate(&self, dim: usize) -> bool {
        const RUNS: i64 = 1 << 18;
        let runs = |blocks: &Blocks| blocks.dims[dim].iter().rev().skip(1).map(|part| part.0).product::<i64>();
        let (stride, extent) = self.halos[dim].unwrap_or((1, 0));
        let reach = self.to.size(dim).saturating_mul(stride).saturating_add(extent);
        let turns = reach / self.from.size(dim).max(1);
        let is_long = |shift: &KnownShift| (shift.step != 1 && reach > RUNS) || (shift.wraps && turns > RUNS);
        runs(&self.from) > RUNS || runs(&self.to) > RUNS || self.shifts[dim].as_ref().is_some_and(is_long)
    }

    /// The source's positions that a receiver wants, each run with its local position in the result.
    pub fn wanted(&self, dim: usize, receiver: usize) -> Vec<(i64, Range<i64>)> {
        let size = self.from.size(dim);
        let in_place = KnownShift { offset: 0, step: 1, given: 0..size, wraps: false };
        let KnownShift { offset, step, given, wraps } = self.shifts[dim].clone().unwrap_or(in_place);
        let (mut wanted, mut local) = (Vec::new(), 0);
        for mut run in self.to.held(dim, receiver) {
            if let Some((stride, extent)) = self.halos[dim] {
                run = run.start * stride..(run.end - 1) * stride + extent;
            }
            while !run.is_empty() && size > 0 {
                let (mut start, mut length) =
                    (offset + step * run.start, if step == 1 { run.end - run.start } else { 1 });
                if wraps {
                    start = start.rem_euclid(size);
                    length = length.min(size - start);
                }
                let present = start.max(given.start).max(0)..(start + length).min(given.end).min(size);
                if !present.is_empty() {
                    wanted.push((local + present.start - start, present));
                }
                (run.start, local) = (run.start + length, local + length);
            }
        }
        wanted
    }

    /// What goes from one rank to another along a dim.
    pub fn segments(&self, dim: usize, sender: usize, receiver: usize) -> Vec<Segment> {
        let held = self.from.held(dim, sender);
        // The runs of one block are equally long.
        let run_length = held.first().map_or(0, |run| run.end - run.start);
        let mut segments = Vec::new();
        for (local, wanted) in self.wanted(dim, receiver) {
            let first = held.partition_point(|run| run.end <= wanted.start);
            for (at, run) in held.iter().enumerate().skip(first).take_while(|(_, run)| run.start < wanted.end) {
                let (start, end) = (run.start.max(wanted.start), run.end.min(wanted.end));
                segments.push(Segment {
                    sent: (at as i64 * run_length + start - run.start) as usize,
                    received: (local + start - wanted.start) as usize,
                    length: (end - start) as usize,
                });
            }
        }
        segments
    }

    /// The box that goes from one rank to another, unless it is empty.
    pub fn piece(&self, sender: usize, receiver: usize) -> Option<Piece> {
        if !self.is_reversed {
            return self.fetched(sender, receiver);
        }
        let mut piece = self.fetched(receiver, sender)?;
        piece.0.iter_mut().flatten().for_each(|segment| std::mem::swap(&mut segment.sent, &mut segment.received));
        Some(piece)
    }

    fn fetched(&self, sender: usize, receiver: usize) -> Option<Piece> {
        // The other dims of an empty block may have more runs than memory holds.
        if self.from.shape(sender).contains(&0) {
            return None;
        }
        let dims =
            (0..self.to.dims.len()).map(|dim| Some(self.segments(dim, sender, receiver)).filter(|s| !s.is_empty()));
        dims.collect::<Option<_>>().map(Piece)
    }
}

/// The elements that one rank sends another: some segments of each dim.
pub(super) struct Piece(Vec<Vec<Segment>>);

impl Piece {
    pub fn count(&self) -> usize {
        self.0.iter().map(|dim| dim.iter().map(|segment| segment.length).sum::<usize>()).product()
    }

    /// The elements that the piece takes in an array, at the positions that `side` picks, if they are consecutive.
    pub fn stretch(&self, shape: &[usize], side: Side) -> Option<Range<usize>> {
        let (mut start, mut count) = (0, 1);
        for (segments, &size) in self.0.iter().zip(shape) {
            let [only] = &segments[..] else { return None };
            if count > 1 && only.length < size {
                return None;
            }
            (start, count) = (start * size + side(only), count * only.length);
        }
        Some(start..start + count)
    }

    /// How many dims there are up to the last one that the piece does not take whole in an array.
    fn depth(&self, shape: &[usize]) -> usize {
        let is_whole = |dim: usize| matches!(self.0[dim][..], [only] if only.length == shape[dim]);
        (0..shape.len()).rfind(|&dim| !is_whole(dim)).map_or(0, |dim| dim + 1)
    }

    /// Calls `visit` on each stretch of bytes that the piece takes in an array, at the positions that `side` picks.
    pub fn spans(&self, shape: &[usize], bytes: usize, side: Side, visit: &mut dyn FnMut(Range<usize>)) {
        let depth = self.depth(shape);
        let unit = shape[depth..].iter().product::<usize>() * bytes;
        descend(&self.0[..depth], [(shape, side)], [0], &mut |[start], length| {
            visit(start * unit..(start + length) * unit);
        });
    }

    /// The piece's bytes, out of the sender's array.
    pub fn pack(&self, data: &[u8], shape: &[usize], bytes: usize) -> Vec<u8> {
        let mut packed = Vec::with_capacity(self.count() * bytes);
        self.spans(shape, bytes, Segment::sent, &mut |span| packed.extend_from_slice(&data[span]));
        packed
    }

    /// Takes the piece straight from the sender's array into the receiver's, where they are the same rank.
    pub fn copy(&self, block: &Tensor, data: &mut [u8], shape: &[usize]) {
        let depth = self.depth(block.shape()).max(self.depth(shape));
        let (source, unit) = (block.bytes(), shape[depth..].iter().product::<usize>() * block.element().bytes());
        let arrays: [(_, Side); 2] = [(block.shape(), Segment::sent), (shape, Segment::received)];
        descend(&self.0[..depth], arrays, [0, 0], &mut |[from, to], length| {
            data[to * unit..][..length * unit].copy_from_slice(&source[from * unit..][..length * unit]);
        });
    }

    /// Adds the piece's elements to those of the receiver's array.
    pub fn add(&self, packed: &Tensor, data: &mut [u8], shape: &[usize]) {
        let (element, mut rest) = (packed.element(), packed.bytes());
        self.spans(shape, element.bytes(), Segment::received, &mut |span| {
            let (earlier, (added, later)) = (data[span.clone()].to_vec(), rest.split_at(span.len()));
            combine_into(Reducer::Sum, element, &[&earlier, added], &mut data[span]);
            rest = later;
        });
    }

    /// Puts the piece's bytes into the receiver's array.
    pub fn unpack(&self, mut packed: &[u8], data: &mut [u8], shape: &[usize], bytes: usize) {
        self.spans(shape, bytes, Segment::received, &mut |span| {
            let (head, rest) = packed.split_at(span.len());
            data[span].copy_from_slice(head);
            packed = rest;
        });
    }
}

/// Calls `visit` on each run of the innermost of `dims`, with its row-major start in each array, and its length.
/// `outer` is the row-major position in each array along the dims before these.
fn descend<const N: usize>(
    dims: &[Vec<Segment>],
    arrays: [(&[usize], Side); N],
    outer: [usize; N],
    visit: &mut impl FnMut([usize; N], usize),
) {
    let Some((segments, inner_dims)) = dims.split_first() else { return visit(outer, 1) };
    let inner_arrays = arrays.map(|(shape, side)| (&shape[1..], side));
    for segment in segments {
        let mut starts = outer;
        for (start, (shape, side)) in starts.iter_mut().zip(arrays) {
            *start = *start * shape[0] + side(segment);
        }
        if inner_dims.is_empty() {
            visit(starts, segment.length);
            continue;
        }
        for step in 0..segment.length {
            descend(inner_dims, inner_arrays, starts.map(|start| start + step), visit);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_positions_are_counted_as_if_listed() {
        let mesh = Mesh::new("world", &[("a", 2), ("b", 5)], 0).unwrap();
        let cuts: [&[(i64, &[usize])]; 5] = [
            &[(84, &[1, 0])],
            &[(7, &[0]), (12, &[1])],
            &[(7, &[]), (12, &[0])],
            &[(4, &[1]), (3, &[0]), (7, &[])],
            &[(6, &[]), (14, &[0, 1])],
        ];
        let all = cuts.map(|parts| Blocks { mesh, dims: vec![parts.iter().map(|it| (it.0, it.1.into())).collect()] });
        for (a, b, rank) in (0..250).map(|code| (&all[code % 5], &all[code / 5 % 5], code / 25)) {
            let in_both = |position: &i64| b.held(0, rank).iter().any(|run| run.contains(position));
            assert_eq!(
                a.held_in_common(b, 0, rank),
                a.held(0, rank).into_iter().flatten().filter(in_both).count() as i64
            );
        }
    }
}
