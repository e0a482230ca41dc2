//! The left operand of a contraction, whose elements are broadcast one at a time.
//!
//! It is not packed. It is read where it lies if each summed factor has a fixed stride there, which covers the windows
//! of a convolution. Otherwise it is written out first: for a convolution only the padded input, not its windows.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::F32;
use irc_dialects::ir::{Index, Value};
use irc_dialects::shape::{Atom, Dim, Shape};

use super::form::{Form, Point};
use super::tile::Depth;
use super::trace::Element;
use super::vectors::for_each_vector;
use crate::fusion::Group;
use crate::fusion::index::{depends_on, digits, placed_at, stride, typical};
use crate::lower::Target;
use crate::lower::kernel::{Builder, Pointer};
use crate::lower::launch::{Buffer, Launch, Phase};
use crate::lower::loops::Evaluator;

pub struct Left {
    buffer: Buffer,
    /// Of an element, in terms of [`Form::placeholders`].
    offset: Dim,
    pub depth: Depth,
}

impl Left {
    /// Adds the phase that writes the operand out, if one is needed, and orders `form.depth` as memory is.
    pub fn prepare(group: &Group, form: &mut Form, target: Target, launch: &mut Launch) -> Result<Left> {
        let operand = Element { value: form.left_value(), index: form.left_index(&form.placeholders()) };
        let views: Vec<Element> = std::iter::successors(Some(operand), |view| view.copied_from(group)).collect();
        let windowed = views.iter().position(|view| is_window(group, view.value)).filter(|at| at + 1 < views.len());
        let strides = |offset: Dim| {
            form.depth
                .iter()
                .map(|&factor| stride(offset, factor).filter(|&step| is_uniform(step)))
                .collect::<Option<Shape>>()
        };

        let source = &views[views.len() - 1];
        let input = group.inputs.iter().position(|&input| input == source.value);
        let in_place = input.filter(|_| group.function.ty(source.value).element == F32).and_then(|input| {
            let offset = group.offset(source.value, &source.index);
            let strides = strides(offset)?;
            (strides.is_empty() || strides.contains(&Dim::ONE)).then_some((Buffer::Input(input), offset, strides))
        });
        let (buffer, offset, strides) = match in_place {
            Some(found) => found,
            None => {
                let layout = |element: &'_ Element| {
                    let order = depth_last(group, form, element);
                    let shape = &group.function.ty(element.value).shape;
                    let offset = order.iter().fold(Dim::ZERO, |flat, &dim| flat * shape[dim] + element.index[dim]);
                    Some((element.value, order, offset, strides(offset)?))
                };
                let found = windowed.and_then(|at| layout(&views[at + 1])).or_else(|| layout(&views[0]));
                let (value, order, offset, strides) = found.ok_or_else(|| super::untileable(form))?;
                let buffer = launch.add_temporary(F32, group.function.ty(value).count());
                launch
                    .phases
                    .push(Phase { prepares: Some(buffer), ..write_out(group, value, &order, buffer, target)? });
                (buffer, offset, strides)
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

fn is_uniform(stride: Dim) -> bool {
    !stride.mentions(&mut |atom| matches!(atom, Atom::Index(..)))
}

/// Whether the value repeats its operand's elements in overlapping windows.
pub fn is_window(group: &Group, value: Value) -> bool {
    let slides = |dim: &Index| matches!(dim, Index::Window(window) if window.steps.len() > 1);
    group.node(value).is_some_and(|node| node.description.operands.iter().flatten().any(slides))
}

/// An order of the value's dims that ends in a summed one: one along which its source runs, or else the longest.
fn depth_last(group: &Group, form: &Form, element: &Element) -> Vec<usize> {
    let sizes = form.sizes(&form.depth);
    let rank = |&dim: &usize| {
        let factors = form.depth.iter().zip(&sizes).filter(|(factor, _)| depends_on(element.index[dim], **factor));
        factors.map(|(&factor, &size)| (element.runs_along(group, factor), typical(size))).max()
    };
    let mut order: Vec<usize> = (0..element.index.len()).collect();
    if let Some(last) = order.iter().copied().max_by_key(rank) {
        order.sort_by_key(|dim| (*dim == last, rank(dim).is_some()));
    }
    order
}

fn write_out(group: &Group, value: Value, order: &[usize], buffer: Buffer, target: Target) -> Result<Phase> {
    let ty = group.function.ty(value);
    let mut sizes: Shape = order.iter().map(|&dim| ty.shape[dim]).collect();
    let length = sizes.pop().unwrap_or(Dim::ONE);
    let lines: Dim = sizes.iter().product();
    let k = Builder::new(target);
    let (begin, end) = k.task_range();
    let line = k.new_index(k.begin_for(begin, end, 1, &[]).index, lines);
    for_each_vector(&k, target.lanes(), k.index(0), k.dim(length), length, |position, lanes| {
        let mut index = Shape::from_elem(Dim::ZERO, order.len());
        order.iter().zip(digits(line, &sizes).into_iter().chain([position])).for_each(|(&dim, at)| index[dim] = at);
        let vector = Evaluator::new(&k, group).value(value, &index, lanes)?;
        k.store(k.buffer(buffer, F32), line * length + position, vector, lanes.mask);
        Ok(())
    })?;
    k.end_for(&[]);
    Ok(k.finish(lines, ty.count()))
}
