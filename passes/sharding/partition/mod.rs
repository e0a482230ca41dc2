//! The `partition` pass: turns a completed program into the program of one rank.
//!
//! It chooses nothing. `flat` reads how each primitive is split, `local` does one rank's part of it, and `moves` brings
//! values into the layouts that this takes.

mod bucket;
mod causes;
mod explicit;
mod flat;
mod indexed;
mod joint;
mod local;
mod loops;
mod moves;
mod ring;
mod windows;

use std::rc::Rc;
use std::sync::Arc;

use irc_dialects::dist::{Collective, Layout, Mesh, Transfer};
use irc_dialects::internal::*;
use irc_dialects::ir::{Builder, Function, Op, Origin, Output, OutputRole, Param, Rewriter, Type, Value, Values};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, cf, ensure};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(super) use self::bucket::join_small_all_reduces;
pub use self::causes::{Account, Cause, Demand, Division};
pub use self::explicit::with_explicit_layouts;
use self::flat::Flat;
use self::local::SplitTypes;
use self::moves::Need;
use crate::Context;
use crate::sharding::catalogue::Catalogue;
use crate::sharding::ids::{StrategyId, TypeId};
use crate::sharding::route::layout;
use crate::sharding::rules::has_rule;
use crate::turns::Turns;

/// This rank's block of a value in one layout.
#[derive(Clone, Copy)]
struct Held {
    ty: TypeId,
    block: Value,
}

struct Partitioner<'a> {
    flat: &'a Flat,
    source: &'a Function,
    catalogue: Catalogue<'a>,
    builder: Builder,
    context: &'a mut Context,
    /// For each value of the source, the layouts in which this rank has it so far. The stated one is the first.
    copies: Vec<SmallVec<[Held; 1]>>,
    /// The values that got a copy, in order, so that those made in a region can be forgotten after it.
    copied: Vec<Value>,
    local_types: FxHashMap<TypeId, Type>,
    split_types: FxHashMap<StrategyId, Rc<SplitTypes>>,
    /// The results of permutes that shift, with what they read.
    shifted: FxHashMap<Value, (Transfer, Values)>,
    /// The halos fetched so far in the open block, which other windows over the same rows share.
    halos: FxHashMap<(Transfer, Values), Value>,
    /// How many collectives have each name.
    names: FxHashMap<String, usize>,
    /// The lengths of the loops, where reasons are wanted, and the product of those of the open ones.
    turns: Turns,
    runs: Dim,
}

pub fn run(function: &Function, context: &mut Context) -> Result<Function> {
    if function.meshes().is_empty() || function.is_partitioned() {
        return Ok(function.clone());
    }
    let mut partitioned = without_buckets(function, context)?;
    join_small_all_reduces(&mut partitioned.ops)?;
    Ok(partitioned)
}

/// The program of one rank, where each all-reduce is still on its own.
pub(super) fn without_buckets(function: &Function, context: &mut Context) -> Result<Function> {
    Mesh::world_size(function.meshes())?;
    let mut partitioned = of_one_rank(function, context)?;
    windows::drop_unread_permutes(&mut partitioned);
    ring::replace_gathers(partitioned, context)
}

/// The flat program and all tables are as large as the result, and are freed on return, before that is tidied.
fn of_one_rank(function: &Function, context: &mut Context) -> Result<Function> {
    let mut catalogue = Catalogue::new(function);
    let flat = &Flat::new(&mut catalogue, &mut context.warnings)?;
    let source = &flat.function;
    let mut partitioner = Partitioner {
        flat,
        source,
        catalogue,
        builder: Rewriter::without_params(source).builder,
        turns: if context.explains { Turns::of(source) } else { Turns::default() },
        runs: Dim::ONE,
        context,
        copies: vec![SmallVec::new(); source.values().len()],
        copied: Vec::new(),
        local_types: FxHashMap::default(),
        split_types: FxHashMap::default(),
        shifted: FxHashMap::default(),
        halos: FxHashMap::default(),
        names: FxHashMap::default(),
    };
    source.params().iter().try_for_each(|param| partitioner.param(param))?;
    partitioner.block(&source.ops)?;
    source.outputs().iter().zip(&flat.returned).try_for_each(|(output, &ty)| partitioner.output(output, ty))?;
    Ok(partitioner.builder.finish())
}

impl<'a> Partitioner<'a> {
    fn global(&self, id: TypeId) -> &Type {
        self.catalogue.ty(id)
    }

    fn local_type(&mut self, id: TypeId) -> &Type {
        self.local_types.entry(id).or_insert_with(|| self.catalogue.ty(id).local(self.source.facts()))
    }

