//! Which elements each rank holds at given sizes, and which of them another rank wants.

use std::ops::Range;

use super::parts::spelled_out;
use super::{Axes, Halo, Mesh, Shift, Source, Transfer};
use crate::Result;
use crate::interp::Sizes;
use crate::ir::Type;
use crate::shape::Bindings;

/// A stretch of one dim that goes from a sender's block to a receiver's, by its local positions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    pub sent: usize,
    pub received: usize,
    pub length: usize,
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

    pub fn size(&self, dim: usize) -> i64 {
        self.dims[dim].iter().map(|part| part.0).product()
    }

    pub fn length(&self, dim: usize, rank: usize) -> i64 {
        self.dims[dim].iter().map(|part| self.block(part, rank)).map(|range| range.end - range.start).product()
    }

    pub fn shape(&self, rank: usize) -> Sizes {
        (0..self.dims.len()).map(|dim| self.length(dim, rank) as usize).collect()
    }

    /// The global positions that a rank holds along a dim, in rising order.
    pub fn held(&self, dim: usize, rank: usize) -> Vec<Range<i64>> {
        let mut runs: Vec<Range<i64>> = std::iter::once(0..1).collect();
        for part in &self.dims[dim] {
            let (size, block) = (part.0, self.block(part, rank));
            runs = if block == (0..size) {
                runs.into_iter().map(|run| run.start * size..run.end * size).collect()
            } else {
                runs.into_iter().flatten().map(|outer| outer * size + block.start..outer * size + block.end).collect()
            };
        }
        runs.retain(|run| !run.is_empty());
        runs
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
}

impl Passage {
    pub fn new(transfer: &Transfer, source: &Source, bindings: &Bindings) -> Result<Self> {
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
        })
    }

    /// Whether every rank already holds, along this dim, just what it wants.
    pub fn stays(&self, dim: usize) -> bool {
        self.from.mesh == self.to.mesh
            && self.from.dims[dim] == self.to.dims[dim]
            && self.shifts[dim].is_none()
            && self.halos[dim].is_none()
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

    /// Calls `visit` on each stretch of bytes that the piece takes in an array, at the positions that `side` picks.
    pub fn spans(
        &self,
        shape: &[usize],
        bytes: usize,
        side: fn(&Segment) -> usize,
        visit: &mut dyn FnMut(Range<usize>),
    ) {
        let is_whole = |dim: usize| matches!(self.0[dim][..], [only] if only.length == shape[dim]);
        let depth = (0..shape.len()).rfind(|&dim| !is_whole(dim)).map_or(0, |dim| dim + 1);
        let unit = shape[depth..].iter().product::<usize>() * bytes;
        match depth {
            0 => visit(0..unit),
            _ => descend(&self.0[..depth], shape, 0, side, &mut |run| visit(run.start * unit..run.end * unit)),
        }
    }

    /// The piece's bytes, out of the sender's array.
    pub fn pack(&self, data: &[u8], shape: &[usize], bytes: usize) -> Vec<u8> {
        let mut packed = Vec::with_capacity(self.count() * bytes);
        self.spans(shape, bytes, |segment| segment.sent, &mut |span| packed.extend_from_slice(&data[span]));
        packed
    }

    /// Puts the piece's bytes into the receiver's array.
    pub fn unpack(&self, mut packed: &[u8], data: &mut [u8], shape: &[usize], bytes: usize) {
        self.spans(shape, bytes, |segment| segment.received, &mut |span| {
            let (head, rest) = packed.split_at(span.len());
            data[span].copy_from_slice(head);
            packed = rest;
        });
    }
}

fn descend(
    dims: &[Vec<Segment>],
    shape: &[usize],
    outer: usize,
    side: fn(&Segment) -> usize,
    visit: &mut dyn FnMut(Range<usize>),
) {
    for segment in &dims[0] {
        let start = outer * shape[0] + side(segment);
        let run = start..start + segment.length;
        match dims.len() {
            1 => visit(run),
            _ => run.for_each(|position| descend(&dims[1..], &shape[1..], position, side, visit)),
        }
    }
}
