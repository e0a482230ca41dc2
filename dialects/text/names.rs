//! Gives each value a name of its own.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Function, Value};

/// The printed name of each value, by its index. Values that share a name are numbered among themselves
/// (`y.1`, `y.2`), so that an edit in one place renames nothing elsewhere.
pub fn value_names(function: &Function) -> Vec<Arc<str>> {
    let mut values: Vec<(Value, &str)> = function.params.iter().map(|param| (param.value, "param")).collect();
    function.walk(|op| {
        let params = op.regions.iter().flat_map(|region| &region.params);
        values.extend(op.results.iter().chain(params).map(|&value| (value, op.def.name)));
    });
    let mut names: Vec<Arc<str>> = function.values.iter().map(|data| data.name.clone()).collect();
    let mut taken = FxHashSet::with_capacity_and_hasher(values.len(), Default::default());
    values.retain(|(value, _)| function.value(*value).derived || !taken.insert(names[value.index()].clone()));
    let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
    for (value, operation) in values {
        let stem = Some(&*function.value(value).name).filter(|name| !name.is_empty()).unwrap_or(operation);
        let count = counts.entry(stem).or_default();
        names[value.index()] = loop {
            *count += 1;
            let name: Arc<str> = format!("{stem}.{count}").into();
            if taken.insert(name.clone()) {
                break name;
            }
        };
    }
    names
}
