//! Any contraction seen as a batch of matrix products.

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, FactorId, FactorKind, Index, Value};
use irc_dialects::shape::{Dim, Shape};
use smallvec::SmallVec;

use super::trace::Element;
use crate::fusion::index::{digits, variables};
use crate::fusion::{Group, Node};

/// Factors that are numbered together, major first.
pub type Axis = SmallVec<[FactorId; 4]>;

/// `result[batch, row, column]` is the sum over `depth` of `left[batch, row, depth] * right[batch, depth, column]`.
#[derive(Clone)]
pub struct Form<'a> {
    group: &'a Group<'a>,
    pub node: &'a Node,
    /// Which operand is `right`, whose columns lie along the lanes of vectors.
    pub right: usize,
    pub batch: Axis,
    pub rows: Axis,
    pub columns: Axis,
    pub depth: Axis,
}

/// A position along each axis of a [`Form`].
#[derive(Clone, Copy)]
pub struct Coordinates {
    pub batch: Dim,
    pub row: Dim,
    pub column: Dim,
    pub depth: Dim,
}

impl Coordinates {
    pub const ORIGIN: Coordinates =
        Coordinates { batch: Dim::ZERO, row: Dim::ZERO, column: Dim::ZERO, depth: Dim::ZERO };
}

impl<'a> Form<'a> {
    pub fn new(group: &'a Group<'a>, node: &'a Node, right: usize) -> Form<'a> {
        let description = &node.description;
        let empty = Axis::new;
        let mut form = Form { group, node, right, batch: empty(), rows: empty(), columns: empty(), depth: empty() };
        let has =
            |operand: usize, factor| description.operands[operand].iter().any(|dim| dim.factors().contains(&factor));
        let is_loop = |&factor: &FactorId| description.factors[factor].size != Dim::ONE;
        for factor in description.result.iter().flat_map(Index::factors).filter(is_loop) {
            match (has(1 - right, factor), has(right, factor)) {
                (true, true) => form.batch.push(factor),
                (false, true) => form.columns.push(factor),
                (_, false) => form.rows.push(factor),
            }
        }
        let is_summed = |&factor: &FactorId| description.factors[factor].kind == FactorKind::Reduced;
        form.depth = (0..description.factors.len()).filter(is_summed).filter(is_loop).collect();
        form
    }

    pub fn left_value(&self) -> Value {
        self.node.operands[1 - self.right]
    }

    pub fn right_value(&self) -> Value {
        self.node.operands[self.right]
    }

    /// The type in which the products are summed.
    pub fn sum_type(&self) -> ElementType {
        self.node.description.ty.element.accumulator()
    }

    pub fn sizes(&self, axis: &[FactorId]) -> Shape {
        axis.iter().map(|&factor| self.node.description.factors[factor].size).collect()
    }

    pub fn extent(&self, axis: &Axis) -> Dim {
        self.sizes(axis).iter().product()
    }

    /// Where each factor stands.
    pub fn positions(&self, point: Coordinates) -> Shape {
        let mut positions = Shape::from_elem(Dim::ZERO, self.node.description.factors.len());
        let axes = [&self.batch, &self.rows, &self.columns, &self.depth];
        for (axis, flat) in axes.into_iter().zip([point.batch, point.row, point.column, point.depth]) {
            axis.iter().zip(digits(flat, &self.sizes(axis))).for_each(|(&factor, digit)| positions[factor] = digit);
        }
        positions
    }

    /// Each factor as a loop variable whose number is the factor's, for analysis and substitution.
    pub fn placeholders(&self) -> Shape {
        variables(&self.node.description.sizes())
    }

    /// In terms of the placeholders.
    pub fn left_element(&self) -> Element {
        Element { value: self.left_value(), index: self.left_index(&self.placeholders()) }
    }

    /// In terms of the placeholders.
    pub fn right_element(&self) -> Element {
        Element { value: self.right_value(), index: self.right_index(&self.placeholders()) }
    }

    pub fn left_index(&self, positions: &[Dim]) -> Shape {
        self.node.operand_index(self.group.function, 1 - self.right, positions)
    }

    pub fn right_index(&self, positions: &[Dim]) -> Shape {
        self.node.operand_index(self.group.function, self.right, positions)
    }

    pub fn result_index(&self, positions: &[Dim]) -> Shape {
        self.node.result_index(positions)
    }

    /// The same for two contractions whose results can be computed tile by tile together.
    pub fn tiling(&self) -> Shape {
        let variable = |id, axis| Dim::index(id, self.extent(axis));
        let (batch, row, column) = (variable(0, &self.batch), variable(1, &self.rows), variable(2, &self.columns));
        self.result_index(&self.positions(Coordinates { batch, row, column, depth: Dim::ZERO }))
    }
}
