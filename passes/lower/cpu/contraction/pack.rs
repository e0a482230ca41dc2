//! Packs the right operand of a contraction into panels: `[batch][panel][depth][columns of a tile]`.
//!
//! Whatever the group does to the operand on the way, such as a transpose or a scaling, happens here.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::{self, F32};
use irc_dialects::ir::Value;
use irc_dialects::shape::{Dim, Shape};

use super::dot::Dot;
use super::tile::{Depth, Tile};
use crate::fusion::Group;
use crate::fusion::index::{digits, variables};
use crate::lower::Target;
use crate::lower::cpu::vectors::is_multiple;
use crate::lower::form::{Coordinates, Form};
use crate::lower::kernel::elements::{Evaluator, Lanes};
use crate::lower::kernel::{KernelBuilder, Pointer, Val};
use crate::lower::launch::{Buffer, Launch, Phase};
use crate::lower::trace::Element;

/// The steps of depth that one task packs. Few, where each is another stream from memory.
const COPIED_STEPS: usize = 32;
const TRANSPOSED_STEPS: usize = 1024;

/// A value seen as a batch of matrices.
pub struct Matrices<'a> {
    pub value: Value,
    pub batches: Dim,
    pub depth: Dim,
    pub columns: Dim,
    /// The element at a batch, a depth and a column.
    pub index: Box<dyn Fn([Dim; 3]) -> Shape + 'a>,
}

pub struct Packing<'a> {
    group: &'a Group<'a>,
    matrices: Matrices<'a>,
    pub tile: Tile,
    /// Of the panels. An operand that is widened on the way stays narrow in them.
    pub element: ElementType,
    /// Whether the operand runs along the depth in memory, and so is read that way and transposed in registers.
    transposes: bool,
    dot: Dot,
    /// The depth is filled up to whole steps after each run of this length.
    run: Dim,
}

