//! Letters between threads: one mailbox a rank, and no waiting for a rank that has stopped.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use irc_dialects::Result;

use crate::lock;
use crate::ranks::common::deserted;

/// How long a rank stays awake for a letter. Waking a thread takes longer than most collectives.
const PATIENCE: Duration = Duration::from_micros(500);
const NOBODY: usize = usize::MAX;

pub struct Post<L> {
    mailboxes: Vec<Mailbox<L>>,
}

struct Mailbox<L> {
    /// With their senders, in the order in which they came.
    letters: Mutex<VecDeque<(usize, L)>>,
    /// The rank for whose letter the owner sleeps. Nobody else wakes it.
    awaited: AtomicUsize,
    bell: Condvar,
    has_stopped: AtomicBool,
}

/// One rank's use of the post. Dropping it tells the others that the rank has stopped.
pub struct Desk<'a, L> {
    post: &'a Post<L>,
    rank: usize,
    is_deserted: Cell<bool>,
}

impl<L> Post<L> {
    pub fn new(ranks: usize) -> Self {
        let mailbox = |_| Mailbox {
            letters: Mutex::default(),
            awaited: NOBODY.into(),
            bell: Condvar::new(),
            has_stopped: false.into(),
        };
        Self { mailboxes: (0..ranks).map(mailbox).collect() }
    }

    pub fn desk(&self, rank: usize) -> Desk<'_, L> {
        Desk { post: self, rank, is_deserted: false.into() }
    }
}

impl<L> Mailbox<L> {
    fn wake_if_awaiting(&self, sender: usize) {
        if self.awaited.load(SeqCst) == sender {
            // The owner holds the lock from its last look until it sleeps.
            drop(lock(&self.letters));
            self.bell.notify_one();
        }
    }
}

impl<L> Desk<'_, L> {
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// Whether this rank has waited in vain for one that stopped.
    pub fn is_deserted(&self) -> bool {
        self.is_deserted.get()
    }

    pub fn send(&self, receiver: usize, letter: L) {
        let mailbox = &self.post.mailboxes[receiver];
        lock(&mailbox.letters).push_back((self.rank, letter));
        mailbox.wake_if_awaiting(self.rank);
    }

    /// The oldest letter from a rank that `is_wanted`.
    pub fn receive(&self, sender: usize, is_wanted: impl Fn(&L) -> bool) -> Result<L> {
        let (mailbox, since) = (&self.post.mailboxes[self.rank], Instant::now());
        let mut may_sleep = false;
        let mut letters = lock(&mailbox.letters);
        let letter = loop {
            // While the lock is held no letter comes, so a sender that has stopped has no more to come.
            let position = letters.iter().position(|(from, letter)| *from == sender && is_wanted(letter));
            if position.is_some() || self.post.mailboxes[sender].has_stopped.load(SeqCst) {
                break position.and_then(|position| letters.remove(position));
            }
            if may_sleep {
                letters = mailbox.bell.wait(letters).unwrap_or_else(PoisonError::into_inner);
            } else if since.elapsed() > PATIENCE {
                mailbox.awaited.store(sender, SeqCst);
                may_sleep = true;
            } else {
                drop(letters);
                std::thread::yield_now();
                letters = lock(&mailbox.letters);
            }
        };
        mailbox.awaited.store(NOBODY, SeqCst);
        self.is_deserted.set(self.is_deserted.get() || letter.is_none());
        letter.map(|(_, letter)| letter).ok_or_else(|| deserted(sender))
    }
}

impl<L> Drop for Desk<'_, L> {
    fn drop(&mut self) {
        self.post.mailboxes[self.rank].has_stopped.store(true, SeqCst);
        for mailbox in &self.post.mailboxes {
            mailbox.wake_if_awaiting(self.rank);
        }
    }
}
