//! The program as completion sees it: one node for each choice, with composites opened up.

use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexSet;
use irc_dialects::dist::{DimLayout, Layout, Mesh};
use irc_dialects::ir::{ElementType, Function, Op, Type, Value};
use irc_dialects::shape::Shape;
use irc_dialects::{Name, Result, cf, ensure};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use super::rule::{Rule, Setting};

pub type NodeId = u32;
/// Stands where an operand is a literal, which every rank has.
pub const NO_NODE: NodeId = NodeId::MAX;

/// A result named with one of these and a parameter's name is returned in that parameter's layout.
const FOLLOWING_PREFIXES: [&str; 2] = [crate::grad::GRADIENT_PREFIX, crate::grad::NEXT_PREFIX];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Operation,
    /// A parameter, a result, or a value that control flow carries: never partial.
    Boundary,
    /// A parameter in whose layout a result is returned. It is split only where an annotation leads.
    Followed,
    /// The layout from which the several users of a value are served.
    Hub,
    /// An annotation, by its number among the graph's pins.
    Pin(u32),
    /// What an operation without a description reads or gives.
    Replicated,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub rule: u32,
    pub role: Role,
    pub inputs: SmallVec<[NodeId; 4]>,
    /// The value that it is, or that it helps to compute.
    pub value: Value,
}

pub struct Graph {
    /// Inputs come before their users, except around a loop or from a gradient to its parameter.
    pub nodes: Vec<Node>,
    pub meshes: Vec<Mesh>,
    pub rules: Vec<Arc<Rule>>,
    pub pins: IndexSet<Arc<Layout>, FxBuildHasher>,
    /// For each value, the node that computes it and the node that has its stated layout.
    pub values: Vec<(NodeId, NodeId)>,
    /// For each output, the node that has the layout in which it is returned.
    pub exits: Vec<NodeId>,
}

/// An operation as primitives. Each reads literals (None), the operation's operands, or earlier primitives.
struct Template {
    primitives: Vec<(u32, SmallVec<[Option<usize>; 4]>)>,
    results: SmallVec<[Option<usize>; 2]>,
}

/// An operation, compared by all that its description or its insides depend on.
pub struct Signature<'a>(pub &'a Function, pub &'a Op);

impl Signature<'_> {
    fn operands(&self) -> impl Iterator<Item = impl Hash + PartialEq> {
        self.1
            .operands
            .iter()
            .map(|&operand| self.0.value(operand))
            .map(|data| (data.ty.element, &data.ty.shape, data.literal))
    }
}

impl Hash for Signature<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.1.def, &self.1.attrs).hash(state);
        self.operands().for_each(|operand| operand.hash(state));
    }
}

impl PartialEq for Signature<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.1.def == other.1.def && self.1.attrs == other.1.attrs && self.operands().eq(other.operands())
    }
}

impl Eq for Signature<'_> {}

struct Reader<'a> {
    function: &'a Function,
    data_symbols: Vec<Name>,
    graph: Graph,
    templates: FxHashMap<Signature<'a>, Rc<Template>>,
    identities: FxHashMap<(ElementType, Shape), u32>,
}

pub fn is_closed(layout: &Layout) -> bool {
    !layout.dims.contains(&DimLayout::Open)
}

impl Graph {
    pub fn read(function: &Function) -> Result<Self> {
        let mut data_symbols = Vec::new();
        function.walk(|op| data_symbols.extend(op.defined_symbols()));
        let graph = Self {
            nodes: Vec::with_capacity(4 * function.values.len()),
            meshes: Vec::new(),
            rules: Vec::new(),
            pins: IndexSet::default(),
            values: vec![(NO_NODE, NO_NODE); function.values.len()],
            exits: Vec::new(),
        };
        let mut reader =
            Reader { function, data_symbols, graph, templates: FxHashMap::default(), identities: FxHashMap::default() };
        for param in &function.params {
            let role = function.ty(param.value).dist.as_ref().map_or(Role::Boundary, |pin| reader.pin(pin));
            let node = reader.handing_on(param.value, role, NO_NODE);
            reader.graph.values[param.value.index()] = (node, node);
        }
        reader.block(&function.ops)?;
        reader.outputs();
        reader.insert_hubs();
        reader.graph.choose_meshes(function.meshes[0]);
        Ok(reader.graph)
    }

