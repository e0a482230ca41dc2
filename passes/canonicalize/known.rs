//! What is known of the values of the function being built.

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, OpDef, Scalar, Value};
use irc_dialects::tensor;

use super::Draft;

/// The operation behind each value that has no pin.
#[derive(Default)]
pub(super) struct Known(Vec<Option<Draft>>);

impl Known {
    pub fn record(&mut self, value: Value, draft: Draft) {
        self.0.resize(self.0.len().max(value.index() + 1), None);
        self.0[value.index()] = Some(draft);
    }

    pub fn producer(&self, value: Value) -> Option<&Draft> {
        self.0.get(value.index())?.as_ref()
    }

    pub fn made_by(&self, value: Value, def: &OpDef) -> Option<&Draft> {
        self.producer(value).filter(|draft| draft.def == def)
    }

    /// The one number that all of the value's elements are.
    pub fn uniform(&self, function: &Function, value: Value) -> Option<Scalar> {
        let filled = || self.made_by(value, &tensor::FULL)?.attrs.scalar("value", Some(0.into())).ok();
        function.value(value).literal.or_else(filled)
    }

    pub fn uniform_number(&self, function: &Function, value: Value) -> Option<f64> {
        self.uniform(function, value)?.as_f64()
    }
}
