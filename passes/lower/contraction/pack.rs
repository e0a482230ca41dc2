//! Packs the right operand of a contraction into panels: `[batch][panel][depth][columns of a tile]`.
//!
//! Whatever the group does to the operand on the way, such as a transpose or a scaling, happens here.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::F32;
use irc_dialects::shape::Dim;

use super::form::{Form, Point};
use super::tile::Tile;
use super::trace::Element;
use super::vectors::{is_multiple, vector_at};
use crate::fusion::Group;
use crate::fusion::index::digits;
use crate::lower::Target;
use crate::lower::kernel::{Builder, Pointer, Val};
use crate::lower::launch::{Buffer, Launch, Phase};
use crate::lower::loops::Evaluator;

/// The steps of depth that one task packs. Few, where each is another stream from memory.
const COPIED_STEPS: usize = 32;
const TRANSPOSED_STEPS: usize = 1024;

pub struct Packing<'a> {
    group: &'a Group<'a>,
    form: &'a Form<'a>,
    tile: Tile,
    /// Whether the operand runs along the depth in memory, and so is read that way and transposed in registers.
    transposes: bool,
}

impl<'a> Packing<'a> {
    pub fn new(group: &'a Group<'a>, form: &'a Form<'a>, tile: Tile) -> Packing<'a> {
        let element = Element { value: form.right_value(), index: form.right_index(&form.placeholders()) };
        let transposes = form.depth.last().is_some_and(|&factor| element.runs_along(group, factor));
        Packing { group, form, tile, transposes }
    }

    pub fn panels(&self) -> Dim {
        self.form.extent(&self.form.columns).ceil_div(self.tile.width())
    }

    /// The elements from one panel to the next.
    pub fn panel_length(&self) -> Dim {
        self.depth().ceil_div(self.step()) * (self.step() * self.tile.width())
    }

    /// Packs the whole operand into a new temporary.
    pub fn add_phase(&self, target: Target, launch: &mut Launch) -> Result<Buffer> {
        let element = self.group.function.ty(self.form.right_value()).element;
        let (batches, panels) = (self.form.extent(&self.form.batch), self.panels());
        let length = batches * panels * self.panel_length();
        let buffer = launch.add_temporary(element, length);

        let steps = if self.transposes { TRANSPOSED_STEPS } else { COPIED_STEPS };
        let sizes = [batches, self.depth().ceil_div(steps), panels];
        let tasks = sizes.iter().product();
        let k = Builder::new(target);
        let (begin, end) = k.task_range();
        let task = digits(k.new_index(k.begin_for(begin, end, 1, &[]).index, tasks), &sizes);
        let (batch, start, panel) = (task[0], task[1] * steps, task[2]);
        let to = k.offset(k.buffer(buffer, element), (batch * panels + panel) * self.panel_length());
        self.pack(&k, batch, k.dim(panel), [k.dim(start), k.min(start + steps, self.depth())], to)?;
        k.end_for(&[]);
        launch.phases.push(Phase { prepares: Some(buffer), ..k.finish(tasks, length) });
        Ok(buffer)
    }

    /// Packs a range of the depth, starting at a multiple of the vector length, of the panel that begins at `to`.
    pub fn pack(&self, k: &Builder, batch: Dim, panel: Val, [start, end]: [Val; 2], to: Pointer) -> Result<()> {
        let Tile { vectors, lanes: count, .. } = self.tile;
        let (columns, width) = (self.form.extent(&self.form.columns), self.tile.width());
        let read = |depth, column, lanes| {
            let index = self.form.right_index(&self.form.positions(Point { batch, depth, column, row: Dim::ZERO }));
            Evaluator::new(k, self.group).value(self.form.right_value(), &index, lanes)
        };
        let step = k.begin_for(start, end, self.step(), &[]).index;
        let vector = k.begin_for(0, vectors, 1, &[]).index;
        let (number, to) =
            (k.mul_add(panel, vectors, vector), k.offset(k.offset(to, k.mul(step, width)), k.mul(vector, count)));
        if self.transposes {
            let square = k.stack(F32, count * count);
            let (depth, lanes) =
                vector_at(k, count, k.div_index(step, count), self.depth(), is_multiple(self.depth(), count));
            let lane = k.begin_for(0, count, 1, &[]).index;
            let column = k.new_index(k.min(k.mul_add(number, count, lane), columns - 1), columns);
            k.store(square, k.mul(lane, count), read(depth, column, lanes)?, None);
            k.end_for(&[]);
            let lines: Vec<Val> = (0..count).map(|line| k.load(square, line * count, count, None)).collect();
            k.transpose(&lines)
                .into_iter()
                .enumerate()
                .for_each(|(line, vector)| k.store(to, line * width, vector, None));
        } else {
            // Vectors past the last column repeat it, so that each has a lane to read.
            let is_whole = is_multiple(columns, width);
            let number = if is_whole { number } else { k.min(number, columns.ceil_div(count) - 1) };
            let (column, lanes) = vector_at(k, count, number, columns, is_multiple(columns, count));
            k.store(to, 0, read(k.new_index(step, self.depth()), column, lanes)?, None);
        }
        k.end_for(&[]);
        k.end_for(&[]);
        Ok(())
    }

    fn depth(&self) -> Dim {
        self.form.extent(&self.form.depth)
    }

    fn step(&self) -> usize {
        if self.transposes { self.tile.lanes } else { 1 }
    }
}
