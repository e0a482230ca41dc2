//! Lets operations follow the splits that no pin leads to. Propagation starts from pins, and so never proposes those.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::assignment::Assignment;
use super::graph::{Edge, NodeRole};
use super::variables::of_edge;
use crate::sharding::catalogue::Catalogue;
use crate::sharding::cost::{self, Cost, Prices, Weight};
use crate::sharding::ids::{StrategyId, TypeId};
use crate::sharding::implied;

/// A node between the layouts of its neighbours.
#[derive(PartialEq, Eq, Hash)]
struct Between {
    current: StrategyId,
    /// None for a literal.
    operands: SmallVec<[Option<TypeId>; 4]>,
    wanted: TypeId,
    /// Of the edge from each operand, and last of the node and its result.
    weights: SmallVec<[Weight; 4]>,
}

impl Between {
    fn cost(&self, strategy: StrategyId, prices: &mut Prices, catalogue: &mut Catalogue<'_>) -> Cost {
        let own = self.weights[self.operands.len()];
        let mut total = prices.of_strategy(strategy, own, catalogue);
        total += prices.of_reshard(catalogue.result_type(strategy), self.wanted, own, catalogue);
        for (port, (held, &weight)) in self.operands.iter().zip(&self.weights).enumerate() {
            let read = catalogue.port_types(strategy)[port];
            total += held.map_or(0, |held| prices.of_reshard(held, read, weight, catalogue));
        }
        cost::bytes_moved(total)
    }

    /// The present strategy, unless following the operands or the user is cheaper.
    fn best(&self, prices: &mut Prices, catalogue: &mut Catalogue<'_>) -> StrategyId {
        let (rule, mesh) = (catalogue.rule_of(self.current), catalogue.strategy(self.current).mesh);
        let [forwards, backwards] =
            [None, Some(self.wanted)].map(|result| implied::following(rule, mesh, &self.operands, result, catalogue));
        let candidates = [self.current, forwards, backwards];
        candidates.into_iter().min_by_key(|&strategy| self.cost(strategy, prices, catalogue)).unwrap_or(self.current)
    }
}

/// Improves the operations at either end of a reshard, and gives the reshards that then remain.
pub fn follow_neighbours(found: &mut Assignment<'_>) -> Vec<Edge> {
    // With fanouts in place, an operation has one user at most.
    let (mut wanted_of, mut reshards) = (vec![None; found.graph.nodes.len()], Vec::new());
    for edge in found.graph.edges() {
        let wanted = found.wanted(edge);
        wanted_of[edge.producer.index()] = Some(wanted);
        if found.result(edge.producer) != wanted {
            reshards.push(edge);
        }
    }
    let (mut known, mut changed) = (FxHashMap::default(), false);
    for id in reshards.iter().flat_map(|edge| [edge.producer, edge.user]) {
        let (node, current) = (found.graph.node(id), found.strategy(id));
        // How a contraction is split is for pins to say, whatever the bytes. A search has tried every split already.
        let is_free = !found.is_free
            && node.role == NodeRole::Operation
            && !found.graph.rule(id).is_contraction()
            && found.stated(id).is_none();
        let Some(wanted) = wanted_of[id.index()].filter(|_| is_free) else { continue };
        let operands = node.inputs.iter().map(|input| input.map(|input| found.result(input))).collect();
        let ends = node.inputs.iter().map(|input| input.unwrap_or(id)).chain([id]);
        let weights = ends.map(|producer| of_edge(&found.graph, Edge { producer, user: id, port: 0 }, None)).collect();
        let between = Between { current, operands, wanted, weights };
        let best =
            *known.entry(between).or_insert_with_key(|between| between.best(&mut found.prices, &mut found.catalogue));
        if best != current {
            for (input, &wanted) in node.inputs.iter().zip(found.catalogue.port_types(best)) {
                input.iter().for_each(|input| wanted_of[input.index()] = Some(wanted));
            }
            found.chosen[id.index()] = best;
            changed = true;
        }
    }
    if changed { found.reshards().collect() } else { reshards }
}
