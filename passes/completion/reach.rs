//! Where the annotations of one mesh axis lead, along factors and in both directions.

use std::collections::VecDeque;

use indexmap::IndexSet;
use irc_dialects::dist::{Axis, DimLayout, Mesh, Part, Parts, canonical, deal, keeping, nominal};
use irc_dialects::ir::Reducer;
use irc_dialects::shape::{Dim, Facts};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use super::graph::{Graph, NO_NODE, NodeId, Role, is_closed};
use super::linear::carriers;
use super::rule::{Effect, Rule, View};
use super::strategy::Strategy;

/// The most spots that one node keeps. The nearest annotations come first.
const MAX_SPOTS: usize = 8;

/// An operand is pinned so, but for being rearranged.
pub const ANCHORED: u8 = 1;
/// An operand is split so, if every operation before it follows its own operands.
pub const INHERITED: u8 = 2;
/// The result is pinned so.
pub const WANTED: u8 = 4;

/// Where an axis cuts a rule's factor or a tensor's dim.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Spot {
    At(usize, Parts),
    /// The result is to be partial.
    Pending(Reducer),
}

/// A spot that has reached a node, by its number, with what is known of the way it came.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    pub spot: u32,
    pub flags: u8,
}

pub type Claims = SmallVec<[Claim; 2]>;

pub struct Reach {
    pub spots: IndexSet<Spot, FxBuildHasher>,
    pub claims: Vec<Claims>,
    /// Every first arrival: the node, the spot, and the node that it came from.
    pub arrivals: Vec<(NodeId, u32, NodeId)>,
}

/// For each node, its users and their operands.
pub struct Users {
    starts: Vec<u32>,
    uses: Vec<(NodeId, u32)>,
}

impl Users {
    pub fn new(graph: &Graph) -> Self {
        let mut starts = vec![0; graph.nodes.len() + 2];
        graph.edges().for_each(|edge| starts[edge.0 as usize + 2] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut uses = vec![(0, 0); starts[starts.len() - 1] as usize];
        for (input, user, port) in graph.edges() {
            let next = &mut starts[input as usize + 1];
            uses[*next as usize] = (user, port as u32);
            *next += 1;
        }
        Self { starts, uses }
    }

    fn of(&self, node: NodeId) -> &[(NodeId, u32)] {
        &self.uses[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }
}

/// A rule, one of its ports, and a spot of the rule at the other end of an edge.
type Crossing = ((u32, u32), (u32, u32), u32);

struct Spread<'a> {
    graph: &'a Graph,
    facts: &'a Facts,
    mesh: Mesh,
    axis: Axis,
    reach: Reach,
    crossings: FxHashMap<Crossing, SmallVec<[u32; 2]>>,
    queue: VecDeque<(NodeId, Claim)>,
}

impl Reach {
    pub fn new(graph: &Graph, users: &Users, facts: &Facts, (mesh, axis): (Mesh, Axis)) -> Self {
        let reach = Self {
            spots: IndexSet::default(),
            claims: vec![Claims::new(); graph.nodes.len()],
            arrivals: Vec::with_capacity(graph.nodes.len()),
        };
        let mut spread =
            Spread { graph, facts, mesh, axis, reach, crossings: FxHashMap::default(), queue: VecDeque::new() };
        let pinned: Vec<Option<u32>> = graph.pins.iter().map(|pin| spread.pinned_spot(pin)).collect();
        for (node, id) in graph.nodes.iter().zip(0..) {
            if let Role::Pin(pin) = node.role {
                spread.queue.extend(
                    pinned[pin as usize].map(|spot| (id, Claim { spot, flags: ANCHORED | INHERITED | WANTED })),
                );
            }
        }
        while let Some((id, Claim { spot, flags })) = spread.queue.pop_front() {
            let (node, rule) = (&graph.nodes[id as usize], graph.rule(id));
            if matches!(spread.reach.spots[spot as usize], Spot::At(..)) {
                let flags = flags & if rule.hands_pins_on() { ANCHORED | INHERITED } else { INHERITED };
                for &(user, port) in users.of(id) {
                    spread.cross((id, rule.operand_count() as u32), (user, port), Claim { spot, flags });
                }
            }
            let flags = if matches!(node.role, Role::Pin(_)) { flags & WANTED } else { 0 };
            for (&input, port) in node.inputs.iter().zip(0..).filter(|input| *input.0 != NO_NODE) {
                spread.cross((id, port), (input, graph.rule(input).operand_count() as u32), Claim { spot, flags });
            }
        }
        spread.reach
    }
}

impl Spread<'_> {
    fn number(&mut self, spot: Spot) -> u32 {
        self.reach.spots.insert_full(spot).0 as u32
    }

    fn pinned_spot(&mut self, pin: &irc_dialects::dist::Layout) -> Option<u32> {
        let dims = pin.dims.iter().map(|dim| keeping(dim.parts(), pin.mesh, |axis| axis == self.axis));
        let split = dims.enumerate().find(|dim| !dim.1.is_empty()).map(|(dim, parts)| Spot::At(dim, parts));
        let pending = || pin.partial.iter().find(|entry| entry.1 == self.axis).map(|entry| Spot::Pending(entry.0));
        split.or_else(pending).filter(|_| pin.mesh == self.mesh).map(|spot| self.number(spot))
    }

