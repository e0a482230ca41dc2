//! Buffers on a GPU: large allocations that are cut up, lowest address first, and kept between runs.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock};

use irc_dialects::internal::*;
use irc_dialects::interp::{Storage, Tensor, byte_size};
use irc_dialects::ir::ElementType;
use irc_dialects::{Result, error};

use super::driver::{Memory, Pending};
use crate::device::DeviceBuffer;
use crate::free_ranges::FreeRanges;
use crate::lock;

/// What cuBLASLt's fastest kernels ask for.
pub const ALIGNMENT: usize = 256;
/// A new chunk is as large as those before it together, within these bounds, unless one buffer needs more.
const LEAST_CHUNK: usize = 2 << 20;
const MOST_CHUNK: usize = 256 << 20;

/// The buffers of one queue. Its work happens in order, so a buffer's place can be given away while that work waits.
#[derive(Clone)]
pub struct Pool {
    memory: Arc<dyn Memory>,
    chunks: Arc<Mutex<Vec<Chunk>>>,
}

struct Chunk {
    whole: GpuBuffer,
    free: FreeRanges,
    leases: usize,
    used_since_trim: bool,
}

#[derive(Clone)]
pub struct GpuBuffer(Arc<Allocation>);

struct Allocation {
    memory: Arc<dyn Memory>,
    address: u64,
    bytes: usize,
    source: Source,
}

enum Source {
    Driver,
    Pool(Pool),
    Lender { _owner: Box<dyn Send + Sync> },
}

fn footprint(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(ALIGNMENT)
}

impl Pool {
    pub fn new(memory: Arc<dyn Memory>) -> Pool {
        Pool { memory, chunks: Arc::default() }
    }

    pub fn allocate(&self, bytes: usize) -> Result<GpuBuffer> {
        if bytes > isize::MAX as usize {
            return Err(error!(Run, "cannot allocate {bytes} bytes: that is more than an address space holds"));
        }
        let (needed, mut chunks) = (footprint(bytes), lock(&self.chunks));
        loop {
            if let Some(address) = chunks.iter_mut().find_map(|chunk| chunk.take(needed)) {
                let (memory, source) = (self.memory.clone(), Source::Pool(self.clone()));
                return Ok(GpuBuffer(Arc::new(Allocation { memory, address, bytes, source })));
            }
            let usual = chunks.iter().map(|chunk| chunk.whole.0.bytes).sum::<usize>().clamp(LEAST_CHUNK, MOST_CHUNK);
            let alone = |bytes| GpuBuffer::alone(self.memory.clone(), bytes);
            let whole = if needed < usual { alone(usual).or_else(|_| alone(needed)) } else { alone(needed) }?;
            let free = FreeRanges::new(whole.start() as usize, whole.0.bytes);
            chunks.push(Chunk { whole, free, leases: 0, used_since_trim: false });
        }
    }

    /// Gives the driver back the empty chunks: all of them, or those that nothing has used since the last call. Says
    /// whether there were any. The queue must be idle.
    pub fn trim(&self, keeps_used: bool) -> bool {
        let mut chunks = lock(&self.chunks);
        let before = chunks.len();
        chunks.retain_mut(|chunk| {
            let was_used = std::mem::take(&mut chunk.used_since_trim);
            chunk.leases > 0 || (keeps_used && was_used)
        });
        chunks.len() < before
    }

    pub fn owns(&self, buffer: &GpuBuffer) -> bool {
        matches!(&buffer.0.source, Source::Pool(pool) if Arc::ptr_eq(&pool.chunks, &self.chunks))
    }
}

impl Chunk {
    fn take(&mut self, needed: usize) -> Option<u64> {
        let address = self.free.take(needed)?;
        (self.leases, self.used_since_trim) = (self.leases + 1, true);
        Some(address as u64)
    }
}

impl GpuBuffer {
    /// An allocation of its own.
    pub fn alone(memory: Arc<dyn Memory>, bytes: usize) -> Result<GpuBuffer> {
        Ok(GpuBuffer(Arc::new(Allocation { address: memory.allocate(bytes)?, memory, bytes, source: Source::Driver })))
    }

