//! A GPU as a [`Device`]. Commands are collected and sent in batches, and the host waits only when it needs a value.

use std::sync::{Arc, Mutex};

use irc_dialects::dist::Communicator;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::ElementType;
use irc_dialects::shape::Bindings;
use irc_dialects::{Result, error};
use irc_passes::lower::cuda::code::Entry;
use irc_passes::lower::kernel::WIDEST_ACCESS;
use irc_passes::lower::launch::{Fault, Status};
use irc_passes::lower::program::HostOperation;

use super::collectives::{self, Links};
use super::driver::{Command, Kernels, Memory, Queue};
use super::graphs::Graphs;
use super::memory::{GpuBuffer, Pool, Resident};
use super::product::Product;
use crate::device::{BoundCall, Device, Stream, failure};
use crate::engine::Traffic;
use crate::lock;

/// The GPU starts on so many commands while the host prepares the next.
const BATCH: usize = 128;
/// A [`Status`], and the word by which a thread claims it.
const STATUS_BYTES: usize = 32;

pub struct GpuDevice {
    kernels: Arc<dyn Kernels>,
    entries: Vec<Entry>,
    guard_pages: bool,
    /// Each stream takes one.
    idle: Mutex<Vec<Lane>>,
}

/// What a stream leaves for the next.
pub(super) struct Lane {
    pub links: Links,
    pub queue: Box<dyn Queue>,
    graphs: Graphs,
    pool: Pool,
    /// Where kernels report the first check that fails.
    status: GpuBuffer,
}

impl GpuDevice {
    pub fn new(kernels: Arc<dyn Kernels>, entries: Vec<Entry>, guard_pages: bool) -> GpuDevice {
        GpuDevice { kernels, entries, guard_pages, idle: Mutex::default() }
    }

    fn new_lane(&self) -> Result<Lane> {
        let memory = self.kernels.memory();
        let status = GpuBuffer::alone(memory.clone(), STATUS_BYTES)?;
        // SAFETY: the buffer is new, and so long.
        unsafe { memory.write(status.start(), &[0; STATUS_BYTES])? };
        let queue = self.kernels.clone().new_queue()?;
        Ok(Lane { links: Links::default(), queue, graphs: Graphs::default(), pool: Pool::new(memory), status })
    }
}

impl Device for GpuDevice {
    type Buffer = GpuBuffer;
    type Stream<'a> = GpuStream<'a>;

    fn stream(&self) -> Result<GpuStream<'_>> {
        let idle = lock(&self.idle).pop();
        let mut lane = idle.map_or_else(|| self.new_lane(), Ok)?;
        lane.queue.wait_for_others()?;
        Ok(GpuStream {
            device: self,
            memory: self.kernels.memory(),
            lane: Some(lane),
            commands: Vec::new(),
            checks: Vec::new(),
            held: Vec::new(),
            is_busy: false,
        })
    }

    fn finish_setup(&mut self) {
        for lane in lock(&self.idle).iter_mut() {
            lane.pool.trim(false);
            lane.graphs.forget(&mut *lane.queue);
        }
    }
}

pub struct GpuStream<'a> {
    device: &'a GpuDevice,
    memory: Arc<dyn Memory>,
    /// None only while the stream is dropped.
    lane: Option<Lane>,
    /// Those that the queue has not been given yet.
    commands: Vec<Command>,
    /// Of all launches since the status was last read.
    checks: Vec<Fault>,
    /// The buffers of others, which stay alive and unwritten until the stream ends.
    held: Vec<GpuBuffer>,
    /// Whether the queue may have work.
    is_busy: bool,
}

