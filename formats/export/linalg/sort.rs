//! `argsort` as a merge sort. In each round, every element finds its place by a binary search of the neighbouring run.

use irc_dialects::Result;
use irc_dialects::ir::{BinaryOp, ElementType, Op, UnaryOp};
use irc_dialects::shape::Dim;

use super::Writer;
use super::control::Start;
use super::scalars::Element;
use super::tensors::Tensor;

/// The elements that are sorted, along one dim.
struct Keys {
    tensor: Tensor,
    axis: usize,
    descending: bool,
}

impl Keys {
    /// Another place in the lane of a position.
    fn beside(&self, position: &[String], at: &str) -> Vec<String> {
        let mut place = position.to_vec();
        place[self.axis] = at.into();
        place
    }
}

impl Writer<'_> {
    pub(super) fn argsort(&mut self, op: &Op) -> Result<Tensor> {
        let tensor = self.tensor(op.operands[0])?;
        let (shape, axis) = (tensor.shape.clone(), op.attrs.axis(tensor.shape.len(), Some(-1))?);
        let keys = Keys { tensor, axis, descending: op.attrs.flag("descending")? };
        let unsorted = self.empty(ElementType::I64, &shape)?;
        let unsorted = self.rewriting(&shape, &unsorted, |this, position, order| {
            let own = this.integer_of(&position[axis]);
            Ok(this.insert(&own, &order, position))
        })?;
        let (length, one) = (self.index(shape[axis])?, self.index(Dim::ONE)?);
        let carried = [Start::index(one), Start::tensor(&unsorted)];
        let goes_on = |this: &mut Self, carried: &[String]| this.compare_indices("ult", &carried[0], &length);
        let last = self.looping(&carried, goes_on, |this, carried| {
            let (width, order) = (&carried[0], unsorted.renamed(carried[1].clone()));
            let merged = this.empty(ElementType::I64, &shape)?;
            let merged = this.rewriting(&shape, &merged, |this, position, merged| {
                let own = this.extract(&order, position);
                let place = this.place_when_merged(&keys, &order, position, width)?;
                Ok(this.insert(&own, &merged, &keys.beside(position, &place)))
            })?;
            Ok(vec![this.on_indices("addi", width, width), this.copy_into(&merged, &order).name])
        })?;
        self.leading(&unsorted.renamed(last[1].clone()), &self.function.ty(op.result()).shape)
    }

    /// Where an element goes when its sorted run of `width` elements, a power of two, is merged with its neighbour.
    fn place_when_merged(&mut self, keys: &Keys, order: &Tensor, position: &[String], width: &str) -> Result<String> {
        let (at, length, one) = (&position[keys.axis], self.index(order.shape[keys.axis])?, self.index(Dim::ONE)?);
        let within = self.on_indices("remui", at, width);
        let own_run = self.on_indices("subi", at, &within);
        let other_run = self.on_indices("xori", &own_run, width);
        let other_end = self.on_indices("addi", &other_run, width);
        let [low, high] = [&other_run, &other_end].map(|bound| self.on_indices("minui", bound, &length));

        let own = self.extract(order, position);
        let bounds = [Start::index(low.clone()), Start::index(high)];
        let is_open = |this: &mut Self, bounds: &[String]| this.compare_indices("ult", &bounds[0], &bounds[1]);
        let found = self.looping(&bounds, is_open, |this, bounds| {
            let sum = this.on_indices("addi", &bounds[0], &bounds[1]);
            let middle = this.on_indices("shrui", &sum, &one);
            let (other, after) =
                (this.extract(order, &keys.beside(position, &middle)), this.on_indices("addi", &middle, &one));
            let precedes = this.precedes(keys, position, &other, &own)?.name;
            Ok(vec![
                this.select_index(&precedes, &after, &bounds[0]),
                this.select_index(&precedes, &bounds[1], &middle),
            ])
        })?;
        let (start, passed) =
            (self.on_indices("minui", &own_run, &other_run), self.on_indices("subi", &found[0], &low));
        let among_own = self.on_indices("addi", &start, &within);
        Ok(self.on_indices("addi", &among_own, &passed))
    }

    /// Whether the key at `a` in a lane comes before that at `b`. Equal keys keep their order.
    fn precedes(&mut self, keys: &Keys, position: &[String], a: &Element, b: &Element) -> Result<Element> {
        let mut pair = [a, b].map(|at| {
            let at = self.index_of(at);
            self.extract(&keys.tensor, &keys.beside(position, &at))
        });
        if keys.descending {
            pair.reverse();
        }
        let (before, after) = (self.is_below(&pair[0], &pair[1])?, self.is_below(&pair[1], &pair[0])?);
        let (is_tied, is_earlier) =
            (self.binary(BinaryOp::Equal, &before, &after)?, self.binary(BinaryOp::Less, a, b)?);
        Ok(self.select(&is_tied, &is_earlier, &before))
    }

    /// NaN is above all numbers.
    fn is_below(&mut self, a: &Element, b: &Element) -> Result<Element> {
        let is_number = self.binary(BinaryOp::Equal, a, a)?;
        let is_less_or_unordered =
            self.binary(BinaryOp::GreaterEqual, a, b).and_then(|at_least| self.unary(UnaryOp::Not, at_least))?;
        self.binary(BinaryOp::And, &is_number, &is_less_or_unordered)
    }
}
