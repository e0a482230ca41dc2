//! Finds all that a model uses and the importer lacks, to report it in one error.

use indexmap::IndexMap;
use irc_dialects::{Result, ensure};
use rustc_hash::FxHashSet;

use super::graph::{Functions, is_standard, key_of_call, label};
use super::{operators, proto};

/// The most nodes that are named for one operator.
const MAX_NAMED: usize = 5;

pub fn check(graph: &proto::Graph, functions: &Functions<'_>) -> Result<()> {
    let mut missing: IndexMap<String, Vec<&proto::Node>> = IndexMap::new();
    let (mut pending, mut called) = (vec![&graph.nodes], FxHashSet::default());
    while let Some(nodes) = pending.pop() {
        for node in nodes {
            pending.extend(node.attributes.iter().filter_map(|attribute| Some(&attribute.graph.as_ref()?.nodes)));
            let mut lacks = |what: String| missing.entry(what).or_default().push(node);
            if let Some(function) = functions.get(&key_of_call(node)) {
                pending.extend(called.insert(key_of_call(node)).then_some(&function.nodes));
            } else if let Some(operator) = operators::find(&node.domain, &node.operator) {
                let is_known = |name: &str| operator.attributes.split(' ').any(|known| known == name);
                for attribute in node.attributes.iter().filter(|attribute| !is_known(&attribute.name)) {
                    lacks(format!("{} with the attribute `{}`", node.operator, attribute.name));
                }
            } else if is_standard(&node.domain) {
                lacks(node.operator.clone());
            } else {
                lacks(format!("{}.{}", node.domain, node.operator));
            }
        }
    }
    let line = |(what, nodes): (&String, &Vec<&proto::Node>)| {
        let named: Vec<_> = nodes.iter().take(MAX_NAMED).map(|node| format!("`{}`", label(node))).collect();
        let rest = nodes.len() - named.len();
        let rest = if rest == 0 { String::new() } else { format!(" and {rest} more") };
        format!("\n  {what}, in {}{rest}", named.join(", "))
    };
    ensure!(missing.is_empty(), Unsupported, "unsupported operators:{}", missing.iter().map(line).collect::<String>());
    Ok(())
}
