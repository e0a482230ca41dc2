//! Propagation: where the pins of one mesh axis lead, along factors and in both directions.
//!
//! It settles no conflict. Every use of the axis that reaches a node is proposed to the search.

use std::collections::VecDeque;
use std::ops::Range;

use indexmap::IndexSet;
use irc_dialects::dist::{Axis, DimLayout, Layout, Mesh, Part, Parts, deal, keeping, nominal};
use irc_dialects::ir::Reducer;
use irc_dialects::shape::{Dim, Facts};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use super::evidence::EvidenceTable;
use super::graph::{Graph, NodeId, NodeRole};
use crate::sharding::ids::{RuleId, ids};
use crate::sharding::route::layout;
use crate::sharding::rules::linear::{Operands, carriers};
use crate::sharding::rules::{Effect, Rule, View};
use crate::sharding::strategy::Strategy;

/// The most proposals that one node keeps. Those of the nearest pins come first.
const MAX_PROPOSALS: usize = 8;

ids! { AxisUseId }

/// What an operation or a tensor does with an axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AxisUse {
    /// It cuts this factor of a rule, or this dim of a tensor.
    Splits(usize, Parts),
    /// The result is to be partial along it.
    Partial(Reducer),
}

/// How directly pins stand behind a proposal: a set of the constants below.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Backing(u8);

impl Backing {
    const NONE: Self = Self(0);
    /// An operand is pinned so, but for being rearranged.
    pub const PINNED_OPERAND: Self = Self(1);
    /// An operand is split so, if every operation before it follows its own operands.
    pub const SPLIT_OPERAND: Self = Self(2);
    /// The result is pinned so.
    pub const PINNED_RESULT: Self = Self(4);

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn limited_to(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn includes(self, other: Self) -> bool {
        self.limited_to(other) == other
    }
}

/// A use of the axis that has reached a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Proposal {
    pub axis_use: AxisUseId,
    pub backing: Backing,
}

pub type Proposals = SmallVec<[Proposal; 2]>;

/// The first time that a use of the axis reached a node.
pub struct Arrival {
    pub node: NodeId,
    pub axis_use: AxisUseId,
    pub from: NodeId,
}

pub struct Propagation {
    pub mesh: Mesh,
    pub axis: Axis,
    pub uses: IndexSet<AxisUse, FxBuildHasher>,
    pub arrivals: Vec<Arrival>,
    pub(super) evidence: EvidenceTable,
}

/// An operand or the result of a node.
#[derive(Clone, Copy)]
struct Endpoint {
    node: NodeId,
    port: u32,
}

impl Endpoint {
    fn result_of(node: NodeId, graph: &Graph<'_>) -> Self {
        Self { node, port: graph.rule(node).operand_count() as u32 }
    }
}

/// For each node, the operands of other nodes that it is.
pub struct Users {
    starts: Vec<u32>,
    operands: Vec<Endpoint>,
}

impl Users {
    pub fn new(graph: &Graph<'_>) -> Self {
        let mut starts = vec![0; graph.nodes.len() + 2];
        graph.edges().for_each(|edge| starts[edge.producer.index() + 2] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut operands = vec![Endpoint { node: NodeId::new(0), port: 0 }; starts[starts.len() - 1] as usize];
        for edge in graph.edges() {
            let next = &mut starts[edge.producer.index() + 1];
            operands[*next as usize] = Endpoint { node: edge.user, port: edge.port as u32 };
            *next += 1;
        }
        Self { starts, operands }
    }

    fn of(&self, node: NodeId) -> &[Endpoint] {
        &self.operands[self.starts[node.index()] as usize..self.starts[node.index() + 1] as usize]
    }
}

/// A use of the axis going along an edge, from a port of one rule to a port of another.
#[derive(PartialEq, Eq, Hash)]
struct Crossing {
    from: (RuleId, u32),
    to: (RuleId, u32),
    axis_use: AxisUseId,
}

struct Propagator<'a> {
    graph: &'a Graph<'a>,
    facts: &'a Facts,
    mesh: Mesh,
    axis: Axis,
    uses: IndexSet<AxisUse, FxBuildHasher>,
    arrivals: Vec<Arrival>,
    /// For each node.
    proposals: Vec<Proposals>,
    is_time: bool,
    /// Where in `translations` the uses lie that each comes to.
    crossings: FxHashMap<Crossing, Range<u32>>,
    translations: Vec<AxisUseId>,
    queue: VecDeque<(NodeId, Proposal)>,
}

