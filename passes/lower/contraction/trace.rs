//! Follows an operand back through its group, to learn how its elements lie in memory.

use irc_dialects::ir::{Expr, FactorId, Value};
use irc_dialects::shape::{Atom, Dim, Shape};

use crate::fusion::index::{factors_at, stride, typical};
use crate::fusion::{Group, Node};

/// An element of a value.
#[derive(Clone)]
pub struct Element {
    pub value: Value,
    pub index: Shape,
}

/// How far an offset moves for a step of each factor's placeholder, if that is always the same.
pub fn fixed_strides(offset: Dim, factors: &[FactorId]) -> Option<Shape> {
    let is_fixed = |step: &Dim| !step.mentions(&mut |atom| matches!(atom, Atom::Index(..)));
    factors.iter().map(|&factor| stride(offset, factor).filter(is_fixed)).collect()
}

impl Element {
    /// This element, and those that it is a plain copy of, back to the first.
    pub fn sources(self, group: &Group) -> impl Iterator<Item = Element> {
        std::iter::successors(Some(self), |view| view.copied_from(group))
    }

    fn copied_from(&self, group: &Group) -> Option<Element> {
        let node = group.node(self.value).filter(|node| node.description.body == Expr::Operand(0))?;
        self.operand(group, node, 0).filter(|_| !node.is_indirect())
    }

    /// The offset, within an input, of the element that this one mostly comes from.
    pub fn source_offset(&self, group: &Group) -> Option<Dim> {
        let mut element = self.clone();
        while let Some(node) = group.node(element.value) {
            let count = |&operand: &usize| typical(group.function.ty(node.operands[operand]).count());
            element = element.operand(group, node, (0..node.operands.len()).rev().max_by_key(count)?)?;
        }
        group.inputs.contains(&element.value).then(|| group.offset(element.value, &element.index))
    }

    /// Whether the factor's neighbouring steps are next to each other in that input.
    pub fn runs_along(&self, group: &Group, factor: FactorId) -> bool {
        let offset_at = |position: i64| {
            let mut leaf = |atom| match atom {
                Atom::Index(id, _) if id as usize == factor => Some(position),
                _ => Some(typical(atom.into())),
            };
            self.source_offset(group)?.evaluate(&mut leaf)
        };
        offset_at(0).zip(offset_at(1)).is_some_and(|(first, second)| second - first == 1)
    }

    fn operand(&self, group: &Group, node: &Node, operand: usize) -> Option<Element> {
        let positions = node.is_trivial().then(|| factors_at(&node.description, &self.index))?;
        let index = node.operand_index(group.function, operand, &positions);
        index.iter().all(|position| position.is_valid()).then_some(Element { value: node.operands[operand], index })
    }
}
