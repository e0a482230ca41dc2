//! Appends the Adam optimiser to a program that returns gradients.

use irc_dialects::interp::{Tensor, array};
use irc_dialects::ir::{Builder, ElementType, Origin, Type, Value};
use irc_dialects::{Quoted, Result, attrs, ensure, error, tensor};
use irc_passes::grad::{GRADIENT_PREFIX, NEXT_PREFIX};

use crate::{Arrays, Program};

/// The argument that counts the steps taken.
const STEPS: &str = "adam.steps";

/// The settings of Adam with decoupled weight decay. Start from [`Adam::default`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Adam {
    /// 0.001 by default.
    pub learning_rate: f64,
    /// How much of the running means of the gradient and of its square a step keeps: 0.9 and 0.999 by default.
    pub betas: [f64; 2],
    /// Added to the root of the second mean; 1e-8 by default.
    pub epsilon: f64,
    /// 0 by default.
    pub weight_decay: f64,
}

impl Default for Adam {
    fn default() -> Self {
        Self { learning_rate: 1e-3, betas: [0.9, 0.999], epsilon: 1e-8, weight_decay: 0.0 }
    }
}

impl Program {
    /// A whole training step, and the state to start a [`Trainer`](crate::Trainer) from.
    ///
    /// Each result `grad_NAME` gives way to `next_NAME`, the parameter after one step. The step count `adam.steps`
    /// and the running means `NAME.m` and `NAME.v` become arguments, each with a `next_` result too. A trained weight
    /// becomes an argument that starts from its data; a trained argument starts from its array in `initial`.
    pub fn with_adam(&self, adam: &Adam, initial: &Arrays) -> Result<(Self, Arrays)> {
        ensure!(!self.function.is_partitioned(), Invalid, "an optimiser must be added before `partition`");
        ensure!(
            adam.betas.iter().all(|beta| (0.0..1.0).contains(beta)),
            Invalid,
            "the betas must be from 0 to below 1"
        );
        let (mut function, mut state, mut trained) = ((*self.function).clone(), Arrays::default(), Vec::new());
        for param in &mut function.params {
            let (name, ty) = (&self.function.value(param.value).name, self.function.ty(param.value));
            let gradient = format!("{GRADIENT_PREFIX}{name}");
            let Some(position) = function.outputs.iter().position(|output| *output.name == gradient) else { continue };
            let start = initial.0.get(&**name).cloned().or(param.weight.take().and_then(|weight| weight.data));
            let start = start.ok_or_else(|| error!(Input, "the argument %{} has no initial value", Quoted(name)))?;
            let zeros = array::filled(&Tensor::from_i64(ty.element.accumulator(), &[], [0])?, start.shape())?;
            state.0.extend([
                (name.to_string(), start),
                (format!("{name}.m"), zeros.clone()),
                (format!("{name}.v"), zeros),
            ]);
            trained.push((param.value, function.outputs.remove(position).value));
        }
        ensure!(!trained.is_empty(), Invalid, "the program returns no gradient; run the `grad` pass first");
        state.insert(STEPS, Tensor::new(&[], vec![0i64])?);
        let mut b = Builder::resume(function);
        let corrections = adam.count_step(&mut b)?;
        trained.into_iter().try_for_each(|(param, gradient)| adam.update(&mut b, param, gradient, corrections))?;
        b.function().verify_structure()?;
        Ok((self.changed_to(b.finish()), state))
    }
}

/// Makes the next operations work towards the next value of an argument, and gives that result's name.
fn towards_next(b: &mut Builder, argument: Value) -> String {
    let name = format!("{NEXT_PREFIX}{}", b.function().value(argument).name);
    b.set_origin(Origin { operation: "adam", value: name.as_str().into(), offset: None });
    name
}

fn returned(b: &mut Builder, name: &str, value: Value) -> Result<Value> {
    b.set_name(value, name);
    b.output(name, value).map(|()| value)
}

impl Adam {
    /// Counts the step, and gives the factors that make up for the two means' start from 0.
    fn count_step(&self, b: &mut Builder) -> Result<[Value; 2]> {
        let steps = b.argument(STEPS, Type::scalar(ElementType::I64))?;
        let name = towards_next(b, steps);
        let steps = b.add(steps, 1).and_then(|steps| returned(b, &name, steps))?;
        let steps = b.cast(steps, ElementType::F64)?;
        let [first, second] = self.betas.map(|beta| {
            let forgotten = b.pow(beta, steps).and_then(|kept| b.sub(1, kept))?;
            b.div(1, forgotten)
        });
        Ok([first?, second?])
    }

    fn update(&self, b: &mut Builder, param: Value, gradient: Value, corrections: [Value; 2]) -> Result<()> {
        let (stem, mut ty) = (b.function().value(param).name.clone(), b.ty(param).clone());
        ty.element = ty.element.accumulator();
        towards_next(b, param);
        let gradient = b.widened(gradient)?;
        let square = b.mul(gradient, gradient)?;
        let mut running_mean = |which: usize, suffix: &str, sample: Value| {
            let mean = b.argument(&format!("{stem}.{suffix}"), ty.clone())?;
            let name = towards_next(b, mean);
            let next =
                b.apply(&tensor::LERP, &[mean.into(), sample.into(), (1.0 - self.betas[which]).into()], attrs![])?;
            returned(b, &name, next)?;
            b.cast(corrections[which], ty.element).and_then(|correction| b.mul(next, correction))
        };
        let (first, second) = (running_mean(0, "m", gradient)?, running_mean(1, "v", square)?);
        let name = towards_next(b, param);
        let spread = b.sqrt(second).and_then(|root| b.add(root, self.epsilon))?;
        let change = b.div(first, spread).and_then(|direction| b.mul(direction, self.learning_rate))?;
        let decayed = b.widened(param).and_then(|wide| b.mul(wide, 1.0 - self.learning_rate * self.weight_decay))?;
        let next = b.sub(decayed, change).and_then(|next| b.cast(next, b.element(param)))?;
        returned(b, &name, next).map(drop)
    }
}