    pub fn rule(&self, node: NodeId) -> &Arc<Rule> {
        &self.rules[self.nodes[node as usize].rule as usize]
    }

    pub fn pin(&self, node: NodeId) -> Option<&Layout> {
        if let Role::Pin(pin) = self.nodes[node as usize].role { Some(&self.pins[pin as usize]) } else { None }
    }

    /// The hub of a node that has one.
    pub fn hub(&self, node: NodeId) -> Option<NodeId> {
        self.nodes.get(node as usize + 1).filter(|next| next.role == Role::Hub).map(|_| node + 1)
    }

    /// Each edge as its producer, its user and the user's operand.
    pub fn edges(&self) -> impl Iterator<Item = (NodeId, NodeId, usize)> {
        let inputs = self
            .nodes
            .iter()
            .zip(0..)
            .flat_map(|(node, user)| node.inputs.iter().enumerate().map(move |(port, &input)| (input, user, port)));
        inputs.filter(|edge| edge.0 != NO_NODE)
    }

    /// A node works on the mesh of its pin, or else of its first input, or else of a user.
    fn choose_meshes(&mut self, first: Mesh) {
        let mut meshes: Vec<Option<Mesh>> = Vec::with_capacity(self.nodes.len());
        for (node, id) in self.nodes.iter().zip(0..) {
            let inherited = || node.inputs.iter().find_map(|&input| *meshes.get(input as usize)?);
            meshes.push(self.pin(id).map(|pin| pin.mesh).or_else(inherited));
        }
        for (id, node) in self.nodes.iter().enumerate().rev() {
            for &input in node.inputs.iter().filter(|&&input| input != NO_NODE) {
                meshes[input as usize] = meshes[input as usize].or(meshes[id]);
            }
        }
        self.meshes = meshes.into_iter().map(|mesh| mesh.unwrap_or(first)).collect();
    }
}

