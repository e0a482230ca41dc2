//! The program as completion sees it: one node for each choice, with composites opened up.

use std::sync::Arc;

use indexmap::IndexSet;
use irc_dialects::Result;
use irc_dialects::dist::{Layout, Mesh, Refinement};
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Type, Value};
use irc_dialects::shape::Typical;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use crate::sharding::catalogue::Catalogue;
use crate::sharding::ids::{RuleId, TemplateId, ids};
use crate::sharding::rules::{Rule, has_rule};
use crate::sharding::template::{MemberInput, MemberKind, carried_sources};
use crate::turns::Turns;

ids! { NodeId, PinId }

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NodeRole {
    Operation,
    /// A parameter or a result: never partial.
    Boundary,
    /// A value that a branch or a loop carries. It may be a partial sum, which is then reduced once, afterwards.
    Carried,
    /// A parameter in whose layout a result is returned. It is split only where an annotation leads.
    Followed,
    /// The layout from which the several users of a value are served, so that a reshard which they share counts once.
    Fanout,
    /// A carried value as a loop's body has it. It bypasses the fanout of the loop's result, since a reshard inside the
    /// loop is of no use after it.
    Entry,
    Pin(PinId),
    /// What an operation without a description reads or gives.
    Replicated,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub rule: RuleId,
    pub role: NodeRole,
    /// None where an operand is a literal, which every rank has.
    pub inputs: SmallVec<[Option<NodeId>; 4]>,
    /// The value that it is, or that it helps to compute.
    pub value: Value,
    /// The turns of the loops around it.
    pub runs: u32,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub producer: NodeId,
    pub user: NodeId,
    /// Which of the user's operands it is.
    pub port: usize,
}

/// The nodes of a value. A literal has none.
#[derive(Clone, Copy, Default)]
pub struct ValueNodes {
    pub producer: Option<NodeId>,
    /// The node that has its stated layout: its pin, or else its producer.
    pub holder: Option<NodeId>,
}

/// An operation whose template's members are nodes, one after another but for their fanouts.
pub struct Instance<'a> {
    pub op: &'a Op,
    pub template: TemplateId,
    first: NodeId,
}

pub struct Graph<'a> {
    /// Inputs come before their users, except around a loop or from a gradient to its parameter.
    pub nodes: Vec<Node>,
    /// For each node.
    pub meshes: Vec<Mesh>,
    rules: Vec<Arc<Rule>>,
    pub pins: IndexSet<Arc<Layout>, FxBuildHasher>,
    /// For each value.
    pub values: Vec<ValueNodes>,
    pub instances: Vec<Instance<'a>>,
    /// For each output, the node that has the layout in which it is returned.
    pub exits: Vec<NodeId>,
    /// For each value, whether it is a parameter.
    params: Vec<bool>,
}

struct GraphBuilder<'a, 'c> {
    function: &'a Function,
    catalogue: &'c mut Catalogue<'a>,
    graph: Graph<'a>,
    typical: &'c Typical,
    turns: Turns,
    /// The turns of the open loops.
    runs: u32,
}

impl<'a> Graph<'a> {
    pub fn read(catalogue: &mut Catalogue<'a>, typical: &Typical) -> Result<Self> {
        let function = catalogue.function;
        let graph = Self {
            nodes: Vec::with_capacity(4 * function.values().len()),
            meshes: Vec::new(),
            rules: Vec::new(),
            pins: IndexSet::default(),
            values: vec![ValueNodes::default(); function.values().len()],
            instances: Vec::with_capacity(function.ops.len()),
            exits: Vec::new(),
            params: vec![false; function.values().len()],
        };
        let mut builder = GraphBuilder { function, catalogue, graph, typical, turns: Turns::of(function), runs: 1 };
        for param in function.params() {
            let role = function.ty(param.value).dist().as_ref().map_or(NodeRole::Boundary, |pin| builder.pin(pin));
            let node = Some(builder.handing_on(param.value, role, None));
            builder.graph.values[param.value.index()] = ValueNodes { producer: node, holder: node };
            builder.graph.params[param.value.index()] = true;
        }
        builder.block(&function.ops)?;
        builder.outputs();
        builder.insert_fanouts();
        builder.graph.choose_meshes(function.meshes()[0]);
        Ok(Self { rules: builder.catalogue.rules().to_vec(), ..builder.graph })
    }

