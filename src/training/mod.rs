//! Training: an optimiser as part of the program, and state that stays on its ranks between steps.

mod adam;

use irc_dialects::interp::Sizes;
use irc_dialects::shape::Bindings;
use irc_dialects::{Quoted, Result, ensure, error};
use irc_passes::grad::NEXT_PREFIX;

pub use self::adam::Adam;
use crate::ranks::Sharded;
use crate::{Arrays, Executable};

/// Runs a program step after step, with each result `next_NAME` as the next step's argument `NAME`.
///
/// That state is cut into blocks once, and then stays on its ranks.
pub struct Trainer {
    executable: Executable,
    /// The state until the first step, whose sizes say how to cut it.
    initial: Arrays,
    /// For each argument that is state, the position of its next value among the results.
    successors: Vec<Option<usize>>,
    /// After the first step, its sizes and the state.
    kept: Option<Kept>,
}

struct Kept {
    bindings: Bindings,
    /// For each argument that is state, its global shape and its blocks.
    arguments: Vec<Option<(Sizes, Sharded)>>,
}

impl Trainer {
    /// Starts from `state`, which holds an array for some arguments that have a `next_` result.
    pub fn new(executable: Executable, state: Arrays) -> Result<Self> {
        let function = &*executable.function;
        let mut successors = vec![None; function.arguments().count()];
        for (name, _) in state.iter() {
            let found = function.arguments().enumerate().find(|(_, param)| *function.value(param.value).name == *name);
            let (position, param) = found.ok_or_else(|| error!(Input, "the program has no argument `{name}`"))?;
            let next = format!("{NEXT_PREFIX}{name}");
            let found = function.outputs.iter().enumerate().find(|(_, output)| *output.name == next);
            let (successor, output) = found.ok_or_else(|| error!(Input, "the program has no result `{next}`"))?;
            let (before, after) =
                (function.global_type(param), output.global.as_ref().unwrap_or(function.ty(output.value)));
            ensure!(before == after, Invalid, "%{} is {before}, but %{} is {after}", Quoted(name), Quoted(&next));
            successors[position] = Some(successor);
        }
        Ok(Self { executable, initial: state, successors, kept: None })
    }

    /// One step on the arguments that are not state. It gives the results that are not state.
    /// A step that fails leaves the state as it was.
    pub fn step(&mut self, inputs: &Arrays) -> Result<Arrays> {
        let (function, ranks) = (&*self.executable.function, &self.executable.ranks);
        let mut all = self.initial.clone();
        all.0.extend(inputs.0.clone());
        for (param, _) in function.arguments().zip(&self.successors).filter(|pair| pair.1.is_some()) {
            let name = &function.value(param.value).name;
            ensure!(!inputs.0.contains_key(&**name), Input, "%{} is state, so a step does not take it", Quoted(name));
        }
        let held = |position: usize| self.kept.as_ref()?.arguments[position].as_ref();
        let given = self.executable.arguments(&all, |position| held(position).is_none())?;
        let mut given_shapes = given.iter().map(|tensor| tensor.shape());
        let shape = |position| held(position).map(|held| &held.0[..]).or_else(|| given_shapes.next());
        let shapes: Vec<&[usize]> = (0..self.successors.len()).filter_map(shape).collect();
        let bindings = self.executable.bindings(shapes.iter().copied())?;
        let (mut given, mut arguments) = (given.iter(), Vec::new());
        for position in 0..shapes.len() {
            arguments.push(match held(position) {
                Some(held) => held.1.clone(),
                None => ranks.scatter(position, given.next().expect("one for each that is not held"), &bindings)?,
            });
        }
        let outputs = ranks.run_sharded(&bindings, &arguments).map_err(|error| self.executable.source.locate(error))?;
        let reported =
            function.outputs.iter().enumerate().filter(|(position, _)| !self.successors.contains(&Some(*position)));
        let results =
            reported.map(|(position, output)| Ok((&*output.name, ranks.gather(&outputs[position], &bindings)?)));
        let results = results.collect::<Result<Arrays>>()?;
        let next =
            |(successor, &shape): (&Option<usize>, &&[usize])| Some((shape.into(), outputs[(*successor)?].clone()));
        let arguments = self.successors.iter().zip(&shapes).map(next).collect();
        (self.kept, self.initial) = (Some(Kept { bindings, arguments }), Arrays::default());
        Ok(results)
    }

    /// The state as global arrays, to save or to start another trainer from.
    pub fn state(&self) -> Result<Arrays> {
        let Some(Kept { bindings, arguments }) = &self.kept else { return Ok(self.initial.clone()) };
        let (function, ranks) = (&*self.executable.function, &self.executable.ranks);
        let held = function.arguments().zip(arguments).filter_map(|(param, held)| Some((param, &held.as_ref()?.1)));
        held.map(|(param, blocks)| Ok((&*function.value(param.value).name, ranks.gather(blocks, bindings)?))).collect()
    }
}