    fn cross(&mut self, (from, exit): (NodeId, u32), (to, entry): (NodeId, u32), claim: Claim) {
        let (graph, node) = (self.graph, &self.graph.nodes[to as usize]);
        let pin = graph.pin(to);
        let closed = pin.is_some_and(|pin| is_closed(pin) || pin.uses(self.axis));
        if closed || node.role == Role::Replicated || graph.meshes[to as usize] != self.mesh {
            return;
        }
        let key = ((graph.nodes[from as usize].rule, exit), (node.rule, entry), claim.spot);
        let spots = self.crossings.get(&key).cloned().unwrap_or_else(|| {
            let on_tensor = self.leave(graph.rule(from), exit as usize, &self.reach.spots[claim.spot as usize]);
            let spots = on_tensor.map(|spot| self.enter(graph.rule(to), entry as usize, &spot)).unwrap_or_default();
            let numbers = spots.into_iter().map(|spot| self.number(spot)).collect();
            self.crossings.entry(key).or_insert(numbers).clone()
        });
        for spot in spots {
            if pin.is_some_and(
                |pin| !matches!(self.reach.spots[spot as usize], Spot::At(dim, _) if pin.dims[dim] == DimLayout::Open),
            ) {
                continue;
            }
            let claims = &mut self.reach.claims[to as usize];
            match claims.iter().position(|known| known.spot == spot) {
                Some(at) if claim.flags & !claims[at].flags == 0 => continue,
                Some(at) => claims[at].flags |= claim.flags,
                None if claims.len() == MAX_SPOTS => continue,
                None => {
                    claims.push(Claim { spot, flags: claim.flags });
                    self.reach.arrivals.push((to, spot, from));
                }
            }
            self.queue.push_back((to, Claim { spot, flags: claim.flags }));
        }
    }

    /// The spot on a port's tensor that a spot on the rule's factors makes.
    fn leave(&self, rule: &Rule, port: usize, spot: &Spot) -> Option<Spot> {
        match spot {
            Spot::Pending(reducer) => {
                let carries =
                    |nest| carriers(nest, *reducer).iter().any(|set| set.meets(super::linear::Operands::only(port)));
                let reduces_here = rule.factors.iter().any(|factor| factor.effect == Effect::Term(*reducer));
                (rule.description.as_ref().is_none_or(carries) && !reduces_here).then(|| spot.clone())
            }
            Spot::At(factor, parts) => {
                let (mut strategy, port) = (Strategy::replicated(rule, self.mesh), &rule.ports[port]);
                strategy.factors[*factor] = parts.clone();
                let mut dims =
                    (0..port.ty.rank()).map(|dim| (dim, canonical(self.mesh, strategy.parts(rule, port, dim))));
                dims.find(|dim| !dim.1.is_empty()).map(|(dim, parts)| Spot::At(dim, parts))
            }
        }
    }

    /// The spots on a rule's factors that come nearest to a spot on a port's tensor.
    fn enter(&self, rule: &Rule, port: usize, spot: &Spot) -> Vec<Spot> {
        let plainly =
            |factor: usize| (factor, smallvec![Part { size: rule.factors[factor].size, axes: smallvec![self.axis] }]);
        let found: Vec<(usize, Parts)> = match spot {
            Spot::Pending(reducer) => {
                let reduced =
                    (0..rule.factors.len()).filter(|&factor| rule.factors[factor].effect == Effect::Term(*reducer));
                let spots = reduced.map(plainly).map(|(factor, parts)| Spot::At(factor, parts));
                return spots.chain([spot.clone()]).collect();
            }
            Spot::At(dim, parts) => {
                let on_view = |view: &View| match view {
                    View::Shifted(factor) => Some(plainly(*factor)),
                    View::Product(factors) => {
                        let sizes: Vec<Dim> = factors.iter().map(|&factor| rule.factors[factor].size).collect();
                        let exact = deal(parts, &sizes, self.mesh, self.facts)
                            .and_then(|dealt| factors.iter().copied().zip(dealt).find(|each| !each.1.is_empty()));
                        exact.or_else(|| Some(plainly(*factors.get(first_overlapping(parts, &sizes))?)))
                    }
                };
                rule.ports[port].dims[*dim].iter().filter_map(on_view).collect()
            }
        };
        let fitted = |(factor, parts): (usize, Parts)| {
            if rule.factors[factor].unbroken { plainly(factor) } else { (factor, parts) }
        };
        let splittable = found.into_iter().filter(|each| rule.factors[each.0].effect != Effect::Whole);
        splittable.map(fitted).map(|(factor, parts)| Spot::At(factor, parts)).collect()
    }
}

/// The first of some factors of a dim that reaches into its split part.
fn first_overlapping(parts: &[Part], sizes: &[Dim]) -> usize {
    let before = nominal(parts.iter().take_while(|part| part.axes.is_empty()).map(|part| part.size).product());
    (1..=sizes.len()).take_while(|&count| nominal(sizes[..count].iter().product()) <= before).count()
}
