//! Finds the cheapest strategies in turns. A turn plans one mesh axis, or a few together, with the others held still.

use indexmap::IndexSet;
use irc_dialects::Result;
use irc_dialects::dist::{Axes, Axis, Mesh};
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Type};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use super::beside::{beside, is_large};
use super::domains::{CostTables, Domain};
use super::graph::{Edge, Graph, NodeId};
use super::micro_batches::Rows;
use super::pbqp::Problem;
use super::propagation::{Propagation, Users};
use super::style::Style;
use super::variables::{Coupling, Lives, Variables};
use crate::Context;
use crate::sharding::catalogue::Catalogue;
use crate::sharding::cost::{self, Cost, Prices};
use crate::sharding::ids::{StrategyId, TypeId};
use crate::sharding::route::layout;
use crate::sharding::strategy::{Strategy, axes_of};

/// How often an axis is planned at most: again only while it shares a collective's fate with another that changed.
const ROUNDS: usize = 3;
/// From so many nodes on, equal layers share their choices where plans are priced in seconds.
const LAYERED_GRAPH: usize = 3000;

/// A strategy for every node of a program's graph.
pub struct Assignment<'a> {
    pub graph: Graph<'a>,
    /// One for each axis that is planned, in the order of their turns.
    pub propagations: Vec<Propagation>,
    pub catalogue: Catalogue<'a>,
    pub prices: Prices,
    pub(super) variables: Variables,
    /// In a pipeline.
    pub(super) rows: Option<Rows>,
    /// Whether every axis is planned and every split allowed, and not only those that pins lead to.
    pub(super) is_free: bool,
    /// For each axis, the style that it is held to. Empty if none is.
    pub styles: Vec<Option<Style>>,
    /// For each node.
    pub chosen: Vec<StrategyId>,
    /// The nodes that have no choice, since the program states theirs.
    stated: FxHashMap<NodeId, StrategyId>,
}

pub struct Turn {
    /// The positions among the propagations of the axes that are planned.
    pub axes: SmallVec<[usize; 3]>,
    /// How many axes have had a turn, these included. The others do not count yet.
    pub settled: usize,
    /// Whether each node may stay as it is, so that the turn cannot make the plan worse.
    pub keeps_current: bool,
}

impl<'a> Assignment<'a> {
    /// Every rank does all of the work, but where the program states a strategy.
    pub fn new(function: &'a Function, context: &mut Context, is_free: bool) -> Result<Self> {
        let (mut catalogue, typical) = (Catalogue::new(function), context.typical(function));
        let graph = Graph::read(&mut catalogue, &typical)?;
        let stated = super::record::stated_strategies(&graph, &mut catalogue, &mut context.warnings);
        let trains = !function.returned_gradients().is_empty() || !function.replaced_arguments().is_empty();
        let has_cluster = context.cluster.is_some();
        let variables = || {
            let lives = (has_cluster || trains || function.pipeline().is_some()).then(|| Lives::new(&graph, function));
            match &lives {
                Some(lives) if has_cluster && graph.nodes.len() >= LAYERED_GRAPH => {
                    Variables::shared(&graph, lives, |id| stated.get(&id).copied())
                }
                _ => Variables::one_for_each_node(&graph, lives.as_ref()),
            }
        };
        let (propagations, variables) = propagations_beside(&graph, function, is_free, variables);
        let mut prices = Prices::new(context.cluster_of(function), typical);
        prices.micro_batches = micro_batches(function).filter(|_| !is_free);
        let rows = function.pipeline().as_ref().and_then(|pipeline| Rows::of(&graph, function, pipeline));
        let (styles, chosen) = (Vec::new(), Vec::new());
        let mut assignment =
            Self { graph, propagations, catalogue, prices, variables, rows, is_free, styles, chosen, stated };
        assignment.replicate();
        Ok(assignment)
    }

    /// Forgets all choices.
    pub fn replicate(&mut self) {
        let catalogue = &mut self.catalogue;
        let mut latest_of_rule: Vec<Option<(Mesh, StrategyId)>> = vec![None; catalogue.rules().len()];
        self.chosen.clear();
        for (node, &mesh) in self.graph.nodes.iter().zip(&self.graph.meshes) {
            let latest = &mut latest_of_rule[node.rule.index()];
            let id = match *latest {
                Some((same, id)) if same == mesh => id,
                _ => catalogue.strategy_id(node.rule, Strategy::replicated(catalogue.rule(node.rule), mesh)),
            };
            *latest = Some((mesh, id));
            self.chosen.push(id);
        }
        self.stated.iter().for_each(|(node, &strategy)| self.chosen[node.index()] = strategy);
    }

