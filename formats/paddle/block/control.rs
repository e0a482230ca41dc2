//! Branches and loops. What a region changes in place of the values around it becomes one more of its results.

use indexmap::IndexSet;
use irc_dialects::internal::*;
use irc_dialects::ir::{ElementType, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, ensure};

use super::Reader;
use crate::import::emitter::Emitter;
use crate::paddle::json::{Block, Id};
use crate::paddle::node::{Item, Node};
use crate::paddle::operators::stacked;
use crate::paddle::support::YIELD;

fn condition(b: &mut Emitter, value: Value) -> Result<Value> {
    let value = b.reshape(value, &[])?;
    b.cast(value, ElementType::Bool)
}

fn is_empty_array(item: &Item) -> bool {
    matches!(item, Item::List(elements) if elements.is_empty())
}

impl Reader {
    pub(super) fn choose(&mut self, b: &mut Emitter, node: &Node<'_>, blocks: [&Block; 2]) -> Result<Vec<Value>> {
        let (condition, changed) = (condition(b, node.x()?)?, self.changed_in(b, &blocks, &[])?);
        let mut branch = |block| b.branch(|b| self.results_of(b, block, &[], &changed, &[]));
        let (then, otherwise) = (branch(blocks[0])?, branch(blocks[1])?);
        if then.results.is_empty() {
            return Ok(Vec::new());
        }
        let results = b.if_else(condition, then, otherwise)?;
        Ok(self.rebind(results, &changed))
    }

    pub(super) fn repeat(&mut self, b: &mut Emitter, node: &Node<'_>, body: &Block) -> Result<Vec<Value>> {
        let carries: Vec<Id> = node.op.operands.iter().skip(1).map(|used| used.id).collect();
        let (first, changed) = (condition(b, node.x()?)?, self.changed_in(b, &[body], &carries)?);
        let (declared, mut initial) = (carries.len(), Vec::new());
        for &id in carries.iter().chain(&changed) {
            initial.push(stacked(b, &self.item(id)?)?);
        }
        let results = b.repeat(first, &initial, |b, carried| {
            let mut next = self.results_of(b, body, &carried[..declared], &changed, &carried[declared..])?;
            ensure!(next.len() > changed.len(), Invalid, "the loop yields no condition");
            next[0] = condition(b, next[0])?;
            Ok(next)
        })?;
        Ok(self.rebind(results, &changed))
    }

    fn is_empty_array(&self, id: Id) -> bool {
        self.item(id).is_ok_and(|item| is_empty_array(&item))
    }

    /// The ids of the outer values that some blocks change in place. Those and the arrays that a loop `carries` can
    /// then be stacked: an empty one gets the type of what the blocks write to it.
    fn changed_in(&mut self, b: &mut Emitter, blocks: &[&Block], carries: &[Id]) -> Result<Vec<Id>> {
        let mut changed = IndexSet::new();
        for block in blocks {
            block.walk(&mut |op| changed.extend(self.overwritten(op).into_iter().filter(|&id| self.item(id).is_ok())));
        }
        let mut changed: Vec<Id> = changed.into_iter().collect();
        for block in blocks {
            if carries.iter().chain(&changed).any(|&id| self.is_empty_array(id)) {
                self.type_arrays(b, block, carries, &changed)?;
            }
        }
        changed.retain(|&id| !self.is_empty_array(id));
        Ok(changed)
    }

    /// Reads a block on trial, to see what it writes to the arrays that are empty.
    fn type_arrays(&mut self, b: &mut Emitter, block: &Block, carries: &[Id], changed: &[Id]) -> Result<()> {
        let arguments: Vec<Item> = carries.iter().map(|&id| self.item(id)).collect::<Result<_>>()?;
        let mut written = Vec::new();
        let trial = b.region(&[], |b, _| {
            let (yielded, states) = self.within(b, block, &arguments, changed, &[])?;
            let carried = carries.iter().zip(yielded.iter().skip(1));
            let mut stacks = Values::new();
            for (&id, array) in carried.chain(changed.iter().zip(&states)) {
                if self.is_empty_array(id) && !is_empty_array(array) {
                    written.push(id);
                    stacks.push(stacked(b, array)?);
                }
            }
            Ok(stacks)
        })?;
        let own: Vec<_> = trial.ops.iter().flat_map(|op| op.defined_symbols()).collect();
        for (id, &stack) in written.into_iter().zip(&trial.results) {
            b.rank_from(stack, 1)?;
            let (mut shape, element) = (b.shape(stack), b.element(stack));
            shape[0] = Dim::ZERO;
            let varies = shape.iter().flat_map(|dim| dim.symbols()).any(|symbol| own.contains(&symbol));
            ensure!(!varies, Unsupported, "the sizes of the elements of the array %{id} depend on data");
            self.bind(id, Ok(Item::Tensor(b.full(&shape, 0, element)?)));
        }
        Ok(())
    }

    /// What a block yields, and then the last states of the `changed` values. A loop gives their first `states`.
    fn results_of(
        &mut self,
        b: &mut Emitter,
        block: &Block,
        arguments: &[Value],
        changed: &[Id],
        states: &[Value],
    ) -> Result<Values> {
        let arguments: Vec<Item> = arguments.iter().copied().map(Item::Tensor).collect();
        let (yielded, states) = self.within(b, block, &arguments, changed, states)?;
        yielded.iter().chain(&states).map(|item| stacked(b, item)).collect()
    }

    /// As [`Self::results_of`], with the two apart and arrays as they are.
    fn within(
        &mut self,
        b: &mut Emitter,
        block: &Block,
        arguments: &[Item],
        changed: &[Id],
        states: &[Value],
    ) -> Result<(Vec<Item>, Vec<Item>)> {
        let (wanted, given) = (block.args.len(), arguments.len());
        ensure!(wanted == given, Invalid, "a block takes {wanted} values, but is given {given}");
        let arguments = block.args.iter().zip(arguments).map(|(arg, item)| (arg.id, Ok(item.clone())));
        let states = changed.iter().zip(states).map(|(&id, &state)| (id, Ok(Item::Tensor(state))));
        self.scopes.push(arguments.chain(states).collect());
        let end = block.ops.last().filter(|op| op.kind == YIELD);
        block.ops[..block.ops.len() - usize::from(end.is_some())].iter().try_for_each(|op| self.operation(b, op))?;
        let yielded = end.iter().flat_map(|op| &op.operands).map(|used| self.item(used.id)).collect::<Result<_>>()?;
        let states = changed.iter().map(|&id| self.item(id)).collect::<Result<_>>()?;
        self.scopes.pop();
        Ok((yielded, states))
    }

    /// Binds the changed values to the last results of a branch or a loop, and gives the others.
    fn rebind(&mut self, results: Values, changed: &[Id]) -> Vec<Value> {
        let (declared, states) = results.split_at(results.len() - changed.len());
        for (&id, &state) in changed.iter().zip(states) {
            self.bind(id, Ok(Item::Tensor(state)));
        }
        declared.into()
    }
}
