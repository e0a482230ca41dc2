//! Constant folding, by running the operation in the reference interpreter.

use irc_dialects::dist::Alone;
use irc_dialects::internal::*;
use irc_dialects::interp::{self, Tensor};
use irc_dialects::ir::{Builder, Function, Scalar, Type, Value, Values};
use irc_dialects::shape::{Bindings, Dim};
use irc_dialects::{attrs, tensor};

use super::Draft;
use super::identities::is_elementwise_primitive;
use super::producers::Producers;

/// The most elements of an operand or a result. Larger constants are cheaper to compute than to list.
const MOST_ELEMENTS: i64 = 256;
/// The most steps of any loop nest that folding runs.
const MOST_STEPS: i64 = 1 << 16;

/// A `full` or a `constant` that equals the operation.
pub(super) fn fold(function: &Function, producers: &Producers, draft: &Draft, ty: &Type) -> Option<Draft> {
    let is_source = |&operand: &Value| {
        function.value(operand).literal.is_some() || producers.of(operand).is_some_and(|it| it.operands.is_empty())
    };
    let computes = draft.def.is_primitive() || draft.def.is_composite();
    if !computes || draft.operands.is_empty() || !draft.operands.iter().all(is_source) {
        return None;
    }
    let is_uniform = |&operand: &Value| producers.uniform(function, operand).is_some();
    // One element stands for all, whatever the shape.
    let one_will_do = is_elementwise_primitive(draft.def) && draft.operands.iter().all(is_uniform);
    let is_small = |ty: &Type| ty.count().as_constant().is_some_and(|count| count <= MOST_ELEMENTS);
    let all_are_small = || is_small(ty) && draft.operands.iter().all(|&operand| is_small(function.ty(operand)));
    if !one_will_do && !all_are_small() {
        return None;
    }
    let mut builder = Builder::new("fold");
    builder.expand_composites(true);
    let operand = |&operand: &Value| match (producers.uniform(function, operand), producers.of(operand)) {
        (_, Some(source)) if !one_will_do => builder.emit_one(source.def, &[], source.attrs.clone()).ok(),
        (number, _) => builder.literal(number?, function.ty(operand).element).ok(),
    };
    let operands: Values = draft.operands.iter().map(operand).collect::<Option<_>>()?;
    let result = builder.emit_one(draft.def, &operands, draft.attrs.clone()).ok()?;
    builder.output("result", result).ok()?;
    listed(&run(&builder.finish())?, ty)
}

/// None if it needs a symbol, takes too long or fails; a failure is left for the run to report.
fn run(function: &Function) -> Option<Tensor> {
    for op in &function.ops {
        if let Some(description) = function.describe(op).ok()? {
            let steps: Dim = description.sizes().into_iter().map(|size| size.max(1)).product();
            steps.as_constant().filter(|steps| *steps <= MOST_STEPS)?;
        }
    }
    interp::run(function, &[], &Bindings::default(), &Alone).ok()?.pop()
}

/// None if an element is too large to write as a number.
fn listed(tensor: &Tensor, ty: &Type) -> Option<Draft> {
    let values: Vec<Scalar> = match ty.element.is_float() {
        true => tensor.to_f64().into_iter().map(Scalar::from).collect(),
        false => {
            tensor.to_i128().into_iter().map(|x| i64::try_from(x).ok().map(Scalar::from)).collect::<Option<_>>()?
        }
    };
    let first = values.first().copied().unwrap_or(0.into());
    if values.iter().all(|&value| value == first) {
        return Some(filled(first, ty));
    }
    let attrs = attrs![shape = &ty.shape[..], values = values, dtype = ty.element];
    Some(Draft { def: &tensor::CONSTANT, operands: Values::new(), attrs })
}

pub(super) fn filled(value: Scalar, ty: &Type) -> Draft {
    let attrs = attrs![shape = &ty.shape[..], value = value, dtype = ty.element];
    Draft { def: &tensor::FULL, operands: Values::new(), attrs }
}
