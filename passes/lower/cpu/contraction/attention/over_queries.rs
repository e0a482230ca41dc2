//! A product that sums weights over the queries. Each block adds its share to a row of sums for each key.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::F32;
use irc_dialects::shape::Dim;

use super::super::tile::{Depth, Product, Strips, Tile};
use super::QUERIES_IN_A_BLOCK;
use super::axes::{Axes, Block};
use crate::fusion::attention::Side;
use crate::fusion::index::digits;
use crate::lower::cpu::vectors::{even_part, for_each_vector};
use crate::lower::kernel::{KernelBuilder, Pointer, Val};
use crate::lower::launch::{Buffer, Phase};

const KEYS_IN_A_FINISHING_TASK: usize = 64;

pub struct OverQueries<'a> {
    axes: Axes<'a>,
    side: &'a Side,
    pub weights: usize,
    tile: Tile,
    panels: Dim,
}

impl<'a> OverQueries<'a> {
    pub fn new(axes: Axes<'a>, side: &'a Side, weights: usize) -> Self {
        let tile = Tile::choose(axes.target, side.width());
        Self { axes, side, weights, tile, panels: side.width().ceil_div(tile.width()) }
    }

    /// From one key's sums to the next.
    pub fn stride(&self) -> Dim {
        self.panels * self.tile.width()
    }

    /// Of the sums of one batch.
    pub fn length(&self) -> Dim {
        self.axes.keys * self.stride()
    }

    pub fn clear(&self, k: &KernelBuilder, sums: Pointer) {
        let zeros = k.splat(k.float(0.0, F32), self.tile.lanes);
        k.for_each(0, self.length(), self.tile.lanes, |at| k.store(sums, at, zeros, None));
    }

    pub fn multiply(&self, k: &KernelBuilder, block: Block, weights: Pointer, sums: Pointer) -> Result<()> {
        let (tile, panel_length) = (self.tile, self.axes.most_in_a_block() * self.tile.width());
        let packed = k.scratch(F32, self.panels * panel_length);
        self.axes.read_queries(k, block, (self.side, self.side.matrix), |line, along, vector| {
            let place = along.floor_div(tile.width()) * panel_length + along.modulo(tile.width());
            k.store(k.offset(packed, k.mul(line, tile.width())), place, vector, None);
        })?;

        let [first, end] = self.axes.key_range(k, block);
        let (weights, sums) = (k.offset(weights, first), k.offset(sums, k.mul(first, self.stride())));
        let depth = Depth::new([(k.new_index(block.count, (QUERIES_IN_A_BLOCK + 1).into()), block.stride)]);
        let strips = Strips::new(k, tile, k.sub(end, first));
        k.for_each(0, strips.count, 1, |strip| {
            let keys = strips.rows(k, strip);
            k.for_each(0, self.panels, 1, |panel| {
                let product = Product {
                    depth: &depth,
                    panel: k.offset(packed, k.mul(panel, panel_length)),
                    ahead: None,
                    sums: k.offset(k.offset(sums, k.mul(keys.first, self.stride())), k.mul(panel, tile.width())),
                    sums_stride: self.stride(),
                    adds: true,
                };
                tile.multiply(k, strips, keys, |key| k.offset(weights, key), &product);
            });
        });
        Ok(())
    }

    /// Adds up the sums of so many tasks, which lie end to end, and stores what hangs on them for a range of keys.
    pub fn finish(&self, k: &KernelBuilder, batch: Dim, keys: [Val; 2], sums: Pointer, tasks: Dim) -> Result<()> {
        let (axes, width) = (self.axes, self.side.width());
        k.try_for_each(keys[0], keys[1], 1, |key| {
            let score = axes.score(batch, Dim::ZERO, k.new_index(key, axes.keys));
            let row = k.offset(sums, k.mul(key, self.stride()));
            for_each_vector(k, self.tile.lanes, k.index(0), k.dim(width), width, |along, lanes| {
                let of_task = |task: Val| k.load(k.offset(row, along), k.mul(task, self.length()), lanes.count, None);
                let total = k.fold(1, tasks, 1, &[of_task(k.index(0))], |task, sum| vec![k.add(sum[0], of_task(task))]);
                axes.store_results(k, self.side, &self.side.factors(&score, along), total[0], lanes)
            })
        })
    }

    /// [`Self::finish`] for all keys of all batches.
    pub fn finishing_phase(&self, partial: Buffer, tasks_in_a_batch: Dim) -> Result<Phase> {
        let Axes { batches, keys, target, .. } = self.axes;
        let (parts, length) = (keys.ceil_div(KEYS_IN_A_FINISHING_TASK), tasks_in_a_batch * self.length());
        let k = KernelBuilder::new(target.capabilities());
        k.for_each_task(batches * parts, |task| {
            let at = digits(task, &[batches, parts]);
            let sums = k.offset(k.buffer(partial, F32), at[0] * length);
            self.finish(&k, at[0], even_part(&k, keys, k.dim(at[1]), parts), sums, tasks_in_a_batch)
        })?;
        Ok(k.finish(batches * parts, batches * length))
    }
}
