//! Walks regions, with calls inlined, and hands each operation to its operator.

use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::ir::{Origin, Value, Values};
use irc_dialects::shape::{Constraint, Dim};
use irc_dialects::{Result, ensure, error};
use rustc_hash::FxHashMap;

use super::broadcasts::Broadcasts;
use super::manual::Devices;
use super::node::Node;
use super::operators::{self, Operator};
use super::pins::Meshes;
use super::support::{MAX_SIZE, size_of};
use super::syntax::{Id, Module, Op, Region, TensorType};
use crate::import::emitter::Emitter;

pub struct Reader<'m> {
    pub module: &'m Module<'m>,
    file: &'m str,
    pub meshes: Meshes<'m>,
    pub broadcasts: Broadcasts,
    /// The weight that each large constant has become, by the offset of its operation.
    pub weights: FxHashMap<usize, Value>,
    /// What each comparison of two sizes states.
    pub comparisons: FxHashMap<Value, Constraint>,
    /// Those of the manual computation that is being read, if any.
    pub devices: Option<Devices>,
    /// The tensors of each value of the text: one, or those of a tuple.
    values: Vec<Values>,
    /// The function that is being inlined, if any, and the scope of names that its call has.
    callee: Option<(&'m str, String)>,
    /// Loops are read more than once, which the count before the import leaves out.
    size: usize,
}

impl<'m> Reader<'m> {
    pub fn new(module: &'m Module<'m>, file: &'m str) -> Self {
        Self {
            module,
            file,
            meshes: Meshes::new(module),
            broadcasts: Broadcasts::default(),
            weights: FxHashMap::default(),
            comparisons: FxHashMap::default(),
            devices: None,
            values: vec![Values::new(); module.value_count()],
            callee: None,
            size: 0,
        }
    }

    fn tensors_of(&self, ids: &[Id]) -> Values {
        ids.iter().flat_map(|id| &self.values[id.0]).copied().collect()
    }

    /// Lets values of the text stand for these tensors, which must fit their types.
    fn bind(&mut self, b: &mut Emitter, ids: &[Id], tensors: &[Value]) -> Result<()> {
        let count: usize = ids.iter().map(|&id| self.module.value(id).ty.tensors().count()).sum();
        ensure!(count == tensors.len(), Invalid, "{} values are given where the types state {count}", tensors.len());
        let mut tensors = tensors.iter();
        for &id in ids {
            let stated = self.module.value(id).ty.tensors().zip(tensors.by_ref());
            self.values[id.0] = stated.map(|(ty, &x)| conform(b, x, ty).map(|()| x)).collect::<Result<_>>()?;
        }
        Ok(())
    }

    /// Adds the operations of a region where the emitter stands, and gives its results.
    pub fn region(&mut self, b: &mut Emitter, region: &'m Region<'m>, arguments: &[Value]) -> Result<Values> {
        let origin = b.origin().clone();
        self.bind(b, &region.params, arguments)?;
        region.ops.iter().try_for_each(|op| self.operation(b, op))?;
        b.set_origin(origin);
        Ok(self.tensors_of(&region.results))
    }

    /// As [`Self::region`], for the body of a function that `call` names.
    pub fn inline(&mut self, b: &mut Emitter, call: &'m Op<'m>, arguments: &[Value]) -> Result<Values> {
        let found = operators::callee_of(call).and_then(|name| self.module.functions.get_key_value(name));
        let (name, function) = found.ok_or_else(|| error!(Invalid, "it names no function"))?;
        let body = function.body.as_ref().ok_or_else(|| error!(Invalid, "`@{name}` has no body"))?;
        let mut arguments = Values::from(arguments);
        for (argument, attrs) in arguments.iter_mut().zip(&function.param_attrs) {
            *argument = self.meshes.constrain(b, *argument, attrs.get("sdy.sharding"))?;
        }
        let scope = self.located(call).unwrap_or_default();
        let caller = self.callee.replace((name, scope));
        let results = self.region(b, body, &arguments);
        self.callee = caller;
        let mut results = results?;
        for (result, attrs) in results.iter_mut().zip(&function.result_attrs) {
            *result = self.meshes.constrain(b, *result, attrs.get("sdy.sharding"))?;
        }
        Ok(results)
    }

    /// The name in an operation's location. In a function, JAX gives it from the place of the call.
    fn located(&self, op: &Op<'_>) -> Option<String> {
        /// Longer names are cut, since each call adds its own to all that it holds.
        const LONGEST_SCOPE: usize = 512;
        let mut name = self.module.name_at(&op.location)?;
        while let Some((_, rest)) =
            name.split_once(")/").filter(|(head, _)| head.starts_with("jit(") && !head.contains('/'))
        {
            name = rest;
        }
        Some(match &self.callee {
            Some((_, scope)) if !scope.is_empty() => format!("{scope:.LONGEST_SCOPE$}/{name}"),
            _ => name.to_owned(),
        })
    }

    fn label(&self, op: &Op<'_>) -> Arc<str> {
        let written = op.results.first().map_or("", |&result| self.module.value(result).name);
        match (self.located(op), &self.callee) {
            (Some(name), _) => name.into(),
            (None, Some((callee, _))) if !written.is_empty() => format!("{callee}.{written}").into(),
            _ => written.into(),
        }
    }

    fn operation(&mut self, b: &mut Emitter, op: &'m Op<'m>) -> Result<()> {
        let operator = operators::find(&operators::name_of(op));
        let operator = operator.ok_or_else(|| error!(Internal, "`{}` was not reported as lacking", op.name))?;
        let origin = Origin { operation: operator.name, value: self.label(op), offset: Some(op.offset) };
        b.set_origin(origin.clone());
        // Only the innermost operation is named in an error.
        self.lower(b, op, operator).map_err(|error| match error.place() {
            Some(_) => error,
            None => origin.blame(error).locate(self.file, self.module.text),
        })
    }

    fn lower(&mut self, b: &mut Emitter, op: &'m Op<'m>, operator: &Operator) -> Result<()> {
        self.size += size_of(op);
        ensure!(self.size <= MAX_SIZE, Unsupported, "reading the program takes over {MAX_SIZE} operations and values");
        let (operands, first_new) = (self.tensors_of(&op.operands), b.function().values().len());
        let mut results = operator.lower(b, &mut Node { reader: self, op, operands })?;
        for &result in &results {
            if result.index() >= first_new && b.function().value(result).derived {
                let name = b.origin().value.clone();
                b.set_name(result, name);
            }
        }
        for (result, sharding) in results.iter_mut().zip(op.attrs.list("sdy.sharding")) {
            *result = self.meshes.constrain(b, *result, Some(sharding))?;
        }
        self.bind(b, &op.results, &results)
    }
}

/// An error unless a value has the type that the text states. A size that only the text knows becomes a fact.
pub fn conform(b: &mut Emitter, x: Value, stated: &TensorType) -> Result<()> {
    let clash = |b: &Emitter| error!(Invalid, "a value of {} is stated to be {stated}", b.ty(x).with_dist(None));
    if b.element(x) != stated.element || b.rank(x) != stated.dims.len() {
        return Err(clash(b));
    }
    for (axis, size) in stated.dims.iter().enumerate().filter_map(|(axis, size)| Some((axis, Dim::from((*size)?)))) {
        if b.ty(x).shape[axis] != size {
            b.require(Constraint::equal(b.size(x, axis), size)).map_err(|_| clash(b))?;
        }
    }
    Ok(())
}
