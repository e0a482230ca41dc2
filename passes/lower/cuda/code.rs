//! From kernels to PTX.

use std::ffi::CString;

use irc_dialects::Result;
use rayon::prelude::*;

use super::{CAPABILITIES, Family, Gpu};
use crate::lower::kernel::Kernel;
use crate::lower::launch::LibraryProduct;
use crate::lower::llvm::LlvmModule;
use crate::lower::mlir;
use crate::lower::program::LoweredProgram;

/// Each module costs some time whatever it holds, so kernels share a few.
const MODULES_PER_THREAD: usize = 2;

/// What a launch of the kernel with some number does.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub enum Entry {
    /// Runs the kernel of that name in the module with this number.
    Kernel {
        module: usize,
        shared_bytes: usize,
    },
    Library(LibraryProduct),
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct GpuModule {
    /// What the PTX was made from, and what the simulator runs.
    pub llvm: String,
    /// None where only the simulator was asked for.
    pub ptx: Option<String>,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct GpuCode {
    pub gpu: Gpu,
    pub entries: Vec<Entry>,
    pub modules: Vec<GpuModule>,
}

impl GpuCode {
    /// Compiles on all cores.
    pub fn compile(kernels: &[Kernel], gpu: Gpu, makes_ptx: bool) -> Result<GpuCode> {
        let own = with_code(kernels);
        let count = own.len().min(MODULES_PER_THREAD * rayon::current_num_threads());
        let module_of = |number: usize| own.partition_point(|&(earlier, _)| earlier < number) % count;
        let compile = |module: usize| {
            let translated = translate(&Vec::from_iter(own.iter().copied().skip(module).step_by(count)))?;
            let llvm = translated.text();
            Ok(GpuModule { llvm, ptx: makes_ptx.then(|| into_ptx(translated, gpu.family)).transpose()? })
        };
        let entry = |(number, kernel): (usize, &Kernel)| {
            let own = || Entry::Kernel { module: module_of(number), shared_bytes: kernel.shared_bytes() };
            kernel.product.map_or_else(own, Entry::Library)
        };
        let modules = (0..count).into_par_iter().map(compile).collect::<Result<_>>()?;
        Ok(GpuCode { gpu, entries: kernels.iter().enumerate().map(entry).collect(), modules })
    }
}

/// The kernels in the `gpu` dialect, and the steps that call them.
pub fn mlir_text(program: &LoweredProgram) -> Result<String> {
    mlir::with_outline(program, |context, module| {
        mlir::load_gpu_dialects(context);
        mlir::gpu::add_kernels(context, module, &with_code(&program.kernels), CAPABILITIES);
    })
}

pub fn llvm_text(program: &LoweredProgram) -> Result<String> {
    Ok(translate(&with_code(&program.kernels))?.text())
}

/// All kernels as one module. Comments at its end list the calls of cuBLASLt, and what launches must give.
pub fn ptx_text(program: &LoweredProgram, family: Family) -> Result<String> {
    let mut text = into_ptx(translate(&with_code(&program.kernels))?, family)?;
    for (number, kernel) in program.kernels.iter().enumerate() {
        text.extend(kernel.product.map(|product| format!("// kernel{number} is a call of cuBLASLt: {product}\n")));
        if let bytes @ 1.. = kernel.shared_bytes() {
            text += &format!("// kernel{number} takes {bytes} bytes of shared memory\n");
        }
    }
    Ok(text)
}

/// The kernels that are no calls of a library, with their numbers.
fn with_code(kernels: &[Kernel]) -> Vec<(usize, &Kernel)> {
    kernels.iter().enumerate().filter(|(_, kernel)| kernel.product.is_none()).collect()
}

fn translate(kernels: &[(usize, &Kernel)]) -> Result<LlvmModule> {
    mlir::with_context(|context| {
        mlir::load_gpu_dialects(context);
        let mut module = mlir::new_module(context);
        mlir::gpu::add_kernels(context, &module, kernels, CAPABILITIES);
        mlir::gpu::convert_to_nvvm(context, &mut module)?;
        LlvmModule::translate_for_gpu(&module)
    })
}

fn into_ptx(module: LlvmModule, family: Family) -> Result<String> {
    module.into_ptx(&CString::new(family.to_string()).expect("a name has no NUL"))
}
