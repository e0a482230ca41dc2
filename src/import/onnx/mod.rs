//! Reads ONNX models.

mod files;
mod graph;
mod names;
mod node;
mod operators;
mod proto;
mod signature;
mod support;

use std::cell::{Cell, RefCell};
use std::path::Path;

use indexmap::IndexMap;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::Function;
use irc_dialects::{Result, error};

use self::files::Files;
use self::graph::{Model, Scope};
use self::signature::Inputs;
use super::emitter::Emitter;
use super::identifier;

/// Reads a model. Where an operator needs at compile time a value that comes from graph inputs, those inputs
/// are taken from `known_inputs` and become constants: the function then has no such arguments.
pub fn read(path: &Path, known_inputs: &IndexMap<String, Tensor>) -> Result<Function> {
    let files = Files::open(path)?;
    let name = identifier(&path.file_stem().unwrap_or_default().to_string_lossy());
    translate(&files, &name, known_inputs).map_err(|error| error.context(path.display()))
}

fn translate(files: &Files, name: &str, known_inputs: &IndexMap<String, Tensor>) -> Result<Function> {
    let decoded = files.decode()?;
    let graph = decoded.graph.as_ref().ok_or_else(|| error!(Syntax, "not an ONNX model: it holds no graph"))?;
    let functions = decoded.functions.iter().map(|function| (graph::key_of_function(function), function)).collect();
    support::check(graph, &functions)?;
    let (inputs, weight_names) = (Inputs::new(graph, known_inputs)?, names::recover(graph));
    let model = Model { files, functions, inputs, weight_names, steps: Cell::new(0), sequences: RefCell::default() };
    loop {
        let (specialised, mut emitter) = (model.inputs.specialised(), Emitter::new(name));
        match Scope::main(&model, &decoded.opsets, graph, &mut emitter) {
            Ok(()) => return emitter.finish(),
            // An operator has asked for some inputs' values, so the next try has them.
            Err(_) if model.inputs.specialised() != specialised => {}
            Err(error) => return Err(error),
        }
    }
}
