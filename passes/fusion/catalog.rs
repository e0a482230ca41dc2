//! What is known of operations by their types alone. Models repeat their layers, so each answer is worked out once.

use std::sync::Arc;

use irc_dialects::Result;
use irc_dialects::fusion::Kind;
use irc_dialects::internal::*;
use irc_dialects::ir::{Attrs, Combine, Description, ElementType, Expr, Function, Op, OpDef};
use irc_dialects::shape::{Dim, Shape};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cost::body_cost;
use super::group::Node;
use super::index::{flatten, invert, variables};
use super::plan::Refusal;

type EntryKey = (&'static OpDef, SmallVec<[(ElementType, Shape); 2]>, Attrs);

/// Equal for primitives that have one description.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct EntryId(pub u32);

/// A primitive with given operand types and attributes.
#[derive(Clone)]
pub struct CatalogEntry {
    pub id: EntryId,
    pub description: Arc<Description>,
    /// Whether the result is the operand's bytes in another shape.
    pub is_view: bool,
    pub cost: u32,
    /// Of the result's elements.
    pub count: Dim,
}

/// What the pass needs to know of a group's plan.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub kind: Kind,
    /// A position among the group's operations.
    pub anchor: usize,
    pub nests: usize,
    pub cost: f64,
}

#[derive(Default)]
pub struct Catalog {
    entries: FxHashMap<EntryKey, CatalogEntry>,
    /// By the structure of a group: each operation's entry, where its operands come from, and whether it is stored.
    pub verdicts: FxHashMap<Vec<u32>, Result<Verdict, Refusal>>,
}

impl Catalog {
    /// None for an operation that is no primitive.
    pub fn entry(&mut self, function: &Function, op: &Op) -> Result<Option<CatalogEntry>> {
        if !op.def.is_primitive() {
            return Ok(None);
        }
        let types = op.operands.iter().map(|&operand| function.ty(operand));
        let key = (op.def, types.map(|ty| (ty.element, ty.shape.clone())).collect(), op.attrs.clone());
        if let Some(known) = self.entries.get(&key) {
            return Ok(Some(known.clone()));
        }
        let Some(description) = function.describe(op)?.map(Arc::new) else { return Ok(None) };
        let (id, cost) = (EntryId(self.entries.len() as u32), body_cost(&description));
        let (is_view, count) = (is_view(function, &node(op, description.clone())), function.ty(op.result()).count());
        let entry = CatalogEntry { id, is_view, description, cost, count };
        self.entries.insert(key, entry.clone());
        Ok(Some(entry))
    }
}

pub fn node(op: &Op, description: Arc<Description>) -> Node {
    Node { operands: op.operands.clone(), result: op.result(), description, origin: op.origin().clone() }
}

/// Whether a primitive leaves every element where it is, so that its result can share its operand's memory.
fn is_view(function: &Function, node: &Node) -> bool {
    let description = &node.description;
    let is_copy = description.combine == Combine::Assign && description.body == Expr::Operand(0);
    is_copy && !node.is_indirect() && {
        let (from, to) = (function.ty(node.operands[0]), &description.ty);
        let at = variables(&description.sizes());
        let (read, written) = (node.operand_index(function, 0, &at), node.result_index(&at));
        // Followed backwards, a regrouping of digits needs no proof that each digit is in range.
        let back = invert(&description.operands[0], &from.shape, &description.factors, &variables(&from.shape));
        let returns = || {
            let at: Shape = back.into_iter().flatten().collect::<Option<_>>().filter(|at: &Shape| !at.is_empty())?;
            Some(flatten(&node.result_index(&at), &to.shape) == flatten(&variables(&from.shape), &from.shape))
        };
        let keeps_order = flatten(&read, &from.shape) == flatten(&written, &to.shape) || returns() == Some(true);
        from.element == to.element && from.count() == to.count() && keeps_order
    }
}
