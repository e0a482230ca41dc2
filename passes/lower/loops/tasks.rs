//! How a nest is cut into tasks, and the finishing of reductions that tasks did in parts.
//!
//! The cuts depend on sizes alone, so results are the same on any number of threads.

use irc_dialects::Result;
use irc_dialects::shape::{Dim, Shape};

use super::evaluator::Evaluator;
use super::lanes::Lanes;
use super::schedule::{Loop, Schedule, Vectors, can_defer, extent, sizes};
use super::sweep::{Buffered, Range, Row};
use super::transpose::{TILE_COLUMNS, TILE_ROWS};
use crate::fusion::index::{digits, typical};
use crate::fusion::{Group, Level, Nest, Role, Root};
use crate::lower::Target;
use crate::lower::kernel::{Builder, Pointer, Val};
use crate::lower::launch::{Buffer, Launch};

/// The most columns in one task, where they can be cut. A multiple of every vector's length.
const COLUMNS_IN_A_TASK: i64 = 8192;
/// Reductions across rows keep this many rows of partial results at most, each for at least so many rows.
const MOST_PARTS: i64 = 32;
const LEAST_ROWS_IN_A_PART: i64 = 8;
/// With fewer rows than this, long ones are reduced in parts.
const FEW_ROWS: i64 = 8;
/// Where each lane has a row, light work is done on this many registers at once.
const WIDE_ROWS: usize = 4;
const LIGHT: u32 = 8;

pub struct Tasks<'a> {
    group: &'a Group<'a>,
    nest: &'a Nest,
    schedule: Schedule,
    /// How many lanes have a row each.
    row_lanes: usize,
    /// The row loops as tasks count them: in blocks, vectors or parts.
    row_blocks: Shape,
    /// How many steps of the first column loop a task takes, unless all.
    column_block: Option<Dim>,
    /// The partial results of each reduction that [`Self::finish`] completes.
    partials: Vec<(&'a Root, Buffer)>,
}

impl<'a> Tasks<'a> {
    pub fn new(group: &'a Group<'a>, nest: &'a Nest, target: Target, launch: &mut Launch) -> Self {
        let schedule = Schedule::new(group, nest, target);
        let has = |role| nest.roots.iter().any(|root| schedule.role(root.role) == role);
        let (rows, columns) = (extent(&schedule.rows), extent(&schedule.columns));
        let is_long = columns.as_constant().is_none_or(|columns| columns > COLUMNS_IN_A_TASK);
        let by_columns = schedule.vectors == Vectors::Columns;
        let splits_rows =
            has(Role::Along) && by_columns && is_long && can_defer(group, nest) && typical(rows) < FEW_ROWS;
        let is_whole = has(Role::Along) || has(Role::Store(Level::Row)) || !by_columns;
        let column_block = match &schedule.columns[..] {
            _ if !schedule.transposed.is_empty() => Some(TILE_COLUMNS.into()),
            _ if !is_long || is_whole && !splits_rows => None,
            [_] => Some(COLUMNS_IN_A_TASK.into()),
            loops => Some(Dim::from(COLUMNS_IN_A_TASK).floor_div(extent(&loops[1..]).max(1)).max(1)),
        };

        let mut row_blocks = sizes(&schedule.rows);
        let mut row_lanes = 1;
        if has(Role::Across) {
            row_blocks = [rows.ceil_div(LEAST_ROWS_IN_A_PART).min(MOST_PARTS)].into_iter().collect();
        } else if let Some(last) = row_blocks.last_mut() {
            if schedule.vectors == Vectors::Rows {
                let wide = WIDE_ROWS * target.lanes();
                let fills = last.as_constant().is_none_or(|size| size % wide as i64 == 0 || size >= 4 * wide as i64);
                let is_light =
                    schedule.cost <= LIGHT && nest.roots.iter().filter(|root| root.role == Role::Along).count() <= 2;
                row_lanes = if fills && is_light && schedule.is_contiguous { wide } else { target.lanes() };
            }
            *last = last.ceil_div(if schedule.transposed.is_empty() { row_lanes } else { TILE_ROWS });
        }
        let is_deferred =
            |root: &&Root| schedule.role(root.role) == if splits_rows { Role::Along } else { Role::Across };
        let deferred: Vec<&Root> = nest.roots.iter().filter(is_deferred).collect();
        let mut tasks = Self { group, nest, schedule, row_lanes, row_blocks, column_block, partials: Vec::new() };
        let length =
            if splits_rows { tasks.count() } else { tasks.row_blocks.iter().product::<Dim>() * tasks.part_length() };
        let partial =
            |root: &'a Root| (root, launch.add_temporary(group.function.ty(root.value).element.accumulator(), length));
        tasks.partials = deferred.into_iter().map(partial).collect();
        tasks
    }