impl GpuStream<'_> {
    pub(super) fn lane(&mut self) -> &mut Lane {
        self.lane.as_mut().expect("a stream has a lane until it is dropped")
    }

    fn push(&mut self, command: Command) -> Result<()> {
        self.commands.push(command);
        // A buffer that is an allocation of its own is freed as soon as it is dropped.
        if self.device.guard_pages {
            return self.wait();
        }
        if self.commands.len() >= BATCH { self.send() } else { Ok(()) }
    }

    fn send(&mut self) -> Result<()> {
        let commands = std::mem::take(&mut self.commands);
        if commands.is_empty() {
            return Ok(());
        }
        self.is_busy = true;
        let Lane { queue, graphs, .. } = self.lane();
        // SAFETY: the commands touch the pool's chunks, which stay while the queue is busy, and buffers that are held.
        unsafe { graphs.run(&mut **queue, commands) }
    }

    fn wait(&mut self) -> Result<()> {
        self.send()?;
        if std::mem::take(&mut self.is_busy) { self.lane().queue.wait() } else { Ok(()) }
    }

    /// The address of a tensor on this GPU, and what keeps it there.
    pub(super) fn find(&mut self, tensor: &Tensor) -> Result<(GpuBuffer, u64)> {
        if let Some((resident, offset)) =
            Resident::of(tensor).filter(|(it, _)| it.buffer().memory().ordinal() == self.memory.ordinal())
        {
            if resident.is_arriving() {
                // The GPU has these to do meanwhile.
                self.send()?;
                resident.wait()?;
            }
            let buffer = resident.buffer();
            if !self.lane().pool.owns(buffer) && !self.device.guard_pages {
                self.held.push(buffer.clone());
            }
            return Ok((buffer.clone(), buffer.start() + offset as u64));
        }
        let buffer = self.allocate(tensor.bytes().len())?;
        // Commands that wait may still read what lay in this place.
        self.send()?;
        self.is_busy = true;
        // SAFETY: the buffer is new, and as long as the bytes.
        unsafe { self.lane().queue.write(buffer.start(), tensor.bytes())? };
        if self.device.guard_pages {
            self.wait()?;
        }
        let address = buffer.start();
        Ok((buffer, address))
    }

    fn multiply(&mut self, product: Product) -> Result<()> {
        if product.depth() > 0 {
            return self.push(Command::Product(Box::new(product)));
        }
        let (element, length) = (product.kind.element, product.d.rows.max(product.d.columns));
        let zeros = self.upload(Tensor::from_bytes(element, &[length], vec![0; length * element.bytes()])?)?;
        self.push(Command::Product(Box::new(product.of_zeros(zeros.start()))))
    }
}

