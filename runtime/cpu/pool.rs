//! Threads that stay awake between kernels.
//!
//! A model launches hundreds of kernels that last microseconds, which is less than it takes to wake a thread. So
//! workers spin for a while before they sleep, and the caller never waits for one that has not started.

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// How long an idle worker stays awake.
const PATIENCE: Duration = Duration::from_millis(2);
const SPINS_BETWEEN_YIELDS: usize = 256;
/// A thread claims this part of what is left of a range, so that claims are few and the last ones small.
const CLAIM_DIVISOR: usize = 4;

const NO_JOB: u64 = 0;
const SHUT_DOWN: u64 = u64::MAX;

/// Takes the number of the thread and the tasks to run.
type Work<'a> = dyn Fn(usize, Range<usize>) + Sync + 'a;

/// The tasks that one thread starts on. Others help when they have finished their own.
#[derive(Default)]
#[repr(align(128))]
struct TaskRange {
    next: AtomicUsize,
    end: AtomicUsize,
}

struct Job {
    work: *const Work<'static>,
    least_claim: usize,
}

struct Board {
    /// The number of the job that workers may join.
    open: AtomicU64,
    joined: AtomicUsize,
    job: UnsafeCell<Option<Job>>,
    ranges: Box<[TaskRange]>,
}

// SAFETY: `job` is written only while no job is open and no worker is in one, and what it points to is `Sync`.
unsafe impl Sync for Board {}
// SAFETY: as above.
unsafe impl Send for Board {}

pub struct Pool {
    board: Arc<Board>,
    workers: Vec<JoinHandle<()>>,
    jobs: u64,
    process: u32,
}

impl Pool {
    /// The caller is one of the `threads`. If the system refuses some, the others do their shares.
    pub fn new(threads: usize) -> Pool {
        let ranges = (0..threads.max(1)).map(|_| TaskRange::default()).collect();
        let board = Arc::new(Board { open: NO_JOB.into(), joined: 0.into(), job: None.into(), ranges });
        let spawn = |number| {
            let board = Arc::clone(&board);
            thread::Builder::new().name(format!("irc-worker-{number}")).spawn(move || board.serve(number)).ok()
        };
        Pool { workers: (1..threads).map_while(spawn).collect(), board, jobs: NO_JOB, process: std::process::id() }
    }

    /// Whether this process is a fork of the one that has the workers.
    pub fn is_orphaned(&self) -> bool {
        self.process != std::process::id()
    }

    pub fn threads(&self) -> usize {
        self.board.ranges.len()
    }

    /// Calls `work` with ranges that cover `0..tasks`, of `least_claim` tasks or more where there are so many left.
    /// `work` must not panic.
    pub fn run(&mut self, tasks: usize, least_claim: usize, work: &Work<'_>) {
        if tasks <= least_claim || self.workers.is_empty() {
            return work(0, 0..tasks);
        }
        let board = &*self.board;
        let start = |number: usize| (tasks as u128 * number as u128).div_ceil(board.ranges.len() as u128) as usize;
        for (number, range) in board.ranges.iter().enumerate() {
            range.next.store(start(number), Relaxed);
            range.end.store(start(number + 1), Relaxed);
        }
        // SAFETY: no worker is in a job now, and this call returns only when that is so again, so `work` outlives
        // every use of the pointer.
        unsafe {
            let work = std::mem::transmute::<*const Work<'_>, *const Work<'static>>(work);
            *board.job.get() = Some(Job { work, least_claim: least_claim.max(1) });
        }
        self.jobs += 1;
        board.open.store(self.jobs, SeqCst);
        self.wake();
        // SAFETY: the job was posted above.
        unsafe { board.take_part(0) };
        board.open.store(NO_JOB, SeqCst);
        while !spin_until(|| board.joined.load(SeqCst) == 0) {
            thread::yield_now();
        }
    }

    fn wake(&self) {
        self.workers.iter().for_each(|worker| worker.thread().unpark());
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if self.is_orphaned() {
            return self.workers.drain(..).for_each(std::mem::forget);
        }
        self.board.open.store(SHUT_DOWN, SeqCst);
        self.wake();
        self.workers.drain(..).for_each(|worker| _ = worker.join());
    }
}

impl Board {
    fn serve(&self, thread: usize) {
        let mut last = NO_JOB;
        loop {
            last = self.next_job(last);
            if last == SHUT_DOWN {
                return;
            }
            self.joined.fetch_add(1, SeqCst);
            if self.open.load(SeqCst) == last {
                // SAFETY: the job was still open after this thread was counted, so its owner waits for it.
                unsafe { self.take_part(thread) };
            }
            self.joined.fetch_sub(1, SeqCst);
        }
    }

    fn next_job(&self, last: u64) -> u64 {
        let idle_since = Instant::now();
        let mut job = NO_JOB;
        while !spin_until(|| {
            job = self.open.load(SeqCst);
            job != NO_JOB && job != last
        }) {
            if idle_since.elapsed() < PATIENCE { thread::yield_now() } else { thread::park() }
        }
        job
    }

    /// # Safety
    /// A job must be posted, and stay so until this returns.
    unsafe fn take_part(&self, thread: usize) {
        // SAFETY: as the caller promises.
        let Some(Job { work, least_claim }) = (unsafe { &*self.job.get() }) else { return };
        for range in self.ranges[thread..].iter().chain(&self.ranges[..thread]) {
            let end = range.end.load(Relaxed);
            let claim_end = |next: usize| end.min(next + ((end - next) / CLAIM_DIVISOR).max(*least_claim));
            while let Ok(next) = range.next.fetch_update(Relaxed, Relaxed, |next| (next < end).then(|| claim_end(next)))
            {
                // SAFETY: as the caller promises.
                unsafe { (**work)(thread, next..claim_end(next)) };
            }
        }
    }
}

/// Spins for a few microseconds at most, and says whether the condition came to hold.
fn spin_until(mut condition: impl FnMut() -> bool) -> bool {
    for _ in 0..SPINS_BETWEEN_YIELDS {
        if condition() {
            return true;
        }
        std::hint::spin_loop();
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once() {
        let mut pool = Pool::new(3);
        for tasks in 1..300 {
            let counts: Vec<AtomicUsize> = (0..tasks).map(|_| 0.into()).collect();
            pool.run(tasks, tasks % 5, &|_, range| range.for_each(|task| _ = counts[task].fetch_add(1, Relaxed)));
            assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
        }
    }
}
