//! The `canonicalize` pass: folds constants, shares common subexpressions, shortens chains and drops dead code.
//!
//! Every rewrite keeps the results bit for bit, for NaN, infinities and signed zeros too. A value with a pin is
//! never removed or looked through.

mod dead;
mod fold;
mod identities;
mod producers;

use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::ir::{Attrs, ElementType, Function, Op, OpDef, Rewriter, Scalar, Type, Value, ValueData, Values};
use irc_dialects::{Result, cf, tensor};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::Context;
use producers::Producers;

pub fn run(function: &Function, _context: &mut Context) -> Result<Function> {
    // Completion reports a layout for each returned value under its own name, so with a mesh those stay.
    let returned = function.outputs().iter().filter(|_| !function.meshes().is_empty()).map(|output| output.value);
    let mut pass = Canonicalizer {
        kept: returned.collect(),
        producers: Producers::default(),
        seen: Default::default(),
        scopes: Vec::new(),
    };
    pass.seen.reserve(function.ops.len());
    let mut rewriter = Rewriter::new(function)?;
    function.ops.iter().try_for_each(|op| pass.visit(&mut rewriter, op))?;
    let mut result = rewriter.finish()?;
    dead::remove(&mut result);
    Ok(result)
}

/// An operation that has not been added yet, over values of the new function.
#[derive(Clone)]
struct Draft {
    def: &'static OpDef,
    operands: Values,
    attrs: Attrs,
}

enum Rewrite {
    /// The result is a value that is there already.
    Same(Value),
    Simpler(Draft),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Input {
    Value(Value),
    Number(Scalar, ElementType),
}

/// What two operations must share to be one. The types carry the pins.
type Key = (&'static OpDef, Inputs, Attrs, Types);
type Inputs = SmallVec<[Input; 2]>;
type Types = SmallVec<[Arc<Type>; 2]>;

struct Canonicalizer {
    /// Values of the source that keep an operation of their own, though they have no pin.
    kept: FxHashSet<Value>,
    producers: Producers,
    seen: FxHashMap<Key, Values>,
    /// The keys added inside the open regions, which are forgotten at their ends.
    scopes: Vec<Vec<Key>>,
}

impl Canonicalizer {
    fn visit<'a>(&mut self, rewriter: &mut Rewriter<'a>, op: &'a Op) -> Result<()> {
        if cf::is_control_flow(op.def) {
            return self.control_flow(rewriter, op);
        }
        if !op.regions().is_empty() || !op.defined_symbols().is_empty() {
            return rewriter.copy(op).map(drop);
        }
        rewriter.stand_for(op);
        let results = self.simplified(rewriter, op).map_err(|error| op.origin().blame(error))?;
        op.results.iter().zip(results).for_each(|(&old, new)| rewriter.replace(old, new));
        Ok(())
    }

    fn must_stay(&self, source: &Function, op: &Op) -> bool {
        op.results.iter().any(|result| source.ty(*result).dist().is_some() || self.kept.contains(result))
    }

    fn simplified(&mut self, rewriter: &mut Rewriter<'_>, op: &Op) -> Result<Values> {
        let (source, must_stay) = (rewriter.source, self.must_stay(rewriter.source, op));
        let mut draft = Draft { def: op.def, operands: rewriter.get_all(&op.operands)?, attrs: op.attrs.clone() };
        let types: Types = op.results.iter().map(|&result| source.value(result).ty.clone()).collect();
        let builder = &mut rewriter.builder;
        while let [ty] = &types[..] {
            let rewrite = match fold::fold(builder.function(), &self.producers, &draft, ty) {
                Some(constant) => Some(Rewrite::Simpler(constant)),
                None => identities::simplify(builder, &self.producers, &draft, ty)?,
            };
            match rewrite {
                Some(Rewrite::Same(value)) if !must_stay => return Ok([value].into_iter().collect()),
                Some(Rewrite::Simpler(simpler)) => draft = simpler,
                _ => break,
            }
        }
        let key = key_of(builder.function(), &draft, &types);
        if let Some(results) = self.seen.get(&key).filter(|_| !must_stay) {
            return Ok(results.clone());
        }
        let declared: SmallVec<[Type; 1]> = types.iter().map(|ty| Type::clone(ty)).collect();
        let results = builder.emit_with(draft.def, &draft.operands, draft.attrs.clone(), Vec::new(), &declared)?;
        if let ([result], true) = (&results[..], types.iter().all(|ty| ty.dist().is_none())) {
            self.producers.record(*result, draft);
        }
        if !self.seen.contains_key(&key) {
            if let Some(scope) = self.scopes.last_mut() {
                scope.push(key.clone());
            }
            self.seen.insert(key, results.clone());
        }
        Ok(results)
    }

    fn control_flow<'a>(&mut self, rewriter: &mut Rewriter<'a>, op: &'a Op) -> Result<()> {
        let condition = rewriter.get(op.operands[0])?;
        let verdict = self.producers.uniform_number(rewriter.builder.function(), condition).map(|number| number != 0.0);
        let can_go = op.defined_symbols().is_empty() && !self.must_stay(rewriter.source, op);
        let outcome = match verdict.filter(|_| can_go) {
            Some(taken) if op.def == &cf::IF => {
                let region = &op.regions()[usize::from(!taken)];
                region.ops.iter().try_for_each(|inner| self.visit(rewriter, inner))?;
                &region.results[..]
            }
            Some(false) => &op.operands[1..],
            _ => return self.copy_regions(rewriter, op),
        };
        for (&old, &value) in op.results.iter().zip(outcome) {
            let value = rewriter.get(value)?;
            rewriter.replace(old, value);
        }
        Ok(())
    }

    fn copy_regions<'a>(&mut self, rewriter: &mut Rewriter<'a>, op: &'a Op) -> Result<()> {
        let is_last = |inner: &Op| {
            op.regions().iter().any(|region| region.ops.last().is_some_and(|last| std::ptr::eq(last, inner)))
        };
        self.scopes.push(Vec::new());
        rewriter.copy_with(op, &mut |rewriter, inner| {
            self.visit(rewriter, inner)?;
            if is_last(inner) {
                for key in self.scopes.last_mut().map(std::mem::take).unwrap_or_default() {
                    self.seen.remove(&key);
                }
            }
            Ok(())
        })?;
        self.scopes.pop();
        Ok(())
    }
}

fn key_of(function: &Function, draft: &Draft, types: &[Arc<Type>]) -> Key {
    let input = |&value: &Value| match function.value(value) {
        ValueData { literal: Some(number), ty, .. } => Input::Number(*number, ty.element),
        _ => Input::Value(value),
    };
    let mut inputs: Inputs = draft.operands.iter().map(input).collect();
    if draft.def == &tensor::ADD || draft.def == &tensor::MUL {
        inputs.sort_by_key(|input| if let Input::Value(value) = input { Some(*value) } else { None });
    }
    (draft.def, inputs, draft.attrs.clone(), types.into())
}
