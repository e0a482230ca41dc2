//! The `irc` command, and what its snapshots hold.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;

use crate::call::in_parallel;

/// Gives the exit status, unless it ends the process itself.
#[pyfunction]
pub fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| irc::driver::run_with(arguments))
}

#[pyfunction]
pub fn render_snapshot(py: Python<'_>, file: PathBuf) -> PyResult<String> {
    in_parallel(py, || irc::snapshot::render(file))
}
