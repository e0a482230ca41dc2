//! Rebuilds a function operation by operation, which is how most passes work.

use super::{Block, Builder, Choice, Choices, Function, Op, OpDef, Output, Param, Type, Value, Values};
use crate::shape::Facts;
use crate::{Result, error};

/// A builder for the new function, and the map from old values to new ones.
pub struct Rewriter<'a> {
    /// The function that is being read.
    pub source: &'a Function,
    /// Adds to the new function.
    pub builder: Builder,
    map: Vec<Option<Value>>,
    /// The definition and the number of operands of the operation that the next ones stand for.
    original: Option<(&'static OpDef, usize)>,
}

impl<'a> Rewriter<'a> {
    /// Starts a function with the source's name, meshes, facts and parameters.
    pub fn new(source: &'a Function) -> Result<Self> {
        let mut rewriter = Self::without_params(source);
        rewriter.copy_params()?;
        Ok(rewriter)
    }

    /// As [`Self::new`], with other facts.
    pub(crate) fn with_facts(source: &'a Function, facts: Facts) -> Result<Self> {
        let mut rewriter = Self::without_params(source);
        rewriter.builder.function_mut().facts = facts.into();
        rewriter.copy_params()?;
        Ok(rewriter)
    }

    /// As [`Self::new`], leaving the parameters to the caller.
    pub(crate) fn without_params(source: &'a Function) -> Self {
        let (name, meshes, facts) = (source.name.clone(), source.meshes.clone(), source.facts.clone());
        // Room that is never used costs nothing, while growing would copy it all.
        let (ops, values) = (Vec::with_capacity(2 * source.ops.len()), Vec::with_capacity(2 * source.values.len()));
        let (unkept, pipeline) = (source.unkept.clone(), source.pipeline.clone());
        let mut builder =
            Builder::resume(Function { name, meshes, facts, ops, values, unkept, pipeline, ..Function::default() });
        builder.avoid_symbols_of(source);
        Self { source, builder, map: vec![None; source.values.len()], original: None }
    }

    fn copy_params(&mut self) -> Result<()> {
        self.source.params.iter().try_for_each(|param| self.copy_param(param).map(drop))
    }

    fn copy_param(&mut self, param: &Param) -> Result<Value> {
        let old = self.source.value(param.value);
        let value = self.builder.argument(&old.name, Type::clone(&old.ty))?;
        let global = self.checked(param.global.as_ref())?;
        *self.builder.function_mut().params.last_mut().expect("just added") = Param { value, global, ..param.clone() };
        self.copy_choices(param.value, value);
        self.set(param.value, value);
        Ok(value)
    }

    /// The choices about an operation go only to one like it. Another has other loops and members.
    fn copy_choices(&mut self, old: Value, new: Value) {
        if self.source.choices.of(old).is_empty() || !self.builder.function().choices.of(new).is_empty() {
            return;
        }
        let made = self.builder.open_ops().last().filter(|op| op.results.first() == Some(&new));
        let is_alike = made.is_some_and(|op| self.original == Some((op.def, op.operands.len())));
        for choice in self.source.choices.of(old).iter().filter(|choice| is_alike || matches!(choice, Choice::Share(_)))
        {
            let choice = choice.map_dims(|dim| self.builder.simplify(dim));
            self.builder.function_mut().choices.add(new, choice);
        }
    }

    fn checked(&self, ty: Option<&Type>) -> Result<Option<Type>> {
        ty.map(|ty| self.builder.checked(ty)).transpose()
    }

    /// The new value that stands for an old one.
    pub fn get(&mut self, old: Value) -> Result<Value> {
        let data = self.source.value(old);
        match (self.map[old.index()], data.literal) {
            (Some(new), _) => Ok(new),
            (None, Some(number)) => self.builder.literal(number, data.ty.element),
            (None, None) => Err(error!(Internal, "%{} is used before it is defined", data.name)),
        }
    }

    /// As [`Self::get`], for several values.
    pub fn get_all(&mut self, old: &[Value]) -> Result<Values> {
        old.iter().map(|&value| self.get(value)).collect()
    }

    /// Lets `new` stand for `old`, and changes neither.
    pub fn set(&mut self, old: Value, new: Value) {
        self.map[old.index()] = Some(new);
    }

