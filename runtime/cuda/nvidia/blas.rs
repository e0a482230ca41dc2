//! Products through cuBLASLt.

use std::ffi::c_void;
use std::sync::Arc;

use cudarc::cublaslt::result::{self, CublasError};
use cudarc::cublaslt::sys::{
    self, cublasComputeType_t as Compute, cublasLtEpilogue_t as Epilogue, cublasLtMatmulDescAttributes_t as Operation,
    cublasLtMatmulPreferenceAttributes_t as Preference, cublasLtMatrixLayoutAttribute_t as Layout,
    cudaDataType_t as DataType,
};
use cudarc::driver::sys::CUstream;
use irc_dialects::ir::ElementType;
use irc_dialects::{Result, ensure, error};
use irc_passes::lower::launch::Activation;
use rustc_hash::FxHashMap;

use super::Card;
use crate::cuda::memory::{ALIGNMENT, GpuBuffer};
use crate::cuda::product::{Matrices, Product};

/// What NVIDIA recommends for `sm_90`.
const WORKSPACE_BYTES: usize = 32 << 20;
/// Sizes that keep changing must not fill the memory.
const MOST_PLANS: usize = 4096;

type Outcome<T> = std::result::Result<T, CublasError>;

pub fn check_present() -> Result<()> {
    // SAFETY: loading the library has no conditions.
    let is_present = unsafe { sys::is_culib_present() };
    ensure!(
        is_present,
        Unsupported,
        "matrix products need cuBLASLt, but libcublasLt.so.12 or 13 cannot be loaded; put its folder in LD_LIBRARY_PATH"
    );
    Ok(())
}

/// An object of the library, with the function that destroys it.
struct Owned<T: Copy>(T, unsafe fn(T) -> Outcome<()>);

impl<T: Copy> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the object is live, and nothing else destroys it.
        let _ = unsafe { (self.1)(self.0) };
    }
}

/// The descriptions of one product, and the algorithm that the library has chosen for it.
struct Plan {
    operation: Owned<sys::cublasLtMatmulDesc_t>,
    layouts: [Owned<sys::cublasLtMatrixLayout_t>; 3],
    algorithm: sys::cublasLtMatmulAlgo_t,
}

pub struct Blas {
    plans: FxHashMap<Product, Plan>,
    handle: Owned<sys::cublasLtHandle_t>,
    workspace: GpuBuffer,
}

fn pointer(address: u64) -> *mut c_void {
    std::ptr::without_provenance_mut(address as usize)
}

/// A value as the library's attributes take one.
fn attribute<T>(value: &T) -> (*const c_void, usize) {
    (std::ptr::from_ref(value).cast(), size_of::<T>())
}

impl Blas {
    /// The card's context must be current, here and below.
    pub fn new(card: Arc<Card>) -> Result<Blas> {
        let handle =
            result::create_handle().map_err(|CublasError(code)| error!(Run, "cuBLASLt cannot start: {code:?}"))?;
        let handle = Owned(handle, result::destroy_handle);
        Ok(Blas { plans: FxHashMap::default(), handle, workspace: GpuBuffer::alone(card, WORKSPACE_BYTES)? })
    }

    /// # Safety
    /// The matrices must be allocated until the stream has done the product.
    pub unsafe fn multiply(&mut self, product: &Product, stream: CUstream) -> Result<()> {
        let Product { kind, a, b, d, .. } = product;
        let failure = |CublasError(code)| {
            error!(
                Run,
                "cuBLASLt cannot make {} x {} sums of {} terms ({kind}): {code:?}",
                d.columns,
                d.rows,
                product.depth()
            )
        };
        if !self.plans.contains_key(product) {
            if self.plans.len() == MOST_PLANS {
                self.plans.clear();
            }
            self.plans.insert(*product, self.plan(product).map_err(failure)?);
        }
        let Plan { operation, layouts: [of_a, of_b, of_d], algorithm } = &self.plans[product];
        let (one_f32, one_f64, zero) = (1f32, 1f64, 0f64);
        let one = if kind.element == ElementType::F64 { attribute(&one_f64) } else { attribute(&one_f32) }.0;
        let ([a, b, d], workspace) = ([a, b, d].map(|it| pointer(it.address)), pointer(self.workspace.start()));
        // SAFETY: as the caller promises. The plan describes these matrices, and with a beta of 0, C is not read.
        unsafe {
            let (handle, zero) = (self.handle.0, attribute(&zero).0);
            result::matmul(
                handle,
                operation.0,
                one,
                zero,
                a,
                of_a.0,
                b,
                of_b.0,
                d,
                of_d.0,
                d,
                of_d.0,
                algorithm,
                workspace,
                WORKSPACE_BYTES,
                stream.cast(),
            )
        }
        .map_err(failure)
    }

