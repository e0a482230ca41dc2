//! Finds the cheapest plan, one mesh axis at a time with the others held still.

use std::sync::Arc;

use indexmap::IndexSet;
use irc_dialects::Result;
use irc_dialects::dist::{Axis, Mesh};
use irc_dialects::ir::{Function, Reducer, Type};
use irc_dialects::shape::Facts;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::choices::{Ground, Offer};
use super::cost::{self, Cost};
use super::graph::{Graph, NO_NODE, NodeId, Role};
use super::linear::Operands;
use super::reach::{Claims, Reach, Users};
use super::route::{self, Route, layout};
use super::solver::{Matrix, MatrixId, Problem, Tables, VectorId};
use super::strategy::Strategy;

/// How often an axis is planned at most: again only while it shares a collective's fate with another that changed.
const ROUNDS: usize = 3;
/// From so many nodes on, following the annotations of each axis repays a thread of its own.
const LARGE_GRAPH: usize = 1 << 14;

pub type TypeId = u32;
pub type StrategyId = u32;
type Set<T> = IndexSet<T, FxBuildHasher>;

/// The types that a strategy leads to, and what it costs by itself.
struct Outcome {
    types: Vec<TypeId>,
    inner: Cost,
}

/// A strategy for every node of a program's graph.
pub struct Plan<'a> {
    pub graph: Graph,
    /// Where the annotations of each planned axis lead.
    pub reaches: Vec<((Mesh, Axis), Reach)>,
    pub catalogue: Catalogue<'a>,
    chosen: Vec<StrategyId>,
}

/// Types, strategies and routes, each worked out once.
pub struct Catalogue<'a> {
    facts: &'a Facts,
    types: Set<Arc<Type>>,
    strategies: Set<(u32, Strategy)>,
    outcomes: Vec<Outcome>,
    routes: FxHashMap<(TypeId, TypeId), Route>,
}

impl Catalogue<'_> {
    pub fn ty(&self, id: TypeId) -> &Type {
        &self.types[id as usize]
    }

    pub fn shared(&self, id: TypeId) -> Arc<Type> {
        self.types[id as usize].clone()
    }

    pub fn type_id(&mut self, ty: Type) -> TypeId {
        self.types.insert_full(ty.map_dims(|dim| self.facts.simplify(dim)).into()).0 as TypeId
    }

    pub fn route(&mut self, from: TypeId, to: TypeId) -> &Route {
        let (types, facts) = (&self.types, self.facts);
        self.routes
            .entry((from, to))
            .or_insert_with(|| route::between(&types[from as usize], &types[to as usize], facts))
    }

    fn strategy_id(&mut self, graph: &Graph, rule: u32, strategy: Strategy) -> StrategyId {
        let (id, is_new) = self.strategies.insert_full((rule, strategy));
        if is_new {
            let (rule, strategy) = (&graph.rules[rule as usize], &self.strategies[id].1);
            let types = strategy.types(rule);
            let inner = strategy.inner_cost(rule, &types);
            let types = types.into_iter().map(|ty| self.type_id(ty)).collect();
            self.outcomes.push(Outcome { types, inner });
        }
        id as StrategyId
    }

    fn result(&self, strategy: StrategyId) -> TypeId {
        *self.outcomes[strategy as usize].types.last().expect("a rule has a result")
    }
}

/// The strategies among which a node chooses.
struct Domain {
    strategies: Vec<StrategyId>,
    costs: VectorId,
    /// For each port, the number of the list of its types under each strategy.
    ports: Vec<u32>,
    /// One bit for each reducer under which the result can be partial along the axis.
    pending: u8,
}

/// All that a domain depends on.
#[derive(PartialEq, Eq, Hash)]
struct Situation {
    current: StrategyId,
    role: Role,
    claims: Claims,
    pending: (Operands, u8),
}

#[derive(Default)]
struct Search {
    tables: Tables,
    type_lists: Set<Vec<TypeId>>,
    matrices: FxHashMap<(u32, u32), MatrixId>,
}

