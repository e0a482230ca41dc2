//! A program as other compilers take it in.

use irc_dialects::Result;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Param, ValueData};
use irc_formats::export::{linalg, stablehlo};
use irc_passes::Pass;
use irc_passes::sharding::partition::with_explicit_layouts;
use rustc_hash::FxHashMap;

use super::Program;
use crate::Options;

impl Program {
    /// The plan is the one that `partition` would carry out.
    pub(crate) fn stablehlo(&self, options: &Options) -> Result<stablehlo::Module> {
        let completed = if self.progress.includes(Pass::Completion) {
            self.clone()
        } else {
            self.run_passes(&[Pass::Canonicalize, Pass::Completion], options)?
        };
        let written = stablehlo::check(&completed.function)
            .and_then(|()| with_explicit_layouts(&completed.function))
            .and_then(|explicit| stablehlo::write(&with_parameters_of(&self.function, explicit)));
        written.map_err(|error| self.source.locate(error))
    }

    pub(crate) fn linalg(&self, options: &Options) -> Result<String> {
        let missing = if self.progress.includes(Pass::Shapes) { &[][..] } else { &[Pass::Shapes] };
        let function = self.run_passes(missing, options)?.function;
        function.without_composites().and_then(|flat| linalg::write(&flat)).map_err(|error| self.source.locate(error))
    }
}

/// Puts back the unused weights that a pass has dropped, so that callers can pass what the program lists.
fn with_parameters_of(original: &Function, mut function: Function) -> Function {
    let params = std::mem::take(function.params_mut());
    let mut kept: FxHashMap<_, _> =
        params.into_iter().map(|param| (function.value(param.value).name.clone(), param)).collect();
    for param in original.params() {
        let data = original.value(param.value);
        let param = kept.remove(&data.name).unwrap_or_else(|| {
            let value = function.add_value(ValueData { ty: data.ty.with_dist(None).into(), ..data.clone() });
            Param { value, ..param.clone() }
        });
        function.params_mut().push(param);
    }
    function
}
