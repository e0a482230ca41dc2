//! Runs a function operation by operation, and holds each result to its type.

use super::{Evaluation, Tensor, bind_defined_symbols, byte_size, reserved, scalar_tensor};
use crate::dist::Communicator;
use crate::ir::{Function, Op, Semantics, Type, Value};
use crate::shape::{Bindings, List};
use crate::{Name, Result, ensure, error};

/// The outputs of a function, given one tensor for each parameter, weights included. For a partitioned
/// function these are one rank's, and `bindings` holds its coordinates.
pub fn run(
    function: &Function,
    params: &[Tensor],
    bindings: &Bindings,
    communicator: &dyn Communicator,
) -> Result<Vec<Tensor>> {
    ensure!(params.len() == function.params.len(), Internal, "the wrong number of parameters");
    let values = vec![None; function.values.len()];
    let mut machine = Machine { function, values, bindings: bindings.clone(), communicator };
    for (param, tensor) in function.params.iter().zip(params) {
        machine.define(param.value, tensor.clone(), &[])?;
    }
    let mut last_use = vec![0; function.values.len()];
    for (position, op) in function.ops.iter().enumerate() {
        op.for_each_use(|value| last_use[value.index()] = position);
    }
    function.outputs.iter().for_each(|output| last_use[output.value.index()] = usize::MAX);
    for (position, op) in function.ops.iter().enumerate() {
        machine.step(op)?;
        op.for_each_use(|value| {
            if last_use[value.index()] == position {
                machine.values[value.index()] = None;
            }
        });
    }
    function.outputs.iter().map(|output| machine.read(output.value)).collect()
}

struct Machine<'a> {
    function: &'a Function,
    values: Vec<Option<Tensor>>,
    bindings: Bindings,
    communicator: &'a dyn Communicator,
}

impl Machine<'_> {
    fn read(&self, value: Value) -> Result<Tensor> {
        let data = self.function.value(value);
        match data.literal {
            Some(number) => scalar_tensor(number, data.ty.element, &self.bindings),
            None => self.values[value.index()].clone().ok_or_else(|| error!(Internal, "%{} has no value", data.name)),
        }
    }

    fn define(&mut self, value: Value, tensor: Tensor, symbols: &[Name]) -> Result<()> {
        let data = self.function.value(value);
        bind_defined_symbols(symbols, &data.ty, &tensor, &mut self.bindings)?;
        let expected = self.bindings.sizes(&data.ty.shape)?;
        let fits = tensor.element() == data.ty.element && tensor.shape() == &expected[..];
        ensure!(
            fits,
            Run,
            "%{} came out as {}, but its type {} means {}",
            data.name,
            tensor.ty(),
            data.ty,
            List(&expected)
        );
        self.values[value.index()] = Some(tensor);
        Ok(())
    }

    fn step(&mut self, op: &Op) -> Result<()> {
        let operands = op.operands.iter().map(|&operand| self.read(operand)).collect::<Result<Vec<_>>>()?;
        let results = match op.def.semantics {
            Semantics::Composite(_) => run(&self.function.expand(op)?, &operands, &self.bindings, self.communicator)?,
            Semantics::Primitive { evaluate, .. } | Semantics::Opaque { evaluate, .. } => {
                self.function.requirements(op)?.iter().try_for_each(|need| self.bindings.check(need))?;
                self.evaluate(op, evaluate, &operands)?
            }
        };
        ensure!(results.len() == op.results.len(), Internal, "{} gave {} results", op.origin, results.len());
        let symbols = op.defined_symbols();
        let mut results = op.results.iter().zip(results);
        results.try_for_each(|(&value, tensor)| self.define(value, tensor, &symbols)).map_err(|e| op.origin.blame(e))
    }

    fn evaluate(&mut self, op: &Op, evaluate: crate::ir::Evaluate, operands: &[Tensor]) -> Result<Vec<Tensor>> {
        let result_types: Vec<Type> = op.results.iter().map(|&result| self.function.ty(result).clone()).collect();
        if op.def.is_primitive() {
            // Evaluations work in 8-byte elements. Asking for the room first makes a shortage an error.
            let room = self
                .bindings
                .sizes(&result_types[0].shape)
                .and_then(|shape| reserved::<[u64; 2]>(byte_size(crate::ir::ElementType::U8, &shape)?));
            room.map_err(|error| op.origin.blame(error))?;
        }
        let (bindings, communicator, symbols) = (self.bindings.clone(), self.communicator, op.defined_symbols());
        let mut regions = |number: usize, arguments: &[Tensor]| {
            let region = &op.regions[number];
            for (&param, tensor) in region.params.iter().zip(arguments) {
                self.define(param, tensor.clone(), &symbols)?;
            }
            region.ops.iter().try_for_each(|inner| self.step(inner))?;
            region.results.iter().map(|&result| self.read(result)).collect()
        };
        let (attrs, result_types, bindings) = (&op.attrs, &result_types[..], &bindings);
        let mut evaluation =
            Evaluation { operands, attrs, result_types, bindings, communicator, regions: &mut regions };
        // An error from inside a region already names its own operation.
        evaluate(&mut evaluation).map_err(|error| if op.regions.is_empty() { op.origin.blame(error) } else { error })
    }
}
