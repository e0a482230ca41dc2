//! Walks graphs and local functions, and gives each node to its operator's lowering.

use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;

use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{ElementType, Value, Values, Weight};
use irc_dialects::shape::Shape;
use irc_dialects::{Error, Result, bail, ensure, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::elements::{element_type, four_bit_type};
use super::files::Files;
use super::initializers::Initializers;
use super::node::{Attributes, Node};
use super::quantisation::Quantisation;
use super::signature::Inputs;
use super::{names, operators, proto};
use crate::import::emitter::Emitter;
use crate::import::in_memory;

/// The versions of the standard operator set whose meaning is known.
const OPSETS: RangeInclusive<i64> = 1..=29;
/// How deep subgraphs and calls may nest.
const MAX_DEPTH: usize = 32;
/// How large a model may grow, in nodes and their operands and in values, as its functions are inlined.
const MAX_STEPS: usize = 2_000_000;
/// Names, lists and inline data count too, as inlining copies them.
const BYTES_PER_STEP: usize = 128;

/// A local function's domain, name and overload.
type Key<'a> = [&'a str; 3];
pub type Functions<'a> = FxHashMap<Key<'a>, &'a proto::LocalFunction>;

pub fn key_of_function(function: &proto::LocalFunction) -> Key<'_> {
    [&function.domain, &function.name, &function.overload]
}

pub fn key_of_call(node: &proto::Node) -> Key<'_> {
    [&node.domain, &node.operator, &node.overload]
}

pub fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// What a node is called in messages: its name, or else its first output's.
pub fn label(node: &proto::Node) -> &str {
    std::iter::once(&node.name).chain(&node.outputs).find(|name| !name.is_empty()).map_or("", |name| name)
}

/// What one try at an import shares between its graphs and functions.
pub struct Model<'a> {
    pub files: &'a Files,
    pub functions: &'a Functions<'a>,
    pub inputs: &'a Inputs<'a>,
    pub initializers: Initializers<'a>,
    pub steps: &'a Cell<usize>,
    /// The sequence that each placeholder names.
    pub sequences: RefCell<FxHashMap<Value, operators::Sequence>>,
    pub quantisation: Quantisation,
}

/// The names that a graph or a function's body sees.
pub struct Scope<'a> {
    pub model: &'a Model<'a>,
    /// The version of the standard operator set; 0 if none is imported.
    pub opset: i64,
    outer: Option<&'a Scope<'a>>,
    values: FxHashMap<&'a str, Value>,
    /// The function's inputs that its call left out.
    omitted: &'a FxHashSet<&'a str>,
    /// The attributes of the call that this is the body of.
    call: &'a Attributes<'a>,
    /// What the names of the values made here start with.
    prefix: &'a str,
    /// The numbers of the turns that the loops around it are in.
    turns: &'a [Value],
    depth: usize,
}

fn standard_version(opsets: &[proto::Opset]) -> Result<Option<i64>> {
    let Some(&proto::Opset { version, .. }) = opsets.iter().find(|opset| is_standard(&opset.domain)) else {
        return Ok(None);
    };
    ensure!(OPSETS.contains(&version), Unsupported, "opset {version} is not supported; the newest is {}", OPSETS.end());
    Ok(Some(version))
}

impl<'a> Scope<'a> {
    /// Builds the main graph, from its inputs to its outputs.
    pub fn main(model: &Model<'_>, opsets: &[proto::Opset], graph: &proto::Graph, b: &mut Emitter) -> Result<()> {
        let opset = standard_version(opsets)?.unwrap_or(0);
        let (values, omitted) = (FxHashMap::default(), &FxHashSet::default());
        let mut scope =
            Scope { model, opset, outer: None, values, omitted, call: &[], prefix: "", turns: &[], depth: 0 };
        for (name, value) in model.inputs.declare(b)? {
            scope.define(name, value)?;
        }
        ensure!(!graph.outputs.is_empty(), Invalid, "the graph has no outputs");
        for (info, value) in graph.outputs.iter().zip(scope.body(b, graph)?) {
            ensure!(!scope.is_sequence(value), Unsupported, "the output `{}` is a sequence, not a tensor", info.name);
            let declared = info.ty.as_ref().and_then(|ty| ty.tensor.as_ref()).filter(|ty| ty.element != 0);
            if let Some(declared) = declared {
                let (name, declared, found) = (&info.name, element_type(declared.element.into())?, b.element(value));
                ensure!(declared == found, Invalid, "the output `{name}` is declared as {declared}, but is {found}");
            }
            b.output(&info.name, value)?;
        }
        Ok(())
    }