    pub fn ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId::new)
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    pub fn rule(&self, id: NodeId) -> &Rule {
        &self.rules[self.node(id).rule.index()]
    }

    pub fn pin(&self, id: NodeId) -> Option<&Layout> {
        if let NodeRole::Pin(pin) = self.node(id).role { Some(&self.pins[pin.index()]) } else { None }
    }

    pub fn holder(&self, value: Value) -> Option<NodeId> {
        self.values[value.index()].holder
    }

    pub fn is_param(&self, id: NodeId) -> bool {
        self.params[self.node(id).value.index()]
    }

    /// The pin, parameter or operation that a node only hands on, rearranges or converts.
    pub fn source(&self, mut id: NodeId) -> NodeId {
        const LONGEST_WAY: usize = 16;
        for _ in 0..LONGEST_WAY {
            match self.node(id).inputs[..] {
                [Some(input)] if input < id && self.pin(id).is_none() && self.rule(id).hands_pins_on() => id = input,
                _ => break,
            }
        }
        id
    }

    /// The fanout of a node that has several users.
    pub fn fanout(&self, id: NodeId) -> Option<NodeId> {
        let next = id.index() + 1;
        self.nodes.get(next).filter(|node| node.role == NodeRole::Fanout).map(|_| NodeId::new(next))
    }

    /// The nodes from an operation's first member on. Its template says how many of them are its own.
    pub fn members(&self, instance: &Instance<'_>) -> impl Iterator<Item = NodeId> {
        let onwards = (instance.first.index()..self.nodes.len()).map(NodeId::new);
        onwards.filter(|&id| self.node(id).role != NodeRole::Fanout)
    }

    pub fn edges(&self) -> impl Iterator<Item = Edge> {
        self.nodes.iter().zip(self.ids()).flat_map(|(node, user)| {
            let ports = node.inputs.iter().enumerate();
            ports.filter_map(move |(port, &input)| Some(Edge { producer: input?, user, port }))
        })
    }

    /// A node works on the mesh of its pin, or else of its first input, or else of a user.
    fn choose_meshes(&mut self, first: Mesh) {
        if self.pins.iter().all(|pin| pin.mesh == first) {
            self.meshes = vec![first; self.nodes.len()];
            return;
        }
        let mut meshes: Vec<Option<Mesh>> = Vec::with_capacity(self.nodes.len());
        for (node, id) in self.nodes.iter().zip(self.ids()) {
            let inherited = || node.inputs.iter().flatten().find_map(|input| *meshes.get(input.index())?);
            meshes.push(self.pin(id).map(|pin| pin.mesh).or_else(inherited));
        }
        for (user, node) in self.nodes.iter().enumerate().rev() {
            for input in node.inputs.iter().flatten() {
                meshes[input.index()] = meshes[input.index()].or(meshes[user]);
            }
        }
        self.meshes = meshes.into_iter().map(|mesh| mesh.unwrap_or(first)).collect();
        // Only a mesh with sub-axes can give a result that is pinned on it from the blocks of the plain one.
        for Edge { producer, user, .. } in self.edges().filter(|edge| self.pin(edge.user).is_some()).collect::<Vec<_>>()
        {
            let (own, pinned) = (self.meshes[producer.index()], self.meshes[user.index()]);
            if self.pin(producer).is_none() && Refinement::between(own, pinned).is_some_and(|it| it.fine == pinned) {
                self.meshes[producer.index()] = pinned;
            }
        }
    }
}

