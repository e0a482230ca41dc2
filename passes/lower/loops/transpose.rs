//! Tiles, for a nest that reads some of its inputs across the direction in which it writes.

use irc_dialects::Result;
use irc_dialects::shape::Dim;

use super::evaluator::{Evaluator, placed};
use super::lanes::Lanes;
use super::sweep::{Buffered, Range, Row};
use super::traffic::Traffic;
use crate::lower::kernel::Builder;

pub const TILE_ROWS: usize = 64;
pub const TILE_COLUMNS: usize = 256;
/// A line more than a row of the tile, so that the rows fall in different sets of the cache.
const STRIDE: usize = TILE_COLUMNS + 16;
/// Each column is another stream from memory, too short for the processor to fetch by itself.
const FETCHED_COLUMNS: i64 = 16;

/// Transposes a tile of each such input into a buffer, square by square in registers, and then runs the tile's rows.
pub fn tile<'a>(
    k: &'a Builder,
    row: &dyn Fn(Dim) -> Row<'a>,
    [top, bottom]: Range,
    [left, right]: Range,
) -> Result<()> {
    let (side, Row { group, schedule, .. }) = (k.target.lanes(), row(Dim::ZERO));
    let (along, height) = (&schedule.columns[0], schedule.rows[schedule.rows.len() - 1].size);
    let mut sources = Vec::new();
    for (value, index) in &schedule.transposed {
        let buffer = k.scratch(group.function.ty(*value).element, (TILE_ROWS * STRIDE).into());
        let column = k.begin_for(left, right, side, &[]).index;
        let start = k.begin_for(top, bottom, side, &[]).index;
        let (position, lanes) = Lanes::at(k, k.div_index(start, side), side, height, height.modulo(side) == Dim::ZERO);
        let offset_at = |column: i64| {
            let mut positions = row(Dim::ZERO).positions;
            along.place(&mut positions, column.into());
            group.offset(*value, &placed(index, &positions))
        };
        let read = |line: usize| {
            let (mut positions, at) = (row(position).positions, k.add(column, line));
            // Past the edge, the last column is read again.
            let at = if along.size.modulo(side) == Dim::ZERO { at } else { k.min(at, along.size - 1) };
            along.place(&mut positions, k.new_index(at, along.size));
            let mut evaluator = Evaluator::new(k, group);
            evaluator.traffic = Traffic { ahead: Some(offset_at(FETCHED_COLUMNS) - offset_at(0)), is_distant: true };
            evaluator.value(*value, &placed(index, &positions), lanes)
        };
        let square = k.transpose(&(0..side).map(read).collect::<Result<Vec<_>>>()?);
        let corner = k.offset(buffer, k.add(k.mul(k.sub(start, top), STRIDE), k.sub(column, left)));
        square.into_iter().enumerate().for_each(|(line, vector)| k.store(corner, line * STRIDE, vector, None));
        k.end_for(&[]);
        k.end_for(&[]);
        sources.push(Buffered { value: *value, index: index.clone(), pointer: buffer });
    }
    let line = k.begin_for(top, bottom, 1, &[]).index;
    for source in &mut sources {
        source.pointer = k.offset(source.pointer, k.sub(k.mul(k.sub(line, top), STRIDE), left));
    }
    Row { sources, ..row(k.new_index(line, height)) }.sweeps()?;
    k.end_for(&[]);
    Ok(())
}