impl Propagation {
    pub fn new(graph: &Graph<'_>, users: &Users, facts: &Facts, (mesh, axis): (Mesh, Axis), is_free: bool) -> Self {
        let mut propagator = Propagator::new(graph, facts, mesh, axis);
        propagator.start_from_pins();
        if is_free {
            propagator.start_from_merged_dims();
        }
        propagator.finish(users)
    }

    pub fn proposals(&self, node: NodeId) -> &Proposals {
        &self.evidence.get(self.evidence.of(node)).proposals
    }

    /// Where the axis that runs in time leads from dim 0 of some parameters. No pin speaks of that axis, or stops it.
    pub fn of_batch(graph: &Graph<'_>, facts: &Facts, (mesh, time): (Mesh, Axis), batch: &[NodeId]) -> Self {
        let mut propagator = Propagator::new(graph, facts, mesh, time);
        for &node in batch {
            let rows = Part { size: graph.rule(node).factors[0].size, axes: smallvec![time] };
            let axis_use = propagator.id_of(AxisUse::Splits(0, smallvec![rows]));
            let proposal = Proposal { axis_use, backing: Backing::SPLIT_OPERAND };
            propagator.proposals[node.index()].push(proposal);
            propagator.queue.push_back((node, proposal));
        }
        propagator.finish(&Users::new(graph))
    }
}

impl<'a> Propagator<'a> {
    fn new(graph: &'a Graph<'a>, facts: &'a Facts, mesh: Mesh, axis: Axis) -> Self {
        Self {
            graph,
            facts,
            mesh,
            axis,
            uses: IndexSet::default(),
            arrivals: Vec::with_capacity(graph.nodes.len()),
            proposals: graph.ids().map(|_| Proposals::new()).collect(),
            is_time: mesh.time() == Some(axis),
            crossings: FxHashMap::default(),
            translations: Vec::new(),
            queue: VecDeque::new(),
        }
    }

    fn finish(mut self, users: &Users) -> Propagation {
        while let Some((node, proposal)) = self.queue.pop_front() {
            self.pass_to_users(node, users, proposal);
            self.pass_to_inputs(node, proposal);
        }
        let Self { graph, mesh, axis, uses, arrivals, proposals, .. } = self;
        Propagation { mesh, axis, uses, arrivals, evidence: EvidenceTable::new(graph, mesh, axis, proposals) }
    }

    fn id_of(&mut self, axis_use: AxisUse) -> AxisUseId {
        AxisUseId::new(self.uses.insert_full(axis_use).0)
    }

    fn pinned_use(&mut self, pin: &Layout) -> Option<AxisUseId> {
        let (mesh, axis) = (self.mesh, self.axis);
        let mut dims = pin.dims.iter().map(|dim| keeping(dim.parts(), pin.mesh, |other| other == axis)).enumerate();
        let split = dims.find(|(_, parts)| !parts.is_empty()).map(|(dim, parts)| AxisUse::Splits(dim, parts));
        let partial = || pin.reducer_along(axis).map(AxisUse::Partial);
        split.or_else(partial).filter(|_| pin.mesh == mesh).map(|axis_use| self.id_of(axis_use))
    }

    fn start_from_pins(&mut self) {
        let graph = self.graph;
        let of_pins: Vec<Option<AxisUseId>> = graph.pins.iter().map(|pin| self.pinned_use(pin)).collect();
        let backing = Backing::PINNED_OPERAND.with(Backing::SPLIT_OPERAND).with(Backing::PINNED_RESULT);
        for (node, id) in graph.nodes.iter().zip(graph.ids()) {
            if let NodeRole::Pin(pin) = node.role
                && let Some(axis_use) = of_pins[pin.index()]
            {
                self.queue.push_back((id, Proposal { axis_use, backing }));
            }
        }
    }

