//! A group as the analyses and the lowering see it: primitives with their descriptions.

use std::sync::{Arc, OnceLock};

use irc_dialects::fusion::Kind;
use irc_dialects::internal::*;
use irc_dialects::ir::{Combine, Description, ElementType, Expr, Function, Index, Op, Origin, Value, Values};
use irc_dialects::shape::{Atom, Dim, Shape};
use irc_dialects::{Name, Result, ensure, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::index::{flatten, follow};
use super::plan::{KernelPlan, Refusal};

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
            && matches!(description.ty.element.accumulator(), ElementType::F32 | ElementType::F64 | ElementType::I32)
    }

    /// Whether it is a product of the types that attention's kernels have.
    pub fn suits_attention(&self) -> bool {
        self.is_product() && self.description.ty.element.accumulator() == ElementType::F32
    }

    /// Whether it could be part of a plain product of floats, as the windows of a convolution cannot.
    pub fn suits_library(&self) -> bool {
        self.description.ty.element.is_float() && !self.description.operands.iter().flatten().any(super::index::slides)
    }

    /// Whether it only puts the elements of one operand in other places, perhaps with padding.
    pub fn is_layout(&self) -> bool {
        self.description.only_moves_data() && self.operands.len() == 1 && !self.is_indirect()
    }

    /// Whether it casts 8 or 16 bits, exactly, to a type in which products are summed.
    pub fn is_widening(&self, function: &Function) -> bool {
        let Expr::Cast(to, inner) = &self.description.body else { return false };
        let widens = |from: ElementType| match to {
            ElementType::F32 => from.bytes() <= 2 && from != ElementType::Bool,
            ElementType::I32 => from.bytes() <= 2 && from.is_integer(),
            _ => false,
        };
        self.is_trivial() && **inner == Expr::Operand(0) && widens(function.ty(self.operands[0]).element)
    }

    /// Whether it makes floats of blocks of 4-bit codes.
    pub fn is_dequantising(&self) -> bool {
        irc_dialects::tensor::dequantizes_nibbles(&self.description)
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
    /// For a group that writes one piece of its output, the offset of that piece.
    pub piece_offset: Option<Dim>,
    /// A scatter whose indices are checked, but which writes nothing.
    pub rehearsed: Option<Value>,
    /// Symbols that are 1 wherever the code for this group runs.
    pub unit_symbols: Vec<Name>,
    positions: FxHashMap<Value, usize>,
    plan: OnceLock<Result<KernelPlan, Refusal>>,
}

impl<'a> Group<'a> {
    /// Reads a `fusion.group` whose region is closed and holds only primitives, or a lone primitive.
    pub fn new(function: &'a Function, op: &Op) -> Result<Self> {
        let node = |op: &Op| {
            let description =
                function.describe(op)?.ok_or_else(|| error!(Invalid, "{} is no loop nest", op.origin()))?;
            let (operands, origin) = (op.operands.clone(), op.origin().clone());
            Ok(Node { operands, result: op.result(), description: Arc::new(description), origin })
        };
        let [region] = &op.regions()[..] else {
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
        ensure!(is_closed, Invalid, "{} reads a value that is not its operand", op.origin());
        ensure!(
            group.outputs.iter().enumerate().all(is_own),
            Invalid,
            "{} yields what it did not compute",
            op.origin()
        );
        Ok(group)
    }

    pub fn of(function: &'a Function, nodes: Vec<Node>, inputs: Vec<Value>, outputs: Vec<Value>) -> Self {
        let positions = nodes.iter().enumerate().map(|(at, node)| (node.result, at)).collect();
        let (minor_dims, piece_offset, rehearsed, unit_symbols, plan) = Default::default();
        let mut group = Self {
            function,
            kind: Kind::Map,
            nodes,
            inputs,
            outputs,
            minor_dims,
            piece_offset,
            rehearsed,
            unit_symbols,
            positions,
            plan,
        };
        group.kind = group.plan().map_or(Kind::Map, |plan| plan.kind);
        group
    }

    /// How the group runs as one kernel, or why it cannot.
    pub fn plan(&self) -> Result<&KernelPlan, Refusal> {
        self.plan.get_or_init(|| KernelPlan::new(self)).as_ref().map_err(|refusal| *refusal)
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
        self.known(flatten(&index, &shape))
    }

    /// An expression with 1 in place of the [`Self::unit_symbols`].
    pub fn known(&self, dim: Dim) -> Dim {
        if self.unit_symbols.is_empty() {
            return dim;
        }
        dim.substitute(&mut |atom| {
            matches!(atom, Atom::Symbol(name) if self.unit_symbols.contains(&name)).then_some(Dim::ONE)
        })
    }

    /// Some values, and all that the group computes from them.
    pub fn computed_from(&self, values: impl IntoIterator<Item = Value>) -> FxHashSet<Value> {
        let mut reached = FxHashSet::from_iter(values);
        for node in &self.nodes {
            if node.operands.iter().any(|operand| reached.contains(operand)) {
                reached.insert(node.result);
            }
        }
        reached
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