impl<'a> Plan<'a> {
    pub fn find(function: &'a Function) -> Result<Self> {
        let graph = Graph::read(function)?;
        let (types, strategies, routes) = Default::default();
        let mut catalogue = Catalogue { facts: &function.facts, types, strategies, outcomes: Vec::new(), routes };
        let mut replicated: Vec<Option<(Mesh, StrategyId)>> = vec![None; graph.rules.len()];
        let chosen = graph.nodes.iter().zip(&graph.meshes).map(|(node, &mesh)| {
            let known = &mut replicated[node.rule as usize];
            let fresh = || {
                (
                    mesh,
                    catalogue.strategy_id(
                        &graph,
                        node.rule,
                        Strategy::replicated(&graph.rules[node.rule as usize], mesh),
                    ),
                )
            };
            known.insert(known.filter(|known| known.0 == mesh).unwrap_or_else(fresh)).1
        });
        let chosen = chosen.collect();
        let users = Users::new(&graph);
        let axes = function.meshes.iter().flat_map(|&mesh| (0..mesh.axes().len()).map(move |axis| (mesh, axis)));
        let annotated = axes.filter(|&(mesh, axis)| graph.pins.iter().any(|pin| pin.mesh == mesh && pin.uses(axis)));
        let reaches = annotated.collect::<Vec<_>>().into_par_iter().with_min_len(if graph.nodes.len() < LARGE_GRAPH {
            usize::MAX
        } else {
            1
        });
        let reaches = reaches.map(|axis| (axis, Reach::new(&graph, &users, &function.facts, axis))).collect();
        let mut plan = Self { graph, reaches, catalogue, chosen };
        plan.settle();
        Ok(plan)
    }

    /// The same for nodes that have the same rule and strategy.
    pub fn strategy_id(&self, node: NodeId) -> StrategyId {
        self.chosen[node as usize]
    }

    pub fn strategy(&self, node: NodeId) -> &Strategy {
        &self.catalogue.strategies[self.chosen[node as usize] as usize].1
    }

    /// The types of a node's operands, and last of its result.
    pub fn types(&self, node: NodeId) -> &[TypeId] {
        &self.catalogue.outcomes[self.chosen[node as usize] as usize].types
    }

    pub fn result(&self, node: NodeId) -> TypeId {
        self.catalogue.result(self.chosen[node as usize])
    }

    fn settle(&mut self) {
        let (mut search, count) = (Search::default(), self.reaches.len());
        let mut unchanged = 0;
        for turn in 0..ROUNDS * count {
            let (at, is_first) = (turn % count, turn < count);
            let changed = (is_first || self.communicates_along(self.reaches[at].0))
                && self.choose(&mut search, at, count.min(turn + 1));
            unchanged = if changed || is_first { 0 } else { unchanged + 1 };
            if turn + 1 >= count && unchanged + 1 >= count {
                return;
            }
        }
    }

    /// Whether some collective has to do with an axis. If none has, nothing is gained by planning it again.
    fn communicates_along(&mut self, (mesh, axis): (Mesh, Axis)) -> bool {
        let reshards = self.graph.edges().map(|(input, user, port)| (self.result(input), self.types(user)[port]));
        let reshards: Set<_> = reshards.filter(|(from, to)| from != to).collect();
        let catalogue = &mut self.catalogue;
        let moves = reshards.into_iter().any(|(from, to)| {
            let alone = |ty: &Type| {
                let only = layout(ty).split_only_by(|other| other == axis);
                (only.mesh == mesh).then(|| (only.partial_axes().contains(&axis), only.dims))
            };
            alone(catalogue.ty(from)) != alone(catalogue.ty(to)) && cost::communicates(catalogue.route(from, to).cost)
        });
        let inside = |&id: &StrategyId| {
            catalogue.outcomes[id as usize].inner > 0 && catalogue.strategies[id as usize].1.factor_on(axis).is_some()
        };
        moves || self.chosen.iter().any(inside)
    }

