//! cuBLASLt's products, by the system's BLAS, which has the same conventions. Without one, plain loops follow them.

use std::f64::consts::FRAC_2_PI;
use std::ffi::{c_char, c_int};
use std::sync::LazyLock;

use irc_dialects::interp::Tensor;
use irc_dialects::{Result, ensure};
use irc_passes::lower::launch::Activation;
use libloading::Library;

use super::HostMemory;
use crate::cuda::driver::Memory;
use crate::cuda::product::{Matrices, Product};

/// Fortran's `DGEMM`, with the hidden lengths of its two strings.
type Dgemm = unsafe extern "C" fn(
    &c_char,
    &c_char,
    &c_int,
    &c_int,
    &c_int,
    &f64,
    *const f64,
    &c_int,
    *const f64,
    &c_int,
    &f64,
    *mut f64,
    &c_int,
    usize,
    usize,
);

pub(super) static SYSTEM_BLAS: LazyLock<Option<(Dgemm, Library)>> = LazyLock::new(|| {
    // SAFETY: every BLAS has this function with this type, and the library is never unloaded.
    unsafe {
        let library = Library::new("libblas.so.3").ok()?;
        Some((*library.get("dgemm_").ok()?, library))
    }
});

/// Gives the bytes that the product must move at the least.
///
/// # Safety
/// Nothing else may use the result.
pub unsafe fn multiply(memory: &HostMemory, product: &Product) -> Result<usize> {
    let Product { kind, a, b, d, batch, bias } = *product;
    let is_sound = [a, b, d].iter().all(|it| 0 < it.rows && it.rows <= it.leading && it.columns > 0);
    ensure!(is_sound, Internal, "the simulator: cuBLASLt would refuse {product:?}");
    let (element, size) = (kind.element, kind.element.bytes());
    let read = |address: u64, count: usize| {
        let mut bytes = vec![0; count * size];
        // SAFETY: the memory checks the bounds, and the queue does one thing at a time.
        unsafe { memory.read(address, &mut bytes)? };
        Result::Ok(Tensor::from_bytes(element, &[count], bytes)?.to_f64())
    };
    let start = |of: Matrices, number: usize| of.address + (number * of.stride * size) as u64;
    let operand = |of: Matrices, number| {
        let mut elements = read(start(of, number), (of.columns - 1) * of.leading + of.rows)?;
        elements.iter_mut().filter(|_| kind.allows_tf32).for_each(|x| *x = to_tf32(*x));
        Result::Ok(elements)
    };
    let bias = bias.map_or(Ok(vec![0.0; d.rows]), |bias| read(bias, d.rows))?;
    for number in 0..batch {
        let (a, b) = (operand(a, number)?, operand(b, number)?);
        let sums = by_system(product, &a, &b).unwrap_or_else(|| by_loops(product, &a, &b));
        for (column, sums) in sums.chunks(d.leading).enumerate() {
            let biased = sums.iter().zip(&bias).map(|(sum, bias)| sum + bias);
            let results = Tensor::from_f64(element, &[d.rows], biased.map(|x| activated(kind.activation, x)))?;
            // SAFETY: as the caller promises.
            unsafe { memory.write(start(d, number) + (column * d.leading * size) as u64, results.bytes())? };
        }
    }
    let elements = [a, b, d].map(|it| it.rows * it.columns * if it.stride == 0 { 1 } else { batch });
    Ok((elements.iter().sum::<usize>() + d.rows * usize::from(kind.has_bias)) * size)
}

fn activated(activation: Option<Activation>, x: f64) -> f64 {
    match activation {
        Some(Activation::Relu) if x < 0.0 => 0.0,
        Some(Activation::Gelu) => 0.5 * x * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh()),
        _ => x,
    }
}

fn to_tf32(x: f64) -> f64 {
    if x.is_nan() { x } else { f32::from_bits(((x as f32).to_bits() + 0x1000) & !0x1fff).into() }
}

/// One product of the batch, laid out as `d` is.
pub(super) fn by_system(product: &Product, a: &[f64], b: &[f64]) -> Option<Vec<f64>> {
    let ((dgemm, _), d) = (SYSTEM_BLAS.as_ref()?, product.d);
    let sizes = [d.rows, d.columns, product.depth(), product.a.leading, product.b.leading, d.leading];
    let [m, n, k, lda, ldb, ldc] = sizes.map(|size| c_int::try_from(size).ok());
    let [op_a, op_b] = product.kind.transposes.map(|transposes| if transposes { b'T' } else { b'N' } as c_char);
    let mut sums = vec![0.0; d.leading * d.columns];
    // SAFETY: each array is as long as its sizes and its leading dim say.
    unsafe {
        dgemm(
            &op_a,
            &op_b,
            &m?,
            &n?,
            &k?,
            &1.0,
            a.as_ptr(),
            &lda?,
            b.as_ptr(),
            &ldb?,
            &0.0,
            sums.as_mut_ptr(),
            &ldc?,
            1,
            1,
        )
    };
    Some(sums)
}

pub(super) fn by_loops(product: &Product, a: &[f64], b: &[f64]) -> Vec<f64> {
    let steps = |of: Matrices, transposes: bool| if transposes { [of.leading, 1] } else { [1, of.leading] };
    let (of_a, of_b, d) =
        (steps(product.a, product.kind.transposes[0]), steps(product.b, product.kind.transposes[1]), product.d);
    let mut sums = vec![0.0; d.leading * d.columns];
    for (column, sums) in sums.chunks_mut(d.leading).enumerate() {
        for (row, sum) in sums[..d.rows].iter_mut().enumerate() {
            *sum = (0..product.depth())
                .map(|at| a[row * of_a[0] + at * of_a[1]] * b[at * of_b[0] + column * of_b[1]])
                .sum();
        }
    }
    sums
}
