//! The plan of an attention kernel. Its first nest runs over the scores, whose last axis is the keys.

use indexmap::IndexSet;
use irc_dialects::fusion::Kind;
use irc_dialects::internal::*;
use irc_dialects::ir::{FactorKind, Index, Value};
use irc_dialects::shape::{Dim, Shape};

use crate::fusion::group::Node;
use crate::fusion::index::{KnownFactors, depends_on, digits, factors_at, invert, placed_at};
use crate::fusion::plan::{KernelPlan, Nest, NestPlanner, Refusal, Role};
use crate::fusion::route::{Level, Place, Routes, Space};

#[derive(Clone, Debug)]
pub struct AttentionPlan {
    /// The axes of the scores along which the keys or the values differ.
    pub batch: Vec<usize>,
    /// The other axes but the last. With grouped heads, the heads of a group are among them.
    pub queries: Vec<usize>,
    pub sides: Vec<Side>,
    /// What the rows of scores are turned into, for products to consume.
    pub weights: Vec<Value>,
}

/// What a product does with the scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Makes them: `q @ k^T`, or the gradient of the weights.
    Scores,
    /// Sums these weights over the keys: the result, or the gradient of the queries.
    OverKeys { weights: usize },
    /// Sums these weights over the queries: the gradient of the keys or of the values.
    OverQueries { weights: usize },
}

/// A product of the kernel.
#[derive(Clone, Debug)]
pub struct Side {
    pub node: Node,
    pub part: Part,
    /// The operand with a row for each key, or for [`Part::OverQueries`] with one for each query.
    pub matrix: usize,
    /// Where its factors stand, in the axes of the scores. Those that the scores do not have make up its *width*.
    at: KnownFactors,
}

impl Side {
    fn width_sizes(&self) -> Shape {
        let factors = self.at.iter().zip(&self.node.description.factors);
        factors.filter(|(at, _)| at.is_none()).map(|(_, factor)| factor.size).collect()
    }

    pub fn width(&self) -> Dim {
        self.width_sizes().iter().product()
    }

    /// Where the factors stand, for a position among the scores and one along the width.
    pub fn factors(&self, score: &[Dim], along_width: Dim) -> Shape {
        let mut width = digits(along_width, &self.width_sizes()).into_iter();
        self.at.iter().filter_map(|at| at.map(|at| placed_at(at, score)).or_else(|| width.next())).collect()
    }

    /// Whether an operand or the result changes along an axis of the scores.
    fn moves(&self, access: &[Index], axis: usize) -> bool {
        access.iter().flat_map(Index::factors).any(|factor| self.at[factor].is_some_and(|at| depends_on(at, axis)))
    }

    fn operand_moves(&self, operand: usize, axis: usize) -> bool {
        self.moves(&self.node.description.operands[operand], axis)
    }

    fn sums_over(&self, axis: usize) -> bool {
        let mut factors = self.at.iter().zip(&self.node.description.factors);
        factors.any(|(at, factor)| factor.kind != FactorKind::Parallel && at.is_some_and(|at| depends_on(at, axis)))
    }

    /// What has a row for each key, and so is shared by all queries of a batch.
    fn by_keys(&self) -> &[Index] {
        match self.part {
            Part::OverQueries { .. } => &self.node.description.result,
            _ => &self.node.description.operands[self.matrix],
        }
    }

    /// Whether it is one matrix product for each batch.
    fn is_matrix_product(&self, plan: &AttentionPlan, keys: usize) -> bool {
        let result = &self.node.description.result;
        let mut factors = self.at.iter().zip(&self.node.description.factors);
        let sums_width = factors.any(|(at, factor)| at.is_none() && factor.kind != FactorKind::Parallel);
        let sums_any = |axes: &[usize]| axes.iter().any(|&axis| self.sums_over(axis));
        match self.part {
            Part::Scores => !self.operand_moves(1 - self.matrix, keys),
            _ if sums_width || sums_any(&plan.batch) => false,
            Part::OverKeys { .. } => !sums_any(&plan.queries) && !self.moves(result, keys),
            Part::OverQueries { .. } => !self.operand_moves(self.matrix, keys),
        }
    }
}

