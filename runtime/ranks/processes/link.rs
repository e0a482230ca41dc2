//! Collectives between processes, by MPI's own.
//!
//! MPI adds only `f32` and `f64`. It has no 16-bit floats, its maximum may drop a NaN, and some libraries saturate
//! narrow integers. So the terms of any other reduction travel in an all-to-all, and are combined as on threads.
//!
//! Nothing may fail between a roll call and its collective, so results are allocated first.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::rc::Rc;

use irc_dialects::Result;
use irc_dialects::dist::{Collective, Communicator, Fill, RankGroup, end_to_end, stretch_of};
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Reducer};
use mpi::collective::{CommunicatorCollectives as _, SystemOperation};
use mpi::datatype::{Partition, PartitionMut};
use mpi::raw::AsRaw;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Equivalence;
use mpi::{Count, ffi};

use super::{MOST_BYTES, Session};
use crate::heap::Heap;
use crate::ranks::common::{combined, disagreement, even_counts, new_array};

pub struct ProcessLink<'a> {
    pub(super) session: &'a Session,
    pub(super) heap: &'a Heap,
}

impl ProcessLink<'_> {
    /// The group's communicator, once all members have come for the same collective with the same `details`.
    fn meet(&self, group: &RankGroup, kind: Collective, details: impl Hash) -> Result<Rc<SimpleCommunicator>> {
        self.session.peers.roll_call(group, hash((group.ranks(), kind, details)))?;
        Ok(self.session.communicator(group))
    }

    /// MPI reads the terms of a sum as numbers, and those in a mapped file need not be aligned.
    fn aligned(&self, term: &Tensor) -> Result<Tensor> {
        if term.bytes().as_ptr().addr().is_multiple_of(term.element().bytes()) {
            return Ok(term.clone());
        }
        self.new_array(term.element(), term.count(), &mut |bytes| {
            bytes.copy_from_slice(term.bytes());
            Ok(())
        })
    }

    /// An all-to-all whose offsets MPI cannot count.
    fn all_to_all_in_pairs(
        &self,
        group: &RankGroup,
        data: &[u8],
        sent: &[usize],
        result: &mut [u8],
        received: &[usize],
    ) -> Result<()> {
        let members = || group.ranks().iter().copied();
        let sends: Vec<_> = members().zip(end_to_end(sent).map(|range| &data[range])).collect();
        self.session.peers.exchange(&sends, members().zip(cut(result, received)).collect())
    }
}

impl Communicator for ProcessLink<'_> {
    fn rank(&self) -> usize {
        self.session.process.rank
    }

    fn new_array(&self, element: ElementType, count: usize, fill: Fill<'_>) -> Result<Tensor> {
        new_array(self.heap, element, count, fill)
    }

    fn all_reduce(&self, group: &RankGroup, reducer: Reducer, term: &Tensor) -> Result<Tensor> {
        let (element, count) = (term.element(), term.count());
        let Some(datatype) = summed_as(reducer, element) else {
            let counts = even_counts(count, group.size());
            return self.all_gather(group, &self.reduce_scatter(group, reducer, term, &counts)?, &counts);
        };
        let term = self.aligned(term)?;
        self.new_array(element, count, &mut |total| {
            let members = self.meet(group, Collective::AllReduce, (element, count))?;
            for (term, total) in term.bytes().chunks(MOST_BYTES).zip(total.chunks_mut(MOST_BYTES)) {
                let (from, to, count) = (term.as_ptr().cast(), total.as_mut_ptr().cast(), term.len() / element.bytes());
                // SAFETY: both chunks hold `count` elements of the datatype.
                unsafe { ffi::MPI_Allreduce(from, to, count as Count, datatype, ffi::RSMPI_SUM, members.as_raw()) };
            }
            Ok(())
        })
    }

    fn reduce_scatter(&self, group: &RankGroup, reducer: Reducer, term: &Tensor, counts: &[usize]) -> Result<Tensor> {
        let (element, own) = (term.element(), counts[group.position()]);
        let Some(datatype) = summed_as(reducer, element) else {
            let received = vec![own; group.size()];
            let arrived = self.all_to_all(group, term, counts, &received)?;
            let terms = end_to_end(&received).map(|range| stretch_of(&arrived, range));
            return combined(self.heap, reducer, &terms.collect::<Result<Vec<_>>>()?);
        };
        let (term, lengths) = (self.aligned(term)?, in_bytes(counts, element));
        self.new_array(element, own, &mut |total| {
            let members = self.meet(group, Collective::ReduceScatter, (element, counts))?;
            for batch in Batch::all(&lengths, group.position()) {
                let counts: Vec<Count> =
                    batch.lengths.iter().map(|&length| (length / element.bytes()) as Count).collect();
                let (from, to) = (term.bytes()[batch.range].as_ptr().cast(), total[batch.own].as_mut_ptr().cast());
                // SAFETY: the batch holds the elements of all the counts, and this member's part of it those of its own.
                unsafe {
                    ffi::MPI_Reduce_scatter(from, to, counts.as_ptr(), datatype, ffi::RSMPI_SUM, members.as_raw())
                };
            }
            Ok(())
        })
    }

    fn all_gather(&self, group: &RankGroup, block: &Tensor, counts: &[usize]) -> Result<Tensor> {
        let lengths = in_bytes(counts, block.element());
        self.new_array(block.element(), counts.iter().sum(), &mut |result| {
            let members = self.meet(group, Collective::AllGather, &lengths)?;
            for batch in Batch::all(&lengths, group.position()) {
                let (counts, offsets) = counts_and_offsets(&batch.lengths);
                let mut blocks = PartitionMut::new(&mut result[batch.range], counts, offsets);
                members.all_gather_varcount_into(not_in_place(&block.bytes()[batch.own]), &mut blocks);
            }
            Ok(())
        })
    }

    fn all_to_all(&self, group: &RankGroup, data: &Tensor, sent: &[usize], received: &[usize]) -> Result<Tensor> {
        let (element, count) = (data.element(), received.iter().sum());
        let (data, sent, received) = (data.bytes(), in_bytes(sent, element), in_bytes(received, element));
        self.new_array(element, count, &mut |result| {
            let members = self.meet(group, Collective::AllToAll, element)?;
            // No member knows all the lengths, so they find out together whether those fit each other, and fit MPI.
            let is_long = data.len().max(result.len()) > MOST_BYTES;
            let (own, mut sums) = ([balance(group.position(), &sent, &received), is_long.into()], [0i64; 2]);
            members.all_reduce_into(&own[..], &mut sums[..], SystemOperation::sum());
            match sums {
                [0, 0] => {
                    let (counts, offsets) = counts_and_offsets(&sent);
                    let outgoing = Partition::new(not_in_place(data), counts, offsets);
                    let (counts, offsets) = counts_and_offsets(&received);
                    members.all_to_all_varcount_into(&outgoing, &mut PartitionMut::new(result, counts, offsets));
                    Ok(())
                }
                [0, _] => self.all_to_all_in_pairs(group, data, &sent, result, &received),
                _ => Err(disagreement()),
            }
        })
    }

    fn permute(
        &self,
        element: ElementType,
        sends: &[(usize, Tensor)],
        receives: &[(usize, usize)],
    ) -> Result<Vec<Tensor>> {
        let sends: Vec<(usize, &[u8])> = sends.iter().map(|(receiver, array)| (*receiver, array.bytes())).collect();
        let (senders, counts): (Vec<usize>, Vec<usize>) = receives.iter().copied().unzip();
        let arrived = self.new_array(element, counts.iter().sum(), &mut |bytes| {
            let buffers = cut(bytes, &in_bytes(&counts, element));
            self.session.peers.exchange(&sends, senders.iter().copied().zip(buffers).collect())
        })?;
        end_to_end(&counts).map(|range| stretch_of(&arrived, range)).collect()
    }

    fn send(&self, receiver: usize, tag: u64, array: &Tensor) -> Result<()> {
        self.session.peers.send_parcel(receiver, tag, array)
    }

    fn receive(&self, sender: usize, tag: u64, _: ElementType) -> Result<Tensor> {
        self.session.peers.receive_parcel(sender, tag)
    }
}

