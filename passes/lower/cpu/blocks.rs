//! Blocked summation. The error of a running sum grows with its length, so a long one is started afresh every so many
//! steps, and the sums of these blocks are added up.

use std::convert::Infallible;

use irc_dialects::internal::*;
use irc_dialects::shape::Dim;

use crate::lower::kernel::{KernelBuilder, Turns, Val};

/// A sum that is known to be no longer than this many blocks is left whole.
const MOST_BLOCKS_LEFT_WHOLE: usize = 4;

/// How the nested loops of a sum are cut. A loop is cut only where those around it go one step at a time, so a block
/// is always an unbroken stretch of the whole.
pub struct Blocks {
    /// For each loop, outermost first, how much of it is in a block, unless all.
    lengths: Vec<Option<Dim>>,
}

impl Blocks {
    /// Blocks of at most so many steps, where one step takes `width` positions of the last loop. None for a short sum.
    pub fn new(sizes: &[Dim], width: usize, steps: usize) -> Option<Blocks> {
        let (mut lengths, mut inner_steps, mut width) = (Vec::new(), Dim::ONE, width);
        for &size in sizes.iter().rev() {
            let turns = Dim::from(steps).floor_div(inner_steps.max(1)).max(1);
            inner_steps = inner_steps * size.ceil_div(width);
            // Single turns are right too, where the sizes are beyond the limits of the dim algebra.
            let length = if turns.is_valid() { turns * width } else { width.into() };
            lengths.push((!inner_steps.is_at_most(steps.into())).then_some(length));
            width = 1;
        }
        lengths.reverse();
        (!inner_steps.is_at_most((MOST_BLOCKS_LEFT_WHOLE * steps).into())).then_some(Blocks { lengths })
    }

    /// For a caller that cuts the last loop itself: the blocks of the others, and whether the last needs cutting.
    pub fn split_last(mut self) -> (Option<Blocks>, bool) {
        let cuts_last = self.lengths.pop().flatten().is_some();
        (self.lengths.iter().any(Option::is_some).then_some(self), cuts_last)
    }

    /// Gives `body` each block's range of every loop, out of these ranges. An empty sum has a block too.
    pub fn try_fold<E>(
        &self,
        k: &KernelBuilder,
        ranges: &[[Val; 2]],
        initial: &[Val],
        body: impl FnOnce(&[[Val; 2]], &[Val]) -> Result<Vec<Val>, E>,
    ) -> Result<Vec<Val>, E> {
        let cuts: Vec<(usize, Dim)> =
            self.lengths.iter().enumerate().filter_map(|(level, &length)| Some((level, length?))).collect();
        let turns = |&(level, length): &(usize, Dim)| {
            let [first, end] = ranges[level];
            k.turns(first, k.max(end, k.add(first, 1)), length)
        };
        let loops: Vec<Turns> = cuts.iter().map(turns).collect();
        k.try_fold_nest(&loops, initial, |firsts, carried| {
            let mut block = ranges.to_vec();
            for (&(level, length), &first) in cuts.iter().zip(firsts) {
                let [_, end] = ranges[level];
                block[level] = [first, k.min(k.add(first, length), end)];
            }
            body(&block, carried)
        })
    }

    pub fn fold(
        &self,
        k: &KernelBuilder,
        ranges: &[[Val; 2]],
        initial: &[Val],
        body: impl FnOnce(&[[Val; 2]], &[Val]) -> Vec<Val>,
    ) -> Vec<Val> {
        let Ok(results) = self.try_fold::<Infallible>(k, ranges, initial, |block, carried| Ok(body(block, carried)));
        results
    }
}
