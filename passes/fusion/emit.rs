//! Writes patterns out as `fusion.group` operations.

use indexmap::IndexMap;
use irc_dialects::fusion::GROUP;
use irc_dialects::internal::*;
use irc_dialects::ir::{Attrs, Block, Function, Op, Value, ValueData, Values};
use irc_dialects::{Result, attrs};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::graph::{Graph, PatternId};
use super::group::Group;
use super::segment::{Members, Segment};

/// Fewer pieces than this do not repay another thread.
const LEAST_SHARED_PIECES: usize = 1024;

/// What one operation of the fused block is made of.
pub enum FusedOp {
    Single(usize),
    Group { members: Members, outputs: Vec<Value>, anchor: usize, attrs: Attrs },
}

impl Graph<'_> {
    /// The pieces of the fused segment, in an order to run them in.
    pub fn pieces(&mut self) -> Vec<FusedOp> {
        self.in_order().into_iter().rev().for_each(|id| self.prune(id));
        let piece = |id: PatternId| {
            let pattern = &self.patterns[id];
            let Some(verdict) = pattern.verdict else { return FusedOp::Single(pattern.members[0]) };
            let mut attrs = attrs![kind = verdict.kind.name(), anchor = self.segment.label(self.anchor(id))];
            if !pattern.steps.is_empty() {
                attrs = attrs
                    .with("tracker", pattern.steps.iter().map(|step| step.describe(self.segment)).collect::<Vec<_>>());
            }
            let (members, anchor) = (pattern.members.clone(), pattern.members[verdict.anchor]);
            FusedOp::Group { members, outputs: self.outputs(&[id]), anchor, attrs }
        };
        self.in_order().into_par_iter().with_min_len(LEAST_SHARED_PIECES).map(piece).collect()
    }
}

/// A group of one primitive.
pub fn alone(segment: &Segment, op: usize) -> Result<FusedOp> {
    let (kind, result) = (Group::new(segment.function, &segment.ops[op])?.kind, segment.ops[op].result());
    let attrs = attrs![kind = kind.name(), anchor = segment.label(result)];
    Ok(FusedOp::Group { members: vec![op], outputs: vec![result], anchor: op, attrs })
}

pub fn operations(function: &mut Function, ops: &[Op], pieces: Vec<FusedOp>, fused: &mut Vec<Op>) {
    let mut taken = FxHashSet::<Value>::default();
    for piece in &pieces {
        match piece {
            FusedOp::Single(op) => taken.extend(&ops[*op].results),
            FusedOp::Group { outputs, .. } => taken.extend(outputs),
        }
    }
    let mut is_taken: Vec<bool> = ops.iter().map(|op| op.results.iter().any(|result| taken.contains(result))).collect();
    fused.extend(pieces.into_iter().map(|piece| operation(function, ops, piece, &mut is_taken)));
}

/// A group's results keep their values, so that nothing else has to change. An operation inside keeps its own unless
/// that is taken, by such a result or by another copy of the operation.
fn operation(function: &mut Function, ops: &[Op], piece: FusedOp, is_taken: &mut [bool]) -> Op {
    let (members, outputs, anchor, attrs) = match piece {
        FusedOp::Single(op) => return ops[op].clone(),
        FusedOp::Group { members, outputs, anchor, attrs } => (members, outputs, anchor, attrs),
    };
    let twin = |function: &mut Function, value: Value| {
        let data = function.value(value);
        function.add_value(ValueData { derived: true, ..data.clone() })
    };
    let mut inside: FxHashMap<Value, Value> = FxHashMap::default();
    let mut params: IndexMap<Value, Value, FxBuildHasher> = IndexMap::default();
    let mut block = Block { ops: Vec::with_capacity(members.len()), ..Block::default() };
    for &member in &members {
        let mut op = ops[member].clone();
        for operand in &mut op.operands {
            if function.value(*operand).literal.is_none() {
                let outer = *operand;
                *operand = inside
                    .get(&outer)
                    .copied()
                    .unwrap_or_else(|| *params.entry(outer).or_insert_with(|| twin(function, outer)));
            }
        }
        let result = op.result();
        if std::mem::replace(&mut is_taken[member], true) {
            op.results[0] = twin(function, result);
        }
        inside.insert(result, op.result());
        block.ops.push(op);
    }
    block.params = params.values().copied().collect();
    block.results = outputs.iter().map(|output| inside[output]).collect();
    let (operands, results): (Values, Values) = (params.into_keys().collect(), outputs.into());
    Op::new(&GROUP, operands, results, attrs, vec![block], ops[anchor].origin().clone())
}
