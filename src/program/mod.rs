//! A program, and what can be done to it.

mod annotate;
mod export;
mod state;
mod storage;
mod weights;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use irc_dialects::internal::*;
use irc_dialects::ir::{Builder, Function, Type};
use irc_dialects::{Error, Quoted, Result, did_you_mean, error, text};
use irc_formats::plan::StatePins;
use irc_passes::{Context, Pass, Progress};

use crate::{Arrays, Options, arrays};

/// A function with its meshes and weights. It is immutable and cheap to clone: each change gives a new program.
///
/// It displays as its text.
#[derive(Clone)]
pub struct Program {
    pub(crate) function: Arc<Function>,
    pub(crate) source: Source,
    pub(crate) progress: Progress,
    /// The layouts that plans give to the state of an optimiser that is still to be appended.
    pub(crate) state_pins: Arc<StatePins>,
    pub(crate) timings: Vec<(&'static str, Duration)>,
    warnings: Vec<String>,
}

/// Where a program came from.
#[derive(Clone, Default)]
pub(crate) struct Source {
    /// The file's name and its text, for errors to point into.
    text: Option<Arc<(String, String)>>,
    /// What relative paths of weight files start from.
    folder: Option<PathBuf>,
    /// The inputs that a model was specialised on, which are no longer its arguments.
    pub specialised: Arrays,
}

impl Source {
    pub fn locate(&self, error: Error) -> Error {
        match self.text.as_deref() {
            Some((file, text)) => error.locate(file, text),
            None => error,
        }
    }
}

impl Program {
    pub(crate) fn new(function: Function, source: Source) -> Self {
        let progress = Progress::evident_in(&function);
        Self {
            function: Arc::new(function),
            source,
            progress,
            state_pins: Arc::default(),
            timings: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// The program that a builder has made.
    pub fn from_builder(builder: Builder) -> Result<Self> {
        let function = builder.finish().retyped()?;
        function.verify_structure()?;
        Ok(Self::new(function, Source::default()))
    }

    /// The passes that [`Self::run_passes`] would run: those named, each after what it requires that has not run yet.
    pub fn schedule(&self, passes: &[Pass]) -> Vec<Pass> {
        self.progress.schedule(passes)
    }

    /// The program after the passes of [`Self::schedule`].
    pub fn run_passes(&self, passes: &[Pass], options: &Options) -> Result<Self> {
        let (mut program, mut context) = (self.clone(), context(options));
        for pass in self.schedule(passes) {
            program = program.run_passes_in(&[pass], &mut context)?;
            if let Some(optimizer) = options.optimizer.as_ref().filter(|_| pass == Pass::Grad) {
                program.function = Arc::new(optimizer.appended_to(&program.function, &program.state_pins)?);
            }
        }
        Ok(program)
    }

    pub(crate) fn run_passes_in(&self, passes: &[Pass], context: &mut Context) -> Result<Self> {
        let mut program = self.clone();
        for pass in self.schedule(passes) {
            let start = Instant::now();
            let function = program.progress.run(pass, &program.function, context);
            program.timings.push((pass.name(), start.elapsed()));
            program.function = Arc::new(function.map_err(|error| self.source.locate(error))?);
            program.warnings.append(&mut context.warnings);
        }
        Ok(program)
    }

    /// The passes that are still to run before code can be generated.
    pub(crate) fn remaining_passes(&self) -> Vec<Pass> {
        if self.progress.includes(Pass::Fusion) { Vec::new() } else { self.schedule(&[Pass::Fusion]) }
    }

    /// Seeded inputs with indices in range. The arguments' symbols must be [bound](Self::bind_dims).
    pub fn random_inputs(&self, seed: u64) -> Result<Arrays> {
        arrays::random::inputs(&self.function, seed).map_err(|error| self.source.locate(error))
    }

    /// The name and global type of each argument. Weights are not arguments.
    pub fn arguments(&self) -> impl Iterator<Item = (&str, &Type)> {
        let function = &*self.function;
        function.arguments().map(|param| (&*function.value(param.value).name, function.global_type(param)))
    }

    /// The name and global type of each weight.
    pub fn weights(&self) -> impl Iterator<Item = (&str, &Type)> {
        let function = &*self.function;
        let weights = function.params().iter().filter(|param| param.weight.is_some());
        weights.map(|param| (&*function.value(param.value).name, function.global_type(param)))
    }

    /// The name and global type of each result.
    pub fn results(&self) -> impl Iterator<Item = (&str, &Type)> {
        let function = &*self.function;
        function.outputs().iter().map(|output| (&*output.name, function.output_type(output)))
    }

    /// The type of each argument, weight and computed value, under the name that it prints with.
    pub fn values(&self) -> impl Iterator<Item = (String, &Type)> {
        let (function, names) = (&*self.function, text::value_names(&self.function));
        function.defined_values().into_iter().map(move |value| (names[value.index()].to_string(), function.ty(value)))
    }

    /// The type of the value that prints with this name. After `partition` that is one rank's.
    pub fn type_of(&self, name: &str) -> Result<&Type> {
        Ok(self.function.ty(self.find(name)?))
    }

    /// The value that prints with this name, or else the result of this name. A leading `%` is optional.
    pub(crate) fn find(&self, name: &str) -> Result<crate::Value> {
        let (function, names) = (&*self.function, text::value_names(&self.function));
        let mut values: Vec<_> = function.params().iter().map(|param| param.value).collect();
        function
            .walk(|op| values.extend(op.results.iter().chain(op.regions().iter().flat_map(|region| &region.params))));
        let outputs = function.outputs().iter().map(|output| (&*output.name, output.value));
        let all = values.iter().map(|&value| (&*names[value.index()], value)).chain(outputs);
        let bare = name.strip_prefix('%').unwrap_or(name);
        let named = |wanted: &str| all.clone().find(|&(name, _)| name == wanted).map(|(_, value)| value);
        let hint = || did_you_mean(bare, all.clone().map(|(name, _)| name));
        let found = [name, bare, bare.trim_matches('"')].into_iter().find_map(named);
        found.ok_or_else(|| error!(Invalid, "there is no value %{}{}", Quoted(bare), hint()))
    }

    /// What the passes so far have warned of, such as a tensor that has to be gathered whole.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

pub(crate) fn context(options: &Options) -> Context {
    let size = |(name, size): &(String, usize)| (name.as_str().into(), i64::try_from(*size).unwrap_or(i64::MAX));
    Context {
        wrt: options.wrt.clone(),
        disabled_stages: options.disabled_stages.clone(),
        is_for_gpu: options.device != crate::DeviceKind::Cpu,
        cluster: options.cluster.as_ref().map(|cluster| cluster.0.clone()),
        memory: options.memory.map(|bytes| i64::try_from(bytes).unwrap_or(i64::MAX)),
        sizes: options.sizes.iter().map(size).collect(),
        ..Context::default()
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.function.fmt(f)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Program({})", Quoted(&self.function.name))
    }
}
