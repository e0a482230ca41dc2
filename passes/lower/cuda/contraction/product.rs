//! One product with its epilogue, such as a convolution. Its operands are computed as they are staged, so the windows
//! of an image are never written out.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::shape::Dim;

use super::operand::matrix;
use super::tile::{SIDE, Tile, squares};
use crate::fusion::index::typical;
use crate::fusion::{Group, Node};
use crate::lower::cuda::Gpu;
use crate::lower::cuda::grid::{BUSY_BLOCKS, Segment, apart, exceeds, settled, unflattened};
use crate::lower::form::{Coordinates, Form};
use crate::lower::kernel::elements::{Evaluator, Lanes};
use crate::lower::kernel::{KernelBuilder, Val};
use crate::lower::launch::Launch;

/// With fewer rows, columns or steps of depth, most of a tile would be padding.
const LEAST_EXTENT: i64 = 4;
/// Where there are few squares, as in the gradient of a filter, the depth is cut into parts of at least this length.
const LEAST_PART: i64 = 512;

/// None for a product that is too thin for tiles.
pub fn lower(group: &Group, node: &Node, gpu: Gpu) -> Result<Option<Launch>> {
    let forms = [1, 0].map(|right| Form::new(group, node, right));
    let last = node
        .description
        .result
        .iter()
        .flat_map(|dim| dim.factors())
        .rfind(|&factor| node.description.factors[factor].size != Dim::ONE);
    let form = forms.iter().find(|form| form.columns.last() == last.as_ref()).unwrap_or(&forms[0]);
    let [batches, rows, columns, depth] =
        [&form.batch, &form.rows, &form.columns, &form.depth].map(|axis| form.extent(axis));
    if [rows, columns, depth].into_iter().any(|extent| typical(extent) < LEAST_EXTENT) {
        return Ok(None);
    }

    let (tile, [down, across]) = (Tile::of(group, node, gpu), squares([rows, columns]).map(settled));
    let (blocks, count) = (settled(batches * down * across), settled(batches * rows * columns));
    let parts = settled(Dim::from(BUSY_BLOCKS).floor_div(blocks.max(1)).min(depth.floor_div(LEAST_PART)).max(1));
    let parts = if (parts * count * exceeds(parts, 1)).is_valid() { parts } else { Dim::ONE };
    let mut launch = Launch::default();
    let partials = launch.add_temporary(tile.sum_type, parts * count * exceeds(parts, 1));
    let finish = |k: &KernelBuilder, at: [Val; 3], sum: Val| {
        let [batch, row, column] = [0, 1, 2].map(|axis| k.new_index(at[axis], [batches, rows, columns][axis]));
        let positions = form.positions(Coordinates { batch, row, column, depth: Dim::ZERO });
        store_results(k, group, node, &positions, sum)
    };

    let multiplying = Segment::in_stage(0, parts * blocks, |k, block| {
        let at = unflattened(k, block, &[parts, batches, down, across]);
        let (part, batch, corner) = (at[0], k.new_index(at[1], batches), [k.mul(at[2], SIDE), k.mul(at[3], SIDE)]);
        let origin = Coordinates { batch, ..Coordinates::ORIGIN };
        let left = matrix(k, group, form.left_value(), [rows, depth], |[row, depth]| {
            form.left_index(&form.positions(Coordinates { row, depth, ..origin }))
        });
        let right = matrix(k, group, form.right_value(), [columns, depth], |[column, depth]| {
            form.right_index(&form.positions(Coordinates { column, depth, ..origin }))
        });
        let bound = |part: Val| k.mul(k.div_index(k.mul(part, depth.ceil_div(tile.slice())), parts), tile.slice());
        let sums = tile.multiply(k, [&left, &right], corner, [bound(part), bound(k.add(part, 1))], &tile.zeros(k))?;
        tile.each_sum(k, &sums, corner, [rows, columns], |[row, column], sum| {
            let put_aside = || {
                let number = k.add(k.mul(k.add(k.mul(at[1], rows), row), columns), column);
                k.store(k.buffer(partials, tile.sum_type), k.add(k.mul(part, count), number), sum, None);
                Ok(Vec::new())
            };
            k.try_if_else(k.less(1, parts), put_aside, || finish(k, [at[1], row, column], sum).map(|()| Vec::new()))
                .map(drop)
        })
    });
    let adding = Segment::of_threads(1, count, |k, number| {
        let sum = k.fold(number, parts * count, count, &[k.integer(0, tile.sum_type)], |at, sum| {
            vec![k.add(sum[0], k.load(k.buffer(partials, tile.sum_type), at, 1, None))]
        });
        let at = unflattened(k, number, &[batches, rows, columns]);
        finish(k, [at[0], at[1], at[2]], sum[0])
    });
    launch.phases = apart(vec![multiplying, adding.only_if(exceeds(parts, 1))])?;
    Ok(Some(launch))
}

/// Stores whatever hangs on one sum of a product, where its factors stand at `positions`.
fn store_results(k: &KernelBuilder, group: &Group, product: &Node, positions: &[Dim], sum: Val) -> Result<()> {
    let mut evaluator = Evaluator::new(k, group);
    evaluator.provide(product.result, k.cast(sum, product.description.ty.element));
    evaluator.store_results(product.result, &product.result_index(positions), Lanes::SCALAR)
}
