//! The part of LLVM's C interface that turns a module into an object file and loads one.
//!
//! MLIR's own execution engine does both in one step, but only for the host's processor, with the large code model,
//! and without a way to load an object that was made earlier.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::Once;

use irc_dialects::{Error, Result, error};
use melior::ir::Module;

use crate::lower::Cpu;

type Handle = *mut c_void;

const DEFAULT_OPTIMISATION: c_int = 2;
const POSITION_INDEPENDENT: c_int = 2;
const SMALL_CODE_MODEL: c_int = 3;
const OBJECT_FILE: c_int = 1;

// `mlir-sys` links these libraries.
unsafe extern "C" {
    fn mlirTranslateModuleToLLVMIR(module: mlir_sys::MlirOperation, context: Handle) -> Handle;
    fn LLVMParseIRInContext(context: Handle, text: Handle, module: *mut Handle, error: *mut *mut c_char) -> c_int;
    fn LLVMParseCommandLineOptions(count: c_int, words: *const *const c_char, overview: *const c_char);
    fn LLVMContextCreate() -> Handle;
    fn LLVMContextDispose(context: Handle);
    fn LLVMDisposeModule(module: Handle);
    fn LLVMDisposeMessage(message: *mut c_char);
    fn LLVMPrintModuleToString(module: Handle) -> *mut c_char;
    fn LLVMSetTarget(module: Handle, triple: *const c_char);
    fn LLVMGetDefaultTargetTriple() -> *mut c_char;
    fn LLVMGetTargetFromTriple(triple: *const c_char, target: *mut Handle, error: *mut *mut c_char) -> c_int;
    fn LLVMCreateTargetMachine(
        target: Handle,
        triple: *const c_char,
        cpu: *const c_char,
        features: *const c_char,
        optimisation: c_int,
        relocation: c_int,
        code_model: c_int,
    ) -> Handle;
    fn LLVMDisposeTargetMachine(machine: Handle);
    fn LLVMTargetMachineEmitToMemoryBuffer(
        machine: Handle,
        module: Handle,
        kind: c_int,
        error: *mut *mut c_char,
        buffer: *mut Handle,
    ) -> c_int;
    fn LLVMCreateMemoryBufferWithMemoryRangeCopy(start: *const u8, length: usize, name: *const c_char) -> Handle;
    fn LLVMGetBufferStart(buffer: Handle) -> *const u8;
    fn LLVMGetBufferSize(buffer: Handle) -> usize;
    fn LLVMDisposeMemoryBuffer(buffer: Handle);
    fn LLVMGetErrorMessage(error: Handle) -> *mut c_char;
    fn LLVMDisposeErrorMessage(message: *mut c_char);
    fn LLVMConsumeError(error: Handle);
    fn LLVMOrcCreateLLJIT(jit: *mut Handle, builder: Handle) -> Handle;
    fn LLVMOrcDisposeLLJIT(jit: Handle) -> Handle;
    fn LLVMOrcLLJITGetMainJITDylib(jit: Handle) -> Handle;
    fn LLVMOrcLLJITAddObjectFile(jit: Handle, library: Handle, object: Handle) -> Handle;
    fn LLVMOrcLLJITLookup(jit: Handle, address: *mut u64, name: *const c_char) -> Handle;
}