    /// Any node can cut a dim into plain blocks, but of the factors inside a dim it must be told.
    fn start_from_merged_dims(&mut self) {
        let (graph, mesh, axis) = (self.graph, self.mesh, self.axis);
        for id in graph.ids().filter(|id| graph.meshes[id.index()] == mesh) {
            let rule = graph.rule(id);
            for view in rule.ports.iter().flat_map(|port| port.dims.iter().flatten()) {
                let View::Product(factors) = view else { continue };
                for &factor in
                    factors.iter().filter(|&&it| factors.len() > 1 && rule.factors[it].effect == Effect::Block)
                {
                    let size = rule.factors[factor].size;
                    if size.as_constant().is_none_or(|size| size >= mesh.size(axis)) {
                        let axis_use =
                            self.id_of(AxisUse::Splits(factor, smallvec![Part { size, axes: smallvec![axis] }]));
                        self.queue.push_back((id, Proposal { axis_use, backing: Backing::NONE }));
                    }
                }
            }
        }
    }

    fn pass_to_users(&mut self, node: NodeId, users: &Users, Proposal { axis_use, backing }: Proposal) {
        if matches!(self.uses[axis_use.index()], AxisUse::Partial(_)) {
            return;
        }
        let pinned = if self.graph.rule(node).hands_pins_on() { Backing::PINNED_OPERAND } else { Backing::NONE };
        let proposal = Proposal { axis_use, backing: backing.limited_to(pinned.with(Backing::SPLIT_OPERAND)) };
        for &user in users.of(node) {
            self.cross(Endpoint::result_of(node, self.graph), user, proposal);
        }
    }

    fn pass_to_inputs(&mut self, node: NodeId, Proposal { axis_use, backing }: Proposal) {
        let graph = self.graph;
        let kept = if graph.pin(node).is_some() { Backing::PINNED_RESULT } else { Backing::NONE };
        let proposal = Proposal { axis_use, backing: backing.limited_to(kept) };
        for (&input, port) in graph.node(node).inputs.iter().zip(0..) {
            if let Some(input) = input {
                self.cross(Endpoint { node, port }, Endpoint::result_of(input, graph), proposal);
            }
        }
    }

    fn cross(&mut self, from: Endpoint, to: Endpoint, Proposal { axis_use, backing }: Proposal) {
        let (graph, is_time) = (self.graph, self.is_time);
        let pin = graph.pin(to.node).filter(|_| !is_time);
        let is_settled = pin.is_some_and(|pin| pin.is_closed() || pin.uses(self.axis));
        if is_settled
            || graph.node(to.node).role == NodeRole::Replicated
            || (!is_time && graph.meshes[to.node.index()] != self.mesh)
        {
            return;
        }
        for at in self.translated(from, to, axis_use) {
            let axis_use = self.translations[at as usize];
            let fills_open_dim = |pin: &Layout| match self.uses[axis_use.index()] {
                AxisUse::Splits(dim, _) => pin.dims[dim] == DimLayout::Open,
                AxisUse::Partial(_) => false,
            };
            if !pin.is_none_or(fills_open_dim) {
                continue;
            }
            let proposals = &mut self.proposals[to.node.index()];
            match proposals.iter().position(|known| known.axis_use == axis_use) {
                Some(at) if proposals[at].backing.includes(backing) => continue,
                Some(at) => proposals[at].backing = proposals[at].backing.with(backing),
                None if proposals.len() == MAX_PROPOSALS => continue,
                None => {
                    proposals.push(Proposal { axis_use, backing });
                    self.arrivals.push(Arrival { node: to.node, axis_use, from: from.node });
                }
            }
            self.queue.push_back((to.node, Proposal { axis_use, backing }));
        }
    }

    /// What a use of the axis at one end of an edge comes to at the other.
    fn translated(&mut self, from: Endpoint, to: Endpoint, axis_use: AxisUseId) -> Range<u32> {
        let graph = self.graph;
        let port_of_rule = |end: Endpoint| (graph.node(end.node).rule, end.port);
        let crossing = Crossing { from: port_of_rule(from), to: port_of_rule(to), axis_use };
        self.crossings.get(&crossing).cloned().unwrap_or_else(|| {
            let range = self.translate(from, to, axis_use);
            self.crossings.entry(crossing).or_insert(range).clone()
        })
    }

