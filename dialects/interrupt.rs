//! Lets a caller stop long work, as Ctrl-C does in Python. The work asks now and then, and ends with an error.

use std::cell::RefCell;
use std::sync::Arc;

use crate::{Result, ensure};

thread_local!(static CURRENT: RefCell<Interrupt> = RefCell::default());

/// Says whether to stop. The default never does.
#[derive(Clone, Default)]
pub struct Interrupt(Option<Arc<dyn Fn() -> bool + Send + Sync>>);

impl Interrupt {
    /// `must_stop` is called often, and from any thread that shares the work. Once true, it must stay so.
    pub fn new(must_stop: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(must_stop)))
    }

    /// The one that this thread heeds.
    pub fn current() -> Self {
        CURRENT.with_borrow(Self::clone)
    }

    /// Has this thread heed the interrupt while it does `work`.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Interrupt);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(std::mem::take(&mut self.0));
            }
        }
        let _restore = Restore(CURRENT.replace(self.clone()));
        work()
    }

    pub fn check(&self) -> Result<()> {
        ensure!(!self.0.as_ref().is_some_and(|must_stop| must_stop()), Run, "interrupted");
        Ok(())
    }
}

/// An error if this thread's work is to stop.
pub fn check() -> Result<()> {
    Interrupt::current().check()
}
