//! The work on one row: a sweep over its columns for each round of reductions that the next must wait for.

use std::cell::RefCell;

use irc_dialects::ir::Value;
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, error};
use rustc_hash::FxHashMap;

use super::pace::{Pace, STEPS_IN_A_BLOCK};
use super::schedule::{Schedule, Vectors, extent, sizes};
use crate::fusion::index::flatten;
use crate::fusion::{Group, Level, Nest, Role, Root};
use crate::lower::cpu::blocks::Blocks;
use crate::lower::cpu::vectors::is_multiple;
use crate::lower::kernel::elements::{Accumulator, Evaluator, Lanes, Point, State, placed, states};
use crate::lower::kernel::{KernelBuilder, Pointer, Turns, Val};

/// A loop that takes this many columns a step has so few blocks that `f32` is exact enough for their total.
const WIDE_STEP: usize = 32;

/// A position among the columns.
pub struct Column {
    /// Of every axis of the nest.
    pub positions: Shape,
    /// Its number within the row.
    pub number: Dim,
    pub lanes: Lanes,
}

/// Elements that lie in a buffer of their own, by the number of their column.
#[derive(Clone)]
pub struct Buffered {
    pub value: Value,
    pub index: Shape,
    pub pointer: Pointer,
}

/// The start and the end of a part of a loop.
pub type Span = [Val; 2];

pub struct Row<'a> {
    pub k: &'a KernelBuilder,
    pub group: &'a Group<'a>,
    pub nest: &'a Nest,
    pub schedule: &'a Schedule,
    /// Of the row axes.
    pub positions: Shape,
    /// A scalar, unless each lane has a row.
    pub lanes: Lanes,
    /// A part of the first column loop. It starts at a multiple of the widest vector.
    pub range: Option<Span>,
    /// What is read from a buffer rather than from its place.
    pub sources: Vec<Buffered>,
    /// The running sums of reductions across rows, and a result that is not stored in its place.
    pub targets: Vec<Buffered>,
}

type Body<'a> = &'a mut dyn FnMut(&Column, &[Val]) -> Result<Vec<Val>>;

impl<'a> Row<'a> {
    pub fn roots(&self, role: Role) -> impl Iterator<Item = &'a Root> + use<'a> {
        let schedule = self.schedule;
        self.nest.roots.iter().filter(move |root| schedule.role(root.role) == role)
    }

