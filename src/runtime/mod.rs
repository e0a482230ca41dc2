//! Runs compiled programs: memory, threads and the steps between kernels.

mod artefact;
mod executor;
mod guard;
mod heap;
mod pool;
mod profile;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use irc_dialects::Result;
use irc_dialects::dist::{Alone, Communicator};
use irc_dialects::interp::Tensor;
use irc_dialects::ir::Function;
use irc_dialects::shape::Bindings;
use irc_passes::lower::jit::{Library, MachineCode};
use irc_passes::lower::program::Program;
use irc_passes::lower::{self, Cpu, Target};

pub use self::artefact::is_artefact;
use self::executor::Executor;
use self::heap::Heap;
use self::pool::Pool;
pub use self::profile::KernelProfile;
use self::profile::Recorder;
use crate::engine::{Engine, Instance};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub cpu: Cpu,
    /// For all the ranks of this process together.
    pub threads: usize,
    /// How many ranks this process runs.
    pub ranks: usize,
    /// Makes a kernel that leaves its buffers fail, at a great cost in speed.
    pub guard_pages: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        let Target { cpu, threads } = Target::host();
        Settings { cpu, threads, ranks: 1, guard_pages: false }
    }
}

impl Settings {
    pub fn target(&self) -> Target {
        Target { cpu: self.cpu, threads: (self.threads / self.ranks.max(1)).max(1) }
    }
}

/// Machine code, ready for the weights of any rank.
#[derive(Clone)]
pub struct Compiled(Arc<Shared>);

struct Shared {
    program: Program,
    machine_code: MachineCode,
    library: Library,
    settings: Settings,
    recorder: Mutex<Option<Recorder>>,
}

/// `function` must have been through fusion.
pub fn compile(function: &Function, settings: &Settings) -> Result<Compiled> {
    let mut program = lower::program(function, settings.target())?;
    let code = MachineCode::compile(&std::mem::take(&mut program.kernels), settings.cpu)?;
    Compiled::link(program, code, settings)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Compiled {
    fn link(program: Program, machine_code: MachineCode, settings: &Settings) -> Result<Compiled> {
        Ok(Compiled(Arc::new(Shared { program, library: machine_code.load()?, machine_code, settings: *settings, recorder: None.into() })))
    }

    /// Times the steps of all the runs that `runs` makes, the dearest first.
    pub fn profile(&self, runs: impl FnOnce() -> Result<()>) -> Result<Vec<KernelProfile>> {
        *lock(&self.0.recorder) = Some(Recorder::default());
        let outcome = runs();
        let recorder = lock(&self.0.recorder).take().unwrap_or_default();
        outcome.map(|()| recorder.finish())
    }
}

struct Loaded {
    code: Arc<Shared>,
    /// The registers as `setup` leaves them.
    constants: Vec<Option<Tensor>>,
    heap: Heap,
    /// Each run takes one, so that runs from several threads do not wait for each other.
    idle_pools: Mutex<Vec<Pool>>,
}

impl Engine for Compiled {
    fn load(&self, weights: Vec<Tensor>, coords: &Bindings) -> Result<Box<dyn Instance>> {
        let code = &*self.0;
        let mut pool = Pool::new(code.settings.target().threads);
        let mut constants = vec![None; code.program.types.len()];
        let heap = Heap::default();
        Executor::new(code, &mut constants, &heap, &mut pool, coords, &Alone).set_up(weights)?;
        let mut kept = vec![None; constants.len()];
        code.program.setup.results.iter().for_each(|&register| kept[register] = constants[register].take());
        drop(constants);
        heap.release_free_pages();
        Ok(Box::new(Loaded { code: self.0.clone(), constants: kept, heap: Heap::default(), idle_pools: vec![pool].into() }))
    }
}

impl Instance for Loaded {
    fn run(&self, bindings: &Bindings, arguments: &[Tensor], communicator: &dyn Communicator) -> Result<Vec<Tensor>> {
        let code = &*self.code;
        let idle = lock(&self.idle_pools).pop();
        let mut pool = idle.unwrap_or_else(|| Pool::new(code.settings.target().threads));
        let mut registers = self.constants.clone();
        let mut executor = Executor::new(code, &mut registers, &self.heap, &mut pool, bindings, communicator);
        let outputs = executor.run(&code.program.main, arguments, &[]);
        lock(&self.idle_pools).push(pool);
        self.heap.trim();
        outputs
    }
}
