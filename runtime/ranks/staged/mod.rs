//! Runs a program in tasks. Each is compiled as a function of its own, and a rank loads only those that it runs.

mod micro_batch;
mod run;
mod script;

use std::sync::Arc;

use indexmap::IndexMap;
use irc_dialects::Result;
use irc_dialects::dist::staged::Staged;
use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::interrupt::Interrupt;
use irc_dialects::ir::Function;
use irc_dialects::shape::Bindings;
use rayon::prelude::*;

use self::script::Script;
use super::{RankMode, own_ranks};
use crate::engine::{Engine, Instance, KernelProfile};

/// The engine of a program in tasks.
pub struct StagedEngine {
    function: Arc<Function>,
    /// For each task; None if no rank of this process runs it.
    engines: Vec<Option<Box<dyn Engine>>>,
}

impl StagedEngine {
    /// `compile` makes the engine of the task at a position.
    pub fn new(
        function: Arc<Function>,
        mode: RankMode,
        compile: impl Fn(usize, Arc<Function>) -> Result<Box<dyn Engine>> + Sync,
    ) -> Result<Self> {
        let (staged, own, interrupt) = (Staged::read(&function)?, own_ranks(&function, mode)?, Interrupt::current());
        staged.check_progress()?;
        let engine = |task: usize| {
            let is_own = own.clone().any(|rank| staged.tasks[task].mesh.contains(rank));
            is_own.then(|| interrupt.during(|| compile(task, staged.excerpt(task).function.into()))).transpose()
        };
        let engines = (0..staged.tasks.len()).into_par_iter().map(engine).collect::<Result<_>>()?;
        drop(staged);
        Ok(Self { function, engines })
    }
}

impl Engine for StagedEngine {
    fn load(&self, rank: usize, weights: Vec<Tensor>, coords: &Bindings) -> Result<Box<dyn Instance>> {
        let staged = Staged::read(&self.function)?;
        let params = self.function.params().iter().filter(|param| param.weight.is_some());
        let weights: IndexMap<_, Tensor> = params.map(|param| param.value).zip(weights).collect();
        let load = |task: usize| {
            let own = staged.tasks[task].inputs.iter().filter_map(|input| weights.get(input).cloned());
            self.engines[task].as_ref().expect("this process runs the rank").load(rank, own.collect(), coords)
        };
        Ok(Box::new(Script::new(&staged, rank, &weights, load)?))
    }

    fn profile(&self, runs: &mut dyn FnMut() -> Result<()>) -> Result<Vec<KernelProfile>> {
        let mut profiles = profile_all(&Vec::from_iter(self.engines.iter().flatten().map(|engine| &**engine)), runs)?;
        profiles.sort_by_key(|profile| std::cmp::Reverse(profile.time));
        Ok(profiles)
    }
}

/// Each engine records while those after it do.
fn profile_all(engines: &[&dyn Engine], runs: &mut dyn FnMut() -> Result<()>) -> Result<Vec<KernelProfile>> {
    let Some((first, others)) = engines.split_first() else { return runs().map(|()| Vec::new()) };
    let mut of_others = Vec::new();
    let own = first.profile(&mut || profile_all(others, runs).map(|profiles| of_others = profiles))?;
    Ok([own, of_others].concat())
}
