//! What runs one rank's program: the interpreter or compiled code.

use std::sync::Arc;
use std::time::Duration;

use irc_dialects::dist::Communicator;
use irc_dialects::internal::*;
use irc_dialects::interp::{self, Tensor};
use irc_dialects::ir::Function;
use irc_dialects::shape::Bindings;
use irc_dialects::{Result, error};

/// A program that is ready for any rank.
pub trait Engine: Send + Sync {
    /// Takes one rank's weights, in the order of the parameters, and its mesh coordinates.
    fn load(&self, rank: usize, weights: Vec<Tensor>, coords: &Bindings) -> Result<Box<dyn Instance>>;

    /// Times the steps of all the runs that `runs` makes. The dearest come first.
    fn profile(&self, _runs: &mut dyn FnMut() -> Result<()>) -> Result<Vec<KernelProfile>> {
        Err(error!(Unsupported, "only compiled code has kernels to profile"))
    }
}

/// The cost of all the steps that call the same kernels, or the same host operation.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct KernelProfile {
    /// The kernels, as `--emit=mlir` names them, or the host operation.
    pub name: String,
    /// The value that the first such step computes.
    pub value: String,
    /// The operations of the source program that the kernels compute.
    pub operations: Vec<String>,
    /// How often such a step ran.
    pub launches: u64,
    /// How long they took together.
    pub time: Duration,
    /// The floating-point operations of their matrix products and convolutions.
    pub flops: u64,
    /// The size of all the buffers that they were given.
    pub bytes: u64,
    /// The bytes of a GPU's memory that each launch read or wrote. Only the simulator counts this and the next two.
    pub moved_bytes: u64,
    /// The accesses of warps to that memory.
    pub accesses: u64,
    /// Those that touched at most one sector of 32 bytes more than their data fill.
    pub coalesced_accesses: u64,
}

/// The counts of a [`KernelProfile`] that only the simulator makes.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub moved_bytes: u64,
    pub accesses: u64,
    pub coalesced_accesses: u64,
}

impl std::ops::AddAssign for Traffic {
    fn add_assign(&mut self, other: Traffic) {
        self.moved_bytes += other.moved_bytes;
        self.accesses += other.accesses;
        self.coalesced_accesses += other.coalesced_accesses;
    }
}

/// A program with one rank's weights.
pub trait Instance: Send + Sync {
    /// The rank's outputs for its arguments. `bindings` holds the symbols and the rank's coordinates.
    /// An argument whose memory nothing else shares may be written over, and is then taken.
    fn run(
        &self,
        bindings: &Bindings,
        arguments: &mut [Option<Tensor>],
        communicator: &dyn Communicator,
    ) -> Result<Vec<Tensor>>;
}

pub struct Interpreter(pub Arc<Function>);

struct Interpreted {
    function: Arc<Function>,
    weights: Vec<Tensor>,
}

impl Engine for Interpreter {
    fn load(&self, _rank: usize, weights: Vec<Tensor>, _coords: &Bindings) -> Result<Box<dyn Instance>> {
        Ok(Box::new(Interpreted { function: self.0.clone(), weights }))
    }
}

impl Instance for Interpreted {
    fn run(
        &self,
        bindings: &Bindings,
        arguments: &mut [Option<Tensor>],
        communicator: &dyn Communicator,
    ) -> Result<Vec<Tensor>> {
        let (mut weights, mut arguments) = (self.weights.iter(), arguments.iter().flatten());
        let params = self.function.params().iter().map(|param| {
            let tensor = if param.weight.is_some() { weights.next() } else { arguments.next() };
            tensor.cloned().ok_or_else(|| error!(Internal, "too few tensors for the parameters"))
        });
        interp::run(&self.function, &params.collect::<Result<Vec<_>>>()?, bindings, communicator)
    }
}
