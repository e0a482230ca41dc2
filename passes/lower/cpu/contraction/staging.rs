//! Writes out an operand that cannot be read where it lies.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, FactorId, Index, Value};
use irc_dialects::shape::{Dim, Shape};

use super::plane::{Plane, TRANSPOSED_LINES};
use crate::fusion::Group;
use crate::fusion::index::{depends_on, digits, factors_at, flatten, typical, variables};
use crate::lower::Target;
use crate::lower::cpu::vectors::for_each_vector;
use crate::lower::form::Form;
use crate::lower::kernel::KernelBuilder;
use crate::lower::kernel::elements::Evaluator;
use crate::lower::launch::{Buffer, Launch, Phase};
use crate::lower::trace::{Element, fixed_strides};

/// What one task transposes of each line.
const TRANSPOSED_COLUMNS: usize = 256;

/// An array that holds what a value of the group is made of.
pub struct Staging {
    value: Value,
    /// Major first.
    axes: Vec<StagedAxis>,
}

#[derive(Clone, Copy)]
struct StagedAxis {
    /// The dim of the value that is stepped through to fill it.
    dim: usize,
    size: Dim,
    /// Where the operand's element lies along it, in terms of [`Form::placeholders`].
    position: Dim,
}

impl Staging {
    /// All of the value.
    pub fn whole(group: &Group, form: &Form, element: &Element, minor: &[FactorId]) -> Staging {
        let sizes = group.function.ty(element.value).shape.iter().zip(&element.index).enumerate();
        Staging::ordered(
            group,
            form,
            element,
            minor,
            sizes.map(|(dim, (&size, &position))| StagedAxis { dim, size, position }).collect(),
        )
    }

    /// For a value that is overlapping windows, only the padded array that they slide over. It is filled by running
    /// on past the end of a dim that moves by one, while the other dims of its window stay at 0.
    pub fn under_windows(group: &Group, form: &Form, element: &Element, minor: &[FactorId]) -> Option<Staging> {
        let description = &group.node(element.value)?.description;
        let [access] = &description.operands[..] else { return None };
        let (at, size) = (factors_at(description, &element.index), |factor: usize| description.factors[factor].size);
        let axis = |index: &Index| {
            let steps = match index {
                Index::Window(window) => window.steps.clone(),
                Index::Product(factors) if factors.len() == 1 => [(factors[0], Dim::ONE)][..].into(),
                _ => return None,
            };
            let &(moving, _) = steps.iter().rfind(|&&(_, step)| step == Dim::ONE)?;
            let reach: Dim = steps.iter().map(|&(factor, step)| (size(factor) - 1) * step).sum();
            steps.iter().all(|(_, step)| step.is_non_negative()).then_some(StagedAxis {
                dim: description.result.iter().position(|dim| *dim == Index::factor(moving))?,
                size: (reach + 1).max(0),
                position: steps.iter().map(|&(factor, step)| at[factor] * step).sum(),
            })
        };
        let axes = access.iter().filter(|index| **index != Index::unit()).map(axis).collect::<Option<_>>()?;
        description.only_moves_data().then(|| Staging::ordered(group, form, element, minor, axes))
    }

    /// Ends in the axis of one of the `minor` factors: one along which the source runs, or else the longest.
    fn ordered(
        group: &Group,
        form: &Form,
        element: &Element,
        minor: &[FactorId],
        mut axes: Vec<StagedAxis>,
    ) -> Staging {
        let sizes = form.sizes(minor);
        let merit = |axis: &StagedAxis| {
            let factors = minor.iter().zip(&sizes).filter(|(factor, _)| depends_on(axis.position, **factor));
            factors.map(|(&factor, &size)| (element.runs_along(group, factor), typical(size))).max()
        };
        if let Some(last) = axes.iter().copied().max_by_key(merit) {
            axes.sort_by_key(|axis| (axis.dim == last.dim, merit(axis).is_some()));
        }
        Staging { value: element.value, axes }
    }

    fn sizes(&self) -> Shape {
        self.axes.iter().map(|axis| axis.size).collect()
    }

    fn length(&self) -> Dim {
        self.sizes().iter().product()
    }

    /// Of the operand's element.
    pub fn offset(&self) -> Dim {
        flatten(&self.axes.iter().map(|axis| axis.position).collect::<Shape>(), &self.sizes())
    }

    /// How far the operand's element moves for a step of each factor, if that is always the same.
    pub fn strides(&self, factors: &[FactorId]) -> Option<Shape> {
        fixed_strides(self.offset(), factors)
    }

    /// Fills a new temporary.
    pub fn add_phase(
        &self,
        group: &Group,
        element: ElementType,
        target: Target,
        launch: &mut Launch,
    ) -> Result<Buffer> {
        // A micro-kernel's last step may read a few integers too many.
        self.add_phase_with_slack(group, element, (if element.is_float() { 0 } else { 3 }).into(), target, launch)
    }

