//! `irc train`.

mod arguments;
mod log;

use std::path::Path;

use irc_dialects::{Quoted, Result, bail, did_you_mean, ensure};
use irc_formats::files::{folder_of, is_stream};
use irc_formats::kind::FileKind;
use rustc_hash::FxHashSet;

pub use self::arguments::TrainArguments;
use self::log::Log;
use super::arrays::{self, Given};
use super::console::Console;
use super::output;
use crate::training::{StepProgram, sizes_given_by};
use crate::{Arrays, Examples, Loss, Options, Program, Tensor, Training};

/// What holds arrays by name, the usual first.
const KINDS: &[FileKind] = &[FileKind::Safetensors, FileKind::Npz];

pub fn command(mut arguments: TrainArguments, console: &Console) -> Result<()> {
    ensure!(arguments.execution.input.pass_names.is_empty(), Input, "`irc train` runs all passes, and takes no --pass");
    let (recipe, loss) = (arguments.recipe()?, arguments.loss.loss()?);
    let options = Options { optimizer: Some(arguments.optimizer()?), ..arguments.execution.options()? };
    // The gradients are the library's to add, and a plan may name the labels, which come with the loss.
    arguments.execution.input.wrt.clear();
    let plan = arguments.execution.input.plan.take();
    let (arguments, execution) = (&arguments, &arguments.execution);

    let model = execution.input.read_unbound(&execution.file, &Arrays::default(), console)?;
    let mut program = loss.as_ref().map_or(Ok(model.clone()), |loss| model.with_loss(loss))?;
    if let Some(plan) = &plan {
        program = program.with_plan_file(plan)?;
    }
    if let Some(file) = &arguments.output {
        check_output(file, arguments, plan.as_deref(), &model)?;
    }
    let data = read_arrays(&arguments.data, program.arguments().map(|(name, _)| name), console)?;
    if let Some(loss) = &loss {
        check_labels(loss, &model, &data, &arguments.data)?;
    }
    let params = program.arguments().chain(program.weights()).map(|(name, _)| name);
    let initial =
        execution.inputs.as_deref().map_or(Ok(Arrays::default()), |file| read_arrays(file, params, console))?;
    if let Some((name, _)) = data.iter().find(|(name, _)| initial.0.contains_key(*name)) {
        bail!(Input, "both --data and --init have an array `{name}`");
    }
    let in_data = |error: irc_dialects::Error| error.context(arguments.data.display());
    let mut examples = Examples::new(data, arguments.batch as usize).map_err(in_data)?;
    let batch = examples.batch_after(0)?;
    let shape_of = |name: &str| batch.0.get(name).or(initial.0.get(name)).map(Tensor::shape);
    let program = sizes_given_by(&execution.input.bound(&program)?, shape_of)
        .map_err(|error| error.context(format_args!("with --batch {}", arguments.batch)))?;
    if arguments.shuffle {
        examples = examples.shuffled(execution.seed);
    }

    let mut training = Training::compiled_by(&program, &recipe, &initial, &options, |step, options| {
        check_inputs(step, &batch)?;
        let fused = execution.input.transform(step.program.clone(), true, options, console)?;
        console.expect(1);
        let executable = console.step("compiling", || fused.load(options))?;
        super::pages::suit_to_ranks(&executable).map(|()| executable)
    })?;
    drop((model, program, initial));
    if let Some(checkpoints) = recipe.checkpoints.as_ref().filter(|it| it.resume) {
        let (folder, taken) = (checkpoints.folder.display(), training.steps_taken());
        if taken == 0 {
            console.warning(&format!("{folder} has no checkpoint of a step, so training starts from the beginning"));
        } else if taken > arguments.steps {
            bail!(Input, "the checkpoint in {folder} is of step {taken}, which is beyond --steps {}", arguments.steps);
        }
    }

    let mut log = Log::start(arguments, &recipe, training.steps_taken(), console);
    while training.steps_taken() < arguments.steps {
        log.add(&training.step_through(&mut examples)?)?;
    }
    if recipe.checkpoints.is_some() {
        training.save()?;
    }
    arguments.output.as_ref().map_or(Ok(()), |file| training.write_weights(file))
}

/// A run must not find out at its end that it cannot write its weights.
fn check_output(file: &Path, arguments: &TrainArguments, plan: Option<&Path>, model: &Program) -> Result<()> {
    let (name, execution) = (file.display(), &arguments.execution);
    ensure!(output::file(Some(file)).is_some(), Input, "standard output shows the steps; give -o a file");
    output::check_ending(file, KINDS)?;
    output::check_spares(file, [&*arguments.data].into_iter().chain(execution.inputs.as_deref()).chain(plan))?;
    execution.input.check_spared(file, &execution.file, model)?;
    ensure!(!file.is_dir(), Io, "cannot write {name}: it is a folder");
    let folder = folder_of(file);
    let is_made_later =
        arguments.recipe()?.checkpoints.is_some_and(|checkpoints| checkpoints.folder.starts_with(folder));
    ensure!(is_stream(file) || folder.is_dir() || is_made_later, Io, "cannot write {name}: its folder does not exist");
    Ok(())
}

/// The arrays of a file that have one of the `wanted` names. Any other gets a warning.
fn read_arrays<'a>(file: &Path, wanted: impl Iterator<Item = &'a str>, console: &Console) -> Result<Arrays> {
    let (name, wanted) = (file.display(), Vec::from_iter(wanted));
    let has_names = FileKind::named_by(file) != Some(FileKind::Npy);
    ensure!(has_names, Input, "{name} holds one array with no name; name it with numpy.savez");
    let (mut arrays, known) = (Given::read(file)?.named, FxHashSet::from_iter(&wanted));
    let unused: Arrays = arrays.0.extract_if(.., |name, _| !known.contains(&name.as_str())).collect();
    if let Some((first, _)) = unused.iter().next() {
        let (unused, hint) = (arrays::listed(&unused), did_you_mean(first, wanted.iter().copied()));
        ensure!(!arrays.0.is_empty(), Input, "{name}: the program takes none of its arrays, {unused}{hint}");
        console.warning(&format!("{name}: the program does not take {unused}{hint}"));
    }
    Ok(arrays)
}

fn check_labels(loss: &Loss, model: &Program, data: &Arrays, file: &Path) -> Result<()> {
    let (file, name) = (file.display(), &loss.labels);
    let Some(labels) = data.0.get(name) else {
        bail!(Input, "{file} has no array `{name}`; say with --labels which of its arrays has the labels");
    };
    loss.check_labels(model, labels).map_err(|error| error.context(file))
}

fn check_inputs(step: &StepProgram, batch: &Arrays) -> Result<()> {
    match step.inputs().find(|name| !batch.0.contains_key(*name)) {
        Some(name) => bail!(Input, "neither --data nor --init has an array for the argument %{}", Quoted(name)),
        None => Ok(()),
    }
}
