//! Collectives between threads. Tensors are handed over, not copied, and a rank reads its peers' operands where they lie.
//!
//! Where all members want the same result there is only one, which they write together and then share. So an all-reduce
//! reads each term once and writes the total once.

use std::ops::Range;
use std::sync::Arc;

use irc_dialects::dist::{Communicator, Fill, RankGroup, combine_into, concatenate, end_to_end, stretch_of};
use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Reducer};
use irc_dialects::{Result, error};

use super::post::Desk;
use super::stretch::{self, Stretch};
use crate::heap::Heap;
use crate::ranks::common::{combined, disagreement, even_counts, new_array};

/// Up to so many bytes of operands, a group's first rank is done sooner alone than by handing out the work.
const MOST_BYTES_ALONE: usize = 64 << 10;

pub enum Letter {
    Array(Tensor),
    /// All members' operands, and the stretch of their common result that the receiver is to write.
    Task(Arc<[Tensor]>, Stretch),
    Done,
    /// What a task sends, with its tag. It may wait while other letters are read.
    Parcel(u64, Tensor),
}

/// Writes some bytes of a result from all members' operands. It is told whose stretch they are, and where it lies.
type Writer<'a> = &'a dyn Fn(&[Tensor], usize, Range<usize>, &mut [u8]);

pub struct ThreadLink<'a> {
    desk: Desk<'a, Letter>,
    heap: &'a Heap,
}

impl<'a> ThreadLink<'a> {
    pub fn new(desk: Desk<'a, Letter>, heap: &'a Heap) -> Self {
        Self { desk, heap }
    }

    pub fn is_deserted(&self) -> bool {
        self.desk.is_deserted()
    }

    fn next_letter(&self, sender: usize) -> Result<Letter> {
        self.desk.receive(sender, |letter| !matches!(letter, Letter::Parcel(..)))
    }

    fn next_array(&self, sender: usize, count: usize) -> Result<Tensor> {
        expect_array(self.next_letter(sender)?, count)
    }

    /// Hands each member its stretch of `data`, and gives the stretches that the members hand this one.
    fn swap(&self, group: &RankGroup, data: &Tensor, sent: &[usize], received: &[usize]) -> Result<Vec<Tensor>> {
        for (&member, range) in group.ranks().iter().zip(end_to_end(sent)) {
            self.desk.send(member, Letter::Array(stretch_of(data, range)?));
        }
        group.ranks().iter().zip(received).map(|(&member, &count)| self.next_array(member, count)).collect()
    }

    /// The one result of a group. The members bring operands of `brought` elements, and write `written` elements.
    fn write_together(
        &self,
        group: &RankGroup,
        operand: &Tensor,
        brought: &[usize],
        written: &[usize],
        write: Writer<'_>,
    ) -> Result<Tensor> {
        if group.position() == 0 {
            return self.lead(group, operand, brought, written, write);
        }
        let leader = group.ranks()[0];
        self.desk.send(leader, Letter::Array(operand.clone()));
        let mut letter = self.next_letter(leader)?;
        if let Letter::Task(operands, mut stretch) = letter {
            write(&operands, group.position(), stretch.range(), stretch.bytes_mut());
            drop((operands, stretch));
            self.desk.send(leader, Letter::Done);
            letter = self.next_letter(leader)?;
        }
        expect_array(letter, written.iter().sum())
    }

