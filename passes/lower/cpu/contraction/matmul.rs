//! The kernel of contractions that share an epilogue.
//!
//! A task multiplies a block of rows by a few panels, over the whole depth. Each tile goes through the epilogue as soon as
//! it is summed, so its stores drain while the next is computed. A panel that is too deep for the cache is taken in
//! slabs, and the tiles' sums wait in between. The operands are made ready by earlier phases, or by each task for itself.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{self, F32, F64};
use irc_dialects::shape::Dim;

use super::dot::Dot;
use super::left::{Left, OwnRows};
use super::nibbles::Nibbles;
use super::pack::Packing;
use super::tile::{Ahead, Depth, Product, Rows, Strips, Tile};
use crate::fusion::Group;
use crate::fusion::index::{digits, typical};
use crate::lower::cpu::cache_hints::CacheHints;
use crate::lower::cpu::vectors::{even_part, for_each_vector, is_multiple};
use crate::lower::form::{Coordinates, Form};
use crate::lower::kernel::{KernelBuilder, Pointer, Val};
use crate::lower::launch::{Buffer, Phase};

/// A right operand up to this size stays in the second-level cache while the rows go by.
const CACHED_ELEMENTS: i64 = 48 << 10;
/// Tiles down a task where it does, and where each panel comes from further away and should be used for longer.
const TILES_IF_CACHED: usize = 4;
const TILES_IF_STREAMED: usize = 64;
/// And where the task has packed the panels itself.
const TILES_IF_PACKING: usize = 192;
/// No copy is made of the whole of an operand with more elements.
const MOST_COPIED_ELEMENTS: i64 = 4 << 20;
/// A task takes as many panels as have this many elements, so that shallow products write long pieces of their rows.
const BAND_ELEMENTS: i64 = 16 << 10;
/// Many rows come from beyond the second-level cache, once for each band. Bands are then wider, while that leaves the
/// threads enough tasks.
const MANY_ROWS: i64 = 96;
const WIDE_BAND_ELEMENTS: i64 = 48 << 10;
const TASKS_A_THREAD: i64 = 8;
/// A panel beyond this size would not stay in the second-level cache beside the next, which is being fetched.
const DEEP_ELEMENTS: i64 = 96 << 10;
const SLAB_ELEMENTS: i64 = 48 << 10;
/// The sums of more slabs than this are added in `f64`.
const FEW_SLABS: i64 = 32;

/// A contraction whose operands are ready.
pub struct Prepared<'a> {
    pub form: Form<'a>,
    pub left: Left,
    /// None if each task packs its own panels.
    pub right: Option<Buffer>,
}

impl Prepared<'_> {
    /// Its 4-bit weights, if there may be enough rows to share a copy of them in `f32`.
    fn unpacks(&self, tile: Tile) -> Option<Nibbles> {
        let Dot::Nibbles(nibbles) = self.left.depth.dot else { return None };
        (!self.form.extent(&self.form.rows).is_at_most(tile.rows.into())).then_some(nibbles)
    }

    /// The lines of a panel as the tiles read it.
    fn lines(&self, tile: Tile) -> Dim {
        let depth = &self.left.depth;
        depth.extent() * self.unpacks(tile).map_or(depth.dot.lines(), |nibbles| nibbles.block)
    }
}

/// Whether tasks had better pack their own panels: because the operand is large, or because each panel is then still
/// packed only once, and is used while it is in the cache.
pub fn packs_by_bands(form: &Form, tile: Tile) -> bool {
    let [batches, rows, columns, depth] =
        [&form.batch, &form.rows, &form.columns, &form.depth].map(|it| form.extent(it));
    let panels = typical(batches * columns.ceil_div(tile.width()));
    let is_one_block = rows.is_at_most((TILES_IF_PACKING * tile.rows).into());
    let is_large = typical(batches * columns * depth) > MOST_COPIED_ELEMENTS;
    is_large && panels >= TASKS_A_THREAD || is_one_block && panels >= TASKS_A_THREAD * tile.target.threads as i64
}

/// Whether tasks had better copy their own rows, if a copy is needed: the operand is large, and has several blocks.
pub fn copies_by_blocks(form: &Form, tile: Tile) -> bool {
    let [batches, rows, depth] = [&form.batch, &form.rows, &form.depth].map(|axis| form.extent(axis));
    typical(batches * rows * depth) > MOST_COPIED_ELEMENTS
        && typical(batches * rows.ceil_div(TILES_IF_PACKING * tile.rows)) > 2
}

