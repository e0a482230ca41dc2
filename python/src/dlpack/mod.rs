//! DLPack, by which arrays pass between frameworks without a copy. The structs are those of `dlpack.h`, version 1.

mod export;
mod import;

use std::ffi::{CStr, c_void};

use irc::{ElementType, Tensor};
use irc_runtime::cuda;

pub use self::export::capsule;
pub use self::import::tensor;

/// The host's memory, as `__dlpack_device__` gives it.
pub const CPU: (i32, i32) = (1, 0);
/// The kind of device that a GPU of NVIDIA's is.
const CUDA: i32 = 2;
const VERSION: [u32; 2] = [1, 0];

/// Where a tensor lies, as `__dlpack_device__` gives it.
pub fn device_of(tensor: &Tensor) -> (i32, i32) {
    cuda::location(tensor).map_or(CPU, |(gpu, _)| (CUDA, gpu as i32))
}

#[repr(C)]
struct DlTensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    dtype: DataType,
    shape: *mut i64,
    /// In elements. Null means row-major.
    strides: *mut i64,
    byte_offset: u64,
}

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
struct DataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

impl DataType {
    fn of(element: ElementType) -> Self {
        use ElementType::*;
        let code = match element {
            I8 | I16 | I32 | I64 => 0,
            U8 | U16 | U32 | U64 => 1,
            Bf16 => 4,
            Bool => 6,
            _ => 2,
        };
        Self { code, bits: 8 * element.bytes() as u8, lanes: 1 }
    }

    fn element(self) -> Option<ElementType> {
        use ElementType::*;
        let all = [F32, I64, Bool, F64, F16, Bf16, I32, I16, I8, U64, U32, U16, U8];
        all.into_iter().find(|&element| Self::of(element) == self)
    }
}

type Deleter<M> = Option<unsafe extern "C" fn(*mut M)>;

/// A tensor with the function that gives its memory back. There is one from before version 1, and one since.
trait Managed: Sized + 'static {
    /// The name of a capsule that holds one, and its name once a consumer has taken it.
    const NAME: &CStr;
    const USED_NAME: &CStr;

    fn new(tensor: DlTensor, deleter: Deleter<Self>) -> Self;
    /// None if it is laid out for another major version.
    fn tensor(&self) -> Option<&DlTensor>;
    fn deleter(&self) -> Deleter<Self>;
}

#[repr(C)]
struct Unversioned {
    tensor: DlTensor,
    context: *mut c_void,
    deleter: Deleter<Self>,
}

impl Managed for Unversioned {
    const NAME: &CStr = c"dltensor";
    const USED_NAME: &CStr = c"used_dltensor";

    fn new(tensor: DlTensor, deleter: Deleter<Self>) -> Self {
        Self { tensor, context: std::ptr::null_mut(), deleter }
    }

    fn tensor(&self) -> Option<&DlTensor> {
        Some(&self.tensor)
    }

    fn deleter(&self) -> Deleter<Self> {
        self.deleter
    }
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Deleter<Self>,
    flags: u64,
    tensor: DlTensor,
}

impl Managed for Versioned {
    const NAME: &CStr = c"dltensor_versioned";
    const USED_NAME: &CStr = c"used_dltensor_versioned";

    fn new(tensor: DlTensor, deleter: Deleter<Self>) -> Self {
        Self { version: VERSION, context: std::ptr::null_mut(), deleter, flags: 0, tensor }
    }

    fn tensor(&self) -> Option<&DlTensor> {
        (self.version[0] == VERSION[0]).then_some(&self.tensor)
    }

    fn deleter(&self) -> Deleter<Self> {
        self.deleter
    }
}
