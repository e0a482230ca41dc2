//! How ranks reach each other.

use std::ops::Range;

use crate::interp::{Tensor, byte_size, repeated};
use crate::ir::{ElementType, Reducer};
use crate::{Result, bail, ensure};

/// The ranks that take part in a collective, as one of them sees them.
#[derive(Clone, Debug)]
pub struct RankGroup {
    ranks: Vec<usize>,
    position: usize,
}

impl RankGroup {
    /// `ranks` are in rising order, and include `own`.
    pub fn new(ranks: Vec<usize>, own: usize) -> Self {
        let position = ranks.binary_search(&own).expect("a rank is in its own group");
        Self { ranks, position }
    }

    pub fn ranks(&self) -> &[usize] {
        &self.ranks
    }

    pub fn size(&self) -> usize {
        self.ranks.len()
    }

    /// Where this rank stands among them.
    pub fn position(&self) -> usize {
        self.position
    }
}

/// Writes every byte of a new array.
pub type Fill<'a> = &'a mut dyn FnMut(&mut [u8]) -> Result<()>;

/// One rank's link to the others.
///
/// All members of a group call the same collectives in the same order. Operands are read as flat arrays, and results
/// are flat. Counts are in elements, one for each member in the group's order; they may differ, and may be 0.
///
/// Operands and results are tensors, not borrowed buffers, so a communicator decides where results lie, may give
/// several ranks the same one, and may hold an operand for as long as it needs.
pub trait Communicator {
    fn rank(&self) -> usize;

    /// A flat array in the memory that this communicator moves data from and to.
    fn new_array(&self, element: ElementType, count: usize, fill: Fill<'_>) -> Result<Tensor>;

    /// The reduction of all members' terms, with the same bits for each member.
    fn all_reduce(&self, group: &RankGroup, reducer: Reducer, term: &Tensor) -> Result<Tensor>;

    /// This member's stretch of the reduction, which is cut by `counts`.
    fn reduce_scatter(&self, group: &RankGroup, reducer: Reducer, term: &Tensor, counts: &[usize]) -> Result<Tensor>;

    /// All members' blocks, end to end.
    fn all_gather(&self, group: &RankGroup, block: &Tensor, counts: &[usize]) -> Result<Tensor>;

    /// Cuts `data` by `sent`, and hands each member its stretch. Gives the stretches that arrive, end to end.
    fn all_to_all(&self, group: &RankGroup, data: &Tensor, sent: &[usize], received: &[usize]) -> Result<Tensor>;

    /// Sends each array to its rank, and gives one array for each rank and count in `receives`. Only those ranks take
    /// part, and none of them is this one.
    fn permute(
        &self,
        element: ElementType,
        sends: &[(usize, Tensor)],
        receives: &[(usize, usize)],
    ) -> Result<Vec<Tensor>>;

    /// Hands an array to a rank, which may be this one, and goes on without waiting for it. No two messages of a run
    /// between the same ranks have the same tag.
    fn send(&self, _receiver: usize, _tag: u64, _array: &Tensor) -> Result<()> {
        bail!(Unsupported, "these ranks cannot send values between stages")
    }

    /// Waits for the array that a rank sends with a tag. It keeps its shape.
    fn receive(&self, _sender: usize, _tag: u64, _element: ElementType) -> Result<Tensor> {
        bail!(Unsupported, "these ranks cannot send values between stages")
    }
}

/// Ranges of these lengths, end to end from 0.
pub fn end_to_end(lengths: &[usize]) -> impl Iterator<Item = Range<usize>> {
    lengths.iter().scan(0, |end, length| {
        *end += length;
        Some(*end - length..*end)
    })
}

/// Some consecutive elements of an array, as a flat array that shares them.
pub fn stretch_of(array: &Tensor, range: Range<usize>) -> Result<Tensor> {
    ensure!(range.end <= array.count(), Internal, "{} has no elements {range:?}", array.ty());
    let (element, (storage, start)) = (array.element(), array.storage());
    Tensor::from_storage(element, &[range.len()], storage.clone(), start + range.start * element.bytes())
}

/// The link of a program that has one rank.
pub struct Alone;

impl Alone {
    const HAS_NO_PEERS: &str = "a collective can run only in a partitioned program";

    fn keep(group: &RankGroup, operand: &Tensor) -> Result<Tensor> {
        ensure!(group.size() == 1, Invalid, "{}", Self::HAS_NO_PEERS);
        operand.reshaped(&[operand.count()])
    }
}

impl Communicator for Alone {
    fn rank(&self) -> usize {
        0
    }

    fn new_array(&self, element: ElementType, count: usize, fill: Fill<'_>) -> Result<Tensor> {
        let mut bytes = repeated(0, byte_size(element, &[count])?)?;
        fill(&mut bytes)?;
        Tensor::from_bytes(element, &[count], bytes)
    }

    fn all_reduce(&self, group: &RankGroup, _: Reducer, term: &Tensor) -> Result<Tensor> {
        Self::keep(group, term)
    }

    fn reduce_scatter(&self, group: &RankGroup, _: Reducer, term: &Tensor, _: &[usize]) -> Result<Tensor> {
        Self::keep(group, term)
    }

    fn all_gather(&self, group: &RankGroup, block: &Tensor, _: &[usize]) -> Result<Tensor> {
        Self::keep(group, block)
    }

    fn all_to_all(&self, group: &RankGroup, data: &Tensor, _: &[usize], _: &[usize]) -> Result<Tensor> {
        Self::keep(group, data)
    }

    fn permute(&self, _: ElementType, sends: &[(usize, Tensor)], receives: &[(usize, usize)]) -> Result<Vec<Tensor>> {
        ensure!(sends.is_empty() && receives.is_empty(), Invalid, "{}", Self::HAS_NO_PEERS);
        Ok(Vec::new())
    }
}