    fn column_blocks(&self) -> Dim {
        self.column_block.map_or(Dim::ONE, |block| self.schedule.columns[0].size.ceil_div(block).max(1))
    }

    /// From one row of partial results to the next. Whole cache lines, so that threads share none.
    fn part_length(&self) -> Dim {
        extent(&self.schedule.columns).ceil_div(16) * 16
    }

    fn sums_across(&self) -> bool {
        self.partials.iter().any(|(root, _)| self.schedule.role(root.role) == Role::Across)
    }

    pub fn count(&self) -> Dim {
        self.row_blocks.iter().product::<Dim>() * self.column_blocks()
    }

    pub fn work(&self) -> Dim {
        extent(&self.schedule.rows) * extent(&self.schedule.columns).max(1) * (1 + self.schedule.cost as usize / 8)
    }

    fn range(&self, k: &Builder, block: Dim) -> Option<Range> {
        let length = self.column_block?;
        let first = k.mul(block, length);
        Some([first, k.min(k.add(first, length), self.schedule.columns[0].size)])
    }

    fn row<'k>(&'k self, k: &'k Builder, at: &[Dim], range: Option<Range>) -> Row<'k> {
        let (group, nest, schedule) = (self.group, self.nest, &self.schedule);
        let mut positions = Shape::from_elem(Dim::ZERO, nest.space.sizes.len());
        schedule.rows.iter().zip(at).for_each(|(each, &at): (&Loop, _)| each.place(&mut positions, at));
        Row {
            k,
            group,
            nest,
            schedule,
            positions,
            lanes: Lanes::SCALAR,
            range,
            sources: Vec::new(),
            targets: Vec::new(),
        }
    }

    fn partial(&self, k: &Builder, root: &Root, buffer: Buffer) -> Pointer {
        k.buffer(buffer, self.group.function.ty(root.value).element.accumulator())
    }

    pub fn run(&self, k: &Builder, task: Dim) -> Result<()> {
        let mut at = digits(task, &self.row_blocks.iter().copied().chain([self.column_blocks()]).collect::<Shape>());
        let range = at.pop().and_then(|block| self.range(k, block));
        if self.sums_across() {
            return self.run_part(k, at[0], range);
        }
        let mut lanes = Lanes::SCALAR;
        if let (Some(last), Some(Loop { size, .. })) = (at.len().checked_sub(1), self.schedule.rows.last()) {
            if let Some(range) = range.filter(|_| !self.schedule.transposed.is_empty()) {
                let first = k.mul(at[last], TILE_ROWS);
                let row = |position: Dim| self.row(k, &[&at[..last], &[position]].concat(), Some(range));
                return super::transpose::tile(k, &row, [first, k.min(k.add(first, TILE_ROWS), *size)], range);
            }
            if self.row_lanes > 1 {
                let is_whole = size.modulo(self.row_lanes) == Dim::ZERO;
                (at[last], lanes) = Lanes::at(k, k.dim(at[last]), self.row_lanes, *size, is_whole);
            }
        }
        let row = Row { lanes, ..self.row(k, &at, range) };
        let (mut evaluator, states) = row.sweeps()?;
        if self.partials.is_empty() {
            return row.store(&mut evaluator, Level::Row, &row.positions, lanes);
        }
        for (&(root, buffer), state) in self.partials.iter().zip(states) {
            k.store(self.partial(k, root, buffer), task, state[0], None);
        }
        Ok(())
    }

