//! `cf.while(condition, values...) { |values...| ... yield condition, values... }`: runs its region for as long
//! as the condition holds, perhaps never, and gives the last values.

use super::{Joins, check_condition, defined, defining, is_true, same_kind};
use crate::interp::{Evaluation, Tensor};
use crate::ir::{Builder, ElementType, OpDef, OpView, RegionTypes, Type, Value, Values};
use crate::{Result, ensure};

pub static WHILE: OpDef = OpDef::opaque("cf.while", 2, &["defines"], infer, evaluate)
    .variadic()
    .with_odd_operand(0, ElementType::Bool)
    .with_regions(1);

fn infer(op: &OpView<'_>) -> Result<Vec<Type>> {
    let (RegionTypes { params, results: yielded }, initial) = (&op.regions[0], &op.operands[1..]);
    let count = initial.len();
    ensure!(params.len() == count, Invalid, "the loop carries {count} values, but its body takes {}", params.len());
    ensure!(yielded.len() == count + 1, Invalid, "the body must yield a condition and {count} values");
    check_condition(op.operands[0])?;
    check_condition(&yielded[0])?;
    let (symbols, mut joins) = (defined(op.attrs)?, Joins::default());
    for ((&first, param), next) in initial.iter().zip(params).zip(&yielded[1..]) {
        let clash = || {
            let [first, param, next] = [first, param, next].map(|ty| ty.with_dist(None));
            format!("a value starts as {first}, enters the body as {param} and leaves it as {next}")
        };
        ensure!(same_kind(first, param) && same_kind(next, param), Invalid, "{}", clash());
        for (axis, &dim) in param.shape.iter().enumerate() {
            let sources = (first.shape[axis], next.shape[axis]);
            if symbols.contains(&dim) {
                joins.record(sources, dim)?;
            } else {
                let steady = op.facts.seem_equal(sources.0, dim) && op.facts.seem_equal(sources.1, dim);
                ensure!(steady, Invalid, "{}; name dim {axis} with a new symbol in `defines`", clash());
                let changes = dim.symbols().iter().any(|name| symbols.iter().any(|own| own.as_symbol() == Some(*name)));
                ensure!(!changes, Invalid, "{dim} changes in the loop, so it must be a symbol of its own");
            }
        }
    }
    joins.check_all_used(&symbols)?;
    Ok(params.clone())
}

fn evaluate(op: &mut Evaluation<'_>) -> Result<Vec<Tensor>> {
    let mut state = op.operands.to_vec();
    while is_true(&state.remove(0)) {
        state = (op.regions)(0, state)?;
    }
    Ok(state)
}

impl Builder {
    /// Adds a `cf.while`. From the carried values, `body` builds the next condition followed by the next values.
    /// When a dim turns out to change it gets a fresh symbol, and `body` is called again in a new region.
    pub fn while_loop(
        &mut self,
        condition: Value,
        initial: &[Value],
        mut body: impl FnMut(&mut Self, &[Value]) -> Result<Values>,
    ) -> Result<Values> {
        let origin = self.origin().clone();
        let mut carried: Vec<Type> = initial.iter().map(|&value| self.ty(value).with_dist(None)).collect();
        let mut symbols = Vec::new();
        loop {
            let params = self.begin_region(&carried)?;
            let yielded = body(self, &params)?;
            let region = self.end_region(&yielded)?;
            self.set_origin(origin.clone());
            let known = symbols.len();
            for (ty, &next) in carried.iter_mut().zip(region.results.iter().skip(1)) {
                for (dim, next) in ty.shape.iter_mut().zip(self.shape(next)) {
                    if !symbols.contains(dim) && !self.function().facts.equal(*dim, next) {
                        *dim = self.fresh_symbol();
                        symbols.push(*dim);
                    }
                }
            }
            if symbols.len() == known {
                let operands: Values = std::iter::once(condition).chain(initial.iter().copied()).collect();
                return self.emit_with(&WHILE, &operands, defining(symbols), vec![region], &[]);
            }
        }
    }
}
