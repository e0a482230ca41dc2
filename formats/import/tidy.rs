//! The last step of an import: drops what folding has left unread, and writes single numbers in place.

use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Function, Op, Scalar, Semantics, Value, ValueData};
use irc_dialects::shape::Dim;
use irc_dialects::{Name, Result, tensor};
use rustc_hash::{FxHashMap, FxHashSet};

pub fn run(mut function: Function) -> Result<Function> {
    let mut ops = std::mem::take(&mut function.ops);
    inline_numbers(&mut function, &mut ops, &mut FxHashMap::default())?;
    let live = Live::after_sweeping(&function, &mut ops);
    function.ops = ops;
    function.params_mut().retain(|param| param.weight.is_none() || live.values.contains(&param.value));
    function.retyped()
}

/// The values that the outputs are computed from.
pub fn live_values(function: &Function) -> FxHashSet<Value> {
    Live::after_sweeping(function, &mut function.ops.clone()).values
}

/// The number with the fewest digits that is the same `f32`.
pub fn shortest(value: f64) -> f64 {
    let narrow = value as f32;
    narrow.to_string().parse().ok().filter(|short: &f64| *short as f32 == narrow).unwrap_or(value)
}

fn inline_numbers(function: &mut Function, ops: &mut [Op], numbers: &mut FxHashMap<Value, Scalar>) -> Result<()> {
    for op in ops {
        for region in op.regions_mut() {
            inline_numbers(function, &mut region.ops, numbers)?;
        }
        if *op.def == tensor::CONSTANT && function.ty(op.result()).rank() == 0 {
            numbers.extend(op.attrs.scalars("values")?.pop().map(|number| (op.result(), number)));
        }
        if matches!(op.def.semantics(), Semantics::Opaque { .. }) {
            continue;
        }
        for operand in &mut op.operands {
            let Some(&number) = numbers.get(operand) else { continue };
            let ty = function.ty(*operand).clone();
            let literal = Some(match number {
                Scalar::Float(value) if ty.element == ElementType::F32 => shortest(value).into(),
                _ => number,
            });
            *operand = function.add_value(ValueData { ty: ty.into(), name: "".into(), derived: true, literal });
        }
    }
    Ok(())
}

/// What the operations after some point read.
#[derive(Default)]
struct Live {
    values: FxHashSet<Value>,
    dims: FxHashSet<Dim>,
    symbols: FxHashSet<Name>,
}

impl Live {
    fn after_sweeping(function: &Function, ops: &mut Vec<Op>) -> Self {
        let mut live = Self::default();
        function.outputs().iter().for_each(|output| live.read(function, output.value));
        live.sweep(function, ops);
        live
    }

    fn read_dim(&mut self, dim: Dim) {
        if self.dims.insert(dim) {
            self.symbols.extend(dim.symbols());
        }
    }

    fn read(&mut self, function: &Function, value: Value) {
        self.values.insert(value);
        function.value(value).dims().for_each(|dim| self.read_dim(dim));
    }

    fn sweep(&mut self, function: &Function, ops: &mut Vec<Op>) {
        ops.reverse();
        ops.retain_mut(|op| {
            let is_read = op.results.iter().any(|result| self.values.contains(result));
            if !is_read && !op.defined_symbols().iter().any(|symbol| self.symbols.contains(symbol)) {
                return false;
            }
            for region in op.regions_mut() {
                region.results.iter().for_each(|&result| self.read(function, result));
                self.sweep(function, &mut region.ops);
            }
            op.operands.iter().for_each(|&operand| self.read(function, operand));
            op.attrs.for_each_dim(|dim| self.read_dim(dim));
            true
        });
        ops.reverse();
    }
}
