//! What the communicators share: new arrays, even cuts and errors.

use std::sync::Arc;

use irc_dialects::dist::{Fill, combine_into};
use irc_dialects::internal::*;
use irc_dialects::interp::{Tensor, byte_size};
use irc_dialects::ir::{ElementType, Reducer};
use irc_dialects::{Error, Result, error};

use crate::heap::Heap;

/// A flat array in a heap, whose pages stay mapped from one collective to the next.
pub fn new_array(heap: &Heap, element: ElementType, count: usize, fill: Fill<'_>) -> Result<Tensor> {
    let mut lease = heap.allocate(byte_size(element, &[count])?)?;
    fill(lease.bytes_mut())?;
    Tensor::from_storage(element, &[count], Arc::new(lease), 0)
}

/// The reduction of equally long terms, in their order.
pub fn combined(heap: &Heap, reducer: Reducer, terms: &[Tensor]) -> Result<Tensor> {
    let (element, count) = (terms[0].element(), terms[0].count());
    let terms: Vec<&[u8]> = terms.iter().map(Tensor::bytes).collect();
    new_array(heap, element, count, &mut |total| {
        combine_into(reducer, element, &terms, total);
        Ok(())
    })
}

/// Counts for so many ranks that add up to `count`, and differ by one at most.
pub fn even_counts(count: usize, ranks: usize) -> Vec<usize> {
    (0..ranks).map(|position| count / ranks + usize::from(position < count % ranks)).collect()
}

/// The error of a rank that waits for another which has stopped.
pub fn deserted(rank: usize) -> Error {
    error!(Run, "rank {rank} stopped before it had sent its data")
}

pub fn disagreement() -> Error {
    error!(Run, "the ranks disagree on the size of a message; were they given the same inputs?")
}
