//! Products. Plain ones go to cuBLASLt; convolutions, attention and the others are tiles in shared memory.

mod attention;
mod library;
mod operand;
mod product;
mod tile;

use irc_dialects::Result;
use irc_dialects::fusion::Kind;
use irc_dialects::ir::Value;

use super::Gpu;
use crate::fusion::{Group, Node};
use crate::lower::launch::Launch;
use crate::lower::parts;

/// None for a group that plain loops do better, or that has no contraction.
pub fn lower(group: &Group, gpu: Gpu) -> Result<Option<Launch>> {
    if group.nodes.iter().any(Node::is_empty) {
        return Ok(None);
    }
    let lower_part = |part: &Group| gpu.launch(part);
    match group.kind {
        Kind::Attention => match attention::lower(group, gpu)? {
            Some(launch) => Ok(Some(launch)),
            None => {
                in_turn(group, group.contractions().flat_map(with_operands(group)).collect(), &lower_part).map(Some)
            }
        },
        Kind::Contraction => {
            if let Some(launch) = library::lower(group, gpu) {
                return Ok(Some(launch));
            }
            let calls: Vec<_> =
                group.contractions().map(|node| (node, library::stored_for_call(group, node, gpu))).collect();
            if let [(node, None)] = calls[..] {
                return product::lower(group, node, gpu);
            }
            let stored = calls.into_iter().flat_map(|(node, stored)| stored.unwrap_or(vec![node.result]));
            in_turn(group, stored.collect(), &lower_part).map(Some)
        }
        _ => Ok(None),
    }
}

/// A product, after those of its operands that the group computes from other products.
fn with_operands<'a>(group: &'a Group) -> impl Fn(&Node) -> Vec<Value> + 'a {
    let late = group.computed_from(group.contractions().map(|node| node.result));
    move |node| node.operands.iter().copied().filter(|operand| late.contains(operand)).chain([node.result]).collect()
}

/// Stores each of these values by itself, and then computes the outputs that are left.
fn in_turn(group: &Group, stored: Vec<Value>, lower: parts::Lower) -> Result<Launch> {
    let is_cut = |node: &&Node| stored.contains(&node.result) || !node.is_trivial() && !node.is_product();
    let mut cuts: Vec<Vec<Value>> = group.nodes.iter().filter(is_cut).map(|node| vec![node.result]).collect();
    let rest: Vec<Value> = group.outputs.iter().copied().filter(|output| !cuts.contains(&vec![*output])).collect();
    cuts.extend((!rest.is_empty()).then_some(rest));
    parts::in_turn(group, &cuts, lower)
}
