//! The CPU: its machine code, threads and guard pages.

mod device;
mod guard;
mod pool;

use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::ir::Function;
use irc_dialects::{Result, error, interrupt};
use irc_passes::lower::cpu::jit::{MachineCode, llvm_text};
use irc_passes::lower::program::LoweredProgram;
use irc_passes::lower::{self, Target};

pub use self::device::CpuDevice;
use crate::artefact::generate_cached;
use crate::engine::Engine;
use crate::executor::Compiled;
use crate::heap::Heap;
use crate::{CodeFormat, CodeOptions, ranks};

#[derive(Clone, Copy)]
pub struct Settings {
    /// Its threads are one rank's.
    pub target: Target,
    guard_pages: bool,
    is_one_of_several_ranks: bool,
}

impl Settings {
    pub fn new(function: &Function, options: &CodeOptions) -> Result<Settings> {
        let host = Target::host();
        let cpu =
            options.target_cpu.as_deref().map_or(Ok(host.cpu), str::parse).map_err(|why| error!(Invalid, "{why}"))?;
        let threads = ranks::threads_per_rank(function, options.ranks, options.threads)?;
        // Code for a named family is the same whichever machine makes it.
        let streams = host.streams || options.target_cpu.as_deref().is_some_and(|name| name != "native");
        Ok(Settings {
            target: Target { cpu, threads, streams },
            guard_pages: options.guard_pages,
            is_one_of_several_ranks: function.is_partitioned(),
        })
    }

    fn new_heap(self) -> Heap {
        if self.is_one_of_several_ranks { Heap::default() } else { Heap::in_huge_pages() }
    }
}

/// A program's steps, and the code of its kernels.
pub type Generated = (LoweredProgram, MachineCode);

/// Here and below, `function` must have been through fusion.
pub fn compile(function: &Function, options: &CodeOptions) -> Result<Box<dyn Engine>> {
    let settings = Settings::new(function, options)?;
    let (program, code) = match &options.cache {
        Some(folder) => generate_cached(folder, function, settings.target)?,
        None => generate(function, settings.target)?,
    };
    link(program, &code, settings)
}

/// The code as MLIR or as LLVM IR.
pub fn text(function: &Function, format: CodeFormat, options: &CodeOptions) -> Result<String> {
    let program = lower::program(function, &Settings::new(function, options)?.target)?;
    match format {
        CodeFormat::Mlir => lower::mlir_text(&program),
        CodeFormat::Llvm => llvm_text(&program),
        CodeFormat::Ptx => Err(error!(Unsupported, "the CPU has no PTX")),
    }
}

pub fn generate(function: &Function, target: Target) -> Result<Generated> {
    interrupt::check()?;
    let mut program = lower::program(function, &target)?;
    interrupt::check()?;
    let code = MachineCode::compile(&std::mem::take(&mut program.kernels), target.cpu)?;
    Ok((program, code))
}

pub fn link(program: LoweredProgram, code: &MachineCode, settings: Settings) -> Result<Box<dyn Engine>> {
    let library = Arc::new(code.load()?);
    Ok(Box::new(Compiled::new(program, move || CpuDevice::new(library.clone(), settings))))
}