impl<'a> Packing<'a> {
    /// For the right operand of a contraction.
    pub fn new(group: &'a Group<'a>, form: &'a Form<'a>, steps: &Depth, tile: Tile) -> Packing<'a> {
        let element = form.right_element();
        let (dot, run) = (steps.dot, steps.last_run);
        let transposes = form.depth.last().is_some_and(|&factor| element.runs_along(group, factor))
            && dot.lines() == 1
            && (dot.depth() == 1 || steps.has_whole_steps());
        let index = |[batch, depth, column]: [Dim; 3]| {
            form.right_index(&form.positions(Coordinates { batch, depth, column, row: Dim::ZERO }))
        };
        let [batches, depth, columns] = [&form.batch, &form.depth, &form.columns].map(|axis| form.extent(axis));
        let matrices = Matrices { value: element.value, batches, depth, columns, index: Box::new(index) };
        let element = dot.packed_type().unwrap_or_else(|| element.stored_type(group));
        Packing { group, matrices, tile, element, transposes, dot, run }
    }

    /// For panels of `f32`.
    pub fn of_matrices(group: &'a Group<'a>, matrices: Matrices<'a>, tile: Tile) -> Packing<'a> {
        let at = variables(&[matrices.batches, matrices.depth, matrices.columns]);
        let element = Element { value: matrices.value, index: (matrices.index)([at[0], at[1], at[2]]) };
        let (transposes, run) = (element.runs_along(group, 1), matrices.depth);
        Packing { group, matrices, tile, element: F32, transposes, dot: Dot::Plain(F32), run }
    }

    pub fn panels(&self) -> Dim {
        self.matrices.columns.ceil_div(self.tile.width())
    }

    /// The elements from one panel to the next.
    pub fn panel_length(&self) -> Dim {
        self.depth().ceil_div(self.step()) * (self.step() * self.dot.lines() * self.tile.width())
    }

    /// Packs the whole operand into a new temporary.
    pub fn add_phase(&self, target: Target, launch: &mut Launch) -> Result<Buffer> {
        let element = self.element;
        let (batches, panels) = (self.matrices.batches, self.panels());
        let length = batches * panels * self.panel_length();
        let buffer = launch.add_temporary(element, length);

        let steps = self.steps_at_a_time();
        let sizes = [batches, self.depth().ceil_div(steps), panels];
        let tasks = sizes.iter().product();
        let k = KernelBuilder::new(target.capabilities());
        k.for_each_task(tasks, |task| {
            let at = digits(task, &sizes);
            let (batch, start, panel) = (at[0], at[1] * steps, at[2]);
            let to = k.offset(k.buffer(buffer, element), (batch * panels + panel) * self.panel_length());
            self.pack(&k, batch, k.dim(panel), [k.dim(start), k.min(start + steps, self.depth())], to)
        })?;
        launch.phases.push(Phase { prepares: Some(buffer), ..k.finish(tasks, length) });
        Ok(buffer)
    }

    /// A thread's room for the panels of one batch.
    pub fn scratch(&self, k: &KernelBuilder) -> Pointer {
        k.scratch(self.element, self.panels() * self.panel_length())
    }

    /// Packs every panel of one batch.
    pub fn pack_all(&self, k: &KernelBuilder, batch: Dim, to: Pointer) -> Result<()> {
        self.pack_band(k, batch, [k.index(0), k.dim(self.panels())], to)
    }

    /// Packs a range of one batch's panels, of which the first goes to `to`.
    pub fn pack_band(&self, k: &KernelBuilder, batch: Dim, [first, end]: [Val; 2], to: Pointer) -> Result<()> {
        k.try_for_each(0, self.depth(), self.steps_at_a_time(), |start| {
            let depth = [start, k.min(k.add(start, self.steps_at_a_time()), self.depth())];
            k.try_for_each(first, end, 1, |panel| {
                self.pack(k, batch, panel, depth, k.offset(to, k.mul(k.sub(panel, first), self.panel_length())))
            })
        })
    }

    fn steps_at_a_time(&self) -> usize {
        if self.transposes { TRANSPOSED_STEPS } else { COPIED_STEPS }
    }

    /// Packs a range of the depth, starting at a multiple of the vector length, of the panel that begins at `to`.
    fn pack(&self, k: &KernelBuilder, batch: Dim, panel: Val, [start, end]: [Val; 2], to: Pointer) -> Result<()> {
        let Tile { vectors, lanes, .. } = self.tile;
        k.try_for_each(start, end, self.step(), |step| {
            k.try_for_each(0, vectors, 1, |vector| {
                let number = k.mul_add(panel, vectors, vector);
                let to =
                    k.offset(k.offset(to, k.mul(step, self.dot.lines() * self.tile.width())), k.mul(vector, lanes));
                let pack = if self.transposes { Self::transpose_square } else { Self::copy_vector };
                pack(self, k, batch, step, number, to)
            })
        })
    }

    /// Packs the vector of columns with this number, for a vector's length of the depth from `step` on.
    fn transpose_square(&self, k: &KernelBuilder, batch: Dim, step: Val, number: Val, to: Pointer) -> Result<()> {
        let (count, columns, depth) = (self.tile.lanes, self.matrices.columns, self.matrices.depth);
        let read_at_once = count * self.dot.depth();
        let square = k.stack(self.dot.packed_type().unwrap_or(self.tile.sum), count * count);
        let (depth, lanes) =
            Lanes::at(k, k.div_index(step, count), read_at_once, depth, is_multiple(depth, read_at_once));
        k.try_for_each(0, count, 1, |lane| -> Result<()> {
            let column = k.new_index(k.min(k.mul_add(number, count, lane), columns - 1), columns);
            let read = k.splat(self.read(k, batch, depth, column, lanes)?, read_at_once);
            let line = k.offset(square, k.mul(lane, count)).viewed_as(self.dot.right().unwrap_or(square.element));
            k.store_narrowed(line, 0, read, None);
            Ok(())
        })?;
        // Shuffles take long to compile, so all kernels share them.
        k.call_routine(&[square, to], &[], |k, pointers, _| {
            let lines: Vec<Val> = (0..count).map(|line| k.load(pointers[0], line * count, count, None)).collect();
            for (line, vector) in k.transpose(&lines).into_iter().enumerate() {
                k.store_narrowed(pointers[1], line * self.tile.width(), vector, None);
            }
        });
        Ok(())
    }

    /// Packs the vector of columns with this number, for one step of the depth.
    fn copy_vector(&self, k: &KernelBuilder, batch: Dim, step: Val, number: Val, to: Pointer) -> Result<()> {
        let (count, columns) = (self.tile.lanes, self.matrices.columns);
        // Vectors past the last column repeat it, so that each has a lane to read.
        let is_whole = is_multiple(columns, self.tile.width());
        let number = if is_whole { number } else { k.min(number, columns.ceil_div(count) - 1) };
        let (column, lanes) = Lanes::at(k, number, count, columns, is_multiple(columns, count));
        let first = || k.new_index(step, self.depth()) * self.dot.depth();
        let lines = match self.dot {
            Dot::Plain(_) => vec![self.read(k, batch, first(), column, lanes)?],
            Dot::Nibbles(nibbles) => {
                let index = (self.matrices.index)([batch, first(), column]);
                nibbles.packed(k, self.group, Element { value: self.matrices.value, index }, lanes)?
            }
            dot => {
                let read = |part: usize| self.part_of_step(k, [batch, column], step, part, lanes);
                vec![dot.packed(k, &(0..dot.depth()).map(read).collect::<Result<Vec<_>>>()?)]
            }
        };
        for (number, line) in lines.into_iter().enumerate() {
            k.store_narrowed(to, number * self.tile.width(), line, None);
        }
        Ok(())
    }

    /// One of the elements that a step takes of some columns, or 0 beyond the end of its run.
    fn part_of_step(
        &self,
        k: &KernelBuilder,
        [batch, column]: [Dim; 2],
        step: Val,
        part: usize,
        lanes: Lanes,
    ) -> Result<Val> {
        let (size, depth) = (self.dot.depth(), self.matrices.depth);
        if is_multiple(self.run, size) {
            return self.read(k, batch, k.new_index(step, self.depth()) * size + part, column, lanes);
        }
        let steps = self.run.ceil_div(size);
        let within = k.mul_add(k.rem_index(step, steps), size, part);
        let position = k.mul_add(k.div_index(step, steps), self.run, k.min(within, self.run - 1));
        Ok(k.select(k.less(within, self.run), self.read(k, batch, k.new_index(position, depth), column, lanes)?, 0))
    }

    fn read(&self, k: &KernelBuilder, batch: Dim, depth: Dim, column: Dim, lanes: Lanes) -> Result<Val> {
        let index = (self.matrices.index)([batch, depth, column]);
        Evaluator::new(k, self.group).value(self.matrices.value, &index, lanes)
    }

    /// In steps of the micro-kernel.
    fn depth(&self) -> Dim {
        let (depth, size) = (self.matrices.depth, self.dot.depth());
        match is_multiple(self.run, size) {
            true => depth.floor_div(size),
            false if depth == self.run => depth.ceil_div(size),
            false => depth.floor_div(self.run.max(1)) * self.run.ceil_div(size),
        }
    }

    fn step(&self) -> usize {
        if self.transposes { self.tile.lanes } else { 1 }
    }
}
