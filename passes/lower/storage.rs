//! Chooses how the values between kernels lie in memory.
//!
//! A convolution computes vectors of channels, so its result is best stored with that dim last, whatever the program's
//! order of dims is. Kernels that follow keep the order. Values that anything but a kernel touches stay row-major.

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{fusion, tensor};
use rustc_hash::{FxHashMap, FxHashSet};

const CHANNELS: usize = 1;

/// For each of some values, the dim that is stored last if it is not the last.
pub type MinorDims = Vec<Option<usize>>;

/// `preferred` gives the dims that a tiled group would like for its results, and None for other groups.
pub fn choose<'a>(function: &Function, preferred: impl Fn(&Op) -> Option<&'a MinorDims>) -> FxHashMap<Value, usize> {
    let mut exposed: FxHashSet<Value> = function.outputs().iter().map(|output| output.value).collect();
    for op in function.ops.iter().filter(|op| op.def != &fusion::GROUP) {
        op.for_each_use(|value| _ = exposed.insert(value));
    }
    let mut chosen = FxHashMap::default();
    for op in function.ops.iter().filter(|op| op.def == &fusion::GROUP) {
        for (number, &result) in op.results.iter().enumerate().filter(|(_, result)| !exposed.contains(result)) {
            let shape = &function.ty(result).shape;
            let minor = match preferred(op) {
                Some(dims) => dims[number],
                None => (op.operands.iter().find_map(|&operand| inherited(function, &chosen, operand, shape)))
                    .or_else(|| reads_channels_last(function, op, shape).then_some(CHANNELS)),
            };
            let changes_order = |&dim: &usize| shape[dim + 1..].iter().any(|&size| size != Dim::ONE);
            if let Some(dim) = minor.filter(changes_order) {
                chosen.insert(result, dim);
            }
        }
    }
    chosen
}

/// The dim that an operand stores last, if a result of this shape has the same dim.
fn inherited(function: &Function, chosen: &FxHashMap<Value, usize>, operand: Value, shape: &[Dim]) -> Option<usize> {
    let (dim, source) = (*chosen.get(&operand)?, &function.ty(operand).shape);
    (source.len() == shape.len() && source[dim] == shape[dim]).then_some(dim)
}

/// Whether a group reads images of this shape from an operand that has their channels as its last dim.
fn reads_channels_last(function: &Function, group: &Op, shape: &[Dim]) -> bool {
    let (body, rank) = (&group.regions()[0], shape.len());
    let moves_channels = |op: &Op| {
        let order = [0, rank - 1].into_iter().chain(1..rank - 1);
        op.attrs.axes("perm", rank).is_ok_and(|perm| perm.into_iter().eq(order))
    };
    let mut transposes = body.ops.iter().filter(|op| op.def == &tensor::TRANSPOSE);
    rank >= 4 && transposes.any(|op| function.ty(op.result()).shape[..] == *shape && moves_channels(op))
}
