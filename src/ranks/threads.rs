//! Ranks as threads of one process.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use irc_dialects::dist::Communicator;
use irc_dialects::{Result, error};

use super::deserted;

pub const MAX_RANKS: usize = 1024;

/// A sender and its data. None is its last word, so that nobody waits for a rank that has stopped.
type Letter = (usize, Option<Vec<u8>>);

struct Link<'a> {
    rank: usize,
    peers: &'a [Sender<Letter>],
    inbox: Receiver<Letter>,
    /// By sender, what came before it was asked for.
    early: RefCell<Vec<VecDeque<Option<Vec<u8>>>>>,
    /// Whether this rank failed only because another did.
    is_deserted: Cell<bool>,
}

impl Link<'_> {
    fn receive(&self, source: usize) -> Option<Vec<u8>> {
        let mut early = self.early.borrow_mut();
        while early[source].is_empty() {
            let (sender, data) = self.inbox.recv().ok()?;
            early[sender].push_back(data);
        }
        early[source].pop_front().flatten()
    }
}

impl Communicator for Link<'_> {
    fn rank(&self) -> usize {
        self.rank
    }

    fn exchange(&self, messages: Vec<(usize, Vec<u8>)>, sources: &[usize]) -> Result<Vec<Vec<u8>>> {
        // A rank that has stopped reports its own error, so a letter to it may be lost.
        messages.into_iter().for_each(|(peer, data)| _ = self.peers[peer].send((self.rank, Some(data))));
        let received = sources.iter().map(|&source| self.receive(source).ok_or_else(|| deserted(source)));
        received.collect::<Result<_>>().inspect_err(|_| self.is_deserted.set(true))
    }
}

impl Drop for Link<'_> {
    fn drop(&mut self) {
        self.peers.iter().for_each(|peer| _ = peer.send((self.rank, None)));
    }
}

/// Runs `work` on each rank. Of several errors, it gives the first that no other rank caused.
pub fn run<T: Send>(ranks: usize, work: impl Fn(&dyn Communicator) -> Result<T> + Sync) -> Result<Vec<T>> {
    let (peers, inboxes): (Vec<_>, Vec<_>) = (0..ranks).map(|_| channel()).unzip();
    let mut outcomes: Vec<(bool, Result<T>)> = thread::scope(|scope| {
        let start = |(rank, inbox)| {
            let early = RefCell::new(vec![VecDeque::new(); ranks]);
            let (link, work) = (Link { rank, peers: &peers, inbox, early, is_deserted: Cell::new(false) }, &work);
            thread::Builder::new().name(format!("rank {rank}")).spawn_scoped(scope, move || {
                let result = work(&link);
                (link.is_deserted.get(), result)
            })
        };
        let threads: Vec<_> = inboxes.into_iter().enumerate().map(start).collect();
        let finish = |thread: std::io::Result<thread::ScopedJoinHandle<'_, _>>| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(cause) => (false, Err(error!(Run, "cannot start a thread for each of {ranks} ranks: {cause}"))),
        };
        threads.into_iter().map(finish).collect()
    });
    outcomes.sort_by_key(|outcome| outcome.0);
    outcomes.into_iter().map(|outcome| outcome.1).collect()
}
