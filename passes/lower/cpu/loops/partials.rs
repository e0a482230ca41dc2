//! Reductions that tasks do in parts, and the phase that combines the parts.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::ElementType;
use irc_dialects::shape::Dim;

use super::pace::Pace;
use super::schedule::{extent, sizes};
use super::sweep::{Buffered, Row, Span};
use super::tasks::Tasks;
use crate::fusion::index::digits;
use crate::fusion::{Level, Role, Root};
use crate::lower::cpu::cache_hints::CacheHints;
use crate::lower::kernel::elements::{Evaluator, Lanes, Point, placed};
use crate::lower::kernel::{KernelBuilder, Pointer, Val};
use crate::lower::launch::{Buffer, Launch};

/// The partial results of one reduction: a row of them for each part if it goes across rows, and else one.
pub struct PartialResults<'a> {
    pub root: &'a Root,
    role: Role,
    buffer: Buffer,
    element: ElementType,
}

impl PartialResults<'_> {
    pub fn pointer(&self, k: &KernelBuilder) -> Pointer {
        k.buffer(self.buffer, self.element)
    }
}

impl<'a> Tasks<'a> {
    pub(super) fn partials(&self, splits_rows: bool, launch: &mut Launch) -> Vec<PartialResults<'a>> {
        let partial = |root: &'a Root| {
            let (role, element) =
                (self.schedule.role(root.role), self.group.function.ty(root.value).element.accumulator());
            let length = match role {
                Role::Across => self.row_blocks[0] * self.part_length(),
                Role::Total(_) => self.row_blocks[0],
                Role::Along if splits_rows => self.count(),
                _ => return None,
            };
            Some(PartialResults { root, role, buffer: launch.add_temporary(element, length), element })
        };
        self.nest.roots.iter().filter_map(partial).collect()
    }

    /// From one row of partial results to the next. Whole cache lines, so that threads share none.
    fn part_length(&self) -> Dim {
        extent(&self.schedule.columns).ceil_div(16) * 16
    }

    /// Whether a part is a block of rows, as opposed to a piece of one row.
    pub(super) fn spans_rows(&self) -> bool {
        self.partials.iter().any(|partial| partial.role != Role::Along)
    }

    /// Those that go across rows, and the totals.
    fn by_role(&self) -> (Vec<&PartialResults<'a>>, Vec<&PartialResults<'a>>) {
        self.partials.iter().partition(|partial| partial.role == Role::Across)
    }

    pub(super) fn run_part(&self, k: &KernelBuilder, part: Dim, range: Option<Span>) -> Result<()> {
        let ((across, totals), blank) = (self.by_role(), self.row(k, &[], range));
        let sums = |partial: &&PartialResults| Buffered {
            value: partial.root.value,
            index: partial.root.index.clone(),
            pointer: k.offset(partial.pointer(k), part * self.part_length()),
        };
        let targets: Vec<Buffered> = across.iter().map(sums).collect();
        let start =
            |partial: &PartialResults, lanes| Result::<_>::Ok(blank.accumulator(partial.root)?.start(k, lanes)[0]);
        if !across.is_empty() {
            blank.sweep(&[], &Pace::plain(), &mut |column, _| {
                for (partial, sums) in across.iter().zip(&targets) {
                    k.store(sums.pointer, column.number, start(partial, column.lanes.count)?, column.lanes.mask);
                }
                Ok(Vec::new())
            })?;
        }
        let rows = extent(&self.schedule.rows);
        let length = rows.ceil_div(self.row_blocks[0].max(1));
        let first = k.mul(part, length);
        let end = k.min(k.add(first, length), rows);
        let starts = totals.iter().map(|total| start(total, 1)).collect::<Result<Vec<_>>>()?;
        let sums = k.try_fold(first, end, 1, &starts, |number, so_far| {
            let at = digits(k.new_index(number, rows), &sizes(&self.schedule.rows));
            add_row(&Row { targets, ..self.row(k, &at, range) }, &totals, so_far)
        })?;
        for (total, sum) in totals.iter().zip(sums) {
            k.store(total.pointer(k), part, sum, None);
        }
        Ok(())
    }

    /// The tasks of [`Self::finish`], and their work.
    pub fn finishing(&self) -> (Dim, Dim) {
        match self.spans_rows() {
            _ if self.partials.is_empty() => (Dim::ZERO, Dim::ZERO),
            true if self.by_role().0.is_empty() => (Dim::ONE, self.row_blocks[0]),
            true => (self.column_blocks(), self.row_blocks[0] * self.part_length()),
            false => (extent(&self.schedule.rows), self.count()),
        }
    }

    /// Combines partial results, and stores what hangs on them.
    pub fn finish(&self, k: &KernelBuilder, task: Dim) -> Result<()> {
        let (across, others) = self.by_role();
        if !self.spans_rows() {
            let (row, parts) = (self.row(k, &digits(task, &sizes(&self.schedule.rows)), None), self.column_blocks());
            let mut evaluator = combined(&row, &others, parts, Lanes::SCALAR, |part| k.add(part, task * parts))?;
            return row.store(&mut evaluator, Level::Row, &row.positions, Lanes::SCALAR);
        }
        let (row, parts) = (self.row(k, &[], self.range(k, task)), self.row_blocks[0]);
        if !across.is_empty() {
            row.sweep(&[], &Pace::plain(), &mut |column, _| {
                let offset = |part| k.add(k.mul(part, self.part_length()), column.number);
                let mut evaluator = combined(&row, &across, parts, column.lanes, offset)?;
                row.store(&mut evaluator, Level::Column, &column.positions, column.lanes).map(|()| Vec::new())
            })?;
        }
        let mut evaluator = combined(&row, &others, parts, Lanes::SCALAR, |part| part)?;
        row.store(&mut evaluator, Level::Whole, &row.positions, Lanes::SCALAR)
    }
}

/// Does the work of one row of a part, and gives the totals with that row in them.
fn add_row(row: &Row, totals: &[&PartialResults], so_far: &[Val]) -> Result<Vec<Val>> {
    let (mut evaluator, states) = row.sweeps()?;
    row.store(&mut evaluator, Level::Row, &row.positions, Lanes::SCALAR)?;
    let mut next = Vec::new();
    for (total, &before) in totals.iter().zip(so_far) {
        let (accumulator, at) = (row.accumulator(total.root)?, placed(&total.root.at, &row.positions));
        let point = Point { node: accumulator.node, at: &at, active: Lanes::SCALAR.into() };
        next.extend(match states.get(&total.root.value) {
            Some(of_row) => accumulator.merge(row.k, &[before], of_row),
            None => accumulator.step(&mut evaluator, point, &[before])?,
        });
    }
    Ok(next)
}

/// An evaluator that knows the results of these reductions.
fn combined<'a>(
    row: &Row<'a>,
    partials: &[&PartialResults],
    parts: Dim,
    lanes: Lanes,
    offset: impl Fn(Val) -> Val,
) -> Result<Evaluator<'a>> {
    let (k, mut evaluator) = (row.k, CacheHints::plain(row.schedule.target).evaluator(row.k, row.group));
    for partial in partials {
        let accumulator = row.accumulator(partial.root)?.for_steps(parts);
        let total = k.fold(0, parts, 1, &accumulator.start(k, lanes.count), |part, before| {
            let of_part = k.load(partial.pointer(k), offset(part), lanes.count, lanes.mask);
            accumulator.merge(k, before, &[k.cast(of_part, accumulator.element)])
        });
        evaluator.provide(partial.root.value, accumulator.result(k, &total));
    }
    Ok(evaluator)
}
