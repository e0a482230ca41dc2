//! How an array is cut into blocks, in numbers that need no mesh.

use std::ops::Range;

use irc_dialects::interp::Sizes;
use irc_dialects::{Result, ensure};
use serde::{Deserialize, Serialize};

/// Some consecutive positions of one factor of a dim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// Of the whole factor.
    pub size: usize,
    pub held: Range<usize>,
}

/// The elements of one block: for each dim, a span of each of its factors, major first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region(pub Vec<Vec<Span>>);

impl Region {
    pub fn whole(shape: &[usize]) -> Self {
        Self(shape.iter().map(|&size| vec![Span { size, held: 0..size }]).collect())
    }

    pub fn shape(&self) -> Sizes {
        self.0.iter().map(|spans| spans.iter().map(|span| span.held.len()).product()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// The positions along a dim, in rising order.
    fn runs(&self, dim: usize) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = std::iter::once(0..1).collect();
        for Span { size, held } in &self.0[dim] {
            runs = runs.into_iter().flatten().map(|outer| outer * size + held.start..outer * size + held.end).collect();
        }
        runs
    }
}

/// The blocks of an array. They tile it whatever the cuts are, so none can be missing or overlap another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grid {
    /// For each factor of each dim: 0, and then where each block ends.
    cuts: Vec<Vec<Vec<usize>>>,
    /// The rank whose file has each block, in row-major order of the factors.
    pub(super) ranks: Vec<usize>,
}

/// Consecutive positions of a dim that lie in the same blocks.
pub(super) struct Segment {
    /// Which of the blocks along this dim.
    pub block: usize,
    /// Their length along it.
    pub block_length: usize,
    pub within: Range<usize>,
}

impl Grid {
    /// From the regions that make up an array, each with its rank.
    pub fn of(mut regions: Vec<(usize, Region)>) -> Self {
        let dims = regions.first().map_or(&[][..], |(_, region)| &region.0);
        let mut cuts: Vec<Vec<Vec<usize>>> = dims.iter().map(|spans| vec![vec![0]; spans.len()]).collect();
        for (_, region) in &regions {
            for (cuts, span) in cuts.iter_mut().flatten().zip(region.0.iter().flatten()) {
                if let Err(at) = cuts.binary_search(&span.held.end)
                    && !span.held.is_empty()
                {
                    cuts.insert(at, span.held.end);
                }
            }
        }
        regions.retain(|(_, region)| !region.is_empty());
        regions.sort_by_cached_key(|(_, region)| Vec::from_iter(region.0.iter().flatten().map(|span| span.held.start)));
        Self { cuts, ranks: regions.into_iter().map(|(rank, _)| rank).collect() }
    }

    pub(super) fn verify(&self, shape: &[usize]) -> Result<()> {
        let rises = |cuts: &Vec<usize>| cuts.first() == Some(&0) && cuts.is_sorted_by(|a, b| a < b);
        ensure!(self.cuts.iter().flatten().all(rises), Syntax, "its cuts do not rise from 0");
        let sizes = self.cuts.iter().map(|factors| product(factors.iter().map(|cuts| cuts[cuts.len() - 1])));
        ensure!(sizes.eq(shape.iter().copied().map(Some)), Syntax, "its cuts do not make its shape");
        let blocks = product(self.cuts.iter().flatten().map(|cuts| cuts.len() - 1));
        ensure!(blocks == Some(self.ranks.len()), Syntax, "it has not one rank for each block");
        Ok(())
    }

    pub(super) fn blocks_along(&self, dim: usize) -> usize {
        self.cuts[dim].iter().map(|cuts| cuts.len() - 1).product()
    }

    /// The shape of the block at a position of `ranks`.
    pub(super) fn block_shape(&self, mut block: usize) -> Sizes {
        let mut shape = Sizes::from_elem(1, self.cuts.len());
        for (size, factors) in shape.iter_mut().zip(&self.cuts).rev() {
            for cuts in factors.iter().rev() {
                let at = block % (cuts.len() - 1);
                *size *= cuts[at + 1] - cuts[at];
                block /= cuts.len() - 1;
            }
        }
        shape
    }

    /// Where the positions that a region has along a dim are stored, in their order.
    pub(super) fn segments(&self, region: &Region, dim: usize) -> Vec<Segment> {
        let mut segments = Vec::new();
        for mut run in region.runs(dim) {
            while !run.is_empty() {
                let mut segment = self.segment_from(dim, run.start);
                segment.within.end = segment.within.end.min(segment.within.start + run.len());
                run.start += segment.within.len();
                segments.push(segment);
            }
        }
        segments
    }

    /// From a position up to the next cut of the minor factor.
    fn segment_from(&self, dim: usize, mut position: usize) -> Segment {
        let (mut block, mut blocks, mut start, mut block_length, mut length) = (0, 1, 0, 1, None);
        for cuts in self.cuts[dim].iter().rev() {
            let size = cuts[cuts.len() - 1];
            let digit = position % size;
            let at = cuts.partition_point(|&cut| cut <= digit) - 1;
            length.get_or_insert(cuts[at + 1] - digit);
            block += at * blocks;
            blocks *= cuts.len() - 1;
            start += (digit - cuts[at]) * block_length;
            block_length *= cuts[at + 1] - cuts[at];
            position /= size;
        }
        Segment { block, block_length, within: start..start + length.unwrap_or(1) }
    }
}

fn product(mut numbers: impl Iterator<Item = usize>) -> Option<usize> {
    numbers.try_fold(1, usize::checked_mul)
}