    /// Gives each axis its first turn, and then more for as long as that helps.
    pub fn plan_each_axis(&mut self, costs: &mut CostTables) {
        for at in 0..self.propagations.len() {
            self.take(costs, &Turn { axes: smallvec![at], settled: at + 1, keeps_current: false });
        }
        self.revisit_each_axis(costs, 1);
    }

    /// Plans the axes again in turn, until a whole round changes nothing. The last `fresh` have just had their turns.
    pub fn revisit_each_axis(&mut self, costs: &mut CostTables, fresh: usize) {
        let (count, keeps_current) = (self.propagations.len(), self.prices.cluster.is_some());
        let mut unchanged = fresh;
        for at in (0..count).cycle().take((ROUNDS - fresh) * count) {
            if unchanged >= count {
                return;
            }
            let Propagation { mesh, axis, .. } = self.propagations[at];
            let turn = Turn { axes: smallvec![at], settled: count, keeps_current };
            let changed = (keeps_current || self.communicates_along(mesh, axis)) && self.take(costs, &turn);
            unchanged = if changed { 1 } else { unchanged + 1 };
        }
    }

    /// Plans each pair of axes together, and then all of a mesh's. That finds what no axis would begin by itself.
    pub fn plan_axes_together(&mut self, costs: &mut CostTables) {
        let count = self.propagations.len();
        let pairs = (0..count).flat_map(|first| (first + 1..count).map(move |second| smallvec![first, second]));
        let mut sets: Vec<SmallVec<[usize; 3]>> = pairs.chain((count == 3).then(|| (0..count).collect())).collect();
        sets.retain(|set| set.iter().all(|&at| self.propagations[at].mesh == self.propagations[set[0]].mesh));
        for _ in 0..ROUNDS {
            let before = cost::bytes_moved(self.total_cost());
            for axes in &sets {
                self.take(costs, &Turn { axes: axes.clone(), settled: count, keeps_current: true });
            }
            if cost::bytes_moved(self.total_cost()) == before {
                return;
            }
            self.revisit_each_axis(costs, 0);
        }
    }

    /// What the choices cost at the present prices.
    pub fn total_cost(&mut self) -> Cost {
        let (Self { variables, prices, catalogue, chosen, .. }, mut total) = (self, 0);
        let strategy = |variable: u32| chosen[variables.list[variable as usize].node.index()];
        for variable in &variables.list {
            total += prices.of_strategy(chosen[variable.node.index()], variable.weight, catalogue);
        }
        for coupling in &variables.couplings {
            let given = catalogue.result_type(strategy(coupling.producer));
            let wanted = catalogue.port_types(strategy(coupling.user))[coupling.port as usize];
            total += prices.of_reshard(given, wanted, coupling.weight, catalogue);
        }
        total
    }

    pub fn strategy(&self, node: NodeId) -> StrategyId {
        self.chosen[node.index()]
    }

    pub fn stated(&self, node: NodeId) -> Option<StrategyId> {
        self.stated.get(&node).copied()
    }

    pub fn result(&self, node: NodeId) -> TypeId {
        self.catalogue.result_type(self.strategy(node))
    }

    /// The type in which an edge's user reads it.
    pub fn wanted(&self, edge: Edge) -> TypeId {
        self.catalogue.port_types(self.strategy(edge.user))[edge.port]
    }

    /// The edges whose ends differ in layout.
    pub fn reshards(&self) -> impl Iterator<Item = Edge> {
        self.graph.edges().filter(|&edge| self.result(edge.producer) != self.wanted(edge))
    }

    /// Whether some collective has to do with an axis. If none has, nothing is gained by planning it again.
    fn communicates_along(&mut self, mesh: Mesh, axis: Axis) -> bool {
        let reshards: IndexSet<_, FxBuildHasher> =
            self.reshards().map(|edge| (self.result(edge.producer), self.wanted(edge))).collect();
        let catalogue = &mut self.catalogue;
        let along_axis = |ty: &Type| {
            let only = layout(ty).split_only_by(|other| other == axis);
            (only.mesh == mesh).then(|| (only.partial_axes().contains(&axis), only.dims))
        };
        let moves = reshards.into_iter().any(|(from, to)| {
            along_axis(catalogue.ty(from)) != along_axis(catalogue.ty(to))
                && cost::communicates(catalogue.route(from, to).cost)
        });
        let inside =
            |&id: &StrategyId| catalogue.inner_cost(id) > 0 && catalogue.strategy(id).factor_on(axis).is_some();
        moves || self.chosen.iter().any(inside)
    }

