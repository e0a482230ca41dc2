//! `cf.if(condition) { ... yield a } { ... yield b }`: runs one of two regions.

use indexmap::IndexSet;

use super::{Joins, check_condition, defined, defining, is_true, same_kind};
use crate::interp::{Evaluation, Tensor};
use crate::ir::{Block, Builder, ElementType, OpDef, OpView, Type, Value, Values};
use crate::shape::Dim;
use crate::{Result, bail, ensure};

pub static IF: OpDef =
    OpDef::opaque("cf.if", 1, &["defines"], infer, evaluate).with_odd_operand(0, ElementType::Bool).with_regions(2);

/// Where no type is written, the dims that differ take the symbols of `defines` in order.
fn infer(op: &OpView<'_>) -> Result<Vec<Type>> {
    check_condition(op.operands[0])?;
    ensure!(op.regions.iter().all(|region| region.params.is_empty()), Invalid, "a branch takes no parameters");
    let (first, second) = (&op.regions[0].results, &op.regions[1].results);
    ensure!(first.len() == second.len(), Invalid, "the branches yield {} and {} values", first.len(), second.len());
    ensure!(!first.is_empty(), Invalid, "the branches yield nothing");
    let (symbols, mut joins) = (defined(op.attrs)?, Joins::default());
    let mut results = Vec::new();
    for (position, (a, b)) in first.iter().zip(second).enumerate() {
        let clash = || format!("the branches yield {} and {}", a.with_dist(None), b.with_dist(None));
        ensure!(same_kind(a, b), Invalid, "{}", clash());
        let mut result = a.with_dist(None);
        for (axis, dim) in result.shape.iter_mut().enumerate() {
            let sources = (*dim, b.shape[axis]);
            let written = op.declared.get(position).and_then(|ty| ty.shape.get(axis)).copied();
            let seems_shared = |size: Dim| op.facts.seem_equal(sources.0, size) && op.facts.seem_equal(sources.1, size);
            let unused = || symbols.iter().copied().find(|&symbol| !joins.uses(symbol));
            let symbol = match written {
                Some(symbol) if symbols.contains(&symbol) => symbol,
                _ if op.facts.equal(sources.0, sources.1) || written.is_some_and(seems_shared) => continue,
                _ => match joins.symbol_of(sources).or_else(unused) {
                    Some(symbol) => symbol,
                    None if seems_shared(sources.0) => continue,
                    None => bail!(Invalid, "{}; name dim {axis} with a new symbol in `defines`", clash()),
                },
            };
            *dim = joins.record(sources, symbol)?;
        }
        results.push(result);
    }
    joins.check_all_used(&symbols)?;
    Ok(results)
}

fn evaluate(op: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    (op.regions)(usize::from(!is_true(&op.operands[0])), Vec::new())
}

impl Builder {
    /// Adds a `cf.if` over two finished regions. Dims that they disagree on get fresh symbols.
    pub(crate) fn if_else(&mut self, condition: Value, then: Block, otherwise: Block) -> Result<Values> {
        let yielded = then.results.iter().zip(&otherwise.results);
        let dims = yielded.flat_map(|(&a, &b)| self.shape(a).into_iter().zip(self.shape(b)));
        let differing: IndexSet<_> = dims.filter(|&(a, b)| !self.function().facts.equal(a, b)).collect();
        let attrs = defining(differing.iter().map(|_| self.fresh_symbol()).collect());
        self.emit_with(&IF, &[condition], attrs, vec![then, otherwise], &[])
    }
}
