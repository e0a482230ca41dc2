//! Reads ONNX models.

mod elements;
mod files;
mod graph;
mod initializers;
mod labels;
mod names;
mod node;
mod operators;
mod order;
mod proto;
mod quantisation;
mod signature;
mod sparse;
mod support;

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::Function;
use irc_dialects::{Result, error};
use rustc_hash::FxHashSet;

use self::files::Files;
use self::graph::{Functions, Model, Scope};
use self::initializers::Initializers;
use self::quantisation::Quantisation;
use self::signature::Inputs;
use crate::import::emitter::Emitter;
use crate::import::identifier;

pub struct Imported {
    pub function: Function,
    /// The caller's arrays that stand for inputs or initializers, but are neither arguments nor weights of the
    /// function. It is right only for those values.
    pub absorbed: Vec<String>,
}

/// Reads a model with some symbols fixed to `sizes`. Where an operator needs at compile time a value that comes from
/// graph inputs, those inputs are taken from `arrays` and become constants. Names that the model lacks are ignored.
pub fn read(path: &Path, arrays: &IndexMap<String, Tensor>, sizes: &[(&str, usize)]) -> Result<Imported> {
    let files = Files::open(path)?;
    let name = identifier(&path.file_stem().unwrap_or_default().to_string_lossy());
    translate(&files, &name, arrays, sizes).map_err(|error| error.context(path.display()))
}

fn translate(
    files: &Files,
    name: &str,
    arrays: &IndexMap<String, Tensor>,
    sizes: &[(&str, usize)],
) -> Result<Imported> {
    let mut decoded = files.decode()?;
    let graph = decoded.graph.as_mut().ok_or_else(|| error!(Syntax, "not an ONNX model: it holds no graph"))?;
    normalise_graph(files, graph)?;
    decoded.functions.iter_mut().try_for_each(|function| normalise_nodes(files, &mut function.nodes))?;
    let graph = &*graph;
    let functions = decoded.functions.iter().map(|function| (graph::key_of_function(function), function)).collect();
    support::check(graph, &functions)?;
    let import = Import { files, name, graph, opsets: &decoded.opsets, functions: &functions, arrays, sizes };
    let function = import.at_any_sizes_if_possible(&Inputs::new(graph, arrays)?)?;

    let params: FxHashSet<&str> = function.params().iter().map(|param| &*function.value(param.value).name).collect();
    let names = graph.inputs.iter().map(|info| &info.name).chain(graph.initializers.iter().map(|tensor| &tensor.name));
    let absorbed: FxHashSet<&String> = names.filter(|name| !params.contains(name.as_str())).collect();
    let absorbed = arrays.keys().filter(|name| absorbed.contains(name)).cloned().collect();
    Ok(Imported { function, absorbed })
}

/// Leaves no sparse tensor and no node out of order.
fn normalise_graph(files: &Files, graph: &mut proto::Graph) -> Result<()> {
    sparse::expand_initializers(files, graph)?;
    normalise_nodes(files, &mut graph.nodes)
}

fn normalise_nodes(files: &Files, nodes: &mut Vec<proto::Node>) -> Result<()> {
    for node in nodes.iter_mut() {
        let normalised = sparse::expand_constant(files, node).and_then(|()| {
            let mut subgraphs = node.attributes.iter_mut().filter_map(|attribute| attribute.graph.as_deref_mut());
            subgraphs.try_for_each(|graph| normalise_graph(files, graph))
        });
        normalised.map_err(|error| error.context(format_args!("{} `{}`", node.operator, graph::label(node))))?;
    }
    order::sort(nodes)
}

/// A decoded model and what the caller knows of its inputs. What a walk over the graph finds out may call for another.
struct Import<'a> {
    files: &'a Files,
    name: &'a str,
    graph: &'a proto::Graph,
    opsets: &'a [proto::Opset],
    functions: &'a Functions<'a>,
    arrays: &'a IndexMap<String, Tensor>,
    sizes: &'a [(&'a str, usize)],
}

impl Import<'_> {
    /// A model that imports only at fixed sizes is specialised on those of the caller's arrays.
    fn at_any_sizes_if_possible(&self, inputs: &Inputs<'_>) -> Result<Function> {
        self.with_formulas_if_borne_out(inputs).or_else(|error| {
            let is_open = |symbol: &str| self.sizes.iter().all(|(bound, _)| *bound != symbol);
            let given = inputs.sizes.symbols().iter().map(|&(symbol, size)| (symbol.as_str(), size as usize));
            let given: Vec<_> = given.filter(|(symbol, _)| is_open(symbol)).collect();
            if given.is_empty() {
                return Err(error);
            }
            self.keeping_gradients(inputs, &given)
        })
    }

    fn with_formulas_if_borne_out(&self, inputs: &Inputs<'_>) -> Result<Function> {
        let without = self.keeping_gradients(inputs, &[]);
        let formulas = match &without {
            _ if inputs.formulas.is_empty() => Vec::new(),
            Ok(function) => labels::borne_out(function, &inputs.formulas),
            Err(_) => inputs.formulas.clone(),
        };
        if formulas.is_empty() {
            return without;
        }
        self.keeping_gradients(&inputs.with_formulas(&formulas), &[]).or(without)
    }

    /// A weight that decides a size and is computed with too stays a weight if the size can be left to the run.
    fn keeping_gradients(&self, inputs: &Inputs<'_>, more_sizes: &[(&str, usize)]) -> Result<Function> {
        let mut emitter = self.walk(inputs, more_sizes, &[])?;
        let mut trainable = emitter.frozen_in_use();
        trainable.retain(|name| !names::is_made_up(name));
        if !trainable.is_empty() {
            emitter = self.walk(inputs, more_sizes, &trainable).unwrap_or(emitter);
        }
        emitter.finish()
    }

    fn walk(&self, inputs: &Inputs<'_>, more_sizes: &[(&str, usize)], unread_weights: &[Arc<str>]) -> Result<Emitter> {
        let steps = Cell::new(0);
        loop {
            let model = Model {
                files: self.files,
                functions: self.functions,
                inputs,
                initializers: Initializers::new(self.graph, self.arrays, unread_weights),
                steps: &steps,
                sequences: RefCell::default(),
                quantisation: Quantisation::default(),
            };
            let (specialised, mut emitter) = (inputs.specialised(), Emitter::with_sizes(self.name, self.sizes));
            emitter.bind(more_sizes, "the import");
            match Scope::main(&model, self.opsets, self.graph, &mut emitter) {
                Ok(()) => return Ok(emitter),
                // An operator has asked for some inputs' values, so the next try has them.
                Err(_) if inputs.specialised() != specialised => {}
                Err(error) => return Err(error),
            }
        }
    }
}
