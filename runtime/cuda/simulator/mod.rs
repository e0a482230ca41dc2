//! A GPU on the host, for testing. It runs each thread of each kernel's own code, and is far slower than the CPU's.
//!
//! `block` runs threads up to their barriers, shuffles and `mma`s. `watch` sees each of their accesses, and stops those
//! that a GPU would refuse or race on. `blas` and `link` stand in for cuBLASLt and NCCL.

mod blas;
mod block;
mod link;
mod mma;
#[cfg(test)]
mod tests;
mod traffic;
mod watch;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex};

use irc_dialects::dist::RankGroup;
use irc_dialects::interp::Storage;
use irc_dialects::{Result, error, interrupt};
use irc_passes::lower::cuda::code::GpuCode;
use irc_passes::lower::cuda::simulated::SimulatedLibrary;

use self::traffic::Meter;
use self::watch::Watch;
use super::driver::{Command, Invitation, KEY_BYTES, Kernels, Link, Memory, Queue};
use super::memory::ALIGNMENT;
use crate::cpu::Guarded;
use crate::engine::Traffic;
use crate::lock;

/// Each allocation by its address. It lies between guard pages, and starts out as NaNs.
#[derive(Default)]
pub struct HostMemory(Mutex<BTreeMap<u64, Guarded>>);

pub fn memory() -> Arc<HostMemory> {
    static MEMORY: LazyLock<Arc<HostMemory>> = LazyLock::new(Arc::default);
    MEMORY.clone()
}

impl HostMemory {
    /// The allocation that an address lies in, or ends.
    fn around(&self, address: u64) -> Option<Range<u64>> {
        let all = lock(&self.0);
        let (&start, allocation) = all.range(..=address).next_back()?;
        Some(start..start + allocation.bytes().len() as u64).filter(|range| address <= range.end)
    }

    /// The host's pointer to bytes that are allocated.
    fn checked(&self, address: u64, bytes: usize) -> Result<*mut u8> {
        let is_inside = self.around(address).is_some_and(|range| bytes as u64 <= range.end - address);
        let outside = || error!(Internal, "the simulator: {bytes} bytes do not lie within a buffer");
        (is_inside || bytes == 0).then(|| std::ptr::with_exposed_provenance_mut(address as usize)).ok_or_else(outside)
    }
}

impl Memory for HostMemory {
    fn ordinal(&self) -> Option<usize> {
        None
    }

    fn allocate(&self, bytes: usize) -> Result<u64> {
        let short = |_| error!(Run, "out of memory: the simulated GPU cannot allocate {bytes} bytes");
        let allocation = Guarded::new(bytes, ALIGNMENT).map_err(short)?;
        let address = allocation.bytes().as_ptr().expose_provenance() as u64;
        lock(&self.0).insert(address, allocation);
        Ok(address)
    }

    unsafe fn free(&self, address: u64) {
        lock(&self.0).remove(&address);
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        let source = self.checked(address, bytes.len())?;
        // SAFETY: the source is allocated, and the caller promises that nothing writes to it.
        unsafe { source.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let destination = self.checked(address, bytes.len())?;
        // SAFETY: the destination is allocated, and the caller promises that nothing else uses it.
        unsafe { destination.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }
}

pub struct Simulator {
    library: SimulatedLibrary,
    finds_races: bool,
}

impl Simulator {
    pub fn load(code: &GpuCode, finds_races: bool) -> Result<Simulator> {
        Ok(Simulator { library: SimulatedLibrary::new(code, block::HOOKS)?, finds_races })
    }
}

impl Kernels for Simulator {
    fn memory(&self) -> Arc<dyn Memory> {
        memory()
    }

    fn new_queue(self: Arc<Self>) -> Result<Box<dyn Queue>> {
        Ok(Box::new(SimulatedQueue { simulator: self, graphs: Vec::new(), traffic: None }))
    }
}

/// Does all work at once.
struct SimulatedQueue {
    simulator: Arc<Simulator>,
    graphs: Vec<Arc<[Command]>>,
    /// Some while it is being counted.
    traffic: Option<Traffic>,
}

impl SimulatedQueue {
    /// # Safety
    /// The parameters must be those of the kernel.
    unsafe fn launch(&mut self, number: usize, blocks: u32, parameters: &[u64]) -> Result<()> {
        let kernel =
            self.simulator.library.kernels[number].ok_or_else(|| error!(Internal, "kernel{number} has no code"))?;
        let memory = memory();
        let buffers = parameters.iter().filter_map(|&word| memory.around(word));
        let meter = self.traffic.is_some().then(Meter::default);
        let mut watch = Watch::new(buffers, kernel.shared_bytes, self.simulator.finds_races, meter);
        for block in 0..blocks {
            interrupt::check()?;
            // SAFETY: as the caller promises. The watch keeps the threads within their buffers.
            let outcome = unsafe { block::run(kernel, parameters, block, &mut watch) };
            outcome.map_err(|fault| error!(Internal, "the simulator: in block {block} of kernel{number}, {fault}"))?;
        }
        if let Some((traffic, meter)) = self.traffic.as_mut().zip(watch.meter) {
            *traffic += meter.finish();
        }
        Ok(())
    }
}

impl Queue for SimulatedQueue {
    unsafe fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { memory().write(address, bytes) }
    }

    unsafe fn run(&mut self, commands: &[Command]) -> Result<()> {
        let memory = memory();
        for command in commands {
            // SAFETY: as the caller promises.
            let moved = unsafe {
                match *command {
                    Command::Kernel { number, blocks, ref parameters } => {
                        self.launch(number, blocks, parameters).map(|()| 0)?
                    }
                    Command::Product(ref product) => blas::multiply(&memory, product)?,
                    Command::Copy { from, to, bytes } => {
                        memory.checked(from, bytes)?.copy_to(memory.checked(to, bytes)?, bytes);
                        2 * bytes
                    }
                }
            };
            self.traffic.iter_mut().for_each(|traffic| traffic.moved_bytes += moved as u64);
        }
        Ok(())
    }

    unsafe fn record(&mut self, commands: &[Command]) -> Result<usize> {
        self.graphs.push(commands.into());
        Ok(self.graphs.len() - 1)
    }

    unsafe fn replay(&mut self, graph: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.run(&self.graphs[graph].clone()) }
    }

    fn forget_graphs(&mut self) {
        self.graphs.clear();
    }

    fn wait(&mut self) -> Result<()> {
        Ok(())
    }

    fn count_traffic(&mut self, counts: bool) -> Traffic {
        std::mem::replace(&mut self.traffic, counts.then(Traffic::default)).unwrap_or_default()
    }

    /// Each queue counts as a GPU of its own.
    fn invitation(&mut self, _: bool) -> Result<Option<Invitation>> {
        let own = u128::from(std::process::id()) << 64 | std::ptr::from_ref(self).addr() as u128;
        Ok(Some(Invitation { gpu: own.to_le_bytes(), key: [0; KEY_BYTES] }))
    }

    fn link(&mut self, _: &[u8; KEY_BYTES], _: &RankGroup) -> Result<Box<dyn Link>> {
        Ok(Box::new(link::ThroughHost))
    }
}
