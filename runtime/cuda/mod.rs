//! NVIDIA's GPUs, and a simulator of one. Both are a [`driver`] under the same buffers, streams and graphs.

mod collectives;
mod driver;
mod graphs;
mod memory;
mod nvidia;
mod product;
mod simulator;
mod stream;

use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::interp::{Storage, Tensor};
use irc_dialects::{Result, ensure, error};
use irc_passes::lower::cuda::code::GpuCode;
use irc_passes::lower::cuda::{Family, Gpu};
use irc_passes::lower::program::LoweredProgram;

use self::driver::{Kernels, Memory};
use self::memory::{GpuBuffer, Resident};
use self::nvidia::Card;
use self::stream::GpuDevice;
use crate::engine::Engine;
use crate::executor::Compiled;
use crate::{CodeOptions, Processor};

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub gpu: Gpu,
    pub is_simulated: bool,
    /// Whether each buffer is an allocation of its own, so that a checker sees a kernel leave it.
    guard_pages: bool,
}

impl Settings {
    pub fn new(options: &CodeOptions) -> Result<Settings> {
        let family =
            options.target_gpu.as_deref().map(str::parse).transpose().map_err(|why| error!(Invalid, "{why}"))?;
        Ok(Settings {
            gpu: Gpu { family: family.unwrap_or_default(), allows_tf32: options.allows_tf32 },
            is_simulated: options.device == Processor::CudaSimulator,
            guard_pages: options.guard_pages,
        })
    }

    pub fn check_device(&self) -> Result<()> {
        if self.is_simulated { Ok(()) } else { Card::open(0)?.check_runs(self.gpu.family) }
    }

    pub fn runs(&self, family: Family) -> bool {
        self.is_simulated || Card::open(0).is_ok_and(|card| card.check_runs(family).is_ok())
    }
}

/// Ranks take the machine's GPUs in turn.
pub(crate) fn link(program: LoweredProgram, code: GpuCode, settings: Settings) -> Result<Box<dyn Engine>> {
    let simulated =
        settings.is_simulated.then(|| simulator::Simulator::load(&code, settings.guard_pages)).transpose()?;
    let simulated = simulated.map(Arc::new);
    let open = move |rank: usize| {
        let kernels: Arc<dyn Kernels> = match &simulated {
            Some(simulated) => simulated.clone(),
            None => Arc::new(Card::open(rank % nvidia::count()?)?.load(&code)?),
        };
        Ok(GpuDevice::new(kernels, code.entries.clone(), settings.guard_pages))
    };
    Ok(Box::new(Compiled::new(program, open)))
}

/// A copy of a tensor in the memory of the first GPU, which a run on that GPU then need not make.
pub fn placed(tensor: &Tensor, device: Processor) -> Result<Tensor> {
    let memory: Arc<dyn Memory> = match device {
        Processor::Cpu => return Ok(tensor.clone()),
        Processor::Cuda => Card::open(0)?,
        Processor::CudaSimulator => simulator::memory(),
    };
    let buffer = GpuBuffer::alone(memory.clone(), tensor.bytes().len())?;
    // SAFETY: the buffer is new, and as long as the bytes.
    unsafe { memory.write(buffer.start(), tensor.bytes())? };
    Resident::tensor(buffer, tensor.element(), tensor.shape())
}

/// Bytes in the memory of a GPU that belong to another framework, which keeps them while `owner` lives.
///
/// # Safety
/// They must be there, and complete once the work that has been given to the GPU's default stream is done.
pub unsafe fn lent(gpu: usize, address: u64, bytes: usize, owner: Box<dyn Send + Sync>) -> Result<Arc<dyn Storage>> {
    let count = nvidia::count()?;
    ensure!(gpu < count, Input, "it is on GPU {gpu}, but the driver shows {count}");
    Ok(Arc::new(Resident::new(GpuBuffer::lent(Card::open(gpu)?, address, bytes, owner), bytes)))
}

/// The number of the real GPU that holds a tensor, and its address there.
pub fn location(tensor: &Tensor) -> Option<(usize, u64)> {
    let (buffer, offset) = Resident::of(tensor).map(|(resident, offset)| (resident.buffer(), offset))?;
    Some((buffer.memory().ordinal()?, buffer.start() + offset as u64))
}

/// Whether a tensor lies on a GPU in memory that nothing else shares, so that another framework may write to it.
pub fn is_sole_owner(tensor: &Tensor) -> bool {
    Arc::strong_count(tensor.storage().0) == 1
        && Resident::of(tensor).is_some_and(|(it, _)| it.buffer().is_sole_owner())
}
