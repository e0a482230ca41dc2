//! `gather`: windows of an operand, at starts that are clamped so that each lies inside it.

use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure};

use super::addressing::{Addressing, Keys, Label, relabel};
use super::slices::{cut, window_at};
use super::{Operator, one};
use crate::import::emitter::Emitter;
use crate::stablehlo::node::Node;

const ATTRIBUTES: &str = "offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims \
                          start_index_map index_vector_dim slice_sizes indices_are_sorted";

const KEYS: Keys = Keys {
    window_dims: "offset_dims",
    dropped_dims: "collapsed_slice_dims",
    operand_batching_dims: "operand_batching_dims",
    index_batching_dims: "start_indices_batching_dims",
    index_map: "start_index_map",
};

pub const OPERATORS: &[Operator] = &[
    one("stablehlo.gather", 2, |b, n| {
        n.dims_of_length("slice_sizes", b.rank(n.operands[0]), None).and_then(|window| gather(b, n, &window))
    })
    .with(ATTRIBUTES),
    one("stablehlo.dynamic_gather", 3, |b, n| {
        let rank = b.rank(n.operands[0]);
        n.sizes(b, 2, rank, false).and_then(|window| gather(b, n, &window))
    })
    .with(ATTRIBUTES),
];

fn gather(b: &mut Emitter, n: &Node<'_, '_>, window: &[Dim]) -> Result<Value> {
    let mut x = n.operands[0];
    let mut addressing = Addressing::read(b, n, &KEYS, x, n.operands[1])?;
    let is_single = addressing.grid.iter().all(|&size| size == Dim::ONE) && addressing.batching.is_empty();
    for (axis, &length) in window.iter().enumerate() {
        if addressing.is_batching(axis) {
            continue;
        }
        let is_dropped = !addressing.labels.contains(&Label::Window(axis));
        ensure!(!is_dropped || length == Dim::ONE, Invalid, "a collapsed dim cannot have a slice of {length}");
        x = match addressing.starts[axis] {
            None => cut(b, x, axis, Dim::ZERO, length, 1)?,
            Some(start) if is_single => {
                addressing.starts[axis] = None;
                b.reshape(start, &[]).and_then(|start| window_at(b, x, axis, start, length))?
            }
            Some(_) => x,
        };
    }
    if is_single {
        return relabel(b, x, &(0..window.len()).map(Label::Window).collect::<Vec<_>>(), &addressing.labels);
    }
    let places = addressing.places(b, x, window)?;
    let moved = places.rows_of(b, x).and_then(|rows| places.read(b, rows))?;
    relabel(b, moved, &places.labels, &addressing.labels)
}
