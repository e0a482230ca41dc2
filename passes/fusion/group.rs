//! A group as the analyses and the lowering see it: primitives with their descriptions.

use std::sync::{Arc, OnceLock};

use irc_dialects::fusion::Kind;
use irc_dialects::ir::{Combine, Description, ElementType, Function, Index, Op, Origin, Value, Values};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, ensure, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::index::{flatten, follow};
use super::plan::{Plan, Refusal};

/// A primitive operation.
#[derive(Clone, Debug)]
pub struct Node {
    pub operands: Values,
    pub result: Value,
    pub description: Arc<Description>,
    pub origin: Origin,
}

impl Node {
    /// Whether each element of the result can be computed by itself, with no loop.
    pub fn is_trivial(&self) -> bool {
        self.description.combine == Combine::Assign
    }

    /// Whether this is a contraction in a type that is computed in register tiles.
    pub fn is_product(&self) -> bool {
        let description = &self.description;
        description.is_contraction()
            && self.operands.len() == 2
            && description.ty.element.accumulator() == ElementType::F32
    }

    pub fn is_empty(&self) -> bool {
        self.description.factors.iter().any(|factor| factor.size == Dim::ZERO)
    }

    /// Whether it takes a position from data, which has to be checked.
    pub fn is_indirect(&self) -> bool {
        self.description.operands.iter().flatten().any(|dim| matches!(dim, Index::Data(_)))
    }

    /// The element of an operand that is read where the factors stand at `at`.
    pub fn operand_index(&self, function: &Function, operand: usize, at: &[Dim]) -> Shape {
        let shape = &function.ty(self.operands[operand]).shape;
        follow(&self.description.operands[operand], shape, &self.description.factors, at)
    }

    pub fn result_index(&self, at: &[Dim]) -> Shape {
        follow(&self.description.result, &self.description.ty.shape, &self.description.factors, at)
    }
}

pub struct Group<'a> {
    pub function: &'a Function,
    pub kind: Kind,
    /// Each comes after those that it reads.
    pub nodes: Vec<Node>,
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
    /// For some inputs and outputs, a dim that is stored last while the others keep their order.
    pub minor_dims: FxHashMap<Value, usize>,
    positions: FxHashMap<Value, usize>,
    plan: OnceLock<Result<Plan, Refusal>>,
}

impl<'a> Group<'a> {
    /// Reads a `fusion.group` whose region is closed and holds only primitives, or a lone primitive.
    pub fn new(function: &'a Function, op: &Op) -> Result<Self> {
        let node = |op: &Op| {
            let description = function.describe(op)?.ok_or_else(|| error!(Invalid, "{} is no loop nest", op.origin))?;
            let (operands, origin) = (op.operands.clone(), op.origin.clone());
            Ok(Node { operands, result: op.result(), description: Arc::new(description), origin })
        };
        let [region] = &op.regions[..] else {
            return Ok(Self::of(function, vec![node(op)?], op.operands.to_vec(), op.results.to_vec()));
        };
        let nodes = region.ops.iter().map(node).collect::<Result<Vec<_>>>()?;
        let group = Self::of(function, nodes, region.params.to_vec(), region.results.to_vec());
        let is_inside = |value: &Value| {
            group.node(*value).is_some() || group.inputs.contains(value) || function.value(*value).literal.is_some()
        };
        let is_closed = group.nodes.iter().flat_map(|node| &node.operands).all(is_inside);
        let is_own =
            |(at, &output): (usize, &Value)| group.node(output).is_some() && !group.outputs[..at].contains(&output);
        ensure!(is_closed, Invalid, "{} reads a value that is not its operand", op.origin);
        ensure!(group.outputs.iter().enumerate().all(is_own), Invalid, "{} yields what it did not compute", op.origin);
        Ok(group)
    }

    pub fn of(function: &'a Function, nodes: Vec<Node>, inputs: Vec<Value>, outputs: Vec<Value>) -> Self {
        let positions = nodes.iter().enumerate().map(|(at, node)| (node.result, at)).collect();
        let (minor_dims, plan) = Default::default();
        let mut group = Self { function, kind: Kind::Map, nodes, inputs, outputs, minor_dims, positions, plan };
        group.kind = group.plan().map_or(Kind::Map, |plan| plan.kind);
        group
    }

    /// How the group runs as one kernel, or why it cannot.
    pub fn plan(&self) -> Result<&Plan, Refusal> {
        self.plan.get_or_init(|| Plan::new(self)).as_ref().map_err(|refusal| *refusal)
    }

    /// The place in [`Self::nodes`] of the operation that computes a value.
    pub fn position(&self, value: Value) -> Option<usize> {
        self.positions.get(&value).copied()
    }

    pub fn node(&self, value: Value) -> Option<&Node> {
        self.position(value).map(|at| &self.nodes[at])
    }

    pub fn contractions(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_product())
    }

    /// The results of the contractions, in sets that share an epilogue.
    pub fn meeting(&self) -> Vec<Vec<Value>> {
        self.plan().iter().flat_map(|plan| &plan.nests).map(|nest| nest.products.clone()).collect()
    }

    /// Where an element lies in its buffer.
    pub fn offset(&self, value: Value, index: &[Dim]) -> Dim {
        let (mut index, mut shape) = (Shape::from(index), self.function.ty(value).shape.clone());
        if let Some(&minor) = self.minor_dims.get(&value) {
            index[minor..].rotate_left(1);
            shape[minor..].rotate_left(1);
        }
        flatten(&index, &shape)
    }

    /// The numbers of the inputs that a value depends on, by way of the nodes that pass the test.
    pub fn cone(&self, value: Value, through: impl Fn(&Node) -> bool) -> Vec<usize> {
        let mut needed = FxHashSet::from_iter([value]);
        for node in self.nodes.iter().rev() {
            if needed.contains(&node.result) && through(node) {
                needed.extend(&node.operands);
            }
        }
        (0..self.inputs.len()).filter(|&input| needed.contains(&self.inputs[input])).collect()
    }
}
