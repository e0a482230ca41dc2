//! Reads graphs of PyTorch's ATen operators, which the Python package writes as JSON.
//!
//! PyTorch has already worked out the type of every result. A translation may rely on that, and is checked against it.

mod graph;
mod node;
mod operators;
mod promotion;
mod reader;

use indexmap::IndexMap;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::Function;
use irc_dialects::{Error, Result};

use self::graph::Graph;
pub use self::operators::is_known;
use self::reader::Reader;

/// The function of a graph. An input with an array in `weights` becomes a weight.
pub fn read(json: &str, weights: &IndexMap<String, Tensor>) -> Result<Function> {
    let graph = Graph::decode(json)?;
    let mut reader = Reader::new(&graph)?;
    for input in &graph.inputs {
        reader.declare(input, weights.get(&input.name))?;
    }
    for (position, call) in graph.calls.iter().enumerate() {
        reader.translate(call, position).map_err(|error| error.context(format_args!("{} %{}", call.op, call.name)))?;
    }
    reader.finish(&graph.outputs)
}

/// The position of each call that has no translation, with the reason. Each is tried by itself.
pub fn refusals(json: &str) -> Result<Vec<(usize, Error)>> {
    let graph = Graph::decode(json)?;
    let tensors = graph.tensors();
    let try_alone = |position: usize| {
        let (call, mut reader) = (&graph.calls[position], Reader::new(&graph)?);
        for operand in call.operands().into_iter().filter_map(|name| tensors.get(name)) {
            reader.declare(operand, None)?;
        }
        reader.translate(call, position)
    };
    Ok((0..graph.calls.len()).filter_map(|position| Some((position, try_alone(position).err()?))).collect())
}
