//! A product that sums a block of weights over the keys, and so finishes the rows of those queries.

use irc_dialects::Result;
use irc_dialects::shape::Dim;

use super::super::pack::{Matrices, Packing};
use super::super::tile::{Depth, Product, Strips, Tile};
use super::axes::{Axes, Block};
use crate::fusion::attention::Side;
use crate::lower::cpu::vectors::for_each_vector;
use crate::lower::kernel::{KernelBuilder, Pointer};

pub struct OverKeys<'a> {
    axes: Axes<'a>,
    side: &'a Side,
    pub weights: usize,
    pub values: Packing<'a>,
}

impl<'a> OverKeys<'a> {
    pub fn new(axes: Axes<'a>, side: &'a Side, weights: usize) -> Self {
        let index = move |[batch, key, along]: [Dim; 3]| {
            let at = side.factors(&axes.score(batch, Dim::ZERO, key), along);
            side.node.operand_index(axes.group.function, side.matrix, &at)
        };
        let (value, columns) = (side.node.operands[side.matrix], side.width());
        let values = Matrices { value, batches: axes.batches, depth: axes.keys, columns, index: Box::new(index) };
        Self {
            axes,
            side,
            weights,
            values: Packing::of_matrices(axes.group, values, Tile::choose(axes.target, columns)),
        }
    }

    pub fn multiply(&self, k: &KernelBuilder, block: Block, weights: Pointer, values: Pointer) -> Result<()> {
        let (axes, tile, width) = (self.axes, self.values.tile, self.side.width());
        let [first, _] = axes.key_range(k, block);
        let depth = block.keys.map_or(axes.keys, |[first, end]| k.new_index(k.sub(end, first), axes.keys + 1));
        let (weights, values) = (k.offset(weights, first), k.offset(values, k.mul(first, tile.width())));
        let strips = Strips::new(k, tile, block.count);
        k.try_for_each(0, self.values.panels(), 1, |panel| {
            k.try_for_each(0, strips.count, 1, |strip| {
                let rows = strips.rows(k, strip);
                let product = Product {
                    depth: &Depth::contiguous(depth),
                    panel: k.offset(values, k.mul(panel, self.values.panel_length())),
                    ahead: None,
                    sums: tile.sums(k),
                    sums_stride: tile.width().into(),
                    adds: false,
                };
                tile.multiply(k, strips, rows, |line| block.row(k, weights, line), &product);

                let start = k.mul(panel, tile.width());
                let end = k.min(k.add(start, tile.width()), width);
                for_each_vector(k, tile.lanes, k.mul(panel, tile.vectors), end, width, |along, lanes| {
                    let sums = k.offset(product.sums, k.sub(along, start));
                    k.try_for_each(0, rows.count, 1, |line| {
                        let at = self.side.factors(&axes.query(k, block, k.add(rows.first, line)), along);
                        let vector = k.load(sums, k.mul(line, tile.width()), tile.lanes, None);
                        axes.store_results(k, self.side, &at, vector, lanes)
                    })
                })
            })
        })
    }
}