impl NestPlanner<'_> {
    /// For a group in which the `consumers` read what other products, the `sources`, have made.
    pub fn attention(&self, sources: &[&Node], consumers: &[&Node]) -> Result<KernelPlan, Refusal> {
        let sizes = sources.first().ok_or(Refusal::NotAnOperand)?.description.ty.shape.clone();
        if sizes.last().is_none_or(|&keys| keys == Dim::ONE) {
            return Err(Refusal::NoRoute);
        }
        let keys = sizes.len() - 1;
        let space = Space { sizes, columns: vec![keys] };
        let routes = Routes::new(self.group, &self.readers, &space, true).starting_at_value(sources[0].result);

        let mut weights = IndexSet::new();
        let mut sides = sources.iter().map(|node| source(node, &routes, keys)).collect::<Result<Vec<_>, _>>()?;
        for node in consumers {
            sides.push(self.consumer(node, &routes, keys, &mut weights)?);
        }
        let is_batch = |&axis: &usize| sides.iter().any(|side| side.moves(side.by_keys(), axis));
        let (batch, queries) = (0..keys).partition(is_batch);
        let plan = AttentionPlan { batch, queries, sides, weights: Vec::from_iter(weights) };
        if !plan.sides.iter().all(|side| side.is_matrix_product(&plan, keys)) {
            return Err(Refusal::NoRoute);
        }

        let late = self.group.computed_from(consumers.iter().map(|node| node.result));
        let (late, early): (Vec<Value>, Vec<Value>) = self.group.outputs.iter().partition(|value| late.contains(value));
        let mut nests = vec![self.rows(sources, &routes, &space, &plan.weights, &early)?];
        for node in consumers {
            nests.push(self.epilogue(node, &late)?);
        }
        if nests[1..].iter().any(|nest| nest.products.len() > 1) {
            return Err(Refusal::NotAnEpilogue);
        }
        Ok(KernelPlan { kind: Kind::Attention, nests, attention: Some(plan) })
    }

    /// Adds what the product consumes to `weights`, unless it is there.
    fn consumer(
        &self,
        node: &Node,
        routes: &Routes,
        keys: usize,
        weights: &mut IndexSet<Value>,
    ) -> Result<Side, Refusal> {
        let matrix = (0..2).find(|&at| self.detached(node.operands[at]).is_ok()).ok_or(Refusal::NotAnOperand)?;
        let (operand, description) = (node.operands[1 - matrix], &node.description);
        let shape = &self.group.function.ty(operand).shape;
        let at = invert(&description.operands[1 - matrix], shape, &description.factors, index_of(routes, operand)?);
        let (number, _) = weights.insert_full(self.before_copies(routes, operand));
        let part = Part::OverKeys { weights: number };
        let side = Side { node: node.clone(), part, matrix, at: at.ok_or(Refusal::NoRoute)? };
        Ok(if side.sums_over(keys) { side } else { Side { part: Part::OverQueries { weights: number }, ..side } })
    }

    /// The value that this one only rearranges or widens, so that both can be read from one buffer.
    fn before_copies(&self, routes: &Routes, mut value: Value) -> Value {
        let function = self.group.function;
        while let Some(node) = self.group.node(value).filter(|node| node.is_layout() || node.is_widening(function)) {
            let read = |index| node.operand_index(function, 0, &factors_at(&node.description, index));
            match (index_of(routes, value), index_of(routes, node.operands[0])) {
                (Ok(own), Ok(before)) if read(own) == *before => value = node.operands[0],
                _ => break,
            }
        }
        value
    }

    /// The nest that turns each row of scores into rows of weights, and stores the outputs that need no more.
    fn rows(
        &self,
        sources: &[&Node],
        routes: &Routes,
        space: &Space,
        weights: &[Value],
        outputs: &[Value],
    ) -> Result<Nest, Refusal> {
        let stored = [weights, outputs].concat();
        let reductions = self.group.nodes.iter().filter(|node| !node.is_trivial() && !node.is_product());
        let open: Vec<Value> = reductions.map(|node| node.result).chain(stored.iter().copied()).collect();
        let roots = self.roots(routes, &open, &stored);
        let is_by_rows = |role| matches!(role, Role::Along | Role::Store(Level::Element | Level::Row));
        let is_stored = |&value: &Value| roots.iter().any(|root| root.value == value && root.role != Role::Along);
        if !roots.iter().all(|root| is_by_rows(root.role)) || !weights.iter().all(is_stored) {
            return Err(Refusal::NoRoute);
        }
        let products: Vec<Value> = sources.iter().map(|node| node.result).collect();
        let places = products.iter().map(|&value| index_of(routes, value).cloned()).collect::<Result<Vec<_>, _>>()?;
        let nest = Nest { anchor: products[0], space: space.clone(), products, roots, uses: Vec::new() };
        // The weights are written over the scores, which no later sweep may need.
        self.scheduled_at(nest, &places, true)
    }
}

fn source(node: &Node, routes: &Routes, keys: usize) -> Result<Side, Refusal> {
    let description = &node.description;
    let at = invert(&description.result, &description.ty.shape, &description.factors, index_of(routes, node.result)?);
    let side = Side { node: node.clone(), part: Part::Scores, matrix: 1, at: at.ok_or(Refusal::NoRoute)? };
    Ok(Side { matrix: usize::from(side.operand_moves(1, keys)), ..side })
}

/// The element of a value that belongs to each score.
fn index_of<'a>(routes: &'a Routes, value: Value) -> Result<&'a Shape, Refusal> {
    match routes.values.get(&value) {
        Some(Place { index, level: Level::Element }) => Ok(index),
        _ => Err(Refusal::NoRoute),
    }
}
