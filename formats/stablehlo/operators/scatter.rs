//! `scatter`: combines windows of updates with an operand. As in XLA, a window that is not all inside it is dropped.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{Bool, I64, U64};
use irc_dialects::ir::{Reducer, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure, tensor};

use super::addressing::{Addressing, Keys, Label, Places, relabel};
use super::{Operator, many};
use crate::import::emitter::Emitter;
use crate::stablehlo::body::Body;
use crate::stablehlo::node::{Node, require_equal, require_same_shape};

const KEYS: Keys = Keys {
    window_dims: "update_window_dims",
    dropped_dims: "inserted_window_dims",
    operand_batching_dims: "input_batching_dims",
    index_batching_dims: "scatter_indices_batching_dims",
    index_map: "scatter_dims_to_operand_dims",
};

pub const OPERATORS: &[Operator] = &[many("stablehlo.scatter", 3, scatter).or_more().with(
    "update_window_dims inserted_window_dims input_batching_dims scatter_indices_batching_dims \
     scatter_dims_to_operand_dims index_vector_dim indices_are_sorted unique_indices",
)];

fn scatter(b: &mut Emitter, n: &mut Node<'_, '_>) -> Result<Values> {
    let (count, body) = (n.operands.len() / 2, Body::read(b, n, 0)?);
    ensure!(n.operands.len() % 2 == 1, Invalid, "it needs an update for each input");
    body.check_arity(2 * count, count)?;
    let (inputs, updates) = (body.promoted(b, &n.operands[..count])?, body.promoted(b, &n.operands[count + 1..])?);
    inputs.windows(2).chain(updates.windows(2)).try_for_each(|pair| require_same_shape(b, pair[0], pair[1]))?;
    let mut addressing = Addressing::read(b, n, &KEYS, inputs[0], n.operands[count])?;
    let window = window_of(b, &mut addressing, inputs[0], updates[0])?;
    if [inputs[0], updates[0]].iter().any(|&x| b.ty(x).count() == Dim::ZERO) {
        return Ok(inputs);
    }
    let (places, shape) = (addressing.places(b, inputs[0], &window)?, b.shape(inputs[0]));
    let is_kept = kept_windows(b, &addressing, &shape, &window)?;
    let is_kept = is_kept.map(|flags| relabel(b, flags, &addressing.grid_labels(), &places.labels)).transpose()?;
    let rows = inputs.iter().map(|&x| places.rows_of(b, x)).collect::<Result<_>>()?;
    let updates = updates.iter().map(|&x| relabel(b, x, &addressing.labels, &places.labels)).collect::<Result<_>>()?;
    let is_single = addressing.grid.iter().all(|&size| size == Dim::ONE);
    let scatter = Scatter { rows, updates, is_kept, body };
    let (places, written) = scatter.run(b, places, is_single, n.flag("unique_indices")?)?;
    written.into_iter().map(|rows| places.restored(b, rows, &shape)).collect()
}

/// The sizes of the windows. A dim that they do not fill, and that has no start, is given the start 0.
fn window_of(b: &mut Emitter, addressing: &mut Addressing, x: Value, updates: Value) -> Result<Vec<Dim>> {
    let count = addressing.labels.len();
    ensure!(b.rank(updates) == count, Invalid, "the updates must have {count} dims, not {}", b.rank(updates));
    let mut window = vec![Dim::ONE; b.rank(x)];
    for (at, &label) in addressing.labels.iter().enumerate() {
        match label {
            Label::Grid(along) => require_equal(b, b.size(updates, at), addressing.grid[along])?,
            Label::Window(axis) => window[axis] = b.size(updates, at),
        }
    }
    for (axis, &length) in window.iter().enumerate() {
        if addressing.starts[axis].is_none()
            && !addressing.is_batching(axis)
            && !b.facts().equal(length, b.size(x, axis))
        {
            addressing.starts[axis] = Some(b.full(&addressing.grid, 0, I64)?);
        }
    }
    Ok(window)
}

/// Whether each window lies inside the operand. None if all are known to.
fn kept_windows(b: &mut Emitter, addressing: &Addressing, shape: &[Dim], window: &[Dim]) -> Result<Option<Value>> {
    let mut all = None;
    for (axis, starts) in addressing.starts.iter().enumerate().filter_map(|(axis, starts)| Some((axis, (*starts)?))) {
        let (is_after, is_before) = (b.greater_equal(starts, 0)?, b.less_equal(starts, shape[axis] - window[axis])?);
        let is_inside = b.and(is_after, is_before)?;
        if !b.tensor(is_inside).is_some_and(|flags| flags.element() == Bool && !flags.bytes().contains(&0)) {
            all = Some(all.map_or(Ok(is_inside), |all| b.and(all, is_inside))?);
        }
    }
    Ok(all)
}

