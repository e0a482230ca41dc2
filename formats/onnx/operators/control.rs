//! The operators with subgraphs.

use irc_dialects::internal::*;
use irc_dialects::ir::Values;
use irc_dialects::shape::Constraint;
use irc_dialects::{Result, ensure};

use super::{ANY, Emitter, Node, Operator, many};
use crate::lowering::position;

const SCAN: &str = "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions";

pub const OPERATORS: &[Operator] = &[
    many("If", 1, "then_branch else_branch", branch),
    many("Loop", ANY, "body", super::repeat::lower).on_any_sequences(),
    many("Scan", ANY, SCAN, scan),
];

fn branch(b: &mut Emitter, n: &Node<'_>) -> Result<Values> {
    let (else_graph, then_graph) = (n.graph("else_branch")?, n.graph("then_branch")?);
    let taken = |holds: bool| if holds { then_graph } else { else_graph };
    let condition = b.reshape(n.input(0)?, &[])?;
    if let Some(flag) = b.dims(condition).and_then(|flags| flags[0].as_constant()) {
        return n.scope.inline(b, taken(flag != 0), &[]);
    }
    let specialised = n.scope.model.inputs.specialised();
    let mut try_branch = |graph| b.branch(|b| n.scope.inline_for_tensors(b, graph, &[]));
    let both = try_branch(then_graph).and_then(|then| Ok((then, try_branch(else_graph)?)));
    both.and_then(|(then, otherwise)| b.if_else(condition, then, otherwise)).or_else(|misfit| {
        if n.scope.model.inputs.specialised() != specialised {
            return Err(misfit);
        }
        // One branch may not suit these types, or the two may differ in rank, as they do around PyTorch's
        // `squeeze`. The program is then specialised on the condition.
        match n.decided(b, condition)? {
            Some(holds) => n.scope.inline(b, taken(holds), &[]),
            None => Err(misfit),
        }
    })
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
    let (first, first_axis) = sequences[0];
    let length = b.size(first, first_axis);
    sequences.iter().try_for_each(|&(x, axis)| b.require(Constraint::equal(b.size(x, axis), length)).map(drop))?;
    let (mut results, stacked) = b.scan(length, initial, |b, step, states| {
        let elements = sequences.iter().map(|&(x, axis)| b.gather(x, step, axis)).collect::<Result<Vec<_>>>()?;
        let outputs =
            n.scope.in_turn(step, |scope| scope.inline_for_tensors(b, body, &[states, &elements].concat()))?;
        Ok((outputs[..states.len()].into(), outputs[states.len()..].into()))
    })?;
    for (at, stack) in stacked.into_iter().enumerate() {
        let stack = if entry("scan_output_directions", at) != 0 { b.flip(stack, 0)? } else { stack };
        results.push(b.move_axis(stack, 0, position(entry("scan_output_axes", at), b.rank(stack))?)?);
    }
    Ok(results)
}
