//! The `fusion` pass: puts every primitive but the views into a `fusion.group`, which becomes one kernel.
//!
//! `sink` makes the first patterns, and `attention`, `vertical`, `recompute` and `horizontal` merge them in the `graph`.
//! Whether a set of operations can be one kernel is for `plan` to say, to the stages and to the lowering alike.

pub mod attention;
mod catalog;
mod cost;
mod count;
mod emit;
mod gelu;
mod graph;
mod group;
mod horizontal;
pub mod index;
mod memory;
mod order;
mod plan;
mod products;
mod reads;
mod recompute;
mod route;
mod segment;
mod sink;
mod stage;
mod vertical;

use std::borrow::Cow;

use irc_dialects::Result;
use irc_dialects::fusion::GROUP;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Rewriter, Value};
use irc_dialects::tensor::{EINSUM, einsum_in_pairs};
use rustc_hash::{FxHashMap, FxHashSet};

use self::catalog::Catalog;
pub use self::cost::{Costs, body_cost};
pub use self::count::{is_complete, kernel_count};
pub use self::gelu::Gelu;
use self::graph::Graph;
pub use self::group::{Group, Node};
pub use self::plan::{KernelPlan, Nest, Refusal, Role, Root, is_wide};
pub use self::reads::Use;
pub use self::route::{Level, Space, mentions};
use self::segment::Segment;
pub use self::stage::STAGES;
use self::stage::{Stage, Stages};
use crate::carried::Carried;
use crate::constants::Constants;
use crate::{Context, Topic};

pub fn run(function: &Function, context: &mut Context, costs: &Costs) -> Result<Function> {
    let stages = Stages::without(&context.disabled_stages)?;
    let mut is_plain = true;
    function.walk(|op| is_plain &= !op.def.is_composite() && op.def != &GROUP && !is_chain_of_products(op));
    let (mut function, ops) = if is_plain {
        (function.without_operations(), Cow::Borrowed(&function.ops[..]))
    } else {
        let mut function = primitives(function)?;
        let ops = std::mem::take(&mut function.ops);
        (function, Cow::Owned(ops))
    };
    // Each group has its own values for what it reads and yields.
    function.values_mut().reserve(2 * ops.len());
    let (constants, positions) = (Constants::among(&function, &ops), vec![u32::MAX; function.values().len()]);
    let carried = Carried::among(&function, &ops);
    let mut fuser = Fuser { stages, costs, context, catalog: Catalog::default(), constants, carried, positions };
    let results: Vec<Value> = function.outputs().iter().map(|output| output.value).collect();
    function.ops = fuser.block(&mut function, ops, &results)?;
    Ok(function)
}

fn is_chain_of_products(op: &Op) -> bool {
    op.def == &EINSUM && op.operands.len() > 2
}

/// The function with its composites taken apart. A group that it has already is kept if it makes one kernel.
fn primitives(function: &Function) -> Result<Function> {
    fn copy<'a>(rewriter: &mut Rewriter<'a>, op: &'a Op) -> Result<()> {
        if is_chain_of_products(op) {
            rewriter.stand_for(op);
            let operands = rewriter.get_all(&op.operands)?;
            let product = einsum_in_pairs(&mut rewriter.builder, &operands, op.attrs.clone())?;
            rewriter.replace(op.result(), product);
            return Ok(());
        }
        let is_kernel = || Group::new(rewriter.source, op).is_ok_and(|group| group.plan().is_ok());
        if op.def != &GROUP || is_kernel() {
            return rewriter.copy_with(op, &mut copy).map(drop);
        }
        let region = &op.regions()[0];
        let forward = |rewriter: &mut Rewriter, from: &[Value], to: &[Value]| {
            from.iter().zip(to).try_for_each(|(&from, &to)| rewriter.get(from).map(|new| rewriter.replace(to, new)))
        };
        forward(rewriter, &op.operands, &region.params)?;
        region.ops.iter().try_for_each(|inner| copy(rewriter, inner))?;
        forward(rewriter, &region.results, &op.results)
    }
    let mut rewriter = Rewriter::new(function)?;
    rewriter.builder.expand_composites(true);
    function.ops.iter().try_for_each(|op| copy(&mut rewriter, op))?;
    rewriter.finish()
}

struct Fuser<'a> {
    stages: Stages,
    costs: &'a Costs,
    context: &'a mut Context,
    catalog: Catalog,
    constants: Constants,
    carried: Carried,
    positions: Vec<u32>,
}

