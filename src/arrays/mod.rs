//! Named arrays: the inputs and outputs of a run.

pub(crate) mod random;

use std::path::Path;

use indexmap::IndexMap;
use irc_dialects::interp::{Tensor, array};
use irc_dialects::{Result, did_you_mean, error};
use irc_formats::arrays::{numpy, safetensors};

/// Tensors by name, in the order in which they were added.
#[derive(Clone, Debug, Default)]
pub struct Arrays(pub(crate) IndexMap<String, Tensor>);

impl Arrays {
    /// Reads a NumPy `.npz` file.
    pub fn read_npz(path: impl AsRef<Path>) -> Result<Self> {
        numpy::read_npz(path.as_ref()).map(Self)
    }

    /// Writes a NumPy `.npz` file. NumPy has no `bf16`, so such a tensor is stored as `f32`, which is exact.
    pub fn write_npz(&self, path: impl AsRef<Path>) -> Result<()> {
        numpy::write_npz(&self.0, path.as_ref())
    }

    /// Reads a `.safetensors` file. It is mapped, so it must not change while its tensors live.
    pub fn read_safetensors(path: impl AsRef<Path>) -> Result<Self> {
        safetensors::read(path.as_ref()).map(Self)
    }

    /// Writes a `.safetensors` file.
    pub fn write_safetensors(&self, path: impl AsRef<Path>) -> Result<()> {
        safetensors::write(&self.0, path.as_ref())
    }

    /// Adds a tensor, in place of any with the same name.
    pub fn insert(&mut self, name: impl Into<String>, tensor: Tensor) {
        self.0.insert(name.into(), tensor);
    }

    /// The tensor with this name.
    pub fn get(&self, name: &str) -> Result<&Tensor> {
        let hint = || did_you_mean(name, self.0.keys().map(String::as_str));
        self.0.get(name).ok_or_else(|| error!(Input, "there is no array `{name}`{}", hint()))
    }

    /// Each name with its tensor.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        self.0.iter().map(|(name, tensor)| (name.as_str(), tensor))
    }
}

impl<Name: Into<String>> FromIterator<(Name, Tensor)> for Arrays {
    fn from_iter<I: IntoIterator<Item = (Name, Tensor)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect())
    }
}

/// The index of the element that comes after `position` others in row-major order.
pub(crate) fn unravel(position: usize, shape: &[usize]) -> Vec<usize> {
    array::strides(shape).iter().zip(shape).map(|(stride, size)| position / stride % size).collect()
}
