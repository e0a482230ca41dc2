//! Finds the values that a loop changes only a little in each turn, such as a stack of what its steps give.
//!
//! A turn that copied such a value would make the loop quadratic. So fusion leaves the operations on it alone in their
//! groups, where the lowering can make them work in place.

use irc_dialects::cf::{IF, WHILE};
use irc_dialects::fusion::GROUP;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Value};
use irc_dialects::shape::Dim;
use irc_dialects::tensor::{CONCAT, GATHER, GATHER_ELEMENTS, RESHAPE, SCATTER, SCATTER_ELEMENTS, SLICE};
use rustc_hash::FxHashSet;

/// The values on a way from a loop's parameter, through at least one update, to what the loop yields.
pub struct Carried(FxHashSet<Value>);

/// Says that `to` could have the memory of `from`.
struct Handover {
    from: Value,
    to: Value,
    is_update: bool,
}

/// The bodies of loops, with their handovers in the order of the program.
#[derive(Default)]
struct Loops {
    params: FxHashSet<Value>,
    yielded: FxHashSet<Value>,
    handovers: Vec<Handover>,
}

impl Carried {
    /// `ops` are those of the function, fused or not.
    pub fn among(function: &Function, ops: &[Op]) -> Carried {
        let mut loops = Loops::default();
        loops.visit(function, ops, false);
        let Loops { params, yielded, mut handovers } = loops;
        let (from_params, to_yields) = (downstream(params, &handovers), upstream(yielded, &handovers));
        handovers.retain(|each| from_params.contains(&each.from) && to_yields.contains(&each.to));
        let updates = handovers.iter().filter(|each| each.is_update);
        let updated = updates.flat_map(|each| [each.from, each.to]).collect();
        Carried(upstream(downstream(updated, &handovers), &handovers))
    }

    pub fn contains(&self, value: Value) -> bool {
        self.0.contains(&value)
    }

    /// Whether the primitive updates such a value, or reads a part of one. Fused with later work, a read could keep
    /// the old value alive beyond the update.
    pub fn isolates(&self, function: &Function, op: &Op) -> bool {
        op.operands.first().is_some_and(|&whole| self.contains(whole))
            && (is_update(function, op) || [&GATHER, &GATHER_ELEMENTS, &SLICE].contains(&op.def))
    }

    /// If the group only appends to such a value, the pieces that it joins.
    pub fn appended_pieces(&self, function: &Function, group: &Op) -> Option<Vec<Value>> {
        let body = group.regions().first().filter(|_| self.contains(group.result()))?;
        let [concat] = &body.ops[..] else { return None };
        let outside = |piece: &Value| Some(group.operands[body.params.iter().position(|param| param == piece)?]);
        if is_append(function, concat) { concat.operands.iter().map(outside).collect() } else { None }
    }
}

impl Loops {
    fn visit(&mut self, function: &Function, ops: &[Op], is_in_loop: bool) {
        for op in ops {
            if op.def == &WHILE {
                let body = &op.regions()[0];
                self.params.extend(&body.params);
                self.yielded.extend(&body.results[1..]);
                self.hand_over(&op.operands[1..], &body.params);
                self.visit(function, &body.ops, true);
                self.hand_over(&body.results[1..], &op.results);
            } else if op.def == &IF || (op.def == &GROUP && is_in_loop) {
                for region in op.regions() {
                    self.hand_over(&op.operands, &region.params);
                    self.visit(function, &region.ops, is_in_loop);
                    self.hand_over(&region.results, &op.results);
                }
            } else if is_in_loop && (op.def == &RESHAPE || is_update(function, op)) {
                self.handovers.push(Handover { from: op.operands[0], to: op.result(), is_update: op.def != &RESHAPE });
            }
        }
    }

    fn hand_over(&mut self, from: &[Value], to: &[Value]) {
        self.handovers.extend(from.iter().zip(to).map(|(&from, &to)| Handover { from, to, is_update: false }));
    }
}

fn downstream(mut values: FxHashSet<Value>, handovers: &[Handover]) -> FxHashSet<Value> {
    for handover in handovers {
        if values.contains(&handover.from) {
            values.insert(handover.to);
        }
    }
    values
}

fn upstream(mut values: FxHashSet<Value>, handovers: &[Handover]) -> FxHashSet<Value> {
    for handover in handovers.iter().rev() {
        if values.contains(&handover.to) {
            values.insert(handover.from);
        }
    }
    values
}

fn is_update(function: &Function, op: &Op) -> bool {
    op.def == &SCATTER || op.def == &SCATTER_ELEMENTS || is_append(function, op)
}

/// Whether the operation is a `concat` whose pieces lie end to end in its result.
fn is_append(function: &Function, op: &Op) -> bool {
    op.def == &CONCAT && {
        let shape = &function.ty(op.result()).shape;
        op.attrs.axis(shape.len(), Some(0)).is_ok_and(|axis| shape[..axis].iter().all(|&size| size == Dim::ONE))
    }
}