    /// As [`Self::add_phase`], with so many arbitrary elements after the end.
    pub fn add_phase_with_slack(
        &self,
        group: &Group,
        element: ElementType,
        slack: Dim,
        target: Target,
        launch: &mut Launch,
    ) -> Result<Buffer> {
        let buffer = launch.add_temporary(element, self.length() + slack);
        let phase = match self.axis_to_transpose(group, target) {
            Some(across) => self.fill_by_squares(group, target, (buffer, element), across)?,
            None => self.fill_by_lines(group, target, (buffer, element))?,
        };
        launch.phases.push(Phase { prepares: Some(buffer), ..phase });
        Ok(buffer)
    }

    /// The index in the value of what lies at these positions along the axes.
    fn index(&self, group: &Group, at: &[Dim]) -> Shape {
        let mut index = Shape::from_elem(Dim::ZERO, group.function.ty(self.value).rank());
        self.axes.iter().zip(at).for_each(|(axis, &at)| index[axis.dim] = at);
        index
    }

    /// The axis along which the source runs, unless that is the last one or either is too short for a vector.
    fn axis_to_transpose(&self, group: &Group, target: Target) -> Option<usize> {
        let (sizes, last) = (self.sizes(), self.axes.len().checked_sub(1)?);
        let element = Element { value: self.value, index: self.index(group, &variables(&sizes)) };
        let is_long = |axis: usize| typical(sizes[axis]) >= target.lanes() as i64;
        let running = (0..=last).rfind(|&axis| element.runs_along(group, axis))?;
        (running != last && is_long(running) && is_long(last)).then_some(running)
    }

    /// Reads vectors along the axis `across`, and transposes them in registers.
    fn fill_by_squares(
        &self,
        group: &Group,
        target: Target,
        (buffer, element): (Buffer, ElementType),
        across: usize,
    ) -> Result<Phase> {
        let (sizes, last) = (self.sizes(), self.axes.len() - 1);
        let (lines, columns, mut counts) = (sizes[across], sizes[last], sizes.clone());
        (counts[across], counts[last]) = (lines.ceil_div(TRANSPOSED_LINES), columns.ceil_div(TRANSPOSED_COLUMNS));
        let tasks: Dim = counts.iter().product();

        let k = KernelBuilder::new(target.capabilities());
        k.for_each_task(tasks, |task| {
            let at = digits(task, &counts);
            let placed = |line, column| {
                let mut placed = at.clone();
                (placed[across], placed[last]) = (line, column);
                placed
            };
            let plane = Plane {
                group,
                value: self.value,
                index: &|line, column| self.index(group, &placed(line, column)),
                lines,
                columns,
                to: k.offset(k.buffer(buffer, element), flatten(&placed(Dim::ZERO, Dim::ZERO), &sizes)),
                stride: sizes[across + 1..].iter().product(),
                lanes: target.lanes(),
            };
            let range = |axis: usize, step: usize| [k.dim(at[axis] * step), k.min(at[axis] * step + step, sizes[axis])];
            plane.transpose(&k, range(across, TRANSPOSED_LINES), range(last, TRANSPOSED_COLUMNS))
        })?;
        Ok(k.finish(tasks, self.length()))
    }

    fn fill_by_lines(&self, group: &Group, target: Target, (buffer, element): (Buffer, ElementType)) -> Result<Phase> {
        let mut sizes = self.sizes();
        let length = sizes.pop().unwrap_or(Dim::ONE);
        // A task takes a whole plane where that leaves enough of them, which saves dividing for each line.
        let has_planes =
            sizes.len() > 1 && typical(sizes[..sizes.len() - 1].iter().product()) >= 8 * target.threads as i64;
        let lines = sizes.last().copied().filter(|_| has_planes);
        sizes.truncate(sizes.len() - usize::from(has_planes));
        let tasks: Dim = sizes.iter().product();

        let k = KernelBuilder::new(target.capabilities());
        let fill_line = |outer: &[Dim]| {
            for_each_vector(&k, target.lanes(), k.index(0), k.dim(length), length, |position, lanes| {
                let at = [outer, &[position]].concat();
                let vector = Evaluator::new(&k, group).value(self.value, &self.index(group, &at), lanes)?;
                k.store_narrowed(k.buffer(buffer, element), flatten(&at, &self.sizes()), vector, lanes.mask);
                Ok(())
            })
        };
        k.for_each_task(tasks, |task| {
            let mut outer = digits(task, &sizes);
            let Some(lines) = lines else { return fill_line(&outer) };
            k.try_for_each(0, lines, 1, |line| {
                outer.push(k.new_index(line, lines));
                fill_line(&outer)
            })
        })?;
        Ok(k.finish(tasks, self.length()))
    }
}
