//! The part of LLVM's C interface that turns a module into an object file or into PTX, and loads an object file.
//!
//! MLIR's own execution engine does both in one step, but only for the host's processor, with the large code model,
//! and without a way to load an object that was made earlier.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null_mut;
use std::sync::Once;

use irc_dialects::{Error, Result, error};
use llvm_sys::core::{
    LLVMContextCreate, LLVMContextDispose, LLVMCreateMemoryBufferWithMemoryRangeCopy, LLVMDisposeMemoryBuffer,
    LLVMDisposeMessage, LLVMDisposeModule, LLVMGetBufferSize, LLVMGetBufferStart, LLVMPrintModuleToString,
    LLVMSetTarget,
};
use llvm_sys::error::{LLVMConsumeError, LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use llvm_sys::ir_reader::LLVMParseIRInContext2;
use llvm_sys::orc2::lljit::{
    LLVMOrcCreateLLJIT, LLVMOrcDisposeLLJIT, LLVMOrcLLJITAddObjectFile, LLVMOrcLLJITGetMainJITDylib,
    LLVMOrcLLJITLookup, LLVMOrcLLJITRef,
};
use llvm_sys::prelude::{LLVMMemoryBufferRef, LLVMModuleRef};
use llvm_sys::support::LLVMParseCommandLineOptions;
use llvm_sys::target::{LLVMDisposeTargetData, LLVMSetModuleDataLayout};
use llvm_sys::target_machine::{
    LLVMCodeGenFileType, LLVMCodeGenOptLevel, LLVMCodeModel, LLVMCreateTargetDataLayout, LLVMCreateTargetMachine,
    LLVMDisposeTargetMachine, LLVMGetDefaultTargetTriple, LLVMGetTargetFromTriple, LLVMRelocMode,
    LLVMTargetMachineEmitToMemoryBuffer,
};
use llvm_sys::{LLVMContext, LLVMModule};
use melior::ir::operation::OperationRef;
use melior::ir::{BlockLike, Module};

use crate::lower::Cpu;

macro_rules! native_target {
    ($architecture:literal: $($initialise:ident)*) => {
        #[cfg(target_arch = $architecture)]
        fn initialise() {
            static ONCE: Once = Once::new();
            ONCE.call_once(|| {
                // SAFETY: these only register the target, and nothing of ours uses it before they are done.
                unsafe { $(llvm_sys::target::$initialise();)* }
                choose_passes();
            });
        }
    };
}
native_target!("x86_64": LLVMInitializeX86TargetInfo LLVMInitializeX86Target LLVMInitializeX86TargetMC LLVMInitializeX86AsmPrinter);
native_target!("aarch64": LLVMInitializeAArch64TargetInfo LLVMInitializeAArch64Target LLVMInitializeAArch64TargetMC LLVMInitializeAArch64AsmPrinter);

/// LLVM's command line, which is the only way to switch its passes off.
const COMMAND_LINE: &[&CStr] = &[
    c"irc",
    // It folds a masked load into a masked instruction, and a later pass may take the load out again without its mask.
    c"-disable-peephole",
    // It regroups a tile's integer sums over several steps, for which there are no registers.
    c"-x86-machine-combiner=false",
    // These take a fifth of a small kernel's compile time, and gain its run about 3%.
    c"-disable-lsr",
    c"-enable-misched=false",
    c"-disable-copyprop",
    c"-disable-machine-sink",
    c"-disable-postra-machine-sink",
    c"-disable-branch-fold",
    c"-disable-tail-duplicate",
    c"-disable-early-taildup",
    c"-disable-constant-hoisting",
    c"-disable-postra-machine-licm",
    c"-disable-select-optimize",
    c"-disable-x86-domain-reassignment",
];

fn choose_passes() {
    let words: Vec<_> = COMMAND_LINE.iter().map(|word| word.as_ptr()).collect();
    // SAFETY: the words are static strings, and no code generator of ours has started yet.
    unsafe { LLVMParseCommandLineOptions(words.len() as c_int, words.as_ptr(), c"".as_ptr()) }
}

/// An LLVM object, with the function that frees it.
struct Owned<T> {
    handle: *mut T,
    free: unsafe extern "C" fn(*mut T),
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and nothing else frees it.
        unsafe { (self.free)(self.handle) }
    }
}