macro_rules! native_target {
    ($architecture:literal: $($initialise:ident)*) => {
        #[cfg(target_arch = $architecture)]
        fn initialise() {
            unsafe extern "C" {
                $(safe fn $initialise();)*
            }
            static ONCE: Once = Once::new();
            ONCE.call_once(|| { $($initialise();)* choose_passes(); });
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
struct Owned(Handle, unsafe extern "C" fn(Handle));

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and nothing else frees it.
        unsafe { self.1(self.0) }
    }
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
    module: Owned,
    _context: Owned,
    triple: CString,
}

impl LlvmModule {
    /// `module` must hold only the `llvm` dialect.
    pub fn translate(module: &Module) -> Result<LlvmModule> {
        // SAFETY: every handle is live, and the translation's is tested before it is used.
        unsafe {
            let context = Owned(LLVMContextCreate(), LLVMContextDispose);
            let module = mlirTranslateModuleToLLVMIR(mlir_sys::mlirModuleGetOperation(module.to_raw()), context.0);
            if module.is_null() {
                return Err(failure(c"the module has no translation to LLVM IR"));
            }
            Ok(LlvmModule::for_host(module, context))
        }
    }

    pub fn parse(text: &CStr) -> Result<LlvmModule> {
        let (mut module, mut error) = (null_mut(), null_mut());
        // SAFETY: the parser takes over a copy of the text, and sets either the module or the message.
        unsafe {
            let context = Owned(LLVMContextCreate(), LLVMContextDispose);
            let text =
                LLVMCreateMemoryBufferWithMemoryRangeCopy(text.as_ptr().cast(), text.count_bytes(), c"".as_ptr());
            if LLVMParseIRInContext(context.0, text, &mut module, &mut error) != 0 {
                return Err(failure(&take_text(error, LLVMDisposeMessage)));
            }
            Ok(LlvmModule::for_host(module, context))
        }
    }

    /// # Safety
    /// `module` must be a live module of `context` that nothing else frees.
    unsafe fn for_host(module: Handle, context: Owned) -> LlvmModule {
        // SAFETY: as the caller promises.
        unsafe {
            let triple = take_text(LLVMGetDefaultTargetTriple(), LLVMDisposeMessage);
            LLVMSetTarget(module, triple.as_ptr());
            LlvmModule { module: Owned(module, LLVMDisposeModule), _context: context, triple }
        }
    }

    pub fn text(&self) -> String {
        // SAFETY: the module is live, and its text is ours to free.
        unsafe { take_text(LLVMPrintModuleToString(self.module.0), LLVMDisposeMessage) }.to_string_lossy().into_owned()
    }

    /// Runs the code generator, and no optimiser before it.
    pub fn into_object(self, cpu: Cpu) -> Result<Vec<u8>> {
        initialise();
        let cpu = match cpu {
            Cpu::Portable if cfg!(target_arch = "x86_64") => c"x86-64",
            Cpu::Portable => c"generic",
            Cpu::Avx2 => c"x86-64-v3",
            Cpu::Avx512 => c"x86-64-v4",
        };
        let (mut target, mut buffer, mut error) = (null_mut(), null_mut(), null_mut());
        let triple = self.triple.as_ptr();
        // SAFETY: each call either sets its result or, when it reports failure, the message.
        unsafe {
            if LLVMGetTargetFromTriple(triple, &mut target, &mut error) != 0 {
                return Err(failure(&take_text(error, LLVMDisposeMessage)));
            }
            let (level, relocation, model) = (DEFAULT_OPTIMISATION, POSITION_INDEPENDENT, SMALL_CODE_MODEL);
            let machine = LLVMCreateTargetMachine(target, triple, cpu.as_ptr(), c"".as_ptr(), level, relocation, model);
            let machine = Owned(machine, LLVMDisposeTargetMachine);
            if LLVMTargetMachineEmitToMemoryBuffer(machine.0, self.module.0, OBJECT_FILE, &mut error, &mut buffer) != 0
            {
                return Err(failure(&take_text(error, LLVMDisposeMessage)));
            }
            let buffer = Owned(buffer, LLVMDisposeMemoryBuffer);
            Ok(std::slice::from_raw_parts(LLVMGetBufferStart(buffer.0), LLVMGetBufferSize(buffer.0)).to_vec())
        }
    }
}

/// Object files linked into this process. Their code is unmapped when it is dropped.
pub struct Linker(Handle);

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
            let buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(object.as_ptr(), object.len(), c"kernels".as_ptr());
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
unsafe fn check(error: Handle) -> Result<()> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: as the caller promises.
    Err(failure(&unsafe { take_text(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage) }))
}
