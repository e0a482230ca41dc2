//! The results of a function, and what they are to its parameters.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Builder, Function, Type, Value};
use crate::Result;

/// How text says that a result is the gradient by a parameter: `grad_NAME`.
const GRADIENT_PREFIX: &str = "grad_";
/// How text says that a result replaces an argument: `next_NAME`.
const NEXT_PREFIX: &str = "next_";

#[derive(Clone, Debug)]
pub struct Output {
    pub name: Arc<str>,
    pub value: Value,
    /// After `completion`, the global type and layout in which the value is returned.
    pub global: Option<Type>,
    pub role: Option<OutputRole>,
}

/// What a result is to a parameter. The parameter goes by name, since names outlive passes and it may be added later.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OutputRole {
    /// It takes the argument's place in the next step.
    Replaces(Arc<str>),
    GradientBy(Arc<str>),
}

impl OutputRole {
    fn spelled_by(result_name: &str) -> Option<Self> {
        let param = |prefix: &str| result_name.strip_prefix(prefix).map(Arc::from);
        param(NEXT_PREFIX).map(Self::Replaces).or_else(|| param(GRADIENT_PREFIX).map(Self::GradientBy))
    }

    /// The name of the result that has this role.
    pub fn result_name(&self) -> String {
        match self {
            Self::Replaces(param) => format!("{NEXT_PREFIX}{param}"),
            Self::GradientBy(param) => format!("{GRADIENT_PREFIX}{param}"),
        }
    }

    fn param_name(&self) -> &str {
        let (Self::Replaces(param) | Self::GradientBy(param)) = self;
        param
    }
}

impl Output {
    /// A result with the role, if any, that its name spells.
    pub fn new(name: &str, value: Value) -> Self {
        Self { name: name.into(), value, global: None, role: OutputRole::spelled_by(name) }
    }
}

impl Function {
    /// Each argument that a result replaces, with that result's position, in the order of the results.
    pub(crate) fn replaced_arguments(&self) -> Vec<(Value, usize)> {
        let arguments = self.arguments().map(|param| param.value);
        self.paired_with_results(arguments, |role| matches!(role, OutputRole::Replaces(_)))
    }

    /// Each parameter whose gradient is returned, with that result's position, in the order of the results.
    pub(crate) fn returned_gradients(&self) -> Vec<(Value, usize)> {
        let params = self.params.iter().map(|param| param.value);
        self.paired_with_results(params, |role| matches!(role, OutputRole::GradientBy(_)))
    }

    /// Each parameter that a result has any role for, with that result's position, in the order of the results.
    pub(crate) fn params_of_results(&self) -> Vec<(Value, usize)> {
        self.paired_with_results(self.params.iter().map(|param| param.value), |_| true)
    }

    fn paired_with_results(
        &self,
        params: impl Iterator<Item = Value>,
        counts: impl Fn(&OutputRole) -> bool,
    ) -> Vec<(Value, usize)> {
        let roles = self.outputs.iter().enumerate().filter_map(|(at, output)| Some((output.role.as_ref()?, at)));
        let roles: Vec<_> = roles.filter(|(role, _)| counts(role)).collect();
        if roles.is_empty() {
            return Vec::new();
        }
        let by_name: FxHashMap<&str, Value> = params.map(|param| (&*self.value(param).name, param)).collect();
        roles.into_iter().filter_map(|(role, at)| Some((*by_name.get(role.param_name())?, at))).collect()
    }
}

impl Builder {
    /// Returns a value in a role, under the name that spells it.
    pub(crate) fn output_as(&mut self, role: &OutputRole, value: Value) -> Result<()> {
        self.output(&role.result_name(), value)
    }
}
