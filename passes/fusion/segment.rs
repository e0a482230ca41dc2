//! A run of operations that is fused as a whole, and what follows from it for any set of them.

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Value};
use smallvec::SmallVec;

use super::catalog::{Catalog, CatalogEntry, Verdict, node};
use super::cost::{Costs, kernel_cost};
use super::group::{Group, Node};
use super::plan::Refusal;
use crate::constants::Constants;

/// Positions of operations in the block, in order.
pub type Members = Vec<usize>;

/// A run of operations of one block, with what the pass knows of each.
pub struct Segment<'a> {
    pub function: &'a Function,
    pub ops: &'a [Op],
    /// None for an operation that is no loop nest.
    pub entries: Vec<Option<CatalogEntry>>,
    /// For each position, how many contractions come before it.
    pub products_before: Vec<u32>,
    /// By value: the position of the operation that defines it, in whichever segment that is.
    pub positions: &'a [u32],
    /// Whether a value is needed after the segment.
    pub escapes: &'a (dyn Fn(Value) -> bool + Sync),
    pub constants: &'a Constants,
    pub costs: &'a Costs,
}

impl Segment<'_> {
    pub fn entry(&self, op: usize) -> &CatalogEntry {
        self.entries[op].as_ref().expect("only primitives are fused")
    }

    pub fn node(&self, op: usize) -> Node {
        node(&self.ops[op], self.entry(op).description.clone())
    }

    /// A value's name. One from inside a composite has only a borrowed name, so its operation is added.
    pub fn label(&self, value: Value) -> String {
        match (self.function.value(value), self.producer(value)) {
            (data, Some(op)) if data.derived => format!("{}:{}", data.name, self.ops[op].def.name),
            (data, _) => data.name.to_string(),
        }
    }

    pub fn producer(&self, value: Value) -> Option<usize> {
        let position = *self.positions.get(value.index())? as usize;
        self.ops.get(position).is_some_and(|op| op.results.contains(&value)).then_some(position)
    }

    pub fn is_literal(&self, value: Value) -> bool {
        self.function.value(value).literal.is_some()
    }

    /// The position among `members` of the one that computes a value.
    pub fn member(&self, members: &[usize], value: Value) -> Option<usize> {
        members.binary_search(&self.producer(value)?).ok()
    }

    /// What the members read and do not compute, sorted.
    pub fn inputs(&self, members: &[usize]) -> Vec<Value> {
        let mut inputs = Vec::with_capacity(2 * members.len());
        members.iter().for_each(|&op| self.ops[op].for_each_use(|value| inputs.push(value)));
        inputs.retain(|&value| !self.is_literal(value) && self.member(members, value).is_none());
        inputs.sort_unstable();
        inputs.dedup();
        inputs
    }

    /// The members that some values depend on.
    pub fn cone(&self, members: &[usize], values: &[Value]) -> Members {
        let mut needed = vec![false; members.len()];
        let mark = |needed: &mut [bool], values: &[Value]| {
            values.iter().filter_map(|&value| self.member(members, value)).for_each(|at| needed[at] = true);
        };
        mark(&mut needed, values);
        for (at, &op) in members.iter().enumerate().rev() {
            if needed[at] {
                mark(&mut needed, &self.ops[op].operands);
            }
        }
        members.iter().zip(needed).filter_map(|(&op, is_needed)| is_needed.then_some(op)).collect()
    }

    /// Plans a group, unless one of the same structure has been planned before.
    pub fn verdict(&self, catalog: &mut Catalog, members: &[usize], outputs: &[Value]) -> Result<Verdict, Refusal> {
        // The key has each member's entry with a bit for whether it is stored, and then a number for each operand: 0 for
        // a literal, an odd one for a member and an even one for an input.
        let (mut inputs, mut key) = (SmallVec::<[Value; 16]>::new(), SmallVec::<[u32; 128]>::new());
        for &op in members {
            key.push(2 * self.entry(op).id.0 + u32::from(outputs.contains(&self.ops[op].result())));
            key.extend(self.ops[op].operands.iter().map(|&value| match self.member(members, value) {
                Some(at) => 2 * at as u32 + 1,
                None if self.is_literal(value) => 0,
                None => {
                    let number = inputs.iter().position(|&input| input == value).unwrap_or(inputs.len());
                    inputs.extend((number == inputs.len()).then_some(value));
                    2 * number as u32 + 2
                }
            }));
        }
        if let Some(&known) = catalog.verdicts.get(&key[..]) {
            return known;
        }
        *catalog.verdicts.entry(key.to_vec()).or_insert_with(|| {
            let nodes = members.iter().map(|&op| self.node(op)).collect();
            let group = Group::of(self.function, nodes, inputs.to_vec(), outputs.to_vec());
            let plan = group.plan()?;
            let anchor = plan.nests.first().and_then(|nest| group.position(nest.anchor)).ok_or(Refusal::NoRoute)?;
            let cost = kernel_cost(&group, &plan.nests, self.costs);
            Ok(Verdict { kind: plan.kind, anchor, nests: plan.nests.len(), cost })
        })
    }
}
