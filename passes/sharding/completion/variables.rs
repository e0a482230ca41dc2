//! The variables of the problem that completion solves, and how much each matters.
//!
//! As a rule each node is a variable. In a large graph the search lets nodes share one where their surroundings are
//! equal, so a model's layers cost it no more than a few of them do.

use std::hash::{BuildHasher, Hash};

use indexmap::IndexMap;
use irc_dialects::dist::Schedule;
use irc_dialects::internal::*;
use irc_dialects::ir::Function;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::graph::{Edge, Graph, NodeId, NodeRole};
use crate::sharding::cost::Weight;

/// How far the surroundings of two nodes must be equal for them to share their choice.
const SURROUNDINGS: usize = 12;

pub struct Variable {
    /// The first of its nodes.
    pub node: NodeId,
    pub weight: Weight,
}

/// The edges from the nodes of one variable to a port of another's.
pub struct Coupling {
    pub producer: u32,
    pub user: u32,
    pub port: u32,
    pub weight: Weight,
}

pub struct Variables {
    pub list: Vec<Variable>,
    pub couplings: Vec<Coupling>,
    /// For each node.
    pub of_nodes: Vec<u32>,
}

/// What is known of each node beyond how often it runs. Without it, memory is free and nothing overlaps.
pub struct Lives {
    /// In units of [`Weight::KEPT`].
    kept: Vec<u32>,
    /// What a buffer counts for that is soon freed.
    fleeting: u32,
    is_param: Vec<bool>,
    after_contraction: Vec<bool>,
    before_contraction: Vec<bool>,
}

impl Lives {
    pub fn new(graph: &Graph<'_>, function: &Function) -> Self {
        let mut after_contraction: Vec<bool> = graph.ids().map(|id| graph.rule(id).is_contraction()).collect();
        let (mut before_contraction, count) = (after_contraction.clone(), graph.nodes.len());
        let contractions = after_contraction.iter().filter(|&&contracts| contracts).count();
        let fleeting = (2 * Weight::KEPT as usize / contractions.max(2)).max(1) as u32;
        let onwards: Vec<Edge> = graph.edges().filter(|edge| edge.producer < edge.user).collect();
        for edge in &onwards {
            after_contraction[edge.user.index()] |= after_contraction[edge.producer.index()];
        }
        for edge in onwards.iter().rev() {
            before_contraction[edge.producer.index()] |= before_contraction[edge.user.index()];
        }
        let mut lives = Self {
            kept: vec![fleeting; count],
            fleeting,
            is_param: vec![false; count],
            after_contraction,
            before_contraction,
        };
        // The peak is taken to lie where the first result is ready, which in training is between the two passes.
        let peak = function.outputs().first().and_then(|first| graph.holder(first.value)).map_or(count, NodeId::index);
        // The first stage of a pipeline keeps about one micro-batch for each stage.
        let in_flight = function
            .pipeline()
            .as_ref()
            .filter(|pipeline| pipeline.schedule != Schedule::GPipe)
            .map_or(1.0, |it| (it.depth(function.meshes()[0]) as f64 / it.micro_batches as f64).min(1.0));
        for edge in onwards.iter().filter(|edge| edge.producer.index() <= peak && edge.user.index() > peak) {
            let share = if lives.after_contraction[edge.producer.index()] { in_flight } else { 1.0 };
            lives.kept[edge.producer.index()] = (f64::from(Weight::KEPT) * share).ceil() as u32;
        }
        if function.pipeline().is_some() {
            // A weight's gradient is accumulated as it comes out of its product, in `f32`, throughout the step.
            let mut is_read_on = vec![false; count];
            onwards
                .iter()
                .for_each(|edge| is_read_on[edge.producer.index()] |= lives.before_contraction[edge.user.index()]);
            for id in graph
                .ids()
                .filter(|&id| id.index() > peak && graph.rule(id).is_contraction() && !is_read_on[id.index()])
            {
                lives.kept[id.index()] = Weight::KEPT * 4 / graph.rule(id).result().ty.element.bytes().min(4) as u32;
            }
        }
        graph.exits.iter().for_each(|exit| lives.kept[exit.index()] = Weight::KEPT);
        for holder in function.params().iter().filter_map(|param| graph.holder(param.value)) {
            (lives.kept[holder.index()], lives.is_param[holder.index()]) = (Weight::KEPT, true);
        }
        for (_, position) in function.returned_gradients() {
            let gradient = graph.exits[position].index();
            lives.kept[gradient] += if lives.is_param[gradient] { Weight::KEPT / 2 } else { 0 };
        }
        lives
    }

    /// A parameter's fanout has a buffer of its own only if data move to it, so its edge counts for it.
    fn is_copy_of_param(&self, graph: &Graph<'_>, id: NodeId) -> bool {
        graph.node(id).role == NodeRole::Fanout && self.is_param[id.index() - 1]
    }
}

