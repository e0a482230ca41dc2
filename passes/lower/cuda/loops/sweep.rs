//! A team's work on one row: a sweep over its columns for each round of reductions that the next must wait for.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::Value;
use irc_dialects::shape::{Dim, Shape};

use super::order::{Order, Vectors, place, steps};
use crate::fusion::{Level, Role, Root};
use crate::lower::cuda::team::{Team, choose};
use crate::lower::kernel::elements::{Accumulator, Evaluator, Lanes, Point, State, placed, states};
use crate::lower::kernel::{KernelBuilder, Pointer, Val};

pub struct Row<'a> {
    pub k: &'a KernelBuilder,
    pub order: &'a Order<'a>,
    pub team: Team<'a>,
    pub evaluator: Evaluator<'a>,
    pub positions: Shape,
    /// A scalar, unless each lane has a row.
    pub lanes: Lanes,
    /// The lanes of a step along the columns.
    column_lanes: usize,
    /// False for the threads that fill the last block up.
    pub is_inside: Val,
    /// The running sums of the reductions across rows.
    pub sums: Vec<(Value, Sums)>,
    /// This thread's steps along the columns, if it holds them.
    held: Option<Vec<Step>>,
}

pub enum Sums {
    InMemory(Pointer),
    /// For each step that is held.
    Held(Vec<Val>),
}

#[derive(Clone)]
struct Step {
    number: Val,
    positions: Shape,
    lanes: Lanes,
    /// For one that is held, which of the thread's it is, and whether it lies inside the row.
    held: Option<(usize, Val)>,
}

/// A loop that only reads takes so many steps at once, so that their reads wait together.
const UNROLLED: usize = 4;

/// How many sweeps a row takes.
pub fn sweeps(order: &Order) -> usize {
    order.nest.roots.iter().filter(|root| root.is_swept()).map(|root| root.sweep + 1).max().unwrap_or(0)
}

fn swept<'a>(order: &Order<'a>, sweep: usize) -> impl Iterator<Item = &'a Root> + use<'a> {
    order.nest.roots.iter().filter(move |root| root.is_swept() && root.sweep == sweep)
}

/// The reductions whose states pass from column to column in a sweep.
fn carried<'a>(order: &Order<'a>, sweep: usize) -> Vec<&'a Root> {
    swept(order, sweep).filter(|root| matches!(root.role, Role::Along | Role::Total(Level::Element))).collect()
}

/// Those of the [`carried`] reductions.
pub fn accumulators<'a>(order: &Order<'a>, sweep: usize) -> Result<Vec<Accumulator<'a>>> {
    carried(order, sweep).iter().map(|root| order.accumulator(root)).collect()
}

/// Joins states that lie end to end.
pub fn merged(k: &KernelBuilder, accumulators: &[Accumulator], a: &[Val], b: &[Val]) -> Vec<Val> {
    let pairs = states(accumulators, a).into_iter().zip(states(accumulators, b));
    accumulators.iter().zip(pairs).flat_map(|(each, (a, b))| each.merge(k, &a, &b)).collect()
}

impl<'a> Row<'a> {
    /// The row with this number, or the vector of rows.
    pub fn new(
        k: &'a KernelBuilder,
        order: &'a Order<'a>,
        team: Team<'a>,
        form: &Vectors,
        number: Val,
    ) -> Result<Self> {
        let (row_lanes, column_lanes) = order.lanes(form);
        let (mut positions, is_inside) = (order.origin(), k.less(number, steps(&order.rows, row_lanes)));
        let lanes = place(k, &order.rows, row_lanes, k.select(is_inside, number, 0), &mut positions);
        let (evaluator, sums) = (Evaluator::new(k, order.group), Vec::new());
        let mut row = Row { k, order, team, evaluator, positions, lanes, column_lanes, is_inside, sums, held: None };
        if let Some(held) = form.held {
            let is_whole = steps(&order.columns, column_lanes) == held.team * held.turns;
            row.held = Some((0..held.turns).map(|turn| row.hold(turn, is_whole)).collect::<Result<_>>()?);
        }
        Ok(row)
    }

    fn step(&self, number: Val) -> Step {
        let mut positions = self.positions.clone();
        let of_columns = place(self.k, &self.order.columns, self.column_lanes, number, &mut positions);
        Step { number, positions, lanes: if self.order.along_rows { self.lanes } else { of_columns }, held: None }
    }

    /// Reads one of this thread's steps. One that is outside gets zeros, and the positions of the first column.
    fn hold(&mut self, turn: usize, is_whole: bool) -> Result<Step> {
        let (k, order) = (self.k, self.order);
        let number = k.add(self.team.member, k.mul(self.team.size, turn));
        let has_column =
            if is_whole { k.equal(0, 0) } else { k.less(number, steps(&order.columns, self.column_lanes)) };
        let (step, is_inside) = (self.step(k.select(has_column, number, 0)), k.and(self.is_inside, has_column));
        for access in order.of_each_element() {
            let (index, element) =
                (placed(&access.index, &step.positions), order.group.function.ty(access.value).element);
            let zeros = k.encode(k.splat(k.integer(0, element), step.lanes.count), element);
            // Decoding inside the branch would wait for the read, before the next has been asked for.
            let bits = k.guarded(is_inside, zeros, || {
                Evaluator::new(k, order.group).value(access.value, &index, step.lanes).map(|it| k.encode(it, element))
            })?;
            self.evaluator.remember(access.value, index, k.decode(bits, element));
        }
        Ok(Step { held: Some((turn, is_inside)), ..step })
    }

