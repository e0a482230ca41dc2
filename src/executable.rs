//! A program that is ready to run.

use std::path::Path;
use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Function};
use irc_dialects::shape::Bindings;
use irc_dialects::{Error, Quoted, Result, bail, did_you_mean, ensure, error};
use irc_formats::arrays::converted;

use crate::program::Source;
use crate::{Arrays, EngineKind, Options, Program};
use irc_runtime::engine::{Engine, Interpreter, KernelProfile};
use irc_runtime::ranks::{RankMode, Ranks, StagedEngine};

impl Program {
    /// Runs what is left of the pipeline, generates code and loads the weights.
    pub fn compile(&self, options: &Options) -> Result<Executable> {
        self.run_passes(&self.remaining_passes(), options)?.load(options)
    }

    /// Compiles ahead of time, to one file with the code and the weights, for [`Executable::open`].
    pub fn build(&self, path: impl AsRef<Path>, options: &Options) -> Result<()> {
        let fused = self.run_passes(&self.remaining_passes(), options)?;
        irc_runtime::artefact::write(&fused.function, path.as_ref(), &options.for_code())
            .map_err(|error| self.source.locate(error))
    }

    /// Makes the program runnable as it stands.
    pub(crate) fn load(&self, options: &Options) -> Result<Executable> {
        Executable::new(self.function.clone(), self.source.clone(), options)
    }

    /// Runs the program as it stands, with no further pass, in the reference interpreter.
    pub fn interpret(&self, inputs: &Arrays) -> Result<Arrays> {
        self.interpret_on(RankMode::default(), inputs)
    }

    pub(crate) fn interpret_on(&self, ranks: RankMode, inputs: &Arrays) -> Result<Arrays> {
        self.load(&Options { engine: EngineKind::Interpreter, ranks, ..Options::default() })?.run(inputs)
    }
}

/// A compiled program with its weights loaded. It runs at any sizes, and from any number of threads. A clone shares
/// the code and the weights.
#[derive(Clone)]
pub struct Executable {
    pub(crate) function: Arc<Function>,
    pub(crate) source: Source,
    engine: Arc<dyn Engine>,
    pub(crate) ranks: Arc<Ranks>,
}

impl Executable {
    pub(crate) fn new(function: Arc<Function>, source: Source, options: &Options) -> Result<Self> {
        let compile = |function: Arc<Function>| match options.engine {
            EngineKind::Interpreter => Ok(Box::new(Interpreter(function)) as Box<dyn Engine>),
            EngineKind::Jit => irc_runtime::compile(&function, &options.for_code()),
        };
        let engine = match function.is_staged() {
            true => StagedEngine::new(function.clone(), options.ranks, |_, task| compile(task))
                .map(|tasks| Box::new(tasks) as Box<dyn Engine>),
            false => compile(function.clone()),
        };
        Self::loaded(engine.map_err(|error| source.locate(error))?, function, source, options.ranks)
    }

    fn loaded(engine: Box<dyn Engine>, function: Arc<Function>, source: Source, mode: RankMode) -> Result<Self> {
        let ranks = Ranks::load(function.clone(), &*engine, mode).map_err(|error| source.locate(error))?;
        Ok(Self { function, source, engine: engine.into(), ranks: ranks.into() })
    }

    /// Loads what [`Program::build`] wrote, with no pass and no code generation. The file holds machine code, so trust
    /// it as you would a shared library. It must not change while the executable lives.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Self::open_with(path.as_ref(), options, Ok)
    }

    /// As [`Self::open`], where `change` may replace the weights of the program before they are loaded.
    pub(crate) fn open_with(
        path: &Path,
        options: &Options,
        change: impl FnOnce(Program) -> Result<Program>,
    ) -> Result<Self> {
        ensure!(options.engine != EngineKind::Interpreter, Unsupported, "the interpreter cannot run an artefact");
        let (function, engine) = irc_runtime::artefact::read(path, &options.for_code())?;
        let program = change(Program::new(function, Source::default()))?;
        Self::loaded(engine, program.function, Source::default(), options.ranks)
    }

    /// The program that runs, after all its passes.
    pub fn program(&self) -> Program {
        Program::new(Function::clone(&self.function), self.source.clone())
    }

    /// Where the time of so many runs goes, the dearest kernels first. The figures are sums over all runs and ranks.
    /// Runs that other threads make meanwhile count too.
    pub fn profile(&self, inputs: &Arrays, runs: usize) -> Result<Vec<KernelProfile>> {
        self.engine.profile(&mut || (0..runs).try_for_each(|_| self.run(inputs).map(drop)))
    }

    /// The results by name, for arguments by name. Both are global arrays, whatever the program's layouts. An array
    /// of other floats, or of other integers, is converted if no value changes by more than rounding.
    pub fn run(&self, inputs: &Arrays) -> Result<Arrays> {
        let arguments = self.arguments(inputs, |_| true)?;
        let bindings = self.bindings(arguments.iter().map(Tensor::shape))?;
        let outputs = self.ranks.run(&bindings, &arguments).map_err(|error| self.source.locate(error))?;
        Ok(self.function.outputs().iter().map(|output| &*output.name).zip(outputs).collect())
    }

    /// The arrays for the arguments whose positions are `wanted`.
    pub(crate) fn arguments(&self, inputs: &Arrays, wanted: impl Fn(usize) -> bool) -> Result<Vec<Tensor>> {
        let function = &*self.function;
        let names = || function.arguments().map(|param| &*function.value(param.value).name);
        let extra = || inputs.iter().map(|(name, _)| name).filter(|given| names().all(|name| name != *given));
        let mut arguments = Vec::new();
        for (_, (param, name)) in function.arguments().zip(names()).enumerate().filter(|&(at, _)| wanted(at)) {
            let Some(tensor) = inputs.0.get(name) else {
                let given: Vec<String> = extra().take(8).map(|name| format!("`{name}`")).collect();
                let unused = if given.is_empty() { String::new() } else { format!("; unused: {}", given.join(", ")) };
                bail!(Input, "the inputs have no array for the argument %{}{unused}", Quoted(name));
            };
            arguments.push(converted_argument(name, tensor, function.global_type(param).element)?);
        }
        if inputs.0.len() > arguments.len() {
            for stray in extra() {
                let Some(fixed) = self.source.specialised.0.get(stray) else {
                    bail!(Input, "the program has no argument `{stray}`{}", did_you_mean(stray, names()));
                };
                let same = fixed.ty() == inputs.0[stray].ty() && fixed.bytes() == inputs.0[stray].bytes();
                ensure!(
                    same,
                    Input,
                    "the program was specialised on another value of `{stray}`; open it again for this one"
                );
            }
        }
        Ok(arguments)
    }

    pub(crate) fn bindings<'a>(&self, shapes: impl Iterator<Item = &'a [usize]>) -> Result<Bindings> {
        let function = &*self.function;
        let shapes = function
            .arguments()
            .zip(shapes)
            .map(|(param, shape)| (&*function.value(param.value).name, &function.global_type(param).shape[..], shape));
        Bindings::solve(&shapes.collect::<Vec<_>>(), function.facts())
    }
}

/// An array in the element type of the argument that it is for.
pub(crate) fn converted_argument(name: &str, array: &Tensor, element: ElementType) -> Result<Tensor> {
    let mismatch = |error: Error| error!(Input, "the argument %{} is {element}, but {}", Quoted(name), error.message());
    converted(array, element).map_err(mismatch)
}
