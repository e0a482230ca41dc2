//! What each node knows of one axis. Few nodes differ in that, so a turn compares numbers.

use indexmap::IndexSet;
use irc_dialects::dist::{Axis, Mesh};
use rustc_hash::FxBuildHasher;

use super::graph::{Graph, NodeId};
use super::propagation::Proposals;
use crate::sharding::ids::ids;
use crate::sharding::rules::linear::Operands;

ids! { EvidenceId }

#[derive(PartialEq, Eq, Hash)]
pub struct Evidence {
    pub proposals: Proposals,
    /// Of a contraction, the operands that are pinned whole along the axis.
    pub whole_operands: Operands,
}

pub struct EvidenceTable {
    distinct: IndexSet<Evidence, FxBuildHasher>,
    of_nodes: Vec<EvidenceId>,
}

impl EvidenceTable {
    /// `proposals` are those of each node.
    pub fn new(graph: &Graph<'_>, mesh: Mesh, axis: Axis, proposals: Vec<Proposals>) -> Self {
        let mut distinct = IndexSet::default();
        let of_node = |(id, proposals): (NodeId, Proposals)| {
            let whole_operands = whole_operands(graph, id, mesh, axis);
            EvidenceId::new(distinct.insert_full(Evidence { proposals, whole_operands }).0)
        };
        let of_nodes = graph.ids().zip(proposals).map(of_node).collect();
        Self { distinct, of_nodes }
    }

    pub fn of(&self, node: NodeId) -> EvidenceId {
        self.of_nodes[node.index()]
    }

    pub fn get(&self, id: EvidenceId) -> &Evidence {
        &self.distinct[id.index()]
    }
}

fn whole_operands(graph: &Graph<'_>, id: NodeId, mesh: Mesh, axis: Axis) -> Operands {
    if !graph.rule(id).is_contraction() {
        return Operands::default();
    }
    let is_whole = |input: Option<NodeId>| {
        let pin = input.and_then(|input| graph.pin(graph.source(input)));
        pin.is_some_and(|pin| pin.is_closed() && pin.mesh == mesh && !pin.uses(axis))
    };
    let inputs = &graph.node(id).inputs;
    (0..inputs.len()).filter(|&port| is_whole(inputs[port])).collect()
}
