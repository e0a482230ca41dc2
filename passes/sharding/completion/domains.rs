//! The strategies among which each variable chooses in one turn, and what they cost.

use std::hash::{Hash, Hasher};

use indexmap::IndexSet;
use irc_dialects::dist::Axis;
use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Reducer};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::assignment::{Assignment, Turn};
use super::candidates::{Candidates, Motive};
use super::evidence::{Evidence, EvidenceId};
use super::graph::NodeRole;
use super::pbqp::{Matrix, MatrixId, Tables, VectorId};
use super::propagation::Propagation;
use super::style::Style;
use super::variables::Variable;
use crate::sharding::cost::{self, Cost, Weight};
use crate::sharding::ids::{StrategyId, TypeId, ids};
use crate::sharding::route::layout;
use crate::sharding::rules::linear::Operands;
use crate::sharding::strategy::Strategy;

ids! {
    DomainId,
    /// The types of one port under each strategy of a domain.
    TypeListId,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Reducers(u8);

impl Reducers {
    fn only(reducer: Reducer) -> Self {
        Self(1 << reducer as u8)
    }

    fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn list(self) -> Vec<Reducer> {
        Reducer::ALL.iter().copied().filter(|&reducer| self.0 & Self::only(reducer).0 != 0).collect()
    }
}

pub struct Domain {
    pub strategies: Vec<StrategyId>,
    pub costs: VectorId,
    /// The position of the strategy that costs less than every other, if one does.
    pub only_cheapest: Option<usize>,
    pub ports: Vec<TypeListId>,
    /// Those under which the result can be partial along an axis of the turn.
    partial_under: Reducers,
}

/// All that a domain depends on.
#[derive(PartialEq, Eq)]
struct DomainKey {
    /// What the program states, or else the choice so far.
    current: StrategyId,
    is_stated: bool,
    role: NodeRole,
    weight: Weight,
    /// For each axis of the turn.
    evidence: [Option<EvidenceId>; 3],
    /// The operands that can be partial along an axis of the turn, and under which reducers.
    partial_operands: Operands,
    partial_under: Reducers,
    /// The operand of a contraction that is a weight, while axes are held to styles.
    weight_port: Option<usize>,
    /// In a pipeline, the loops over the rows of the batch.
    rows: Option<EvidenceId>,
}

impl Hash for DomainKey {
    /// Every variable's key is hashed in every turn, and these fields tell nearly all keys apart.
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.current, self.role, self.evidence[0], self.weight.kept).hash(state);
    }
}

/// The costs that all turns share, for as long as the prices stay.
#[derive(Default)]
pub struct CostTables {
    pub tables: Tables,
    type_lists: IndexSet<Vec<TypeId>, FxBuildHasher>,
    reshards: FxHashMap<(TypeListId, TypeListId, Weight), MatrixId>,
}

