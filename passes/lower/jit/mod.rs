//! From kernels to machine code in this process.

mod llvm;

use std::cmp::Reverse;
use std::ffi::{CStr, CString};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use irc_dialects::{Result, ensure};
use rayon::prelude::*;

use self::llvm::{Linker, LlvmModule};
use super::kernel::{Functions, Kernel, kernel_name};
use super::launch::KernelFn;
use super::program::Program;
use super::{Cpu, Target, mlir};

/// Each module costs a few milliseconds whatever it holds, so small kernels share one.
const MODULES_PER_THREAD: usize = 3;

/// A loop that takes the code generator through its usual passes and makes it build its tables.
const WARM_UP: &CStr = c"
define void @warm_up(ptr %data, i64 %count) {
entry:
  br label %loop
loop:
  %at = phi i64 [0, %entry], [%next, %loop]
  %place = getelementptr <16 x float>, ptr %data, i64 %at
  %old = load <16 x float>, ptr %place
  %new = fmul <16 x float> %old, splat (float 3.0)
  store <16 x float> %new, ptr %place
  %next = add i64 %at, 1
  %again = icmp slt i64 %next, %count
  br i1 %again, label %loop, label %done
done:
  ret void
}";

/// LLVM's first use in a process costs as much as a small kernel. Another core pays for it while `work` is still in MLIR.
pub fn while_warming_up<T>(cpu: Cpu, work: impl FnOnce() -> T) -> T {
    static IS_COLD: AtomicBool = AtomicBool::new(true);
    std::thread::scope(|scope| {
        if IS_COLD.swap(false, Relaxed) && Target::host().threads > 1 {
            // Whatever fails here fails again in the real work, which reports it.
            let warm_up =
                move || LlvmModule::parse(WARM_UP)?.into_object(cpu).and_then(|object| Linker::new()?.add(&object));
            let _ = std::thread::Builder::new().spawn_scoped(scope, warm_up);
        }
        work()
    })
}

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
        let compile = |numbers: Vec<usize>| translate(&functions, &numbers)?.into_object(cpu);
        let objects = balance(&functions, modules).into_par_iter().map(compile);
        Ok(MachineCode { cpu, kernels: kernels.len(), objects: objects.collect::<Result<_>>()? })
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
pub fn llvm_text(program: &Program) -> Result<String> {
    let functions = Functions::of(&program.kernels);
    Ok(translate(&functions, &Vec::from_iter(functions.numbers()))?.text())
}

fn translate(functions: &Functions, numbers: &[usize]) -> Result<LlvmModule> {
    mlir::with_context(|context| {
        let mut module = mlir::new_module(context);
        mlir::add_functions(context, &module, functions, numbers);
        mlir::convert_to_llvm(context, &mut module)?;
        LlvmModule::translate(&module)
    })
}

/// Deals the functions, largest first, to whichever module has least so far.
fn balance(functions: &Functions, modules: usize) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = functions.numbers().collect();
    order.sort_by_key(|&number| Reverse(functions.get(number).size()));
    let mut modules = vec![(0, Vec::new()); modules.min(order.len())];
    for number in order {
        if let Some((size, numbers)) = modules.iter_mut().min_by_key(|(size, _)| *size) {
            *size += functions.get(number).size();
            numbers.push(number);
        }
    }
    modules.into_iter().map(|(_, numbers)| numbers).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_warm_up_compiles() {
        assert!(!LlvmModule::parse(WARM_UP).unwrap().into_object(Cpu::host()).unwrap().is_empty());
    }
}
