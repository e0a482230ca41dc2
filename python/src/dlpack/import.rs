//! Another framework's array as a tensor.

use std::sync::Arc;

use irc::{ElementType, Tensor};
use irc_dialects::internal::*;
use irc_dialects::interp::{Storage, byte_size};
use irc_dialects::{ensure, error};
use pyo3::ffi;
use pyo3::prelude::*;

use super::{CPU, CUDA, DlTensor, Managed, Unversioned, Versioned};
use crate::strided::{Runs, Stride};

/// The host's memory, pinned by CUDA.
const CUDA_HOST: i32 = 3;

/// Takes the array out of a capsule. It shares the memory if that is row-major, and else copies it.
pub fn tensor(capsule: &Bound<'_, PyAny>) -> irc::Result<Tensor> {
    if let Some(loan) = Loan::<Versioned>::take(capsule) {
        return loan.into_tensor(capsule.py());
    }
    let loan = Loan::<Unversioned>::take(capsule);
    loan.ok_or_else(|| error!(Input, "it gave no DLPack capsule, or a used one"))?.into_tensor(capsule.py())
}

/// Memory that its producer keeps alive until this is dropped.
struct Loan<M: Managed> {
    managed: *mut M,
    first: *const u8,
    /// How many bytes from `first` on are the array, once it is known to be row-major.
    length: usize,
}

// SAFETY: the memory is only read, and DLPack lets any thread call a deleter, with or without the GIL.
unsafe impl<M: Managed> Send for Loan<M> {}
// SAFETY: as above.
unsafe impl<M: Managed> Sync for Loan<M> {}

impl<M: Managed> Loan<M> {
    fn take(capsule: &Bound<'_, PyAny>) -> Option<Self> {
        // SAFETY: the test of validity takes any object. The new name leaves the deleter to us.
        unsafe {
            (ffi::PyCapsule_IsValid(capsule.as_ptr(), M::NAME.as_ptr()) != 0).then(|| {
                let managed = ffi::PyCapsule_GetPointer(capsule.as_ptr(), M::NAME.as_ptr()).cast();
                ffi::PyCapsule_SetName(capsule.as_ptr(), M::USED_NAME.as_ptr());
                Self { managed, first: std::ptr::dangling(), length: 0 }
            })
        }
    }

    fn into_tensor(mut self, py: Python<'_>) -> irc::Result<Tensor> {
        // SAFETY: a capsule of this name points to this struct, which lives until its deleter is called.
        let tensor = unsafe { &*self.managed }.tensor();
        let tensor = tensor.ok_or_else(|| error!(Unsupported, "its DLPack version is not 1"))?;
        ensure!(
            [CPU.0, CUDA, CUDA_HOST].contains(&tensor.device_type),
            Input,
            "it is not in the host's memory or a CUDA GPU's"
        );
        let element = tensor.dtype.element().ok_or_else(|| error!(Input, "irc has no such element type"))?;
        let shape: Vec<usize> = per_dim(tensor, &tensor.shape).iter().map(|&size| size as usize).collect();
        let length = byte_size(element, &shape)?;
        if length == 0 {
            return Tensor::from_bytes(element, &shape, Vec::new());
        }
        ensure!(!tensor.data.is_null(), Input, "it has no data");
        self.first = tensor.data.cast::<u8>().wrapping_add(tensor.byte_offset as usize);

        let strides = per_dim(tensor, &tensor.strides).iter().zip(&shape);
        let strides = strides
            .map(|(&stride, &size)| Stride { size, bytes: (stride as isize).wrapping_mul(element.bytes() as isize) });
        let runs = Runs::new(strides.collect(), element.bytes());
        if tensor.device_type == CUDA {
            ensure!(runs.is_row_major(), Input, "it lies on a GPU and is not row-major; make it contiguous first");
            let (gpu, address) = (tensor.device_id as usize, self.first.addr() as u64);
            // SAFETY: the loan keeps the bytes, and a producer that is told of no stream takes the default one.
            let storage = unsafe { irc_runtime::cuda::lent(gpu, address, length, Box::new(self))? };
            return Tensor::from_storage(element, &shape, storage, 0);
        }
        let tensor = if runs.is_row_major() {
            self.length = length;
            Tensor::from_storage(element, &shape, Arc::new(self), 0)?
        } else {
            Tensor::from_bytes(element, &shape, py.detach(|| self.gather(&runs))?)?
        };
        with_plain_bools(tensor)
    }

    fn gather(&self, runs: &Runs) -> irc::Result<Vec<u8>> {
        // SAFETY: the runs are those that the producer's shape and strides describe.
        unsafe { runs.gather(self.first) }
    }
}

/// The tensor's shape or strides. There are none where the pointer is null.
fn per_dim<'a>(tensor: &DlTensor, numbers: &'a *mut i64) -> &'a [i64] {
    // SAFETY: each has a number for every dim, and lives as long as the tensor.
    if numbers.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(*numbers, tensor.ndim as usize) } }
}

/// Kernels take a bool to be 0 or 1, but a view of other bytes as bools may hold any.
fn with_plain_bools(tensor: Tensor) -> irc::Result<Tensor> {
    if tensor.element() != ElementType::Bool || tensor.bytes().iter().fold(0, |all, byte| all | byte) <= 1 {
        return Ok(tensor);
    }
    Tensor::new(tensor.shape(), tensor.to_vec::<bool>()?)
}

impl<M: Managed> Storage for Loan<M> {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the producer keeps the bytes alive, and the manual asks that they stay unchanged while irc has them.
        unsafe { std::slice::from_raw_parts(self.first, self.length) }
    }
}

impl<M: Managed> Drop for Loan<M> {
    fn drop(&mut self) {
        // SAFETY: the struct is live, and this is the one call of its deleter.
        unsafe {
            if let Some(deleter) = (*self.managed).deleter() {
                deleter(self.managed);
            }
        }
    }
}