    /// Plans one axis, where the first `settled` axes count. Says whether anything changed.
    fn choose(&mut self, search: &mut Search, at: usize, settled: usize) -> bool {
        let (mut domains, mut known) = (Vec::<Domain>::new(), FxHashMap::<Situation, u32>::default());
        let mut of_nodes: Vec<u32> = Vec::with_capacity(self.graph.nodes.len());
        for id in 0..self.graph.nodes.len() {
            let (node, mut pending) = (&self.graph.nodes[id], (Operands::default(), 0));
            for (port, &input) in node.inputs.iter().enumerate().filter(|input| *input.1 != NO_NODE) {
                let reducers = of_nodes.get(input as usize).map_or(0, |&domain| domains[domain as usize].pending);
                if reducers != 0 {
                    pending = (pending.0.with(Operands::only(port)), pending.1 | reducers);
                }
            }
            let claims = Claims::from_slice(&self.reaches[at].1.claims[id]);
            let situation = Situation { current: self.chosen[id], role: node.role, claims, pending };
            of_nodes.push(*known.entry(situation).or_insert_with_key(|situation| {
                domains.push(self.domain(search, situation, at, settled));
                domains.len() as u32 - 1
            }));
        }
        let domain = |node: NodeId| &domains[of_nodes[node as usize] as usize];
        let edges = self.graph.edges().map(|(input, user, port)| {
            let lists = (domain(input).ports[domain(input).ports.len() - 1], domain(user).ports[port]);
            let matrix = *search.matrices.entry(lists).or_insert_with(|| {
                let (from, to) = (&search.type_lists[lists.0 as usize], &search.type_lists[lists.1 as usize]);
                let cell = |row: usize, column: usize| self.catalogue.route(from[row], to[column]).cost;
                search.tables.add_matrix(Matrix::from_fn(from.len(), to.len(), cell))
            });
            (input, user, matrix)
        });
        let edges: Vec<_> = edges.collect();
        let mut problem =
            Problem::new(&mut search.tables, (0..of_nodes.len() as NodeId).map(|node| domain(node).costs).collect());
        edges.into_iter().for_each(|(input, user, matrix)| problem.connect(input, user, matrix));
        let chosen: Vec<_> =
            problem.solve().into_iter().zip(0..).map(|(label, node)| domain(node).strategies[label]).collect();
        std::mem::replace(&mut self.chosen, chosen) != self.chosen
    }

    fn domain(&mut self, search: &mut Search, situation: &Situation, at: usize, settled: usize) -> Domain {
        let ((mesh, axis), reach) = (self.reaches[at].0, &self.reaches[at].1);
        let (rule_id, current) = self.catalogue.strategies[situation.current as usize].clone();
        let (rule, role, base) = (&self.graph.rules[rule_id as usize], situation.role, current.without(axis));
        let reducers = Reducer::ALL.iter().copied().filter(|&reducer| situation.pending.1 >> reducer as u8 & 1 != 0);
        let claims = situation.claims.iter().map(|claim| (&reach.spots[claim.spot as usize], claim.flags)).collect();
        let pending = (situation.pending.0, reducers.collect());
        let offer = Offer { rule, role, base: &base, axis, claims, pending, facts: self.catalogue.facts };
        let counts = |axis: Axis| self.reaches[..settled].iter().any(|known| known.0 == (mesh, axis));
        let choices = match role {
            _ if current.mesh != mesh => vec![(current.clone(), Ground::Replicated)],
            Role::Pin(pin) => offer.within(&self.graph.pins[pin as usize], counts),
            _ => offer.choices(),
        };
        let catalogue = &mut self.catalogue;
        let whole = catalogue.strategy_id(&self.graph, rule_id, base.clone());
        let (mut strategies, mut costs, mut pending) = (Vec::new(), Vec::new(), 0);
        for (strategy, ground) in choices {
            let id = catalogue.strategy_id(&self.graph, rule_id, strategy);
            // Saving memory is no reason for a split that no annotation leads to, and a hub or a copy holds nothing.
            let held = if matches!(ground, Ground::Invented | Ground::InventedBeside) { whole } else { id };
            let memory = if role == Role::Hub || rule.is_a_copy() {
                0
            } else {
                cost::of_memory(catalogue.ty(catalogue.result(held)))
            };
            costs.push(catalogue.outcomes[id as usize].inner + memory + ground as Cost);
            let partial = layout(catalogue.ty(catalogue.result(id))).partial.iter().filter(|entry| entry.1 == axis);
            pending = partial.fold(pending, |bits, entry| bits | 1 << entry.0 as u8);
            strategies.push(id);
        }
        let list = |port: usize| strategies.iter().map(|&id| catalogue.outcomes[id as usize].types[port]).collect();
        let ports = (0..rule.ports.len()).map(|port| search.type_lists.insert_full(list(port)).0 as u32).collect();
        Domain { strategies, costs: search.tables.add_vector(costs), ports, pending }
    }
}
