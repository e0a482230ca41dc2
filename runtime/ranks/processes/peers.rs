//! Messages between pairs of processes, by which no failure leaves another process waiting.
//!
//! Each run ends with a last word from every rank to every other, and so does each process. A rank that waits for a
//! message and gets that word instead fails too. MPI's collectives cannot be left half-way, so a group enters one only
//! after a roll call of such messages.

use std::cell::Cell;

use irc_dialects::Result;
use irc_dialects::dist::RankGroup;
use irc_dialects::interp::Tensor;
use mpi::topology::{Communicator as _, Process, SimpleCommunicator};
use mpi::traits::{Destination, Equivalence, MatchedReceiveVec, Source};
use mpi::{Rank, Tag};

use super::MOST_BYTES;
use super::parcels::{Label, Parcels};
use crate::heap::Heap;
use crate::ranks::common::{deserted, disagreement, new_array};

/// The tags of data: the last chunk of a message, and any before it.
const LAST_CHUNK: Tag = 0;
const MORE_CHUNKS: Tag = 1;
/// The tag of a parcel's label.
const LABEL: Tag = 5;

/// A last word. Its number is its tag.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Succeeded = 2,
    Failed,
    Exited,
}

impl Ending {
    fn of(tag: Tag) -> Option<Self> {
        [Self::Succeeded, Self::Failed, Self::Exited].into_iter().find(|&ending| ending as Tag == tag)
    }
}

pub struct Peers {
    world: SimpleCommunicator,
    /// For each rank, its last word in this run, if that has come.
    endings: Vec<Cell<Option<Ending>>>,
    parcels: Parcels,
    /// Where parcels arrive.
    heap: Heap,
}

impl Peers {
    pub fn new(world: SimpleCommunicator) -> Self {
        Self {
            endings: vec![Cell::new(None); world.size() as usize],
            world,
            parcels: Parcels::default(),
            heap: Heap::default(),
        }
    }

