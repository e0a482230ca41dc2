//! A training run. The classes of `training.py` document each call and field.

use std::path::PathBuf;
use std::sync::Mutex;

use irc::{Decay, Recipe};
use pyo3::prelude::*;

use crate::array::{Inputs, Outputs, outputs};
use crate::call::{exception, in_parallel, released, released_until};
use crate::options::Options;
use crate::program::Program;
use crate::session::{INTERRUPTS_TO_STOP_A_STEP, exclusive};

#[derive(FromPyObject)]
pub struct Schedule {
    warmup_steps: u64,
    decay: String,
    decay_steps: u64,
    final_learning_rate: f64,
}

#[derive(FromPyObject)]
pub struct Checkpoints {
    folder: PathBuf,
    every: u64,
    keep: usize,
    resume: bool,
}

impl From<Checkpoints> for irc::Checkpoints {
    fn from(Checkpoints { folder, every, keep, resume }: Checkpoints) -> Self {
        let mut checkpoints = Self::new(folder);
        (checkpoints.every, checkpoints.keep, checkpoints.resume) = (every, keep, resume);
        checkpoints
    }
}

#[pyclass(frozen, module = "irc_compiler._native")]
pub struct Examples(Mutex<irc::Examples>);

#[pymethods]
impl Examples {
    #[new]
    fn new(arrays: Inputs, batch_size: usize, seed: Option<u64>) -> PyResult<Self> {
        let mut examples = irc::Examples::new(arrays.0, batch_size).map_err(exception)?;
        if let Some(seed) = seed {
            examples = examples.shuffled(seed);
        }
        Ok(Self(examples.into()))
    }
}

#[pyclass(frozen, module = "irc_compiler._native")]
pub struct Training(Mutex<irc::Training>);

/// The fields of an [`irc::Step`] in their order.
type StepParts = (u64, f64, f64, Vec<(String, f64)>);

fn parts(step: irc::Step) -> StepParts {
    let metrics = step.metrics.iter().map(|(name, metric)| (name.to_owned(), metric.to_f64()[0]));
    (step.number, step.loss, step.learning_rate, metrics.collect())
}

#[pymethods]
impl Training {
    #[new]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn new(
        py: Python<'_>,
        model: &Program,
        initial: Inputs,
        schedule: Schedule,
        clip_norm: Option<f64>,
        no_weight_decay: Vec<String>,
        bf16: bool,
        checkpoints: Option<Checkpoints>,
        options: &Options,
    ) -> PyResult<Self> {
        let mut recipe = Recipe::default();
        recipe.schedule.warmup_steps = schedule.warmup_steps;
        recipe.schedule.decay = Decay::named(&schedule.decay).map_err(exception)?;
        recipe.schedule.decay_steps = schedule.decay_steps;
        recipe.schedule.final_learning_rate = schedule.final_learning_rate;
        (recipe.clip_norm, recipe.no_weight_decay, recipe.bf16) = (clip_norm, no_weight_decay, bf16);
        recipe.checkpoints = checkpoints.map(Into::into);
        in_parallel(py, || irc::Training::new(&model.0, &recipe, &initial.0, &options.0)).map(|run| Self(run.into()))
    }

    fn steps_taken(&self) -> PyResult<u64> {
        exclusive(&self.0).map(|training| training.steps_taken()).map_err(exception)
    }

    fn step(&self, py: Python<'_>, batch: Inputs) -> PyResult<StepParts> {
        released_until(py, INTERRUPTS_TO_STOP_A_STEP, || exclusive(&self.0)?.step(&batch.0).map(parts))
    }

    fn step_through(&self, py: Python<'_>, examples: &Examples) -> PyResult<StepParts> {
        let step = || exclusive(&self.0)?.step_through(&mut *exclusive(&examples.0)?).map(parts);
        released_until(py, INTERRUPTS_TO_STOP_A_STEP, step)
    }

    fn save(&self, py: Python<'_>) -> PyResult<()> {
        released(py, || exclusive(&self.0)?.save())
    }

    fn weights(&self, py: Python<'_>) -> PyResult<Outputs> {
        released(py, || outputs(exclusive(&self.0)?.weights()?))
    }

    fn write_weights(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        released(py, || exclusive(&self.0)?.write_weights(path))
    }
}
