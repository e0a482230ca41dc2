//! A tensor as an array of another framework.

use irc::Tensor;
use irc_dialects::interp::array::strides;
use pyo3::ffi;
use pyo3::prelude::*;

use super::{DataType, DlTensor, Managed, Unversioned, VERSION, Versioned, device_of};

/// A capsule for a consumer that reads up to this major version. It may write to the tensor's memory.
pub fn capsule(py: Python<'_>, tensor: Tensor, major_version: u32) -> PyResult<Bound<'_, PyAny>> {
    if major_version >= VERSION[0] { wrap::<Versioned>(py, tensor) } else { wrap::<Unversioned>(py, tensor) }
}

/// The struct that the consumer sees, and behind it what that points to.
#[repr(C)]
struct Exported<M> {
    managed: M,
    _tensor: Tensor,
    _shape: Vec<i64>,
    _strides: Vec<i64>,
}

fn wrap<M: Managed>(py: Python<'_>, tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    let mut shape: Vec<i64> = tensor.shape().iter().map(|&size| size as i64).collect();
    let mut strides: Vec<i64> = strides(tensor.shape()).iter().map(|&stride| stride as i64).collect();
    let (device_type, device_id) = device_of(&tensor);
    let data = match irc_runtime::cuda::location(&tensor) {
        _ if tensor.count() == 0 => std::ptr::null_mut(),
        Some((_, address)) => std::ptr::without_provenance_mut(address as usize),
        None => tensor.bytes().as_ptr().cast_mut().cast(),
    };
    let description = DlTensor {
        data,
        device_type,
        device_id,
        ndim: shape.len() as i32,
        dtype: DataType::of(tensor.element()),
        shape: shape.as_mut_ptr(),
        strides: strides.as_mut_ptr(),
        byte_offset: 0,
    };
    let managed = M::new(description, Some(delete::<M>));
    let exported = Box::into_raw(Box::new(Exported { managed, _tensor: tensor, _shape: shape, _strides: strides }));
    // SAFETY: the box starts with the struct that the name promises. The capsule or its consumer frees it, or else we.
    unsafe {
        let capsule = ffi::PyCapsule_New(exported.cast(), M::NAME.as_ptr(), Some(delete_if_unused::<M>));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete::<M>(exported.cast()))
    }
}

/// # Safety
/// `managed` must come from [`wrap`], and not be used again.
unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: as the caller promises.
    drop(unsafe { Box::from_raw(managed.cast::<Exported<M>>()) });
}

/// # Safety
/// `capsule` must come from [`wrap`], and be at its end.
unsafe extern "C" fn delete_if_unused<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: a consumer that takes the tensor renames the capsule, so under this name it is still ours.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) != 0 {
            delete::<M>(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast());
        }
    }
}