    #[cold]
    fn translate(&mut self, from: Endpoint, to: Endpoint, axis_use: AxisUseId) -> Range<u32> {
        let (graph, start) = (self.graph, self.translations.len() as u32);
        let on_tensor = self.leave(graph.rule(from.node), from.port as usize, &self.uses[axis_use.index()]);
        let uses = on_tensor.map(|on_tensor| self.enter(graph.rule(to.node), to.port as usize, &on_tensor));
        for axis_use in uses.into_iter().flatten() {
            let id = self.id_of(axis_use);
            self.translations.push(id);
        }
        start..self.translations.len() as u32
    }

    /// What a use of the axis by a rule makes of a port's tensor.
    fn leave(&self, rule: &Rule, port: usize, axis_use: &AxisUse) -> Option<AxisUse> {
        let mesh = self.mesh;
        match axis_use {
            AxisUse::Partial(reducer) => {
                let carries = |nest| carriers(nest, *reducer).iter().any(|set| set.meets(Operands::only(port)));
                let reduces_here = rule.factors.iter().any(|factor| factor.effect == Effect::Term(*reducer));
                (rule.description.as_ref().is_none_or(carries) && !reduces_here).then(|| axis_use.clone())
            }
            AxisUse::Splits(factor, parts) => {
                let mut strategy = Strategy::replicated(rule, mesh);
                strategy.factors[*factor] = parts.clone();
                let ty = strategy.port_type(rule, port);
                let mut dims = layout(&ty).dims.iter().map(DimLayout::parts).enumerate();
                dims.find(|(_, parts)| !parts.is_empty()).map(|(dim, parts)| AxisUse::Splits(dim, parts.into()))
            }
        }
    }

    /// The uses of the axis by a rule that come nearest to its use by a port's tensor.
    fn enter(&self, rule: &Rule, port: usize, axis_use: &AxisUse) -> Vec<AxisUse> {
        let (mesh, axis) = (self.mesh, self.axis);
        let in_blocks = |factor: usize| {
            AxisUse::Splits(factor, smallvec![Part { size: rule.factors[factor].size, axes: smallvec![axis] }])
        };
        let (dim, parts) = match axis_use {
            AxisUse::Splits(dim, parts) => (*dim, parts),
            AxisUse::Partial(reducer) => {
                let reduced = (0..rule.factors.len()).filter(|&at| rule.factors[at].effect == Effect::Term(*reducer));
                return reduced.map(in_blocks).chain([axis_use.clone()]).collect();
            }
        };
        // The factor that the axis falls on, and its parts if they give exactly the tensor's blocks.
        let nearest = |view: &View| match view {
            View::Shifted(factor) => Some((*factor, None)),
            View::Product(factors) => {
                let sizes: Vec<Dim> = factors.iter().map(|&factor| rule.factors[factor].size).collect();
                let mut dealt = factors.iter().zip(deal(parts, &sizes, mesh, self.facts).unwrap_or_default());
                match dealt.find(|(_, parts)| !parts.is_empty()) {
                    Some((&factor, parts)) => Some((factor, Some(parts))),
                    None => Some((*factors.get(first_overlapping(parts, &sizes))?, None)),
                }
            }
        };
        let split = |(factor, exact): (usize, Option<Parts>)| match exact {
            _ if rule.factors[factor].effect == Effect::Whole => None,
            Some(parts) if !rule.factors[factor].unbroken => Some(AxisUse::Splits(factor, parts)),
            _ => Some(in_blocks(factor)),
        };
        rule.ports[port].dims[dim].iter().filter_map(nearest).filter_map(split).collect()
    }
}

/// The first of some factors of a dim that reaches into its split part.
fn first_overlapping(parts: &[Part], sizes: &[Dim]) -> usize {
    let before = nominal(parts.iter().take_while(|part| part.axes.is_empty()).map(|part| part.size).product());
    (1..=sizes.len()).take_while(|&count| nominal(sizes[..count].iter().product()) <= before).count()
}