impl<'a> Reader<'a> {
    fn setting(&self) -> Setting<'_> {
        Setting { facts: &self.function.facts, data_symbols: &self.data_symbols }
    }

    fn add_rule(&mut self, rule: Rule) -> u32 {
        self.graph.rules.push(rule.into());
        self.graph.rules.len() as u32 - 1
    }

    fn add(&mut self, node: Node) -> NodeId {
        self.graph.nodes.push(node);
        self.graph.nodes.len() as NodeId - 1
    }

    fn pin(&mut self, layout: &Arc<Layout>) -> Role {
        Role::Pin(self.graph.pins.insert_full(layout.clone()).0 as u32)
    }

    fn holder(&self, value: Value) -> NodeId {
        self.graph.values[value.index()].1
    }

    fn identity(&mut self, ty: &Type) -> u32 {
        let key = (ty.element, ty.shape.clone());
        self.identities.get(&key).copied().unwrap_or_else(|| {
            let rule = self.add_rule(Rule::handing_on(&[ty], ty, self.setting()));
            *self.identities.entry(key).or_insert(rule)
        })
    }

    fn handing_on(&mut self, value: Value, role: Role, input: NodeId) -> NodeId {
        let rule = self.identity(self.function.ty(value));
        self.add(Node { rule, role, inputs: smallvec![input], value })
    }

    fn define(&mut self, value: Value, producer: NodeId) {
        let role = self.function.ty(value).dist.as_ref().map(|pin| self.pin(pin));
        let role = role.or((producer == NO_NODE).then_some(Role::Replicated));
        let holder = role.map_or(producer, |role| self.handing_on(value, role, producer));
        self.graph.values[value.index()] = (producer, holder);
    }

    fn block(&mut self, ops: &'a [Op]) -> Result<()> {
        for op in ops {
            if !op.regions.is_empty() {
                self.control_flow(op)?;
            } else if op.def.is_primitive() || op.def.is_composite() {
                self.operation(op)?;
            } else {
                self.opaque(op);
            }
        }
        Ok(())
    }

    fn opaque(&mut self, op: &Op) {
        op.operands.iter().for_each(|&operand| self.replicate(operand));
        for &result in &op.results {
            let producer = self.handing_on(result, Role::Replicated, NO_NODE);
            self.define(result, producer);
        }
    }

    fn replicate(&mut self, value: Value) {
        self.handing_on(value, Role::Replicated, self.holder(value));
    }

    /// Each result of a branch or a loop has one layout, in which it enters and leaves every region.
    fn control_flow(&mut self, op: &'a Op) -> Result<()> {
        let known = cf::is_control_flow(op.def);
        ensure!(known, Unsupported, "{}: its regions cannot be sharded", op.origin);
        self.replicate(op.operands[0]);
        let mut joins = Vec::new();
        for (at, &result) in op.results.iter().enumerate() {
            let yielded = op.regions.iter().map(|region| region.results[region.results.len() - op.results.len() + at]);
            let sources: Vec<Value> = op.operands.get(at + 1).copied().into_iter().chain(yielded).collect();
            let types: Vec<&Type> = sources.iter().map(|&source| self.function.ty(source)).collect();
            let rule = self.add_rule(Rule::handing_on(&types, self.function.ty(result), self.setting()));
            joins
                .push((self.add(Node { rule, role: Role::Boundary, inputs: SmallVec::new(), value: result }), sources));
        }
        for region in &op.regions {
            region.params.iter().zip(&joins).for_each(|(&param, join)| self.define(param, join.0));
            self.block(&region.ops)?;
            for &condition in &region.results[..region.results.len() - op.results.len()] {
                self.replicate(condition);
            }
        }
        for ((join, sources), &result) in joins.into_iter().zip(&op.results) {
            self.graph.nodes[join as usize].inputs = sources.into_iter().map(|source| self.holder(source)).collect();
            self.define(result, join);
        }
        Ok(())
    }

    fn operation(&mut self, op: &'a Op) -> Result<()> {
        let template = match self.templates.get(&Signature(self.function, op)) {
            Some(template) => template.clone(),
            None => {
                let template = Rc::new(self.template(op)?);
                self.templates.insert(Signature(self.function, op), template.clone());
                template
            }
        };
        let first = self.graph.nodes.len();
        let node = |reader: &Self, slot: Option<usize>| match slot {
            None => NO_NODE,
            Some(slot) if slot < op.operands.len() => reader.holder(op.operands[slot]),
            Some(slot) => (first + slot - op.operands.len()) as NodeId,
        };
        for (rule, slots) in &template.primitives {
            let inputs = slots.iter().map(|&slot| node(self, slot)).collect();
            let role =
                if self.graph.rules[*rule as usize].description.is_some() { Role::Operation } else { Role::Replicated };
            self.add(Node { rule: *rule, role, inputs, value: op.result() });
        }
        for (&result, &slot) in op.results.iter().zip(&template.results) {
            self.define(result, node(self, slot));
        }
        Ok(())
    }

    fn primitive(&mut self, function: &Function, op: &Op) -> Result<Option<u32>> {
        let rule = |nest| Rule::derive(op.def, nest, &function.operand_types(op), self.setting());
        Ok(function.describe(op)?.map(rule).map(|rule| self.add_rule(rule)))
    }

    fn template(&mut self, op: &Op) -> Result<Template> {
        let count = op.operands.len();
        if let Some(rule) = self.primitive(self.function, op)? {
            return Ok(Template {
                primitives: vec![(rule, (0..count).map(Some).collect())],
                results: smallvec![Some(count)],
            });
        }
        let insides = self.function.expand(op)?;
        let (mut slots, mut primitives) = (vec![None; insides.values.len()], Vec::new());
        insides.params.iter().enumerate().for_each(|(at, param)| slots[param.value.index()] = Some(at));
        for inner in &insides.ops {
            let inputs = inner.operands.iter().map(|operand| slots[operand.index()]);
            if let Some(rule) = self.primitive(&insides, inner)? {
                primitives.push((rule, inputs.collect()));
                slots[inner.result().index()] = Some(count + primitives.len() - 1);
                continue;
            }
            for (input, &operand) in inputs.zip(&inner.operands).collect::<Vec<_>>() {
                primitives.push((self.identity(insides.ty(operand)), smallvec![input]));
            }
            for &result in &inner.results {
                slots[result.index()] = Some(count + primitives.len());
                primitives.push((self.identity(insides.ty(result)), smallvec![None]));
            }
        }
        Ok(Template { primitives, results: insides.outputs.iter().map(|output| slots[output.value.index()]).collect() })
    }

    fn outputs(&mut self) {
        let function = self.function;
        let mut params: Option<FxHashMap<&str, Value>> = None;
        for output in &function.outputs {
            let (value, ty, holder) = (output.value, function.ty(output.value), self.holder(output.value));
            let name = FOLLOWING_PREFIXES.iter().find_map(|prefix| output.name.strip_prefix(prefix));
            let named =
                || function.params.iter().map(|param| (&*function.value(param.value).name, param.value)).collect();
            let followed = name.and_then(|name| params.get_or_insert_with(named).get(name).copied()).filter(|&param| {
                let (other, node) = (function.ty(param), self.holder(param));
                (other.element, &other.shape) == (ty.element, &ty.shape) && node != holder
            });
            let exit = match (output.global.as_ref().and_then(|global| global.dist.as_ref()), &ty.dist, followed) {
                (Some(recorded), ..) => {
                    let role = self.pin(recorded);
                    self.handing_on(value, role, holder)
                }
                (None, Some(pin), _) if is_closed(pin) || !pin.partial.is_empty() => holder,
                (None, _, Some(param)) => {
                    let node = self.holder(param);
                    let Node { inputs, role, .. } = &mut self.graph.nodes[node as usize];
                    if *role == Role::Boundary {
                        *role = Role::Followed;
                    }
                    // A parameter has room for one input; the way there of a further result is not weighed.
                    if inputs[0] == NO_NODE {
                        inputs[0] = holder;
                    }
                    node
                }
                _ => self.handing_on(value, Role::Boundary, holder),
            };
            self.graph.exits.push(exit);
        }
    }

    /// Gives each value that has several users a hub, so that a reshard which they share counts once.
    fn insert_hubs(&mut self) {
        let mut users = vec![0u32; self.graph.nodes.len()];
        self.graph.edges().for_each(|edge| users[edge.0 as usize] += 1);
        let (mut moved, mut served) = (Vec::with_capacity(users.len()), Vec::with_capacity(users.len()));
        for (node, users) in
            std::mem::replace(&mut self.graph.nodes, Vec::with_capacity(2 * users.len())).into_iter().zip(users)
        {
            let (rule, value) = (node.rule, node.value);
            let is_free = node.role == Role::Boundary && node.inputs.iter().all(|&input| input == NO_NODE);
            let id = self.add(node);
            moved.push(id);
            served.push(if users < 2 || is_free { id } else { id + 1 });
            if served[served.len() - 1] != id {
                let ty = self.graph.rules[rule as usize].result().ty.clone();
                let rule = self.identity(&ty);
                self.add(Node { rule, role: Role::Hub, inputs: smallvec![id], value });
            }
        }
        let renumber = |id: &mut NodeId, table: &[NodeId]| *id = table.get(*id as usize).copied().unwrap_or(NO_NODE);
        let users = self.graph.nodes.iter_mut().filter(|node| node.role != Role::Hub);
        users.flat_map(|node| &mut node.inputs).for_each(|input| renumber(input, &served));
        let places = self.graph.values.iter_mut().flat_map(|(producer, holder)| [producer, holder]);
        places.chain(&mut self.graph.exits).for_each(|id| renumber(id, &moved));
    }
}