impl<'a> GraphBuilder<'a, '_> {
    fn next_id(&self) -> NodeId {
        NodeId::new(self.graph.nodes.len())
    }

    fn add(&mut self, node: Node) -> NodeId {
        let id = self.next_id();
        self.graph.nodes.push(node);
        id
    }

    fn pin(&mut self, layout: &Arc<Layout>) -> NodeRole {
        NodeRole::Pin(PinId::new(self.graph.pins.insert_full(layout.clone()).0))
    }

    fn handing_on(&mut self, value: Value, role: NodeRole, input: Option<NodeId>) -> NodeId {
        let rule = self.catalogue.identity_rule(self.function.ty(value));
        self.add(Node { rule, role, inputs: smallvec![input], value, runs: self.runs })
    }

    fn define(&mut self, value: Value, producer: Option<NodeId>) {
        let role = self.function.ty(value).dist().as_ref().map(|pin| self.pin(pin));
        let role = role.or(producer.is_none().then_some(NodeRole::Replicated));
        let holder = role.map(|role| self.handing_on(value, role, producer)).or(producer);
        self.graph.values[value.index()] = ValueNodes { producer, holder };
    }

    fn block(&mut self, ops: &'a [Op]) -> Result<()> {
        for op in ops {
            if !op.regions().is_empty() {
                self.control_flow(op)?;
            } else if has_rule(op.def) || op.def.is_composite() {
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
            let producer = self.handing_on(result, NodeRole::Replicated, None);
            self.define(result, Some(producer));
        }
    }

    fn replicate(&mut self, value: Value) {
        self.handing_on(value, NodeRole::Replicated, self.graph.holder(value));
    }

    fn control_flow(&mut self, op: &'a Op) -> Result<()> {
        let template = self.catalogue.template_id(op)?;
        self.replicate(op.operands[0]);
        self.graph.instances.push(Instance { op, template, first: self.next_id() });
        let mut joins = Vec::new();
        for (member, &value) in self.catalogue.template(template).clone().members.iter().zip(&op.results) {
            joins.push(self.add(Node {
                rule: member.rule,
                role: NodeRole::Carried,
                inputs: SmallVec::new(),
                value,
                runs: self.runs,
            }));
        }
        let outside = self.runs;
        self.runs = (f64::from(outside) * self.turns.expected(op, self.typical).max(1.0)) as u32;
        for region in op.regions() {
            for (&param, &join) in region.params.iter().zip(&joins) {
                let entry = self.handing_on(param, NodeRole::Entry, Some(join));
                self.define(param, Some(entry));
            }
            self.block(&region.ops)?;
            for &condition in &region.results[..region.results.len() - op.results.len()] {
                self.replicate(condition);
            }
        }
        self.runs = outside;
        for (at, join) in joins.into_iter().enumerate() {
            let inputs = carried_sources(op, at).into_iter().map(|source| self.graph.holder(source)).collect();
            self.graph.nodes[join.index()].inputs = inputs;
            self.define(op.results[at], Some(join));
        }
        Ok(())
    }

    fn operation(&mut self, op: &'a Op) -> Result<()> {
        let (id, first) = (self.catalogue.template_id(op)?, self.next_id());
        let template = self.catalogue.template(id).clone();
        self.graph.instances.push(Instance { op, template: id, first });
        let node_of = |graph: &Graph<'_>, input: MemberInput| match input {
            MemberInput::Literal => None,
            MemberInput::Operand(operand) => graph.holder(op.operands[operand]),
            MemberInput::Member(member) => Some(NodeId::new(first.index() + member)),
        };
        for member in &template.members {
            let mut inputs = SmallVec::new();
            member.inputs.iter().for_each(|&input| inputs.push(node_of(&self.graph, input)));
            let role = if member.kind == MemberKind::Primitive { NodeRole::Operation } else { NodeRole::Replicated };
            self.add(Node { rule: member.rule, role, inputs, value: op.result(), runs: self.runs });
        }
        for (&result, &input) in op.results.iter().zip(&template.results) {
            self.define(result, node_of(&self.graph, input));
        }
        Ok(())
    }

    fn outputs(&mut self) {
        let function = self.function;
        let params: FxHashMap<usize, Value> =
            function.params_of_results().into_iter().map(|(param, position)| (position, param)).collect();
        for (position, output) in function.outputs().iter().enumerate() {
            let (value, ty, holder) = (output.value, function.ty(output.value), self.graph.holder(output.value));
            let is_alike = |other: &Type| other.element == ty.element && other.shape == ty.shape;
            let param = params.get(&position).filter(|&&param| is_alike(function.ty(param)));
            let followed = param.and_then(|&param| self.graph.holder(param)).filter(|&node| Some(node) != holder);
            let recorded = output.global.as_ref().and_then(|global| global.dist().as_ref());
            let is_pinned = ty.dist().as_ref().is_some_and(|pin| pin.is_closed() || !pin.partial.is_empty());
            let exit = if let Some(recorded) = recorded {
                let role = self.pin(recorded);
                self.handing_on(value, role, holder)
            } else if let Some(holder) = holder.filter(|_| is_pinned) {
                holder
            } else if let Some(param) = followed {
                self.follow(param, holder);
                param
            } else {
                self.handing_on(value, NodeRole::Boundary, holder)
            };
            self.graph.exits.push(exit);
        }
    }

    /// Has a result returned in a parameter's layout.
    fn follow(&mut self, param: NodeId, result: Option<NodeId>) {
        let Node { inputs, role, .. } = &mut self.graph.nodes[param.index()];
        if *role == NodeRole::Boundary {
            *role = NodeRole::Followed;
        }
        // A parameter has room for one input; the way there of a further result is not weighed.
        inputs[0] = inputs[0].or(result);
    }

    /// Puts a fanout right after each node that has several users.
    fn insert_fanouts(&mut self) {
        let count = self.graph.nodes.len();
        let mut user_counts = vec![0u32; count];
        for edge in self.graph.edges().filter(|edge| self.graph.node(edge.user).role != NodeRole::Entry) {
            user_counts[edge.producer.index()] += 1;
        }
        // For each old node, its new number, and that of the node which serves its users.
        let (mut moved, mut serving) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut identity_rules = vec![None; self.catalogue.rules().len()];
        let old_nodes = std::mem::replace(&mut self.graph.nodes, Vec::with_capacity(2 * count));
        for (node, users) in old_nodes.into_iter().zip(user_counts) {
            let Node { rule, value, runs, .. } = node;
            let is_free = node.role == NodeRole::Boundary && node.inputs.iter().all(Option::is_none);
            let id = self.add(node);
            moved.push(id);
            serving.push(if users < 2 || is_free {
                id
            } else {
                let rule = *identity_rules[rule.index()].get_or_insert_with(|| {
                    let rule = self.catalogue.rule(rule).clone();
                    self.catalogue.identity_rule(&rule.result().ty)
                });
                self.add(Node { rule, role: NodeRole::Fanout, inputs: smallvec![Some(id)], value, runs })
            });
        }
        let Graph { nodes, values, instances, exits, .. } = &mut self.graph;
        for node in nodes.iter_mut().filter(|node| node.role != NodeRole::Fanout) {
            let table = if node.role == NodeRole::Entry { &moved } else { &serving };
            node.inputs.iter_mut().flatten().for_each(|input| *input = table[input.index()]);
        }
        // An operation without members may stand after the last node.
        moved.push(NodeId::new(nodes.len()));
        let of_values = values.iter_mut().flat_map(|nodes| [&mut nodes.producer, &mut nodes.holder]).flatten();
        for id in of_values.chain(exits).chain(instances.iter_mut().map(|instance| &mut instance.first)) {
            *id = moved[id.index()];
        }
    }
}
