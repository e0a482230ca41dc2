//! The left operand of a contraction, whose elements are broadcast one at a time.
//!
//! It is not packed. It is read where it lies if each summed factor has a fixed stride there, which covers the windows
//! of a convolution. Otherwise it is written out first: for a convolution only the padded input, not its windows.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::F32;
use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;

use super::form::{Form, Point};
use super::staging::Staging;
use super::tile::Depth;
use super::trace::{Element, fixed_strides};
use crate::fusion::Group;
use crate::fusion::index::{placed_at, slides, typical};
use crate::lower::Target;
use crate::lower::kernel::{Builder, Pointer};
use crate::lower::launch::{Buffer, Launch};

pub struct Left {
    pub buffer: Buffer,
    /// Of an element, in terms of [`Form::placeholders`].
    offset: Dim,
    pub depth: Depth,
}

impl Left {
    /// Adds the phase that writes the operand out, if one is needed, and orders `form.depth` as memory is.
    pub fn prepare(group: &Group, form: &mut Form, target: Target, launch: &mut Launch) -> Result<Left> {
        let operand = Element { value: form.left_value(), index: form.left_index(&form.placeholders()) };
        let views: Vec<Element> = operand.sources(group).collect();

        let source = &views[views.len() - 1];
        let input = group.inputs.iter().position(|&input| input == source.value);
        let in_place = input.filter(|_| group.function.ty(source.value).element == F32).and_then(|input| {
            let offset = group.offset(source.value, &source.index);
            let strides = fixed_strides(offset, &form.depth)?;
            (strides.is_empty() || strides.contains(&Dim::ONE)).then_some((Buffer::Input(input), offset, strides))
        });
        let (buffer, offset, strides) = match in_place {
            Some(found) => found,
            None => {
                let windows = views.iter().find(|view| is_window(group, view.value));
                let strided = |staging: Staging| Some((staging.strides(&form.depth)?, staging));
                let found =
                    windows.and_then(|windows| strided(Staging::under_windows(group, form, windows, &form.depth)?));
                let found = found.or_else(|| strided(Staging::whole(group, form, &views[0], &form.depth)));
                let (strides, staging) = found.ok_or_else(|| super::untileable(form))?;
                (staging.add_phase(group, target, launch)?, staging.offset(), strides)
            }
        };
        let mut factors: Vec<_> = form.depth.iter().copied().zip(strides).collect();
        factors.sort_by_key(|&(_, stride)| std::cmp::Reverse(typical(stride)));
        form.depth = factors.iter().map(|factor| factor.0).collect();
        let depth = Depth::new(form.sizes(&form.depth).into_iter().zip(factors.iter().map(|factor| factor.1)));
        Ok(Left { buffer, offset, depth })
    }

    /// The same operand for a sibling contraction, if that reads it in the same way.
    pub fn share(&self, owner: &Form, sibling: &mut Form) -> Option<Left> {
        let element = |form: &Form| (form.left_value(), form.left_index(&form.placeholders()));
        let is_same = element(owner) == element(sibling) && owner.depth.len() == sibling.depth.len();
        (is_same && owner.depth.iter().all(|factor| sibling.depth.contains(factor))).then(|| {
            sibling.depth = owner.depth.clone();
            Left { depth: self.depth.clone(), ..*self }
        })
    }

    pub fn row(&self, k: &Builder, form: &Form, batch: Dim, row: Dim) -> Pointer {
        let positions = form.positions(Point { batch, row, ..Point::ORIGIN });
        k.offset(k.buffer(self.buffer, F32), placed_at(self.offset, &positions))
    }
}

/// Whether the value repeats its operand's elements in overlapping windows.
pub fn is_window(group: &Group, value: Value) -> bool {
    group.node(value).is_some_and(|node| node.description.operands.iter().flatten().any(slides))
}
