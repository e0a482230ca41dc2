//! Nests that also reduce across their rows, as the gradient of a norm does. Each team takes some rows and keeps partial
//! results of its own, which a second stage combines.

use std::rc::Rc;

use irc_dialects::Result;
use irc_dialects::shape::Dim;

use super::order::{Order, Vectors, place, steps};
use super::sweep::{Row, Sums, accumulators, store, sweeps};
use crate::fusion::{Level, Role, Root};
use crate::lower::axes::extent;
use crate::lower::cuda::grid::{Segment, settled, stepped};
use crate::lower::cuda::team::Team;
use crate::lower::kernel::elements::{Accumulator, Evaluator, Lanes, Point, placed, states};
use crate::lower::kernel::{BLOCK, KernelBuilder, Pointer, Val, WARP};
use crate::lower::launch::{Buffer, Launch};

/// Large, since there are fewer teams than rows.
const TEAMS: [(i64, i64); 4] = [(1, 8), (8, 32), (32, 128), (128, 256)];
const MOST_PARTS: i64 = 2048;
/// A row of partial results stands for at least so many rows of data.
const LEAST_ROWS_IN_A_PART: i64 = 8;
/// More parts are kept where they would be longer than this, since the error of a sum grows with its length.
const MOST_ROWS_IN_A_PART: i64 = 1024;

/// The partial results of one reduction: a row for each part if it goes across rows, and else one element.
struct Partial<'a> {
    root: &'a Root,
    accumulator: Accumulator<'a>,
    buffer: Buffer,
}

impl Partial<'_> {
    fn pointer(&self, k: &KernelBuilder) -> Pointer {
        k.buffer(self.buffer, self.accumulator.element)
    }
}

struct Across<'a> {
    order: &'a Order<'a>,
    parts: Dim,
    by_columns: Vec<Partial<'a>>,
    totals: Vec<Partial<'a>>,
}

pub fn segments<'a>(order: &'a Order<'a>, launch: &mut Launch) -> Result<Vec<Segment<'a>>> {
    let (rows, columns) = (extent(&order.rows), extent(&order.columns));
    let least = if order.roots(Role::Across).next().is_some() { LEAST_ROWS_IN_A_PART } else { 1 };
    let parts = settled(rows.ceil_div(least).min(MOST_PARTS).max(rows.ceil_div(MOST_ROWS_IN_A_PART)));
    let mut across = Across { order, parts, by_columns: Vec::new(), totals: Vec::new() };
    for root in &order.nest.roots {
        let (partials, length) = match root.role {
            Role::Across => (&mut across.by_columns, parts * columns),
            Role::Total(_) => (&mut across.totals, parts),
            _ => continue,
        };
        let accumulator = order.accumulator(root)?;
        partials.push(Partial { root, accumulator, buffer: launch.add_temporary(accumulator.element, length) });
    }

    let (across, mut segments) = (Rc::new(across), Vec::new());
    for vectors in order.forms() {
        let team = vectors.held.map_or(stepped(steps(&order.columns, vectors.lanes), &TEAMS), |held| held.team);
        let (across, flag) = (across.clone(), vectors.flag);
        let write = move |k: &KernelBuilder, block| across.part(k, Team::new(k, block, team, false), &vectors);
        segments.push(Segment::in_stage(0, Team::blocks(parts, team), write).only_if(flag));
    }
    if !across.by_columns.is_empty() {
        let (across, team) = (across.clone(), Dim::from(WARP));
        let write = move |k: &KernelBuilder, block| across.finish_columns(k, Team::new(k, block, team, true));
        segments.push(Segment::in_stage(1, Team::blocks(columns, team), write));
    }
    if !across.totals.is_empty() {
        let write = move |k: &KernelBuilder, block| across.finish_totals(k, Team::new(k, block, BLOCK.into(), false));
        segments.push(Segment::in_stage(1, Dim::ONE, write));
    }
    Ok(segments)
}

