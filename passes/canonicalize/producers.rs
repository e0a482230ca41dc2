//! Which operation made each value of the function being built.

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Scalar, Value};
use irc_dialects::tensor;

use super::Draft;

/// The operation behind each value that has no pin.
#[derive(Default)]
pub(super) struct Producers(Vec<Option<Draft>>);

impl Producers {
    pub fn record(&mut self, value: Value, draft: Draft) {
        self.0.resize(self.0.len().max(value.index() + 1), None);
        self.0[value.index()] = Some(draft);
    }

    pub fn of(&self, value: Value) -> Option<&Draft> {
        self.0.get(value.index())?.as_ref()
    }

    /// The one number that all of the value's elements are.
    pub fn uniform(&self, function: &Function, value: Value) -> Option<Scalar> {
        function.value(value).literal.or_else(|| {
            let full = self.of(value).filter(|draft| draft.def == &tensor::FULL)?;
            full.attrs.scalar("value", Some(0.into())).ok()
        })
    }

    pub fn uniform_number(&self, function: &Function, value: Value) -> Option<f64> {
        self.uniform(function, value)?.as_f64()
    }
}
