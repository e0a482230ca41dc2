//! A program that is ready to run.

use std::sync::Arc;

use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Function};
use irc_dialects::shape::Bindings;
use irc_dialects::{Quoted, Result, bail, did_you_mean, ensure};

use crate::engine::Interpreter;
use crate::program::Source;
use crate::ranks::Ranks;
use crate::{Arrays, EngineKind, Options};

/// A compiled program with its weights loaded. It runs at any sizes, and from any number of threads.
pub struct Executable {
    function: Arc<Function>,
    source: Source,
    ranks: Ranks,
}

impl Executable {
    pub(crate) fn new(function: Arc<Function>, source: Source, options: &Options) -> Result<Self> {
        let ranks = match options.engine {
            EngineKind::Interpreter => Ranks::load(function.clone(), &Interpreter(function.clone())),
            EngineKind::Jit => bail!(Unsupported, "this irc was built without the `mlir` feature; use the interpreter"),
        };
        Ok(Self { ranks: ranks.map_err(|error| source.locate(error))?, function, source })
    }

    /// The results by name, for arguments by name. Both are global arrays, whatever the program's layouts.
    pub fn run(&self, inputs: &Arrays) -> Result<Arrays> {
        let arguments = self.arguments(inputs)?;
        let outputs =
            self.ranks.run(&self.bindings(&arguments)?, &arguments).map_err(|error| self.source.locate(error))?;
        Ok(self.function.outputs.iter().map(|output| &*output.name).zip(outputs).collect())
    }

    fn arguments(&self, inputs: &Arrays) -> Result<Vec<Tensor>> {
        let function = &*self.function;
        let names = || function.arguments().map(|param| &*function.value(param.value).name);
        let extra = || inputs.iter().map(|entry| entry.0).filter(|given| names().all(|name| name != *given));
        let mut arguments = Vec::new();
        for (param, name) in function.arguments().zip(names()) {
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

    fn bindings(&self, arguments: &[Tensor]) -> Result<Bindings> {
        let function = &*self.function;
        let shapes = function.arguments().zip(arguments).map(|(param, tensor)| {
            (&*function.value(param.value).name, &function.global_type(param).shape[..], tensor.shape())
        });
        Bindings::solve(&shapes.collect::<Vec<_>>(), &function.facts)
    }
}