    /// As [`Self::set`]; a new value with no name or layout of its own also takes the old one's.
    pub fn replace(&mut self, old: Value, new: Value) {
        let data = self.source.value(old);
        let dist = data.ty.dist.as_ref().map(|layout| layout.map_dims(|dim| self.builder.simplify(dim)));
        let target = self.builder.function_mut().value_mut(new);
        if target.derived && target.literal.is_none() {
            (target.name, target.derived) = (data.name.clone(), data.derived);
            if target.ty.dist.is_none() && dist.is_some() {
                let ty = target.ty.with_dist(dist);
                target.ty = if ty == *data.ty { data.ty.clone() } else { ty.into() };
            }
            self.copy_choices(old, new);
        }
        self.set(old, new);
    }

    /// Makes the next operations stand for `op`, with names borrowed from its result.
    pub fn stand_for(&mut self, op: &Op) {
        self.builder.set_origin(op.origin.clone());
        self.original = Some((op.def, op.operands.len()));
    }

    /// Copies an operation, inferring its types anew, and gives its new results.
    pub fn copy(&mut self, op: &'a Op) -> Result<Values> {
        self.copy_with(op, &mut |rewriter, inner| rewriter.copy(inner).map(drop))
    }

    /// As [`Self::copy`], where `visit` handles each operation of its regions.
    pub(crate) fn copy_with(
        &mut self,
        op: &'a Op,
        visit: &mut dyn FnMut(&mut Self, &'a Op) -> Result<()>,
    ) -> Result<Values> {
        let regions = op.regions.iter().map(|region| self.copy_region(region, visit)).collect::<Result<_>>()?;
        self.stand_for(op);
        let operands = self.get_all(&op.operands)?;
        let declared = match op.def.semantics {
            super::Semantics::Opaque { .. } => self.types_of(&op.results)?,
            _ => Vec::new(),
        };
        // A -1 is spelled out while it can be: once a symbol beside it is bound to 0, it means nothing.
        let attrs = OpDef::spelled_out(&op.attrs, || self.source.ty(op.result()).shape.clone());
        let results = self.builder.emit_with(op.def, &operands, attrs, regions, &declared);
        let results = results.map_err(|error| op.origin.blame(error))?;
        op.results.iter().zip(&results).for_each(|(&old, &new)| self.replace(old, new));
        Ok(results)
    }

    fn types_of(&self, old: &[Value]) -> Result<Vec<Type>> {
        old.iter().map(|&value| self.builder.checked(self.source.ty(value))).collect()
    }

    fn copy_region(
        &mut self,
        region: &'a Block,
        visit: &mut dyn FnMut(&mut Self, &'a Op) -> Result<()>,
    ) -> Result<Block> {
        let types = self.types_of(&region.params)?;
        let params = self.builder.begin_region(&types)?;
        region.params.iter().zip(params).for_each(|(&old, new)| self.replace(old, new));
        region.ops.iter().try_for_each(|op| visit(self, op))?;
        let results = self.get_all(&region.results)?;
        self.builder.end_region(&results)
    }

    /// Copies the outputs and gives the new function.
    pub fn finish(mut self) -> Result<Function> {
        for output in &self.source.outputs {
            let value = self.get(output.value)?;
            let (value, global) = (self.builder.materialised(value)?, self.checked(output.global.as_ref())?);
            self.builder.function_mut().outputs.push(Output { value, global, ..output.clone() });
        }
        Ok(self.builder.finish())
    }

    /// Copies all operations and finishes.
    pub(crate) fn copy_rest(mut self) -> Result<Function> {
        for op in &self.source.ops {
            self.copy(op)?;
        }
        self.finish()
    }
}

impl Function {
    /// The same function with every type inferred anew under its facts.
    pub(crate) fn retyped(&self) -> Result<Self> {
        Rewriter::new(self)?.copy_rest()
    }

    /// The same function with each composite replaced by its insides.
    pub fn without_composites(&self) -> Result<Self> {
        let mut rewriter = Rewriter::new(self)?;
        rewriter.builder.expand_composites(true);
        // The choices name the members of composites, which are gone.
        Ok(Self { choices: Choices::default(), ..rewriter.copy_rest()? })
    }
}