    pub fn accumulator(&self, root: &Root) -> Result<Accumulator<'a>> {
        let node = self.group.node(root.value);
        let accumulator = node.and_then(|node| Accumulator::new(self.group, node));
        let accumulator = accumulator.ok_or_else(|| error!(Internal, "a root is no reduction"))?;
        // A scan cannot be cut into blocks.
        Ok(if root.role == Role::Scan { accumulator.for_steps(extent(&self.schedule.columns)) } else { accumulator })
    }

    /// Runs every sweep. Gives the evaluator, which knows the row's reductions, and their states before rounding.
    pub fn sweeps(&self) -> Result<(Evaluator<'a>, FxHashMap<Value, State>)> {
        let (k, mut evaluator, mut all) = (self.k, Evaluator::new(self.k, self.group), FxHashMap::default());
        let keeps = self.schedule.vectors != Vectors::Rows;
        let scratch = |value| k.scratch(self.group.function.ty(value).element, extent(&self.schedule.columns));
        let kept: Vec<_> = self
            .nest
            .uses
            .iter()
            .filter(|each| keeps && each.is_kept)
            .map(|each| (each, scratch(each.value)))
            .collect();
        for (sweep, pace) in self.schedule.paces.iter().enumerate() {
            evaluator.set_hints(pace.hints);
            let roots: Vec<&Root> =
                self.nest.roots.iter().filter(|root| root.is_swept() && root.sweep == sweep).collect();
            let carries = |root: &&Root| self.schedule.is_carried(root);
            let carried =
                roots.iter().copied().filter(carries).map(|root| self.accumulator(root)).collect::<Result<Vec<_>>>()?;
            let states = self.sweep(&carried, pace, &mut |column, mut states| {
                let mut fresh = Vec::new();
                for &(each, pointer) in kept.iter().filter(|(each, _)| each.sweeps >> sweep & 1 == 1) {
                    let buffered = Buffered { value: each.value, index: each.read.index.clone(), pointer };
                    match each.sweeps.trailing_zeros() as usize == sweep {
                        true => fresh.push(buffered),
                        false => self.fetch(&mut evaluator, &buffered, column),
                    }
                }
                self.sources.iter().for_each(|source| self.fetch(&mut evaluator, source, column));
                let mut next = Vec::new();
                for root in &roots {
                    let width = if carries(root) { 1 + usize::from(self.accumulator(root)?.locates) } else { 0 };
                    let state = states.split_off(..width).unwrap_or_default();
                    next.extend(self.visit(&mut evaluator, root, column, state)?);
                }
                fresh.iter().try_for_each(|buffered| self.put(&mut evaluator, buffered, column))?;
                evaluator.store_outputs(column.lanes)?;
                Ok(next)
            })?;
            for (accumulator, state) in carried.iter().zip(states) {
                let state = accumulator.narrow(k, state, self.lanes.count);
                evaluator.provide(accumulator.node.result, accumulator.result(k, &state));
                all.insert(accumulator.node.result, state);
            }
        }
        Ok((evaluator, all))
    }

    /// Stores the results that have one element for each row, or for each column.
    pub fn store(&self, evaluator: &mut Evaluator, level: Level, positions: &[Dim], lanes: Lanes) -> Result<()> {
        self.roots(Role::Store(level))
            .try_for_each(|root| evaluator.compute_output(root.value, &placed(&root.index, positions), lanes))?;
        evaluator.store_outputs(lanes)
    }

    fn fetch(&self, evaluator: &mut Evaluator, from: &Buffered, column: &Column) {
        let element = self.k.load(from.pointer, column.number, column.lanes.count, column.lanes.mask);
        match self.nest.products.contains(&from.value) {
            true => evaluator.provide(from.value, self.k.cast(element, self.group.function.ty(from.value).element)),
            false => evaluator.remember(from.value, placed(&from.index, &column.positions), element),
        }
    }

    fn put(&self, evaluator: &mut Evaluator, to: &Buffered, column: &Column) -> Result<()> {
        let element = evaluator.value(to.value, &placed(&to.index, &column.positions), column.lanes)?;
        self.k.store(to.pointer, column.number, element, column.lanes.mask);
        Ok(())
    }

    /// Does one root's work at one column, and gives its next state.
    fn visit(&self, evaluator: &mut Evaluator, root: &Root, column: &Column, state: &[Val]) -> Result<State> {
        let (k, lanes) = (self.k, column.lanes);
        let (at, index) = (placed(&root.at, &column.positions), placed(&root.index, &column.positions));
        let point = |node| Point { node, at: &at, active: lanes.into() };
        let (role, target) =
            (self.schedule.role(root.role), self.targets.iter().find(|target| target.value == root.value));
        match (role, target, self.group.node(root.value)) {
            (Role::Along | Role::Total(_) | Role::Scan, _, Some(node)) => {
                let accumulator = self.accumulator(root)?;
                let next = accumulator.step(evaluator, point(node), state)?;
                if role == Role::Scan {
                    let (pointer, offset) = (evaluator.output(root.value)?, evaluator.offset(root.value, &index)?);
                    evaluator.store(pointer, offset, accumulator.result(k, &next), lanes.into());
                }
                return Ok(next);
            }
            (Role::Across, Some(sums), Some(node)) => {
                let before = k.load(sums.pointer, column.number, lanes.count, lanes.mask);
                let after = self.accumulator(root)?.step(evaluator, point(node), &[before])?;
                k.store(sums.pointer, column.number, after[0], lanes.mask);
            }
            (Role::Scatter, _, Some(node)) if self.group.rehearsed == Some(node.result) => {
                evaluator.rehearse(point(node))?
            }
            (Role::Scatter, Some(wide), Some(node)) => evaluator.update(point(node), wide.pointer)?,
            (Role::Scatter, None, Some(node)) => evaluator.update(point(node), evaluator.output(root.value)?)?,
            (_, Some(target), _) => self.put(evaluator, target, column)?,
            _ => evaluator.compute_output(root.value, &index, lanes)?,
        }
        Ok(State::new())
    }

    /// Runs `body` at every column in the range, carrying the states of some accumulators.
    pub fn sweep(&self, accumulators: &[Accumulator], pace: &Pace, body: Body) -> Result<Vec<State>> {
        let (k, loops) = (self.k, &self.schedule.columns);
        let lanes =
            if self.schedule.vectors == Vectors::Columns { self.schedule.target.lanes() } else { self.lanes.count };
        let mut sweep = Sweep { row: self, accumulators, lanes, pace, body };
        let start = sweep.start(lanes);
        if extent(loops) == Dim::ZERO {
            return Ok(sweep.states(&start));
        }
        let mut ranges: Vec<Span> = loops.iter().map(|each| [k.index(0), k.dim(each.size)]).collect();
        if let Some(range) = self.range {
            ranges[0] = range;
        }
        let carried = match &pace.blocks {
            Some(blocks) if self.schedule.vectors == Vectors::Columns => sweep.by_blocks(blocks, &ranges)?,
            // Here the body is short and the sum often is, as in pooling, so that has loops of its own.
            Some(blocks) => {
                let is_long = k.less(STEPS_IN_A_BLOCK, extent(loops));
                let sweep = RefCell::new(&mut sweep);
                k.try_if_else(
                    is_long,
                    || sweep.borrow_mut().by_blocks(blocks, &ranges),
                    || sweep.borrow_mut().over(&ranges, &start),
                )?
            }
            None => sweep.over(&ranges, &start)?,
        };
        Ok(sweep.states(&carried))
    }
}

