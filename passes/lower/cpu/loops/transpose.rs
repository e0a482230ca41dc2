//! Tiles, for a nest with inputs or outputs that lie across its vectors. Each has a buffer that holds a tile of it the
//! right way round, and is transposed into or out of that square by square, in registers.

use irc_dialects::Result;
use irc_dialects::shape::{Dim, Shape};

use super::sweep::{Buffered, Row, Span};
use crate::fusion::Level;
use crate::lower::cpu::cache_hints::CacheHints;
use crate::lower::cpu::vectors::is_multiple;
use crate::lower::kernel::elements::{Lanes, placed};
use crate::lower::kernel::{KernelBuilder, Pointer, Val};

pub const TILE_COLUMNS: usize = 256;
/// The elements of a cache line, and a multiple of every vector's length.
const LINE: usize = 16;
/// Each column is another stream from memory, too short for the processor to fetch by itself.
const FETCHED_COLUMNS: i64 = 16;

/// Tiles that have to span whole rows are lower.
pub fn tile_rows(columns: Option<Dim>) -> usize {
    if columns.is_some() { 4 * LINE } else { LINE }
}

pub struct TransposedTile<'a> {
    /// The row at a position of the last row loop.
    pub row: &'a dyn Fn(Dim) -> Row<'a>,
    pub rows: Span,
    pub columns: Span,
    /// The most rows and columns.
    pub size: [Dim; 2],
    /// Of a square: the lanes of a register.
    pub side: usize,
}

/// One square of a tile.
struct Square {
    corner: Pointer,
    first_column: Val,
    /// The rows, one a lane.
    position: Dim,
    lanes: Lanes,
}

impl TransposedTile<'_> {
    pub fn run(&self, k: &KernelBuilder) -> Result<()> {
        let Row { group, schedule, .. } = (self.row)(Dim::ZERO);
        let buffer = |(value, index): &(_, Shape)| {
            let pointer = k.scratch(group.function.ty(*value).element, self.size[0] * self.stride());
            Buffered { value: *value, index: index.clone(), pointer }
        };
        let (inputs, outputs): (Vec<_>, Vec<_>) =
            schedule.transposed.iter().map(buffer).partition(|each| group.node(each.value).is_none());
        inputs.iter().try_for_each(|input| self.for_each_square(k, input, |square| self.read(k, input, square)))?;

        k.try_for_each(self.rows[0], self.rows[1], 1, |line| {
            let start = k.sub(k.mul(k.sub(line, self.rows[0]), self.stride()), self.columns[0]);
            let in_line = |all: &[Buffered]| {
                all.iter().map(|each| Buffered { pointer: k.offset(each.pointer, start), ..each.clone() }).collect()
            };
            let row = Row {
                sources: in_line(&inputs),
                targets: in_line(&outputs),
                ..(self.row)(k.new_index(line, self.height()))
            };
            row.store(&mut row.sweeps()?.0, Level::Row, &row.positions, Lanes::SCALAR)
        })?;

        outputs.iter().try_for_each(|output| self.for_each_square(k, output, |square| self.write(k, output, square)))
    }

    /// A line more than a row of the tile, so that the rows fall in different sets of the cache.
    fn stride(&self) -> Dim {
        self.size[1].ceil_div(LINE) * LINE + LINE
    }

    fn height(&self) -> Dim {
        (self.row)(Dim::ZERO).schedule.rows.last().map_or(Dim::ONE, |rows| rows.size)
    }

    fn width(&self) -> Dim {
        (self.row)(Dim::ZERO).schedule.columns[0].size
    }

    fn index(&self, of: &Buffered, row: Dim, column: Dim) -> Shape {
        let Row { schedule, mut positions, .. } = (self.row)(row);
        schedule.columns[0].place(&mut positions, column);
        placed(&of.index, &positions)
    }

    fn for_each_square(&self, k: &KernelBuilder, of: &Buffered, body: impl Fn(&Square) -> Result<()>) -> Result<()> {
        let ([top, bottom], [left, right], side, height) = (self.rows, self.columns, self.side, self.height());
        k.try_for_each(left, right, side, |first_column| {
            k.try_for_each(top, bottom, side, |start| {
                let (position, lanes) = Lanes::at(k, k.div_index(start, side), side, height, is_multiple(height, side));
                let corner =
                    k.offset(of.pointer, k.add(k.mul(k.sub(start, top), self.stride()), k.sub(first_column, left)));
                body(&Square { corner, first_column, position, lanes })
            })
        })
    }

    fn read(&self, k: &KernelBuilder, input: &Buffered, square: &Square) -> Result<()> {
        let (group, side, width) = ((self.row)(Dim::ZERO).group, square.lanes.count, self.width());
        let offset_at = |column: i64| group.offset(input.value, &self.index(input, Dim::ZERO, column.into()));
        let column = |number: usize| {
            // Past the edge, the last column is read again.
            let at = k.add(square.first_column, number);
            let at = if is_multiple(width, side) { at } else { k.min(at, width - 1) };
            let ahead = Some(offset_at(FETCHED_COLUMNS) - offset_at(0));
            let mut evaluator = CacheHints { ahead, is_distant: true, ..CacheHints::default() }.evaluator(k, group);
            evaluator.value(input.value, &self.index(input, square.position, k.new_index(at, width)), square.lanes)
        };
        let lines = k.transpose(&(0..side).map(column).collect::<Result<Vec<_>>>()?);
        lines
            .into_iter()
            .enumerate()
            .for_each(|(line, vector)| k.store(square.corner, self.stride() * line, vector, None));
        Ok(())
    }

    fn write(&self, k: &KernelBuilder, output: &Buffered, square: &Square) -> Result<()> {
        let Row { group, schedule, .. } = (self.row)(Dim::ZERO);
        let hints = CacheHints { written_ahead: Some(self.size[0] * 2), ..CacheHints::plain(schedule.target) };
        let (evaluator, side, width) = (hints.evaluator(k, group), square.lanes.count, self.width());
        let lines: Vec<Val> = (0..side).map(|line| k.load(square.corner, self.stride() * line, side, None)).collect();
        for (number, vector) in k.transpose(&lines).into_iter().enumerate() {
            let at = k.add(square.first_column, number);
            let offset =
                evaluator.offset(output.value, &self.index(output, square.position, k.new_index(at, width)))?;
            let store = || evaluator.store_output(output.value, offset, vector, square.lanes);
            if is_multiple(width, side) { store()? } else { k.guard(k.less(at, width), store)? }
        }
        Ok(())
    }
}