    fn peer(&self, rank: usize) -> Process<'_> {
        self.world.process_at_rank(rank as Rank)
    }

    /// Sends each message to its rank, and fills each buffer from its rank.
    pub fn exchange(&self, sends: &[(usize, &[u8])], receives: Vec<(usize, &mut [u8])>) -> Result<()> {
        mpi::request::scope(|scope| {
            let mut requests = Vec::new();
            for &(receiver, data) in sends {
                let (peer, chunks) = (self.peer(receiver), data.chunks_exact(MOST_BYTES));
                let last = chunks.remainder();
                requests.extend(chunks.map(|chunk| peer.immediate_send_with_tag(scope, chunk, MORE_CHUNKS)));
                requests.push(peer.immediate_send_with_tag(scope, last, LAST_CHUNK));
            }
            // Every sender is heard even after one has failed, or it would wait for its send as this rank does.
            let outcomes: Vec<_> = receives.into_iter().map(|(sender, buffer)| self.receive(sender, buffer)).collect();
            requests.into_iter().for_each(|request| request.wait_without_status());
            outcomes.into_iter().collect()
        })
    }

    fn receive(&self, sender: usize, mut buffer: &mut [u8]) -> Result<()> {
        let mut fits = true;
        while self.endings[sender].get().is_none() {
            let (message, status) = self.peer(sender).matched_probe();
            if status.tag() == LABEL {
                self.take_in(sender, &(message, status).matched_receive_vec::<u8>().0)?;
                continue;
            }
            match buffer.split_off_mut(..status.count(u8::equivalent_datatype()) as usize) {
                Some(chunk) => _ = message.matched_receive_into(chunk),
                None => {
                    (message, status).matched_receive_vec::<u8>();
                    fits = false;
                }
            }
            if status.tag() == LAST_CHUNK {
                return if fits && buffer.is_empty() { Ok(()) } else { Err(disagreement()) };
            }
            self.endings[sender].set(Ending::of(status.tag()));
        }
        Err(deserted(sender))
    }

    pub fn send_parcel(&self, receiver: usize, tag: u64, array: &Tensor) -> Result<()> {
        if receiver == self.world.rank() as usize {
            self.parcels.arrived.borrow_mut().insert((receiver, tag), array.clone());
            return Ok(());
        }
        let (label, length) = (Label::encode(tag, array)?, array.bytes().len());
        self.parcels.post(&self.world, receiver, LABEL, &label, 0..label.bytes().len());
        for start in (0..=length).step_by(MOST_BYTES) {
            let kind = if start + MOST_BYTES <= length { MORE_CHUNKS } else { LAST_CHUNK };
            self.parcels.post(&self.world, receiver, kind, array, start..length.min(start + MOST_BYTES));
        }
        self.parcels.drop_delivered();
        Ok(())
    }

    pub fn receive_parcel(&self, sender: usize, tag: u64) -> Result<Tensor> {
        loop {
            if let Some(array) = self.parcels.arrived.borrow_mut().remove(&(sender, tag)) {
                self.parcels.drop_delivered();
                return Ok(array);
            }
            if self.endings[sender].get().is_some() {
                return Err(deserted(sender));
            }
            let (bytes, status) = self.peer(sender).matched_probe().matched_receive_vec::<u8>();
            match (status.tag(), Ending::of(status.tag())) {
                (LABEL, _) => self.take_in(sender, &bytes)?,
                (_, None) => return Err(disagreement()),
                (_, ending) => self.endings[sender].set(ending),
            }
        }
    }

    /// Receives the bytes that follow a label.
    fn take_in(&self, sender: usize, label: &[u8]) -> Result<()> {
        let Label { tag, element, shape } = Label::decode(label)?;
        let array = new_array(&self.heap, element, shape.iter().product(), &mut |bytes| self.receive(sender, bytes))?;
        self.parcels.arrived.borrow_mut().insert((sender, tag), array.reshaped(&shape)?);
        Ok(())
    }

    /// Succeeds on all members if all have come with the same `purpose`, and otherwise on none.
    ///
    /// It is a dissemination barrier: after `k` rounds, a member has heard from the `2^k` before it, itself included.
    pub fn roll_call(&self, group: &RankGroup, purpose: u64) -> Result<()> {
        let member = |offset: usize| group.ranks()[(group.position() + offset) % group.size()];
        let (said, mut heard) = (purpose.to_le_bytes(), [0; 8]);
        let mut distance = 1;
        while distance < group.size() {
            self.exchange(&[(member(distance), &said)], vec![(member(group.size() - distance), &mut heard)])?;
            if heard != said {
                return Err(disagreement());
            }
            distance *= 2;
        }
        Ok(())
    }

    /// Tells every rank how this one ended, and takes what each still sends. Gives a rank that did not succeed.
    pub fn finish(&self, ending: Ending) -> Option<usize> {
        let others = || (0..self.endings.len()).filter(|&other| other != self.world.rank() as usize);
        let unheard = || others().filter(|&other| self.endings[other].get().is_none());
        // At the end of the process, the last word of a run that others are still in is not the last.
        let is_last = |heard: &Ending| ending != Ending::Exited || *heard == Ending::Exited;
        let nothing = [0u8; 0];
        mpi::request::scope(|scope| {
            let tell = |other| self.peer(other).immediate_send_with_tag(scope, &nothing[..], ending as Tag);
            let requests: Vec<_> = others().map(tell).collect();
            while unheard().next().is_some() {
                for other in unheard() {
                    if let Some(probed) = self.peer(other).immediate_matched_probe() {
                        let (_, status) = probed.matched_receive_vec::<u8>();
                        self.endings[other].set(Ending::of(status.tag()).filter(is_last));
                    }
                }
                std::thread::yield_now();
            }
            requests.into_iter().for_each(|request| request.wait_without_status());
        });
        self.parcels.finish();
        let failed = others().find(|&other| self.endings[other].get() != Some(Ending::Succeeded));
        for heard in &self.endings {
            heard.set(heard.get().filter(|&heard| heard == Ending::Exited));
        }
        failed
    }
}
