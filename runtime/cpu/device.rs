//! The CPU as a [`Device`]. Its memory is the host's, so uploads and downloads copy nothing.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use irc_dialects::internal::*;
use irc_dialects::interp::{Storage, Tensor};
use irc_dialects::interrupt::Interrupt;
use irc_dialects::ir::ElementType;
use irc_dialects::{Error, Result};
use irc_passes::lower::cpu::jit::Library;
use irc_passes::lower::launch::Status;

use super::Settings;
use super::guard::Guarded;
use super::pool::Pool;
use crate::device::{BoundCall, Device, DeviceBuffer, Stream, failure};
use crate::heap::{ALIGNMENT, Heap};
use crate::lock;

/// The least work, in elements touched, that repays handing it to another thread.
const LEAST_SHARED_WORK: i64 = 8192;
/// A thread asks whether to stop after about so much.
const WORK_BETWEEN_INTERRUPTS: i64 = 1 << 31;

pub struct CpuDevice {
    library: Arc<Library>,
    settings: Settings,
    heap: Heap,
    /// Each stream takes one.
    idle_pools: Mutex<Vec<Pool>>,
}

impl CpuDevice {
    pub fn new(library: Arc<Library>, settings: Settings) -> CpuDevice {
        CpuDevice { library, settings, heap: settings.new_heap(), idle_pools: Mutex::default() }
    }
}

impl Device for CpuDevice {
    type Buffer = HostBuffer;
    type Stream<'a> = CpuStream<'a>;

    fn stream(&self) -> Result<CpuStream<'_>> {
        let idle = lock(&self.idle_pools).pop().filter(|pool| !pool.is_orphaned());
        let pool = idle.unwrap_or_else(|| Pool::new(self.settings.target.threads));
        Ok(CpuStream { device: self, pool: Some(pool), guarded: Vec::new() })
    }

    /// The constants keep their heap, and runs get another.
    fn finish_setup(&mut self) {
        std::mem::replace(&mut self.heap, self.settings.new_heap()).release_free_pages();
    }
}

#[derive(Clone)]
pub struct HostBuffer {
    storage: Arc<dyn Storage>,
    range: Range<usize>,
}

impl HostBuffer {
    fn all_of(storage: Arc<dyn Storage>) -> HostBuffer {
        HostBuffer { range: 0..storage.bytes().len(), storage }
    }

    fn bytes(&self) -> &[u8] {
        &self.storage.bytes()[self.range.clone()]
    }
}

impl DeviceBuffer for HostBuffer {
    fn address(&self) -> u64 {
        self.bytes().as_ptr().expose_provenance() as u64
    }

    fn writable_bytes(&mut self) -> Option<usize> {
        let storage = Arc::get_mut(&mut self.storage)?;
        (storage.is_writable() && storage.bytes().len() == self.range.len()).then_some(self.range.len())
    }

    fn release(&self) {
        self.storage.release(self.range.clone());
    }
}

pub struct CpuStream<'a> {
    device: &'a CpuDevice,
    /// None only while the stream is dropped.
    pool: Option<Pool>,
    /// With guard pages, what the current step has allocated.
    guarded: Vec<Arc<Guarded>>,
}

impl CpuStream<'_> {
    fn pool(&mut self) -> &mut Pool {
        self.pool.as_mut().expect("a stream has a pool until it is dropped")
    }
}

