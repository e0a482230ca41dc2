//! A training run.

use std::path::Path;

use irc_dialects::dist::stretch_of;
use irc_dialects::interp::{Tensor, array};
use irc_dialects::shape::Bindings;
use irc_dialects::{Error, Quoted, Result, ensure, error};
use irc_formats::checkpoint::{Checkpoint, Position, Region};
use irc_formats::kind::FileKind;
use rustc_hash::FxHashSet;

use super::checkpoints::check_fit;
use super::optimizer::LEARNING_RATE;
use super::recipe::STEP_NUMBER;
use super::{Adam, Checkpoints, Examples, Optimizer, Recipe, StepProgram, Trainer};
use crate::executable::converted_argument;
use crate::{Arrays, Executable, Options, Program};

/// Elements that are searched for a NaN at a time.
const SCANNED_AT_ONCE: usize = 1 << 12;

/// Trains a program whose first result is its loss, and keeps checkpoints.
///
/// The loss, the gradients and the update are compiled as one program, and the state stays on its ranks. Where those
/// are processes, every one must make the same calls.
pub struct Training {
    trainer: Trainer,
    recipe: Recipe,
    peak_learning_rate: f64,
    trained: FxHashSet<String>,
    counts_steps: bool,
    position: Position,
    /// The step of the last checkpoint.
    saved: Option<u64>,
    /// Why the run cannot go on.
    divergence: Option<Error>,
}

/// What a step reports.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Step {
    /// Counted from 1.
    pub number: u64,
    /// Before the step's update.
    pub loss: f64,
    /// The rate of its update.
    pub learning_rate: f64,
    /// The other results that are single numbers.
    pub metrics: Arrays,
}

impl Training {
    /// Compiles a step that trains what `options.wrt` matches, with `options.optimizer` or else Adam.
    ///
    /// `initial` has the first values of arguments, and may replace weights. An argument that is in it but is not
    /// trained keeps its value. One that is not in it comes with each batch, whatever `wrt` says.
    pub fn new(model: &Program, recipe: &Recipe, initial: &Arrays, options: &Options) -> Result<Self> {
        Self::compiled_by(model, recipe, initial, options, |step, options| step.program.compile(options))
    }

    pub(crate) fn compiled_by(
        model: &Program,
        recipe: &Recipe,
        initial: &Arrays,
        options: &Options,
        compile: impl FnOnce(&StepProgram, &Options) -> Result<Executable>,
    ) -> Result<Self> {
        let optimizer = options.optimizer.clone().unwrap_or_else(|| Optimizer::Adam(Adam::default()));
        recipe.schedule.verify(optimizer.learning_rate())?;
        let mut resumed = recipe.checkpoints.as_ref().map(Checkpoints::open).transpose()?.flatten();
        let stored = resumed.as_ref().map(|checkpoint| &checkpoint.index);
        let step = StepProgram::new(model, recipe, &optimizer, initial, stored, options)
            .and_then(|step| stored.map_or(Ok(()), |index| check_fit(index, &step)).map(|()| step))
            .map_err(|error| match &resumed {
                Some(checkpoint) => error.context(format_args!("cannot resume from {}", checkpoint.folder.display())),
                None => error,
            })?;
        let executable = compile(&step, &Options { wrt: Vec::new(), optimizer: None, ..options.clone() })?;

        let ranks = executable.ranks.clone();
        if let Some(checkpoints) = &recipe.checkpoints {
            checkpoints.begin(&ranks, resumed.as_ref())?;
        }
        let trainer = ranks.agree(start(executable, &step, resumed.as_mut()))?;
        let position = resumed.map(|checkpoint| checkpoint.index.position);
        Ok(Self {
            trainer,
            recipe: recipe.clone(),
            peak_learning_rate: optimizer.learning_rate(),
            trained: step.trained,
            counts_steps: step.counts_steps,
            position: position.unwrap_or_default(),
            saved: position.map(|position| position.steps),
            divergence: None,
        })
    }

    /// How many steps have been taken, those before a checkpoint that was resumed from included.
    pub fn steps_taken(&self) -> u64 {
        self.position.steps
    }

    /// Takes a step on a batch, and then saves a checkpoint if one is due.
    ///
    /// A loss that is NaN or infinite is an error, and so is every later call. The last checkpoint stays.
    pub fn step(&mut self, batch: &Arrays) -> Result<Step> {
        self.step_counting(batch.clone(), 0)
    }

    /// As [`Self::step`], on the next batch of the examples. A checkpoint keeps the place in them.
    pub fn step_through(&mut self, examples: &mut Examples) -> Result<Step> {
        self.step_counting(examples.batch_after(self.position.examples)?, examples.batch_size())
    }

