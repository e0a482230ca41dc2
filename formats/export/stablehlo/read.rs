//! Brings an operand to the form in which each of its dims is one loop.

use irc_dialects::Result;
use irc_dialects::ir::{ElementType, Scalar};

use super::Writer;
use super::nest::{LoopId, Nest, Operand, Position, View, Window};
use super::tensors::Tensor;

/// A tensor with the loop that runs along each of its dims.
#[derive(Clone)]
pub struct Looped {
    pub tensor: Tensor,
    pub loops: Vec<LoopId>,
}

impl Looped {
    /// The dims of some of its loops.
    pub fn dims(&self, loops: &[LoopId]) -> Vec<usize> {
        places(loops, &self.loops)
    }
}

/// Where each of some loops stands in a list that has them all.
pub fn places(loops: &[LoopId], among: &[LoopId]) -> Vec<usize> {
    loops.iter().map(|id| among.iter().position(|other| other == id).expect("the loop is listed")).collect()
}

/// The loops that pass a test, in their order.
pub fn those(loops: &[LoopId], test: impl Fn(&LoopId) -> bool) -> Vec<LoopId> {
    loops.iter().copied().filter(test).collect()
}

impl Writer<'_> {
    pub(super) fn read(&mut self, nest: &Nest, operand: &Operand) -> Result<Looped> {
        let elements = self.elements(operand.value)?;
        self.read_from(nest, elements, &operand.view, operand.fill)
    }

    pub(super) fn read_from(&mut self, nest: &Nest, elements: Tensor, view: &View, fill: Scalar) -> Result<Looped> {
        let (mut tensor, mut positions) = (self.reshape(elements, &view.shape()), Vec::new());
        for position in view.positions() {
            match position {
                Position::Window(window) => {
                    tensor = self.along_window(nest, tensor, positions.len(), window, fill)?;
                    positions.extend(position.loops().into_iter().map(Position::Loop));
                }
                _ => positions.push(position.clone()),
            }
        }
        let loops: Vec<LoopId> = positions.iter().flat_map(Position::loops).collect();
        let is_distinct = (0..loops.len()).all(|at| !loops[..at].contains(&loops[at]));
        if is_distinct && loops.len() == positions.len() {
            return Ok(Looped { tensor, loops });
        }
        self.gather(nest, tensor, &positions)
    }

    /// Replaces a dim by one for each loop of a window.
    fn along_window(&mut self, nest: &Nest, x: Tensor, dim: usize, window: &Window, fill: Scalar) -> Result<Tensor> {
        let runs: Vec<Run> =
            window.steps.iter().map(|step| Run { count: nest.loops[step.id].size, step: step.stride }).collect();
        if runs.iter().any(|run| run.count == 0) {
            let counts = runs.iter().map(|run| run.count);
            let shape = x.shape[..dim].iter().copied().chain(counts).chain(x.shape[dim + 1..].iter().copied());
            return self.full(fill, x.element, &shape.collect::<Vec<_>>());
        }
        let start = window.offset + runs.iter().map(|run| run.reach().min(0)).sum::<i64>();
        let end = window.offset + runs.iter().map(|run| run.reach().max(0)).sum::<i64>() + 1;
        if window.wraps {
            let covered = self.wrapped_range(x, dim, start, end);
            Ok(self.strided(covered, dim, window.offset - start, &runs))
        } else if start < 0 || end > x.shape[dim] {
            let covered = self.range(x, dim, start, end, fill)?;
            Ok(self.strided(covered, dim, window.offset - start, &runs))
        } else {
            Ok(self.strided(x, dim, window.offset, &runs))
        }
    }

    /// The positions `start..end` of a dim, modulo its size.
    fn wrapped_range(&mut self, x: Tensor, dim: usize, mut start: i64, end: i64) -> Tensor {
        let (size, mut pieces) = (x.shape[dim], Vec::new());
        while start < end {
            let first = start.rem_euclid(size);
            let count = (size - first).min(end - start);
            pieces.push(self.slice(x.clone(), dim, first, count, 1));
            start += count;
        }
        self.concatenate(pieces, dim)
    }

    /// Replaces a dim by one for each run, with a slice for each step of all runs but the longest.
    fn strided(&mut self, x: Tensor, dim: usize, start: i64, runs: &[Run]) -> Tensor {
        match *runs {
            [] => {
                let shape = [&x.shape[..dim], &x.shape[dim + 1..]].concat();
                let one = self.slice(x, dim, start, 1, 1);
                self.reshape(one, &shape)
            }
            [Run { count, step: 0 }] => {
                let (mut shape, one) = (x.shape.clone(), self.slice(x, dim, start, 1, 1));
                shape[dim] = count;
                self.broadcast(one, &Vec::from_iter(0..shape.len()), &shape)
            }
            [run] => {
                let taken = self.slice(x, dim, start + run.reach().min(0), run.count, run.step.abs());
                if run.step < 0 { self.reverse(taken, dim) } else { taken }
            }
            _ => {
                let (shortest, mut others) =
                    ((0..runs.len()).min_by_key(|&at| runs[at].count).unwrap_or(0), runs.to_vec());
                let Run { count, step } = others.remove(shortest);
                let pieces = (0..count).map(|at| self.strided(x.clone(), dim, start + at * step, &others)).collect();
                self.stack(pieces, dim + shortest)
            }
        }
    }

    /// A tensor with its dims in the order of these loops, which are its own.
    pub(super) fn arranged(&mut self, x: Looped, loops: &[LoopId]) -> Tensor {
        let order = x.dims(loops);
        self.transpose(x.tensor, &order)
    }

    /// A tensor with a dim for each of these loops, which include its own.
    pub(super) fn spread(&mut self, nest: &Nest, x: Looped, loops: &[LoopId]) -> Tensor {
        let own = those(loops, |id| x.loops.contains(id));
        let tensor = self.arranged(x, &own);
        self.broadcast(tensor, &places(&own, loops), &nest.sizes(loops))
    }

    /// Where a loop stands, over some loops that include it.
    pub(super) fn position(&mut self, nest: &Nest, id: LoopId, loops: &[LoopId], element: ElementType) -> Tensor {
        self.iota(element, &nest.sizes(loops), places(&[id], loops)[0])
    }
}

/// The steps that one loop takes along a dim.
#[derive(Clone, Copy)]
struct Run {
    count: i64,
    step: i64,
}

impl Run {
    /// From its first position to its last.
    fn reach(self) -> i64 {
        (self.count - 1) * self.step
    }
}