/// The loops of one sweep. They carry the states of all accumulators, end to end.
struct Sweep<'a, 'b> {
    row: &'a Row<'a>,
    accumulators: &'a [Accumulator<'a>],
    /// Of the states.
    lanes: usize,
    pace: &'a Pace,
    body: Body<'b>,
}

impl Sweep<'_, '_> {
    fn start(&self, lanes: usize) -> Vec<Val> {
        self.accumulators.iter().flat_map(|each| each.start(self.row.k, lanes)).collect()
    }

    fn states(&self, carried: &[Val]) -> Vec<State> {
        states(self.accumulators, carried)
    }

    /// Adds states that were started afresh, and may have more lanes, to those before them.
    fn merged(&self, before: &[Val], fresh: &[Val]) -> Vec<Val> {
        let (k, mut merged) = (self.row.k, Vec::new());
        for ((each, before), fresh) in self.accumulators.iter().zip(self.states(before)).zip(self.states(fresh)) {
            let fresh = cast_like(k, &each.narrow(k, fresh, self.lanes), &before);
            let state = each.merge(k, &before, &fresh);
            merged.extend(state.into_iter().map(|value| k.splat(value, self.lanes)));
        }
        merged
    }

    /// Starts the states afresh for each block of the loops that do not run along vectors, and adds them up.
    fn by_blocks(&mut self, blocks: &Blocks, ranges: &[Span]) -> Result<Vec<Val>> {
        let (k, start) = (self.row.k, self.start(self.lanes));
        let totals = blocks.try_fold(k, ranges, &self.widened(&start), |block, before| {
            self.over(block, &start).map(|fresh| self.merged(before, &fresh))
        })?;
        Ok(cast_like(k, &totals, &start))
    }

    /// The states with their sums in `f64`.
    fn widened(&self, carried: &[Val]) -> Vec<Val> {
        let k = self.row.k;
        let models: Vec<Val> = self.accumulators.iter().flat_map(|each| each.widened().start(k, 1)).collect();
        cast_like(k, carried, &models)
    }

