//! From kernels to machine code in this process.

mod warm_up;

use std::cmp::Reverse;
use std::ffi::CString;

use irc_dialects::{Result, ensure};
use rayon::prelude::*;

use self::warm_up::while_warming_up;
use crate::lower::Cpu;
use crate::lower::kernel::{FunctionId, Functions, Kernel, kernel_name};
use crate::lower::launch::Status;
use crate::lower::llvm::{Linker, LlvmModule};
use crate::lower::mlir;
use crate::lower::program::LoweredProgram;

/// Each module costs a few milliseconds whatever it holds, so small kernels share one.
const MODULES_PER_THREAD: usize = 3;

/// Object files that define a kernel for each number below `kernels`.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct MachineCode {
    pub cpu: Cpu,
    kernels: usize,
    objects: Vec<Vec<u8>>,
}

impl MachineCode {
    /// Compiles on all cores.
    pub fn compile(kernels: &[Kernel], cpu: Cpu) -> Result<MachineCode> {
        let functions = Functions::of(kernels);
        let threads = rayon::current_num_threads();
        let modules =
            if kernels.len() > 2 * MODULES_PER_THREAD * threads { MODULES_PER_THREAD * threads } else { threads };
        let compile = |ids: Vec<FunctionId>| translate(&functions, &ids)?.into_object(cpu);
        let modules = balance(&functions, modules);
        let can_warm_up = !modules.is_empty() && modules.len() < threads;
        let all = || modules.into_par_iter().map(compile).collect::<Result<_>>();
        let objects = if can_warm_up { while_warming_up(cpu, all) } else { all() }?;
        Ok(MachineCode { cpu, kernels: kernels.len(), objects })
    }

    pub fn load(&self) -> Result<Library> {
        let (cpu, host) = (self.cpu, Cpu::host());
        ensure!(cpu <= host, Unsupported, "the code is compiled for {cpu}, but this processor runs {host} at most");
        let linker = Linker::new()?;
        self.objects.iter().try_for_each(|object| linker.add(object))?;
        let find = |number| {
            let address = linker.address_of(&CString::new(kernel_name(number)).expect("a name has no NUL"))?;
            // SAFETY: every kernel is a function of this type.
            Ok(unsafe { std::mem::transmute::<usize, KernelFn>(address) })
        };
        Ok(Library { functions: (0..self.kernels).map(find).collect::<Result<_>>()?, _linker: linker })
    }
}

/// A compiled kernel, which runs the tasks `begin..end`.
pub type KernelFn =
    unsafe extern "C" fn(frame: *const u64, begin: i64, end: i64, scratch: *mut u8, status: *mut Status);

/// Kernels that can be called.
pub struct Library {
    functions: Vec<KernelFn>,
    _linker: Linker,
}

impl Library {
    /// The function lives only as long as the library.
    pub fn function(&self, number: usize) -> KernelFn {
        self.functions[number]
    }
}

/// The kernels as LLVM IR.
pub fn llvm_text(program: &LoweredProgram) -> Result<String> {
    let functions = Functions::of(&program.kernels);
    Ok(translate(&functions, &Vec::from_iter(functions.ids()))?.text())
}

fn translate(functions: &Functions, ids: &[FunctionId]) -> Result<LlvmModule> {
    mlir::with_context(|context| {
        let mut module = mlir::new_module(context);
        mlir::add_functions(context, &module, functions, ids);
        mlir::convert_to_llvm(context, &mut module)?;
        LlvmModule::translate(&module)
    })
}

/// Deals the functions, largest first, to whichever module has least so far.
fn balance(functions: &Functions, modules: usize) -> Vec<Vec<FunctionId>> {
    let mut order: Vec<FunctionId> = functions.ids().collect();
    order.sort_by_key(|&id| Reverse(functions.get(id).size()));
    let mut modules = vec![(0, Vec::new()); modules.min(order.len())];
    for id in order {
        if let Some((size, ids)) = modules.iter_mut().min_by_key(|(size, _)| *size) {
            *size += functions.get(id).size();
            ids.push(id);
        }
    }
    modules.into_iter().map(|(_, ids)| ids).collect()
}
