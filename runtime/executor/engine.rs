//! A lowered program as an [`Engine`], on any kind of device.

use std::sync::{Arc, Mutex};

use irc_dialects::Result;
use irc_dialects::dist::Communicator;
use irc_dialects::interp::Tensor;
use irc_dialects::shape::Bindings;
use irc_passes::lower::program::LoweredProgram;

use super::Executor;
use super::profile::Recorder;
use super::registers::Registers;
use crate::device::Device;
use crate::engine::{Engine, Instance, KernelProfile};
use crate::lock;

pub struct Compiled<D> {
    shared: Arc<Shared>,
    open_device: Box<OpenDevice<D>>,
}

/// Gives the rank with some number its device.
type OpenDevice<D> = dyn Fn(usize) -> Result<D> + Send + Sync;

/// What all ranks have in common.
pub(super) struct Shared {
    pub program: LoweredProgram,
    /// Some while runs are being profiled.
    pub recorder: Mutex<Option<Recorder>>,
}

struct Loaded<D: Device> {
    shared: Arc<Shared>,
    device: D,
    /// The registers as `setup` leaves them.
    constants: Registers<D::Buffer>,
}

impl<D: Device> Compiled<D> {
    /// The devices must hold the kernels of this program.
    pub fn new(program: LoweredProgram, open_device: impl Fn(usize) -> Result<D> + Send + Sync + 'static) -> Self {
        Compiled { shared: Arc::new(Shared { program, recorder: None.into() }), open_device: Box::new(open_device) }
    }
}

impl<D: Device> Engine for Compiled<D> {
    fn load(&self, rank: usize, weights: Vec<Tensor>, coords: &Bindings) -> Result<Box<dyn Instance>> {
        let mut device = (self.open_device)(rank)?;
        let empty = Registers::new(self.shared.program.types.len());
        let constants = Executor::new(&self.shared, empty, device.stream()?, coords).set_up(weights)?;
        device.finish_setup();
        Ok(Box::new(Loaded { shared: self.shared.clone(), device, constants }))
    }

    fn profile(&self, runs: &mut dyn FnMut() -> Result<()>) -> Result<Vec<KernelProfile>> {
        *lock(&self.shared.recorder) = Some(Recorder::default());
        let outcome = runs();
        let recorder = lock(&self.shared.recorder).take().unwrap_or_default();
        outcome.map(|()| recorder.finish())
    }
}

impl<D: Device> Instance for Loaded<D> {
    fn run(
        &self,
        bindings: &Bindings,
        arguments: &mut [Option<Tensor>],
        communicator: &dyn Communicator,
    ) -> Result<Vec<Tensor>> {
        Executor::new(&self.shared, self.constants.clone(), self.device.stream()?, bindings)
            .run_main(arguments, communicator)
    }
}
