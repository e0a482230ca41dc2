//! How a nest is cut into tasks.
//!
//! The cuts depend on sizes alone, so results are the same on any number of threads.

use irc_dialects::Result;
use irc_dialects::shape::{Dim, Shape};

use super::partials::PartialResults;
use super::scatter::WideResult;
use super::schedule::{Loop, Schedule, Vectors, can_defer, extent, sizes};
use super::sweep::{Buffered, Row, Span};
use super::transpose::{TILE_COLUMNS, TransposedTile, tile_rows};
use crate::fusion::index::{digits, typical};
use crate::fusion::{Group, Level, Nest, Role};
use crate::lower::Target;
use crate::lower::cpu::vectors::is_multiple;
use crate::lower::kernel::KernelBuilder;
use crate::lower::kernel::elements::Lanes;
use crate::lower::launch::Launch;

/// The most columns in one task, where they can be cut. A multiple of every vector's length.
const COLUMNS_IN_A_TASK: i64 = 8192;
/// Reductions across rows keep this many rows of partial results at most, each for at least so many rows.
const MOST_PARTS: i64 = 32;
const LEAST_ROWS_IN_A_PART: i64 = 8;
/// More parts are kept where they would be longer than this, since the error of a sum grows with its length.
const MOST_ROWS_IN_A_PART: i64 = 1024;
/// With fewer rows than this, long ones are reduced in parts.
pub const FEW_ROWS: i64 = 8;
/// Where each lane has a row, light work is done on this many registers at once.
const WIDE_ROWS: usize = 4;
const LIGHT: u32 = 8;

pub struct Tasks<'a> {
    pub(super) group: &'a Group<'a>,
    pub(super) nest: &'a Nest,
    pub(super) schedule: Schedule,
    /// How many lanes have a row each.
    row_lanes: usize,
    /// The row loops as tasks count them: in blocks, vectors or parts.
    pub(super) row_blocks: Shape,
    /// How many steps of the first column loop a task takes, unless all.
    column_block: Option<Dim>,
    /// The partial results of each reduction that [`Self::finish`] completes.
    pub(super) partials: Vec<PartialResults<'a>>,
    /// What a scatter works on, if that is not its result.
    pub(super) wide_result: Option<WideResult>,
}

impl<'a> Tasks<'a> {
    pub fn new(group: &'a Group<'a>, nest: &'a Nest, target: Target, launch: &mut Launch) -> Self {
        let schedule = Schedule::new(group, nest, target);
        let has = |role| nest.roots.iter().any(|root| schedule.role(root.role) == role);
        let (rows, columns) = (extent(&schedule.rows), extent(&schedule.columns));
        let is_long = columns.as_constant().is_none_or(|columns| columns > COLUMNS_IN_A_TASK);
        let by_columns = schedule.vectors == Vectors::Columns;
        let is_tiled = !schedule.transposed.is_empty();
        let splits_rows = has(Role::Along)
            && by_columns
            && !is_tiled
            && is_long
            && can_defer(group, nest)
            && typical(rows) < FEW_ROWS;
        let has_total = has(Role::Total(Level::Element)) || has(Role::Total(Level::Row));
        let is_whole = has(Role::Along) || has(Role::Store(Level::Row)) || has_total || !by_columns;
        let column_block = match &schedule.columns[..] {
            _ if is_tiled => (!is_whole).then(|| TILE_COLUMNS.into()),
            _ if !is_long || is_whole && !splits_rows => None,
            [_] => Some(COLUMNS_IN_A_TASK.into()),
            loops => Some(Dim::from(COLUMNS_IN_A_TASK).floor_div(extent(&loops[1..]).max(1)).max(1)),
        };

        let mut row_blocks = sizes(&schedule.rows);
        let mut row_lanes = 1;
        if has(Role::Across) || has_total {
            let least = if has(Role::Across) { LEAST_ROWS_IN_A_PART } else { 1 };
            let parts = rows.ceil_div(least).min(MOST_PARTS);
            let exact_parts = parts.max(rows.ceil_div(MOST_ROWS_IN_A_PART));
            row_blocks = [if exact_parts.is_valid() { exact_parts } else { parts }].into_iter().collect();
        } else if let Some(last) = row_blocks.last_mut() {
            if schedule.vectors == Vectors::Rows {
                let wide = WIDE_ROWS * target.lanes();
                let fills = last.as_constant().is_none_or(|size| size % wide as i64 == 0 || size >= 4 * wide as i64);
                let is_light =
                    schedule.cost <= LIGHT && nest.roots.iter().filter(|root| root.role == Role::Along).count() <= 2;
                row_lanes = if fills && is_light && schedule.is_contiguous { wide } else { target.lanes() };
            }
            *last = last.ceil_div(if is_tiled { tile_rows(column_block) } else { row_lanes });
        }
        let wide_result = WideResult::of(group, nest, launch);
        let mut tasks =
            Self { group, nest, schedule, row_lanes, row_blocks, column_block, partials: Vec::new(), wide_result };
        tasks.partials = tasks.partials(splits_rows, launch);
        tasks
    }

