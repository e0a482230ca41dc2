//! Appends an optimiser to a program that returns gradients.

use irc_dialects::internal::*;
use irc_dialects::interp::{Tensor, array};
use irc_dialects::ir::{Builder, ElementType, Function, Origin, OutputRole, Type, Value};
use irc_dialects::{Quoted, Result, ensure, error};
use irc_formats::plan::StatePins;
use rustc_hash::{FxHashMap, FxHashSet};

use super::clipping::clip_gradients;
use super::{Adam, Sgd};
use crate::{Arrays, Program};

pub(super) const LEARNING_RATE: &str = "optimizer.learning_rate";

/// How a step changes the parameters.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Optimizer {
    /// With a weight decay, it is AdamW.
    Adam(Adam),
    /// Stochastic gradient descent.
    Sgd(Sgd),
}

impl Optimizer {
    /// `adam`, `adamw` or `sgd`, with PyTorch's defaults.
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "adam" => Ok(Self::Adam(Adam::default())),
            "adamw" => Ok(Self::Adam(Adam { weight_decay: 0.01, ..Adam::default() })),
            "sgd" => Ok(Self::Sgd(Sgd::default())),
            _ => Err(error!(Input, "unknown optimiser `{name}`; choose adam, adamw or sgd")),
        }
    }

    pub(crate) fn learning_rate(&self) -> f64 {
        match self {
            Self::Adam(adam) => adam.learning_rate,
            Self::Sgd(sgd) => sgd.learning_rate,
        }
    }

    /// The function with each gradient replaced by its parameter's next value. A trained weight becomes an argument.
    pub(crate) fn appended_to(&self, function: &Function, pins: &StatePins) -> Result<Function> {
        self.appended_with(function, pins, &Refinements::default())
    }

    pub(super) fn appended_with(
        &self,
        function: &Function,
        pins: &StatePins,
        refinements: &Refinements,
    ) -> Result<Function> {
        ensure!(!function.is_partitioned(), Invalid, "an optimiser must be added before `partition`");
        let gradients: FxHashMap<Value, usize> = function.returned_gradients().into_iter().collect();
        ensure!(!gradients.is_empty(), Invalid, "the program returns no gradient; run the `grad` pass first");
        let (mut step, mut trained) = (function.clone(), Vec::new());
        for param in step.params_mut() {
            if let Some(&position) = gradients.get(&param.value) {
                param.weight = None;
                let decays = !refinements.undecayed.contains(&*function.value(param.value).name);
                trained.push(Trained { param: param.value, gradient: function.outputs()[position].value, decays });
            }
        }
        let replaced: FxHashSet<usize> = gradients.into_values().collect();
        let outputs = std::mem::take(step.outputs_mut()).into_iter().enumerate();
        *step.outputs_mut() = outputs.filter(|(at, _)| !replaced.contains(at)).map(|(_, output)| output).collect();
        let mut builder = Builder::resume(step);
        if let Some(limit) = refinements.clip_norm {
            clip_gradients(&mut builder, &mut trained, limit)?;
        }
        let learning_rate = match refinements.takes_learning_rate {
            true => LearningRate::Argument(builder.argument(LEARNING_RATE, Type::scalar(ElementType::F64))?),
            false => LearningRate::Fixed(self.learning_rate()),
        };
        let mut update = Update { builder, pins, operation: "", learning_rate };
        match self {
            Self::Adam(adam) => adam.update_all(&mut update, &trained)?,
            Self::Sgd(sgd) => sgd.update_all(&mut update, &trained)?,
        }
        update.builder.function().verify_structure()?;
        Ok(update.builder.finish())
    }
}

/// What a training run adds to the plain update.
#[derive(Default)]
pub(super) struct Refinements {
    /// Whether the rate is the argument [`LEARNING_RATE`], so that it can follow any schedule.
    pub takes_learning_rate: bool,
    pub clip_norm: Option<f64>,
    /// The parameters that have no weight decay.
    pub undecayed: FxHashSet<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Trained {
    pub param: Value,
    pub gradient: Value,
    pub decays: bool,
}

/// Builds the next values of arguments.
pub(super) struct Update<'a> {
    pub builder: Builder,
    pins: &'a StatePins,
    /// What errors and profiles call its operations.
    pub operation: &'static str,
    learning_rate: LearningRate,
}

#[derive(Clone, Copy)]
enum LearningRate {
    Fixed(f64),
    Argument(Value),
}

