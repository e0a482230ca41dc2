//! Cuts a completed program into micro-batches, by one more mesh axis that runs in time.
//!
//! The other axes stay as they are, inside each micro-batch. No data can move along the new one: a rank slices what it
//! holds whole, and adds up or joins at the end. So there is little to choose, and an operation that would need more is
//! an error. `reach` says what each node may do, and `options` lists that and prices it.

mod options;
mod reach;
mod rows;

use std::sync::Arc;

use irc_dialects::dist::{Axis, DimLayout, Layout, Mesh, Pipeline};
use irc_dialects::internal::*;
use irc_dialects::ir::{Choice, Choices, Function, LoopSplit, Type, Value};
use irc_dialects::{Error, Quoted, Result, ensure, error};

use self::options::Options;
use self::reach::Reach;
pub use self::rows::Rows;
use super::assignment::Assignment;
use super::graph::{Edge, Graph, NodeId};
use super::propagation::Propagation;
use super::{record, state_layouts};
use crate::Context;
use crate::sharding::NEEDS_WHOLE_BATCH;
use crate::sharding::route::{joinable, layout};

pub fn cut_into_micro_batches(completed: &Function, pipeline: &Pipeline) -> Result<Function> {
    let function = &with_time(completed, pipeline)?;
    let mesh = function.meshes()[0];
    let time = mesh.time().expect("it has just been added");
    let mut found = Assignment::new(function, &mut Context::default(), false)?;
    found.restate();
    let batch = hold_batch_whole(&mut found, pipeline);
    let propagation = Propagation::of_batch(&found.graph, function.facts(), (mesh, time), &batch);
    let reach = Reach::of(&found.graph, function, &propagation, &batch)?;
    Options::new(&mut found, &propagation, &reach).choose()?;

    let (mut cut, reshards) = (function.clone(), found.reshards().collect::<Vec<Edge>>());
    state_layouts(&found, &mut cut);
    *cut.choices_mut() = record::choices(&mut found, &reshards);
    return_whole_batches(&mut cut, function, time);
    Ok(cut)
}

fn mesh_with_time(function: &Function, pipeline: &Pipeline) -> Result<Mesh> {
    let old = function.meshes().first().copied();
    let mut name = String::from("micro");
    while old.is_some_and(|mesh| mesh.axis(&name).is_ok()) {
        name.push('_');
    }
    Mesh::with_time(old, &name, pipeline.micro_batches as i64)
}

fn batch_nodes(graph: &Graph<'_>, function: &Function, pipeline: &Pipeline) -> Vec<NodeId> {
    let arguments = function.arguments().filter(|param| pipeline.batch.contains(&function.value(param.value).name));
    arguments.filter_map(|param| graph.holder(param.value)).collect()
}

/// The function on a mesh that also has an axis in time, which nothing uses yet.
fn with_time(function: &Function, pipeline: &Pipeline) -> Result<Function> {
    pipeline.check(function)?;
    let mesh = mesh_with_time(function, pipeline)?;
    let moved = |ty: &Type| ty.with_dist(ty.dist().as_ref().map(|layout| layout.on(mesh).into()));
    let (mut result, mut choices) = (function.clone(), Choices::default());
    *result.meshes_mut() = vec![mesh];
    for (value, data) in function.all_values().zip(result.values_mut()) {
        if let Some((axis, layout)) = pipeline.axis_in(mesh).zip(data.ty.dist().as_ref()) {
            let (name, axis_name) = (Quoted(&data.name), mesh.axes()[axis].0);
            ensure!(
                !layout.uses(axis),
                Invalid,
                "%{name} is laid along `{axis_name}`, which holds the pipeline's stages"
            );
        }
        data.ty = moved(&data.ty).into();
        for choice in function.choices().of(value) {
            choices.add(
                value,
                match choice {
                    Choice::Split(member, split) => {
                        Choice::Split(*member, LoopSplit { layout: split.layout.on(mesh).into(), ..split.clone() })
                    }
                    Choice::ShareMember(member, ty) => Choice::ShareMember(*member, moved(ty)),
                    Choice::Share(ty) => Choice::Share(moved(ty)),
                },
            );
        }
    }
    result.outputs_mut().iter_mut().for_each(|output| output.global = output.global.as_ref().map(moved));
    *result.choices_mut() = choices;
    Ok(result)
}

/// Each micro-batch is spread over all data-parallel ranks, so a block of the whole batch is of no use to one. It gets
/// all rows, and slices them. Gives the nodes of the batch's arguments.
fn hold_batch_whole(found: &mut Assignment<'_>, pipeline: &Pipeline) -> Vec<NodeId> {
    let batch = batch_nodes(&found.graph, found.catalogue.function, pipeline);
    for &node in &batch {
        let mut held = layout(found.catalogue.ty(found.result(node))).clone();
        held.dims[0] = DimLayout::Parts(Default::default());
        found.hold_in(node, &held);
    }
    found.follow_inputs();
    batch
}

/// A result that follows a parameter is returned as that lies. Any other is returned as its micro-batches join.
fn return_whole_batches(cut: &mut Function, before: &Function, time: Axis) {
    for output in cut.outputs_mut() {
        let ty = output.global.as_ref().expect("completion states how each result is returned");
        let whole: Layout = joinable(layout(ty), time).without(time);
        output.global = Some(ty.with_dist(Some(Arc::new(whole))));
    }
    for (param, position) in before.replaced_arguments() {
        let (held, returned) = (cut.ty(param).clone(), &mut cut.outputs_mut()[position].global);
        if returned.as_ref().is_some_and(|returned| returned.shape == held.shape && returned.element == held.element) {
            *returned = Some(held);
        }
    }
}

/// The error for the operation that computes a value.
fn needs_whole_batch(function: &Function, value: Value) -> Error {
    let error = error!(Unsupported, "{NEEDS_WHOLE_BATCH}");
    let mut origin = None;
    function.walk(|op| {
        let mut defined = op.results.iter().chain(op.regions().iter().flat_map(|region| &region.params));
        origin = origin.or(defined.any(|&own| own == value).then(|| op.origin()));
    });
    match origin {
        Some(origin) => origin.blame(error),
        None => error.context(format_args!("%{}", Quoted(&function.value(value).name))),
    }
}
