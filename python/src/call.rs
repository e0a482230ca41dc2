//! How the library is called: without the GIL, open to Ctrl-C, and with errors and panics as the package's exceptions.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};

use irc::{Error, ErrorKind};
use irc_dialects::error;
use irc_dialects::interrupt::Interrupt;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::signals::{POLL_INTERVAL, Signals};

/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

/// Does `work` while other Python threads run. Work that runs passes or makes code needs [`in_parallel`].
pub fn released<T: Send>(py: Python<'_>, work: impl FnOnce() -> irc::Result<T> + Send) -> PyResult<T> {
    released_until(py, 1, work)
}

/// As [`released`], for work that is stopped only once so many signals have raised an exception.
pub fn released_until<T: Send>(
    py: Python<'_>,
    exceptions: usize,
    work: impl FnOnce() -> irc::Result<T> + Send,
) -> PyResult<T> {
    let signals = Arc::new(Signals::new());
    let polled = signals.clone();
    let interrupt = Interrupt::new(move || polled.poll() >= exceptions);
    let outcome = py.detach(|| catch_unwind(AssertUnwindSafe(|| interrupt.during(work))));
    match signals.take_exception() {
        Some(raised) => Err(raised),
        None => outcome.unwrap_or_else(|panic| Err(panicked(&*panic))).map_err(exception),
    }
}

/// As [`released`], on threads of the module's own. This one waits, and so stays free to see signals.
pub fn in_parallel<T: Send>(py: Python<'_>, work: impl FnOnce() -> irc::Result<T> + Send) -> PyResult<T> {
    let pool = pool(py)?;
    released(py, || {
        let (interrupt, (sender, receiver)) = (&Interrupt::current(), mpsc::channel());
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| _ = sender.send(interrupt.during(work)));
            loop {
                match receiver.recv_timeout(POLL_INTERVAL) {
                    Ok(outcome) => return outcome,
                    Err(RecvTimeoutError::Timeout) => _ = interrupt.check(),
                    // The scope passes the panic on.
                    Err(RecvTimeoutError::Disconnected) => return Err(error!(Internal, "the work gave no result")),
                }
            }
        })
    })
}

/// A forked child has none of its parent's threads, so rayon's global pool would leave it waiting for ever.
fn pool(_holds_the_gil_so_nothing_forks: Python<'_>) -> PyResult<&'static ThreadPool> {
    static POOL: Mutex<Option<(u32, &ThreadPool)>> = Mutex::new(None);
    let (mut kept, process) = (POOL.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
    if let Some((_, pool)) = kept.filter(|&(owner, _)| owner == process) {
        return Ok(pool);
    }
    let builder = ThreadPoolBuilder::new().stack_size(STACK_BYTES).thread_name(|number| format!("irc-pass-{number}"));
    let pool = builder.build().map_err(|cause| exception(error!(Run, "cannot start threads: {cause}")))?;
    Ok(kept.insert((process, Box::leak(Box::new(pool)))).1)
}

fn panicked(panic: &dyn Any) -> Error {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    error!(Internal, "irc panicked: {}", message.unwrap_or("no reason was given"))
}

/// The exception of `irc_compiler.errors` for an error's kind.
pub fn exception(error: Error) -> PyErr {
    let class = match error.kind() {
        ErrorKind::Syntax => "ParseError",
        ErrorKind::Invalid => "InvalidError",
        ErrorKind::Unsupported => "UnsupportedError",
        ErrorKind::Input => "InputError",
        ErrorKind::Run => "RunError",
        ErrorKind::Io => "FileError",
        _ => "InternalError",
    };
    let make = |py: Python<'_>| {
        let errors = py.import("irc_compiler.errors")?;
        let exception = errors.getattr(class)?.call1((error.to_string(),))?;
        if let Some(place) = error.place() {
            let fields = (&place.file, place.line, place.column, &place.source_line);
            exception.setattr("place", errors.getattr("Place")?.call1(fields)?)?;
        }
        Ok(PyErr::from_value(exception))
    };
    Python::attach(make).unwrap_or_else(|failure| failure)
}