    /// Each variable's one cheapest label, if those need no reshard, as along the batch of a forward pass.
    fn unopposed<'d>(&self, domain: impl Fn(u32) -> &'d Domain) -> Option<Vec<usize>> {
        let mut labels = Vec::with_capacity(self.variables.list.len());
        for variable in 0..self.variables.list.len() as u32 {
            labels.push(domain(variable).only_cheapest?);
        }
        let strategy = |variable: u32| domain(variable).strategies[labels[variable as usize]];
        let agrees = |&Coupling { producer, user, port, .. }: &Coupling| {
            self.catalogue.result_type(strategy(producer)) == self.catalogue.port_types(strategy(user))[port as usize]
        };
        self.variables.couplings.iter().all(agrees).then_some(labels)
    }

    /// The label of each variable in the cheapest whole.
    fn solved<'d>(&mut self, costs: &mut CostTables, domain: impl Fn(u32) -> &'d Domain) -> Vec<usize> {
        let mut matrices = Vec::with_capacity(self.variables.couplings.len());
        for at in 0..self.variables.couplings.len() {
            let coupling = &self.variables.couplings[at];
            let given = *domain(coupling.producer).ports.last().expect("a rule has a result");
            let wanted = domain(coupling.user).ports[coupling.port as usize];
            matrices.push(self.reshard_costs(costs, given, wanted, coupling.weight));
        }
        let own = (0..self.variables.list.len() as u32).map(|variable| domain(variable).costs).collect();
        let mut problem = Problem::new(&mut costs.tables, own);
        for (coupling, matrix) in self.variables.couplings.iter().zip(matrices) {
            problem.connect(coupling.producer, coupling.user, matrix);
        }
        problem.solve()
    }

    /// Says whether anything changed.
    fn take(&mut self, costs: &mut CostTables, turn: &Turn) -> bool {
        let (domains, of_variables) = self.domains(costs, turn);
        let domain = |variable: u32| &domains[of_variables[variable as usize].index()];
        let labels = self.unopposed(domain).unwrap_or_else(|| self.solved(costs, domain));
        let chosen =
            self.variables.of_nodes.iter().map(|&variable| domain(variable).strategies[labels[variable as usize]]);
        let chosen: Vec<StrategyId> = chosen.collect();
        if chosen == self.chosen {
            return false;
        }
        // Message passing is not exact, so its answer may be worse than the plan that there is.
        let before = turn.keeps_current.then(|| self.total_cost());
        let earlier = std::mem::replace(&mut self.chosen, chosen);
        let Some(before) = before else { return true };
        let [before, after] = [before, self.total_cost()].map(cost::bytes_moved);
        if after > before {
            self.chosen = earlier;
        }
        after < before
    }
}

/// How many a pipeline has, and the axes by which pins split the rows of its batch.
fn micro_batches(function: &Function) -> Option<(u32, Axes)> {
    let pipeline = function.pipeline().as_ref()?;
    let batch =
        function.arguments().map(|param| function.value(param.value)).filter(|it| pipeline.batch.contains(&it.name));
    let pins = batch.filter_map(|argument| argument.ty.dist().as_ref());
    Some((pipeline.micro_batches as u32, pins.flat_map(|pin| axes_of(pin.dims[0].parts())).collect()))
}

/// Follows the pins of each axis that is planned. This thread is done first as a rule, and then makes the variables.
fn propagations_beside(
    graph: &Graph<'_>,
    function: &Function,
    is_free: bool,
    variables: impl FnOnce() -> Variables,
) -> (Vec<Propagation>, Variables) {
    let users = Users::new(graph);
    let axes = function.meshes().iter().flat_map(|&mesh| (0..mesh.axes().len()).map(move |axis| (mesh, axis)));
    let holds_stages = |mesh, axis| function.pipeline().as_ref().is_some_and(|it| it.axis_in(mesh) == Some(axis));
    let is_planned = |&(mesh, axis): &(Mesh, Axis)| {
        (is_free && mesh.size(axis) > 1 && !holds_stages(mesh, axis))
            || graph.pins.iter().any(|pin| pin.mesh == mesh && pin.uses(axis))
    };
    let axes: Vec<(Mesh, Axis)> = axes.filter(is_planned).collect();
    let follow = |&axis: &(Mesh, Axis)| Propagation::new(graph, &users, function.facts(), axis, is_free);
    let Some((last, others)) = axes.split_last().filter(|_| is_large(graph)) else {
        return (axes.iter().map(follow).collect(), variables());
    };
    let ((last, variables), mut all) =
        beside(|| (follow(last), variables()), || others.par_iter().map(follow).collect::<Vec<_>>());
    all.push(last);
    (all, variables)
}