    /// Builds a subgraph in place, and gives its outputs.
    pub fn inline(&self, b: &mut Emitter, graph: &proto::Graph, arguments: &[Value]) -> Result<Values> {
        let (wanted, given, origin) = (graph.inputs.len(), arguments.len(), b.origin().clone());
        // Old files list a subgraph's initializers after its inputs.
        let has_default = |info: &proto::ValueInfo| graph.initializers.iter().any(|tensor| tensor.name == info.name);
        let fits = graph.inputs.get(given..).is_some_and(|rest| rest.iter().all(has_default));
        ensure!(fits, Invalid, "the subgraph takes {wanted} inputs, not {given}");
        self.spend(b, given + graph.initializers.len() + graph.outputs.len())?;
        let mut scope = Scope { outer: Some(self), values: FxHashMap::default(), depth: self.deeper()?, ..*self };
        graph.inputs.iter().zip(arguments).try_for_each(|(info, &value)| scope.define(&info.name, value))?;
        let outputs = scope.body(b, graph)?;
        b.set_origin(origin);
        Ok(outputs)
    }

    /// Builds a turn of a loop.
    pub fn in_turn<T>(&self, number: Value, build: impl FnOnce(&Scope<'_>) -> T) -> T {
        build(&Scope {
            outer: Some(self),
            values: FxHashMap::default(),
            turns: &[self.turns, &[number]].concat(),
            ..*self
        })
    }

    /// An `i64` that differs with the weight `random_seed`, and from one turn of a loop to another.
    pub fn random_key(&self, b: &mut Emitter) -> Result<Value> {
        /// Large and odd, so that nearby seeds and turns do not give one key.
        const SPREAD: i64 = 0x2545_f491_4f6c_dd1d;
        let (origin, seed) = (b.origin().clone(), in_memory(Tensor::new(&[], vec![0i64])?));
        let mut key = self.model.initializers.declare_unread(b, "random_seed", seed)?;
        b.set_origin(origin);
        for &turn in self.turns {
            let turn = b.reshape(turn, &[])?;
            key = b.mul(key, SPREAD).and_then(|key| b.add(key, turn))?;
        }
        Ok(key)
    }

    fn deeper(&self) -> Result<usize> {
        ensure!(self.depth < MAX_DEPTH, Unsupported, "subgraphs and functions nest more than {MAX_DEPTH} deep");
        Ok(self.depth + 1)
    }

    /// Counts work against the limit on a model's size.
    pub fn spend(&self, b: &Emitter, steps: usize) -> Result<()> {
        self.model.steps.set(self.model.steps.get() + steps + 1);
        let size = self.model.steps.get().max(b.function().values().len());
        ensure!(size <= MAX_STEPS, Unsupported, "the model expands to more than {MAX_STEPS} nodes and values");
        Ok(())
    }

    pub fn weight(&self, b: &Emitter, tensor: &proto::Tensor) -> Result<Weight> {
        let weight = self.model.files.weight(tensor)?;
        let is_copied_again = self.depth > 0 && weight.file.is_none();
        let copied = weight.data.as_ref().filter(|_| is_copied_again).map_or(0, |data| data.bytes().len());
        self.spend(b, (copied + tensor.name.len()) / BYTES_PER_STEP)?;
        Ok(weight)
    }

    /// A tensor in the shape that the model states. One of 4-bit integers is stored two to a byte.
    pub fn as_declared(&self, b: &mut Emitter, stored: Value, tensor: &proto::Tensor) -> Result<Value> {
        let Some(element) = four_bit_type(tensor.data_type.into()) else { return Ok(stored) };
        let shape: Shape = tensor.dims.iter().map(|&size| size.into()).collect();
        let count = if b.rank(stored) > 1 { shape[shape.len() - 1] } else { shape.iter().product() };
        let codes = b.unpacked(stored, 4, count).and_then(|codes| b.reshape(codes, &shape))?;
        let codes = if element == ElementType::I8 { b.signed_nibbles(codes)? } else { codes };
        self.model.quantisation.note_four_bits(codes);
        Ok(codes)
    }

    fn define(&mut self, name: &'a str, value: Value) -> Result<()> {
        ensure!(self.values.insert(name, value).is_none(), Invalid, "`{name}` is defined twice");
        Ok(())
    }

    fn find(&self, name: &str) -> Option<Value> {
        std::iter::successors(Some(self), |scope| scope.outer).find_map(|scope| scope.values.get(name).copied())
    }

    fn get(&self, name: &str) -> Result<Value> {
        self.find(name).ok_or_else(|| error!(Invalid, "`{name}` is not defined"))
    }

    fn body(&mut self, b: &mut Emitter, graph: &'a proto::Graph) -> Result<Values> {
        let plain_numbers = names::plain_numbers(graph);
        for tensor in &graph.initializers {
            if !self.values.contains_key(&*tensor.name) {
                let blame = |error: Error| error.context(format_args!("initializer `{}`", tensor.name));
                let (weight, is_number) =
                    (self.weight(b, tensor).map_err(blame)?, plain_numbers.contains(&*tensor.name));
                let value = self.model.initializers.declare(b, &tensor.name, weight, is_number, self.depth == 0);
                let value = value.and_then(|stored| self.as_declared(b, stored, tensor));
                self.define(&tensor.name, value.map_err(blame)?)?;
            }
        }
        self.nodes(b, &graph.nodes)?;
        graph.outputs.iter().map(|info| self.get(&info.name)).collect()
    }

    /// As [`Self::inline`], for a subgraph whose outputs must be tensors.
    pub fn inline_for_tensors(&self, b: &mut Emitter, graph: &proto::Graph, arguments: &[Value]) -> Result<Values> {
        let outputs = self.inline(b, graph, arguments)?;
        ensure!(!outputs.iter().any(|&x| self.is_sequence(x)), Unsupported, "this subgraph cannot give a sequence");
        Ok(outputs)
    }

    pub fn is_sequence(&self, value: Value) -> bool {
        self.model.sequences.borrow().contains_key(&value)
    }

    fn nodes(&mut self, b: &mut Emitter, nodes: &'a [proto::Node]) -> Result<()> {
        for node in nodes {
            let blame = |error: Error| error.context(format_args!("{} `{}`", node.operator, label(node)));
            self.node(b, node).map_err(blame)?;
        }
        Ok(())
    }

    fn node(&mut self, b: &mut Emitter, node: &'a proto::Node) -> Result<()> {
        let attributes: Vec<_> = node.attributes.iter().filter_map(|attribute| self.resolved(attribute)).collect();
        self.spend(b, self.steps_of(node, &attributes))?;
        let first_new = b.function().values().len();
        let name =
            format!("{}{}", self.prefix, node.outputs.iter().find(|name| !name.is_empty()).unwrap_or(&node.name));
        let is_absent = |name: &str| name.is_empty() || self.omitted.contains(name);
        let inputs = node.inputs.iter().map(|name| if is_absent(name) { Ok(None) } else { self.get(name).map(Some) });
        let inputs: Vec<Option<Value>> = inputs.collect::<Result<_>>()?;
        let results = match self.model.functions.get(&key_of_call(node)) {
            Some(function) => self.call(b, function, &inputs, attributes, &name)?,
            None => {
                let Some(operator) = operators::find(&node.domain, &node.operator) else {
                    bail!(Unsupported, "the operator is not supported");
                };
                ensure!(self.opset > 0, Invalid, "the model imports no standard opset");
                b.stand_for(operator.name, name);
                let results = Node::new(self, &inputs, &attributes, &node.outputs).lower(b, operator)?;
                results.iter().for_each(|&result| self.model.quantisation.follow(operator.name, &inputs, result));
                results
            }
        };
        b.settle();
        for (position, output) in node.outputs.iter().enumerate().filter(|(_, output)| !output.is_empty()) {
            let Some(&value) = results.get(position) else {
                bail!(Unsupported, "its output {position}, `{output}`, is not supported");
            };
            // A weight keeps its name, which is unique among the parameters.
            let is_weight = || b.function().params().binary_search_by_key(&value, |param| param.value).is_ok();
            if value.index() >= first_new && !is_weight() {
                b.set_name(value, format!("{}{output}", self.prefix));
            }
            self.define(output, value)?;
        }
        Ok(())
    }

    /// What a node counts for against the limit on a model's size.
    fn steps_of(&self, node: &proto::Node, attributes: &Attributes<'_>) -> usize {
        let names =
            node.inputs.iter().chain(&node.outputs).chain([&node.name]).map(|name| self.prefix.len() + name.len());
        let lists = attributes.iter().map(|(_, list)| 8 * (list.ints.len() + list.floats.len()) + list.text.len());
        names.chain(lists).map(|bytes| 1 + bytes / BYTES_PER_STEP).sum()
    }

    /// The attribute, or the one of the call that it refers to.
    fn resolved(&self, attribute: &'a proto::Attribute) -> Option<(&'a str, &'a proto::Attribute)> {
        if attribute.reference.is_empty() {
            return Some((&attribute.name, attribute));
        }
        let &(_, given) = self.call.iter().find(|(name, _)| *name == attribute.reference)?;
        Some((&attribute.name, given))
    }

    fn call(
        &self,
        b: &mut Emitter,
        function: &'a proto::LocalFunction,
        inputs: &[Option<Value>],
        mut attributes: Vec<(&'a str, &'a proto::Attribute)>,
        name: &str,
    ) -> Result<Values> {
        let (most, given) = (function.inputs.len(), inputs.len());
        ensure!(given <= most, Invalid, "the function takes {most} inputs, not {given}");
        self.spend(b, most + function.outputs.len() + function.defaults.len())?;
        attributes.extend(function.defaults.iter().map(|default| (&*default.name, default)));
        let passes_graph = attributes.iter().any(|(_, attribute)| attribute.graph.is_some());
        ensure!(!passes_graph, Unsupported, "a subgraph cannot be passed to a function");
        let arguments = || function.inputs.iter().zip(inputs.iter().copied().chain(std::iter::repeat(None)));
        let mut scope = Scope {
            model: self.model,
            opset: standard_version(&function.opsets)?.unwrap_or(self.opset),
            outer: None,
            values: arguments().filter_map(|(name, value)| Some((&**name, value?))).collect(),
            omitted: &arguments().filter(|(_, value)| value.is_none()).map(|(name, _)| &**name).collect(),
            call: &attributes,
            prefix: &format!("{name}/"),
            turns: self.turns,
            depth: self.deeper()?,
        };
        scope.nodes(b, &function.nodes)?;
        function.outputs.iter().map(|name| scope.get(name)).collect()
    }
}
