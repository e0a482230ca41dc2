//! Gives a second core a share of the walks over a large graph.

use super::graph::Graph;

/// From so many nodes on, a walk over them repays a thread of its own.
const LARGE_GRAPH: usize = 1 << 14;

pub fn is_large(graph: &Graph<'_>) -> bool {
    graph.nodes.len() >= LARGE_GRAPH
}

/// As `rayon::join`, but this thread does the first itself, since the graph is in its cache and it has memory to reuse.
pub fn beside<A, B: Send>(here: impl FnOnce() -> A, there: impl FnOnce() -> B + Send) -> (A, B) {
    let mut other = None;
    let own = rayon::in_place_scope(|scope| {
        scope.spawn(|_| other = Some(there()));
        here()
    });
    (own, other.expect("a scope waits for its work"))
}
