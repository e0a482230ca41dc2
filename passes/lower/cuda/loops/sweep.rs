//! A team's work on one row: a sweep over its columns for each round of reductions that the next must wait for.

use irc_dialects::Result;
use irc_dialects::ir::Value;
use irc_dialects::shape::{Dim, Shape};

use super::order::{Order, place, steps};
use crate::fusion::{Level, Role, Root};
use crate::lower::cuda::team::Team;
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
    pub sums: Vec<(Value, Pointer)>,
}

/// How many sweeps a row takes.
pub fn sweeps(order: &Order) -> usize {
    order.nest.roots.iter().filter(|root| root.is_swept()).map(|root| root.sweep + 1).max().unwrap_or(0)
}

/// The reductions whose states pass from column to column in a sweep.
pub fn carried<'a>(order: &Order<'a>, sweep: usize) -> Vec<&'a Root> {
    let is_carried = |root: &&Root| matches!(root.role, Role::Along | Role::Total(Level::Element));
    order.nest.roots.iter().filter(|root| root.sweep == sweep).filter(is_carried).collect()
}

impl<'a> Row<'a> {
    /// The row with this number, or the vector of rows, for code with so many lanes.
    pub fn new(k: &'a KernelBuilder, order: &'a Order<'a>, team: Team<'a>, lanes: usize, number: Val) -> Self {
        let (row_lanes, column_lanes) = if order.along_rows { (lanes, 1) } else { (1, lanes) };
        let mut positions = order.origin();
        let lanes = place(k, &order.rows, row_lanes, number, &mut positions);
        let (evaluator, is_inside) = (Evaluator::new(k, order.group), k.less(number, steps(&order.rows, row_lanes)));
        Row { k, order, team, evaluator, positions, lanes, column_lanes, is_inside, sums: Vec::new() }
    }

    /// Visits every so-manyth step along the columns. Gives this thread's states of the [`carried`] reductions, end to
    /// end and with a lane for each row.
    pub fn sweep(&mut self, sweep: usize, first: Val, stride: Val) -> Result<Vec<Val>> {
        let (k, order, lanes) = (self.k, self.order, self.lanes.count * self.column_lanes);
        let accumulators =
            carried(order, sweep).iter().map(|root| order.accumulator(root)).collect::<Result<Vec<_>>>()?;
        let start: Vec<Val> = accumulators.iter().flat_map(|each| each.start(k, lanes)).collect();
        let end = steps(&order.columns, self.column_lanes);
        let has_work = k.and(self.is_inside, k.less(first, end));
        let visit_all = || {
            let found = match end.as_constant() {
                Some(1) => self.visit(sweep, k.index(0), &start)?,
                _ => k.try_fold(first, end, stride, &start, |number, so_far| self.visit(sweep, number, so_far))?,
            };
            Result::Ok(found.into_iter().map(|value| k.splat(value, lanes)).collect())
        };
        let found = k.try_if_else(has_work, visit_all, || Ok(start.clone()))?;
        let narrowed = |(each, state): (&Accumulator, State)| each.narrow(k, state, self.lanes.count);
        Ok(accumulators.iter().zip(states(&accumulators, &found)).flat_map(narrowed).collect())
    }

    fn visit(&mut self, sweep: usize, number: Val, mut so_far: &[Val]) -> Result<Vec<Val>> {
        let (k, order, mut positions) = (self.k, self.order, self.positions.clone());
        let of_columns = place(k, &order.columns, self.column_lanes, number, &mut positions);
        let lanes = if order.along_rows { self.lanes } else { of_columns };
        let mut next = Vec::new();
        for root in order.nest.roots.iter().filter(|root| root.is_swept() && root.sweep == sweep) {
            if root.role == Role::Store(Level::Element) {
                self.evaluator.compute_output(root.value, &placed(&root.index, &positions), lanes)?;
                continue;
            }
            let (accumulator, at) = (order.accumulator(root)?, placed(&root.at, &positions));
            let point = Point { node: accumulator.node, at: &at, active: lanes.into() };
            if let Some(&(_, sums)) = self.sums.iter().find(|(value, _)| *value == root.value) {
                let column = k.mul(number, lanes.count);
                let after =
                    accumulator.step(&mut self.evaluator, point, &[k.load_aligned(sums, column, lanes.count)])?;
                k.store_aligned(sums, column, after[0]);
            } else {
                let state = so_far.split_off(..=usize::from(accumulator.locates)).unwrap_or_default();
                next.extend(accumulator.step(&mut self.evaluator, point, state)?);
            }
        }
        self.evaluator.store_outputs(lanes)?;
        Ok(next)
    }

    /// Gives each member the team's state of a reduction, and tells the evaluator its result.
    pub fn complete(&mut self, accumulator: Accumulator, own: State) -> State {
        let k = self.k;
        let state = self.team.combine(own, &|a, b| accumulator.merge(k, a, b));
        self.evaluator.provide(accumulator.node.result, accumulator.result(k, &state));
        state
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