impl Stream for GpuStream<'_> {
    type Buffer = GpuBuffer;

    fn allocate(&mut self, bytes: usize) -> Result<GpuBuffer> {
        if self.device.guard_pages {
            return GpuBuffer::alone(self.memory.clone(), bytes);
        }
        self.lane().pool.allocate(bytes).or_else(|_| {
            self.wait()?;
            let Lane { pool, graphs, queue, .. } = self.lane();
            pool.trim(false);
            graphs.forget(&mut **queue);
            pool.allocate(bytes)
        })
    }

    fn upload(&mut self, tensor: Tensor) -> Result<GpuBuffer> {
        let (buffer, address) = self.find(&tensor)?;
        if address == buffer.start() && address.is_multiple_of(WIDEST_ACCESS as u64) {
            return Ok(buffer);
        }
        let bytes = tensor.count() * tensor.element().bytes();
        let aligned = self.allocate(bytes)?;
        self.push(Command::Copy { from: address, to: aligned.start(), bytes })?;
        Ok(aligned)
    }

    /// The tensor stays on the GPU until the host reads it.
    fn download(&mut self, buffer: &GpuBuffer, element: ElementType, shape: &[usize]) -> Result<Tensor> {
        self.finish()?;
        Resident::tensor(buffer.clone(), element, shape)
    }

    unsafe fn copy(&mut self, from: &GpuBuffer, bytes: usize, to: &GpuBuffer, offset: usize) -> Result<()> {
        self.push(Command::Copy { from: from.start(), to: to.start() + offset as u64, bytes })
    }

    unsafe fn launch(&mut self, calls: &[BoundCall]) -> Result<()> {
        for call in calls {
            if let Entry::Library(kind) = self.device.entries[call.kernel.index()] {
                self.multiply(Product::new(kind, &call.frame))?;
                continue;
            }
            let blocks =
                i32::try_from(call.tasks).map_err(|_| error!(Run, "a GPU cannot launch {} blocks", call.tasks))?;
            let earlier = if call.faults.is_empty() { 0 } else { self.checks.len() as u64 };
            let parameters = call.frame.iter().copied().chain([self.lane().status.start(), earlier]).collect();
            self.checks.extend_from_slice(call.faults);
            self.push(Command::Kernel { number: call.kernel.index(), blocks: blocks as u32, parameters })?;
        }
        Ok(())
    }

    fn guard(&mut self, _: &mut GpuBuffer, _: usize) -> Result<()> {
        Ok(())
    }

    fn keeps_addresses(&self) -> bool {
        true
    }

    fn check_guards(&mut self) -> Result<()> {
        Ok(())
    }

    fn report_faults(&mut self) -> Result<()> {
        if self.checks.is_empty() {
            return Ok(());
        }
        // The checks outlast a wait that fails, so that the status is still cleared before the next run.
        self.wait()?;
        let checks = std::mem::take(&mut self.checks);
        let (address, mut words) = (self.lane().status.start(), [0i64; STATUS_BYTES / 8]);
        // SAFETY: the status is so long, and the queue is idle.
        unsafe { self.memory.read(address, bytemuck::cast_slice_mut(&mut words))? };
        let Some(error) = failure(&checks, Status { fault: words[0], value: words[1], limit: words[2] }) else {
            return Ok(());
        };
        // SAFETY: as above.
        unsafe { self.memory.write(address, &[0; STATUS_BYTES])? };
        Err(error)
    }

    fn finish(&mut self) -> Result<()> {
        self.wait()?;
        self.report_faults()
    }

    fn count_traffic(&mut self, counts: bool) -> Traffic {
        self.lane().queue.count_traffic(counts)
    }

    fn exchanges_in_background(&self) -> bool {
        true
    }

    fn evaluate(
        &mut self,
        host: &HostOperation,
        operands: &[Tensor],
        bindings: &Bindings,
        communicator: &dyn Communicator,
    ) -> Result<Vec<Tensor>> {
        collectives::evaluate(self, host, operands, bindings, communicator)
    }
}

impl Drop for GpuStream<'_> {
    fn drop(&mut self) {
        // A run that has failed may have left work, and a report in the status. Its own error is the one that counts.
        let is_sound = self.finish().is_ok();
        let Some(mut lane) = self.lane.take().filter(|_| is_sound) else { return };
        if lane.pool.trim(true) {
            lane.graphs.forget(&mut *lane.queue);
        }
        lock(&self.device.idle).push(lane);
    }
}

#[cfg(test)]
mod tests {
    use irc_passes::lower::cuda::Gpu;
    use irc_passes::lower::cuda::code::GpuCode;

    use super::*;
    use crate::cuda::simulator::Simulator;

    #[test]
    fn a_run_that_is_cut_short_leaves_no_fault_for_the_next() {
        let code = GpuCode { gpu: Gpu::default(), entries: Vec::new(), modules: Vec::new() };
        let device = GpuDevice::new(Arc::new(Simulator::load(&code, false).unwrap()), Vec::new(), false);
        let check = Fault { message: "out of range".into(), offset: None };

        let mut first = device.stream().unwrap();
        let status = first.lane().status.start();
        // SAFETY: the status is longer than a word, and the queue is idle.
        unsafe { first.memory.write(status, &1i64.to_ne_bytes()) }.unwrap();
        first.checks.push(check.clone());
        // The simulator refuses this copy.
        first.commands.push(Command::Copy { from: 0, to: 0, bytes: 1 });
        assert!(first.report_faults().is_err());
        drop(first);

        let mut second = device.stream().unwrap();
        second.checks.push(check);
        second.report_faults().unwrap();
    }
}
