//! The positions of a dim that a rank holds, where it has a block of each factor.

use std::ops::Range;

pub struct Cut {
    /// Of the factor.
    pub size: i64,
    pub block: Range<i64>,
}

/// The positions, in rising order.
pub fn runs(cuts: &[Cut]) -> Vec<Range<i64>> {
    let mut runs: Vec<Range<i64>> = std::iter::once(0..1).collect();
    for &Cut { size, ref block } in cuts {
        runs = if *block == (0..size) {
            runs.into_iter().map(|run| run.start * size..run.end * size).collect()
        } else {
            runs.into_iter().flatten().map(|outer| outer * size + block.start..outer * size + block.end).collect()
        };
    }
    runs.retain(|run| !run.is_empty());
    runs
}

pub fn run_count(cuts: &[Cut]) -> i64 {
    let outer = cuts.iter().rev().skip_while(|cut| cut.block == (0..cut.size)).skip(1);
    outer.map(|cut| cut.block.end - cut.block.start).product()
}

/// How many of the positions lie below `end`.
pub fn count_below(cuts: &[Cut], end: i64) -> i64 {
    let (mut count, mut inner_length, mut outer) = (0, 1, end);
    for Cut { size, block } in cuts.iter().rev() {
        let digit = outer % size.max(&1);
        let within = if block.contains(&digit) { count } else { 0 };
        count = (digit.clamp(block.start, block.end) - block.start) * inner_length + within;
        (inner_length, outer) = (inner_length * (block.end - block.start), outer / size.max(&1));
    }
    outer * inner_length + count
}