pub fn phase(group: &Group, members: &[Prepared], tile: Tile) -> Result<Phase> {
    let matmul = Matmul::new(group, members, tile);
    let Matmul { batches, rows, panels, depth, blocks, bands, .. } = matmul;
    let tasks = batches * blocks * bands;

    let k = KernelBuilder::new(tile.target.capabilities());
    let strips = Strips::new(&k, tile, k.dim(rows));
    k.for_each_task(tasks, |task| {
        let at = digits(task, &[batches, blocks, bands]);
        let [top, bottom] = even_part(&k, strips.count, k.dim(at[1]), blocks);
        let band = match matmul.panels_in_a_band {
            1 => [k.dim(at[2]), k.dim(at[2] + 1)],
            _ => even_part(&k, panels, k.dim(at[2]), bands),
        };
        let task_alone = Task { batch: at[0], strips, top, bottom, band, own: &[] };
        let is_new_block = k.or(k.equal(task, k.task_range().0), k.equal(at[2], 0));
        let task = Task { own: &matmul.prepare(&k, task_alone, is_new_block)?, ..task_alone };
        let Some(slabs) = matmul.slabs else { return matmul.pass(&k, task, None) };
        let count = k.select(task.has_several_strips(&k), k.dim(slabs), k.index(1));
        k.try_for_each(0, count, 1, |number| matmul.pass(&k, task, Some(Slab { number, count })))
    })?;
    // A row that is multiplied alone costs as much memory traffic as a whole tile.
    Ok(k.finish(tasks, batches * rows.ceil_div(tile.rows) * panels * (depth + tile.rows) * tile.width()))
}

/// The schedule: a task takes one block of the rows and one band of the panels, in one batch.
struct Matmul<'a> {
    group: &'a Group<'a>,
    members: &'a [Prepared<'a>],
    tile: Tile,
    batches: Dim,
    rows: Dim,
    panels: Dim,
    /// Of all members together.
    depth: Dim,
    /// Whether the right operands stay in the cache, and need not be fetched ahead.
    is_cached: bool,
    tiles_in_a_block: usize,
    blocks: Dim,
    bands: Dim,
    panels_in_a_band: i64,
    /// How many slabs the depth is cut into, if a panel is too deep for the cache.
    slabs: Option<Dim>,
    has_many_slabs: bool,
}

#[derive(Clone, Copy)]
struct Task<'a> {
    batch: Dim,
    /// All strips, and the range of those that the task has.
    strips: Strips,
    top: Val,
    bottom: Val,
    /// The range of its panels.
    band: [Val; 2],
    /// For each member.
    own: &'a [Own],
}

/// What a task has made ready for itself.
#[derive(Clone, Copy)]
struct Own {
    rows: Option<OwnRows>,
    panels: Option<Pointer>,
    /// Room for the band's 4-bit weights in `f32`.
    unpacked: Option<Pointer>,
}

impl Task<'_> {
    /// A single strip uses nothing twice.
    fn has_several_strips(self, k: &KernelBuilder) -> Val {
        k.less(k.add(self.top, 1), self.bottom)
    }
}

#[derive(Clone, Copy)]
struct Slab {
    number: Val,
    count: Val,
}

/// A slab of a panel, or all of it.
struct Part {
    depth: Depth,
    /// Where it begins in a row of the left operand.
    in_row: Val,
    panel: Pointer,
    /// The elements from one whole panel to the next.
    length: Dim,
    unpacked: Option<Pointer>,
}

