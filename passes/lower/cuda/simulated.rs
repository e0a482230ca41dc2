//! A GPU's kernels as machine code for this processor, for the simulator.
//!
//! The LLVM IR is the very one that becomes PTX. Only two things change: each of NVVM's intrinsics calls the
//! simulator, and each access to memory first asks it for the address to use.

use std::ffi::CString;
use std::fmt::Write;

use irc_dialects::{Result, error};
use rayon::prelude::*;

use super::MmaType;
use super::code::{Entry, GpuCode};
use crate::lower::Cpu;
use crate::lower::kernel::kernel_name;
use crate::lower::llvm::{Linker, LlvmModule};

/// The address that kernels take their shared memory to start at. Nothing of the host's lies so low.
pub const SHARED_START: u64 = 0x1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum AccessKind {
    Read,
    Write,
    Atomic,
}

/// The instructions of [`GpuFunction`](crate::lower::kernel::GpuFunction), which are exact here.
const FUNCTIONS: &str = include_str!("simulated.ll");

/// The simulator's side of a kernel.
#[derive(Clone, Copy)]
pub struct Hooks {
    pub thread: extern "C" fn() -> u32,
    pub block: extern "C" fn() -> u32,
    /// Takes the number of the barrier in the code.
    pub barrier: extern "C" fn(u32),
    /// Takes a word and the lane to read it from.
    pub shuffle: extern "C" fn(u32, u32) -> u32,
    /// Takes the number of an [`MmaType`], and a lane's ten words, of which it replaces the last four.
    pub mma: unsafe extern "C" fn(u32, *mut [u32; 10]),
    /// Takes whether `ldmatrix` transposes, and a lane's line, which it replaces by the lane's four words.
    pub load_matrices: unsafe extern "C" fn(u32, *mut [u32; 4]),
    /// Takes an address, the bytes, the kind and the number of the access in the code. Gives the host's address.
    pub access: extern "C" fn(u64, u32, AccessKind, u32) -> *mut u8,
}

/// Runs one thread, with the kernel's parameters.
pub type ThreadFn = unsafe extern "C" fn(parameters: *const u64);

#[derive(Clone, Copy)]
pub struct SimulatedKernel {
    pub run: ThreadFn,
    pub shared_bytes: usize,
    /// Whether its threads ever wait for each other.
    pub waits: bool,
}

pub struct SimulatedLibrary {
    /// None for a call of cuBLASLt. The functions live as long as the library.
    pub kernels: Vec<Option<SimulatedKernel>>,
    _linker: Linker,
}

