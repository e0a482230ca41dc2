//! Runs compiled programs: memory, threads and the steps between kernels.

pub mod artefact;
mod executor;
mod guard;
mod heap;
mod pool;
mod profile;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use irc_dialects::dist::{Alone, Communicator};
use irc_dialects::interp::Tensor;
use irc_dialects::ir::Function;
use irc_dialects::shape::Bindings;
use irc_dialects::{Result, error};
use irc_passes::lower::jit::{Library, MachineCode, llvm_text};
use irc_passes::lower::program::Program;
use irc_passes::lower::{self, Target};

use self::executor::Executor;
use self::heap::Heap;
use self::pool::Pool;
use self::profile::Recorder;
use crate::engine::{Engine, Instance, KernelProfile};
use crate::{Format, Options, ranks};

#[derive(Clone, Copy)]
struct Settings {
    /// Its threads are one rank's.
    target: Target,
    guard_pages: bool,
}

impl Settings {
    fn new(function: &Function, options: &Options) -> Result<Settings> {
        let host = Target::host();
        let cpu =
            options.target_cpu.as_deref().map_or(Ok(host.cpu), str::parse).map_err(|why| error!(Invalid, "{why}"))?;
        let mesh_ranks = function.meshes.iter().map(|mesh| mesh.ranks()).max();
        let ranks = mesh_ranks.filter(|_| function.is_partitioned() && !ranks::are_processes()).unwrap_or(1);
        let threads = (options.threads.unwrap_or(host.threads) / ranks).max(1);
        // Code for a named family is the same whichever machine makes it.
        let streams = host.streams || options.target_cpu.as_deref().is_some_and(|name| name != "native");
        Ok(Settings { target: Target { cpu, threads, streams }, guard_pages: options.guard_pages })
    }
}

/// Machine code, ready for the weights of any rank.
struct Compiled(Arc<Shared>);

struct Shared {
    program: Program,
    library: Library,
    settings: Settings,
    recorder: Mutex<Option<Recorder>>,
}

/// Here and below, `function` must have been through fusion.
pub fn compile(function: &Function, options: &Options) -> Result<Box<dyn Engine>> {
    let settings = Settings::new(function, options)?;
    let (program, code) = generate(function, settings.target)?;
    link(program, &code, settings)
}

/// The code as MLIR or as LLVM IR.
pub fn text(function: &Function, format: Format, options: &Options) -> Result<String> {
    let program = lower::program(function, Settings::new(function, options)?.target)?;
    if format == Format::Llvm { llvm_text(&program) } else { lower::mlir_text(&program) }
}

fn generate(function: &Function, target: Target) -> Result<(Program, MachineCode)> {
    let mut program = lower::program(function, target)?;
    let code = MachineCode::compile(&std::mem::take(&mut program.kernels), target.cpu)?;
    Ok((program, code))
}

fn link(program: Program, code: &MachineCode, settings: Settings) -> Result<Box<dyn Engine>> {
    Ok(Box::new(Compiled(Arc::new(Shared { program, library: code.load()?, settings, recorder: None.into() }))))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
        let mut pool = Pool::new(code.settings.target.threads);
        let mut constants = vec![None; code.program.types.len()];
        let heap = Heap::default();
        Executor::new(code, &mut constants, &heap, &mut pool, coords, &Alone).set_up(weights)?;
        let mut kept = vec![None; constants.len()];
        code.program.setup.results.iter().for_each(|&register| kept[register] = constants[register].take());
        drop(constants);
        heap.release_free_pages();
        Ok(Box::new(Loaded {
            code: self.0.clone(),
            constants: kept,
            heap: Heap::default(),
            idle_pools: vec![pool].into(),
        }))
    }

    fn profile(&self, runs: &mut dyn FnMut() -> Result<()>) -> Result<Vec<KernelProfile>> {
        *lock(&self.0.recorder) = Some(Recorder::default());
        let outcome = runs();
        let recorder = lock(&self.0.recorder).take().unwrap_or_default();
        outcome.map(|()| recorder.finish())
    }
}

impl Instance for Loaded {
    fn run(
        &self,
        bindings: &Bindings,
        arguments: &mut [Option<Tensor>],
        communicator: &dyn Communicator,
    ) -> Result<Vec<Tensor>> {
        let code = &*self.code;
        let idle = lock(&self.idle_pools).pop();
        let mut pool = idle.unwrap_or_else(|| Pool::new(code.settings.target.threads));
        let mut registers = self.constants.clone();
        let mut executor = Executor::new(code, &mut registers, &self.heap, &mut pool, bindings, communicator);
        let outputs = executor.run_main(arguments);
        lock(&self.idle_pools).push(pool);
        self.heap.trim();
        outputs
    }
}