    pub(super) fn column_blocks(&self) -> Dim {
        self.column_block.map_or(Dim::ONE, |block| self.schedule.columns[0].size.ceil_div(block).max(1))
    }

    pub fn count(&self) -> Dim {
        self.row_blocks.iter().product::<Dim>() * self.column_blocks()
    }

    pub fn work(&self) -> Dim {
        extent(&self.schedule.rows) * extent(&self.schedule.columns).max(1) * (1 + self.schedule.cost as usize / 8)
    }

    pub(super) fn range(&self, k: &KernelBuilder, block: Dim) -> Option<Span> {
        let length = self.column_block?;
        let first = k.mul(block, length);
        Some([first, k.min(k.add(first, length), self.schedule.columns[0].size)])
    }

    pub(super) fn row<'k>(&'k self, k: &'k KernelBuilder, at: &[Dim], range: Option<Span>) -> Row<'k> {
        let (group, nest, schedule) = (self.group, self.nest, &self.schedule);
        let mut positions = Shape::from_elem(Dim::ZERO, nest.space.sizes.len());
        schedule.rows.iter().zip(at).for_each(|(each, &at): (&Loop, _)| each.place(&mut positions, at));
        let stand_in =
            |result: WideResult| Buffered { value: nest.anchor, index: Shape::new(), pointer: result.pointer(k) };
        Row {
            k,
            group,
            nest,
            schedule,
            positions,
            lanes: Lanes::SCALAR,
            range,
            sources: Vec::new(),
            targets: self.wide_result.map(stand_in).into_iter().collect(),
        }
    }

    pub fn run(&self, k: &KernelBuilder, task: Dim) -> Result<()> {
        let mut at = digits(task, &self.row_blocks.iter().copied().chain([self.column_blocks()]).collect::<Shape>());
        let range = at.pop().and_then(|block| self.range(k, block));
        if self.spans_rows() {
            return self.run_part(k, at[0], range);
        }
        let mut lanes = Lanes::SCALAR;
        if let (Some(last), Some(Loop { size, .. })) = (at.len().checked_sub(1), self.schedule.rows.last()) {
            if !self.schedule.transposed.is_empty() {
                let (height, columns) = (tile_rows(self.column_block), extent(&self.schedule.columns));
                let first = k.mul(at[last], height);
                let tile = TransposedTile {
                    row: &|position: Dim| self.row(k, &[&at[..last], &[position]].concat(), range),
                    rows: [first, k.min(k.add(first, height), *size)],
                    columns: range.unwrap_or([k.index(0), k.dim(columns)]),
                    size: [height.into(), self.column_block.unwrap_or(columns)],
                    side: self.schedule.target.lanes(),
                };
                return tile.run(k);
            }
            if self.row_lanes > 1 {
                let is_whole = is_multiple(*size, self.row_lanes);
                (at[last], lanes) = Lanes::at(k, k.dim(at[last]), self.row_lanes, *size, is_whole);
            }
        }
        let row = Row { lanes, ..self.row(k, &at, range) };
        let (mut evaluator, states) = row.sweeps()?;
        if self.partials.is_empty() {
            return row.store(&mut evaluator, Level::Row, &row.positions, lanes);
        }
        self.partials
            .iter()
            .for_each(|partial| k.store(partial.pointer(k), task, states[&partial.root.value][0], None));
        Ok(())
    }
}
