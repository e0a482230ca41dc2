//! Writes out an operand that cannot be read where it lies.

use irc_dialects::Result;
use irc_dialects::ir::ElementType::F32;
use irc_dialects::ir::{FactorId, Index, Value};
use irc_dialects::shape::{Dim, Shape};

use super::form::Form;
use super::trace::{Element, fixed_strides};
use super::vectors::for_each_vector;
use crate::fusion::Group;
use crate::fusion::index::{depends_on, digits, factors_at, flatten, typical};
use crate::lower::Target;
use crate::lower::kernel::Builder;
use crate::lower::launch::{Buffer, Launch, Phase};
use crate::lower::loops::Evaluator;

/// An `f32` array that holds what a value of the group is made of.
pub struct Staging {
    value: Value,
    /// Major first.
    axes: Vec<Axis>,
}

#[derive(Clone, Copy)]
struct Axis {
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
            sizes.map(|(dim, (&size, &position))| Axis { dim, size, position }).collect(),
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
            let &(moving, _) = steps.iter().rfind(|step| step.1 == Dim::ONE)?;
            let reach: Dim = steps.iter().map(|&(factor, step)| (size(factor) - 1) * step).sum();
            steps.iter().all(|step| step.1.is_non_negative()).then_some(Axis {
                dim: description.result.iter().position(|dim| *dim == Index::factor(moving))?,
                size: (reach + 1).max(0),
                position: steps.iter().map(|&(factor, step)| at[factor] * step).sum(),
            })
        };
        let axes = access.iter().filter(|index| **index != Index::unit()).map(axis).collect::<Option<_>>()?;
        description.only_moves_data().then(|| Staging::ordered(group, form, element, minor, axes))
    }

    /// Ends in the axis of one of the `minor` factors: one along which the source runs, or else the longest.
    fn ordered(group: &Group, form: &Form, element: &Element, minor: &[FactorId], mut axes: Vec<Axis>) -> Staging {
        let sizes = form.sizes(minor);
        let merit = |axis: &Axis| {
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
    pub fn add_phase(&self, group: &Group, target: Target, launch: &mut Launch) -> Result<Buffer> {
        let buffer = launch.add_temporary(F32, self.length());
        let mut sizes = self.sizes();
        let length = sizes.pop().unwrap_or(Dim::ONE);
        // A task takes a whole plane where that leaves enough of them, which saves dividing for each line.
        let has_planes =
            sizes.len() > 1 && typical(sizes[..sizes.len() - 1].iter().product()) >= 8 * target.threads as i64;
        let lines = sizes.last().copied().filter(|_| has_planes);
        sizes.truncate(sizes.len() - usize::from(has_planes));
        let tasks: Dim = sizes.iter().product();

        let k = Builder::new(target);
        let (begin, end) = k.task_range();
        let mut outer = digits(k.new_index(k.begin_for(begin, end, 1, &[]).index, tasks), &sizes);
        outer.extend(lines.map(|lines| k.new_index(k.begin_for(0, lines, 1, &[]).index, lines)));
        for_each_vector(&k, target.lanes(), k.index(0), k.dim(length), length, |position, lanes| {
            let at: Shape = outer.iter().copied().chain([position]).collect();
            let mut index = Shape::from_elem(Dim::ZERO, group.function.ty(self.value).rank());
            self.axes.iter().zip(&at).for_each(|(axis, &at)| index[axis.dim] = at);
            let vector = Evaluator::new(&k, group).value(self.value, &index, lanes)?;
            k.store(k.buffer(buffer, F32), flatten(&at, &self.sizes()), vector, lanes.mask);
            Ok(())
        })?;
        (0..=usize::from(has_planes)).for_each(|_| _ = k.end_for(&[]));
        launch.phases.push(Phase { prepares: Some(buffer), ..k.finish(tasks, self.length()) });
        Ok(buffer)
    }
}
