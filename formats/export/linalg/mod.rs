//! A program in upstream MLIR's `linalg`, `tensor`, `scf`, `arith` and `math`, with unbound sizes as `?`.
//!
//! A primitive whose steps may run in any order is a `linalg.generic` (`generic`). The others are loops over tensors
//! (`sequential`). Both compute the description's body in `point`.

mod calls;
mod control;
mod generic;
mod point;
mod scalars;
mod sequential;
mod signature;
mod sizes;
mod sort;
mod tensors;

use irc_dialects::dist::Mesh;
use irc_dialects::internal::*;
use irc_dialects::ir::{Combine, FactorKind, Function, Op, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, cf, ensure, fusion, interrupt, tensor};
use rustc_hash::FxHashMap;

use self::calls::Callees;
use self::point::Nest;
use self::tensors::Tensor;
use super::lines::Lines;

/// Writes a function that has no composite. Layouts are left out.
pub fn write(function: &Function) -> Result<String> {
    let is_spmd = |mesh: &Mesh| mesh.time().is_none() && mesh.chosen_ranks().is_none();
    let differs_by_rank = function.is_staged() || (function.is_partitioned() && !function.meshes().iter().all(is_spmd));
    ensure!(
        !differs_by_rank,
        Unsupported,
        "a pipeline, or a mesh that lists its ranks, can be written as linalg only before `partition`"
    );
    let mut callees = Callees::default();
    let main = Writer::new(function, &mut callees).main()?;
    Ok(format!("module {{\n{main}{}}}\n", callees.text()))
}

/// Writes one function of the module.
struct Writer<'a> {
    function: &'a Function,
    callees: &'a mut Callees,
    lines: Lines,
    tensors: FxHashMap<Value, Tensor>,
    /// For each open region, the `index` values that it has computed.
    indices: Vec<FxHashMap<Dim, String>>,
    /// The argument that says which rank runs a partitioned program.
    rank: Option<String>,
}

impl<'a> Writer<'a> {
    fn new(function: &'a Function, callees: &'a mut Callees) -> Self {
        let (tensors, indices) = (FxHashMap::default(), vec![FxHashMap::default()]);
        Self { function, callees, lines: Lines::new(), tensors, indices, rank: None }
    }

    fn block(&mut self, ops: &[Op]) -> Result<()> {
        for op in ops {
            interrupt::check()?;
            self.lines.name_after(&op.origin().value);
            let results = self.operation(op).map_err(|error| super::blame(op, error))?;
            self.bind_symbols(&op.defined_symbols(), &results)?;
            self.tensors.extend(op.results.iter().copied().zip(results));
        }
        Ok(())
    }

    /// A value as a tensor, though it be a number.
    fn tensor(&mut self, value: Value) -> Result<Tensor> {
        let data = self.function.value(value);
        match data.literal {
            Some(number) => self.listed(&[number], &data.ty),
            None => Ok(self.tensors[&value].clone()),
        }
    }

    fn tensors(&mut self, values: &[Value]) -> Result<Vec<Tensor>> {
        values.iter().map(|&value| self.tensor(value)).collect()
    }

    fn operation(&mut self, op: &Op) -> Result<Vec<Tensor>> {
        if let Some(description) = self.function.describe(op)? {
            let result = self.primitive(&Nest { description, operands: &op.operands })?;
            return Ok(vec![self.cast(result, &self.function.ty(op.result()).shape)]);
        }
        match op.def {
            def if def == &tensor::CONSTANT => {
                Ok(vec![self.listed(&op.attrs.scalars("values")?, self.function.ty(op.result()))?])
            }
            def if def == &tensor::extra::ARGSORT => Ok(vec![self.argsort(op)?]),
            def if def == &tensor::extra::NONZERO => Ok(vec![self.nonzero(op)?]),
            def if def == &tensor::extra::EXTENT => Ok(vec![self.extent(op)?]),
            def if def == &tensor::extra::BITCAST => {
                let (x, to) = (self.tensor(op.operands[0])?, self.function.ty(op.result()).element);
                Ok(vec![self.mapped(x, to, |this, element| Ok(this.bitcast(element, to)))?])
            }
            def if def == &cf::IF => self.branch(op),
            def if def == &cf::WHILE => self.repeat(op),
            def if def == &fusion::GROUP => self.call_kernel(op),
            _ => self.call_declared(op),
        }
    }

    fn primitive(&mut self, nest: &Nest<'_>) -> Result<Tensor> {
        let (factors, ty) = (&nest.description.factors, &nest.description.ty);
        let is_empty = factors.iter().any(|factor| factor.size == Dim::ZERO);
        match nest.description.combine {
            Combine::Update(_) if is_empty => self.tensor(nest.operands[0]),
            Combine::Fold(reducer) if is_empty => self.filled(reducer.identity(ty.element), ty.element, &ty.shape),
            _ if is_empty => self.filled(0.into(), ty.element, &ty.shape),
            Combine::Assign => self.assign(nest),
            Combine::Fold(reducer) if factors.iter().any(|factor| factor.kind == FactorKind::Scanned) => {
                self.scan(nest, reducer)
            }
            Combine::Fold(reducer) => self.fold(nest, reducer),
            Combine::Locate(reducer) => self.locate(nest, reducer),
            Combine::Update(reducer) => self.update(nest, reducer),
            other => Err(super::unknown(other)),
        }
    }
}