impl Across<'_> {
    /// A member has the same columns in every row, so its running sums need no barrier.
    fn part(&self, k: &KernelBuilder, team: Team, vectors: &Vectors) -> Result<()> {
        vectors.assume(k);
        let (order, lanes, part) = (self.order, vectors.lanes, team.number);
        let is_part = k.less(part, self.parts);
        let sums = |partial: &Partial| k.offset(partial.pointer(k), k.mul(part, extent(&order.columns)));
        let columns = k.select(is_part, steps(&order.columns, lanes), 0);
        let turns = vectors.held.map_or(0, |held| held.turns);
        let mut start: Vec<Val> = self.totals.iter().map(|total| total.accumulator.start(k, 1)[0]).collect();
        for partial in &self.by_columns {
            let identity = partial.accumulator.start(k, lanes)[0];
            start.extend(vec![identity; turns]);
            if vectors.held.is_none() {
                k.for_each(team.member, columns, team.size, |at| {
                    k.store_aligned(sums(partial), k.mul(at, lanes), identity)
                });
            }
        }
        let mut totals = k.try_fold(0, extent(&order.rows), self.parts, &start, |first, so_far| {
            let mut row = Row::new(k, order, team, vectors, k.select(is_part, k.add(first, part), i64::MAX))?;
            let (totals, mut held) = so_far.split_at(self.totals.len());
            for partial in &self.by_columns {
                let own = held.split_off(..turns).unwrap_or_default().to_vec();
                let own = if vectors.held.is_some() { Sums::Held(own) } else { Sums::InMemory(sums(partial)) };
                row.sums.push((partial.root.value, own));
            }
            let mut next = self.add_row(&mut row, totals)?;
            for (_, sums) in row.sums {
                if let Sums::Held(sums) = sums {
                    next.extend(sums);
                }
            }
            Result::Ok(next)
        })?;
        for (number, sum) in totals.split_off(self.totals.len()).into_iter().enumerate() {
            let (partial, at) =
                (&self.by_columns[number / turns], k.add(team.member, k.mul(team.size, number % turns)));
            k.when(k.less(at, columns), || k.store_aligned(sums(partial), k.mul(at, lanes), sum));
        }
        k.when(k.and(is_part, team.is_leader()), || {
            self.totals.iter().zip(totals).for_each(|(total, sum)| k.store(total.pointer(k), part, sum, None));
        });
        Ok(())
    }

    /// Does the work of one row. The team's leader gets the totals with that row in them.
    fn add_row(&self, row: &mut Row, so_far: &[Val]) -> Result<Vec<Val>> {
        let (k, order, team, mut of_row) = (row.k, self.order, row.team, Vec::new());
        for sweep in 0..sweeps(order) {
            let (accumulators, own) = (accumulators(order, sweep)?, row.sweep(sweep, team.member, team.size)?);
            let of_team = states(&accumulators, &row.complete(&accumulators, own));
            of_row.extend(accumulators.iter().map(|accumulator| accumulator.node.result).zip(of_team));
        }
        let leads = k.and(row.is_inside, team.is_leader());
        let finish = || {
            let mut next = Vec::new();
            for (Partial { root, accumulator, .. }, &before) in self.totals.iter().zip(so_far) {
                let at = placed(&root.at, &row.positions);
                let point = Point { node: accumulator.node, at: &at, active: Lanes::SCALAR.into() };
                next.extend(match of_row.iter().find(|(value, _)| *value == root.value) {
                    Some((_, state)) => accumulator.merge(k, &[before], state),
                    None => accumulator.step(&mut row.evaluator, point, &[before])?,
                });
            }
            row.store().map(|()| next)
        };
        k.try_if_else(leads, finish, || Ok(so_far.to_vec()))
    }

    fn finish_columns(&self, k: &KernelBuilder, team: Team) -> Result<()> {
        let (columns, mut positions) = (extent(&self.order.columns), self.order.origin());
        let is_inside = k.less(team.number, columns);
        let offset = |part| k.add(k.mul(part, columns), team.number);
        let mut evaluator = self.combined(k, team, &self.by_columns, k.select(is_inside, self.parts, 0), offset);
        k.guard(k.and(is_inside, team.is_leader()), || {
            let lanes = place(k, &self.order.columns, 1, team.number, &mut positions);
            store(self.order, &mut evaluator, Level::Column, &positions, lanes)
        })
    }

    fn finish_totals(&self, k: &KernelBuilder, team: Team) -> Result<()> {
        let mut evaluator = self.combined(k, team, &self.totals, k.dim(self.parts), |part| part);
        k.guard(team.is_leader(), || {
            store(self.order, &mut evaluator, Level::Whole, &self.order.origin(), Lanes::SCALAR)
        })
    }

    /// An evaluator that knows the results of these reductions.
    fn combined<'k>(
        &'k self,
        k: &'k KernelBuilder,
        team: Team,
        partials: &[Partial],
        parts: Val,
        offset: impl Fn(Val) -> Val,
    ) -> Evaluator<'k> {
        let mut evaluator = Evaluator::new(k, self.order.group);
        for partial in partials {
            let merge = |a: &[Val], b: &[Val]| partial.accumulator.merge(k, a, b);
            let own = k.fold(team.member, parts, team.size, &partial.accumulator.start(k, 1), |part, so_far| {
                merge(so_far, &[k.load(partial.pointer(k), offset(part), 1, None)])
            });
            evaluator.provide(partial.root.value, partial.accumulator.result(k, &team.combine(own, &merge)));
        }
        evaluator
    }
}
