//! Runs Python's signal handlers while irc works. Python itself runs them only between its own instructions.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

/// A poll waits for the GIL, which a busy thread gives up only after some milliseconds.
pub const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The signals during one call.
pub struct Signals {
    caller: ThreadId,
    state: Mutex<State>,
}

struct State {
    last_poll: Instant,
    exceptions: Vec<PyErr>,
}

impl Signals {
    pub fn new() -> Self {
        Self {
            caller: thread::current().id(),
            state: State { last_poll: Instant::now(), exceptions: Vec::new() }.into(),
        }
    }

    /// How many handlers have raised an exception so far. Any thread may ask, but only the caller's runs them.
    pub fn poll(&self) -> usize {
        if thread::current().id() == self.caller && self.lock().last_poll.elapsed() >= POLL_INTERVAL {
            let raised = is_main_thread().then(|| Python::attach(|py| py.check_signals().err())).flatten();
            let mut state = self.lock();
            state.exceptions.extend(raised);
            state.last_poll = Instant::now();
        }
        self.lock().exceptions.len()
    }

    pub fn take_exception(&self) -> Option<PyErr> {
        self.lock().exceptions.pop()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Python runs handlers on no other.
fn is_main_thread() -> bool {
    // SAFETY: the calls have no conditions.
    unsafe { libc::gettid() == libc::getpid() }
}
