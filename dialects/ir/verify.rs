//! The verifier. A function is well formed when:
//!
//! - each value is defined once, before its uses, in a block that those uses can see;
//! - each result has the type that its operation infers;
//! - each layout fits its shape and a mesh of the function;
//! - parameters have distinct names, and so do outputs of different values;
//! - a result has the rank of its global type, and its element type or that of its terms;
//! - a weight's data have its type.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Function, Op, Rewriter, Type, Value};
use crate::{Quoted, Result, ensure};

impl Function {
    pub(crate) fn verify(&self) -> Result<()> {
        self.verify_structure()?;
        let mut rewriter = Rewriter::new(self)?;
        self.ops.iter().try_for_each(|op| verify_types(&mut rewriter, op))
    }

    /// All but the result types, which are right by construction in a function fresh from a builder.
    pub(crate) fn verify_structure(&self) -> Result<()> {
        self.verify_signature()?;
        let mut scopes = Scopes { function: self, state: vec![State::Undefined; self.values.len()] };
        self.params.iter().try_for_each(|param| scopes.define(param.value))?;
        scopes.block(&self.ops)?;
        self.outputs.iter().try_for_each(|output| scopes.read(output.value))
    }

    fn verify_signature(&self) -> Result<()> {
        let mut names = FxHashSet::default();
        for param in &self.params {
            let (name, ty) = (Quoted(&self.value(param.value).name), self.global_type(param));
            ensure!(names.insert(name.0), Invalid, "there are two parameters named %{name}");
            self.verify_layout(ty).map_err(|error| error.context(format_args!("%{name}")))?;
            if let Some(data) = param.weight.as_ref().and_then(|weight| weight.data.as_ref()) {
                ensure!(data.ty() == ty.with_dist(None), Invalid, "%{name} is {ty}, but its data are {}", data.ty());
            }
        }
        ensure!(!self.outputs.is_empty(), Invalid, "the function returns nothing");
        let mut outputs = FxHashMap::default();
        for output in &self.outputs {
            let first = *outputs.entry(&output.name).or_insert(output.value);
            ensure!(first == output.value, Invalid, "two different results are named {}", Quoted(&output.name));
            let (ty, global) = (self.ty(output.value), self.output_type(output));
            let fits = [global.element, global.held_element()].contains(&ty.element) && ty.rank() == global.rank();
            ensure!(fits, Invalid, "the result {} is {ty}, which is no part of {global}", Quoted(&output.name));
            self.verify_layout(global)?;
        }
        Ok(())
    }

    fn verify_layout(&self, ty: &Type) -> Result<()> {
        let Some(layout) = &ty.dist else { return Ok(()) };
        ensure!(
            self.meshes.contains(&layout.mesh.declared()),
            Invalid,
            "the mesh `{}` is not declared",
            layout.mesh.name()
        );
        layout.validate(ty, &self.facts)
    }
}

fn verify_types<'a>(rewriter: &mut Rewriter<'a>, op: &'a Op) -> Result<()> {
    let results = rewriter.copy_with(op, &mut verify_types)?;
    ensure!(results.len() == op.results.len(), Invalid, "{} has the wrong number of results", op.origin);
    for (&old, new) in op.results.iter().zip(results) {
        let (stated, inferred) = (rewriter.source.ty(old), rewriter.builder.ty(new));
        let same = stated.element == inferred.element && stated.shape == inferred.shape;
        ensure!(same, Invalid, "{}: `{}` gives {inferred}, not {stated}", op.origin, op.def.name);
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    Visible,
    OutOfScope,
}

struct Scopes<'a> {
    function: &'a Function,
    state: Vec<State>,
}

impl Scopes<'_> {
    fn define(&mut self, value: Value) -> Result<()> {
        let data = self.function.value(value);
        let first = std::mem::replace(&mut self.state[value.index()], State::Visible) == State::Undefined;
        ensure!(first, Invalid, "%{} is defined twice", Quoted(&data.name));
        self.function.verify_layout(&data.ty).map_err(|error| error.context(format_args!("%{}", Quoted(&data.name))))
    }

    fn read(&self, value: Value) -> Result<()> {
        let data = self.function.value(value);
        let visible = data.literal.is_some() || self.state[value.index()] == State::Visible;
        ensure!(visible, Invalid, "%{} is used where it is not defined", Quoted(&data.name));
        Ok(())
    }

    fn block(&mut self, ops: &[Op]) -> Result<()> {
        for op in ops {
            op.operands.iter().try_for_each(|&operand| self.read(operand)).map_err(|error| op.origin.blame(error))?;
            for region in &op.regions {
                region.params.iter().try_for_each(|&param| self.define(param))?;
                self.block(&region.ops)?;
                region.results.iter().try_for_each(|&result| self.read(result))?;
                for value in region.params.iter().chain(region.ops.iter().flat_map(|inner| &inner.results)) {
                    self.state[value.index()] = State::OutOfScope;
                }
            }
            op.results
                .iter()
                .try_for_each(|&result| self.define(result))
                .map_err(|error| error.at(op.origin.offset))?;
        }
        Ok(())
    }
}
