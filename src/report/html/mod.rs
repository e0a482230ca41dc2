//! The report as one page. The program travels as JSON, which the page's script only ever shows as text.

mod blocks;
mod schedule;
mod step;

use std::time::Duration;

use indexmap::IndexSet;
use irc_dialects::Result;
use irc_dialects::dist;
use irc_dialects::fusion::GROUP;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Type};
use irc_passes::sharding::cost::time_in_words;
use irc_passes::{Pass, Topic};
use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};
use similar::{ChangeTag, TextDiff};

use super::amount::{Amount, totals};
use super::exchange::exchanges;
use super::trace::Trace;
use super::{group, remedy, summary, waste};
use crate::{Options, Program};

/// Longer lines of IR, such as a weight's elements, are cut.
const LONGEST_LINE: usize = 400;

const STYLE: &str = concat!(include_str!("page.css"), include_str!("step.css"));
const SCRIPT: &str =
    concat!(include_str!("page.js"), include_str!("step.js"), include_str!("schedule.js"), include_str!("start.js"));

pub fn page(program: &Program, options: &Options) -> Result<String> {
    let trace = Trace::of(program, options)?;
    let fused = trace.after(Pass::Fusion);
    let (values, pictures) = values(&trace);
    let exchanges = exchanges(&trace, |_| true)?;
    let collectives = exchanges.iter().zip(remedy::tried(&trace, &exchanges)?).map(|(exchange, remedies)| {
        let first = &exchange.collectives[0];
        let weight = match trace.timeline {
            Some(_) => exchange.seconds.unwrap_or(0.0),
            None => trace.typical.size(exchange.bytes) as f64,
        };
        json!({
            "kind": first.kind,
            "axes": first.axes,
            "values": exchange.collectives.iter().map(|each| &each.value).collect::<Vec<_>>(),
            "moved": exchange.moved(),
            "count": exchange.count().to_string(),
            "each": Amount::bytes(first.bytes, &trace.typical),
            "amount": Amount::bytes(exchange.bytes, &trace.typical),
            "time": exchange.seconds.map(time_in_words),
            "weight": weight,
            "causes": exchange.sentences(&trace),
            "remedies": remedies,
        })
    });
    let mut unfused: Vec<_> =
        trace.unfused().map(|reason| (reason.from.as_deref(), &*reason.value, &reason.text)).collect();
    unfused.sort_unstable();
    let data = json!({
        "name": program.function.name,
        "meshes": program.function.meshes().iter().map(ToString::to_string).collect::<Vec<_>>(),
        "totals": totals(&trace),
        "summary": summary::tables(&trace),
        "waste": waste::lines(&trace),
        "slots": step::slots(&trace),
        "schedule": schedule::of(&trace)?,
        "limit": trace.settings.memory_limit(&trace.input.function),
        "warnings": fused.warnings(),
        "collectives": collectives.collect::<Vec<_>>(),
        "nodes": nodes(&fused.function),
        "values": values,
        "pictures": pictures,
        "unfused": unfused,
        "stages": stages(&trace),
    });
    // With no `<` in it, the data cannot end its script element.
    let data = data.to_string().replace('<', "\\u003c");
    Ok(include_str!("page.html").replace("/*STYLE*/", STYLE).replace("/*SCRIPT*/", SCRIPT).replace("/*DATA*/", &data))
}