    /// Runs a block of rows, with a row of partial results for the reductions across them.
    fn run_part(&self, k: &Builder, part: Dim, range: Option<Range>) -> Result<()> {
        let sums = |&(root, buffer): &(&Root, Buffer)| {
            let pointer = k.offset(self.partial(k, root, buffer), part * self.part_length());
            Buffered { value: root.value, index: root.index.clone(), pointer }
        };
        let targets: Vec<Buffered> = self.partials.iter().map(sums).collect();
        let start = self.row(k, &[], range);
        start.sweep(&[], 1, &mut |column, _| {
            for ((root, _), sums) in self.partials.iter().zip(&targets) {
                k.store(
                    sums.pointer,
                    column.number,
                    start.accumulator(root)?.start(k, column.lanes.count)[0],
                    column.lanes.mask,
                );
            }
            Ok(Vec::new())
        })?;
        let rows = extent(&self.schedule.rows);
        let length = rows.ceil_div(self.row_blocks[0].max(1));
        let first = k.mul(part, length);
        let number = k.new_index(k.begin_for(first, k.min(k.add(first, length), rows), 1, &[]).index, rows);
        let row = Row { targets, ..self.row(k, &digits(number, &sizes(&self.schedule.rows)), range) };
        row.store(&mut row.sweeps()?.0, Level::Row, &row.positions, Lanes::SCALAR)?;
        k.end_for(&[]);
        Ok(())
    }

    /// The tasks of [`Self::finish`], and their work.
    pub fn finishing(&self) -> (Dim, Dim) {
        match self.sums_across() {
            _ if self.partials.is_empty() => (Dim::ZERO, Dim::ZERO),
            true => (self.column_blocks(), self.row_blocks[0] * self.part_length()),
            false => (extent(&self.schedule.rows), self.count()),
        }
    }

    /// Combines partial results, and stores what hangs on them.
    pub fn finish(&self, k: &Builder, task: Dim) -> Result<()> {
        let combine = |row: &Row, parts: Dim, lanes: Lanes, offset: &dyn Fn(Val) -> Val| {
            let mut evaluator = Evaluator::new(k, self.group);
            for &(root, buffer) in &self.partials {
                let accumulator = row.accumulator(root)?;
                let total = k.fold(0, parts, 1, &accumulator.start(k, lanes.count), |part, before| {
                    accumulator.merge(
                        k,
                        before,
                        &[k.load(self.partial(k, root, buffer), offset(part), lanes.count, lanes.mask)],
                    )
                });
                evaluator.provide(root.value, accumulator.result(k, &total));
            }
            Result::<_>::Ok(evaluator)
        };
        if self.sums_across() {
            let row = self.row(k, &[], self.range(k, task));
            let finished = row.sweep(&[], 1, &mut |column, _| {
                let offset = |part| k.add(k.mul(part, self.part_length()), column.number);
                let mut evaluator = combine(&row, self.row_blocks[0], column.lanes, &offset)?;
                row.store(&mut evaluator, Level::Column, &column.positions, column.lanes).map(|()| Vec::new())
            });
            return finished.map(drop);
        }
        let (row, parts) = (self.row(k, &digits(task, &sizes(&self.schedule.rows)), None), self.column_blocks());
        let mut evaluator = combine(&row, parts, Lanes::SCALAR, &|part| k.add(part, task * parts))?;
        row.store(&mut evaluator, Level::Row, &row.positions, Lanes::SCALAR)
    }
}