struct Scatter {
    rows: Values,
    updates: Values,
    is_kept: Option<Value>,
    body: Body,
}

impl Scatter {
    fn run(mut self, b: &mut Emitter, places: Places, is_single: bool, is_unique: bool) -> Result<(Places, Values)> {
        // The greatest `u64`, the identity of its minimum, is no number of a program.
        let has_identity = self.is_kept.is_none() || self.rows.iter().all(|&rows| b.element(rows) != U64);
        if let Some(reducers) = self.body.reducers(b).filter(|_| has_identity) {
            return self.reduce(b, &places, &reducers).map(|written| (places, written));
        }
        let Some(is_kept) = self.is_kept else {
            return self.combine(b, &places, is_single || is_unique).map(|written| (places, written));
        };
        if is_single {
            let old: Values = self.rows.iter().map(|&rows| places.read(b, rows)).collect::<Result<_>>()?;
            let new = self.body.apply(b, &[&old[..], &self.updates].concat())?;
            let new: Values =
                new.into_iter().zip(old).map(|(new, old)| b.select(is_kept, new, old)).collect::<Result<_>>()?;
            return self.assign(b, &places, &new).map(|written| (places, written));
        }
        // Dropped windows go to a spare row.
        let (axis, size) = (places.axis, b.size(self.rows[0], places.axis));
        let places = places.diverted(b, is_kept, size)?;
        self.rows =
            self.rows.iter().map(|&rows| b.pad_axis(rows, axis, Dim::ZERO, Dim::ONE, 0)).collect::<Result<_>>()?;
        let written =
            self.combine(b, &places, is_unique)?.into_iter().map(|rows| b.narrow(rows, axis, Dim::ZERO, size));
        Ok((places, written.collect::<Result<_>>()?))
    }

    /// A dropped window is made the reducer's identity.
    fn reduce(&self, b: &mut Emitter, places: &Places, reducers: &[Reducer]) -> Result<Values> {
        let each = self.rows.iter().zip(&self.updates).zip(reducers).map(|((&rows, &updates), &reducer)| {
            let identity = reducer.identity(b.element(updates));
            let updates = self.is_kept.map_or(Ok(updates), |is_kept| b.select(is_kept, updates, identity))?;
            let (def, updates) = places.writer(b, updates)?;
            b.scatter(def, [rows, places.positions, updates], places.axis, Some(reducer))
        });
        each.collect()
    }

    fn assign(&self, b: &mut Emitter, places: &Places, new: &[Value]) -> Result<Values> {
        let each = self.rows.iter().zip(new).map(|(&rows, &new)| {
            let (def, new) = places.writer(b, new)?;
            b.scatter(def, [rows, places.positions, new], places.axis, None)
        });
        each.collect()
    }

    fn combine(&self, b: &mut Emitter, places: &Places, is_unique: bool) -> Result<Values> {
        if self.body.combinations(b).iter().enumerate().all(|(at, formula)| *formula == format!("b{at}")) {
            return self.assign(b, places, &self.updates);
        }
        if !is_unique {
            return self.one_by_one(b, places);
        }
        let old: Values = self.rows.iter().map(|&rows| places.read(b, rows)).collect::<Result<_>>()?;
        let new = self.body.apply(b, &[&old[..], &self.updates].concat())?;
        self.assign(b, places, &new)
    }

    /// A loop over the updated elements, for a body that irc has no reducer for, where places may repeat.
    fn one_by_one(&self, b: &mut Emitter, places: &Places) -> Result<Values> {
        let shape = b.shape(self.rows[0]);
        let targets = b.numbered(&shape).and_then(|all| places.read(b, all)).and_then(|targets| b.flatten(targets))?;
        let mut flat = |values: &Values| values.iter().map(|&x| b.flatten(x)).collect::<Result<Values>>();
        let (rows, updates, count) = (flat(&self.rows)?, flat(&self.updates)?, b.size(targets, 0));
        let (written, _) = b.scan(count, &rows, |b, step, rows| {
            let target = b.gather(targets, step, 0)?;
            let reads = rows.iter().map(|&x| (x, target)).chain(updates.iter().map(|&x| (x, step)));
            let arguments: Values = reads.map(|(x, position)| b.gather(x, position, 0)).collect::<Result<_>>()?;
            let new = rows.iter().zip(self.body.apply(b, &arguments)?);
            let next = new.map(|(&rows, new)| b.scatter(&tensor::SCATTER, [rows, target, new], 0, None));
            Ok((next.collect::<Result<_>>()?, Values::new()))
        })?;
        written.into_iter().map(|flat| b.reshape(flat, &shape)).collect()
    }
}
