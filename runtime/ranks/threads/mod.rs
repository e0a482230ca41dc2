//! Ranks as threads of one process.

mod link;
mod post;
mod stretch;

use std::panic::resume_unwind;
use std::thread;

use irc_dialects::dist::Communicator;
use irc_dialects::interrupt::Interrupt;
use irc_dialects::{Result, error};

use self::link::ThreadLink;
use self::post::Post;
use crate::heap::Heap;

pub const MAX_RANKS: usize = 1024;

struct RankOutcome<T> {
    result: Result<T>,
    /// Whether the rank failed only because another did.
    is_deserted: bool,
}

/// Runs `work` on each rank, the first of them on this thread. Of several errors, it gives the first that no other
/// rank caused.
pub fn run<T: Send>(ranks: usize, heap: &Heap, work: impl Fn(&dyn Communicator) -> Result<T> + Sync) -> Result<Vec<T>> {
    let post = Post::new(ranks);
    let link = |rank| ThreadLink::new(post.desk(rank), heap);
    let interrupt = Interrupt::current();
    let act = |link: ThreadLink<'_>| {
        let result = interrupt.during(|| work(&link));
        RankOutcome { result, is_deserted: link.is_deserted() }
    };
    let mut outcomes = thread::scope(|scope| {
        let first = link(0);
        let start = |rank| {
            // If no thread starts, the link is dropped, which tells the others that its rank has stopped.
            let (link, act) = (link(rank), &act);
            thread::Builder::new().name(format!("rank {rank}")).spawn_scoped(scope, move || act(link))
        };
        let threads: Vec<_> = (1..ranks).map(start).collect();
        let mut outcomes = vec![act(first)];
        outcomes.extend(threads.into_iter().map(|thread| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
            Err(cause) => RankOutcome {
                result: Err(error!(Run, "cannot start a thread for each of {ranks} ranks: {cause}")),
                is_deserted: false,
            },
        }));
        outcomes
    });
    outcomes.sort_by_key(|outcome| outcome.is_deserted);
    outcomes.into_iter().map(|outcome| outcome.result).collect()
}
