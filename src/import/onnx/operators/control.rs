//! Branches and loops over subgraphs.

use irc_dialects::ir::ElementType::{Bool, I64};
use irc_dialects::ir::{Value, Values};
use irc_dialects::shape::{Constraint, Dim};
use irc_dialects::{Result, ensure};

use super::{ANY, Emitter, Node, Operator, many};
use crate::import::lowering::position;

const SCAN: &str = "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions";

pub const OPERATORS: &[Operator] = &[
    many("If", 1, "then_branch else_branch", branch),
    many("Loop", ANY, "body", repeat),
    many("Scan", ANY, SCAN, scan),
];

fn branch(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let (then, otherwise) = (n.graph("then_branch")?, n.graph("else_branch")?);
    let condition = b.reshape(n.input(0)?, &[])?;
    if let Some(known) = b.tensor(condition) {
        return n.scope.inline(b, if known.to_f64()[0] != 0.0 { then } else { otherwise }, &[]);
    }
    let sources = b.sources(condition);
    let mut both = || {
        let then = b.branch(|b| n.scope.inline(b, then, &[]))?;
        let otherwise = b.branch(|b| n.scope.inline(b, otherwise, &[]))?;
        b.if_else(condition, then, otherwise)
    };
    // Branches that do not fit together, such as those of different ranks, may still be chosen between.
    both().inspect_err(|_| _ = n.scope.model.inputs.specialise(sources))
}

fn repeat(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let (body, initial, yes) = (n.graph("body")?, n.rest(2)?, b.scalar(1, Bool)?);
    let mut single = |input: usize| n.optional(input).map(|value| b.reshape(value, &[])).transpose();
    let (limit, condition) = (single(0)?, single(1)?);
    ensure!(limit.is_some() || condition.is_some(), Invalid, "it has neither a count nor a condition, and never ends");
    ensure!(body.outputs.len() > initial.len(), Invalid, "the body must give a condition and {} values", initial.len());
    let mut never_breaks = condition.is_none_or(|condition| is_true(b, condition));
    let (last, stacked) = b.iterate(limit, condition.unwrap_or(yes), &initial, |b, step, values| {
        // As a size, the step's number can bound slices.
        let step = b.extent(step).and_then(|number| b.scalar(number, I64))?;
        let outputs = n.scope.inline(b, body, &[&[step, yes], values].concat())?;
        let goes_on = if condition.is_some() { b.reshape(outputs[0], &[])? } else { yes };
        never_breaks &= is_true(b, goes_on);
        Ok((goes_on, outputs[1..=values.len()].into(), outputs[values.len() + 1..].into()))
    })?;
    let count = limit.filter(|_| never_breaks).and_then(|limit| b.dims(limit)).map(|count| count[0].max(0));
    let sized = |stack: Value| count.map_or(Ok(stack), |count| b.regroup(stack, 0..1, &[count]));
    last.into_iter().map(Ok).chain(stacked.into_iter().map(sized)).collect()
}

fn is_true(b: &mut Emitter, condition: Value) -> bool {
    b.dims(condition).is_some_and(|flags| flags == [Dim::ONE])
}

fn scan(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    ensure!(n.opset >= 9, Unsupported, "the batched form of opset 8 is not supported");
    let (body, inputs, count) = (n.graph("body")?, n.rest(0)?, n.count("num_scan_inputs")? as usize);
    ensure!(count <= inputs.len(), Invalid, "it cannot scan {count} of {} inputs", inputs.len());
    let (initial, scanned) = inputs.split_at(inputs.len() - count);
    ensure!(body.outputs.len() >= initial.len(), Invalid, "the body must give {} values", initial.len());
    let entry = |name: &str, at: usize| n.ints(name).and_then(|list| list.get(at)).copied().unwrap_or(0);
    let mut sequences = Vec::new();
    for (at, &x) in scanned.iter().enumerate() {
        let axis = position(entry("scan_input_axes", at), b.rank(x))?;
        sequences.push((if entry("scan_input_directions", at) != 0 { b.flip(x, axis)? } else { x }, axis));
    }
    let length = b.size(sequences[0].0, sequences[0].1);
    sequences.iter().try_for_each(|&(x, axis)| b.require(Constraint::equal(b.size(x, axis), length)))?;
    let (mut results, stacked) = b.scan(length, initial, |b, step, states| {
        let elements = sequences.iter().map(|&(x, axis)| b.gather(x, step, axis)).collect::<Result<Vec<_>>>()?;
        let outputs = n.scope.inline(b, body, &[states, &elements].concat())?;
        Ok((outputs[..states.len()].into(), outputs[states.len()..].into()))
    })?;
    for (at, stack) in stacked.into_iter().enumerate() {
        let stack = if entry("scan_output_directions", at) != 0 { b.flip(stack, 0)? } else { stack };
        results.push(b.move_axis(stack, 0, position(entry("scan_output_axes", at), b.rank(stack))?)?);
    }
    Ok(results)
}
