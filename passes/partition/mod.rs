//! The `partition` pass: turns a completed program into the program of one rank.
//!
//! Completion states only the layouts of values. How each operation gets from its operands' layouts to its result's
//! is found by the same search, run again on the primitives.

mod bucket;
mod costs;
mod indexed;
mod local;
mod moves;
mod windows;

use std::rc::Rc;
use std::sync::Arc;

pub use costs::{CollectiveCost, Costs, costs};
use irc_dialects::dist::{Collective, Layout, Mesh, Transfer};
use irc_dialects::ir::{Builder, Function, Op, Output, Param, Rewriter, Type, Value, Values};
use irc_dialects::{Result, ensure};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::local::Split;
use self::moves::Need;
use crate::Context;
use crate::completion::route::layout;
use crate::completion::{Plan, StrategyId, TypeId};

struct Partitioner<'a> {
    source: &'a Function,
    plan: Plan<'a>,
    builder: Builder,
    context: &'a mut Context,
    /// For each value of the source, the layouts in which this rank has it so far. The stated one is the first.
    copies: Vec<SmallVec<[(TypeId, Value); 1]>>,
    /// The values that got a copy, in order, so that those made in a region can be forgotten after it.
    copied: Vec<Value>,
    local_types: FxHashMap<TypeId, Type>,
    splits: FxHashMap<StrategyId, Rc<Split>>,
    /// The results of permutes that shift, with what they read.
    shifted: FxHashMap<Value, (Transfer, Values)>,
    /// The halos fetched so far in the open block, which other windows over the same rows share.
    halos: FxHashMap<(Transfer, Values), Value>,
    /// How many collectives have each name.
    names: FxHashMap<String, usize>,
}

pub fn run(function: &Function, context: &mut Context) -> Result<Function> {
    if function.meshes.is_empty() || function.is_partitioned() {
        return Ok(function.clone());
    }
    Mesh::world_size(&function.meshes)?;
    let source = &function.without_composites()?;
    let mut partitioner = Partitioner {
        source,
        plan: Plan::find(source)?,
        builder: Rewriter::without_params(source).builder,
        context,
        copies: vec![SmallVec::new(); source.values.len()],
        copied: Vec::new(),
        local_types: FxHashMap::default(),
        splits: FxHashMap::default(),
        shifted: FxHashMap::default(),
        halos: FxHashMap::default(),
        names: FxHashMap::default(),
    };
    source.params.iter().try_for_each(|param| partitioner.param(param))?;
    partitioner.block(&source.ops)?;
    source.outputs.iter().enumerate().try_for_each(|(at, output)| partitioner.output(at, output))?;
    let mut partitioned = partitioner.finish();
    windows::drop_unread_permutes(&mut partitioned);
    bucket::join_small_all_reduces(&mut partitioned.ops)?;
    bucket::share_reasons(&partitioned, context);
    Ok(partitioned)
}

impl<'a> Partitioner<'a> {
    fn finish(self) -> Function {
        self.builder.finish()
    }

    fn global(&self, id: TypeId) -> &Type {
        self.plan.catalogue.ty(id)
    }

    fn local_type(&mut self, id: TypeId) -> &Type {
        self.local_types.entry(id).or_insert_with(|| self.plan.catalogue.ty(id).local(&self.source.facts))
    }

