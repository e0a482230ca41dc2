//! Says which results of a program are the next values of its arguments.

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Output, OutputRole};
use irc_dialects::{Result, did_you_mean, ensure, error};

use super::Program;

impl Program {
    /// For each pair of an argument `NAME` and a result, calls that result `next_NAME`. A [`Trainer`](crate::Trainer)
    /// then carries it from step to step, as a model's `present` keys become its `past` ones.
    pub fn with_state(&self, pairs: &[(&str, &str)]) -> Result<Self> {
        ensure!(!self.function.is_partitioned(), Invalid, "state must be declared before `partition`");
        let (arguments, results) = (|| self.arguments().map(|(name, _)| name), || self.results().map(|(name, _)| name));
        let mut function = Function::clone(&self.function);
        for (number, &(argument, result)) in pairs.iter().enumerate() {
            let hint = || did_you_mean(argument, arguments());
            let is_known = arguments().any(|name| name == argument);
            ensure!(is_known, Invalid, "the program has no argument `{argument}`{}", hint());
            let unknown = || error!(Invalid, "the program has no result `{result}`{}", did_you_mean(result, results()));
            let position = results().position(|name| name == result).ok_or_else(unknown)?;
            let is_first_use = pairs[..number].iter().all(|&(_, earlier)| earlier != result);
            ensure!(is_first_use, Invalid, "the result `{result}` can replace only one argument");

            let (name, outputs) = (OutputRole::Replaces(argument.into()).result_name(), function.outputs_mut());
            let is_free = name == result || outputs.iter().all(|output| *output.name != name);
            ensure!(is_free, Invalid, "the program has a result `{name}` already");
            let Output { value, global, .. } = outputs[position].clone();
            outputs[position] = Output { global, ..Output::new(&name, value) };
        }
        Ok(self.changed_to(function))
    }
}