    fn step_counting(&mut self, mut batch: Arrays, examples: usize) -> Result<Step> {
        self.divergence.clone().map_or(Ok(()), Err)?;
        let number = self.position.steps + 1;
        let learning_rate = self.recipe.schedule.learning_rate(self.peak_learning_rate, self.position.steps);
        batch.insert(LEARNING_RATE, Tensor::new(&[], vec![learning_rate])?);
        if self.counts_steps && !batch.0.contains_key(STEP_NUMBER) {
            batch.insert(STEP_NUMBER, Tensor::new(&[], vec![number])?);
        }
        let mut metrics = self.trainer.step(&batch).map_err(|error| error.context(format_args!("step {number}")))?;
        let (_, loss) = metrics.0.shift_remove_index(0).ok_or_else(|| error!(Invalid, "the loss cannot be state"))?;
        let loss = loss.to_f64()[0];
        if !loss.is_finite() {
            let error = error!(Run, "the loss of step {number} is {loss}{}", self.what_is_kept());
            return Err(self.divergence.insert(error).clone());
        }
        self.position = Position { steps: number, examples: self.position.examples + examples as u64 };
        if self.recipe.checkpoints.as_ref().is_some_and(|checkpoints| number.is_multiple_of(checkpoints.every)) {
            self.save()?;
        }
        Ok(Step { number, loss, learning_rate, metrics })
    }

    /// Saves a checkpoint now, unless this step has one. Each rank writes its own blocks.
    pub fn save(&mut self) -> Result<()> {
        let checkpoints = self.recipe.checkpoints.as_ref();
        let checkpoints = checkpoints.ok_or_else(|| error!(Invalid, "the run has no folder for checkpoints"))?;
        if self.saved != Some(self.position.steps) {
            self.check_weights()?;
            checkpoints.save(&self.trainer, self.position, self.saved)?;
            self.saved = Some(self.position.steps);
        }
        Ok(())
    }

    /// The trained parameters as global arrays, under the model's names.
    pub fn weights(&self) -> Result<Arrays> {
        self.check_weights()?;
        let mut weights = Arrays::default();
        for argument in self.trainer.state_arguments()?.iter().filter(|it| self.trained.contains(it.name)) {
            let blocks = self.trainer.blocks_of(argument)?;
            weights.insert(argument.name, self.trainer.ranks().gather(blocks, &Bindings::default())?);
        }
        Ok(weights)
    }

    /// Writes [`Self::weights`] as one safetensors file, or as NumPy's if the name ends in `.npz`. Of several
    /// processes, the first writes it.
    pub fn write_weights(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, weights, ranks) = (path.as_ref(), self.weights()?, self.trainer.ranks());
        ranks.agree(match FileKind::named_by(path) {
            _ if !ranks.is_first_process() => Ok(()),
            Some(FileKind::Npz) => weights.write_npz(path),
            None | Some(FileKind::Safetensors) => weights.write_safetensors(path),
            Some(other) => {
                let (name, other) = (path.display(), other.description());
                Err(error!(Input, "the name {name} is that of {other}; end it in .safetensors or .npz"))
            }
        })
    }

    /// A gradient can spoil the weights in a step whose loss is still finite. They must not replace good ones.
    fn check_weights(&self) -> Result<()> {
        self.divergence.clone().map_or(Ok(()), Err)?;
        let (ranks, steps) = (self.trainer.ranks(), self.position.steps);
        let check = || {
            for argument in self.trainer.state_arguments()?.iter().filter(|it| self.trained.contains(it.name)) {
                for (_, block) in ranks.distinct_blocks(self.trainer.blocks_of(argument)?) {
                    let name = Quoted(argument.name);
                    ensure!(is_finite(block)?, Run, "%{name} is not finite after step {steps}{}", self.what_is_kept());
                }
            }
            Ok(())
        };
        ranks.agree(check())
    }

    fn what_is_kept(&self) -> String {
        match self.recipe.checkpoints.as_ref().zip(self.saved) {
            Some((checkpoints, steps)) => {
                format!("; {} keeps the checkpoint of step {steps}", checkpoints.folder.display())
            }
            None => String::new(),
        }
    }
}

/// Puts the state on the ranks. Each reads or makes only its own blocks.
fn start(executable: Executable, step: &StepProgram, mut resumed: Option<&mut Checkpoint>) -> Result<Trainer> {
    let ranks = executable.ranks.clone();
    Trainer::placed(executable, step.state.iter().map(String::as_str), |argument| {
        let (position, name, element) = (argument.position, argument.name, argument.element);
        if let Some(checkpoint) = &mut resumed {
            return ranks.make_blocks(position, |region| checkpoint.read(name, region));
        }
        if let Some(array) = step.first.0.get(name) {
            return ranks.scatter(position, &converted_argument(name, array, element)?, &Bindings::default());
        }
        let zero = Tensor::from_i64(element, &[], [0])?;
        ranks.make_blocks(position, |region: &Region| array::filled(&zero, &region.shape()))
    })
}

fn is_finite(block: &Tensor) -> Result<bool> {
    for start in (0..block.count()).step_by(SCANNED_AT_ONCE) {
        let stretch = stretch_of(block, start..block.count().min(start + SCANNED_AT_ONCE))?;
        if !stretch.to_f64().into_iter().all(f64::is_finite) {
            return Ok(false);
        }
    }
    Ok(true)
}
