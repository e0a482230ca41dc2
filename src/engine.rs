//! What runs one rank's program: the interpreter or compiled code.

use std::sync::Arc;

use irc_dialects::dist::Communicator;
use irc_dialects::interp::{self, Tensor};
use irc_dialects::ir::Function;
use irc_dialects::shape::Bindings;
use irc_dialects::{Result, error};

/// A program that is ready for any rank.
pub trait Engine: Send + Sync {
    /// Takes one rank's weights, in the order of the parameters, and its mesh coordinates.
    fn load(&self, weights: Vec<Tensor>, coords: &Bindings) -> Result<Box<dyn Instance>>;
}

/// A program with one rank's weights.
pub trait Instance: Send + Sync {
    /// The rank's outputs for its arguments. `bindings` holds the symbols and the rank's coordinates.
    fn run(&self, bindings: &Bindings, arguments: &[Tensor], communicator: &dyn Communicator) -> Result<Vec<Tensor>>;
}

pub struct Interpreter(pub Arc<Function>);

struct Interpreted {
    function: Arc<Function>,
    weights: Vec<Tensor>,
}

impl Engine for Interpreter {
    fn load(&self, weights: Vec<Tensor>, _coords: &Bindings) -> Result<Box<dyn Instance>> {
        Ok(Box::new(Interpreted { function: self.0.clone(), weights }))
    }
}

impl Instance for Interpreted {
    fn run(&self, bindings: &Bindings, arguments: &[Tensor], communicator: &dyn Communicator) -> Result<Vec<Tensor>> {
        let (mut weights, mut arguments) = (self.weights.iter(), arguments.iter());
        let params = self.function.params.iter().map(|param| {
            let source = if param.weight.is_some() { &mut weights } else { &mut arguments };
            source.next().cloned().ok_or_else(|| error!(Internal, "too few tensors for the parameters"))
        });
        interp::run(&self.function, &params.collect::<Result<Vec<_>>>()?, bindings, communicator)
    }
}
