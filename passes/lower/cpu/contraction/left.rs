//! The left operand of a contraction, whose elements are broadcast one at a time.
//!
//! It is not packed. It is read where it lies if each summed factor has a fixed stride there, which covers the windows
//! of a convolution. Otherwise it is written out first: for a convolution only the padded input, not its windows.
//! A large one is written out a block of rows at a time, by the tasks that multiply it.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::F32;
use irc_dialects::ir::Value;
use irc_dialects::shape::{Dim, Shape};

use super::dot::Dot;
use super::plane::Plane;
use super::staging::Staging;
use super::tile::Depth;
use crate::fusion::Group;
use crate::fusion::index::{placed_at, slides, typical};
use crate::lower::Target;
use crate::lower::form::{Axis, Coordinates, Form};
use crate::lower::kernel::{KernelBuilder, Pointer, Val};
use crate::lower::launch::{Buffer, Launch};
use crate::lower::trace::{Element, fixed_strides};

#[derive(Clone)]
pub struct Left {
    /// None if each task copies its own rows.
    pub buffer: Option<Buffer>,
    /// Of an element in the buffer, in terms of [`Form::placeholders`].
    offset: Dim,
    pub depth: Depth,
}

/// The rows of a block, in a thread's own memory.
#[derive(Clone, Copy)]
pub struct OwnRows {
    /// Where row 0 would be.
    origin: Pointer,
    stride: Dim,
}

impl Left {
    /// Adds the phase that writes the operand out, if one is needed, and orders `form.depth` as memory is. With
    /// `by_blocks`, the tasks are left to do that unless it is made of windows.
    pub fn prepare(
        group: &Group,
        form: &mut Form,
        by_blocks: bool,
        target: Target,
        launch: &mut Launch,
    ) -> Result<Left> {
        let views: Vec<Element> = form.left_element().sources(group).collect();
        let windows = views.iter().find(|view| is_window(group, view.value));
        let by_blocks = by_blocks && windows.is_none() && form.sum_type() == F32;
        for dot in [Dot::best(group, form, target), Dot::Plain(form.sum_type())] {
            if let Some(left) = Self::in_place(group, form, &views[views.len() - 1], dot) {
                return Ok(left);
            }
            match dot {
                Dot::Bf16Pairs if by_blocks => continue,
                Dot::Plain(_) if by_blocks => {
                    let depth = Depth::contiguous(form.extent(&form.depth));
                    return Ok(Left { buffer: None, offset: Dim::ZERO, depth });
                }
                _ => {}
            }
            let under_windows = windows.and_then(|windows| Staging::under_windows(group, form, windows, &form.depth));
            for staging in under_windows.into_iter().chain([Staging::whole(group, form, &views[0], &form.depth)]) {
                let found = staging.strides(&form.depth).and_then(|strides| as_in_memory(form, strides, dot));
                // An integer beyond a run meets a zero of the panel, but a float may be NaN.
                if let Some((order, depth)) =
                    found.filter(|(_, depth)| depth.has_whole_steps() || !dot.left().is_float())
                {
                    form.depth = order;
                    let buffer = staging.add_phase(group, dot.left(), target, launch)?;
                    return Ok(Left { buffer: Some(buffer), offset: staging.offset(), depth });
                }
            }
        }
        Err(super::untileable(form))
    }

    fn in_place(group: &Group, form: &mut Form, source: &Element, dot: Dot) -> Option<Left> {
        let input = group.inputs.iter().position(|&input| input == source.value)?;
        let offset = group.offset(source.value, &source.index);
        let strides = fixed_strides(offset, &form.depth).filter(|all| all.is_empty() || all.contains(&Dim::ONE))?;
        let (order, depth) = as_in_memory(form, strides, dot)?;
        (group.function.ty(source.value).element == dot.left() && depth.has_whole_steps()).then(|| {
            form.depth = order;
            Left { buffer: Some(Buffer::Input(input)), offset, depth }
        })
    }

    /// The same operand for a sibling contraction, if that reads it in the same way.
    pub fn share(&self, group: &Group, owner: &Form, sibling: &mut Form, target: Target) -> Option<Left> {
        let is_same = owner.left_element() == sibling.left_element()
            && owner.depth.len() == sibling.depth.len()
            && Dot::best(group, owner, target) == Dot::best(group, sibling, target);
        (is_same && owner.depth.iter().all(|factor| sibling.depth.contains(factor))).then(|| {
            sibling.depth = owner.depth.clone();
            self.clone()
        })
    }

    /// The start of a row. `own` is needed if there is no buffer.
    pub fn row(&self, k: &KernelBuilder, form: &Form, own: Option<OwnRows>, batch: Dim, row: Dim) -> Pointer {
        let positions = form.positions(Coordinates { batch, row, ..Coordinates::ORIGIN });
        let shared = self
            .buffer
            .map(|buffer| k.offset(k.buffer(buffer, self.depth.dot.left()), placed_at(self.offset, &positions)));
        shared.or_else(|| own.map(|own| k.offset(own.origin, row * own.stride))).expect("the rows lie somewhere")
    }
}

impl OwnRows {
    /// Room for `most` rows from `top` on.
    pub fn new(k: &KernelBuilder, form: &Form, top: Val, most: Dim, target: Target) -> Self {
        // Squares are transposed whole, and a line more keeps the rows out of each other's sets of the cache.
        let (lanes, stride) = (target.lanes(), (form.extent(&form.depth).ceil_div(16) + 1) * 16);
        let room = k.scratch(F32, (most + 2 * lanes) * stride);
        Self { origin: k.offset(room, k.mul(k.sub(k.rem_index(top, lanes), top), stride)), stride }
    }

    pub fn fill(
        self,
        k: &KernelBuilder,
        group: &Group,
        form: &Form,
        batch: Dim,
        rows: [Val; 2],
        target: Target,
    ) -> Result<()> {
        let index = |row, depth| form.left_index(&form.positions(Coordinates { batch, row, depth, column: Dim::ZERO }));
        let (lines, columns, lanes) = (form.extent(&form.rows), form.extent(&form.depth), target.lanes());
        let (value, to, stride) = (form.left_value(), self.origin, self.stride);
        let plane = Plane { group, value, index: &index, lines, columns, to, stride, lanes };
        if !form.rows.last().is_some_and(|&factor| form.left_element().runs_along(group, factor)) {
            return plane.copy(k, rows);
        }
        plane.transpose(k, [k.sub(rows[0], k.rem_index(rows[0], lanes)), rows[1]], [k.index(0), k.dim(columns)])
    }
}

/// The summed factors by falling stride, and how a micro-kernel steps through them.
fn as_in_memory(form: &Form, strides: Shape, dot: Dot) -> Option<(Axis, Depth)> {
    let mut factors: Vec<_> = form.depth.iter().copied().zip(strides).collect();
    factors.sort_by_key(|&(_, stride)| std::cmp::Reverse(typical(stride)));
    let (order, strides): (Axis, Shape) = factors.into_iter().unzip();
    let depth = Depth::new(form.sizes(&order).into_iter().zip(strides)).stepped_by(dot)?;
    Some((order, depth))
}

/// Whether the value repeats its operand's elements in overlapping windows.
pub fn is_window(group: &Group, value: Value) -> bool {
    group.node(value).is_some_and(|node| node.description.operands.iter().flatten().any(slides))
}