/// The arguments, the top-level operations and the results, each with the nodes that it reads.
fn nodes(function: &Function) -> Vec<Json> {
    let name = |value: &crate::Value| &*function.value(*value).name;
    let (mut nodes, mut made_by) = (Vec::new(), FxHashMap::default());
    for param in function.arguments() {
        made_by.insert(param.value, nodes.len());
        nodes.push(json!({"class": "argument", "title": "argument", "makes": [name(&param.value)]}));
    }
    let weights: rustc_hash::FxHashSet<_> =
        function.params().iter().filter(|param| param.weight.is_some()).map(|param| param.value).collect();
    for op in &function.ops {
        let mut uses = IndexSet::new();
        op.for_each_use(|value| uses.extend([value]));
        let (class, title) = heading(op);
        let mut node = json!({
            "class": class,
            "title": title,
            "makes": op.results.iter().map(name).collect::<Vec<_>>(),
            "reads": uses.iter().filter_map(|value| made_by.get(value)).collect::<IndexSet<_>>(),
            "weights": uses.iter().filter(|value| weights.contains(value)).map(name).collect::<Vec<_>>(),
        });
        if *op.def == GROUP {
            let inside: IndexSet<_> =
                op.regions()[0].ops.iter().map(|inner| (inner.origin().operation, &*inner.origin().value)).collect();
            (node["inside"], node["steps"]) = (json!(inside), json!(group::tracker(op)));
        }
        made_by.extend(op.results.iter().map(|&result| (result, nodes.len())));
        nodes.push(node);
    }
    nodes.extend(function.outputs().iter().map(|output| {
        let reads: Vec<_> = made_by.get(&output.value).into_iter().collect();
        json!({"class": "result", "title": format!("return {}", output.name), "makes": [], "reads": reads})
    }));
    nodes
}

fn heading(op: &Op) -> (&'static str, String) {
    match dist::Collective::of(op.def) {
        Some(collective) => ("collective", collective.name().to_owned()),
        None if *op.def == GROUP => ("kernel", format!("{} kernel", group::kind(op))),
        None => ("other", op.def.name.to_owned()),
    }
}

/// What is known of each named value, and one picture for each distinct type that has a layout.
fn values(trace: &Trace) -> (Vec<Json>, Vec<String>) {
    let (mut values, mut seen, mut types) = (Vec::new(), IndexSet::new(), IndexSet::new());
    for pass in [Pass::Completion, Pass::Fusion] {
        let function = &*trace.after(pass).function;
        let mut defined: Vec<_> =
            function.params().iter().map(|param| (param.value, function.global_type(param).clone())).collect();
        function.walk(|op| defined.extend(op.results.iter().copied().zip(result_types(function, op))));
        for (value, ty) in defined {
            let name = &*function.value(value).name;
            if seen.insert(name) {
                let reason = trace.reasons(Topic::Layout, name).last();
                values.push(json!({
                    "name": name,
                    "type": ty.to_string(),
                    "local": ty.dist().is_none() && !function.meshes().is_empty(),
                    "picture": ty.dist().clone().map(|layout| types.insert_full((ty.clone(), layout)).0),
                    "why": reason.map(|reason| &reason.text),
                    "from": reason.and_then(|reason| reason.from.as_deref()),
                }));
            }
        }
    }
    let facts = trace.after(Pass::Completion).function.facts();
    (values, types.into_iter().map(|(ty, layout)| blocks::picture(&ty, &layout, facts)).collect())
}

/// A collective knows the global types of its results, which say more than one rank's.
fn result_types(function: &Function, op: &Op) -> Vec<Type> {
    match dist::Collective::of(op.def).and_then(|_| dist::Transfer::read(&op.attrs).ok()) {
        Some(transfers) => transfers.into_iter().map(|transfer| transfer.to).collect(),
        None => op.results.iter().map(|&result| function.ty(result).clone()).collect(),
    }
}

/// Each stage's text as a diff against the one before: every line starts with `+`, `-` or a space.
fn stages(trace: &Trace) -> Vec<Json> {
    let text = |program: &Program| -> String {
        let cut = |line: &str| match line.char_indices().nth(LONGEST_LINE) {
            Some((end, _)) => format!("{} …\n", &line[..end]),
            None => format!("{line}\n"),
        };
        program.to_string().lines().map(cut).collect()
    };
    let mut before = text(&trace.input);
    let mut stages =
        vec![json!({"name": "input", "lines": before.lines().map(|line| format!(" {line}")).collect::<Vec<_>>()})];
    for (pass, program) in &trace.stages {
        let after = text(program);
        let diff = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&before, &after);
        let lines = diff.iter_all_changes().map(|change| {
            let mark = match change.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            format!("{mark}{}", change.value().trim_end())
        });
        stages.push(json!({"name": pass.name(), "lines": lines.collect::<Vec<_>>()}));
        before = after;
    }
    stages
}
