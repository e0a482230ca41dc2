//! Attaches a loss to a model that has none.

use irc_dialects::internal::*;
use irc_dialects::ir::{Builder, ElementType, Function, Origin, Type, Value};
use irc_dialects::shape::{Constraint, Dim, List};
use irc_dialects::{Quoted, Result, attrs, did_you_mean, ensure, error, tensor};

use crate::arrays::unravel;
use crate::{Program, Tensor};

const LOSS: &str = "loss";

/// How a prediction is compared with its labels. Each is a mean, as in PyTorch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LossKind {
    /// The prediction has a logit for each class along its last dim, and each label is a class.
    CrossEntropy,
    /// As [`Self::CrossEntropy`], where each position along the labels' last dim predicts the label of the next.
    NextToken,
    /// The labels have the prediction's shape.
    MeanSquaredError,
}

/// A loss to attach to a model. Start from [`Loss::new`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loss {
    /// What it computes.
    pub kind: LossKind,
    /// The result that is the prediction; the first if None.
    pub prediction: Option<String>,
    /// The argument that has the labels: `labels` by default. It is added unless the model has it.
    pub labels: String,
    /// A class label that counts for nothing; -100 by default.
    pub ignored_label: i64,
}

impl Loss {
    /// The loss of this kind, with the defaults.
    pub fn new(kind: LossKind) -> Self {
        Self { kind, prediction: None, labels: "labels".into(), ignored_label: -100 }
    }

    /// `cross-entropy`, `next-token` or `mse`, with the defaults.
    pub fn named(name: &str) -> Result<Self> {
        Ok(Self::new(match name {
            "cross-entropy" => LossKind::CrossEntropy,
            "next-token" => LossKind::NextToken,
            "mse" => LossKind::MeanSquaredError,
            _ => return Err(error!(Input, "unknown loss `{name}`; choose cross-entropy, next-token or mse")),
        }))
    }

    fn prediction_in(&self, function: &Function) -> Result<Value> {
        let results = || function.outputs().iter();
        let result = match &self.prediction {
            None => results().next().ok_or_else(|| error!(Invalid, "the function returns nothing"))?,
            Some(name) => results().find(|result| *result.name == **name).ok_or_else(|| {
                let hint = did_you_mean(name, results().map(|result| &*result.name));
                error!(Invalid, "the program has no result `{name}`{hint}")
            })?,
        };
        let (name, ty) = (Quoted(&result.name), function.ty(result.value).with_dist(None));
        ensure!(ty.element.is_float(), Invalid, "a prediction is made of floats, but %{name} is {ty}");
        let (least, dims) = match self.kind {
            LossKind::CrossEntropy => (1, "a dim of classes"),
            LossKind::NextToken => (2, "dims of positions and of classes"),
            LossKind::MeanSquaredError => (0, ""),
        };
        ensure!(ty.rank() >= least, Invalid, "this loss needs {dims}, but %{name} is {ty}");
        Ok(result.value)
    }

    /// The labels' argument, which must be like `ty` if the model has it already.
    fn labels_like(&self, b: &mut Builder, ty: Type) -> Result<Value> {
        let function = b.function();
        let mut params = function.params().iter().map(|param| param.value);
        let Some(labels) = params.find(|&param| *function.value(param).name == *self.labels) else {
            return b.argument(&self.labels, ty);
        };
        let given = b.ty(labels).with_dist(None);
        let is_of_kind = if ty.element.is_float() { given.element.is_float() } else { given.element.is_integer() };
        let fits = is_of_kind && given.rank() == ty.rank();
        ensure!(fits, Invalid, "the labels must be like {ty}, but %{} is {given}", Quoted(&self.labels));
        for (&size, &wanted) in given.shape.iter().zip(&ty.shape).filter(|(size, wanted)| size != wanted) {
            b.assume(Constraint::equal(size, wanted).asked_by(format!("the shape of %{}", Quoted(&self.labels))))?;
        }
        b.cast(labels, ty.element).and_then(|labels| b.reshape(labels, &ty.shape))
    }

