//! The kernels and collectives of one run, each with the number of times that it runs.

use irc_dialects::cf::is_control_flow;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op};
use irc_dialects::shape::Dim;

use crate::constants::Constants;
use crate::turns::Turns;

/// In order, with both sides of each branch, and without what is computed when the weights are loaded.
pub fn runs(function: &Function) -> Vec<(&Op, Dim)> {
    fn visit<'a>(ops: &'a [Op], count: Dim, turns: &Turns, found: &mut Vec<(&'a Op, Dim)>) {
        for op in ops {
            if is_control_flow(op.def) {
                op.regions().iter().for_each(|region| visit(&region.ops, count * turns.counted(op), turns, found));
            } else {
                found.push((op, count));
            }
        }
    }
    let (constants, mut found) = (Constants::of(function), Vec::with_capacity(function.ops.len()));
    visit(&function.ops, Dim::ONE, &Turns::of(function), &mut found);
    found.retain(|(op, _)| op.results.first().is_none_or(|&result| !constants.contains(result)));
    found
}
