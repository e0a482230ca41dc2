//! `irc explain`: the passes' reasons, put into a story.

use std::fmt::Write;

use irc_dialects::fusion::GROUP;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op};
use irc_dialects::text::{display_op, value_names};
use irc_dialects::{Quoted, Result};
use irc_passes::{Pass, Topic};
use rustc_hash::{FxHashMap, FxHashSet};

use super::amount::totals;
use super::exchange::exchanges;
use super::summary::{self, Row, Table};
use super::trace::Trace;
use super::{dim_origins, group, remedy, waste};
use crate::{Options, Program};

/// A longer chain of layouts is shown by its two ends.
const CHAIN_ENDS: usize = 8;

impl Program {
    /// Where a rank's time and memory go, and then the collectives, dearest first, with their causes and the changes of
    /// pins that were found to save. Call it before any pass but `grad`: it runs the pipeline itself, to hear the passes'
    /// reasons.
    pub fn explain(&self, options: &Options) -> Result<String> {
        let (trace, mut text) = (Trace::of(self, options)?, String::new());
        section(
            &mut text,
            "For each rank",
            totals(&trace).into_iter().map(|(what, figure)| format!("{what:<14} {figure}")),
        );
        summary::tables(&trace).iter().for_each(|table| section(&mut text, &table.title, table_lines(table)));
        section(&mut text, "Work that ranks repeat or sit out", waste::lines(&trace));
        let (exchanges, mut lines) = (exchanges(&trace, |_| true)?, Vec::new());
        for (place, (exchange, remedies)) in exchanges.iter().zip(remedy::tried(&trace, &exchanges)?).enumerate() {
            lines.push(format!("{:2}. {}", place + 1, exchange.title(&trace)));
            lines.extend(exchange.sentences(&trace).iter().map(|cause| format!("      cause:  {cause}")));
            lines.extend(remedies.iter().map(|remedy| format!("      remedy: {remedy}")));
        }
        match lines.is_empty() {
            true => text += "No data move between ranks.\n\n",
            false => section(&mut text, "Collectives, dearest first", lines),
        }
        section(&mut text, "Warnings", trace.after(Pass::Fusion).warnings().iter().cloned());
        text.pop();
        Ok(text)
    }

    /// Why a value has its layout, its dims and its kernel. See [`Self::explain`].
    pub fn explain_value(&self, name: &str, options: &Options) -> Result<String> {
        let trace = Trace::of(self, options)?;
        let stages = [Pass::Completion, Pass::Partition, Pass::Fusion].map(|pass| trace.after(pass));
        let Some((program, value)) = stages.into_iter().find_map(|program| Some((program, program.find(name).ok()?)))
        else {
            let value = trace.input.find(name)?;
            let definition = definition(&trace.input.function, value);
            return Ok(format!(
                "{definition}\n\n`canonicalize` removes it: it is unused, constant, or equal to another value.\n"
            ));
        };
        let name = &*program.function.value(value).name;
        let mut text = format!("{}\n\n", definition(&program.function, value));
        section(&mut text, "Layout", layout_chain(&trace, name));
        section(&mut text, "Dims", dim_origins::describe(&trace.after(Pass::Canonicalize).function, name)?);
        let exchanges =
            exchanges(&trace, |causes| causes.iter().any(|cause| [&*cause.value, &*cause.result].contains(&name)))?;
        section(
            &mut text,
            "Collectives",
            exchanges
                .iter()
                .map(|exchange| format!("{}: {}", exchange.title(&trace), exchange.sentences(&trace).join("; "))),
        );
        let kernels = kernels_of(&trace.after(Pass::Fusion).function, name);
        match kernels.is_empty() {
            true => section(&mut text, "Kernel", ["none: it is a parameter, a view or an exchange".to_owned()]),
            false => section(&mut text, "Kernel", kernels.iter().flat_map(|kernel| kernel_lines(kernel))),
        }
        section(&mut text, "Not fused", unfused_lines(&trace, &kernels));
        text.pop();
        Ok(text)
    }
}