    pub fn lent(memory: Arc<dyn Memory>, address: u64, bytes: usize, owner: Box<dyn Send + Sync>) -> GpuBuffer {
        GpuBuffer(Arc::new(Allocation { memory, address, bytes, source: Source::Lender { _owner: owner } }))
    }

    pub fn start(&self) -> u64 {
        self.0.address
    }

    pub fn memory(&self) -> &dyn Memory {
        &*self.0.memory
    }

    pub fn is_sole_owner(&self) -> bool {
        Arc::strong_count(&self.0) == 1 && !matches!(self.0.source, Source::Lender { .. })
    }
}

impl DeviceBuffer for GpuBuffer {
    fn address(&self) -> u64 {
        self.start()
    }

    fn writable_bytes(&mut self) -> Option<usize> {
        self.is_sole_owner().then_some(self.0.bytes)
    }

    fn release(&self) {}
}

impl Drop for Allocation {
    fn drop(&mut self) {
        match &self.source {
            // SAFETY: a stream holds such a buffer until its work is done, and a pool frees chunks only when it is.
            Source::Driver => unsafe { self.memory.free(self.address) },
            Source::Pool(pool) => {
                let holds =
                    |chunk: &&mut Chunk| self.address.wrapping_sub(chunk.whole.start()) < chunk.whole.0.bytes as u64;
                if let Some(chunk) = lock(&pool.chunks).iter_mut().find(holds) {
                    chunk.free.give_back(self.address as usize, footprint(self.bytes));
                    chunk.leases -= 1;
                }
            }
            Source::Lender { .. } => {}
        }
    }
}

/// The bytes of a tensor that lies on a GPU. They are copied to the host when it first reads them.
pub struct Resident {
    buffer: GpuBuffer,
    bytes: usize,
    fetched: OnceLock<Vec<u8>>,
    /// The exchange that may still be writing the buffer, and the operand that it reads.
    source: Option<(Arc<dyn Pending>, GpuBuffer)>,
}

impl Resident {
    /// All work that writes the buffer must be done.
    pub fn new(buffer: GpuBuffer, bytes: usize) -> Resident {
        assert!(bytes <= buffer.0.bytes, "an array fits its buffer");
        Resident { buffer, bytes, fetched: OnceLock::new(), source: None }
    }

    /// The result of an exchange that is under way.
    pub fn arriving(buffer: GpuBuffer, bytes: usize, exchange: Arc<dyn Pending>, operand: GpuBuffer) -> Resident {
        let mut resident = Resident::new(buffer, bytes);
        resident.source = Some((exchange, operand));
        resident
    }

    pub fn buffer(&self) -> &GpuBuffer {
        &self.buffer
    }

    pub fn is_arriving(&self) -> bool {
        self.source.is_some()
    }

    /// Returns once the bytes are there.
    pub fn wait(&self) -> Result<()> {
        self.source.as_ref().map_or(Ok(()), |(exchange, _)| exchange.wait())
    }

    pub fn tensor(buffer: GpuBuffer, element: ElementType, shape: &[usize]) -> Result<Tensor> {
        Tensor::from_storage(element, shape, Arc::new(Resident::new(buffer, byte_size(element, shape)?)), 0)
    }

    /// The bytes that hold a tensor, and where in them it starts.
    pub fn of(tensor: &Tensor) -> Option<(&Resident, usize)> {
        let (storage, offset) = tensor.storage();
        Some((storage.on_device()?.downcast_ref()?, offset))
    }
}

impl Storage for Resident {
    fn bytes(&self) -> &[u8] {
        self.fetched.get_or_init(|| {
            let mut bytes = vec![0; self.bytes];
            // SAFETY: the buffer has these bytes, and no kernel writes to one that a tensor shares.
            let outcome =
                self.wait().and_then(|()| unsafe { self.buffer.memory().read(self.buffer.start(), &mut bytes) });
            outcome.unwrap_or_else(|error| panic!("a GPU has lost a result that it had finished: {error}"));
            bytes
        })
    }

    fn size(&self) -> usize {
        self.bytes
    }

    fn on_device(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        // Neither buffer may be given away while an exchange uses it.
        let _ = self.wait();
    }
}
