//! A product that makes a block of scores.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::F32;
use irc_dialects::shape::Dim;

use super::super::pack::{Matrices, Packing};
use super::super::tile::{Depth, Product, Strips, Tile};
use super::axes::{Axes, Block};
use crate::fusion::attention::Side;
use crate::lower::kernel::{KernelBuilder, Pointer};

pub struct Scores<'a> {
    axes: Axes<'a>,
    side: &'a Side,
    pub keys: Packing<'a>,
}

impl<'a> Scores<'a> {
    pub fn new(axes: Axes<'a>, side: &'a Side) -> Self {
        let index = move |[batch, along, key]: [Dim; 3]| {
            let at = side.factors(&axes.score(batch, Dim::ZERO, key), along);
            side.node.operand_index(axes.group.function, side.matrix, &at)
        };
        let (value, depth) = (side.node.operands[side.matrix], side.width());
        let keys = Matrices { value, batches: axes.batches, depth, columns: axes.keys, index: Box::new(index) };
        Self { axes, side, keys: Packing::of_matrices(axes.group, keys, Tile::choose(axes.target, axes.keys)) }
    }

    /// The keys, rounded up to whole panels.
    pub fn row_length(&self) -> Dim {
        self.keys.panels() * self.keys.tile.width()
    }

    pub fn multiply(&self, k: &KernelBuilder, block: Block, keys: Pointer, to: Pointer) -> Result<()> {
        let (tile, width) = (self.keys.tile, self.side.width());
        let stride = width.ceil_div(tile.lanes) * tile.lanes;
        let queries = k.scratch(F32, self.axes.most_in_a_block() * stride);
        let query = |line| k.offset(queries, k.mul(line, stride));
        let put = |line, along: Dim, vector| k.store(query(line), along, vector, None);
        self.axes.read_queries(k, block, (self.side, 1 - self.side.matrix), put)?;

        let [first, end] = self.axes.key_range(k, block);
        let strips = Strips::new(k, tile, block.count);
        let panels = [first, k.add(end, tile.width() - 1)].map(|key| k.div_index(key, tile.width()));
        k.for_each(panels[0], panels[1], 1, |panel| {
            k.for_each(0, strips.count, 1, |strip| {
                let rows = strips.rows(k, strip);
                let product = Product {
                    depth: &Depth::contiguous(width),
                    panel: k.offset(keys, k.mul(panel, self.keys.panel_length())),
                    ahead: None,
                    sums: block.row(k, k.offset(to, k.mul(panel, tile.width())), rows.first),
                    sums_stride: block.stride,
                    adds: false,
                };
                tile.multiply(k, strips, rows, query, &product);
            });
        });
        Ok(())
    }
}