    /// The first member's part in [`Self::write_together`].
    fn lead(
        &self,
        group: &RankGroup,
        operand: &Tensor,
        brought: &[usize],
        written: &[usize],
        write: Writer<'_>,
    ) -> Result<Tensor> {
        let (element, others) = (operand.element(), &group.ranks()[1..]);
        let mut operands = vec![operand.clone()];
        for (&member, &count) in others.iter().zip(&brought[1..]) {
            operands.push(self.next_array(member, count)?);
        }
        let operands: Arc<[Tensor]> = operands.into();
        let lengths: Vec<usize> = written.iter().map(|count| count * element.bytes()).collect();
        let (unwritten, mut stretches) = stretch::cut(self.heap.allocate(lengths.iter().sum())?, &lengths);
        let is_small = brought.iter().sum::<usize>() * element.bytes() <= MOST_BYTES_ALONE;
        let helpers = if is_small { &[] } else { others };
        for (&helper, stretch) in helpers.iter().zip(stretches.split_off(group.size() - helpers.len())) {
            self.desk.send(helper, Letter::Task(operands.clone(), stretch));
        }
        for (position, mut stretch) in stretches.into_iter().enumerate() {
            write(&operands, position, stretch.range(), stretch.bytes_mut());
        }
        for &helper in helpers {
            let Letter::Done = self.next_letter(helper)? else { return Err(disagreement()) };
        }
        // The members find their operands unshared again when they go on.
        drop(operands);
        let buffer = unwritten.finish().ok_or_else(|| error!(Internal, "a result is still being written"))?;
        let result = Tensor::from_storage(element, &[written.iter().sum()], Arc::new(buffer), 0)?;
        others.iter().for_each(|&member| self.desk.send(member, Letter::Array(result.clone())));
        Ok(result)
    }
}

fn expect_array(letter: Letter, count: usize) -> Result<Tensor> {
    match letter {
        Letter::Array(array) if array.count() == count => array.reshaped(&[count]),
        _ => Err(disagreement()),
    }
}

impl Communicator for ThreadLink<'_> {
    fn rank(&self) -> usize {
        self.desk.rank()
    }

    fn new_array(&self, element: ElementType, count: usize, fill: Fill<'_>) -> Result<Tensor> {
        new_array(self.heap, element, count, fill)
    }

    fn all_reduce(&self, group: &RankGroup, reducer: Reducer, term: &Tensor) -> Result<Tensor> {
        let (brought, written) = (vec![term.count(); group.size()], even_counts(term.count(), group.size()));
        self.write_together(group, term, &brought, &written, &|terms, _, range, total| {
            let terms: Vec<&[u8]> = terms.iter().map(|term| &term.bytes()[range.clone()]).collect();
            combine_into(reducer, term.element(), &terms, total);
        })
    }

    fn reduce_scatter(&self, group: &RankGroup, reducer: Reducer, term: &Tensor, counts: &[usize]) -> Result<Tensor> {
        let terms = self.swap(group, term, counts, &vec![counts[group.position()]; group.size()])?;
        combined(self.heap, reducer, &terms)
    }

    fn all_gather(&self, group: &RankGroup, block: &Tensor, counts: &[usize]) -> Result<Tensor> {
        self.write_together(group, block, counts, counts, &|blocks, position, _, bytes| {
            bytes.copy_from_slice(blocks[position].bytes());
        })
    }

    fn all_to_all(&self, group: &RankGroup, data: &Tensor, sent: &[usize], received: &[usize]) -> Result<Tensor> {
        let stretches = self.swap(group, data, sent, received)?;
        self.new_array(data.element(), received.iter().sum(), &mut |bytes| {
            concatenate(&stretches, bytes);
            Ok(())
        })
    }

    fn permute(&self, _: ElementType, sends: &[(usize, Tensor)], receives: &[(usize, usize)]) -> Result<Vec<Tensor>> {
        for (receiver, array) in sends {
            self.desk.send(*receiver, Letter::Array(array.clone()));
        }
        receives.iter().map(|&(sender, count)| self.next_array(sender, count)).collect()
    }

    fn send(&self, receiver: usize, tag: u64, array: &Tensor) -> Result<()> {
        self.desk.send(receiver, Letter::Parcel(tag, array.clone()));
        Ok(())
    }

    fn receive(&self, sender: usize, tag: u64, _: ElementType) -> Result<Tensor> {
        match self.desk.receive(sender, |letter| matches!(letter, Letter::Parcel(own, _) if *own == tag))? {
            Letter::Parcel(_, array) => Ok(array),
            _ => Err(disagreement()),
        }
    }
}
