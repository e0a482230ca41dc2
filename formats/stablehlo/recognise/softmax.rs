//! `softmax` and `log_softmax`, with the greatest logit subtracted first.

use irc_dialects::attrs;
use irc_dialects::ir::{Op, Value};
use irc_dialects::tensor::{DIV, EXP, LOG, LOG_SOFTMAX, MAX, SOFTMAX, SUB, SUM};

use super::Composite;
use super::graph::Graph;

pub fn at(graph: &Graph<'_>, op: &Op) -> Option<Composite> {
    let [first, second] = op.operands[..] else { return None };
    let (def, shifted, total) = if *op.def == DIV {
        (&SOFTMAX, graph.operands::<1>(first, &EXP)?[0], second)
    } else if *op.def == SUB {
        (&LOG_SOFTMAX, first, graph.operands::<1>(second, &LOG)?[0])
    } else {
        return None;
    };
    let ((logits, axis), total) = (below_peak(graph, shifted)?, graph.reduced(total, &SUM)?);
    let sums_weights = graph.operands(graph.narrow(total.x), &EXP) == Some([shifted]) && total.axes == [axis];
    sums_weights.then(|| Composite { def, operands: vec![logits.into()], attrs: attrs![axis = axis] })
}

/// `x - max(x)` along one axis.
fn below_peak(graph: &Graph<'_>, shifted: Value) -> Option<(Value, usize)> {
    let [logits, peak] = graph.operands(shifted, &SUB)?;
    let peak = graph.reduced(peak, &MAX)?;
    let [axis] = peak.axes[..] else { return None };
    (peak.x == logits).then_some((logits, axis))
}
