//! What the names of initializers say. Exporters make up names for the numbers of a program, and for what they
//! compute from parameters, such as the transposes of `nn.Linear` weights.

use rustc_hash::{FxHashMap, FxHashSet};

use super::proto::{self, Graph, Node};

/// What ONNX Runtime's quantiser appends to the name of a weight that keeps its shape.
pub const QUANTISED: &str = "_quantized";
/// What follows a parameter's name in that of its packed codes.
pub const PACKED: &str = ".codes";

/// The names that initializers get back: their parameters'.
pub fn recover(graph: &Graph) -> FxHashMap<&str, String> {
    let taken: FxHashSet<&str> = graph.initializers.iter().map(|tensor| &*tensor.name).collect();
    let arrays = graph.initializers.iter().filter(|tensor| tensor.dims.len() > 1).map(|tensor| &*tensor.name);
    let stems = arrays.filter_map(|name| Some((name, name.strip_suffix(QUANTISED)?)));
    let mut names: FxHashMap<&str, String> = stems.map(|(name, stem)| (name, stem.to_owned())).collect();
    for node in graph.nodes.iter().filter(|node| node.operator == "MatMulNBits") {
        names.extend(node.inputs.get(1).map(|codes| (&**codes, format!("{}{PACKED}", unquantised(codes)))));
    }
    names.retain(|_, name| !taken.contains(&**name));
    names.extend(transposed(graph));
    names
}

/// The name of the weight that a quantiser started from.
fn unquantised(name: &str) -> &str {
    [QUANTISED, "_Q2", "_Q4", "_Q8"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

/// The name `PARAMETER.T` for each transposed weight that is called `val_12` or `onnx::MatMul_34`.
fn transposed(graph: &Graph) -> FxHashMap<&str, String> {
    let matrices = graph.initializers.iter().filter(|tensor| tensor.dims.len() > 1);
    let is_nameless = |tensor: &&proto::Tensor| is_made_up(unquantised(&tensor.name));
    let ranks: FxHashMap<&str, usize> = matrices.filter(is_nameless).map(|it| (&*it.name, it.dims.len())).collect();
    let folded_from = folded_from(graph);
    let (mut biases, mut codes) = (FxHashMap::default(), FxHashMap::default());
    for node in &graph.nodes {
        match (&*node.operator, &node.inputs[..]) {
            ("Add", [a, b]) => {
                let owner = |(bias, product): (&'_ String, _)| Some((product, bias.strip_suffix(".bias")?.to_owned()));
                biases.extend([(a, b), (b, a)].into_iter().filter_map(owner));
            }
            ("DequantizeLinear", [input, ..]) => codes.extend(node.outputs.first().map(|real| (real, input))),
            _ => {}
        }
    }
    let mut names = FxHashMap::default();
    for node in &graph.nodes {
        let (input, rank, suffix) = match &*node.operator {
            "MatMul" | "MatMulInteger" | "MatMulIntegerToFloat" | "DynamicQuantizeMatMul" => (1, 2, ""),
            "QLinearMatMul" => (3, 2, ""),
            "MatMulNBits" => (1, 3, PACKED),
            _ => continue,
        };
        let weight = node.inputs.get(input).map(|weight| codes.get(weight).copied().unwrap_or(weight));
        let Some(weight) = weight.filter(|name| ranks.get(&***name) == Some(&rank)) else { continue };
        let parameter = match folded_from.get(unquantised(weight)).map(|sources| &sources[..]) {
            Some([source]) if !is_made_up(source) => Some((*source).to_owned()),
            Some(_) => None,
            None => {
                let owner = node.outputs.first().and_then(|product| biases.get(product).cloned());
                owner.or_else(|| module_of(node)).map(|module| format!("{module}.weight"))
            }
        };
        if let Some(parameter) = parameter {
            names.entry(&**weight).or_insert(format!("{parameter}.T{suffix}"));
        }
    }
    names
}

/// The initializers that are numbers of the program, such as an `eps` or the 0.5 of a GELU. Like a learned scalar they
/// have no dims, so only a name tells them apart.
pub fn plain_numbers(graph: &Graph) -> FxHashSet<&str> {
    let folded_from = folded_from(graph);
    let is_of_numbers = |name: &str| folded_from.get(name).is_some_and(|all| all.iter().all(|name| is_made_up(name)));
    let scalars = graph.initializers.iter().filter(|tensor| tensor.dims.is_empty()).map(|tensor| &*tensor.name);
    scalars.filter(|name| is_made_up(name) || is_of_numbers(name)).collect()
}

/// What PyTorch's exporter says that it has computed initializers from.
fn folded_from(graph: &Graph) -> FxHashMap<&str, Vec<&str>> {
    (graph.value_info.iter())
        .filter_map(|info| Some((&*info.name, proto::lookup(&info.metadata, "pkg.onnxscript.optimizer.folded_from")?)))
        .map(|(name, sources)| (name, quoted(sources).collect()))
        .collect()
}

/// Whether an exporter or an optimiser gave this name, and not the model's author.
pub fn is_made_up(name: &str) -> bool {
    const BEFORE_A_NUMBER: [&str; 5] = ["", "val_", "_v_", "lifted_tensor_", "const_fold_opt__"];
    const STARTS: [&str; 4] = ["onnx::", "scalar_tensor_default", "ortshared_", "p2o."];
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_numbered = stem.len() < name.len() && BEFORE_A_NUMBER.contains(&stem);
    let is_node_output = name.starts_with('/') && stem.ends_with("_output_");
    is_numbered || is_node_output || STARTS.iter().any(|start| name.starts_with(start))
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
