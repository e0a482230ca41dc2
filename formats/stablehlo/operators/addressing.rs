//! What `gather` and `scatter` share: how the dims of the operand, of the indices and of the moved elements relate.
//!
//! irc's operations index one axis. So the indexed dims are brought together and merged, and the positions computed.

use irc_dialects::ir::ElementType::I64;
use irc_dialects::ir::{OpDef, Value};
use irc_dialects::shape::{Dim, Shape};
use irc_dialects::{Result, attrs, ensure, tensor};

use super::slices::{as_index, clamped};
use crate::import::emitter::Emitter;
use crate::stablehlo::node::{Node, distinct_axes, other_axes, require_equal};

/// What a dim of the moved elements runs over.
#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    /// A dim of the indices, counted without that of the index vector.
    Grid(usize),
    /// The window along a dim of the operand.
    Window(usize),
}

/// The value with its dims in the order `to`. Dims that only one of the orders has are of size 1.
pub fn relabel(b: &mut Emitter, x: Value, from: &[Label], to: &[Label]) -> Result<Value> {
    let (shape, place) = (b.shape(x), |label: &Label| from.iter().position(|own| own == label));
    let mut order: Vec<usize> = to.iter().filter_map(place).collect();
    let moved = if order.is_sorted() {
        x
    } else {
        order.extend(other_axes(&order, from.len()));
        b.transpose(x, &order)?
    };
    b.reshape(moved, &to.iter().map(|label| place(label).map_or(Dim::ONE, |axis| shape[axis])).collect::<Shape>())
}

/// What an operation calls its numbers of dims.
pub struct Keys {
    pub window_dims: &'static str,
    pub dropped_dims: &'static str,
    pub operand_batching_dims: &'static str,
    pub index_batching_dims: &'static str,
    pub index_map: &'static str,
}

/// A dim of the operand and one of the grid that go together.
pub struct BatchingDims {
    operand: usize,
    grid: usize,
}

pub struct Addressing {
    pub grid: Shape,
    /// For each dim of the operand, where the windows start, in the shape of the grid.
    pub starts: Vec<Option<Value>>,
    pub batching: Vec<BatchingDims>,
    /// The dims of the result of a gather, or of the updates of a scatter.
    pub labels: Vec<Label>,
}

impl Addressing {
    pub fn read(b: &mut Emitter, n: &Node<'_, '_>, keys: &Keys, x: Value, indices: Value) -> Result<Self> {
        let rank = b.rank(x);
        let (mut grid, vector) = (b.shape(indices), n.axis("index_vector_dim", b.rank(indices) + 1)?);
        let paired = n.axes(keys.index_batching_dims, grid.len())?;
        let (indexed, batched) = (n.axes(keys.index_map, rank)?, n.axes(keys.operand_batching_dims, rank)?);
        let length = if vector < grid.len() { grid.remove(vector) } else { Dim::ONE };
        ensure!(length == indexed.len().into(), Invalid, "`{}` must have {length} dims", keys.index_map);
        let pairs_up = paired.len() == batched.len() && !paired.contains(&vector);
        ensure!(
            pairs_up && !indexed.iter().any(|it| batched.contains(it)),
            Invalid,
            "the batching dims do not pair up"
        );

        let mut starts = vec![None; rank];
        for (at, &axis) in indexed.iter().enumerate() {
            let own = if length == Dim::ONE { b.reshape(indices, &grid)? } else { b.pick(indices, vector, at)? };
            starts[axis] = Some(as_index(b, own)?);
        }
        let pair = |(operand, of_indices): (usize, usize)| BatchingDims {
            operand,
            grid: of_indices - usize::from(of_indices > vector),
        };
        let batching: Vec<BatchingDims> = batched.into_iter().zip(paired).map(pair).collect();
        for pair in &batching {
            require_equal(b, b.size(x, pair.operand), grid[pair.grid])?;
        }

        let unmoved = [n.ints(keys.dropped_dims)?, n.ints(keys.operand_batching_dims)?].concat();
        let windows = other_axes(&distinct_axes(keys.dropped_dims, &unmoved, rank)?, rank);
        let places = n.axes(keys.window_dims, grid.len() + windows.len())?;
        let is_complete = places.len() == windows.len() && places.is_sorted();
        ensure!(is_complete, Invalid, "`{}` must be {} rising dims", keys.window_dims, windows.len());
        let mut labels: Vec<Label> = (0..grid.len()).map(Label::Grid).collect();
        places.into_iter().zip(windows).for_each(|(place, axis)| labels.insert(place, Label::Window(axis)));
        Ok(Self { grid, starts, batching, labels })
    }

    pub fn is_batching(&self, axis: usize) -> bool {
        self.batching.iter().any(|pair| pair.operand == axis)
    }

    pub fn grid_labels(&self) -> Vec<Label> {
        (0..self.grid.len()).map(Label::Grid).collect()
    }

