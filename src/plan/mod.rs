//! Plan files, which annotate a program without editing it.

mod read;
mod write;

use irc_dialects::ir::{Function, Value};
pub use read::apply;
pub use write::write;

/// The values that have a name of their own, in the order of the program.
fn named_values(function: &Function) -> Vec<(&str, Value)> {
    let mut values: Vec<Value> = function.params.iter().map(|param| param.value).collect();
    function.walk(|op| values.extend(op.regions.iter().flat_map(|region| &region.params).chain(&op.results)));
    let named = values.into_iter().filter(|&value| !function.value(value).derived);
    named.map(|value| (&*function.value(value).name, value)).collect()
}
