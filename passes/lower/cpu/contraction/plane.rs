//! Copies a part of a matrix of a value's elements into memory.

use irc_dialects::Result;
use irc_dialects::ir::Value;
use irc_dialects::shape::{Dim, Shape};

use crate::fusion::Group;
use crate::lower::cpu::vectors::{for_each_vector, is_multiple};
use crate::lower::kernel::elements::{Evaluator, Lanes};
use crate::lower::kernel::{KernelBuilder, Pointer, Val};

/// What is transposed at a time.
pub const TRANSPOSED_LINES: usize = 64;
/// In elements, and a multiple of every vector's length.
const CACHE_LINE: usize = 16;

pub struct Plane<'a> {
    pub group: &'a Group<'a>,
    pub value: Value,
    /// The element in a line and a column.
    pub index: &'a dyn Fn(Dim, Dim) -> Shape,
    pub lines: Dim,
    pub columns: Dim,
    /// Where the first column of line 0 goes, and how far it is to that of the next line.
    pub to: Pointer,
    pub stride: Dim,
    pub lanes: usize,
}

impl Plane<'_> {
    /// Copies a range of whole lines, by vectors along them.
    pub fn copy(&self, k: &KernelBuilder, [top, bottom]: [Val; 2]) -> Result<()> {
        k.try_for_each(top, bottom, 1, |line| {
            let (to, line) = (k.offset(self.to, k.mul(line, self.stride)), k.new_index(line, self.lines));
            for_each_vector(k, self.lanes, k.index(0), k.dim(self.columns), self.columns, |column, lanes| {
                k.store_narrowed(to, column, self.read(k, line, column, lanes)?, lanes.mask);
                Ok(())
            })
        })
    }

    /// Copies by vectors across the lines, which are transposed in registers. Both ranges start at a multiple of the
    /// lanes, and are filled up to one or to the edge.
    pub fn transpose(&self, k: &KernelBuilder, [top, bottom]: [Val; 2], [left, right]: [Val; 2]) -> Result<()> {
        k.try_for_each(top, bottom, TRANSPOSED_LINES, |top| {
            // Each line of the cache is written whole before the next is begun.
            k.try_for_each(left, right, CACHE_LINE, |left| {
                k.try_for_each(top, k.min(k.add(top, TRANSPOSED_LINES), bottom), self.lanes, |line| {
                    let right = k.min(k.add(left, CACHE_LINE), right);
                    k.try_for_each(left, right, self.lanes, |column| self.transpose_square(k, line, column))
                })
            })
        })
    }

    fn transpose_square(&self, k: &KernelBuilder, line: Val, column: Val) -> Result<()> {
        let Self { lines, columns, lanes: side, .. } = *self;
        let (position, lanes) = Lanes::at(k, k.div_index(line, side), side, lines, is_multiple(lines, side));
        // Past the edge, the last column is read again.
        let read =
            |number| self.read(k, position, k.new_index(k.min(k.add(column, number), columns - 1), columns), lanes);
        let vectors = (0..side).map(read).collect::<Result<Vec<_>>>()?;
        let corner = k.offset(self.to, k.mul_add(line, self.stride, column));
        let mask = (!is_multiple(columns, side)).then(|| k.first_lanes(k.sub(columns, column), side));
        for (number, vector) in k.transpose(&vectors).into_iter().enumerate() {
            let is_inside = if lanes.mask.is_some() { k.less(k.add(line, number), lines) } else { k.equal(0, 0) };
            k.when(is_inside, || k.store_narrowed(corner, self.stride * number, vector, mask));
        }
        Ok(())
    }

    fn read(&self, k: &KernelBuilder, line: Dim, column: Dim, lanes: Lanes) -> Result<Val> {
        Evaluator::new(k, self.group).value(self.value, &(self.index)(line, column), lanes)
    }
}
