//! The kernel of contractions that share an epilogue.
//!
//! A task multiplies a block of rows by a few panels, over the whole depth. Each tile goes through the epilogue as soon as
//! it is summed, so its stores drain while the next is computed. A panel that is too deep for the cache is taken in
//! slabs, and the tiles' sums wait in between.

use irc_dialects::Result;
use irc_dialects::shape::Dim;

use super::form::{Form, Point};
use super::left::Left;
use super::pack::Packing;
use super::tile::{Ahead, Product, Rows, Strips, Tile};
use super::vectors::{for_each_vector, is_multiple};
use crate::fusion::Group;
use crate::fusion::index::{digits, typical};
use crate::lower::Target;
use crate::lower::kernel::{Builder, Pointer, Val};
use crate::lower::launch::{Buffer, Phase};
use crate::lower::loops::Evaluator;

/// A right operand up to this size stays in the second-level cache while the rows go by.
const CACHED_ELEMENTS: i64 = 48 << 10;
/// Tiles down a task where it does, and where each panel comes from further away and should be used for longer.
const TILES_IF_CACHED: usize = 4;
const TILES_IF_STREAMED: usize = 64;
/// A task takes as many panels as have this many elements, so that shallow products write long pieces of their rows.
const BAND_ELEMENTS: i64 = 16 << 10;
/// A panel beyond this size would not stay in the second-level cache beside the next, which is being fetched.
const DEEP_ELEMENTS: i64 = 96 << 10;
const SLAB_ELEMENTS: i64 = 48 << 10;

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
    let blocks = rows.ceil_div(tile.rows * if is_cached { TILES_IF_CACHED } else { TILES_IF_STREAMED });
    let band = (BAND_ELEMENTS / typical(depth * tile.width()).max(1)).max(1);
    let bands = panels.ceil_div(band);
    let tasks = batches * blocks * bands;

    let k = Builder::new(target);
    let strips = Strips::new(&k, tile, k.dim(rows));
    let (begin, end) = k.task_range();
    let task = digits(k.new_index(k.begin_for(begin, end, 1, &[]).index, tasks), &[batches, blocks, bands]);
    let batch = task[0];
    let [top, bottom] = share(&k, strips.count, task[1], blocks);
    // A single strip uses nothing twice.
    let slabs = (typical(depth * tile.width()) > DEEP_ELEMENTS).then(|| {
        let most = members.iter().fold(Dim::ONE, |most, member| most.max(member.left.depth.major()));
        let slabs = (depth * tile.width()).ceil_div(SLAB_ELEMENTS).clamp(1, most);
        let slabs = k.select(k.less(k.add(top, 1), bottom), k.dim(slabs), k.index(1));
        (k.begin_for(0, slabs, 1, &[]).index, slabs)
    });
    let strip = k.begin_for(top, bottom, 1, &[]).index;
    let strip_rows = strips.rows(&k, strip);
    let panel = if band == 1 {
        k.dim(task[2])
    } else {
        let [first, end] = share(&k, k.dim(panels), task[2], bands);
        k.begin_for(first, end, 1, &[]).index
    };
    let mut sums = Vec::new();
    for Prepared { form, left, right } in members {
        let length = Packing::new(group, form, tile).panel_length();
        let element = group.function.ty(form.right_value()).element;
        let panel = k.offset(k.buffer(*right, element), k.mul(k.add(batch * panels, panel), length));
        let (depth, [in_row, in_depth]) = match slabs {
            Some((slab, slabs)) => left.depth.slab(&k, slab, slabs),
            None => (left.depth.clone(), [k.index(0); 2]),
        };
        let panel = k.offset(panel, k.mul(in_depth, tile.width()));
        let next = if slabs.is_some() { depth.extent() * tile.width() } else { length * band };
        let turn = [k.sub(strip, top), k.sub(bottom, top)];
        let ahead = (!is_cached).then(|| Ahead::new(&k, k.offset(panel, next), tile, turn, &depth));
        let product = Product { depth: &depth, panel, ahead, sums: tile.sums(&k), sums_stride: tile.width().into() };
        let row = |row| k.offset(left.row(&k, form, batch, k.new_index(row, rows)), in_row);
        tile.multiply(&k, strips, strip_rows, row, &product);
        let so_far = |(slab, _)| running_sums(&k, tile, product.sums, [turn[0], slab], strip_rows);
        sums.push((form, slabs.map_or(product.sums, so_far)));
    }
    slabs.into_iter().for_each(|(slab, slabs)| k.begin_if(k.equal(k.add(slab, 1), slabs)));
    epilogue(&k, group, &sums, tile, batch, strip_rows, panel)?;
    slabs.into_iter().for_each(|_| _ = k.end_if(&[]));
    (0..2 + usize::from(band > 1) + usize::from(slabs.is_some())).for_each(|_| _ = k.end_for(&[]));
    // A row that is multiplied alone costs as much memory traffic as a whole tile.
    Ok(k.finish(tasks, batches * rows.ceil_div(tile.rows) * panels * (depth + tile.rows) * tile.width()))
}

/// Adds a slab's sums to those of the slabs before it, which are kept for each strip of the task.
fn running_sums(k: &Builder, tile: Tile, sums: Pointer, [strip, slab]: [Val; 2], rows: Rows) -> Pointer {
    let length = tile.rows * tile.width();
    let running = k.offset(k.scratch(sums.element, (TILES_IF_STREAMED * length).into()), k.mul(strip, length));
    k.for_each(0, k.mul(rows.count, tile.width()), tile.lanes, |at| {
        let [new, before] = [sums, running].map(|from| k.load(from, at, tile.lanes, None));
        k.store(running, at, k.select(k.equal(slab, 0), new, k.add(before, new)), None);
    });
    running
}

/// Where one of so many nearly equal parts of `0..count` starts and ends.
pub fn share(k: &Builder, count: Val, part: Dim, parts: Dim) -> [Val; 2] {
    [part, part + 1].map(|part| k.div_index(k.mul(count, part), parts))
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
    // A whole row of the tile at once gives the processor independent work, which long functions such as `erf` need.
    let is_wide = tile.vectors.is_power_of_two() && is_multiple(columns, tile.width());
    let count = if is_wide { tile.width() } else { tile.lanes };
    for_each_vector(k, count, k.mul(panel, tile.width() / count), end, columns, |column, lanes| {
        let line = k.begin_for(0, rows.count, 1, &[]).index;
        let row = k.new_index(k.add(rows.first, line), form.extent(&form.rows));
        let mut evaluator = Evaluator::new(k, group);
        for (form, sums) in sums {
            let sum = k.load(k.offset(*sums, k.sub(column, start)), k.mul(line, tile.width()), count, None);
            evaluator.provide(form.node.result, k.cast(sum, form.node.description.ty.element));
        }
        let index = form.result_index(&form.positions(Point { batch, row, column, depth: Dim::ZERO }));
        evaluator.store_results(form.node.result, &index, lanes)?;
        k.end_for(&[]);
        Ok(())
    })
}
