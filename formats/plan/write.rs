//! Writes a completed program's layouts as a plan.

use std::fmt::Write;

use irc_dialects::dist::{Axis, DimLayout, Layout, Mesh};
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Value};
use irc_dialects::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};

use super::named_values;
use crate::toml_text::{quoted, quoted_list};

pub fn write(function: &Function) -> Result<String> {
    ensure!(!function.meshes().is_empty(), Invalid, "the program has no mesh, and so no plan; give one with --plan");
    ensure!(!function.is_partitioned(), Invalid, "a plan is written after `completion` and before `partition`");
    let mut text = assumptions(function);
    for (key, names) in [("recompute", &function.unkept().recompute), ("regather", &function.unkept().regather)] {
        text += &top_level_list(key, names);
    }
    text += &(meshes(function) + "[shard]\n");
    for (name, _, layout) in pinnable(function) {
        text += &format!("{} = {}\n", quoted(name), entry(layout, function.meshes()[0]));
    }
    Ok(text)
}

pub(super) fn assumptions(function: &Function) -> String {
    let assumed = function.facts().constraints().filter(|fact| fact.origin.is_none());
    top_level_list("assume", assumed.map(|fact| fact.to_string()))
}

/// A plan that irc wrote for one program, with the assumptions of another.
pub fn reassumed(plan: &str, written_for: &Function, other: &Function) -> String {
    assumptions(other) + plan.strip_prefix(&assumptions(written_for)).expect("a plan begins with its assumptions")
}

/// A key that stands before the tables, with the blank line after it, or nothing if its list is empty.
pub(super) fn top_level_list(key: &str, texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut texts = texts.into_iter().peekable();
    if texts.peek().is_none() { String::new() } else { format!("{key} = {}\n\n", quoted_list(texts)) }
}

/// The tables of the meshes and of the pipeline.
pub(super) fn meshes(function: &Function) -> String {
    let mut text = String::new();
    for (at, mesh) in function.meshes().iter().enumerate() {
        text += &if at == 0 { "[mesh]\n".into() } else { format!("[meshes.{}]\n", mesh.name()) };
        mesh.axes().iter().for_each(|(axis, size)| _ = writeln!(text, "{axis} = {size}"));
        mesh.chosen_ranks().iter().for_each(|ranks| _ = writeln!(text, "ranks = {ranks:?}"));
        text.push('\n');
    }
    text + &super::pipeline::table(function)
}

/// The values of a completed program whose layouts a plan can state.
pub(super) fn pinnable(function: &Function) -> Vec<(&str, Value, &Layout)> {
    let (named, mut counts) = (named_values(function), FxHashMap::<&str, usize>::default());
    named.iter().for_each(|(name, _)| *counts.entry(name).or_default() += 1);
    // A pin would return such a value as it is computed. A gradient does not exist yet when a plan is applied.
    let moved = function.outputs().iter().filter(|output| output.global.as_ref() != Some(function.ty(output.value)));
    let gradients = function.returned_gradients().into_iter().map(|(_, position)| &function.outputs()[position]);
    let left_out: FxHashSet<Value> = moved.chain(gradients).map(|output| output.value).collect();
    let kept = named.into_iter().filter(|(name, value)| counts[name] == 1 && !left_out.contains(value));
    kept.filter_map(|(name, value)| Some((name, value, function.ty(value).dist().as_deref()?))).collect()
}

fn axis_names(mesh: Mesh, axes: impl IntoIterator<Item = Axis>, show: fn(&str) -> String) -> String {
    axes.into_iter().map(|axis| show(mesh.axes()[axis].0.as_str())).collect::<Vec<_>>().join(", ")
}

pub fn entry(layout: &Layout, first: Mesh) -> String {
    let mesh = layout.mesh;
    let dims = format!("[{}]", layout.dims.iter().map(|dim| cut(dim, mesh)).collect::<Vec<_>>().join(", "));
    let partial = layout.partial.chunk_by(|(one, _), (next, _)| one == next).map(|run| {
        let (reducer, _) = run[0];
        format!("{} = [{}]", reducer.name(), axis_names(mesh, run.iter().map(|&(_, axis)| axis), quoted))
    });
    let mut extras = String::new();
    if !layout.partial.is_empty() {
        extras += &format!(", partial = {{ {} }}", partial.collect::<Vec<_>>().join(", "));
    }
    if mesh != first {
        extras += &format!(", mesh = {}", quoted(mesh.name().as_str()));
    }
    if extras.is_empty() { dims } else { format!("{{ dims = {dims}{extras} }}") }
}

fn cut(dim: &DimLayout, mesh: Mesh) -> String {
    match dim.parts() {
        [] => quoted("_"),
        [only] if only.axes.len() == 1 => axis_names(mesh, only.axes.clone(), quoted),
        [only] => format!("[{}]", axis_names(mesh, only.axes.clone(), quoted)),
        parts => {
            let factors = parts.iter().enumerate().map(|(at, part)| {
                let size = if at + 1 == parts.len() { "*".into() } else { part.size.enclosed().to_string() };
                match (part.axes.len(), axis_names(mesh, part.axes.clone(), str::to_owned)) {
                    (0, _) => size,
                    (1, axis) => format!("{size}@{axis}"),
                    (_, axes) => format!("{size}@({axes})"),
                }
            });
            quoted(&format!("{{{}}}", factors.collect::<Vec<_>>().join(", ")))
        }
    }
}