    fn name(&self, value: Value) -> &'a Arc<str> {
        &self.source.value(value).name
    }

    fn param(&mut self, param: &Param) -> Result<()> {
        let id = self.plan.result(self.plan.graph.values[param.value.index()].1);
        let local = self.local_type(id).clone();
        let value = self.builder.argument(self.name(param.value), local)?;
        let added = Param { value, global: Some(self.global(id).clone()), weight: param.weight.clone() };
        *self.builder.function_mut().params.last_mut().expect("just added") = added;
        self.copies[param.value.index()].push((id, value));
        Ok(())
    }

    fn output(&mut self, at: usize, output: &Output) -> Result<()> {
        let id = self.plan.result(self.plan.graph.exits[at]);
        let value = self.fetch(output.value, id, Need::Returned)?;
        let (value, global) = (self.builder.materialised(value)?, Some(self.global(id).clone()));
        self.builder.function_mut().outputs.push(Output { name: output.name.clone(), value, global });
        Ok(())
    }

    fn block(&mut self, ops: &'a [Op]) -> Result<()> {
        for op in ops {
            self.builder.set_origin(op.origin.clone());
            let first_new = self.builder.function().values.len();
            let results = if op.def.is_primitive() {
                self.primitive(op).map(|result| [result][..].into())
            } else {
                self.opaque(op)
            };
            for (&old, new) in op.results.iter().zip(results.map_err(|error| op.origin.blame(error))?) {
                let (data, target) = (self.source.value(old), self.builder.function_mut().value_mut(new));
                if new.index() >= first_new && target.derived {
                    (target.name, target.derived) = (data.name.clone(), data.derived);
                }
                self.define(old, new)?;
            }
        }
        Ok(())
    }

    /// Takes a value as it was computed, and brings it to its stated layout.
    fn define(&mut self, old: Value, new: Value) -> Result<()> {
        let (producer, holder) = self.plan.graph.values[old.index()];
        let (computed, stated) = (self.plan.result(producer), self.plan.result(holder));
        self.copies[old.index()].push((computed, new));
        if computed != stated {
            let new = self.follow(old, (computed, new), stated, Need::Pinned)?;
            self.copies[old.index()] = [(stated, new)].into();
        }
        Ok(())
    }

    fn fetch_whole(&mut self, value: Value, op: &'a Op) -> Result<Value> {
        let ty = self.source.ty(value);
        let held = self.copies[value.index()].first().map(|copy| layout(self.global(copy.0)).mesh);
        let whole = Layout::replicated(held.unwrap_or(self.source.meshes[0]), ty.rank());
        let id = self.plan.catalogue.type_id(ty.with_dist(Some(whole.into())));
        self.warn_of_gather(op, value, id, |_| false);
        self.fetch(value, id, Need::Operand(op))
    }

    /// An operation without a description runs whole on every rank, but for what a branch or a loop carries.
    fn opaque(&mut self, op: &'a Op) -> Result<Values> {
        ensure!(
            Collective::of(op.def).is_none(),
            Invalid,
            "a collective cannot be partitioned again; use `dist.reshard`"
        );
        let producers: Vec<_> = op.results.iter().map(|result| self.plan.graph.values[result.index()].0).collect();
        let carried = if op.regions.is_empty() { &[] } else { &producers[..] };
        // The carried values are the last of each list, and each list is one more input of their nodes.
        let mut port = 0;
        let mut fetch_list = |this: &mut Self, values: &[Value], carries: bool| -> Result<Values> {
            let (whole, rest) = values.split_at(values.len() - if carries { carried.len() } else { 0 });
            let mut fetched: Values = whole.iter().map(|&value| this.fetch_whole(value, op)).collect::<Result<_>>()?;
            for (&value, &node) in rest.iter().zip(carried) {
                fetched.push(this.fetch(value, this.plan.types(node)[port], Need::Operand(op))?);
            }
            port += usize::from(carries);
            Ok(fetched)
        };
        let operands = fetch_list(self, &op.operands, op.regions.iter().any(|region| !region.params.is_empty()))?;
        let declared: Vec<Type> =
            producers.iter().map(|&node| self.local_type(self.plan.result(node)).clone()).collect();
        let mut regions = Vec::new();
        for region in &op.regions {
            let (outside, params) = (self.copied.len(), self.builder.begin_region(&declared[..region.params.len()])?);
            for (&old, new) in region.params.iter().zip(params) {
                self.builder.set_name(new, self.name(old).clone());
                self.define(old, new)?;
            }
            let halos = std::mem::take(&mut self.halos);
            self.block(&region.ops)?;
            self.halos = halos;
            self.builder.set_origin(op.origin.clone());
            let yielded = fetch_list(self, &region.results, true)?;
            regions.push(self.builder.end_region(&yielded)?);
            for value in self.copied.split_off(outside) {
                self.copies[value.index()].pop();
            }
        }
        self.builder.emit_with(op.def, &operands, op.attrs.clone(), regions, &declared)
    }
}
