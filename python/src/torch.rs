//! PyTorch's graphs, which `irc_compiler.torch` writes as JSON.

use irc::Builder;
use irc_dialects::internal::*;
use irc_formats::torch;
use pyo3::prelude::*;

use crate::array::Inputs;
use crate::call::released;
use crate::program::Program;

#[pyfunction]
pub fn read_torch(py: Python<'_>, graph: &str, weights: Inputs) -> PyResult<Program> {
    let weights = weights.0.iter().map(|(name, tensor)| (name.to_owned(), tensor.clone())).collect();
    released(py, || irc::Program::from_builder(Builder::resume(torch::read(graph, &weights)?))).map(Program)
}

/// The position of each call that has no translation, with the reason.
#[pyfunction]
pub fn torch_refusals(py: Python<'_>, graph: &str) -> PyResult<Vec<(usize, String)>> {
    let refusals = released(py, || torch::refusals(graph))?;
    Ok(refusals.into_iter().map(|(position, error)| (position, error.message().to_owned())).collect())
}

#[pyfunction]
pub fn translates_torch(overload: &str) -> bool {
    torch::is_known(overload)
}