impl Stream for CpuStream<'_> {
    type Buffer = HostBuffer;

    fn allocate(&mut self, bytes: usize) -> Result<HostBuffer> {
        if !self.device.settings.guard_pages {
            return Ok(HostBuffer::all_of(Arc::new(self.device.heap.allocate(bytes)?)));
        }
        let guarded = Arc::new(Guarded::new(bytes, ALIGNMENT)?);
        self.guarded.push(guarded.clone());
        Ok(HostBuffer::all_of(guarded))
    }

    fn upload(&mut self, tensor: Tensor) -> Result<HostBuffer> {
        let (storage, start) = tensor.storage();
        Ok(HostBuffer { storage: storage.clone(), range: start..start + tensor.bytes().len() })
    }

    fn download(&mut self, buffer: &HostBuffer, element: ElementType, shape: &[usize]) -> Result<Tensor> {
        Tensor::from_storage(element, shape, buffer.storage.clone(), buffer.range.start)
    }

    unsafe fn copy(&mut self, from: &HostBuffer, bytes: usize, to: &HostBuffer, offset: usize) -> Result<()> {
        assert!(to.storage.is_writable() && offset + bytes <= to.range.len(), "a copy stays inside a writable buffer");
        let source = &from.bytes()[..bytes];
        let destination = std::ptr::with_exposed_provenance_mut::<u8>(to.address() as usize + offset);
        // SAFETY: the destination lies in the buffer, and the caller promises that nothing else uses it.
        unsafe { destination.copy_from_nonoverlapping(source.as_ptr(), bytes) };
        Ok(())
    }

    unsafe fn launch(&mut self, calls: &[BoundCall]) -> Result<()> {
        // The pool sees one range, in which the tasks are numbered on from one call to the next.
        let tasks: usize = calls.iter().map(|call| call.tasks).sum();
        let work = calls.iter().fold(0i64, |work, call| work.saturating_add(call.work));
        let work_of_a_task = (work / tasks.max(1) as i64).max(1);
        let least_claim = (LEAST_SHARED_WORK / work_of_a_task) as usize;
        let scratch_bytes = calls.iter().map(|call| call.scratch_bytes).max().unwrap_or(0);
        let all_scratch_bytes = scratch_bytes.saturating_mul(self.pool().threads());
        let scratch = (scratch_bytes > 0).then(|| self.allocate(all_scratch_bytes)).transpose()?;
        let scratch_start = scratch.as_ref().map_or(0, |scratch| scratch.address() as usize);

        let library = &*self.device.library;
        let failed = Mutex::new(None::<(usize, Error)>);
        let run_tasks = |thread: usize, claimed: Range<usize>| {
            let scratch = std::ptr::with_exposed_provenance_mut(scratch_start + thread * scratch_bytes);
            let mut first = 0;
            for call in calls {
                let (start, end) = (claimed.start.max(first), claimed.end.min(first + call.tasks));
                if start < end {
                    let (kernel, mut status) = (library.function(call.kernel.index()), Status::default());
                    let own = (start - first) as i64..(end - first) as i64;
                    // SAFETY: as the caller promises. Different tasks write different elements.
                    unsafe { kernel(call.frame.as_ptr(), own.start, own.end, scratch, &mut status) };
                    if let Some(error) = failure(call.faults, status) {
                        keep_last(&failed, start, error);
                    }
                }
                first += call.tasks;
            }
        };
        if work <= WORK_BETWEEN_INTERRUPTS {
            self.pool().run(tasks, least_claim, &run_tasks);
        } else {
            let (interrupt, at_once) =
                (Interrupt::current(), (WORK_BETWEEN_INTERRUPTS / work_of_a_task).max(1) as usize);
            self.pool().run(tasks, least_claim, &|thread, claimed| {
                for start in claimed.clone().step_by(at_once) {
                    match interrupt.check() {
                        Ok(()) => run_tasks(thread, start..claimed.end.min(start + at_once)),
                        Err(error) => return keep_last(&failed, start, error),
                    }
                }
            });
        }
        lock(&failed).take().map_or(Ok(()), |(_, error)| Err(error))
    }

    fn guard(&mut self, buffer: &mut HostBuffer, bytes: usize) -> Result<()> {
        if self.device.settings.guard_pages {
            *buffer = HostBuffer::all_of(Arc::new(Guarded::copy_of(&buffer.bytes()[..bytes])?));
        }
        Ok(())
    }

    fn keeps_addresses(&self) -> bool {
        !self.device.settings.guard_pages
    }

    fn check_guards(&mut self) -> Result<()> {
        self.guarded.drain(..).try_for_each(|buffer| buffer.check_margins())
    }
}

/// A kernel reports its last fault, so keeping that of the last range of tasks gives the same message on every run.
fn keep_last(failure: &Mutex<Option<(usize, Error)>>, task: usize, error: Error) {
    let mut failure = lock(failure);
    if failure.as_ref().is_none_or(|(earlier, _)| *earlier < task) {
        *failure = Some((task, error));
    }
}

impl Drop for CpuStream<'_> {
    fn drop(&mut self) {
        lock(&self.device.idle_pools).extend(self.pool.take());
        self.device.heap.trim();
    }
}