    fn name(&self, value: Value) -> &'a Arc<str> {
        &self.source.value(value).name
    }

    fn param(&mut self, param: &Param) -> Result<()> {
        let id = self.flat.held(param.value);
        let local = self.local_type(id).clone();
        let value = self.builder.argument(self.name(param.value), local)?;
        let added = Param { value, global: Some(self.global(id).clone()), weight: param.weight.clone() };
        *self.builder.function_mut().params_mut().last_mut().expect("just added") = added;
        let name = self.name(param.value).clone();
        self.builder.set_origin(Origin { operation: "", value: name, offset: None });
        let block = self.builder.cast(value, self.global(id).held_element())?;
        self.copies[param.value.index()].push(Held { ty: id, block });
        Ok(())
    }

    fn output(&mut self, output: &Output, id: TypeId) -> Result<()> {
        let mut value = self.fetch(output.value, id, Need::Returned)?;
        if matches!(output.role, Some(OutputRole::Replaces(_))) {
            // Its blocks become an argument's as they are.
            value = self.builder.cast(value, self.global(id).element)?;
        }
        let (value, global) = (self.builder.materialised(value)?, Some(self.global(id).clone()));
        self.builder.function_mut().outputs_mut().push(Output { value, global, ..output.clone() });
        Ok(())
    }

    fn block(&mut self, ops: &'a [Op]) -> Result<()> {
        for op in ops {
            if op.results.first().is_some_and(|&result| self.is_defined(result)) {
                // It has run before its loop.
                continue;
            }
            self.builder.set_origin(op.origin().clone());
            let first_new = self.builder.function().values().len();
            let results =
                if has_rule(op.def) { self.primitive(op).map(|result| [result][..].into()) } else { self.opaque(op) };
            for (&old, new) in op.results.iter().zip(results.map_err(|error| op.origin().blame(error))?) {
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
        let (computed, stated) = (Held { ty: self.flat.computed(old), block: new }, self.flat.held(old));
        self.copies[old.index()].push(computed);
        if computed.ty != stated {
            let block = self.follow(old, computed, stated, Need::Pinned)?;
            self.copies[old.index()] = [Held { ty: stated, block }].into();
        }
        Ok(())
    }

    fn fetch_whole(&mut self, value: Value, op: &'a Op) -> Result<Value> {
        let ty = self.source.ty(value);
        let held = self.copies[value.index()].first().map(|copy| layout(self.global(copy.ty)).mesh);
        let own = layout(self.global(self.flat.computed(op.result()))).mesh;
        let whole = Layout::replicated(held.filter(|held| held.lies_with(own)).unwrap_or(own), ty.rank());
        let id = self.catalogue.type_id(&ty.with_dist(Some(whole.into())));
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
        if op.def == &cf::WHILE {
            self.before_loop(op)?;
        }
        let carried = if op.regions().is_empty() { &[] } else { &op.results[..] };
        // The carried values are the last of each list, and each list is one more operand of their rules.
        let mut port = 0;
        let mut fetch_list = |this: &mut Self, values: &[Value], carries: bool| -> Result<Values> {
            let (whole, rest) = values.split_at(values.len() - if carries { carried.len() } else { 0 });
            let mut fetched: Values = whole.iter().map(|&value| this.fetch_whole(value, op)).collect::<Result<_>>()?;
            for (&value, &result) in rest.iter().zip(carried) {
                let wanted = this.catalogue.port_types(this.flat.strategy(result))[port];
                fetched.push(this.fetch(value, wanted, Need::Operand(op))?);
            }
            port += usize::from(carries);
            Ok(fetched)
        };
        let operands = fetch_list(self, &op.operands, op.regions().iter().any(|region| !region.params.is_empty()))?;
        let computed = op.results.iter().map(|&result| self.global(self.flat.computed(result)));
        let declared: Vec<Type> =
            computed.map(|ty| ty.local(self.source.facts()).with_element(ty.held_element())).collect();
        let mut regions = Vec::new();
        for region in op.regions() {
            let (outside, params) = (self.copied.len(), self.builder.begin_region(&declared[..region.params.len()])?);
            for (&old, new) in region.params.iter().zip(params) {
                self.builder.set_name(new, self.name(old).clone());
                self.define(old, new)?;
            }
            let (halos, runs) = (std::mem::take(&mut self.halos), self.runs);
            self.runs = runs * self.turns.counted(op);
            self.block(&region.ops)?;
            (self.halos, self.runs) = (halos, runs);
            self.builder.set_origin(op.origin().clone());
            let yielded = fetch_list(self, &region.results, true)?;
            regions.push(self.builder.end_region(&yielded)?);
            for value in self.copied.split_off(outside) {
                self.copies[value.index()].pop();
            }
        }
        self.builder.emit_with(op.def, &operands, op.attrs.clone(), regions, &declared)
    }
}