/// A new buffer, which the caller must free or hand over.
fn copy_to_buffer(bytes: &[u8], name: &CStr) -> LLVMMemoryBufferRef {
    // SAFETY: both slices are live, and LLVM copies them.
    unsafe { LLVMCreateMemoryBufferWithMemoryRangeCopy(bytes.as_ptr().cast(), bytes.len(), name.as_ptr()) }
}

/// # Safety
/// `message` must be a C string that `free` frees.
unsafe fn take_text(message: *mut c_char, free: unsafe extern "C" fn(*mut c_char)) -> CString {
    // SAFETY: as the caller promises.
    unsafe {
        let text = CStr::from_ptr(message).to_owned();
        free(message);
        text
    }
}

fn failure(message: &CStr) -> Error {
    error!(Internal, "LLVM: {}", message.to_string_lossy())
}

/// A module of LLVM IR.
pub struct LlvmModule {
    // Declared before the context, which must outlive it.
    module: Owned<LLVMModule>,
    _context: Owned<LLVMContext>,
    triple: CString,
}

impl LlvmModule {
    /// `module` must hold only the `llvm` dialect.
    pub fn translate(module: &Module) -> Result<LlvmModule> {
        LlvmModule::of_operation(module.as_operation())
    }

    /// The `gpu.module` that `module` holds, for NVIDIA's GPUs.
    pub fn translate_for_gpu(module: &Module) -> Result<LlvmModule> {
        let body = module.body();
        let mut translated = LlvmModule::of_operation(body.first_operation().expect("there is a `gpu.module`"))?;
        translated.triple = c"nvptx64-nvidia-cuda".into();
        // SAFETY: the module is live, and LLVM copies the name.
        unsafe { LLVMSetTarget(translated.module.handle, translated.triple.as_ptr()) };
        Ok(translated)
    }

    fn of_operation(operation: OperationRef) -> Result<LlvmModule> {
        // SAFETY: every handle is live, and the translation's is tested before it is used.
        unsafe {
            let context = Owned { handle: LLVMContextCreate(), free: LLVMContextDispose };
            let operation = operation.to_raw();
            let module: LLVMModuleRef = mlir_sys::mlirTranslateModuleToLLVMIR(operation, context.handle.cast()).cast();
            if module.is_null() {
                return Err(failure(c"the module has no translation to LLVM IR"));
            }
            Ok(LlvmModule::for_host(module, context))
        }
    }

    pub fn parse(text: &CStr) -> Result<LlvmModule> {
        let (mut module, mut error) = (null_mut(), null_mut());
        // SAFETY: the parser reads a copy of the text, and sets either the module or the message.
        unsafe {
            let context = Owned { handle: LLVMContextCreate(), free: LLVMContextDispose };
            let text = Owned { handle: copy_to_buffer(text.to_bytes(), c""), free: LLVMDisposeMemoryBuffer };
            if LLVMParseIRInContext2(context.handle, text.handle, &mut module, &mut error) != 0 {
                return Err(failure(&take_text(error, LLVMDisposeMessage)));
            }
            Ok(LlvmModule::for_host(module, context))
        }
    }

    /// # Safety
    /// `module` must be a live module of `context` that nothing else frees.
    unsafe fn for_host(module: LLVMModuleRef, context: Owned<LLVMContext>) -> LlvmModule {
        // SAFETY: as the caller promises.
        unsafe {
            let triple = take_text(LLVMGetDefaultTargetTriple(), LLVMDisposeMessage);
            LLVMSetTarget(module, triple.as_ptr());
            LlvmModule { module: Owned { handle: module, free: LLVMDisposeModule }, _context: context, triple }
        }
    }

    pub fn text(&self) -> String {
        // SAFETY: the module is live, and its text is ours to free.
        unsafe { take_text(LLVMPrintModuleToString(self.module.handle), LLVMDisposeMessage) }
            .to_string_lossy()
            .into_owned()
    }

    /// Runs the code generator, and no optimiser before it.
    pub fn into_object(self, cpu: Cpu) -> Result<Vec<u8>> {
        initialise();
        let (cpu, features) = match cpu {
            Cpu::Portable if cfg!(target_arch = "x86_64") => (c"x86-64", c""),
            Cpu::Portable => (c"generic", c""),
            Cpu::Avx2 => (c"x86-64-v3", c""),
            Cpu::Avx512 => (c"x86-64-v4", c""),
            Cpu::Avx512Vnni => (c"x86-64-v4", c"+avx512vnni"),
            Cpu::Avx512Bf16 => (c"x86-64-v4", c"+avx512vnni,+avx512bf16"),
        };
        self.emit(cpu, features, LLVMCodeGenFileType::LLVMObjectFile)
    }

