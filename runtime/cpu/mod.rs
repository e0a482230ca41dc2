//! The CPU: its machine code, threads and guard pages.

mod device;
mod guard;
mod pool;

use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::ir::Function;
use irc_dialects::{Result, error};
use irc_passes::lower::Target;
use irc_passes::lower::cpu::jit::MachineCode;
use irc_passes::lower::program::LoweredProgram;

pub use self::device::CpuDevice;
pub use self::guard::Guarded;
use crate::engine::Engine;
use crate::executor::Compiled;
use crate::heap::Heap;
use crate::{CodeOptions, ranks};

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

pub fn link(program: LoweredProgram, code: &MachineCode, settings: Settings) -> Result<Box<dyn Engine>> {
    let library = Arc::new(code.load()?);
    Ok(Box::new(Compiled::new(program, move |_| Ok(CpuDevice::new(library.clone(), settings)))))
}
