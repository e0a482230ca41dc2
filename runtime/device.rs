//! What the executor asks of a processor: buffers, launches, and copies to and from the host.

use irc_dialects::dist::Communicator;
use irc_dialects::internal::*;
use irc_dialects::interp::{Evaluation, Tensor};
use irc_dialects::ir::ElementType;
use irc_dialects::shape::Bindings;
use irc_dialects::{Error, Result, error};
use irc_passes::lower::launch::{Fault, Status};
use irc_passes::lower::program::{HostOperation, KernelId};
use smallvec::SmallVec;

use crate::engine::Traffic;

/// One rank's share of a processor, with a program's kernels loaded.
pub trait Device: Send + Sync + 'static {
    type Buffer: DeviceBuffer;
    type Stream<'a>: Stream<Buffer = Self::Buffer>;

    /// Each run has its own, so that runs from several threads do not wait for each other.
    fn stream(&self) -> Result<Self::Stream<'_>>;

    /// Called once, when the program's `setup` is over. The buffers that are still alive last as long as the device.
    fn finish_setup(&mut self);
}

/// Bytes in a device's memory, which the host need not be able to read. A clone shares them, and the last frees them.
pub trait DeviceBuffer: Clone + Send + Sync {
    /// What a kernel is given to find the bytes.
    fn address(&self) -> u64;

    /// How many bytes there are, if they may be written: they are not read-only, and nothing else shares them.
    fn writable_bytes(&mut self) -> Option<usize>;

    /// A hint that the bytes will not be read soon.
    fn release(&self);
}

/// Work on a device, which takes effect in the order in which it is asked for.
pub trait Stream: Send {
    type Buffer: DeviceBuffer;

    /// The contents are arbitrary.
    fn allocate(&mut self, bytes: usize) -> Result<Self::Buffer>;

    fn upload(&mut self, tensor: Tensor) -> Result<Self::Buffer>;

    /// The array that the buffer starts with.
    fn download(&mut self, buffer: &Self::Buffer, element: ElementType, shape: &[usize]) -> Result<Tensor>;

    /// Copies the first `bytes` of one buffer to `offset` in another.
    ///
    /// # Safety
    /// Nothing else may use the bytes that are written.
    unsafe fn copy(&mut self, from: &Self::Buffer, bytes: usize, to: &Self::Buffer, offset: usize) -> Result<()>;

    /// Runs calls that are independent of each other.
    ///
    /// # Safety
    /// Each frame must be what its kernel was generated for, with live buffers of the sizes that it implies. Nothing
    /// else may use the bytes that a kernel writes.
    unsafe fn launch(&mut self, calls: &[BoundCall]) -> Result<()>;

    /// Called before a step's kernels read the first `bytes` of a buffer. A device that looks for stray accesses
    /// may put a copy in its place.
    fn guard(&mut self, buffer: &mut Self::Buffer, bytes: usize) -> Result<()>;

    /// Whether [`Self::guard`] leaves buffers where they are.
    fn keeps_addresses(&self) -> bool;

    /// Called after each step that allocates. An error if such a device has found a stray access.
    fn check_guards(&mut self) -> Result<()>;

    /// An error if a kernel's check has failed that [`Self::launch`] did not wait for.
    fn report_faults(&mut self) -> Result<()> {
        Ok(())
    }

    /// Waits for all work, and reports its faults.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    /// Starts or stops counting what kernels move, if the device can. Gives the counts so far.
    fn count_traffic(&mut self, _counts: bool) -> Traffic {
        Traffic::default()
    }

    /// Whether [`Self::evaluate`] may only start a collective, for which whatever uses its results then waits.
    fn exchanges_in_background(&self) -> bool {
        false
    }

    /// Performs an operation that is no kernel, on what [`Self::download`] gave.
    fn evaluate(
        &mut self,
        host: &HostOperation,
        operands: &[Tensor],
        bindings: &Bindings,
        communicator: &dyn Communicator,
    ) -> Result<Vec<Tensor>> {
        Evaluation::run(host.evaluate, operands, &host.attrs, &host.result_types, bindings, communicator)
    }
}

/// A call of a kernel, with its sizes and addresses filled in.
pub struct BoundCall<'a> {
    pub kernel: KernelId,
    pub frame: SmallVec<[u64; 24]>,
    /// At least one.
    pub tasks: usize,
    /// About how many elements all tasks touch together.
    pub work: i64,
    /// The memory that each thread needs to itself.
    pub scratch_bytes: usize,
    pub faults: &'a [Fault],
}

/// The error that a kernel with these checks reports in a status, if any.
pub fn failure(faults: &[Fault], status: Status) -> Option<Error> {
    let Fault { message, offset } = faults.get((status.fault as usize).checked_sub(1)?)?;
    let message = message.replace("{value}", &status.value.to_string());
    Some(error!(Run, "{}", message.replace("{limit}", &status.limit.to_string())).at(*offset))
}