impl<'a> Matmul<'a> {
    fn new(group: &'a Group<'a>, members: &'a [Prepared<'a>], tile: Tile) -> Self {
        let form = &members[0].form;
        let (batches, rows) = (form.extent(&form.batch), form.extent(&form.rows));
        let panels = form.extent(&form.columns).ceil_div(tile.width());
        let depth: Dim = members.iter().map(|member| member.lines(tile)).sum();
        let panel_elements = depth * tile.width();
        let is_cached = typical(panels * panel_elements) <= CACHED_ELEMENTS;
        let tiles_in_a_block = match members.iter().any(|member| member.right.is_none()) {
            true => TILES_IF_PACKING,
            false if is_cached => TILES_IF_CACHED,
            false => TILES_IF_STREAMED,
        };
        let blocks = rows.ceil_div(tile.rows * tiles_in_a_block);
        let [narrow, wide] = [BAND_ELEMENTS, WIDE_BAND_ELEMENTS].map(|band| band / typical(panel_elements).max(1));
        let shared_out = typical(batches * blocks * panels) / (TASKS_A_THREAD * tile.target.threads as i64);
        let panels_in_a_band = if typical(rows) < MANY_ROWS { narrow } else { shared_out.clamp(narrow, wide) }.max(1);
        let bands = panels.ceil_div(panels_in_a_band);
        let slabs = (typical(panel_elements) > DEEP_ELEMENTS).then(|| {
            let most = members.iter().fold(Dim::ONE, |most, member| most.max(member.left.depth.major()));
            panel_elements.ceil_div(SLAB_ELEMENTS).clamp(1, most)
        });
        let has_many_slabs = tile.sum == F32 && slabs.is_some_and(|slabs| !slabs.is_at_most(FEW_SLABS.into()));
        Matmul {
            group,
            members,
            tile,
            batches,
            rows,
            panels,
            depth,
            is_cached,
            tiles_in_a_block,
            blocks,
            bands,
            panels_in_a_band,
            slabs,
            has_many_slabs,
        }
    }

    /// Copies the rows and packs the panels that no earlier phase has. Rows last from one task to the next.
    fn prepare(&self, k: &KernelBuilder, task: Task, is_new_block: Val) -> Result<Vec<Own>> {
        let (group, target, mut all) = (self.group, self.tile.target, Vec::<Own>::new());
        let range = [task.top, task.bottom].map(|strip| task.strips.rows(k, strip).first);
        for member @ Prepared { form, left, right } in self.members {
            let is_same =
                |other: &Prepared| other.form.left_element() == form.left_element() && other.form.depth == form.depth;
            let mut rows =
                self.members.iter().zip(&all).find(|(other, _)| is_same(other)).and_then(|(_, own)| own.rows);
            if left.buffer.is_none() && rows.is_none() {
                let own =
                    OwnRows::new(k, form, range[0], self.rows.min(self.tiles_in_a_block * self.tile.rows), target);
                k.guard(is_new_block, || own.fill(k, group, form, task.batch, range, target))?;
                rows = Some(own);
            }
            let packing = Packing::new(group, form, &left.depth, self.tile);
            let length = self.panels.min(self.panels_in_a_band) * packing.panel_length();
            let panels = right.is_none().then(|| k.scratch(packing.element, length));
            panels.into_iter().try_for_each(|to| packing.pack_band(k, task.batch, task.band, to))?;
            let floats = self.panels.min(self.panels_in_a_band) * member.lines(self.tile) * self.tile.width();
            let unpacked = member.unpacks(self.tile).map(|_| k.scratch(F32, floats));
            all.push(Own { rows, panels, unpacked });
        }
        Ok(all)
    }

    /// Goes over the tiles of a task, for one slab of the depth or for all of it.
    fn pass(&self, k: &KernelBuilder, task: Task, slab: Option<Slab>) -> Result<()> {
        for (number, member) in self.members.iter().enumerate() {
            let Some(nibbles) = member.unpacks(self.tile) else { continue };
            k.when(task.has_several_strips(k), || {
                k.for_each(task.band[0], task.band[1], 1, |panel| {
                    let part = self.part(k, number, task, panel, slab);
                    let to = part.unpacked.expect("there is room");
                    nibbles.unpack(k, [part.panel, to], k.dim(part.depth.extent()), self.tile);
                });
            });
        }
        k.try_for_each(task.top, task.bottom, 1, |strip| {
            let rows = task.strips.rows(k, strip);
            let tile = |panel| {
                let multiply =
                    |member: usize| (&self.members[member].form, self.multiply(k, member, task, strip, panel, slab));
                let sums: Vec<(&Form, Pointer)> = (0..self.members.len()).map(multiply).collect();
                let finish = || epilogue(k, self.group, &sums, self.tile, task.batch, rows, panel);
                match slab {
                    Some(slab) => k.guard(k.equal(k.add(slab.number, 1), slab.count), finish),
                    None => finish(),
                }
            };
            let [first, end] = task.band;
            if self.panels_in_a_band == 1 { tile(first) } else { k.try_for_each(first, end, 1, tile) }
        })
    }

    fn part(&self, k: &KernelBuilder, member: usize, task: Task, panel: Val, slab: Option<Slab>) -> Part {
        let (member @ Prepared { form, left, right }, own) = (&self.members[member], task.own[member]);
        let (packing, in_band) = (Packing::new(self.group, form, &left.depth, self.tile), k.sub(panel, task.band[0]));
        let shared = right.map(|right| (k.buffer(right, packing.element), k.add(task.batch * self.panels, panel)));
        let (panels, number) = shared.or(own.panels.map(|panels| (panels, in_band))).expect("it lies somewhere");
        let (depth, [in_row, in_depth]) = match slab {
            Some(slab) => left.depth.slab(k, slab.number, slab.count),
            None => (left.depth.clone(), [k.index(0); 2]),
        };
        let length = packing.panel_length();
        let panel = k.offset(panels, k.mul(number, length));
        let panel = k.offset(panel, k.mul(in_depth, depth.panel_step(self.tile)));
        let floats = member.lines(self.tile) * self.tile.width();
        let unpacked = own.unpacked.map(|room| k.offset(room, k.mul(in_band, floats)));
        Part { depth, in_row, panel, length, unpacked }
    }

    /// Computes one tile of a member, and gives the place of its sums so far.
    fn multiply(
        &self,
        k: &KernelBuilder,
        member: usize,
        task: Task,
        strip: Val,
        panel: Val,
        slab: Option<Slab>,
    ) -> Pointer {
        let (Prepared { form, left, right }, own, tile) = (&self.members[member], task.own[member], self.tile);
        let Part { depth, in_row, panel, length, unpacked } = self.part(k, member, task, panel, slab);
        let next = if slab.is_some() { depth.extent() * tile.width() } else { length * self.panels_in_a_band };
        let (turn, turns) = (k.sub(strip, task.top), k.sub(task.bottom, task.top));
        let is_near = self.is_cached || right.is_none() && slab.is_none();
        let ahead = (!is_near).then(|| Ahead::new(k, k.offset(panel, next), tile, [turn, turns], &depth));
        let product =
            Product { depth: &depth, panel, ahead, sums: tile.sums(k), sums_stride: tile.width().into(), adds: false };
        let row = |row| k.offset(left.row(k, form, own.rows, task.batch, k.new_index(row, self.rows)), in_row);
        let rows = task.strips.rows(k, strip);
        let multiply = |product: &Product| {
            tile.multiply(k, task.strips, rows, row, product);
            Vec::new()
        };
        match unpacked {
            Some(panel) => {
                let of_floats = Product { depth: &depth.unpacked(), panel, ahead: None, ..product };
                k.if_else(task.has_several_strips(k), || multiply(&of_floats), || multiply(&product))
            }
            None => multiply(&product),
        };
        match slab {
            None => product.sums,
            Some(slab) if self.has_many_slabs => {
                tile.add_to_totals(k, self.kept_sums(k, F64, turn), rows, k.equal(slab.number, 0), &product);
                product.sums
            }
            Some(slab) => running_sums(k, tile, [self.kept_sums(k, tile.sum, turn), product.sums], slab.number, rows),
        }
    }

    /// Where the sums of one of the task's strips wait for the next slab.
    fn kept_sums(&self, k: &KernelBuilder, element: ElementType, strip: Val) -> Pointer {
        let length = self.tile.rows * self.tile.width();
        k.offset(k.scratch(element, (self.tiles_in_a_block * length).into()), k.mul(strip, length))
    }
}

