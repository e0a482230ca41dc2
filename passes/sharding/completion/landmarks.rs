//! The values whose layouts say most about a plan.

use irc_dialects::ir::Value;

use super::assignment::Assignment;
use super::graph::Edge;
use crate::sharding::cost;

pub struct Landmarks {
    /// The results of contractions.
    pub products: Vec<Value>,
    /// The values at either end of a collective.
    pub moved: Vec<Value>,
}

impl Landmarks {
    pub(in crate::sharding) fn of(found: &mut Assignment<'_>) -> Self {
        let contractions = found.graph.ids().filter(|&id| found.graph.rule(id).is_contraction());
        let (products, mut moved) = (contractions.map(|id| found.graph.node(id).value).collect(), Vec::new());
        for edge in found.reshards().collect::<Vec<Edge>>() {
            let (held, wanted) = (found.result(edge.producer), found.wanted(edge));
            if cost::communicates(found.catalogue.route(held, wanted).cost) {
                moved.extend([edge.producer, edge.user].map(|id| found.graph.node(id).value));
            }
        }
        Self { products, moved }
    }
}