fn of_node(graph: &Graph<'_>, id: NodeId, lives: Option<&Lives>) -> Weight {
    let kept = lives.filter(|lives| !lives.is_copy_of_param(graph, id)).map_or(0, |lives| lives.kept[id.index()]);
    Weight { runs: graph.node(id).runs, kept, can_hide: false }
}

/// What enters a loop from outside moves before it, but what it carries moves in each turn.
pub fn of_edge(graph: &Graph<'_>, Edge { producer, user, .. }: Edge, lives: Option<&Lives>) -> Weight {
    let runs = graph.node(if graph.node(user).role == NodeRole::Entry { user } else { producer }).runs;
    let Some(lives) = lives else { return Weight { runs, kept: 0, can_hide: false } };
    let kept = if lives.is_copy_of_param(graph, user) { lives.kept[user.index()] } else { lives.fleeting };
    let is_awaited = lives.before_contraction[user.index()] && !lives.is_param[user.index()];
    Weight { runs, kept, can_hide: runs == 1 && !(lives.after_contraction[producer.index()] && is_awaited) }
}

fn add(sum: &mut Weight, more: Weight) {
    (sum.runs, sum.kept) = (sum.runs.saturating_add(more.runs), sum.kept.saturating_add(more.kept));
}

impl Variables {
    pub fn one_for_each_node(graph: &Graph<'_>, lives: Option<&Lives>) -> Self {
        let coupling = |edge: Edge| Coupling {
            producer: edge.producer.index() as u32,
            user: edge.user.index() as u32,
            port: edge.port as u32,
            weight: of_edge(graph, edge, lives),
        };
        let mut couplings = Vec::with_capacity(graph.nodes.iter().map(|node| node.inputs.len()).sum());
        graph.edges().for_each(|edge| couplings.push(coupling(edge)));
        Self {
            list: graph.ids().map(|node| Variable { node, weight: of_node(graph, node, lives) }).collect(),
            couplings,
            of_nodes: (0..graph.nodes.len() as u32).collect(),
        }
    }

    /// Nodes share a variable only if `label` gives the same for them.
    pub fn shared<T: Hash + Eq>(graph: &Graph<'_>, lives: &Lives, label: impl Fn(NodeId) -> T) -> Self {
        let (mut list, mut numbers) = (Vec::<Variable>::new(), FxHashMap::default());
        let mut of_nodes = Vec::with_capacity(graph.nodes.len());
        for (id, colour) in graph.ids().zip(colours(graph)) {
            let (node, weight) = (graph.node(id), of_node(graph, id, Some(lives)));
            let key = (colour, node.rule, node.role, graph.meshes[id.index()], label(id));
            let number = *numbers.entry(key).or_insert(list.len());
            match list.get_mut(number) {
                Some(variable) => add(&mut variable.weight, weight),
                None => list.push(Variable { node: id, weight }),
            }
            of_nodes.push(number as u32);
        }
        let mut couplings: IndexMap<_, Weight, FxBuildHasher> = IndexMap::default();
        for edge in graph.edges() {
            let weight = of_edge(graph, edge, Some(lives));
            let key = (of_nodes[edge.producer.index()], of_nodes[edge.user.index()], edge.port as u32, weight.can_hide);
            couplings.entry(key).and_modify(|sum| add(sum, weight)).or_insert(weight);
        }
        let couplings =
            couplings.into_iter().map(|((producer, user, port, _), weight)| Coupling { producer, user, port, weight });
        Self { list, couplings: couplings.collect(), of_nodes }
    }
}

/// A hash of each node's surroundings, by Weisfeiler and Leman's colour refinement.
fn colours(graph: &Graph<'_>) -> Vec<u64> {
    // Equal products in a row are best split by columns and by rows in turn, so odd and even ones differ.
    let (mut last_product, mut is_odd) = (None, false);
    let mut first_colour = |id: NodeId| {
        let node = graph.node(id);
        let is_product = graph.rule(id).is_contraction();
        if is_product {
            is_odd = last_product.replace(node.rule) == Some(node.rule) && !is_odd;
        }
        FxBuildHasher.hash_one((node.rule, node.role, node.runs, is_product && is_odd))
    };
    let mut colours: Vec<u64> = graph.ids().map(&mut first_colour).collect();
    // The hash of a word is close to linear in it, and sums of such hashes would collide.
    let mixed = |colour: u64, port: usize, upwards: bool| {
        FxBuildHasher.hash_one(FxBuildHasher.hash_one((colour, port, upwards)).swap_bytes())
    };
    for _ in 0..SURROUNDINGS {
        let mut next: Vec<u64> = colours.iter().map(|&colour| mixed(colour, usize::MAX, true)).collect();
        for Edge { producer, user, port } in graph.edges() {
            let (producer, user) = (producer.index(), user.index());
            next[user] = next[user].wrapping_add(mixed(colours[producer], port, false));
            next[producer] = next[producer].wrapping_add(mixed(colours[user], port, true));
        }
        colours = next;
    }
    colours
}
