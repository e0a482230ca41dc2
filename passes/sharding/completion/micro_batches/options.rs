//! What each node can do with the axis in time, and the choice among that.

use std::rc::Rc;

use irc_dialects::Result;
use irc_dialects::dist::{Axis, Layout, Part, Parts, aligned, canonical};
use irc_dialects::ir::Type;
use irc_dialects::shape::Facts;
use rustc_hash::FxHashMap;

use super::needs_whole_batch;
use super::reach::{NodeReach, Reach, is_parameter};
use crate::sharding::completion::assignment::Assignment;
use crate::sharding::completion::graph::{Edge, NodeId, NodeRole};
use crate::sharding::completion::pbqp::{Matrix, Problem, Tables, VectorId};
use crate::sharding::completion::propagation::{AxisUse, Propagation, Proposals};
use crate::sharding::cost::Cost;
use crate::sharding::ids::{StrategyId, TypeId};
use crate::sharding::route::layout;
use crate::sharding::rules::{Effect, Rule};
use crate::sharding::strategy::{Carry, Strategy, axes_of};

/// Terms are added up as soon as they can be, and all that can be split is.
const ADDING_UP: Cost = 1;
const STAYING_WHOLE: Cost = 4;
const STAYING_PARTIAL: Cost = 16;
const IMPOSSIBLE: Cost = 1 << 60;

struct Domain {
    number: usize,
    strategies: Vec<StrategyId>,
    costs: VectorId,
}

pub struct Options<'f, 'a> {
    found: &'f mut Assignment<'a>,
    propagation: &'f Propagation,
    reach: &'f Reach,
    time: Axis,
    tables: Tables,
    /// By a node's strategy so far, and by all else that its options depend on.
    domains: FxHashMap<(StrategyId, Proposals, NodeReach, bool), Rc<Domain>>,
}

impl<'f, 'a> Options<'f, 'a> {
    pub fn new(found: &'f mut Assignment<'a>, propagation: &'f Propagation, reach: &'f Reach) -> Self {
        let (tables, domains) = Default::default();
        Self { found, propagation, reach, time: propagation.axis, tables, domains }
    }

    pub fn choose(mut self) -> Result<()> {
        let domains = self.found.graph.ids().map(|node| self.domain(node)).collect::<Result<Vec<_>>>()?;
        let graph = &self.found.graph;
        let edges: Vec<Edge> = graph.edges().filter(|edge| !is_parameter(graph, edge.user)).collect();
        let (mut known, mut matrices) = (FxHashMap::default(), Vec::new());
        for &edge in &edges {
            let (given, wanted) = (&domains[edge.producer.index()], &domains[edge.user.index()]);
            matrices.push(*known.entry((given.number, wanted.number, edge.port)).or_insert_with(|| {
                let matrix = Matrix::from_fn(given.strategies.len(), wanted.strategies.len(), |from, to| {
                    let catalogue = &self.found.catalogue;
                    let to = catalogue.port_types(wanted.strategies[to])[edge.port];
                    self.of_edge(edge, catalogue.result_type(given.strategies[from]), to)
                });
                self.tables.add_matrix(matrix)
            }));
        }
        let mut problem = Problem::new(&mut self.tables, domains.iter().map(|domain| domain.costs).collect());
        for (edge, matrix) in edges.iter().zip(matrices) {
            problem.connect(edge.producer.index() as u32, edge.user.index() as u32, matrix);
        }
        self.found.chosen =
            domains.iter().zip(problem.solve()).map(|(domain, label)| domain.strategies[label]).collect();
        let found = &*self.found;
        match edges.iter().find(|&&it| self.of_edge(it, found.result(it.producer), found.wanted(it)) == IMPOSSIBLE) {
            Some(edge) => Err(needs_whole_batch(found.catalogue.function, found.graph.node(edge.user).value)),
            None => Ok(()),
        }
    }

    fn domain(&mut self, node: NodeId) -> Result<Rc<Domain>> {
        let (graph, reach) = (&self.found.graph, self.reach.0[node.index()]);
        let is_fixed = is_parameter(graph, node) || graph.node(node).role == NodeRole::Replicated;
        let key = (self.found.strategy(node), self.propagation.proposals(node).clone(), reach, is_fixed);
        if let Some(known) = self.domains.get(&key) {
            return Ok(known.clone());
        }
        let (base, rule) = (self.found.catalogue.strategy(key.0), graph.node(node).rule);
        let options = if is_fixed { vec![(base.clone(), 0)] } else { self.list(graph.rule(node), base, &key.1, reach) };
        if options.is_empty() {
            return Err(needs_whole_batch(self.found.catalogue.function, graph.node(node).value));
        }
        let costs = self.tables.add_vector(options.iter().map(|option| option.1).collect());
        let strategies = options.into_iter().map(|option| self.found.catalogue.strategy_id(rule, option.0)).collect();
        let domain = Rc::new(Domain { number: self.domains.len(), strategies, costs });
        Ok(self.domains.entry(key).or_insert(domain).clone())
    }

