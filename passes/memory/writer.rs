//! Writes the function that a play stands for, in which each reader takes the newest copy of what was made again.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Value, Values};
use rustc_hash::FxHashMap;

use super::buffers::is_view;
use super::evict::{Move, Simulator};
use super::recipes::again;

pub struct Writer<'s, 'a> {
    simulator: &'s Simulator<'a>,
    pub function: Function,
    /// For an owner that has been made again, the newest copies of it and of those of its views that were needed since.
    latest: FxHashMap<Value, FxHashMap<Value, Value>>,
}

impl<'s, 'a> Writer<'s, 'a> {
    pub fn new(simulator: &'s Simulator<'a>) -> Self {
        Self { simulator, function: simulator.function.without_operations(), latest: FxHashMap::default() }
    }

    pub fn carry_out(&mut self, step: Move) -> Result<()> {
        match step {
            Move::First(position) => self.first(&self.simulator.function.ops[position]),
            Move::Again(recipe) => self.again(recipe)?,
        }
        Ok(())
    }

    fn first(&mut self, op: &Op) {
        let mut op = op.clone();
        // A view stays one of the first copy, and is made anew for the later ones.
        if !is_view(&op) {
            self.read_latest(&mut op);
        }
        if !is_view(&op) || !self.latest.contains_key(&self.simulator.buffers.owner(op.result())) {
            self.function.ops.push(op);
        }
    }

    fn read_latest(&mut self, op: &mut Op) {
        op.operands.iter_mut().for_each(|operand| *operand = self.newest(*operand));
        for region in op.regions_mut() {
            region.ops.iter_mut().for_each(|inner| self.read_latest(inner));
            region.results.iter_mut().for_each(|result| *result = self.newest(*result));
        }
    }

    fn newest(&mut self, value: Value) -> Value {
        let (buffers, source) = (self.simulator.buffers, self.simulator.function);
        let Some(copies) = self.latest.get_mut(&buffers.owner(value)) else { return value };
        let mut views = Vec::new();
        let mut at = value;
        while !copies.contains_key(&at) {
            views.push(&source.ops[buffers.producer(at).expect("a view has an operation")]);
            at = views[views.len() - 1].operands[0];
        }
        for view in views.into_iter().rev() {
            let mut copy = view.clone();
            (copy.operands[0], copy.results[0]) = (copies[&view.operands[0]], again(&mut self.function, view.result()));
            copies.insert(view.result(), copy.result());
            self.function.ops.push(copy);
        }
        copies[&value]
    }

    fn again(&mut self, recipe: usize) -> Result<()> {
        let recipe = &self.simulator.recipes.list[recipe];
        let operands: Values = recipe.operands.iter().map(|&operand| self.newest(operand)).collect();
        let (ops, results) = recipe.follow(&mut self.function, &self.simulator.function.ops[recipe.op], operands)?;
        self.function.ops.extend(ops);
        for (&old, new) in recipe.results.iter().zip(results) {
            if !self.simulator.buffers.is_returned(old) {
                self.latest.insert(old, [(old, new)].into_iter().collect());
            }
        }
        Ok(())
    }
}
