//! Counted loops, and loops that stack what each step gives, over `cf.while`.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{Bool, I64};
use irc_dialects::ir::{Type, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, attrs, ensure, tensor};
use smallvec::smallvec;

use crate::import::emitter::Emitter;

/// One of the values that each step of a loop gives to be stacked.
struct Layer {
    ty: Type,
    /// Its dims as they are known around the loop. One that only the step knows is None.
    outer_dims: Vec<Option<Dim>>,
}

impl Layer {
    fn depends_on_data(&self) -> bool {
        self.outer_dims.contains(&None)
    }
}

impl Emitter {
    /// Builds a loop's first step on trial, to see what it gives to be stacked.
    fn trial_layers(
        &mut self,
        initial: &[Value],
        step: impl FnOnce(&mut Self, Value, &[Value]) -> Result<Values>,
    ) -> Result<Vec<Layer>> {
        let types: Vec<Type> =
            std::iter::once(Type::scalar(I64)).chain(initial.iter().map(|&x| self.ty(x).clone())).collect();
        let trial = self.region(&types, |b, params| step(b, params[0], &params[1..]))?;
        let own: Vec<_> = trial.ops.iter().flat_map(|op| op.defined_symbols()).collect();
        let outer = |dim: &Dim| dim.symbols().iter().all(|symbol| !own.contains(symbol)).then_some(*dim);
        let layer = |ty: &Type| Layer { ty: ty.clone(), outer_dims: ty.shape.iter().map(outer).collect() };
        Ok(trial.results.iter().map(|&x| layer(self.ty(x))).collect())
    }

    /// The stack, which takes the shape of a layer if it is still empty.
    fn shaped_for(&mut self, stack: Value, layer: Value) -> Result<Value> {
        let height = self.scalar(self.size(stack, 0), I64)?;
        let is_empty = self.equal(height, 0)?;
        let (shape, element) = ([&[Dim::ZERO], &self.shape(layer)[..]].concat(), self.element(stack));
        let empty = self.branch(|b| Ok(smallvec![b.full(&shape, 0, element)?]))?;
        let kept = self.branch(|_| Ok(smallvec![stack]))?;
        Ok(self.if_else(is_empty, empty, kept)?[0])
    }

    /// Runs `step` on 0, 1, ... below `length`. From the states it gives the next states and some values.
    /// The result is the last states, and each of those values stacked along a new first dim.
    pub fn scan(
        &mut self,
        length: Dim,
        initial: &[Value],
        mut step: impl FnMut(&mut Self, Value, &[Value]) -> Result<(Values, Values)>,
    ) -> Result<(Values, Values)> {
        let mut carried = [&[self.scalar(0, I64)?], initial].concat();
        let layers = self.trial_layers(initial, |b, count, states| step(b, count, states).map(|(_, given)| given))?;
        for layer in &layers {
            let ty = &layer.ty;
            ensure!(!layer.depends_on_data(), Unsupported, "a step gives {ty}, whose size depends on data");
            carried.push(self.full(&[&[length], &ty.shape[..]].concat(), 0, ty.element)?);
        }
        let (starts, states) = (self.less(carried[0], length)?, 1..initial.len() + 1);
        let last = self.repeat(starts, &carried, |b, carried| {
            let (next, given) = step(b, carried[0], &carried[states.clone()])?;
            let count = b.add(carried[0], 1)?;
            let mut results: Values = [b.less(count, length)?, count].into_iter().chain(next).collect();
            for (&stack, value) in carried[states.end..].iter().zip(given) {
                results.push(b.emit_one(&tensor::SCATTER, &[stack, carried[0], value], attrs![axis = 0])?);
            }
            Ok(results)
        })?;
        Ok((last[states.clone()].into(), last[states.end..].into()))
    }

    /// As [`Self::scan`], for as long as a condition holds and the count is below `limit`. The step gives the
    /// next condition first, and the stacks grow as the loop runs.
    pub fn iterate(
        &mut self,
        limit: Option<Value>,
        condition: Value,
        initial: &[Value],
        mut step: impl FnMut(&mut Self, Value, &[Value]) -> Result<(Value, Values, Values)>,
    ) -> Result<(Values, Values)> {
        let goes_on = |b: &mut Self, condition: Value, count: Value| match limit {
            Some(limit) if b.element(condition) == Bool => {
                b.less(count, limit).and_then(|is_below| b.and(condition, is_below))
            }
            _ => Ok(condition),
        };
        let mut carried = [&[self.scalar(0, I64)?], initial].concat();
        let layers =
            self.trial_layers(initial, |b, count, states| step(b, count, states).map(|(_, _, given)| given))?;
        for Layer { ty, outer_dims } in &layers {
            let shape: Vec<Dim> = [None].iter().chain(outer_dims).map(|dim| dim.unwrap_or(Dim::ZERO)).collect();
            carried.push(self.full(&shape, 0, ty.element)?);
        }
        let (starts, states) = (goes_on(self, condition, carried[0])?, 1..initial.len() + 1);
        let last = self.repeat(starts, &carried, |b, carried| {
            let (condition, next, given) = step(b, carried[0], &carried[states.clone()])?;
            let count = b.add(carried[0], 1)?;
            let mut results: Values = [goes_on(b, condition, count)?, count].into_iter().chain(next).collect();
            for ((&stack, value), layer) in carried[states.end..].iter().zip(given).zip(&layers) {
                let stack = if layer.depends_on_data() { b.shaped_for(stack, value)? } else { stack };
                // Compiled code appends in place, as long as nothing else in the body reads the stack.
                results.push(b.unsqueeze(value, &[0]).and_then(|top| b.concat(&[stack, top], 0))?);
            }
            Ok(results)
        })?;
        Ok((last[states.clone()].into(), last[states.end..].into()))
    }
}
