//! Arrays on their way in and out.

use std::sync::Arc;

use irc::{Arrays, ElementType, Tensor};
use irc_dialects::internal::*;
use irc_runtime::{Processor, cuda};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::call::exception;
use crate::dlpack;

/// A result up to this size is copied out of its executable's heap, so that a list of losses holds no heap alive.
const COPIED_BYTES: usize = 256;

/// A result in memory of its own. `numpy.from_dlpack` and `torch.from_dlpack` take it without a copy; on a GPU,
/// only the second does.
#[pyclass(frozen, module = "irc_compiler")]
pub struct Array(Tensor);

impl Array {
    /// Copies a tensor that shares its memory with an input, a weight or another result, since Python may write to it.
    fn owning(tensor: Tensor) -> irc::Result<Self> {
        if cuda::location(&tensor).is_some() {
            return if cuda::is_sole_owner(&tensor) { Ok(tensor) } else { cuda::placed(&tensor, Processor::Cuda) }
                .map(Self);
        }
        let (storage, _) = tensor.storage();
        if storage.is_writable() && Arc::strong_count(storage) == 1 && tensor.bytes().len() > COPIED_BYTES {
            return Ok(Self(tensor));
        }
        let (element, shape) = (tensor.element(), tensor.shape().to_vec());
        Tensor::from_bytes(element, &shape, tensor.into_bytes()?).map(Self)
    }

    fn reinterpreted(tensor: &Tensor, element: ElementType) -> PyResult<Self> {
        let (storage, offset) = tensor.storage();
        Tensor::from_storage(element, tensor.shape(), storage.clone(), offset).map(Self).map_err(exception)
    }
}

#[pymethods]
impl Array {
    /// The size of each dim.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape())
    }

    /// The element type, as programs write it: `f32`, `bf16`, `i64`, `bool`.
    #[getter]
    fn element(&self) -> String {
        self.0.element().to_string()
    }

    /// NumPy has `bf16` only through `ml_dtypes`, which DLPack does not carry, so such an array travels as `u16`.
    #[staticmethod]
    fn _bf16_from_bits(bits: &Bound<'_, PyAny>) -> PyResult<Self> {
        Self::reinterpreted(&tensor("bits", bits)?, ElementType::Bf16)
    }

    fn _bits_of_bf16(&self) -> PyResult<Self> {
        Self::reinterpreted(&self.0, ElementType::U16)
    }

    /// The array itself, or a copy if it lies on a GPU.
    fn _on_host(&self) -> PyResult<Self> {
        if dlpack::device_of(&self.0) == dlpack::CPU {
            return Ok(Self(self.0.clone()));
        }
        Tensor::from_bytes(self.0.element(), self.0.shape(), self.0.bytes().to_vec()).map(Self).map_err(exception)
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<i64>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        // A result on a GPU is complete, so any stream may read it.
        let own = dlpack::device_of(&self.0);
        let is_elsewhere = dl_device.is_some_and(|device| device != own);
        if own == dlpack::CPU && (is_elsewhere || stream.is_some_and(|stream| stream != -1)) {
            return Err(PyBufferError::new_err("the array is in the host's memory, and has no stream"));
        } else if is_elsewhere {
            return Err(PyBufferError::new_err(format!("the array lies on GPU {}", own.1)));
        }
        let tensor =
            if copy == Some(true) { Self::owning(self.0.clone()).map_err(exception)?.0 } else { self.0.clone() };
        dlpack::capsule(py, tensor, max_version.map_or(0, |version| version.0))
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        dlpack::device_of(&self.0)
    }

    fn __repr__(&self) -> String {
        format!("Array({:?})", self.0)
    }
}

/// An [`Array`], or what a DLPack capsule holds.
fn tensor(name: &str, array: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    match array.cast::<Array>() {
        Ok(array) => Ok(array.get().0.clone()),
        Err(_) => dlpack::tensor(array).map_err(|error| exception(error.context(format_args!("the array `{name}`")))),
    }
}

/// A dict of [`Array`]s and DLPack capsules.
pub struct Inputs(pub Arrays);

impl<'py> FromPyObject<'_, 'py> for Inputs {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let mut arrays = Arrays::default();
        for (name, array) in object.cast::<PyDict>()?.iter() {
            let name: String = name.extract()?;
            let tensor = tensor(&name, &array)?;
            arrays.insert(name, tensor);
        }
        Ok(Self(arrays))
    }
}

/// Each name with its array, in order.
pub type Outputs = Vec<(String, Array)>;

pub fn outputs(arrays: Arrays) -> irc::Result<Outputs> {
    let tensors: Vec<_> = arrays.iter().map(|(name, tensor)| (name.to_owned(), tensor.clone())).collect();
    drop(arrays);
    tensors.into_iter().map(|(name, tensor)| Ok((name, Array::owning(tensor)?))).collect()
}
