//! Branches and loops.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{Block, Op};

use super::Writer;
use super::tensors::{Tensor, names, types};
use crate::export::syntax::commas;

/// Tensors of the same types under other names.
fn renamed(names: Vec<String>, like: &[Tensor]) -> Vec<Tensor> {
    names.into_iter().zip(like).map(|(name, like)| Tensor::new(name, like.element, like.shape.clone())).collect()
}

impl<'a> Writer<'a> {
    /// Writes a region's operations, and gives what it yields.
    pub(super) fn region(&mut self, region: &'a Block, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        for (&param, argument) in region.params.iter().zip(arguments) {
            self.define(param, argument)?;
        }
        self.block(&region.ops)?;
        self.values(&region.results)
    }

    pub(super) fn give_back(&mut self, results: &[Tensor]) {
        self.lines.add(format_args!("stablehlo.return {} : {}", names(results), types(results)));
    }

    pub(super) fn branch(&mut self, op: &'a Op) -> Result<Vec<Tensor>> {
        let condition = self.value(op.operands[0])?;
        let (results, binding) = self.lines.fresh_results(op.results.len());
        self.lines.open(format_args!("{binding} = \"stablehlo.if\"({}) ({{", condition.name));
        let yielded = self.region(&op.regions()[0], Vec::new())?;
        self.give_back(&yielded);
        self.lines.divide("}, {");
        let yielded = self.region(&op.regions()[1], Vec::new())?;
        self.give_back(&yielded);
        self.lines.close(format_args!("}}) : ({}) -> ({})", condition.ty(), types(&yielded)));
        Ok(renamed(results, &yielded))
    }

    /// The condition is carried as the first value.
    pub(super) fn repeat(&mut self, op: &'a Op) -> Result<Vec<Tensor>> {
        let first = self.values(&op.operands)?;
        let (results, binding) = self.lines.fresh_results(first.len());
        let carried = renamed(first.iter().map(|_| self.lines.fresh_name()).collect(), &first);
        let starts =
            commas(carried.iter().zip(&first).map(|(carried, first)| format!("{} = {}", carried.name, first.name)));
        self.lines.add(format_args!("{binding} = stablehlo.while({starts}) : {}", types(&first)));
        self.lines.open("cond {");
        self.give_back(&carried[..1]);
        self.lines.divide("} do {");
        let yielded = self.region(&op.regions()[0], carried[1..].to_vec())?;
        self.give_back(&yielded);
        self.lines.close("}");
        Ok(renamed(results, &first).split_off(1))
    }
}
