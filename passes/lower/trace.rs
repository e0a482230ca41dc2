//! Follows an operand back through its group, to learn how its elements lie in memory.

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Expr, FactorId, Value};
use irc_dialects::shape::{Atom, Dim, Shape};

use crate::fusion::index::{factors_at, first_step, stride, typical};
use crate::fusion::{Group, Node};

/// An element of a value.
#[derive(Clone, PartialEq)]
pub struct Element {
    pub value: Value,
    pub index: Shape,
}

/// How far an offset moves for a step of each factor's placeholder, if that is always the same.
pub fn fixed_strides(offset: Dim, factors: &[FactorId]) -> Option<Shape> {
    let is_fixed = |step: &Dim| !step.mentions(&mut |atom| matches!(atom, Atom::Index(..)));
    factors.iter().map(|&factor| stride(offset, factor).filter(is_fixed)).collect()
}

/// The narrowest type that is known to hold every element of a value, from what it is made of.
pub fn narrowest_type(group: &Group, mut value: Value) -> ElementType {
    let keeps_values = |node: &&Node| match node.description.body {
        Expr::FirstPresent(fill) => node.is_layout() && fill.as_f64() == Some(0.0),
        _ => node.is_layout() || node.is_widening(group.function),
    };
    while let Some(node) = group.node(value).filter(keeps_values) {
        value = node.operands[0];
    }
    group.function.ty(value).element
}

impl Element {
    /// This element, and those that it is a plain or a widened copy of, back to the first.
    pub fn sources(self, group: &Group) -> impl Iterator<Item = Element> {
        std::iter::successors(Some(self), |view| view.copied_from(group))
    }

    /// The type of the first of its sources.
    pub fn stored_type(&self, group: &Group) -> ElementType {
        group.function.ty(self.clone().sources(group).last().map_or(self.value, |source| source.value)).element
    }

    fn copied_from(&self, group: &Group) -> Option<Element> {
        let is_copy = |node: &&Node| node.description.body == Expr::Operand(0) || node.is_widening(group.function);
        let node = group.node(self.value).filter(is_copy)?;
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
        let moves_forward = |offset: Dim| stride(offset, factor).is_none_or(|step| step != -Dim::ONE);
        self.source_offset(group).is_some_and(|offset| first_step(offset, factor) == 1 && moves_forward(offset))
    }

    pub fn operand(&self, group: &Group, node: &Node, operand: usize) -> Option<Element> {
        let positions = node.is_trivial().then(|| factors_at(&node.description, &self.index))?;
        let index = node.operand_index(group.function, operand, &positions);
        index.iter().all(|position| position.is_valid()).then_some(Element { value: node.operands[operand], index })
    }
}
