//! From a model with a loss to the program of one training step.

use irc_dialects::internal::*;
use irc_dialects::interp::Tensor;
use irc_dialects::ir::{Function, OutputRole, Type, Value, Weight};
use irc_dialects::shape::{Bindings, Dim, Facts};
use irc_dialects::tensor::BATCH_NORM;
use irc_dialects::{Quoted, Result, bail, did_you_mean, ensure, error};
use irc_formats::checkpoint::Index;
use irc_passes::grad::chosen;
use rustc_hash::{FxHashMap, FxHashSet};

use super::optimizer::{LEARNING_RATE, Refinements};
use super::{Checkpoints, Optimizer, Schedule, precision};
use crate::executable::converted_argument;
use crate::{Arrays, Options, Pass, Program};

/// A model's argument of this name is given the number of the step, as for `dropout`.
pub(super) const STEP_NUMBER: &str = "step";

/// How a [`Training`](crate::Training) goes, beyond its optimiser. Start from [`Recipe::default`] and set fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Recipe {
    /// How the learning rate changes.
    pub schedule: Schedule,
    /// Scales the gradients down where their global norm is above this. The norm becomes the result `gradient_norm`.
    pub clip_norm: Option<f64>,
    /// Glob patterns for the parameters that have no weight decay.
    pub no_weight_decay: Vec<String>,
    /// Computes the products with weights in `bf16`, and keeps the weights that are updated in `f32`.
    pub bf16: bool,
    /// Where the state is saved, and resumed from.
    pub checkpoints: Option<Checkpoints>,
}

/// The loss, the gradients and the update, as one program.
pub(crate) struct StepProgram {
    pub program: Program,
    pub(super) trained: FxHashSet<String>,
    /// The arguments that one step hands to the next.
    pub(super) state: FxHashSet<String>,
    /// The first values of the state, where they are not zeros.
    pub(super) first: Arrays,
    /// Whether the model takes [`STEP_NUMBER`].
    pub(super) counts_steps: bool,
}

impl StepProgram {
    /// `stored` is the index of the checkpoint that the run resumes from.
    pub(super) fn new(
        model: &Program,
        recipe: &Recipe,
        optimizer: &Optimizer,
        initial: &Arrays,
        stored: Option<&Index>,
        options: &Options,
    ) -> Result<Self> {
        ensure!(!model.function.is_partitioned(), Invalid, "a program can be trained only before `partition`");
        let model = with_initial_values(model, initial, stored)?;
        let is_started =
            |name: &str| initial.0.contains_key(name) || stored.is_some_and(|it| it.arrays.contains_key(name));
        let trained = trained_params(&model.function, &options.wrt, is_started)?;
        let mut function = Function::clone(&model.function);
        let mut carried = names(&function, function.replaced_arguments().into_iter().map(|(param, _)| param));
        carried.retain(|name| is_started(name));
        freeze(&mut function, initial, |name| !trained.contains(name) && !carried.contains(name))?;
        drop_large_results(&mut function, &carried)?;
        if recipe.bf16 {
            function = precision::mixed(&function, &trained).map_err(|error| model.source.locate(error))?;
        }
        let model = model.changed_to(function);
        let program = with_update(&model, &trained, recipe, optimizer, options)?;

        let mut first = initial.clone();
        first.0.extend(model.weight_arrays().0.into_iter().filter(|(name, _)| trained.contains(name)));
        // Every argument that the model has not is a trained weight, or the optimiser's.
        let mut state: FxHashSet<String> = program.arguments().map(|(name, _)| name.to_owned()).collect();
        for (name, _) in model.arguments().filter(|(name, _)| !trained.contains(*name) && !carried.contains(*name)) {
            state.remove(name);
        }
        state.remove(LEARNING_RATE);
        let is_step_number =
            |(name, ty): (&str, &Type)| name == STEP_NUMBER && ty.rank() == 0 && ty.element.is_integer();
        let counts_steps = !state.contains(STEP_NUMBER) && program.arguments().any(is_step_number);
        Ok(Self { program, trained, state, first, counts_steps })
    }

    /// The arguments that each batch must give.
    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        let is_supplied = |name: &str| name == LEARNING_RATE || (self.counts_steps && name == STEP_NUMBER);
        let names = self.program.arguments().map(|(name, _)| name);
        names.filter(move |name| !self.state.contains(*name) && !is_supplied(name))
    }
}

/// The program with the symbols bound that these shapes of its arguments determine.
pub(crate) fn sizes_given_by<'a>(program: &Program, shape_of: impl Fn(&str) -> Option<&'a [usize]>) -> Result<Program> {
    let shapes = program.arguments().filter_map(|(name, ty)| Some((name, &ty.shape[..], shape_of(name)?)));
    let symbols_of = |dims: &[Dim]| dims.iter().flat_map(|dim| dim.symbols()).collect::<Vec<_>>();
    let shapes: Vec<_> = shapes.collect();
    let given: FxHashSet<_> = shapes.iter().flat_map(|(_, dims, _)| symbols_of(dims)).collect();
    // A fact about a symbol that only other arguments have is checked once those are given.
    let is_complete = program.arguments().flat_map(|(_, ty)| symbols_of(&ty.shape)).all(|it| given.contains(&it));
    let no_facts = Facts::default();
    let bindings = Bindings::solve(&shapes, if is_complete { program.function.facts() } else { &no_facts })?;
    let sizes = bindings.symbols().iter().filter(|(name, _)| given.contains(name));
    program.bind_dims(&sizes.map(|&(name, size)| (name.as_str(), size as usize)).collect::<Vec<_>>())
}

