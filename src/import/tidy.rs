//! The last step of an import: drops what folding has left unread, and writes single numbers in place.

use irc_dialects::ir::{ElementType, Function, Op, Scalar, Semantics, Value, ValueData};
use irc_dialects::{Result, tensor};
use rustc_hash::{FxHashMap, FxHashSet};

pub fn run(mut function: Function) -> Result<Function> {
    let mut ops = std::mem::take(&mut function.ops);
    inline_numbers(&mut function, &mut ops, &mut FxHashMap::default())?;
    let mut live = function.outputs.iter().map(|output| output.value).collect();
    sweep(&mut ops, &mut live);
    function.ops = ops;
    function.params.retain(|param| param.weight.is_none() || live.contains(&param.value));
    function.retyped()
}

/// The number with the fewest digits that is the same `f32`.
pub fn shortest(value: f64) -> f64 {
    let narrow = value as f32;
    narrow.to_string().parse().ok().filter(|short: &f64| *short as f32 == narrow).unwrap_or(value)
}

fn inline_numbers(function: &mut Function, ops: &mut [Op], numbers: &mut FxHashMap<Value, Scalar>) -> Result<()> {
    for op in ops {
        for region in &mut op.regions {
            inline_numbers(function, &mut region.ops, numbers)?;
        }
        if *op.def == tensor::CONSTANT && function.ty(op.result()).rank() == 0 {
            numbers.extend(op.attrs.scalars("values")?.pop().map(|number| (op.result(), number)));
        }
        if matches!(op.def.semantics, Semantics::Opaque { .. }) {
            continue;
        }
        for operand in &mut op.operands {
            let Some(&number) = numbers.get(operand) else { continue };
            let ty = function.ty(*operand).clone();
            let literal = Some(match number {
                Scalar::Float(value) if ty.element == ElementType::F32 => shortest(value).into(),
                _ => number,
            });
            *operand = function.add_value(ValueData { ty, name: "".into(), derived: true, literal });
        }
    }
    Ok(())
}

fn sweep(ops: &mut Vec<Op>, live: &mut FxHashSet<Value>) {
    ops.reverse();
    ops.retain_mut(|op| {
        if !op.results.iter().any(|result| live.contains(result)) && op.defined_symbols().is_empty() {
            return false;
        }
        for region in &mut op.regions {
            live.extend(&region.results);
            sweep(&mut region.ops, live);
        }
        live.extend(&op.operands);
        true
    });
    ops.reverse();
}
