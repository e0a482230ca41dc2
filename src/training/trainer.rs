//! State that stays on its ranks between steps.

use irc_dialects::internal::*;
use irc_dialects::interp::Sizes;
use irc_dialects::ir::{OutputRole, Param};
use irc_dialects::shape::{Bindings, Dim};
use irc_dialects::{Quoted, Result, ensure, error};
use irc_runtime::ranks::{Ranks, Sharded};
use rustc_hash::FxHashMap;

use crate::{Arrays, ElementType, Executable, Tensor};

/// Runs a program step after step, with each result `next_NAME` as the next step's argument `NAME`.
///
/// That state is cut into blocks once, and then stays on its ranks, where compiled code updates it in place. It
/// may be trained weights, or a model's cache. State may also change its shape in each step, but is then made anew.
pub struct Trainer {
    executable: Executable,
    /// The state that the next step's sizes say how to cut: all of it at first, and later what changes its shape.
    uncut: Arrays,
    /// For each argument that is state, the position of its next value among the results.
    successors: Vec<Option<usize>>,
    /// After the first step, the blocks of the rest.
    blocks: Vec<Option<Sharded>>,
    /// The global shape of each argument.
    shapes: Vec<Sizes>,
    /// The sizes in the last step.
    bindings: Bindings,
    is_lost: bool,
}

/// An argument that is state of fixed sizes.
pub(super) struct StateArgument<'a> {
    pub position: usize,
    pub name: &'a str,
    pub element: ElementType,
    pub shape: Sizes,
}

const LOST: &str = "a step failed after it had begun to update the state; start a new trainer from a saved one";

impl Trainer {
    /// Starts from `state`, which holds an array for some arguments that have a `next_` result.
    pub fn new(executable: Executable, state: Arrays) -> Result<Self> {
        let trainer = Self::carrying(executable, state.iter().map(|(name, _)| name))?;
        Ok(Self { uncut: state, ..trainer })
    }

    /// Starts from state of fixed sizes, where `place` puts each array on its ranks.
    pub(super) fn placed<'a>(
        executable: Executable,
        state: impl Iterator<Item = &'a str>,
        mut place: impl FnMut(&StateArgument<'_>) -> Result<Sharded>,
    ) -> Result<Self> {
        let mut trainer = Self::carrying(executable, state)?;
        let (mut blocks, mut shapes) = (trainer.blocks.clone(), trainer.shapes.clone());
        for argument in trainer.state_arguments()? {
            blocks[argument.position] = Some(place(&argument)?);
            shapes[argument.position] = argument.shape;
        }
        (trainer.blocks, trainer.shapes) = (blocks, shapes);
        Ok(trainer)
    }