    fn cross_entropy(&self, b: &mut Builder, logits: Value) -> Result<Value> {
        let shape = b.shape(logits);
        let (&classes, shape) = shape.split_last().expect("the prediction has a dim");
        let mut labels = self.labels_like(b, Type::new(ElementType::I64, shape.iter().copied()))?;
        if self.kind == LossKind::NextToken {
            // The labels move, since the logits are far larger.
            labels = b.pad_axis(labels, shape.len() - 1, -Dim::ONE, Dim::ONE, self.ignored_label)?;
        }
        let counts = b.not_equal(labels, self.ignored_label)?;
        let labels = b.select(counts, labels, 0)?;
        // `cross_entropy` would count a negative label from the end. This puts it out of range.
        let (is_negative, classes) = (b.less(labels, 0)?, b.literal(classes, ElementType::I64)?);
        let labels = b.select(is_negative, classes, labels)?;

        let logits = b.widened(logits)?;
        let losses = b.emit_one(&tensor::CROSS_ENTROPY, &[logits, labels], attrs![])?;
        let (losses, all) = (b.select(counts, losses, 0)?, Vec::from_iter(0..shape.len()));
        let total = b.sum(losses, &all, false)?;
        let count = b.cast(counts, b.element(total)).and_then(|ones| b.sum(ones, &all, false))?;
        b.maximum(count, 1).and_then(|count| b.div(total, count))
    }

    fn mean_squared_error(&self, b: &mut Builder, prediction: Value) -> Result<Value> {
        let prediction = b.widened(prediction)?;
        let labels = self.labels_like(b, b.ty(prediction).with_dist(None))?;
        let miss = b.sub(prediction, labels)?;
        let squares = b.mul(miss, miss)?;
        b.mean(squares, &Vec::from_iter(0..b.rank(squares)), false)
    }

    /// An error that names the first example with a label that is no class of the model.
    pub(crate) fn check_labels(&self, model: &Program, labels: &Tensor) -> Result<()> {
        if self.kind == LossKind::MeanSquaredError || !labels.element().is_integer() {
            return Ok(());
        }
        let classes = model.function.ty(self.prediction_in(&model.function)?).shape.last().copied();
        let classes = classes.and_then(Dim::as_constant).unwrap_or(i64::MAX);
        let values = labels.to_i64();
        let is_stray = |label: &i64| *label != self.ignored_label && !(0..classes).contains(label);
        let Some(at) = values.iter().position(is_stray) else { return Ok(()) };
        let index = unravel(at, labels.shape());
        let (name, index, label, ignored) = (&self.labels, List(&index), values[at], self.ignored_label);
        Err(error!(Input, "{name}{index} is {label}, which is neither a class of the model nor the ignored {ignored}"))
    }
}

impl Program {
    /// The program with a new first result, `loss`. Attach it before a plan that names the labels.
    pub fn with_loss(&self, loss: &Loss) -> Result<Self> {
        ensure!(!self.function.is_partitioned(), Invalid, "a loss must be attached before `partition`");
        let is_free = self.results().all(|(name, _)| name != LOSS);
        ensure!(is_free, Invalid, "the program has a result `{LOSS}` already");
        let prediction = loss.prediction_in(&self.function)?;
        let mut b = Builder::resume(Function::clone(&self.function));
        b.set_origin(Origin { operation: "", value: LOSS.into(), offset: None });
        let value = match loss.kind {
            LossKind::CrossEntropy | LossKind::NextToken => loss.cross_entropy(&mut b, prediction)?,
            LossKind::MeanSquaredError => loss.mean_squared_error(&mut b, prediction)?,
        };
        b.set_name(value, LOSS);
        b.output(LOSS, value)?;
        let mut function = b.finish();
        function.outputs_mut().rotate_right(1);
        Ok(self.changed_to(function.retyped()?))
    }
}
