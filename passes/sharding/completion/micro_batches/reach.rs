//! How far the batch reaches into a program, and what that leaves each node free to do.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Reducer};

use super::needs_whole_batch;
use crate::sharding::completion::graph::{Edge, Graph, NodeId, NodeRole};
use crate::sharding::completion::propagation::{AxisUse, Backing, Propagation};
use crate::sharding::rules::Effect;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct NodeReach {
    /// Whether the rows of the batch arrive here.
    pub has_rows: bool,
    /// Whether they have met the model on the way. What comes of the batch alone, such as the number of labels that
    /// count, may be computed for all of it at once.
    pub must_split: bool,
    /// Whether such a node depends on this one, which therefore cannot wait for the last micro-batch.
    pub is_awaited: bool,
    /// The reduction over the batch that it may come after.
    pub after: Option<Reducer>,
    pub is_in_region: bool,
}

/// For each node.
pub struct Reach(pub Vec<NodeReach>);

impl Reach {
    pub fn of(graph: &Graph<'_>, function: &Function, propagation: &Propagation, batch: &[NodeId]) -> Result<Self> {
        let proposals = |node: NodeId| propagation.proposals(node);
        let has_rows = |node: NodeId| proposals(node).iter().any(|it| it.backing.includes(Backing::SPLIT_OPERAND));
        // An edge to a parameter only says that a result is returned in its layout.
        let edges: Vec<Edge> = graph.edges().filter(|edge| !is_parameter(graph, edge.user)).collect();
        let is_model = |node: NodeId| {
            is_parameter(graph, node) && !batch.contains(&node) && graph.rule(node).result().ty.rank() > 0
        };
        let meets_model = spread(graph.ids().map(|node| is_model(node).then_some(())), onwards(&edges));
        let must_split = |node: NodeId| has_rows(node) && meets_model[node.index()].is_some();
        let is_awaited = spread(graph.ids().map(|node| must_split(node).then_some(())), backwards(&edges));
        let reduction = |node: NodeId| {
            proposals(node).iter().find_map(|proposal| match propagation.uses[proposal.axis_use.index()] {
                AxisUse::Splits(factor, _) => match graph.rule(node).factors[factor].effect {
                    Effect::Term(reducer) if must_split(node) || is_awaited[node.index()].is_none() => Some(reducer),
                    _ => None,
                },
                AxisUse::Partial(_) => None,
            })
        };
        let after = spread(graph.ids().map(reduction), onwards(&edges));

        let gives_rows = |node: NodeId| has_rows(node) && !reduces_rows(graph, propagation, node);
        if let Some(edge) = edges.iter().find(|edge| gives_rows(edge.producer) && !has_rows(edge.user)) {
            return Err(needs_whole_batch(function, reader(graph, function, *edge)));
        }
        let in_region = in_regions(function);
        let of_node = |node: NodeId| NodeReach {
            has_rows: has_rows(node),
            must_split: must_split(node),
            is_awaited: is_awaited[node.index()].is_some(),
            after: after[node.index()],
            is_in_region: in_region[graph.node(node).value.index()],
        };
        Ok(Self(graph.ids().map(of_node).collect()))
    }
}

/// Whether the node is a parameter itself, and not its fanout or the way in which it is returned.
pub fn is_parameter(graph: &Graph<'_>, node: NodeId) -> bool {
    graph.is_param(node) && graph.holder(graph.node(node).value) == Some(node)
}

/// Whether no dim of the node's result has the rows.
fn reduces_rows(graph: &Graph<'_>, propagation: &Propagation, node: NodeId) -> bool {
    let with_rows = propagation.proposals(node).iter().filter(|it| it.backing.includes(Backing::SPLIT_OPERAND));
    with_rows.map(|proposal| &propagation.uses[proposal.axis_use.index()]).all(|axis_use| {
        matches!(axis_use, AxisUse::Splits(factor, _) if matches!(graph.rule(node).factors[*factor].effect, Effect::Term(_)))
    })
}

/// The value of the operation at an edge's end. An operation without a description has a node only for what it reads.
fn reader(graph: &Graph<'_>, function: &Function, edge: Edge) -> irc_dialects::ir::Value {
    let (node, mut opaque) = (graph.node(edge.user), None);
    if node.role == NodeRole::Replicated && graph.node(edge.producer).value == node.value {
        let reads_it = |op: &Op| !op.def.is_primitive() && !op.def.is_composite() && op.operands.contains(&node.value);
        function.walk(|op| opaque = opaque.or(reads_it(op).then(|| op.result())));
    }
    opaque.unwrap_or(node.value)
}

fn onwards(edges: &[Edge]) -> Vec<(NodeId, NodeId)> {
    edges.iter().map(|edge| (edge.producer, edge.user)).collect()
}

fn backwards(edges: &[Edge]) -> Vec<(NodeId, NodeId)> {
    edges.iter().rev().map(|edge| (edge.user, edge.producer)).collect()
}

/// Hands each node's mark to those that steps lead to. Only loops make that take more than one sweep.
fn spread<T: Copy>(marks: impl Iterator<Item = Option<T>>, steps: Vec<(NodeId, NodeId)>) -> Vec<Option<T>> {
    let (mut marks, mut has_changed): (Vec<Option<T>>, bool) = (marks.collect(), true);
    while std::mem::take(&mut has_changed) {
        for (from, to) in &steps {
            if marks[from.index()].is_some() && marks[to.index()].is_none() {
                (marks[to.index()], has_changed) = (marks[from.index()], true);
            }
        }
    }
    marks
}

/// For each value, whether a branch or a loop defines it inside.
fn in_regions(function: &Function) -> Vec<bool> {
    let mut inside = vec![true; function.values().len()];
    let outer =
        function.params().iter().map(|param| &param.value).chain(function.ops.iter().flat_map(|op| &op.results));
    outer.for_each(|value| inside[value.index()] = false);
    inside
}