    fn carrying<'a>(executable: Executable, state: impl Iterator<Item = &'a str>) -> Result<Self> {
        let function = &*executable.function;
        let mut successors = vec![None; function.arguments().count()];
        let arguments: FxHashMap<&str, _> = function
            .arguments()
            .enumerate()
            .map(|(at, param)| (&*function.value(param.value).name, (at, param)))
            .collect();
        let replacements: FxHashMap<_, _> = function.replaced_arguments().into_iter().collect();
        for name in state {
            let &(position, param) =
                arguments.get(name).ok_or_else(|| error!(Input, "the program has no argument `{name}`"))?;
            let next = OutputRole::Replaces(name.into()).result_name();
            let &successor =
                replacements.get(&param.value).ok_or_else(|| error!(Input, "the program has no result `{next}`"))?;
            let output = &function.outputs()[successor];
            let (before, after) = (function.global_type(param), function.output_type(output));
            let may_be_equal = |(a, b): (&Dim, &Dim)| a == b || a.as_constant().is_none() || b.as_constant().is_none();
            let is_resized = before.shape != after.shape
                && (before.element, before.rank()) == (after.element, after.rank())
                && before.shape.iter().zip(&after.shape).all(may_be_equal);
            ensure!(
                before == after || is_resized,
                Invalid,
                "%{} is {before}, but %{} is {after}",
                Quoted(name),
                Quoted(&next)
            );
            successors[position] = Some(successor);
        }
        let (blocks, shapes) = (vec![None; successors.len()], vec![Sizes::new(); successors.len()]);
        let (uncut, bindings) = (Arrays::default(), Bindings::default());
        Ok(Self { executable, uncut, successors, blocks, shapes, bindings, is_lost: false })
    }

    pub(super) fn ranks(&self) -> &Ranks {
        &self.executable.ranks
    }

    /// The state, if all of it has fixed sizes.
    pub(super) fn state_arguments(&self) -> Result<Vec<StateArgument<'_>>> {
        let function = &*self.executable.function;
        let state = function.arguments().enumerate().filter(|&(position, _)| self.successors[position].is_some());
        let describe = |(position, param): (usize, &Param)| {
            let (name, ty) = (&*function.value(param.value).name, function.global_type(param));
            Ok(StateArgument { position, name, element: ty.element, shape: Bindings::default().sizes(&ty.shape)? })
        };
        state.map(describe).collect()
    }

    pub(super) fn blocks_of(&self, argument: &StateArgument<'_>) -> Result<&Sharded> {
        self.blocks[argument.position].as_ref().filter(|_| !self.is_lost).ok_or_else(|| error!(Run, "{LOST}"))
    }

    /// One step on the arguments that are not state. It gives the results that are not state.
    ///
    /// A step that fails leaves the state as it was, unless it had begun to update it. Then the state is lost, and
    /// every later call is an error.
    pub fn step(&mut self, inputs: &Arrays) -> Result<Arrays> {
        ensure!(!self.is_lost, Run, "{LOST}");
        let given = self.arrays_to_cut(inputs)?;
        for (position, array) in &given {
            self.shapes[*position] = array.shape().into();
        }
        let bindings = self.executable.bindings(self.shapes.iter().map(|shape| &shape[..]))?;
        let outputs = self.run(&given, &bindings)?;

        let mut results = Arrays::default();
        for (position, output) in self.executable.function.outputs().iter().enumerate() {
            if !self.successors.contains(&Some(position)) {
                results.insert(&*output.name, self.ranks().gather(&outputs[position], &bindings)?);
            }
        }
        self.keep_next_state(&outputs, bindings)?;
        Ok(results)
    }

    /// The arguments that are not on the ranks yet, by position: the inputs, and the uncut state.
    fn arrays_to_cut(&self, inputs: &Arrays) -> Result<Vec<(usize, Tensor)>> {
        let function = &*self.executable.function;
        for (param, successor) in function.arguments().zip(&self.successors) {
            let name = &function.value(param.value).name;
            let is_given_twice = successor.is_some() && inputs.0.contains_key(&**name);
            ensure!(!is_given_twice, Input, "%{} is state, so a step does not take it", Quoted(name));
        }
        let mut all = self.uncut.clone();
        all.0.extend(inputs.0.clone());
        let is_uncut = |position: usize| self.blocks[position].is_none();
        let arrays = self.executable.arguments(&all, is_uncut)?;
        Ok((0..self.blocks.len()).filter(|&position| is_uncut(position)).zip(arrays).collect())
    }

    /// Runs the program on these arrays and on the blocks of the state. What it writes over of those is lost.
    fn run(&mut self, given: &[(usize, Tensor)], bindings: &Bindings) -> Result<Vec<Sharded>> {
        let ranks = &self.executable.ranks;
        let scattered = given.iter().map(|(position, array)| ranks.scatter(*position, array, bindings));
        for ((position, _), blocks) in given.iter().zip(scattered.collect::<Result<Vec<_>>>()?) {
            self.blocks[*position] = Some(blocks);
        }
        let outputs = ranks.run_sharded(bindings, &mut self.blocks);
        for (position, _) in given {
            self.blocks[*position] = None;
        }
        self.is_lost = self.blocks.iter().flatten().count() + given.len() < self.blocks.len();
        outputs.map_err(|error| self.executable.source.locate(error))
    }

    /// State that may have changed its shape is gathered, to be cut by the next step's sizes.
    fn keep_next_state(&mut self, outputs: &[Sharded], bindings: Bindings) -> Result<()> {
        let (function, ranks) = (&*self.executable.function, &self.executable.ranks);
        let (mut blocks, mut uncut) = (vec![None; self.blocks.len()], Arrays::default());
        for (position, param) in function.arguments().enumerate() {
            let Some(successor) = self.successors[position] else { continue };
            if function.global_type(param).shape == function.output_type(&function.outputs()[successor]).shape {
                blocks[position] = Some(outputs[successor].clone());
            } else {
                uncut.insert(&*function.value(param.value).name, ranks.gather(&outputs[successor], &bindings)?);
            }
        }
        (self.blocks, self.uncut, self.bindings, self.is_lost) = (blocks, uncut, bindings, false);
        Ok(())
    }

    /// The state as global arrays, to save or to start another trainer from. Later steps do not change them.
    pub fn state(&self) -> Result<Arrays> {
        ensure!(!self.is_lost, Run, "{LOST}");
        let (function, ranks) = (&*self.executable.function, &self.executable.ranks);
        let mut state = self.uncut.clone();
        for (param, blocks) in function.arguments().zip(&self.blocks) {
            if let Some(blocks) = blocks {
                state.insert(&*function.value(param.value).name, ranks.gather(blocks, &self.bindings)?);
            }
        }
        Ok(state)
    }
}