    fn plan(&self, product: &Product) -> Outcome<Plan> {
        let operation = operation(product)?;
        let layouts = [layout(product, product.a)?, layout(product, product.b)?, layout(product, product.d)?];
        let ([a, b, d], preference) = (layouts.each_ref().map(|layout| layout.0), preference(product)?);
        // SAFETY: all the objects are live.
        let best = unsafe { result::get_matmul_algo_heuristic(self.handle.0, operation.0, a, b, d, d, preference.0)? };
        Ok(Plan { operation, layouts, algorithm: best.algo })
    }
}

fn operation(&Product { kind, bias, .. }: &Product) -> Outcome<Owned<sys::cublasLtMatmulDesc_t>> {
    let (compute, scale) = match kind.element {
        ElementType::F64 => (Compute::CUBLAS_COMPUTE_64F, DataType::CUDA_R_64F),
        _ if kind.allows_tf32 => (Compute::CUBLAS_COMPUTE_32F_FAST_TF32, DataType::CUDA_R_32F),
        _ => (Compute::CUBLAS_COMPUTE_32F, DataType::CUDA_R_32F),
    };
    let epilogue = match (kind.has_bias, kind.activation) {
        (false, None) => Epilogue::CUBLASLT_EPILOGUE_DEFAULT,
        (true, None) => Epilogue::CUBLASLT_EPILOGUE_BIAS,
        (false, Some(Activation::Relu)) => Epilogue::CUBLASLT_EPILOGUE_RELU,
        (true, Some(Activation::Relu)) => Epilogue::CUBLASLT_EPILOGUE_RELU_BIAS,
        (false, Some(Activation::Gelu)) => Epilogue::CUBLASLT_EPILOGUE_GELU,
        (true, Some(Activation::Gelu)) => Epilogue::CUBLASLT_EPILOGUE_GELU_BIAS,
    };
    let operation = Owned(result::create_matmul_desc(compute, scale)?, result::destroy_matmul_desc);
    // SAFETY: the object is live, and each value has the type that the library documents for its attribute.
    let set = |name, (value, bytes)| unsafe { result::set_matmul_desc_attribute(operation.0, name, value, bytes) };
    set(Operation::CUBLASLT_MATMUL_DESC_TRANSA, attribute(&i32::from(kind.transposes[0])))?;
    set(Operation::CUBLASLT_MATMUL_DESC_TRANSB, attribute(&i32::from(kind.transposes[1])))?;
    set(Operation::CUBLASLT_MATMUL_DESC_EPILOGUE, attribute(&epilogue))?;
    bias.map_or(Ok(()), |bias| set(Operation::CUBLASLT_MATMUL_DESC_BIAS_POINTER, attribute(&bias)))?;
    Ok(operation)
}

fn layout(product: &Product, matrices: Matrices) -> Outcome<Owned<sys::cublasLtMatrixLayout_t>> {
    let element = match product.kind.element {
        ElementType::F64 => DataType::CUDA_R_64F,
        ElementType::F16 => DataType::CUDA_R_16F,
        ElementType::Bf16 => DataType::CUDA_R_16BF,
        _ => DataType::CUDA_R_32F,
    };
    let Matrices { rows, columns, leading, stride, .. } = matrices;
    let layout = result::create_matrix_layout(element, rows as u64, columns as u64, leading as i64)?;
    let layout = Owned(layout, result::destroy_matrix_layout);
    // SAFETY: as for the operation.
    let set = |name, (value, bytes)| unsafe { result::set_matrix_layout_attribute(layout.0, name, value, bytes) };
    let batch =
        i32::try_from(product.batch).map_err(|_| CublasError(sys::cublasStatus_t::CUBLAS_STATUS_INVALID_VALUE))?;
    if batch > 1 {
        set(Layout::CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, attribute(&batch))?;
        set(Layout::CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, attribute(&(stride as i64)))?;
    }
    Ok(layout)
}

fn preference(product: &Product) -> Outcome<Owned<sys::cublasLtMatmulPreference_t>> {
    let preference = Owned(result::create_matmul_pref()?, result::destroy_matmul_pref);
    // SAFETY: as for the operation.
    let set = |name, (value, bytes)| unsafe { result::set_matmul_pref_attribute(preference.0, name, value, bytes) };
    set(Preference::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, attribute(&(WORKSPACE_BYTES as u64)))?;
    // Parts of a sum are not to be rounded to 16 bits.
    let unrounded = sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    set(Preference::CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, attribute(&unrounded))?;
    let alignments = [
        (Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, product.a),
        (Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, product.b),
        (Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, product.d),
        (Preference::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, product.d),
    ];
    for (name, matrices) in alignments {
        let stride = if product.batch > 1 { matrices.stride * product.kind.element.bytes() } else { 0 };
        let bits = matrices.address as usize | stride | ALIGNMENT;
        set(name, attribute(&(1u32 << bits.trailing_zeros())))?;
    }
    Ok(preference)
}
