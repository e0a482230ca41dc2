//! Ranks as MPI processes.
//!
//! Each run ends with a word from every rank to every other, and so does each process. A rank that waits for data
//! and gets that word instead fails too, so no failure leaves another process waiting.

use std::cell::RefCell;
use std::sync::{Mutex, PoisonError};

use irc_dialects::dist::Communicator;
use irc_dialects::{Result, ensure, error};
use mpi::environment::Universe;
use mpi::topology::{Communicator as _, SimpleCommunicator};
use mpi::traits::{Destination, Source};
use mpi::{Rank, Tag, Threading};

use super::deserted;

/// MPI counts in 32 bits, so longer data go in pieces.
const PIECE_BYTES: usize = 1 << 30;

const LAST_PIECE: Tag = 0;
const MORE_PIECES: Tag = 1;
const SUCCEEDED: Tag = 2;
const FAILED: Tag = 3;
const EXITED: Tag = 4;

struct Session {
    /// None if the application started MPI, and so ends it.
    _universe: Option<Universe>,
    /// For each rank, its last word in this run, if that has come.
    words: Vec<Option<Tag>>,
}

static SESSION: Mutex<Option<Session>> = Mutex::new(None);

struct Link<'a> {
    world: SimpleCommunicator,
    words: RefCell<&'a mut Vec<Option<Tag>>>,
}

fn start() -> Result<Session> {
    let universe = mpi::initialize_with_threading(Threading::Serialized).map(|started| started.0);
    if universe.is_some() {
        // SAFETY: `exit` takes no arguments and does not unwind.
        ensure!(unsafe { libc::atexit(exit) } == 0, Run, "cannot arrange for MPI to be shut down");
    }
    Ok(Session { _universe: universe, words: vec![None; SimpleCommunicator::world().size() as usize] })
}

extern "C" fn exit() {
    // While a run is under way MPI is left as it is, and the launcher ends the other processes.
    if let Some(mut session) = SESSION.try_lock().ok().and_then(|mut session| session.take()) {
        Link::new(&mut session).finish(EXITED);
    }
}

/// Runs `work` as this process's rank. It fails if it does on any rank.
pub fn run<T>(work: impl FnOnce(&dyn Communicator) -> Result<T>) -> Result<T> {
    let mut session = SESSION.lock().unwrap_or_else(PoisonError::into_inner);
    let session = match &mut *session {
        Some(session) => session,
        empty => empty.insert(start()?),
    };
    let link = Link::new(session);
    let result = work(&link);
    let failed = link.finish(if result.is_ok() { SUCCEEDED } else { FAILED });
    result.and_then(|value| failed.map_or(Ok(value), |rank| Err(error!(Run, "rank {rank} failed"))))
}

impl<'a> Link<'a> {
    fn new(session: &'a mut Session) -> Self {
        session.words.iter_mut().for_each(|word| *word = word.filter(|word| *word == EXITED));
        Self { world: SimpleCommunicator::world(), words: RefCell::new(&mut session.words) }
    }

    fn receive(&self, source: usize) -> Result<Vec<u8>> {
        let mut data = Vec::new();
        while self.words.borrow()[source].is_none() {
            let (piece, status) = self.world.process_at_rank(source as Rank).receive_vec::<u8>();
            data = if data.is_empty() { piece } else { [data, piece].concat() };
            match status.tag() {
                LAST_PIECE => return Ok(data),
                MORE_PIECES => {}
                word => self.words.borrow_mut()[source] = Some(word),
            }
        }
        Err(deserted(source))
    }

    /// Tells every rank how this one ended, and takes what each still sends. Gives a rank that did not succeed.
    fn finish(self, word: Tag) -> Option<usize> {
        let (rank, words, nothing) = (self.rank(), self.words.into_inner(), [0u8; 0]);
        let others: Vec<usize> = (0..words.len()).filter(|&other| other != rank).collect();
        let peer = |other: usize| self.world.process_at_rank(other as Rank);
        // At the end of the process, the last word of a run that others are still in is not the last.
        let is_last = |tag: Tag| if word == EXITED { tag == EXITED } else { tag >= SUCCEEDED };
        mpi::request::scope(|scope| {
            let sends: Vec<_> =
                others.iter().map(|&other| peer(other).immediate_send_with_tag(scope, &nothing[..], word)).collect();
            while others.iter().any(|&other| words[other].is_none()) {
                for &other in &others {
                    if words[other].is_none() && peer(other).immediate_probe().is_some() {
                        words[other] = Some(peer(other).receive_vec::<u8>().1.tag()).filter(|&tag| is_last(tag));
                    }
                }
                std::thread::yield_now();
            }
            sends.into_iter().for_each(|send| send.wait_without_status());
        });
        others.into_iter().find(|&other| words[other] != Some(SUCCEEDED))
    }
}

impl Communicator for Link<'_> {
    fn rank(&self) -> usize {
        self.world.rank() as usize
    }

    fn exchange(&self, messages: Vec<(usize, Vec<u8>)>, sources: &[usize]) -> Result<Vec<Vec<u8>>> {
        mpi::request::scope(|scope| {
            let mut sends = Vec::new();
            for (peer, data) in &messages {
                let (peer, whole) = (self.world.process_at_rank(*peer as Rank), data.chunks_exact(PIECE_BYTES));
                let last = whole.remainder();
                sends.extend(whole.map(|piece| peer.immediate_send_with_tag(scope, piece, MORE_PIECES)));
                sends.push(peer.immediate_send_with_tag(scope, last, LAST_PIECE));
            }
            // Every source is heard even after one has failed, or it would wait for its send as this rank does.
            let received: Vec<_> = sources.iter().map(|&source| self.receive(source)).collect();
            sends.into_iter().for_each(|send| send.wait_without_status());
            received.into_iter().collect()
        })
    }
}
