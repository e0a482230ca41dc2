//! Runs a function operation by operation, and holds each result to its type.

use super::{Evaluation, Tensor, bind_defined_symbols, element_count, in_place, reserved, scalar_tensor};
use crate::dist::Communicator;
use crate::fusion::GROUP;
use crate::ir::{Block, Evaluate, Function, Op, Semantics, Type, Value};
use crate::shape::{Bindings, List};
use crate::{Name, Result, cf, ensure, error, interrupt};

/// The outputs of a function, given one tensor for each parameter, weights included. For a partitioned
/// function these are one rank's, and `bindings` holds its coordinates.
pub fn run(
    function: &Function,
    params: &[Tensor],
    bindings: &Bindings,
    communicator: &dyn Communicator,
) -> Result<Vec<Tensor>> {
    ensure!(params.len() == function.params.len(), Internal, "the wrong number of parameters");
    let mut machine = Machine {
        function,
        values: vec![None; function.values.len()],
        last_users: vec![None; function.values.len()],
        bindings: bindings.clone(),
        communicator,
        open_loops: 0,
    };
    let inputs: Vec<Value> = function.params.iter().map(|param| param.value).collect();
    let outputs: Vec<Value> = function.outputs.iter().map(|output| output.value).collect();
    machine.find_last_users(&inputs, &function.ops, &outputs);
    for (&param, tensor) in inputs.iter().zip(params) {
        machine.define(param, tensor.clone(), &[])?;
    }
    function.ops.iter().try_for_each(|op| machine.step(op))?;
    outputs.iter().map(|&output| machine.read(output)).collect()
}

struct Machine<'a> {
    function: &'a Function,
    values: Vec<Option<Tensor>>,
    /// For each value, the last operation of its own block that uses it. None if the block yields it.
    last_users: Vec<Option<&'a Op>>,
    bindings: Bindings,
    communicator: &'a dyn Communicator,
    open_loops: usize,
}

impl<'a> Machine<'a> {
    fn find_last_users(&mut self, params: &[Value], ops: &'a [Op], results: &[Value]) {
        let own: rustc_hash::FxHashSet<&Value> = params.iter().chain(ops.iter().flat_map(|op| &op.results)).collect();
        for op in ops {
            op.for_each_use(|value| {
                if own.contains(&value) {
                    self.last_users[value.index()] = Some(op);
                }
            });
            op.regions.iter().for_each(|region| self.find_last_users(&region.params, &region.ops, &region.results));
        }
        for result in results.iter().filter(|result| own.contains(result)) {
            self.last_users[result.index()] = None;
        }
    }

    fn drop_last_uses(&mut self, op: &Op) {
        op.for_each_use(|value| {
            if self.last_users[value.index()].is_some_and(|last| std::ptr::eq(last, op)) {
                self.values[value.index()] = None;
            }
        });
    }

    fn read(&self, value: Value) -> Result<Tensor> {
        let data = self.function.value(value);
        match data.literal {
            Some(number) => scalar_tensor(number, data.ty.element, &self.bindings),
            None => self.values[value.index()].clone().ok_or_else(|| error!(Internal, "%{} has no value", data.name)),
        }
    }

    fn define(&mut self, value: Value, tensor: Tensor, symbols: &[Name]) -> Result<()> {
        let data = self.function.value(value);
        bind_defined_symbols(symbols, &data.ty, tensor.shape(), &mut self.bindings)?;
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
        interrupt::check()?;
        let operands = op.operands.iter().map(|&operand| self.read(operand)).collect::<Result<Vec<_>>>()?;
        let results = match op.def.semantics {
            Semantics::Composite(_) => run(&self.function.expand(op)?, &operands, &self.bindings, self.communicator)?,
            Semantics::Primitive { evaluate, .. } | Semantics::Opaque { evaluate, .. } => {
                self.function.requirements(op)?.iter().try_for_each(|need| self.bindings.check(need))?;
                self.evaluate(op, evaluate, operands)?
            }
        };
        self.drop_last_uses(op);
        ensure!(results.len() == op.results.len(), Internal, "{} gave {} results", op.origin, results.len());
        let symbols = op.defined_symbols();
        let mut results = op.results.iter().zip(results);
        results.try_for_each(|(&value, tensor)| self.define(value, tensor, &symbols)).map_err(|e| op.origin.blame(e))
    }

    fn evaluate(&mut self, op: &Op, evaluate: Evaluate, operands: Vec<Tensor>) -> Result<Vec<Tensor>> {
        if self.open_loops > 0 && self.updates_in_place(op, &operands) {
            self.drop_last_uses(op);
            return match op.regions.first() {
                Some(body) => self.run_region(body, operands, &[]),
                None => Ok(vec![in_place::update(op, operands).map_err(|error| op.origin.blame(error))?]),
            };
        }
        let result_types: Vec<Type> = op.results.iter().map(|&result| self.function.ty(result).clone()).collect();
        if op.def.is_primitive() {
            // An evaluation may work in 16-byte elements, and a user's may not check that it gets them.
            let shape = self.bindings.sizes(&result_types[0].shape);
            let room = shape.and_then(|shape| reserved::<i128>(element_count(&shape)?));
            room.map_err(|error| op.origin.blame(error))?;
        }
        let (bindings, communicator, symbols) = (self.bindings.clone(), self.communicator, op.defined_symbols());
        let opened = usize::from(op.def == &cf::WHILE);
        self.open_loops += opened;
        let results = evaluate(&mut Evaluation {
            operands: &operands,
            attrs: &op.attrs,
            result_types: &result_types,
            bindings: &bindings,
            communicator,
            regions: &mut |number, arguments| self.run_region(&op.regions[number], arguments, &symbols),
        });
        self.open_loops -= opened;
        // An error from inside a region already names its own operation.
        results.map_err(|error| if op.regions.is_empty() { op.origin.blame(error) } else { error })
    }

    /// Whether the operation is an update, or a group of one that reads only its own operands.
    fn updates_in_place(&self, op: &Op, operands: &[Tensor]) -> bool {
        let Some(whole) = operands.first() else { return false };
        let [body] = &op.regions[..] else { return in_place::is_update(op, whole) };
        let [inner] = &body.ops[..] else { return false };
        let is_own = |value: &Value| body.params.contains(value) || self.function.value(*value).literal.is_some();
        op.def == &GROUP
            && in_place::is_update(inner, whole)
            && inner.operands.iter().all(is_own)
            && body.results == inner.results
    }

    fn run_region(&mut self, region: &Block, arguments: Vec<Tensor>, symbols: &[Name]) -> Result<Vec<Tensor>> {
        interrupt::check()?;
        for (&param, tensor) in region.params.iter().zip(arguments) {
            self.define(param, tensor, symbols)?;
        }
        region.ops.iter().try_for_each(|inner| self.step(inner))?;
        let results = region.results.iter().map(|&result| self.read(result)).collect();
        for value in region.params.iter().chain(region.ops.iter().flat_map(|op| &op.results)) {
            self.values[value.index()] = None;
        }
        results
    }
}
