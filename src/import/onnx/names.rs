//! Recovers the names of `nn.Linear` weights. PyTorch's exporters fold their transposes into initializers
//! called `val_12` or `onnx::MatMul_34`, which become `PARAMETER.T` here.

use rustc_hash::{FxHashMap, FxHashSet};

use super::proto::{self, Graph, Node};

/// The new name of each initializer that gets one.
pub fn recover(graph: &Graph) -> FxHashMap<&str, String> {
    let matrices = graph.initializers.iter().filter(|tensor| tensor.dims.len() == 2);
    let nameless: FxHashSet<&str> = matrices.map(|tensor| &*tensor.name).filter(|name| is_made_up(name)).collect();
    let folded_from: FxHashMap<&str, Vec<&str>> = (graph.value_info.iter())
        .filter_map(|info| Some((&*info.name, proto::lookup(&info.metadata, "pkg.onnxscript.optimizer.folded_from")?)))
        .map(|(name, sources)| (name, quoted(sources).collect()))
        .collect();
    let mut biases = FxHashMap::default();
    for node in graph.nodes.iter().filter(|node| node.operator == "Add") {
        if let [a, b] = &node.inputs[..] {
            let owner = |(bias, product): (&'_ String, _)| Some((product, bias.strip_suffix(".bias")?.to_owned()));
            biases.extend([(a, b), (b, a)].into_iter().filter_map(owner));
        }
    }
    let mut names = FxHashMap::default();
    for node in graph.nodes.iter().filter(|node| node.operator == "MatMul") {
        let Some(weight) = node.inputs.get(1).filter(|name| nameless.contains(&***name)) else { continue };
        let parameter = match folded_from.get(&**weight).map(|sources| &sources[..]) {
            Some([source]) if !is_made_up(source) => Some((*source).to_owned()),
            Some(_) => None,
            None => {
                let owner = node.outputs.first().and_then(|product| biases.get(product).cloned());
                owner.or_else(|| module_of(node)).map(|module| format!("{module}.weight"))
            }
        };
        if let Some(parameter) = parameter {
            names.entry(&**weight).or_insert(format!("{parameter}.T"));
        }
    }
    names
}

fn is_made_up(name: &str) -> bool {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    stem.len() < name.len() && matches!(stem, "" | "val_" | "onnx::MatMul_")
}

/// The strings of a Python list such as `['a', 'b']`.
fn quoted(list: &str) -> impl Iterator<Item = &str> {
    list.split('\'').skip(1).step_by(2)
}

/// The path of the module that made a node, such as `encoder.layer.0.output.dense`.
fn module_of(node: &Node) -> Option<String> {
    if let Some(scopes) = proto::lookup(&node.metadata, "pkg.torch.onnx.name_scopes") {
        return match quoted(scopes).collect::<Vec<_>>()[..] {
            [.., module, call] if !module.is_empty() && call.starts_with("linear") => Some(module.to_owned()),
            _ => None,
        };
    }
    // In `/layers/layers.0/fc/MatMul`, a numbered module repeats the name of its container.
    let (path, _) = node.name.strip_prefix('/')?.rsplit_once('/')?;
    let mut parts: Vec<&str> = Vec::new();
    for part in path.split('/') {
        parts.pop_if(|container| part.strip_prefix(*container).is_some_and(|rest| rest.starts_with('.')));
        parts.push(part);
    }
    Some(parts.join("."))
}