fn section(text: &mut String, title: &str, lines: impl IntoIterator<Item = String>) {
    let body: String = lines.into_iter().map(|line| format!("  {line}\n")).collect();
    if !body.is_empty() {
        let _ = writeln!(text, "{title}\n{body}");
    }
}

fn table_lines(table: &Table) -> Vec<String> {
    let line = |Row { label, figure, share, note, .. }: &Row, indent: &str| {
        let note = if note.is_empty() { String::new() } else { format!(" ({note})") };
        format!("{figure:>10} {:3.0}%  {indent}{label}{note}", 100.0 * share)
    };
    let with_parts = |row: &Row| {
        [line(row, "")].into_iter().chain(row.parts.iter().map(|part| line(part, "    "))).collect::<Vec<_>>()
    };
    table.rows.iter().flat_map(with_parts).collect()
}

fn definition(function: &Function, value: crate::Value) -> String {
    let (names, mut producer) = (value_names(function), None);
    function.walk(|op| producer = producer.or(op.results.contains(&value).then_some(op)));
    match producer {
        Some(op) => display_op(function, &names, op).to_string(),
        None => format!("%{}: {}", Quoted(&names[value.index()]), function.ty(value)),
    }
}

/// From the annotation to the value, one step a line.
fn layout_chain(trace: &Trace, name: &str) -> Vec<String> {
    let function = &trace.after(Pass::Completion).function;
    let types: FxHashMap<&str, _> =
        function.values().iter().filter(|data| data.ty.dist().is_some()).map(|data| (&*data.name, &data.ty)).collect();
    let (mut chain, mut seen, mut next) = (Vec::new(), FxHashSet::default(), Some(name));
    while let Some(name) = next.filter(|name| seen.insert(*name))
        && let (Some(reason), Some(ty)) = (trace.reasons(Topic::Layout, name).last(), types.get(name))
    {
        chain.push(format!("%{}: {ty}\n      {}", Quoted(name), reason.text));
        next = reason.from.as_deref();
    }
    chain.reverse();
    if chain.len() > 2 * CHAIN_ENDS + 1 {
        let middle = CHAIN_ENDS..chain.len() - CHAIN_ENDS;
        chain.splice(middle.clone(), [format!("... {} more values ...", middle.len())]);
    }
    chain
}

/// The groups that compute a value or the insides of its composite. Recomputing may put it in several.
fn kernels_of<'a>(function: &'a Function, name: &str) -> Vec<&'a Op> {
    let is_named = |op: &Op| op.results.iter().any(|&result| &*function.value(result).name == name);
    let mut kernels = Vec::new();
    function.walk(|op| {
        if *op.def == GROUP
            && (is_named(op)
                || op.regions()[0].ops.iter().any(|inner| is_named(inner) || &*inner.origin().value == name))
        {
            kernels.push(op);
        }
    });
    kernels
}

/// The operations of the user's program that a group computes.
fn members(group: &Op) -> Vec<String> {
    let origins = group.regions()[0].ops.iter().map(|op| op.origin().to_string());
    origins.collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

fn kernel_lines(group: &Op) -> Vec<String> {
    let (kind, anchor) = (group::kind(group), group.attrs.text("anchor", Some("")));
    let head = format!("{kind}, in the loop nest of %{}", Quoted(&anchor.unwrap_or_default()));
    let steps = group::tracker(group).into_iter().map(|step| format!("    step: {step}"));
    [head, format!("    computes {}", members(group).join(", "))].into_iter().chain(steps).collect()
}

fn unfused_lines(trace: &Trace, kernels: &[&Op]) -> Vec<String> {
    let function = &trace.after(Pass::Fusion).function;
    let ops = kernels.iter().flat_map(|&group| group.regions()[0].ops.iter().chain([group]));
    let inside: FxHashSet<&str> = ops
        .flat_map(|op| op.results.iter().map(|&result| &*function.value(result).name).chain([&*op.origin().value]))
        .collect();
    let lines = trace.unfused().filter_map(|reason| {
        let other = reason.from.as_deref()?;
        let touches = inside.contains(&*reason.value) || inside.contains(other);
        touches.then(|| format!("%{} with %{}: {}", Quoted(other), Quoted(&reason.value), reason.text))
    });
    lines.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