    /// Visits every so-manyth step along the columns. Gives this thread's states of the [`carried`] reductions, end to
    /// end and with a lane for each row.
    pub fn sweep(&mut self, sweep: usize, first: Val, stride: Val) -> Result<Vec<Val>> {
        let (k, lanes) = (self.k, self.lanes.count * self.column_lanes);
        let accumulators = accumulators(self.order, sweep)?;
        let start: Vec<Val> = accumulators.iter().flat_map(|each| each.start(k, lanes)).collect();
        let found = match self.held.clone() {
            Some(held) => held.iter().try_fold(start, |so_far, step| self.visit(sweep, step, &so_far))?,
            None => {
                let has_work = k.and(self.is_inside, k.less(first, steps(&self.order.columns, self.column_lanes)));
                k.try_if_else(has_work, || self.visit_in_loops(sweep, first, stride, &start), || Ok(start.clone()))?
            }
        };
        let narrowed = |(each, state): (&Accumulator, State)| each.narrow(k, state, self.lanes.count);
        Ok(accumulators.iter().zip(states(&accumulators, &found)).flat_map(narrowed).collect())
    }

    fn visit_in_loops(&mut self, sweep: usize, mut first: Val, stride: Val, start: &[Val]) -> Result<Vec<Val>> {
        let (k, order, end) = (self.k, self.order, steps(&self.order.columns, self.column_lanes));
        if end == Dim::ONE {
            return self.visit(sweep, &self.step(k.index(0)), start);
        }
        let mut so_far = start.to_vec();
        let only_reads = swept(order, sweep).count() == carried(order, sweep).len();
        if only_reads && self.lanes.count * self.column_lanes > 1 && !end.is_at_most(UNROLLED.into()) {
            let (bound, leap) = (k.sub(end, k.mul(stride, UNROLLED - 1)), k.mul(stride, UNROLLED));
            so_far = k.try_fold(first, bound, leap, &[start, &[first]].concat(), |number, carried| {
                let mut so_far = carried[..start.len()].to_vec();
                for turn in 0..UNROLLED {
                    so_far = self.visit(sweep, &self.step(k.add(number, k.mul(stride, turn))), &so_far)?;
                }
                Result::Ok([so_far, vec![k.add(number, leap)]].concat())
            })?;
            first = so_far.remove(start.len());
        }
        k.try_fold(first, end, stride, &so_far, |number, so_far| self.visit(sweep, &self.step(number), so_far))
    }

    fn visit(&mut self, sweep: usize, step: &Step, mut so_far: &[Val]) -> Result<Vec<Val>> {
        let (k, order, Step { positions, lanes, .. }) = (self.k, self.order, step);
        let counted = |after: State, before: &[Val]| {
            let after: State = after.into_iter().map(|value| k.splat(value, lanes.count)).collect();
            step.held.map_or(after.clone(), |(_, is_inside)| choose(k, is_inside, &after, before))
        };
        let (mut next, mut stores) = (Vec::new(), false);
        for root in swept(order, sweep) {
            if root.role == Role::Store(Level::Element) {
                self.evaluator.compute_output(root.value, &placed(&root.index, positions), *lanes)?;
                stores = true;
                continue;
            }
            let (accumulator, at) = (order.accumulator(root)?, placed(&root.at, positions));
            let point = Point { node: accumulator.node, at: &at, active: (*lanes).into() };
            let mut after =
                |before: &[Val]| accumulator.step(&mut self.evaluator, point, before).map(|it| counted(it, before));
            match self.sums.iter_mut().find(|(value, _)| *value == root.value) {
                Some((_, Sums::InMemory(sums))) => {
                    let column = k.mul(step.number, lanes.count);
                    k.store_aligned(*sums, column, after(&[k.load_aligned(*sums, column, lanes.count)])?[0]);
                }
                Some((_, Sums::Held(sums))) => {
                    let sum = &mut sums[step.held.map_or(0, |(turn, _)| turn)];
                    *sum = after(&[*sum])?[0];
                }
                None => next.extend(after(so_far.split_off(..=usize::from(accumulator.locates)).unwrap_or_default())?),
            }
        }
        match step.held {
            Some((_, is_inside)) if stores => k.guard(is_inside, || self.evaluator.store_outputs(*lanes))?,
            _ => self.evaluator.store_outputs(*lanes)?,
        }
        Ok(next)
    }

    /// Gives each member the team's states of some reductions, and tells the evaluator their results.
    pub fn complete(&mut self, accumulators: &[Accumulator], own: Vec<Val>) -> Vec<Val> {
        let k = self.k;
        // Strided teams exchange vectors, of which shared memory has room for few at once.
        let together = if self.order.along_rows { 1 } else { accumulators.len().max(1) };
        let (own, mut all) = (states(accumulators, &own), Vec::new());
        for (accumulators, own) in accumulators.chunks(together).zip(own.chunks(together)) {
            all.extend(self.team.combine(own.concat(), &|a, b| merged(k, accumulators, a, b)));
        }
        for (accumulator, state) in accumulators.iter().zip(states(accumulators, &all)) {
            self.evaluator.provide(accumulator.node.result, accumulator.result(k, &state));
        }
        all
    }

    /// Stores the results that have one element for each row. Just one member of the team may.
    pub fn store(&mut self) -> Result<()> {
        store(self.order, &mut self.evaluator, Level::Row, &self.positions, self.lanes)
    }
}

pub fn store(order: &Order, evaluator: &mut Evaluator, level: Level, positions: &[Dim], lanes: Lanes) -> Result<()> {
    for root in order.roots(Role::Store(level)) {
        evaluator.compute_output(root.value, &placed(&root.index, positions), lanes)?;
    }
    evaluator.store_outputs(lanes)
}
