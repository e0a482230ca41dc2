//! A concat of many pieces, as one copy for each. Pieces that differ only in their places share a kernel.

use irc_dialects::Result;
use irc_dialects::ir::{Description, Index, Outside};
use irc_dialects::shape::{Dim, Shape};

use super::parts::{Lower, append, buffers, copy_of};
use crate::fusion::{Group, Node, is_wide};
use crate::lower::launch::Launch;

/// An operation whose operands lie end to end along one axis of its result, and fill it.
pub struct WideConcat<'a> {
    group: &'a Group<'a>,
    node: &'a Node,
    axis: usize,
}

impl<'a> WideConcat<'a> {
    pub fn find(group: &'a Group<'a>) -> Option<Self> {
        let node = group.nodes.last().filter(|_| group.plan().is_ok())?;
        let description = Some(&*node.description).filter(|description| is_wide(description))?;
        let identity = Description::identity(description.ty.rank());
        let axis = description.operands[0].iter().zip(&identity).position(|(read, plain)| read != plain)?;
        let mut start = Dim::ZERO;
        for (access, &piece) in description.operands.iter().zip(&node.operands) {
            let mut expected = identity.clone();
            expected[axis] = Index::window(&[(axis, Dim::ONE)], -start, Outside::Absent);
            if *access != expected {
                return None;
            }
            start = start + group.function.ty(piece).shape[axis];
        }
        let is_filled = node.is_trivial() && description.result == identity && start == description.ty.shape[axis];
        is_filled.then_some(WideConcat { group, node, axis })
    }

    pub fn lower(&self, lower: Lower) -> Result<Launch> {
        let WideConcat { group, node, axis } = *self;
        let (mut launch, buffers, whole) = (Launch::default(), buffers(group), &node.description.ty);
        let mut corner = Shape::from_elem(Dim::ZERO, whole.rank());
        for &piece in &node.operands {
            let mut shape = whole.shape.clone();
            shape[axis] = group.function.ty(piece).shape[axis];
            let copy = Node {
                operands: [piece][..].into(),
                result: node.result,
                description: copy_of(whole.element, &shape).into(),
                origin: node.origin.clone(),
            };
            let maker = |reader: &Node| group.node(*reader.operands.first()?).cloned();
            let mut nodes: Vec<Node> = std::iter::successors(Some(copy), maker).collect();
            nodes.reverse();
            let source = nodes[0].operands.first().copied().filter(|source| buffers.contains_key(source));
            let mut part = Group::of(group.function, nodes, Vec::from_iter(source), vec![node.result]);
            for value in source.into_iter().chain([node.result]) {
                part.minor_dims.extend(group.minor_dims.get(&value).map(|&dim| (value, dim)));
            }
            part.piece_offset = Some(group.offset(node.result, &corner));
            append(&mut launch, &part, &buffers, lower)?;
            corner[axis] = corner[axis] + shape[axis];
        }
        launch.phases.iter_mut().skip(1).for_each(|phase| phase.joins_previous = true);
        Ok(launch)
    }
}
