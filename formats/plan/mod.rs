//! Plan files, which annotate a program without editing it.

mod globs;
mod pipeline;
mod read;
mod short;
mod write;

use std::sync::Arc;

use irc_dialects::dist::Layout;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Value};
pub use read::apply;
use rustc_hash::FxHashMap;
pub use short::ShortPlan;
pub use write::{entry, reassumed, write};

pub use crate::toml_text::quoted;

/// Layouts for an optimiser's state, by the names that it will have.
pub type StatePins = FxHashMap<String, Arc<Layout>>;

/// The names that an optimiser may give to its state, each with its parameter.
fn state_names(function: &Function) -> Vec<(String, Value)> {
    let floats = function.params().iter().map(|param| param.value).filter(|&it| function.ty(it).element.is_float());
    floats.flat_map(|param| ["m", "v"].map(|end| (format!("{}.{end}", function.value(param).name), param))).collect()
}

/// The values that have a name of their own, in the order of the program.
fn named_values(function: &Function) -> Vec<(&str, Value)> {
    let mut values: Vec<Value> = function.params().iter().map(|param| param.value).collect();
    function.walk(|op| values.extend(op.regions().iter().flat_map(|region| &region.params).chain(&op.results)));
    let named = values.into_iter().filter(|&value| !function.value(value).derived);
    named.map(|value| (&*function.value(value).name, value)).collect()
}
