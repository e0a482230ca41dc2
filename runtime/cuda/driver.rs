//! What the runtime asks of NVIDIA's libraries, or of the simulator in their place.

use std::sync::Arc;

use irc_dialects::Result;
use irc_dialects::dist::{Communicator, RankGroup};
use irc_dialects::ir::ElementType;

use super::product::Product;
use crate::engine::Traffic;

/// The memory of one GPU. There is one such object for each in a process.
pub trait Memory: Send + Sync {
    /// The driver's number for the GPU. None for the simulator.
    fn ordinal(&self) -> Option<usize>;

    /// The address of new bytes, a multiple of 256.
    fn allocate(&self, bytes: usize) -> Result<u64>;

    /// # Safety
    /// The address must come from [`Self::allocate`], and nothing may use its bytes any more.
    unsafe fn free(&self, address: u64);

    /// # Safety
    /// The bytes must be allocated, and no queue may still be writing them.
    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()>;

    /// # Safety
    /// The bytes must be allocated, and nothing else may use them.
    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<()>;
}

/// A program's kernels on one GPU.
pub trait Kernels: Send + Sync {
    fn memory(&self) -> Arc<dyn Memory>;

    fn new_queue(self: Arc<Self>) -> Result<Box<dyn Queue>>;
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Command {
    Kernel { number: usize, blocks: u32, parameters: Box<[u64]> },
    Product(Box<Product>),
    Copy { from: u64, to: u64, bytes: usize },
}

/// A CUDA stream. For each unsafe method, the memory that the work touches must be allocated until the work is done.
pub trait Queue: Send {
    /// Waits for the default stream, on which DLPack has other frameworks hand over their arrays and read ours.
    fn wait_for_others(&mut self) -> Result<()> {
        Ok(())
    }

    /// The host's bytes may change as soon as this returns.
    unsafe fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()>;

    unsafe fn run(&mut self, commands: &[Command]) -> Result<()>;

    /// Makes a graph of commands that have run here before, without running them. Gives its number.
    unsafe fn record(&mut self, commands: &[Command]) -> Result<usize>;

    unsafe fn replay(&mut self, graph: usize) -> Result<()>;

    fn forget_graphs(&mut self);

    /// Returns once all work is done.
    fn wait(&mut self) -> Result<()>;

    /// Starts or stops counting what kernels move, if the queue can. Gives the counts so far.
    fn count_traffic(&mut self, _counts: bool) -> Traffic {
        Traffic::default()
    }

    /// What this rank tells the others of a group that is to be linked. None if NCCL is missing.
    fn invitation(&mut self, is_first: bool) -> Result<Option<Invitation>>;

    /// All members call this together, with the key of the first.
    fn link(&mut self, key: &[u8; KEY_BYTES], group: &RankGroup) -> Result<Box<dyn Link>>;
}

/// Of an `ncclUniqueId`.
pub const KEY_BYTES: usize = 128;

#[derive(Clone, Copy)]
pub struct Invitation {
    /// Differs from GPU to GPU, on all machines.
    pub gpu: [u8; 16],
    pub key: [u8; KEY_BYTES],
}

/// An address and a number of bytes.
pub type Span = (u64, usize);

/// A collective in NCCL's terms.
pub enum Exchange {
    Sum {
        from: u64,
        to: u64,
        element: ElementType,
        count: usize,
    },
    /// Each member gets `count` elements of the sum.
    ScatteredSum {
        from: u64,
        to: u64,
        element: ElementType,
        count: usize,
    },
    Gather {
        from: Span,
        to: u64,
    },
    /// What goes to each member, and where what comes from each is put.
    Pairs {
        sends: Vec<Span>,
        receives: Vec<Span>,
    },
}

/// The GPUs of a group of ranks, joined.
pub trait Link: Send {
    /// Starts an exchange behind the link's earlier ones. The simulator moves the data through `host`.
    ///
    /// # Safety
    /// Until it is done, the memory must be allocated, and nothing else may write the operand or use the result.
    unsafe fn start(
        &mut self,
        exchange: &Exchange,
        host: &dyn Communicator,
        group: &RankGroup,
    ) -> Result<Arc<dyn Pending>>;
}

/// An exchange that has been started.
pub trait Pending: Send + Sync {
    /// Returns once it is done. With NCCL, each call also waits for the exchanges that its link has started since.
    fn wait(&self) -> Result<()>;
}