    /// Covers a range of each column loop.
    fn over(&mut self, ranges: &[Span], initial: &[Val]) -> Result<Vec<Val>> {
        let Row { k, schedule, lanes, .. } = *self.row;
        let (plain, along_vectors) = ranges.split_at(ranges.len() - usize::from(schedule.vectors == Vectors::Columns));
        let loops: Vec<Turns> = plain.iter().map(|&[first, end]| k.turns(first, end, 1)).collect();
        k.try_fold_nest(&loops, initial, |indices, carried| {
            let at: Shape =
                indices.iter().zip(&schedule.columns).map(|(&at, each)| k.new_index(at, each.size)).collect();
            match along_vectors.first() {
                Some(&range) => self.along_vectors(&at, range, carried),
                None => self.visit(&at, lanes, carried),
            }
        })
    }

    /// The last loop: whole vectors, unrolled if there are enough, and then the rest.
    fn along_vectors(&mut self, outer: &[Dim], [first, end]: Span, initial: &[Val]) -> Result<Vec<Val>> {
        let (k, count, size) = (self.row.k, self.lanes, self.row.schedule.columns[outer.len()].size);
        let is_short = |count: usize| size.as_constant().is_some_and(|size| size < count as i64);
        let wide = if is_short(2 * count * self.pace.unrolling) { count } else { count * self.pace.unrolling };
        let whole = k.div_index(end, wide);
        let mut carried = initial.to_vec();
        if self.pace.cuts_vector_loop {
            carried = self.blocks_of_vectors(outer, [k.div_index(first, wide), whole], wide, &carried)?;
        } else if wide > count {
            let unrolled = self.vectors(outer, [k.div_index(first, wide), whole], wide, true, &self.start(wide))?;
            carried = self.merged(&carried, &unrolled);
        } else if !is_short(count) {
            carried = self.vectors(outer, [k.div_index(first, wide), whole], wide, true, &carried)?;
        }
        if !is_multiple(size, wide) {
            let rest = [k.mul(whole, wide / count), k.div_index(k.add(end, count - 1), count)];
            carried = self.vectors(outer, rest, count, is_multiple(size, count), &carried)?;
        }
        Ok(carried)
    }

    /// Visits whole vectors, and starts the states afresh for each block of them.
    fn blocks_of_vectors(
        &mut self,
        outer: &[Dim],
        [first, end]: Span,
        count: usize,
        initial: &[Val],
    ) -> Result<Vec<Val>> {
        let k = self.row.k;
        let totals = if count < WIDE_STEP { self.widened(initial) } else { initial.to_vec() };
        let totals = k.try_fold(first, end, STEPS_IN_A_BLOCK, &totals, |first, before| {
            let block = [first, k.min(k.add(first, STEPS_IN_A_BLOCK), end)];
            self.vectors(outer, block, count, true, &self.start(count)).map(|fresh| self.merged(before, &fresh))
        })?;
        Ok(cast_like(k, &totals, initial))
    }

    /// Visits the vectors of `count` lanes that have these numbers.
    fn vectors(
        &mut self,
        outer: &[Dim],
        numbers: Span,
        count: usize,
        is_whole: bool,
        initial: &[Val],
    ) -> Result<Vec<Val>> {
        let (k, size) = (self.row.k, self.row.schedule.columns[outer.len()].size);
        k.try_fold(numbers[0], numbers[1], 1, initial, |number, carried| {
            let (position, lanes) = Lanes::at(k, number, count, size, is_whole);
            self.visit(&[outer, &[position]].concat(), lanes, carried)
        })
    }

    fn visit(&mut self, at: &[Dim], lanes: Lanes, carried: &[Val]) -> Result<Vec<Val>> {
        let (loops, mut positions) = (&self.row.schedule.columns, self.row.positions.clone());
        loops.iter().zip(at).for_each(|(each, &at)| each.place(&mut positions, at));
        (self.body)(&Column { positions, number: flatten(at, &sizes(loops)), lanes }, carried)
    }
}

/// Gives each value the element type of its model.
fn cast_like(k: &KernelBuilder, values: &[Val], models: &[Val]) -> Vec<Val> {
    values.iter().zip(models).map(|(&value, model)| k.cast(value, model.element())).collect()
}