/// The model with the weights among `initial`, and with the sizes of its state.
fn with_initial_values(model: &Program, initial: &Arrays, stored: Option<&Index>) -> Result<Program> {
    let names = || model.arguments().chain(model.weights()).map(|(name, _)| name);
    let known: FxHashSet<&str> = names().collect();
    if let Some((stray, _)) = initial.iter().find(|(name, _)| !known.contains(name)) {
        bail!(Input, "the program has no argument or weight `{stray}`{}", did_you_mean(stray, names()));
    }
    let weights = model.weights().filter_map(|(name, _)| Some((name, initial.0.get(name)?.clone())));
    let stored_shape = |name: &str| Some(&stored?.arrays.get(name)?.shape[..]);
    let shape_of = |name: &str| initial.0.get(name).map(Tensor::shape).or_else(|| stored_shape(name));
    sizes_given_by(&model.with_weights(&weights.collect())?, shape_of)
}

/// The parameters that the patterns match. An argument with no value to start from is data, and so is left out. So are
/// the running statistics of a batch norm, unless they are named in full.
fn trained_params(
    function: &Function,
    patterns: &[String],
    is_started: impl Fn(&str) -> bool,
) -> Result<FxHashSet<String>> {
    ensure!(!patterns.is_empty(), Invalid, "training needs `--wrt`: the arguments and weights to train");
    let arguments: FxHashSet<Value> = function.arguments().map(|param| param.value).collect();
    let mut statistics: FxHashSet<Value> = FxHashSet::default();
    function.walk(|op| statistics.extend(op.operands.iter().skip(3).filter(|_| op.def == &BATCH_NORM)));
    let (name, mut trained) = (|param: Value| &*function.value(param).name, FxHashSet::default());
    for pattern in patterns {
        let mut matched = chosen(function, std::slice::from_ref(pattern))?;
        let first = Quoted(name(matched[0]));
        matched.retain(|&param| !arguments.contains(&param) || is_started(name(param)));
        ensure!(!matched.is_empty(), Input, "the argument %{first} has no initial value; give it with `--init`");
        matched.retain(|&param| !statistics.contains(&param) || pattern.ends_with(name(param)));
        ensure!(!matched.is_empty(), Invalid, "`{pattern}` matches only running statistics, such as %{first}");
        trained.extend(matched.into_iter().map(|param| name(param).to_owned()));
    }
    Ok(trained)
}

fn names(function: &Function, values: impl IntoIterator<Item = Value>) -> FxHashSet<String> {
    values.into_iter().map(|value| function.value(value).name.to_string()).collect()
}

/// The model with its gradients and the optimiser's update.
fn with_update(
    model: &Program,
    trained: &FxHashSet<String>,
    recipe: &Recipe,
    optimizer: &Optimizer,
    options: &Options,
) -> Result<Program> {
    let mut refinements =
        Refinements { takes_learning_rate: true, clip_norm: recipe.clip_norm, ..Refinements::default() };
    if !recipe.no_weight_decay.is_empty() {
        let undecayed = chosen(&model.function, &recipe.no_weight_decay);
        refinements.undecayed =
            names(&model.function, undecayed.map_err(|error| error.context("`--no-weight-decay`"))?);
    }
    let options = Options { wrt: trained.iter().cloned().collect(), optimizer: None, ..options.clone() };
    let backward = model.run_passes(&[Pass::Grad], &options)?;
    Ok(backward.changed_to(optimizer.appended_with(&backward.function, &backward.state_pins, &refinements)?))
}

/// Makes weights of the arguments that keep their initial values, so that they are cut and packed only once.
fn freeze(function: &mut Function, initial: &Arrays, is_frozen: impl Fn(&str) -> bool) -> Result<()> {
    let mut frozen = FxHashMap::default();
    for param in function.arguments() {
        let name = &*function.value(param.value).name;
        if let Some(array) = initial.0.get(name).filter(|_| is_frozen(name)) {
            frozen.insert(param.value, converted_argument(name, array, function.ty(param.value).element)?);
        }
    }
    for param in function.params_mut() {
        if let Some(data) = frozen.remove(&param.value) {
            param.weight = Some(Weight { data: Some(data), file: None });
        }
    }
    Ok(())
}

/// Keeps the loss, other single numbers and the state. Each step would otherwise keep and gather all the logits.
fn drop_large_results(function: &mut Function, state: &FxHashSet<String>) -> Result<()> {
    let mut results = std::mem::take(function.outputs_mut());
    let loss = results.first().ok_or_else(|| error!(Invalid, "the function returns nothing"))?;
    let ty = function.ty(loss.value).with_dist(None);
    ensure!(
        ty.rank() == 0 && ty.element.is_float(),
        Invalid,
        "the first result must be the loss, a float scalar, but %{} is {ty}; attach one with `--loss`",
        Quoted(&loss.name)
    );
    results.retain(|result| match &result.role {
        Some(OutputRole::Replaces(name)) if state.contains(&**name) => true,
        _ => function.ty(result.value).rank() == 0,
    });
    *function.outputs_mut() = results;
    Ok(())
}
