//! The kernel of contractions that share an epilogue.
//!
//! A task multiplies a block of rows by one panel, over the whole depth. Each tile goes through the epilogue as soon as
//! it is summed, so its stores drain while the next is computed.

use irc_dialects::Result;
use irc_dialects::shape::Dim;

use super::form::{Form, Point};
use super::left::Left;
use super::pack::Packing;
use super::tile::{Ahead, Product, Rows, Tile};
use super::vectors::for_each_vector;
use crate::fusion::Group;
use crate::fusion::index::{digits, typical};
use crate::lower::Target;
use crate::lower::kernel::{Builder, Pointer, Val};
use crate::lower::launch::{Buffer, Phase};
use crate::lower::loops::Evaluator;

/// A right operand up to this size stays in the second-level cache while the rows go by.
const CACHED_ELEMENTS: i64 = 48 << 10;
/// Tiles in a task where it does, and where each panel comes from further away and should be used for longer.
const TILES_IF_CACHED: usize = 4;
const TILES_IF_STREAMED: usize = 64;

/// A contraction whose operands are ready.
pub struct Prepared<'a> {
    pub form: Form<'a>,
    pub left: Left,
    pub right: Buffer,
}

pub fn phase(group: &Group, members: &[Prepared], tile: Tile, target: Target) -> Result<Phase> {
    let form = &members[0].form;
    let (batches, rows) = (form.extent(&form.batch), form.extent(&form.rows));
    let panels = Packing::new(group, form, tile).panels();
    let depth: Dim = members.iter().map(|member| member.left.depth.extent()).sum();
    let is_cached = typical(panels * depth * tile.width()) <= CACHED_ELEMENTS;
    let (blocks, block_rows) = row_blocks(rows, tile, if is_cached { TILES_IF_CACHED } else { TILES_IF_STREAMED });
    let tasks = batches * blocks * panels;

    let k = Builder::new(target);
    let (begin, end) = k.task_range();
    let task = digits(k.new_index(k.begin_for(begin, end, 1, &[]).index, tasks), &[batches, blocks, panels]);
    let (batch, panel) = (task[0], task[2]);
    let first = k.mul(task[1], block_rows);
    let count = if blocks == Dim::ONE { k.dim(rows) } else { k.min(k.sub(rows, first), block_rows) };
    let step = tile.step_ahead(&k, tile.tiles(&k, count));

    let turn = tile.begin_rows(&k, count);
    let mut sums = Vec::new();
    for Prepared { form, left, right } in members {
        let length = Packing::new(group, form, tile).panel_length();
        let element = group.function.ty(form.right_value()).element;
        let panel = k.offset(k.buffer(*right, element), (batch * panels + panel) * length);
        let ahead = (!is_cached).then(|| Ahead::new(&k, k.offset(panel, length), step, turn, &left.depth));
        let product =
            Product { depth: &left.depth, panel, ahead, sums: tile.sums(&k), sums_stride: tile.width().into() };
        tile.multiply(&k, turn, |row| left.row(&k, form, batch, k.new_index(k.add(first, row), rows)), &product);
        sums.push((form, product.sums));
    }
    epilogue(&k, group, &sums, tile, batch, Rows { first: k.add(first, turn.first), ..turn }, k.dim(panel))?;
    k.end_for(&[]);
    k.end_for(&[]);
    // A row that is multiplied alone costs as much memory traffic as a whole tile.
    Ok(k.finish(tasks, batches * rows.ceil_div(tile.rows) * panels * (depth + tile.rows) * tile.width()))
}

/// Stores whatever hangs on one tile of each contraction's sums.
pub fn epilogue(
    k: &Builder,
    group: &Group,
    sums: &[(&Form, Pointer)],
    tile: Tile,
    batch: Dim,
    rows: Rows,
    panel: Val,
) -> Result<()> {
    let form = sums[0].0;
    let columns = form.extent(&form.columns);
    let start = k.mul(panel, tile.width());
    let end = k.min(k.add(start, tile.width()), columns);
    for_each_vector(k, k.mul(panel, tile.vectors), end, columns, |column, lanes| {
        let line = k.begin_for(0, rows.count, 1, &[]).index;
        let row = k.new_index(k.add(rows.first, line), form.extent(&form.rows));
        let mut evaluator = Evaluator::new(k, group);
        for (form, sums) in sums {
            let sum = k.load(k.offset(*sums, k.sub(column, start)), k.mul(line, tile.width()), tile.lanes, None);
            evaluator.provide(form.node.result, k.cast(sum, form.node.description.ty.element));
        }
        let index = form.result_index(&form.positions(Point { batch, row, column, depth: Dim::ZERO }));
        evaluator.store_results(form.node.result, &index, lanes)?;
        k.end_for(&[]);
        Ok(())
    })
}

/// Cuts rows into equal blocks of whole tiles. Gives their number and size; the last may be short or empty.
pub fn row_blocks(rows: Dim, tile: Tile, most_tiles: usize) -> (Dim, Dim) {
    let tiles = rows.ceil_div(tile.rows);
    let blocks = tiles.ceil_div(most_tiles);
    (blocks, tiles.ceil_div(blocks.max(1)) * tile.rows)
}