/// Adds a slab's sums to those of the slabs before it.
fn running_sums(k: &KernelBuilder, tile: Tile, [running, sums]: [Pointer; 2], slab: Val, rows: Rows) -> Pointer {
    k.for_each(0, k.mul(rows.count, tile.width()), tile.lanes, |at| {
        let [new, before] = [sums, running].map(|from| k.load(from, at, tile.lanes, None));
        k.store(running, at, k.select(k.equal(slab, 0), new, k.add(before, new)), None);
    });
    running
}

/// Stores whatever hangs on one tile of each contraction's sums.
fn epilogue(
    k: &KernelBuilder,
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
        k.try_for_each(0, rows.count, 1, |line| {
            let row = k.new_index(k.add(rows.first, line), form.extent(&form.rows));
            let mut evaluator = CacheHints::plain(tile.target).evaluator(k, group);
            for (form, sums) in sums {
                let sum = k.load(k.offset(*sums, k.sub(column, start)), k.mul(line, tile.width()), count, None);
                evaluator.provide(form.node.result, k.cast(sum, form.node.description.ty.element));
            }
            let index = form.result_index(&form.positions(Coordinates { batch, row, column, depth: Dim::ZERO }));
            evaluator.store_results(form.node.result, &index, lanes)
        })
    })
}
