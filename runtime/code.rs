//! Chooses the device for a program, and makes and loads the code for it.

use irc_dialects::ir::Function;
use irc_dialects::{Result, interrupt};
use irc_passes::lower::cpu::jit::MachineCode;
use irc_passes::lower::cuda::code::GpuCode;
use irc_passes::lower::program::LoweredProgram;
use irc_passes::lower::{self, Backend};

use crate::artefact::generate_cached;
use crate::engine::Engine;
use crate::{CodeFormat, CodeOptions, Processor, cpu, cuda};

#[derive(Clone, Copy)]
pub enum Settings {
    Cpu(cpu::Settings),
    Cuda(cuda::Settings),
}

#[derive(serde::Serialize, serde::Deserialize)]
pub enum Code {
    Cpu(MachineCode),
    Cuda(GpuCode),
}

/// A program's steps, and the code of its kernels.
pub type Generated = (LoweredProgram, Code);

/// Here and below, `function` must have been through fusion.
pub fn compile(function: &Function, options: &CodeOptions) -> Result<Box<dyn Engine>> {
    let settings = Settings::to_run(function, options)?;
    let generated = match &options.cache {
        Some(folder) => generate_cached(folder, function, &settings)?,
        None => settings.generate(function)?,
    };
    settings.link(generated)
}

/// The code as MLIR, as LLVM IR or as PTX.
pub fn text(function: &Function, format: CodeFormat, options: &CodeOptions) -> Result<String> {
    let device = if format == CodeFormat::Ptx { Processor::Cuda } else { options.device };
    let settings = Settings::to_write(function, &CodeOptions { device, ..options.clone() })?;
    let program = lower::program(function, settings.backend())?;
    match (settings, format) {
        (Settings::Cpu(_), CodeFormat::Mlir) => lower::mlir_text(&program),
        (Settings::Cpu(_), _) => lower::cpu::jit::llvm_text(&program),
        (Settings::Cuda(_), CodeFormat::Mlir) => lower::cuda::code::mlir_text(&program),
        (Settings::Cuda(_), CodeFormat::Llvm) => lower::cuda::code::llvm_text(&program),
        (Settings::Cuda(settings), CodeFormat::Ptx) => lower::cuda::code::ptx_text(&program, settings.gpu.family),
    }
}

impl Settings {
    /// An error if the device is not there.
    pub fn to_run(function: &Function, options: &CodeOptions) -> Result<Settings> {
        if options.device == Processor::Cpu {
            return cpu::Settings::new(function, options).map(Settings::Cpu);
        }
        let settings = cuda::Settings::new(options)?;
        settings.check_device().map(|()| Settings::Cuda(settings))
    }

    /// For code that is written out, which needs no device. Naming a GPU asks for a GPU's code.
    pub fn to_write(function: &Function, options: &CodeOptions) -> Result<Settings> {
        if options.device == Processor::Cpu && options.target_gpu.is_none() {
            return cpu::Settings::new(function, options).map(Settings::Cpu);
        }
        cuda::Settings::new(&CodeOptions { device: Processor::Cuda, ..options.clone() }).map(Settings::Cuda)
    }

    fn backend(&self) -> &dyn Backend {
        match self {
            Settings::Cpu(settings) => &settings.target,
            Settings::Cuda(settings) => &settings.gpu,
        }
    }

    /// Names all in these settings that the code depends on.
    pub fn key(&self) -> String {
        match self {
            Settings::Cpu(settings) => format!("{:?}", settings.target),
            Settings::Cuda(settings) => format!("{:?} {}", settings.gpu, settings.is_simulated),
        }
    }

    pub fn generate(&self, function: &Function) -> Result<Generated> {
        interrupt::check()?;
        let mut program = lower::program(function, self.backend())?;
        interrupt::check()?;
        let kernels = std::mem::take(&mut program.kernels);
        let code = match self {
            Settings::Cpu(settings) => Code::Cpu(MachineCode::compile(&kernels, settings.target.cpu)?),
            Settings::Cuda(settings) => Code::Cuda(GpuCode::compile(&kernels, settings.gpu, !settings.is_simulated)?),
        };
        Ok((program, code))
    }

    /// Whether code that was made earlier will do. Where no family is asked for, any that the device runs does.
    pub fn accepts(&self, code: &Code, options: &CodeOptions) -> bool {
        match (self, code) {
            (Settings::Cpu(settings), Code::Cpu(code)) if options.target_cpu.is_some() => {
                code.cpu == settings.target.cpu
            }
            (Settings::Cpu(settings), Code::Cpu(code)) => code.cpu <= settings.target.cpu,
            (Settings::Cuda(settings), Code::Cuda(code)) if options.target_gpu.is_some() => code.gpu == settings.gpu,
            (Settings::Cuda(settings), Code::Cuda(code)) => {
                code.gpu.allows_tf32 == settings.gpu.allows_tf32 && settings.runs(code.gpu.family)
            }
            _ => false,
        }
    }

    /// The code must have been generated for these settings, or be accepted by them.
    pub fn link(self, (program, code): Generated) -> Result<Box<dyn Engine>> {
        match (self, code) {
            (Settings::Cpu(settings), Code::Cpu(code)) => cpu::link(program, &code, settings),
            (Settings::Cuda(settings), Code::Cuda(code)) => cuda::link(program, code, settings),
            _ => unreachable!("the code is for another device"),
        }
    }
}