impl Fuser<'_> {
    fn block(&mut self, function: &mut Function, mut ops: Cow<[Op]>, results: &[Value]) -> Result<Vec<Op>> {
        if ops.iter().any(|op| !op.regions().is_empty()) {
            for region in ops.to_mut().iter_mut().filter(|op| op.def != &GROUP).flat_map(|op| op.regions_mut()) {
                region.ops = self.block(function, std::mem::take(&mut region.ops).into(), &region.results)?;
            }
        }
        // Nothing moves past an operation that binds symbols, since others can need them without reading its results.
        let segments: Vec<&[Op]> = ops.split_inclusive(|op| !op.defined_symbols().is_empty()).collect();
        let mut last_needed: FxHashMap<Value, usize> = FxHashMap::default();
        for (number, ops) in segments.iter().enumerate().skip(1) {
            ops.iter().for_each(|op| op.for_each_use(|value| _ = last_needed.insert(value, number)));
        }
        last_needed.extend(results.iter().map(|&result| (result, usize::MAX)));
        let mut fused = Vec::new();
        for (number, ops) in segments.into_iter().enumerate() {
            let escapes = |value| last_needed.get(&value).is_some_and(|&last| last > number);
            let pieces = self.segment(function, ops, &escapes)?;
            emit::operations(function, ops, pieces, &mut fused);
        }
        Ok(fused)
    }

    fn segment(
        &mut self,
        function: &Function,
        ops: &[Op],
        escapes: &(dyn Fn(Value) -> bool + Sync),
    ) -> Result<Vec<emit::FusedOp>> {
        let mut entries: Vec<_> = ops.iter().map(|op| self.catalog.entry(function, op)).collect::<Result<_>>()?;
        // With no entry, an operation is left out of all patterns.
        let mut isolated = FxHashSet::default();
        for (position, (op, entry)) in ops.iter().zip(&mut entries).enumerate() {
            if entry.take_if(|entry| !entry.is_view && self.carried.isolates(function, op)).is_some() {
                isolated.insert(position);
            }
        }
        for (position, op) in ops.iter().enumerate() {
            op.results.iter().for_each(|result| self.positions[result.index()] = position as u32);
        }
        let mut products_before = vec![0];
        for (position, entry) in entries.iter().enumerate() {
            let is_product = entry.as_ref().is_some_and(|entry| entry.description.is_contraction());
            products_before.push(products_before[position] + u32::from(is_product));
        }
        let segment = Segment {
            products_before,
            function,
            ops,
            entries,
            positions: &self.positions,
            escapes,
            constants: &self.constants,
            costs: self.costs,
        };
        let stages = self.stages;
        let mut graph = Graph::new(&segment, &mut self.catalog, sink::patterns(&segment, stages.has(Stage::Sink)));
        merge(&mut graph, stages);
        let mut pieces = graph.pieces();
        for piece in &mut pieces {
            if let emit::FusedOp::Single(op) = *piece
                && isolated.contains(&op)
            {
                *piece = emit::alone(&segment, op)?;
            }
        }
        if self.context.explains {
            explain(&mut graph, &self.carried, self.context);
        }
        Ok(pieces)
    }
}

/// Runs the stages that follow `sink`.
fn merge(graph: &mut Graph, stages: Stages) {
    if stages.has(Stage::Attention) {
        graph.fuse_attention();
    }
    for stage in [Stage::ReduceMap, Stage::Epilogue, Stage::Anchor] {
        graph.grow(stages, stage);
    }
    if stages.has(Stage::Recompute) {
        graph.recompute();
        graph.grow(stages, Stage::Anchor);
    }
    if stages.has(Stage::Horizontal) {
        graph.merge_siblings();
        graph.grow(stages, Stage::Anchor);
        graph.merge_independent();
    }
}

/// Records, for each value that goes from one kernel to another, why the two are not one.
fn explain(graph: &mut Graph, carried: &Carried, context: &mut Context) {
    let function = graph.segment.function;
    for consumer in graph.in_order() {
        let mut seen = FxHashSet::default();
        for (producer, value) in graph.producers(consumer).collect::<Vec<_>>() {
            let reader = &graph.segment.ops[graph.patterns[consumer].members[0]];
            if graph.kind(producer).is_none() || reader.results.is_empty() || !seen.insert(value) {
                continue;
            }
            let text = match graph.kind(consumer) {
                Some(_) => graph.refusal(producer, consumer).to_string(),
                None if reader.def.is_primitive() && carried.isolates(function, reader) => {
                    format!("`{}` works in place on what a loop carries", reader.def.name)
                }
                None => format!("`{}` is no kernel, and takes it from memory", reader.def.name),
            };
            let (name, other) = (&function.value(value).name, &function.value(graph.anchor(consumer)).name);
            context.explain(Topic::Unfused, name, Some(other), || text);
        }
    }
}
