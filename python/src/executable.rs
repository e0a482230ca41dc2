//! A compiled program. The class of the same name in the package documents each call.

use std::path::PathBuf;

use irc::KernelProfile;
use pyo3::prelude::*;

use crate::array::{Inputs, Outputs, outputs};
use crate::call::{in_parallel, released};
use crate::options::Options;
use crate::program::Program;

#[pyclass(frozen, module = "irc_compiler._native")]
pub struct Executable(pub irc::Executable);

/// The fields of a [`KernelProfile`] in their order, with the time in seconds.
type ProfileParts = (String, String, Vec<String>, u64, f64, u64, u64);

#[pymethods]
impl Executable {
    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf, options: &Options) -> PyResult<Self> {
        in_parallel(py, || irc::Executable::open(path, &options.0)).map(Self)
    }

    fn program(&self, py: Python<'_>) -> PyResult<Program> {
        released(py, || Ok(self.0.program())).map(Program)
    }

    fn run(&self, py: Python<'_>, inputs: Inputs) -> PyResult<Outputs> {
        released(py, || outputs(self.0.run(&inputs.0)?))
    }

    fn profile(&self, py: Python<'_>, inputs: Inputs, runs: usize) -> PyResult<Vec<ProfileParts>> {
        let parts = |KernelProfile { name, value, operations, launches, time, flops, bytes, .. }| {
            (name, value, operations, launches, time.as_secs_f64(), flops, bytes)
        };
        Ok(released(py, || self.0.profile(&inputs.0, runs))?.into_iter().map(parts).collect())
    }
}
