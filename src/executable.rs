//! A program that is ready to run.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Function};
use irc_dialects::shape::Bindings;
use irc_dialects::{Quoted, Result, bail, did_you_mean, ensure};

use crate::engine::{Engine, Interpreter, KernelProfile};
use crate::program::Source;
use crate::ranks::Ranks;
use crate::{Arrays, EngineKind, Options, Program, runtime};

pub(crate) const ARTEFACT_MAGIC: [u8; 8] = *b"\x89irc\r\n\x1a\n";

/// Whether the file starts as those of [`Program::build`] do. A pipe is left unread.
pub(crate) fn is_artefact(path: &Path) -> bool {
    let mut start = [0; ARTEFACT_MAGIC.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == ARTEFACT_MAGIC
}

/// A compiled program with its weights loaded. It runs at any sizes, and from any number of threads.
pub struct Executable {
    pub(crate) function: Arc<Function>,
    pub(crate) source: Source,
    engine: Box<dyn Engine>,
    pub(crate) ranks: Ranks,
}

impl Executable {
    pub(crate) fn new(function: Arc<Function>, source: Source, options: &Options) -> Result<Self> {
        let engine = match options.engine {
            EngineKind::Interpreter => Box::new(Interpreter(function.clone())),
            EngineKind::Jit => runtime::compile(&function, options).map_err(|error| source.locate(error))?,
        };
        Self::on(engine, function, source)
    }

    fn on(engine: Box<dyn Engine>, function: Arc<Function>, source: Source) -> Result<Self> {
        let ranks = Ranks::load(function.clone(), &*engine).map_err(|error| source.locate(error))?;
        Ok(Self { function, source, engine, ranks })
    }

    /// Loads what [`Program::build`] wrote, with no pass and no code generation. The file holds machine code, so trust
    /// it as you would a shared library. It must not change while the executable lives.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        ensure!(options.engine != EngineKind::Interpreter, Unsupported, "the interpreter cannot run an artefact");
        let (function, engine) = runtime::artefact::read(path.as_ref(), options)?;
        Self::on(engine, Arc::new(function), Source::default())
    }

    /// The program that runs, after all its passes.
    pub fn program(&self) -> Program {
        Program::new(Function::clone(&self.function), self.source.clone())
    }

    /// Where the time of so many runs goes, the dearest kernels first. The figures are sums over all runs and ranks.
    pub fn profile(&self, inputs: &Arrays, runs: usize) -> Result<Vec<KernelProfile>> {
        self.engine.profile(&mut || (0..runs).try_for_each(|_| self.run(inputs).map(drop)))
    }

    /// The results by name, for arguments by name. Both are global arrays, whatever the program's layouts.
    pub fn run(&self, inputs: &Arrays) -> Result<Arrays> {
        let arguments = self.arguments(inputs, |_| true)?;
        let bindings = self.bindings(arguments.iter().map(Tensor::shape))?;
        let outputs = self.ranks.run(&bindings, &arguments).map_err(|error| self.source.locate(error))?;
        Ok(self.function.outputs.iter().map(|output| &*output.name).zip(outputs).collect())
    }

    /// The arrays for the arguments whose positions are `wanted`.
    pub(crate) fn arguments(&self, inputs: &Arrays, wanted: impl Fn(usize) -> bool) -> Result<Vec<Tensor>> {
        let function = &*self.function;
        let names = || function.arguments().map(|param| &*function.value(param.value).name);
        let extra = || inputs.iter().map(|entry| entry.0).filter(|given| names().all(|name| name != *given));
        let mut arguments = Vec::new();
        for (_, (param, name)) in function.arguments().zip(names()).enumerate().filter(|entry| wanted(entry.0)) {
            let Some(tensor) = inputs.0.get(name) else {
                let given: Vec<String> = extra().take(8).map(|name| format!("`{name}`")).collect();
                let unused = if given.is_empty() { String::new() } else { format!("; unused: {}", given.join(", ")) };
                bail!(Input, "the inputs have no array for the argument %{}{unused}", Quoted(name));
            };
            arguments.push(match (function.global_type(param).element, tensor.element()) {
                (wanted, given) if wanted == given => tensor.clone(),
                // NumPy has no bf16, so such arrays travel as f32.
                (ElementType::Bf16, ElementType::F32) => {
                    Tensor::from_f64(ElementType::Bf16, tensor.shape(), tensor.to_f64())?
                }
                (wanted, given) => bail!(Input, "the argument %{} is {wanted}, but its array is {given}", Quoted(name)),
            });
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
        Bindings::solve(&shapes.collect::<Vec<_>>(), &function.facts)
    }
}
