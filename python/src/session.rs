//! An executable with its state. The class of the same name in the package documents each call.

use std::sync::{Mutex, MutexGuard, TryLockError};

use irc::Trainer;
use irc_dialects::error;
use pyo3::prelude::*;

use crate::array::{Inputs, Outputs, outputs};
use crate::call::{released, released_until};
use crate::executable::Executable;

/// A step that is stopped halfway may cost the state, so the first Ctrl-C lets it finish.
pub const INTERRUPTS_TO_STOP_A_STEP: usize = 2;

#[pyclass(frozen, module = "irc_compiler._native")]
pub struct Session(Mutex<Trainer>);

/// It does not wait: the holder may be this very thread, under a signal handler.
pub fn exclusive<T>(state: &Mutex<T>) -> irc::Result<MutexGuard<'_, T>> {
    state.try_lock().map_err(|failure| match failure {
        TryLockError::WouldBlock => error!(Run, "the session is in a step; give each thread a session of its own"),
        TryLockError::Poisoned(_) => error!(Run, "the session lost its state to an internal error"),
    })
}

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, executable: &Executable, state: Inputs) -> PyResult<Self> {
        released(py, || Trainer::new(executable.0.clone(), state.0)).map(|trainer| Self(trainer.into()))
    }

    fn step(&self, py: Python<'_>, inputs: Inputs) -> PyResult<Outputs> {
        released_until(py, INTERRUPTS_TO_STOP_A_STEP, || outputs(exclusive(&self.0)?.step(&inputs.0)?))
    }

    fn state(&self, py: Python<'_>) -> PyResult<Outputs> {
        released(py, || outputs(exclusive(&self.0)?.state()?))
    }
}