/// MPI's type, for the reductions that are left to it.
fn summed_as(reducer: Reducer, element: ElementType) -> Option<ffi::MPI_Datatype> {
    match (reducer, element) {
        (Reducer::Sum, ElementType::F32) => Some(f32::equivalent_datatype().as_raw()),
        (Reducer::Sum, ElementType::F64) => Some(f64::equivalent_datatype().as_raw()),
        _ => None,
    }
}

/// As many bytes of the members' stretches, laid end to end, as one call of MPI can take.
struct Batch {
    range: Range<usize>,
    /// How much of each stretch lies in it.
    lengths: Vec<usize>,
    /// Which bytes of this member's stretch those are.
    own: Range<usize>,
}

impl Batch {
    fn all(lengths: &[usize], position: usize) -> impl Iterator<Item = Self> {
        let total: usize = lengths.iter().sum();
        (0..total).step_by(MOST_BYTES).map(move |start| {
            let range = start..total.min(start + MOST_BYTES);
            let inside = |stretch: Range<usize>| {
                let local = |at: usize| at.clamp(stretch.start, stretch.end) - stretch.start;
                local(range.start)..local(range.end)
            };
            let parts: Vec<Range<usize>> = end_to_end(lengths).map(inside).collect();
            Self { lengths: parts.iter().map(Range::len).collect(), own: parts[position].clone(), range }
        })
    }
}

fn in_bytes(counts: &[usize], element: ElementType) -> Vec<usize> {
    counts.iter().map(|count| count * element.bytes()).collect()
}

fn counts_and_offsets(lengths: &[usize]) -> (Vec<Count>, Vec<Count>) {
    end_to_end(lengths).map(|range| (range.len() as Count, range.start as Count)).unzip()
}

fn cut<'a>(mut bytes: &'a mut [u8], lengths: &[usize]) -> Vec<&'a mut [u8]> {
    lengths.iter().map(|&length| bytes.split_off_mut(..length).expect("the lengths make up the buffer")).collect()
}

/// An empty `Vec` of bytes has the address 1, which to Open MPI is `MPI_IN_PLACE`.
fn not_in_place(bytes: &[u8]) -> &[u8] {
    static ELSEWHERE: [u8; 1] = [0];
    if bytes.is_empty() { &ELSEWHERE[..0] } else { bytes }
}

/// A checksum of the messages that a member sends, less that of those which it expects. A group's add up to 0.
fn balance(own: usize, sent: &[usize], received: &[usize]) -> i64 {
    let message = |from: usize, to: usize, length: usize| i64::from(hash((from, to, length)) as u32);
    (0..sent.len()).map(|other| message(own, other, sent[other]) - message(other, own, received[other])).sum()
}

/// The same in every process of one program.
fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
