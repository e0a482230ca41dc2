//! The work on one row: a sweep over its columns for each round of reductions that the next must wait for.

use irc_dialects::ir::{Description, Expr, UnaryOp, Value};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, error};
use rustc_hash::FxHashMap;

use super::accumulator::{Accumulator, State};
use super::evaluator::{Evaluator, Point, placed};
use super::lanes::Lanes;
use super::schedule::{Schedule, Vectors, extent, sizes};
use super::traffic::Traffic;
use crate::fusion::index::{flatten, typical};
use crate::fusion::{Group, Level, Nest, Role, Root, body_cost, mentions};
use crate::lower::kernel::{Builder, Pointer, Val};

/// A dearer sweep has enough independent work in fewer registers, and takes long to compile.
const MOST_UNROLLED_COST: u32 = 48;
const LEAST_UNROLLED_ELEMENTS: i64 = 4096;
/// The cost of a function that is many instructions, or a call for each lane.
const LONG_FUNCTION: u32 = 20;
const FETCHED_AHEAD: i64 = 512;
const WRITTEN_AHEAD: i64 = 2048;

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

/// A part of the first column loop. It starts at a multiple of the widest vector.
pub type Range = [Val; 2];

pub struct Row<'a> {
    pub k: &'a Builder,
    pub group: &'a Group<'a>,
    pub nest: &'a Nest,
    pub schedule: &'a Schedule,
    /// Of the row axes.
    pub positions: Shape,
    /// A scalar, unless each lane has a row.
    pub lanes: Lanes,
    pub range: Option<Range>,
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
        node.and_then(|node| Accumulator::new(self.group, node))
            .ok_or_else(|| error!(Internal, "a root is no reduction"))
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
        let is_swept = |root: &&Root| root.is_swept();
        for sweep in 0..=self.nest.roots.iter().filter(is_swept).map(|root| root.sweep).max().unwrap_or(0) {
            evaluator.traffic = self.traffic(sweep);
            let roots: Vec<&Root> =
                self.nest.roots.iter().filter(is_swept).filter(|root| root.sweep == sweep).collect();
            let carries =
                |root: &&Root| matches!(self.schedule.role(root.role), Role::Along | Role::Total(_) | Role::Scan);
            let carried =
                roots.iter().copied().filter(carries).map(|root| self.accumulator(root)).collect::<Result<Vec<_>>>()?;
            let states = self.sweep(&carried, self.unrolling(sweep, &carried), &mut |column, mut states| {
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
            (Role::Scatter, _, Some(node)) => evaluator.update(point(node))?,
            (_, Some(target), _) => self.put(evaluator, target, column)?,
            _ => evaluator.compute_output(root.value, &index, lanes)?,
        }
        Ok(State::new())
    }

    /// The first sweep fetches a little ahead of itself. The second finds its row in the cache, and fetches the next.
    fn traffic(&self, sweep: usize) -> Traffic {
        let row = extent(&self.schedule.columns);
        let is_tiled = !self.schedule.transposed.is_empty();
        let ahead = match sweep {
            0 if is_tiled => Some(row * 2),
            0 => Some(FETCHED_AHEAD.into()),
            1 => Some(row),
            _ => None,
        };
        let written_ahead = Some(if is_tiled { row * 2 } else { WRITTEN_AHEAD.into() });
        Traffic { ahead, is_distant: is_tiled && sweep == 0, written_ahead }
    }

    /// How many registers wide a sweep's main loop is. Sums and long functions wait for their own results unless
    /// several are under way, and a store can skip the cache only if it fills a line.
    fn unrolling(&self, sweep: usize, carried: &[Accumulator]) -> usize {
        let (group, nest) = (self.group, self.nest);
        let uses = || nest.uses.iter().filter(|each| each.sweeps >> sweep & 1 == 1);
        let is_map = nest.space.columns.is_empty();
        let varying = uses().filter(|each| is_map || mentions(&each.read.index, &nest.space.columns));
        let stored = nest.roots.iter().filter(|root| root.sweep == sweep && root.role == Role::Store(Level::Element));
        let values = varying.map(|each| each.value).chain(stored.map(|root| root.value));
        let descriptions: Vec<_> = values.filter_map(|value| Some(&*group.node(value)?.description)).collect();
        let cost: u32 = descriptions.iter().map(|description| body_cost(description)).sum();
        let is_polynomial = |description: &Description| {
            use UnaryOp::{Erf, Exp, Log, Tanh};
            matches!(description.body, Expr::Unary(Erf | Exp | Log | Tanh, _)) && description.ty.element.bytes() < 8
        };
        let is_bulky =
            |description: &&Description| body_cost(description) >= LONG_FUNCTION && !is_polynomial(description);
        let is_small = typical(nest.space.sizes.iter().product()) < LEAST_UNROLLED_ELEMENTS;
        let has_wide_state = carried.iter().any(|each| each.locates || each.element.bytes() == 8);
        if is_small || has_wide_state || !self.schedule.is_contiguous || descriptions.iter().any(is_bulky) {
            return 1;
        }
        let waits = !carried.is_empty() || descriptions.iter().any(|description| is_polynomial(description));
        match carried.len() {
            _ if cost > 2 * MOST_UNROLLED_COST => 1,
            0 | 1 if waits && cost <= MOST_UNROLLED_COST => 4,
            0..=3 => 2,
            _ => 1,
        }
    }

    /// Runs `body` at every column in the range, carrying the states of some accumulators.
    pub fn sweep(&self, accumulators: &[Accumulator], unrolling: usize, body: Body) -> Result<Vec<State>> {
        let (k, loops) = (self.k, &self.schedule.columns);
        let by_vectors = self.schedule.vectors == Vectors::Columns;
        let count = if by_vectors { k.target.lanes() } else { self.lanes.count };
        let start = |lanes| accumulators.iter().flat_map(|each| each.start(k, lanes)).collect::<Vec<_>>();
        let split = |mut flat: &[Val]| -> Vec<State> {
            accumulators
                .iter()
                .map(|each| flat.split_off(..=usize::from(each.locates)).unwrap_or_default().to_vec())
                .collect()
        };
        let mut carried = start(count);
        if extent(loops) == Dim::ZERO {
            return Ok(split(&carried));
        }
        let range =
            |depth: usize| self.range.filter(|_| depth == 0).unwrap_or_else(|| [k.index(0), k.dim(loops[depth].size)]);
        let (outer, mut at) = (loops.len() - usize::from(by_vectors), Shape::new());
        for (depth, each) in loops[..outer].iter().enumerate() {
            let [first, end] = range(depth);
            let turn = k.begin_for(first, end, 1, &carried);
            carried = turn.carried;
            at.push(k.new_index(turn.index, each.size));
        }
        let mut visit = |last: Option<Dim>, lanes, carried: &[Val]| {
            let (at, mut positions): (Shape, _) = (at.iter().copied().chain(last).collect(), self.positions.clone());
            loops.iter().zip(&at).for_each(|(each, &at)| each.place(&mut positions, at));
            body(&Column { positions, number: flatten(&at, &sizes(loops)), lanes }, carried)
        };
        if by_vectors {
            let (size, [first, end]) = (loops[outer].size, range(outer));
            let mut vectors = |first: Val, end: Val, count: usize, is_whole: bool, carried: &[Val]| {
                let turn = k.begin_for(first, end, 1, carried);
                let (position, lanes) = Lanes::at(k, turn.index, count, size, is_whole);
                Result::<_>::Ok(k.end_for(&visit(Some(position), lanes, &turn.carried)?))
            };
            let is_short = |count: usize| size.as_constant().is_some_and(|size| size < count as i64);
            let wide = if is_short(2 * count * unrolling) { count } else { count * unrolling };
            let whole = k.div_index(end, wide);
            if wide > count {
                let states = split(&vectors(k.div_index(first, wide), whole, wide, true, &start(wide))?);
                let parts = accumulators.iter().zip(split(&carried)).zip(states);
                let merged =
                    parts.flat_map(|((each, before), state)| each.merge(k, &before, &each.narrow(k, state, count)));
                carried = merged.map(|value| k.splat(value, count)).collect();
            } else if !is_short(count) {
                carried = vectors(k.div_index(first, wide), whole, wide, true, &carried)?;
            }
            if size.modulo(wide) != Dim::ZERO {
                let (first, end) = (k.mul(whole, wide / count), k.div_index(k.add(end, count - 1), count));
                carried = vectors(first, end, count, size.modulo(count) == Dim::ZERO, &carried)?;
            }
        } else {
            carried = visit(None, self.lanes, &carried)?;
        }
        Ok(split(&(0..outer).fold(carried, |carried, _| k.end_for(&carried))))
    }
}