    /// PTX of version 8.0, for a family such as `sm_80`.
    pub fn into_ptx(self, family: &CStr) -> Result<String> {
        static ONCE: Once = Once::new();
        initialise();
        // SAFETY: these only register the target, and nothing of ours uses it before they are done.
        ONCE.call_once(|| unsafe {
            llvm_sys::target::LLVMInitializeNVPTXTargetInfo();
            llvm_sys::target::LLVMInitializeNVPTXTarget();
            llvm_sys::target::LLVMInitializeNVPTXTargetMC();
            llvm_sys::target::LLVMInitializeNVPTXAsmPrinter();
        });
        let text = self.emit(family, c"+ptx80", LLVMCodeGenFileType::LLVMAssemblyFile)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    fn emit(self, cpu: &CStr, features: &CStr, kind: LLVMCodeGenFileType) -> Result<Vec<u8>> {
        let (mut target, mut buffer, mut error) = (null_mut(), null_mut(), null_mut());
        let triple = self.triple.as_ptr();
        // SAFETY: each call either sets its result or, when it reports failure, the message.
        unsafe {
            if LLVMGetTargetFromTriple(triple, &mut target, &mut error) != 0 {
                return Err(failure(&take_text(error, LLVMDisposeMessage)));
            }
            let machine = LLVMCreateTargetMachine(
                target,
                triple,
                cpu.as_ptr(),
                features.as_ptr(),
                LLVMCodeGenOptLevel::LLVMCodeGenLevelDefault,
                LLVMRelocMode::LLVMRelocPIC,
                LLVMCodeModel::LLVMCodeModelSmall,
            );
            let machine = Owned { handle: machine, free: LLVMDisposeTargetMachine };
            let module = self.module.handle;
            if self.triple.to_bytes().starts_with(b"nvptx") {
                let layout = LLVMCreateTargetDataLayout(machine.handle);
                LLVMSetModuleDataLayout(module, Owned { handle: layout, free: LLVMDisposeTargetData }.handle);
            }
            if LLVMTargetMachineEmitToMemoryBuffer(machine.handle, module, kind, &mut error, &mut buffer) != 0 {
                return Err(failure(&take_text(error, LLVMDisposeMessage)));
            }
            let buffer = Owned { handle: buffer, free: LLVMDisposeMemoryBuffer };
            Ok(std::slice::from_raw_parts(
                LLVMGetBufferStart(buffer.handle).cast::<u8>(),
                LLVMGetBufferSize(buffer.handle),
            )
            .to_vec())
        }
    }
}

/// Object files linked into this process. Their code is unmapped when it is dropped.
pub struct Linker(LLVMOrcLLJITRef);

// SAFETY: ORC locks its own state.
unsafe impl Send for Linker {}
// SAFETY: as above.
unsafe impl Sync for Linker {}

impl Linker {
    pub fn new() -> Result<Linker> {
        initialise();
        let mut jit = null_mut();
        // SAFETY: a null builder asks for the defaults, and `jit` is set unless there is an error.
        unsafe { check(LLVMOrcCreateLLJIT(&mut jit, null_mut()))? };
        Ok(Linker(jit))
    }

    pub fn add(&self, object: &[u8]) -> Result<()> {
        // SAFETY: the bytes are copied, and the linker takes the copy over.
        unsafe {
            let buffer = copy_to_buffer(object, c"kernels");
            check(LLVMOrcLLJITAddObjectFile(self.0, LLVMOrcLLJITGetMainJITDylib(self.0), buffer))
        }
    }

    pub fn address_of(&self, name: &CStr) -> Result<usize> {
        let mut address = 0;
        // SAFETY: the linker is live.
        unsafe { check(LLVMOrcLLJITLookup(self.0, &mut address, name.as_ptr()))? };
        Ok(address as usize)
    }
}

impl Drop for Linker {
    fn drop(&mut self) {
        // SAFETY: the linker is live, and nothing else frees it.
        unsafe { LLVMConsumeError(LLVMOrcDisposeLLJIT(self.0)) }
    }
}

/// # Safety
/// `error` must be null or an `LLVMErrorRef` that nothing has consumed.
unsafe fn check(error: LLVMErrorRef) -> Result<()> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: as the caller promises.
    Err(failure(&unsafe { take_text(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage) }))
}