    fn list(&self, rule: &Rule, base: &Strategy, proposals: &Proposals, reach: NodeReach) -> Vec<(Strategy, Cost)> {
        let (mut options, mut whole) = (Vec::new(), base.clone());
        for proposal in proposals {
            let AxisUse::Splits(factor, parts) = &self.propagation.uses[proposal.axis_use.index()] else { continue };
            let mut split = base.clone();
            split.factors[*factor] = self.cut_first(rule, base, *factor, parts);
            let may_split = match rule.factors[*factor].effect {
                Effect::Block => true,
                Effect::Term(_) => reach.must_split || !reach.is_awaited,
                _ => false,
            };
            if may_split && split.is_valid(rule) && !self.exchanges_in_time(rule, &split) {
                options.push((split, 0));
            }
            if reach.has_rows {
                // The rows come whole, and a block of them would be of no use to a micro-batch.
                whole.factors[*factor] = Parts::new();
            }
        }
        if reach.must_split {
            return options;
        }
        options.push((whole, STAYING_WHOLE));
        if let Some(reducer) = reach.after {
            let carried =
                rule.carriers(reducer).into_iter().map(|operands| Carry { reducer, axis: self.time, operands });
            let partial = carried.map(|carry| base.carrying(carry)).filter(|strategy| strategy.is_valid(rule));
            options.extend(partial.map(|strategy| (strategy, STAYING_PARTIAL)));
        }
        options
    }

    /// A factor that is cut into micro-batches as is proposed, and then by the axes that cut it already. So a
    /// micro-batch has the same rows whatever the other axes do.
    fn cut_first(&self, rule: &Rule, base: &Strategy, factor: usize, proposed: &[Part]) -> Parts {
        let (held, facts) = (&base.factors[factor], self.found.catalogue.facts());
        let parts: Parts = match aligned(held, proposed, rule.factors[factor].size, base.mesh, facts) {
            Some(pairs) => {
                let both = |(held, new): (Part, Part)| Part { axes: [new.axes, held.axes].concat().into(), ..held };
                pairs.into_iter().map(both).collect()
            }
            None => {
                let mut parts = Parts::from(proposed);
                parts.iter_mut().filter(|part| !part.axes.is_empty()).for_each(|part| part.axes.extend(axes_of(held)));
                parts
            }
        };
        canonical(base.mesh, parts)
    }

    fn exchanges_in_time(&self, rule: &Rule, strategy: &Strategy) -> bool {
        let exchanges = strategy.exchanges(rule, &strategy.working_types(rule, &strategy.types(rule)));
        exchanges.iter().any(|(_, transfer)| transfer.axes().contains(&self.time))
    }

    fn of_edge(&self, edge: Edge, from: TypeId, to: TypeId) -> Cost {
        let (catalogue, time) = (&self.found.catalogue, self.time);
        let (producer, user) = (self.reach.0[edge.producer.index()], self.reach.0[edge.user.index()]);
        let (ty, from, to) = (catalogue.ty(from), layout(catalogue.ty(from)), layout(catalogue.ty(to)));
        if from.split_axes().contains(&time) {
            return if have_the_same_rows(ty, to, time, catalogue.facts()) { 0 } else { IMPOSSIBLE };
        }
        match (from.reducer_along(time), to.reducer_along(time)) {
            (held, wanted) if held == wanted => 0,
            (Some(_), None) if !producer.is_in_region && !user.is_in_region => ADDING_UP,
            (None, Some(_)) if producer.after.is_none() => ADDING_UP,
            _ => IMPOSSIBLE,
        }
    }
}

/// Whether each micro-batch has the same elements of a value in its own layout and in another.
fn have_the_same_rows(ty: &Type, other: &Layout, time: Axis, facts: &Facts) -> bool {
    let [own, other] = [layout(ty), other].map(|layout| layout.split_only_by(|axis| axis == time));
    own.dims.iter().zip(&other.dims).zip(&ty.shape).all(|((a, b), &size)| {
        let pairs = || aligned(a.parts(), b.parts(), size, own.mesh, facts);
        a == b || pairs().is_some_and(|pairs| pairs.iter().all(|(a, b)| a.axes == b.axes))
    })
}