impl SimulatedLibrary {
    pub fn new(code: &GpuCode, hooks: Hooks) -> Result<SimulatedLibrary> {
        let compile = |llvm: &str| {
            let text = CString::new(for_host(llvm, hooks)).map_err(|cause| error!(Internal, "{cause}"))?;
            LlvmModule::parse(&text)?.into_object(Cpu::host())
        };
        let objects: Vec<_> = code.modules.par_iter().map(|module| compile(&module.llvm)).collect::<Result<_>>()?;
        let linker = Linker::new()?;
        objects.iter().try_for_each(|object| linker.add(object))?;
        let find = |(number, entry): (usize, &Entry)| {
            let &Entry::Kernel { module, shared_bytes } = entry else { return Ok(None) };
            let (name, llvm) = (kernel_name(number), &code.modules[module].llvm[..]);
            let address = linker.address_of(&CString::new(format!("{name}_thread")).expect("a name has no NUL"))?;
            let body = between(llvm, &format!("@{name}("), "\n}").unwrap_or_default();
            Ok(Some(SimulatedKernel {
                // SAFETY: `for_host` defines a function of this type under that name.
                run: unsafe { std::mem::transmute::<usize, ThreadFn>(address) },
                shared_bytes,
                waits: ["barrier", "shfl", "mma", "ldmatrix"]
                    .iter()
                    .any(|kind| body.contains(&format!("@llvm.nvvm.{kind}."))),
            }))
        };
        Ok(SimulatedLibrary {
            kernels: code.entries.iter().enumerate().map(find).collect::<Result<_>>()?,
            _linker: linker,
        })
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

fn callee(address: usize) -> String {
    format!("inttoptr (i64 {address} to ptr)")
}

fn for_host(llvm: &str, hooks: Hooks) -> String {
    let (mut text, mut shared) = (String::new(), None);
    for (site, line) in llvm.lines().enumerate() {
        if line.starts_with("target ") || line.starts_with("declare ") && line.contains("@llvm.nvvm.") {
            continue;
        }
        if let Some(kernel) = line.strip_prefix("define ptx_kernel void @") {
            text += &thread_function(kernel);
            shared = kernel
                .split_once('(')
                .map(|(name, _)| format!("addrspacecast (ptr addrspace(3) @{name}_shared to ptr)"));
        }
        let mut line = line.replace("ptx_kernel ", "").replace("@llvm.nvvm.", "@simulated.");
        if let Some(shared) = &shared {
            line = line.replace(shared, &callee(SHARED_START as usize));
        }
        if line.contains("@simulated.barrier.") {
            line = format!("  call void {}(i32 {site})", callee(hooks.barrier as usize));
        } else if let Some((kind, ty, address)) = access(&line) {
            let (hook, bytes, kind) = (callee(hooks.access as usize), size_of_type(ty), kind as u32);
            let _ = writeln!(text, "  %at{site} = call ptr {hook}(ptr {address}, i32 {bytes}, i32 {kind}, i32 {site})");
            let start = address.as_ptr().addr() - line.as_ptr().addr();
            line = format!("{}%at{site}{}", &line[..start], &line[start + address.len()..]);
        }
        let _ = writeln!(text, "{line}");
    }
    text + &intrinsics(hooks) + FUNCTIONS
}

/// The kind, the type and the address of an instruction that touches memory.
fn access(line: &str) -> Option<(AccessKind, &str, &str)> {
    let (instruction, _) = line.rsplit_once(", align ")?;
    if let Some((_, operands)) = instruction.split_once("= atomicrmw xchg ptr ") {
        return Some((AccessKind::Atomic, "i64", operands.rsplit_once(", i64 ")?.0));
    }
    let loaded = instruction.split_once("= load ").map(|(_, operands)| (AccessKind::Read, operands));
    let (kind, operands) = loaded.or_else(|| Some((AccessKind::Write, instruction.strip_prefix("  store ")?)))?;
    let (value, address) = operands.split_once(", ptr ")?;
    Some((kind, value, address))
}

/// Of the type that a text starts with.
fn size_of_type(text: &str) -> usize {
    let (lanes, scalar) = text.strip_prefix('<').and_then(|vector| vector.split_once(" x ")).unwrap_or(("1", text));
    let bits = match scalar.split([' ', '>']).next().unwrap_or_default() {
        "float" => "32",
        "double" => "64",
        integer => integer.trim_start_matches('i'),
    };
    [lanes, bits].map(|number| number.parse::<usize>().expect("kernels move only numbers")).iter().product::<usize>()
        / 8
}

/// A function that calls a kernel with the words at an address. `kernel` is its definition from the name on.
fn thread_function(kernel: &str) -> String {
    let (name, parameters) = kernel.split_once('(').expect("a function has parameters");
    let (mut text, mut arguments) = (format!("define void @{name}_thread(ptr %words) {{\n"), Vec::new());
    for (number, parameter) in parameters.split(", ").enumerate() {
        let ty = if parameter.starts_with("ptr") { "ptr addrspace(1)" } else { "i64" };
        let _ = writeln!(text, "  %at{number} = getelementptr i64, ptr %words, i64 {number}");
        let _ = writeln!(text, "  %word{number} = load {ty}, ptr %at{number}");
        arguments.push(format!("{ty} %word{number}"));
    }
    text + &format!("  call void @{name}({})\n  ret void\n}}\n", arguments.join(", "))
}

/// The definitions that take the place of NVVM's intrinsics. Any other fails to link.
fn intrinsics(hooks: Hooks) -> String {
    let [thread, block, shuffle, mma] =
        [hooks.thread as usize, hooks.block as usize, hooks.shuffle as usize, hooks.mma as usize].map(callee);
    let mut text = format!(
        "define internal i32 @simulated.read.ptx.sreg.tid.x() {{\n  %n = call i32 {thread}()\n  ret i32 %n\n}}
define internal i32 @simulated.read.ptx.sreg.ctaid.x() {{\n  %n = call i32 {block}()\n  ret i32 %n\n}}
define internal i32 @simulated.shfl.sync.idx.i32(i32 %mask, i32 %word, i32 %lane, i32 %clamp) {{
  %read = call i32 {shuffle}(i32 %word, i32 %lane)\n  ret i32 %read\n}}\n"
    );
    let forms = [
        ("m16n8k16.row.col.f32.f32", "<2 x half>", MmaType::F16),
        ("m16n8k16.row.col.bf16", "i32", MmaType::Bf16),
        ("m16n8k8.row.col.tf32", "i32", MmaType::Tf32),
    ];
    const SUMS: &str = "{ float, float, float, float }";
    for (name, word, ty) in forms {
        let parameters: Vec<String> =
            (0..10).map(|at| format!("{} %word{at}", if at < 6 { word } else { "float" })).collect();
        let _ = writeln!(text, "define internal {SUMS} @simulated.mma.{name}({}) {{", parameters.join(", "));
        text += "  %words = alloca [10 x i32]\n";
        for (at, parameter) in parameters.iter().enumerate() {
            let _ = writeln!(
                text,
                "  %at{at} = getelementptr i32, ptr %words, i32 {at}\n  store {parameter}, ptr %at{at}, align 4"
            );
        }
        let _ = writeln!(text, "  call void {mma}(i32 {}, ptr %words)", ty as u32);
        let _ = writeln!(text, "  %sums = load {SUMS}, ptr %at6\n  ret {SUMS} %sums\n}}");
    }
    const WORDS: &str = "{ i32, i32, i32, i32 }";
    let [access, load_matrices] = [hooks.access as usize, hooks.load_matrices as usize].map(callee);
    for (transposes, name) in ["x4", "x4.trans"].into_iter().enumerate() {
        let _ = writeln!(
            text,
            "define internal {WORDS} @simulated.ldmatrix.sync.aligned.m8n8.{name}.b16.p3(ptr addrspace(3) %shared) {{
  %words = alloca {WORDS}
  %at = call ptr {access}(ptr addrspace(3) %shared, i32 16, i32 {read}, i32 0)
  %line = load {WORDS}, ptr %at
  store {WORDS} %line, ptr %words
  call void {load_matrices}(i32 {transposes}, ptr %words)
  %own = load {WORDS}, ptr %words
  ret {WORDS} %own\n}}",
            read = AccessKind::Read as u32
        );
    }
    text
}