impl Assignment<'_> {
    /// The cost of the route from each type of one list to each of another.
    pub(super) fn reshard_costs(
        &mut self,
        costs: &mut CostTables,
        from: TypeListId,
        to: TypeListId,
        weight: Weight,
    ) -> MatrixId {
        let key = (from, to, weight);
        costs.reshards.get(&key).copied().unwrap_or_else(|| {
            let (from, to) = (&costs.type_lists[from.index()], &costs.type_lists[to.index()]);
            self.prices.prepare_reshards(from, to, &self.catalogue);
            let cell =
                |row: usize, column: usize| self.prices.of_reshard(from[row], to[column], weight, &mut self.catalogue);
            let matrix = costs.tables.add_matrix(Matrix::from_fn(from.len(), to.len(), cell));
            *costs.reshards.entry(key).or_insert(matrix)
        })
    }

    /// The distinct domains, and which of them each variable has.
    pub(super) fn domains(&mut self, costs: &mut CostTables, turn: &Turn) -> (Vec<Domain>, Vec<DomainId>) {
        let (mut domains, mut known) = (Vec::<Domain>::new(), FxHashMap::<DomainKey, DomainId>::default());
        let mut of_variables: Vec<DomainId> = Vec::with_capacity(self.variables.list.len());
        for at in 0..self.variables.list.len() {
            let Variable { node: id, weight } = self.variables.list[at];
            let node = self.graph.node(id);
            let (mut partial_operands, mut partial_under) = (Operands::default(), Reducers::default());
            for (port, input) in node.inputs.iter().enumerate() {
                let variable = input.map(|input| self.variables.of_nodes[input.index()] as usize);
                let Some(domain) = variable.and_then(|variable| of_variables.get(variable)) else { continue };
                let reducers = domains[domain.index()].partial_under;
                if reducers != Reducers::default() {
                    partial_operands = partial_operands.with(Operands::only(port));
                    partial_under = partial_under.with(reducers);
                }
            }
            // What a region yields comes later in the graph, so it is not known yet whether that can be partial.
            if node.role == NodeRole::Carried && self.graph.rule(id).result().ty.element != ElementType::Bool {
                (partial_operands, partial_under) = (Operands::ALL, Reducers::only(Reducer::Sum));
            }
            let stated = self.stated(id);
            let key = DomainKey {
                current: stated.unwrap_or(self.strategy(id)),
                is_stated: stated.is_some(),
                role: node.role,
                weight,
                evidence: std::array::from_fn(|position| {
                    turn.axes.get(position).map(|&at| self.propagations[at].evidence.of(id))
                }),
                partial_operands,
                partial_under,
                weight_port: if self.styles.is_empty() { None } else { self.weight_port(id) },
                rows: self.rows.as_ref().map(|rows| rows.propagation.evidence.of(id)),
            };
            of_variables.push(known.get(&key).copied().unwrap_or_else(|| {
                domains.push(self.domain(costs, &key, turn));
                *known.entry(key).or_insert(DomainId::new(domains.len() - 1))
            }));
        }
        (domains, of_variables)
    }

    /// The ways to add the turn's axis at `position` to a strategy.
    fn with_axis(&self, key: &DomainKey, base: &Strategy, turn: &Turn, position: usize) -> Vec<(Strategy, Motive)> {
        let Propagation { mesh, axis, ref uses, .. } = self.propagations[turn.axes[position]];
        let evidence = key.evidence[position].expect("a turn has at most three axes");
        let Evidence { proposals, whole_operands } = self.propagations[turn.axes[position]].evidence.get(evidence);
        let rule = self.catalogue.rule_of(key.current);
        let candidates = Candidates {
            rule: self.catalogue.rule(rule),
            role: key.role,
            base,
            axis,
            proposed: proposals.iter().map(|each| (&uses[each.axis_use.index()], each.backing)).collect(),
            partial_operands: key.partial_operands,
            partial_under: key.partial_under.list(),
            whole_operands: *whole_operands,
            is_free: self.is_free,
            facts: self.catalogue.facts(),
        };
        let counts = |axis: Axis| self.propagations[..turn.settled].iter().any(|it| it.mesh == mesh && it.axis == axis);
        let mut list = match key.role {
            NodeRole::Pin(pin) => candidates.within(&self.graph.pins[pin.index()], counts),
            _ => candidates.list(),
        };
        if let Some((rows, of_rows)) =
            self.rows.as_ref().zip(key.rows).filter(|_| !matches!(key.role, NodeRole::Pin(_)))
        {
            let has_rows = |(strategy, motive): &(Strategy, Motive)| {
                let follows_a_pin = *motive == Motive::Propagated && !self.is_free;
                follows_a_pin
                    || rows.suffice(
                        &rows.propagation.evidence.get(of_rows).proposals,
                        (candidates.rule, strategy, axis),
                        candidates.facts,
                        &self.prices.typical,
                    )
            };
            if list.iter().any(has_rows) {
                list.retain(has_rows);
            }
        }
        if let Some((port, &Some(wanted))) = key.weight_port.zip(self.styles.get(axis)) {
            let has_style = |(it, _): &(Strategy, Motive)| Style::of(it, candidates.rule, port, axis) == wanted;
            if list.iter().any(has_style) {
                list.retain(has_style);
            }
        }
        list
    }

    fn without(&self, id: StrategyId, axes: impl Iterator<Item = Axis>) -> Strategy {
        let rule = self.catalogue.rule(self.catalogue.rule_of(id));
        axes.fold(self.catalogue.strategy(id).clone(), |so_far, axis| so_far.without(rule, axis))
    }

    /// A domain's strategies, given the node's present one without the axes of the turn.
    fn candidates(&self, key: &DomainKey, base: &Strategy, turn: &Turn) -> Vec<(Strategy, Motive)> {
        let current = self.catalogue.strategy(key.current);
        if key.is_stated {
            let waiting = self.propagations[turn.settled..].iter().filter(|later| later.mesh == current.mesh);
            return vec![(self.without(key.current, waiting.map(|later| later.axis)), Motive::Propagated)];
        }
        let is_joint_pin = turn.axes.len() > 1 && matches!(key.role, NodeRole::Pin(_));
        if is_joint_pin || current.mesh != self.propagations[turn.axes[0]].mesh {
            return vec![(current.clone(), Motive::Replicated)];
        }
        let mut list = self.with_axis(key, base, turn, 0);
        for position in 1..turn.axes.len() {
            let [first, axis] = [0, position].map(|at| self.propagations[turn.axes[at]].axis);
            let loops =
                |strategy: &Strategy| [first, axis].map(|axis| (strategy.factor_on(axis), strategy.uses_axis(axis)));
            // Axes move together in two ways: they do the same, or they trade their loops.
            let is_wanted = |(strategy, _): &(Strategy, Motive)| {
                let ([a, b], [present_a, present_b]) = (loops(strategy), loops(current));
                a == b || [a, b] == [present_b, present_a]
            };
            let grown = list.iter().flat_map(|(so_far, _)| self.with_axis(key, so_far, turn, position));
            list = grown.filter(is_wanted).collect();
        }
        if turn.keeps_current && list.iter().all(|(known, _)| known != current) {
            list.push((current.clone(), Motive::Unprompted));
        }
        list
    }

    fn domain(&mut self, tables: &mut CostTables, key: &DomainKey, turn: &Turn) -> Domain {
        let axes: SmallVec<[Axis; 3]> = turn.axes.iter().map(|&at| self.propagations[at].axis).collect();
        let base = self.without(key.current, axes.iter().copied());
        let candidates = self.candidates(key, &base, turn);
        let catalogue = &mut self.catalogue;
        let rule = catalogue.rule_of(key.current);
        let holds_nothing = matches!(key.role, NodeRole::Fanout | NodeRole::Entry) || catalogue.rule(rule).is_a_copy();
        let base = catalogue.strategy_id(rule, base);
        let (mut strategies, mut costs, mut partial_under) = (Vec::new(), Vec::new(), Reducers::default());
        for (strategy, motive) in candidates {
            let id = catalogue.strategy_id(rule, strategy);
            // Saving memory is no reason for a split that no annotation leads to.
            let is_unprompted = matches!(motive, Motive::Unprompted | Motive::UnpromptedBeside);
            let held = if is_unprompted && !self.is_free { base } else { id };
            let memory = if holds_nothing { 0 } else { cost::of_memory(catalogue.ty(catalogue.result_type(held))) };
            let own = match self.prices.cluster {
                None if held != id => {
                    let [running, holding] = [Weight { kept: 0, ..key.weight }, Weight { runs: 0, ..key.weight }];
                    self.prices.of_strategy(id, running, catalogue) + self.prices.of_strategy(held, holding, catalogue)
                }
                _ => self.prices.of_strategy(id, key.weight, catalogue),
            };
            costs.push(own + memory + motive as Cost);
            for &(reducer, along) in &layout(catalogue.ty(catalogue.result_type(id))).partial {
                if axes.contains(&along) {
                    partial_under = partial_under.with(Reducers::only(reducer));
                }
            }
            strategies.push(id);
        }
        let list_of_port = |port: usize| {
            let types = strategies.iter().map(|&id| catalogue.port_types(id)[port]).collect();
            TypeListId::new(tables.type_lists.insert_full(types).0)
        };
        let ports = (0..catalogue.rule(rule).ports.len()).map(list_of_port).collect();
        Domain {
            strategies,
            only_cheapest: only_least(&costs),
            costs: tables.tables.add_vector(costs),
            ports,
            partial_under,
        }
    }
}

fn only_least(costs: &[Cost]) -> Option<usize> {
    let least = (0..costs.len()).min_by_key(|&at| costs[at])?;
    (!costs[least + 1..].contains(&costs[least])).then_some(least)
}
