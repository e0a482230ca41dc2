//! Scans. A team goes through its row a piece at a time, with a member for each element of the piece.

use irc_dialects::Result;
use irc_dialects::shape::Dim;

use super::order::{Order, place};
use crate::lower::axes::extent;
use crate::lower::cuda::grid::{Segment, stepped};
use crate::lower::cuda::team::Team;
use crate::lower::kernel::Val;
use crate::lower::kernel::elements::{Evaluator, Lanes, Point, placed};

/// The size of a team for a row of more than so many elements.
const TEAMS: [(i64, i64); 3] = [(2, 8), (8, 32), (512, 256)];

pub fn segment<'a>(order: &'a Order<'a>) -> Result<Segment<'a>> {
    let (root, rows, columns) = (&order.nest.roots[0], extent(&order.rows), extent(&order.columns));
    let accumulator = order.accumulator(root)?.for_steps(columns);
    let size = if order.along_rows { Dim::ONE } else { stepped(columns, &TEAMS) };
    let blocks = if columns == Dim::ZERO { Dim::ZERO } else { Team::blocks(rows, size) };
    Ok(Segment::in_stage(0, blocks, move |k, block| {
        let (team, mut positions) = (Team::new(k, block, size, false), order.origin());
        let (start, merge) = (accumulator.start(k, 1), |a: &[Val], b: &[Val]| accumulator.merge(k, a, b));
        let mut evaluator = Evaluator::new(k, order.group);
        place(k, &order.rows, 1, team.number, &mut positions);
        let scan_piece = |first, before: &[Val]| {
            let column = k.add(first, team.member);
            let is_inside = k.and(k.less(team.number, rows), k.less(column, columns));
            place(k, &order.columns, 1, column, &mut positions);
            let at = placed(&root.at, &positions);
            let point = Point { node: accumulator.node, at: &at, active: Lanes::SCALAR.into() };
            let own =
                k.try_if_else(is_inside, || accumulator.step(&mut evaluator, point, &start), || Ok(start.clone()))?;
            let [so_far, all] = team.prefix(own, &start, &merge);
            k.guard(is_inside, || {
                let offset = evaluator.offset(root.value, &placed(&root.index, &positions))?;
                evaluator.store_output(
                    root.value,
                    offset,
                    accumulator.result(k, &merge(before, &so_far)),
                    Lanes::SCALAR,
                )
            })?;
            Ok(merge(before, &all))
        };
        k.try_fold(0, columns, team.size, &start, scan_piece).map(drop)
    }))
}
