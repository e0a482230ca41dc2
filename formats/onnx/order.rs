//! Sorts nodes so that each comes after those that it reads from. The standard asks that of a file, but tools that
//! add nodes often put them at the end.

use irc_dialects::{Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::label;
use super::proto::{Graph, Node};

#[derive(Clone, Copy)]
enum State {
    Unseen,
    Open,
    Placed,
}

/// Sorts one list of nodes, not those of their subgraphs. A sorted list stays as it is.
pub fn sort(nodes: &mut Vec<Node>) -> Result<()> {
    let order = depth_first_order(nodes)?;
    if !order.is_sorted() {
        *nodes = order.into_iter().map(|position| std::mem::take(&mut nodes[position])).collect();
    }
    Ok(())
}

fn depth_first_order(nodes: &[Node]) -> Result<Vec<usize>> {
    let mut producers: FxHashMap<&str, usize> = FxHashMap::default();
    for (position, node) in nodes.iter().enumerate() {
        for output in node.outputs.iter().filter(|name| !name.is_empty()) {
            producers.entry(output).or_insert(position);
        }
    }
    let (mut states, mut order) = (vec![State::Unseen; nodes.len()], Vec::with_capacity(nodes.len()));
    // An open node waits here beneath the nodes that it reads from.
    let mut pending: Vec<usize> = (0..nodes.len()).rev().collect();
    while let Some(position) = pending.pop() {
        match states[position] {
            State::Placed => {}
            State::Open => {
                states[position] = State::Placed;
                order.push(position);
            }
            State::Unseen => {
                let node = &nodes[position];
                states[position] = State::Open;
                pending.push(position);
                for name in reads(node).into_iter().rev() {
                    match producers.get(name).map(|&producer| (producer, states[producer])) {
                        Some((producer, State::Unseen)) => pending.push(producer),
                        Some((_, State::Open)) => bail!(
                            Invalid,
                            "the nodes form a cycle: {} `{}` reads `{name}`, which is computed from its own result",
                            node.operator,
                            label(node)
                        ),
                        Some((_, State::Placed)) | None => {}
                    }
                }
            }
        }
    }
    Ok(order)
}

/// A node's inputs, and what its subgraphs read from around them.
fn reads(node: &Node) -> Vec<&str> {
    let subgraphs = node.attributes.iter().filter_map(|attribute| attribute.graph.as_deref());
    node.inputs.iter().map(String::as_str).chain(subgraphs.flat_map(captures)).collect()
}

fn captures(graph: &Graph) -> Vec<&str> {
    let mut own: FxHashSet<&str> = graph.nodes.iter().flat_map(|node| &node.outputs).map(String::as_str).collect();
    own.extend(graph.inputs.iter().map(|info| &*info.name));
    own.extend(graph.initializers.iter().map(|tensor| &*tensor.name));
    let names = graph.nodes.iter().flat_map(reads).chain(graph.outputs.iter().map(|info| &*info.name));
    names.filter(|name| !own.contains(name)).collect()
}