    /// The places of windows of these sizes, with their starts clamped. A window must fill each dim without a start.
    pub fn places(&self, b: &mut Emitter, x: Value, window: &[Dim]) -> Result<Places> {
        let rank = b.rank(x);
        let moves = |&axis: &usize| self.starts[axis].is_some() && !b.facts().equal(window[axis], b.size(x, axis));
        let indexed: Vec<usize> = (0..rank).filter(moves).collect();
        let (before, after): (Vec<usize>, Vec<usize>) = match self.batching.is_empty() {
            true => {
                other_axes(&indexed, rank).into_iter().partition(|&axis| indexed.first().is_some_and(|&it| axis < it))
            }
            false => other_axes(&indexed, rank).into_iter().partition(|&axis| self.is_batching(axis)),
        };
        let label = |&axis: &usize| {
            let along = self.batching.iter().find(|pair| pair.operand == axis);
            along.map_or(Label::Window(axis), |pair| Label::Grid(pair.grid))
        };
        let outer: Vec<Label> = before.iter().map(label).collect();
        let spanned = indexed.iter().filter(|&&axis| window[axis] != Dim::ONE).map(|&axis| Label::Window(axis));
        let inner: Vec<Label> =
            self.grid_labels().into_iter().filter(|it| !outer.contains(it)).chain(spanned).collect();
        let size = |label: &Label| match *label {
            Label::Grid(along) => self.grid[along],
            Label::Window(axis) => window[axis],
        };
        let labels = [&outer[..], &inner, &after.iter().map(label).collect::<Vec<_>>()].concat();
        let shape: Shape = labels.iter().map(size).collect();

        let own = if self.batching.is_empty() { &inner } else { &labels };
        let positions = self.positions(b, x, window, &indexed, own)?;
        let positions = b.broadcast(positions, &own.iter().map(size).collect::<Shape>())?;
        let (axis, is_batched) = (before.len(), !self.batching.is_empty());
        let positions = if is_batched { b.merge(positions, axis..axis + inner.len())? } else { positions };
        let order = [&before[..], &indexed, &after].concat();
        Ok(Places { order, axis, merged: indexed.len(), positions, is_batched, labels, shape })
    }

    /// The row-major positions among the indexed dims, to broadcast to dims with these labels.
    fn positions(
        &self,
        b: &mut Emitter,
        x: Value,
        window: &[Dim],
        indexed: &[usize],
        labels: &[Label],
    ) -> Result<Value> {
        let mut flat = None;
        for (&axis, starts) in indexed.iter().filter_map(|axis| Some((axis, self.starts[*axis]?))) {
            let size = b.size(x, axis);
            let starts = clamped(b, starts, window[axis], size)?;
            let mut positions = relabel(b, starts, &self.grid_labels(), labels)?;
            if let Some(place) = labels.iter().position(|&label| label == Label::Window(axis)) {
                positions = b.ramp(window[axis], place, labels.len(), I64).and_then(|steps| b.add(positions, steps))?;
            }
            flat = Some(match flat {
                Some(major) => b.mul(major, size).and_then(|major| b.add(major, positions))?,
                None => positions,
            });
        }
        flat.map_or_else(|| b.scalar(0, I64), Ok)
    }
}

/// Where elements lie in an operand whose indexed dims are merged into `axis`.
pub struct Places {
    /// The order that the operand's dims are brought into.
    order: Vec<usize>,
    pub axis: usize,
    merged: usize,
    pub positions: Value,
    /// Whether each moved element has a position of its own.
    is_batched: bool,
    /// The dims of the moved elements.
    pub labels: Vec<Label>,
    pub shape: Shape,
}

impl Places {
    pub fn rows_of(&self, b: &mut Emitter, x: Value) -> Result<Value> {
        b.transpose(x, &self.order).and_then(|ordered| b.merge(ordered, self.axis..self.axis + self.merged))
    }

    /// The inverse of [`Self::rows_of`] for an operand of this shape.
    pub fn restored(&self, b: &mut Emitter, rows: Value, shape: &[Dim]) -> Result<Value> {
        let ordered = b.reshape(rows, &self.order.iter().map(|&axis| shape[axis]).collect::<Shape>())?;
        let labels = |order: &[usize]| order.iter().copied().map(Label::Window).collect::<Vec<_>>();
        relabel(b, ordered, &labels(&self.order), &labels(&other_axes(&[], shape.len())))
    }

    pub fn read(&self, b: &mut Emitter, rows: Value) -> Result<Value> {
        let def = if self.is_batched { &tensor::GATHER_ELEMENTS } else { &tensor::GATHER };
        b.emit_one(def, &[rows, self.positions], attrs![axis = self.axis]).and_then(|read| b.reshape(read, &self.shape))
    }

    /// The operation that writes to these places, and moved elements as it takes them.
    pub fn writer(&self, b: &mut Emitter, moved: Value) -> Result<(&'static OpDef, Value)> {
        let (moved, shape) = (b.broadcast(moved, &self.shape)?, b.shape(self.positions));
        Ok(if self.is_batched {
            (&tensor::SCATTER_ELEMENTS, b.reshape(moved, &shape)?)
        } else {
            (&tensor::SCATTER, moved)
        })
    }

    /// The same places, with those of windows that are not kept at `spare`. `is_kept` has the moved elements' labels.
    pub fn diverted(mut self, b: &mut Emitter, is_kept: Value, spare: Dim) -> Result<Self> {
        let shape = b.shape(self.positions);
        let is_kept = if self.is_batched {
            b.broadcast(is_kept, &self.shape).and_then(|is_kept| b.reshape(is_kept, &shape))?
        } else {
            let own = b.shape(is_kept);
            b.reshape(is_kept, &own[self.axis..self.axis + shape.len()])?
        };
        self.positions = b.select(is_kept, self.positions, spare)?;
        Ok(self)
    }
}