impl Update<'_> {
    /// A step's direction times the learning rate.
    pub fn times_learning_rate(&mut self, direction: Value) -> Result<Value> {
        let b = &mut self.builder;
        match self.learning_rate {
            LearningRate::Fixed(rate) => b.mul(direction, rate),
            LearningRate::Argument(rate) => b.cast(rate, b.element(direction)).and_then(|rate| b.mul(direction, rate)),
        }
    }

    /// A parameter after decoupled weight decay.
    pub fn decayed(&mut self, param: Value, weight_decay: f64) -> Result<Value> {
        let b = &mut self.builder;
        match self.learning_rate {
            LearningRate::Fixed(rate) => b.mul(param, 1.0 - rate * weight_decay),
            LearningRate::Argument(_) if weight_decay == 0.0 => Ok(param),
            LearningRate::Argument(rate) => {
                let kept = b.mul(rate, weight_decay).and_then(|lost| b.sub(1, lost))?;
                b.cast(kept, b.element(param)).and_then(|kept| b.mul(param, kept))
            }
        }
    }

    fn next_name(&self, argument: Value) -> String {
        OutputRole::Replaces(self.builder.function().value(argument).name.clone()).result_name()
    }

    /// Makes the next operations work towards the next value of an argument.
    pub fn towards(&mut self, argument: Value) -> &mut Builder {
        let origin = Origin { operation: self.operation, value: self.next_name(argument).into(), offset: None };
        self.builder.set_origin(origin);
        &mut self.builder
    }

    pub fn replace(&mut self, argument: Value, next: Value) -> Result<Value> {
        let name = self.next_name(argument);
        self.builder.set_name(next, &*name);
        self.builder.output(&name, next).map(|()| next)
    }

    /// A new argument `NAME.suffix` in the shape of a parameter, and in its layout unless a plan pins another.
    pub fn state(&mut self, param: Value, suffix: &str) -> Result<Value> {
        let (name, ty) = (format!("{}.{suffix}", self.builder.function().value(param).name), self.builder.ty(param));
        let layout = self.pins.get(&name).or(ty.dist().as_ref()).cloned();
        let ty = ty.with_element(ty.element.accumulator()).with_dist(layout);
        self.builder.argument(&name, ty)
    }
}

impl Program {
    /// A whole training step, and the state to start a [`Trainer`](crate::Trainer) from.
    ///
    /// Each result `grad_NAME` gives way to `next_NAME`, the parameter after one step. The optimiser's state becomes
    /// arguments, each with a `next_` result too. A trained weight becomes an argument that starts from its data; a
    /// trained argument starts from its array in `initial`.
    pub fn with_optimizer(&self, optimizer: &Optimizer, initial: &Arrays) -> Result<(Self, Arrays)> {
        let step = self.changed_to(optimizer.appended_to(&self.function, &self.state_pins)?);
        let mut state = Arrays::default();
        for (param, _) in self.function.returned_gradients() {
            let name = &*self.function.value(param).name;
            state.0.extend(initial.0.get(name).map(|start| (name.to_owned(), start.clone())));
            let is_weight = || self.weights().any(|(weight, _)| weight == name);
            ensure!(
                state.0.contains_key(name) || is_weight(),
                Input,
                "the argument %{} has no initial value",
                Quoted(name)
            );
        }
        self.add_first_state(&step, &mut state)?;
        Ok((step, state))
    }

    /// As [`Self::with_optimizer`], for Adam. Its state is the step count `adam.steps` and the running means `NAME.m`
    /// and `NAME.v`.
    pub fn with_adam(&self, adam: &Adam, initial: &Arrays) -> Result<(Self, Arrays)> {
        self.with_optimizer(&Optimizer::Adam(adam.clone()), initial)
    }

    /// Adds what `arrays` lacks of the arguments that an optimiser has given `step`: a weight's data, or zeros.
    pub(crate) fn add_first_state(&self, step: &Self, arrays: &mut Arrays) -> Result<()> {
        let function = &*self.function;
        let params: FxHashMap<&str, _> =
            function.params().iter().map(|it| (&*function.value(it.value).name, it)).collect();
        for (name, ty) in step.arguments() {
            let first = match params.get(name) {
                _ if arrays.0.contains_key(name) => None,
                Some(param) => param.weight.as_ref().and_then(|weight| weight.data.clone()),
                None => {
                    let param =
                        name.rsplit_once('.').and_then(|(stem, _)| arrays.0.get(stem)).filter(|_| ty.rank() > 0);
                    Some(array::filled(&Tensor::from_i64(ty.element, &[], [0])?, param.map_or(&[], Tensor::shape))?)
                }
            };
            arrays.0.extend(first.map(|array| (name.to_owned(), array)));
        }
        Ok(())
    }
}
