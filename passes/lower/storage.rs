//! Chooses how the values between kernels lie in memory.
//!
//! A convolution computes vectors of channels, so its result is best stored with that dim last, whatever the program's
//! order of dims is. Kernels that follow keep the order. Values that anything but a kernel touches stay row-major.

use irc_dialects::fusion;
use irc_dialects::ir::{Function, Op, Value};
use irc_dialects::shape::Dim;
use rustc_hash::{FxHashMap, FxHashSet};

/// For each of some values, the dim that is stored last if it is not the last.
pub type MinorDims = Vec<Option<usize>>;

/// `preferred` gives the dims that a tiled group would like for its results, and None for other groups.
pub fn choose<'a>(function: &Function, preferred: impl Fn(&Op) -> Option<&'a MinorDims>) -> FxHashMap<Value, usize> {
    let mut exposed: FxHashSet<Value> = function.outputs.iter().map(|output| output.value).collect();
    for op in function.ops.iter().filter(|op| op.def != &fusion::GROUP) {
        op.for_each_use(|value| _ = exposed.insert(value));
    }
    let mut chosen = FxHashMap::default();
    for op in function.ops.iter().filter(|op| op.def == &fusion::GROUP) {
        for (number, &result) in op.results.iter().enumerate().filter(|(_, result)| !exposed.contains(result)) {
            let shape = &function.ty(result).shape;
            let inherited = |operand: &Value| {
                let (&dim, source): (&usize, _) = (chosen.get(operand)?, &function.ty(*operand).shape);
                (source.len() == shape.len() && source[dim] == shape[dim]).then_some(dim)
            };
            let dim = preferred(op).map_or_else(|| op.operands.iter().find_map(inherited), |dims| dims[number]);
            if let Some(dim) = dim.filter(|&dim| shape[dim + 1..].iter().any(|&size| size != Dim::ONE)) {
                chosen.insert(result, dim);
            }
        }
    }
    chosen
}
