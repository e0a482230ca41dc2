//! Groups that run as several phases, each a part of the group that is lowered by itself.

use irc_dialects::ir::{Combine, Description, ElementType, Value};
use irc_dialects::shape::Dim;
use irc_dialects::{Result, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::in_place;
use super::launch::{Buffer, Launch, Update};
use crate::fusion::{Group, Node};

/// A target's way to lower a part.
pub type Lower<'a> = &'a dyn Fn(&Group) -> Result<Launch>;

/// Computes each set of values from the inputs and from the sets before it.
pub fn in_turn(group: &Group, cuts: &[Vec<Value>], lower: Lower) -> Result<Launch> {
    let (mut launch, mut buffers, mut given) = (Launch::default(), buffers(group), group.inputs.clone());
    for values in cuts {
        for &value in values {
            let ty = group.function.ty(value);
            buffers.entry(value).or_insert_with(|| launch.add_temporary(ty.element, ty.count()));
        }
        append(&mut launch, &part(group, cone(group, values, &given), &given, values), &buffers, lower)?;
        given.extend(values);
    }
    Ok(launch)
}

/// Computes each operation by itself.
pub fn one_by_one(group: &Group, lower: Lower) -> Result<Launch> {
    in_turn(group, &group.nodes.iter().map(|node| vec![node.result]).collect::<Vec<_>>(), lower)
}

/// Adds a phase for each scatter that writes the operand which it starts from in the place of its result.
pub fn start_scatters(group: &Group, lower: Lower, launch: &mut Launch) -> Result<()> {
    let scatters = group.nodes.iter().filter(|node| matches!(node.description.combine, Combine::Update(_)));
    for scatter in scatters.filter(|node| group.rehearsed != Some(node.result)) {
        let (ty, start) = (&scatter.description.ty, &scatter.operands[..1]);
        let mut nodes = cone(group, start, &group.inputs);
        nodes.push(Node {
            operands: start.into(),
            description: copy_of(ty.element, &ty.shape).into(),
            ..scatter.clone()
        });
        let first = launch.phases.len();
        append(launch, &part(group, nodes, &group.inputs, &[scatter.result]), &buffers(group), lower)?;
        let copy = first..launch.phases.len();
        if let Some(pair) = in_place::updated_by(group, scatter) {
            launch.updates.push(Update { pair, copy, rehearsal: rehearsal(group, scatter.result, lower)? });
        }
    }
    Ok(())
}

/// Describes the copy of an array.
pub fn copy_of(element: ElementType, shape: &[Dim]) -> Description {
    Description { operands: vec![Description::identity(shape.len())], ..Description::over(element, shape) }
}

fn rehearsal(group: &Group, scatter: Value, lower: Lower) -> Result<Launch> {
    let mut alone = part(group, cone(group, &[scatter], &group.inputs), &group.inputs, &[scatter]);
    alone.rehearsed = Some(scatter);
    lower(&alone)
}

/// The nodes that compute some values from those that are given.
pub fn cone(group: &Group, values: &[Value], given: &[Value]) -> Vec<Node> {
    let mut needed: FxHashSet<Value> = values.iter().copied().collect();
    let mut nodes = Vec::new();
    for node in group.nodes.iter().rev() {
        if needed.contains(&node.result) && !given.contains(&node.result) {
            needed.extend(&node.operands);
            nodes.push(node.clone());
        }
    }
    nodes.reverse();
    nodes
}

pub fn part<'a>(group: &Group<'a>, nodes: Vec<Node>, inputs: &[Value], outputs: &[Value]) -> Group<'a> {
    let mut part = Group::of(group.function, nodes, inputs.to_vec(), outputs.to_vec());
    (part.minor_dims, part.rehearsed) = (group.minor_dims.clone(), group.rehearsed);
    part
}

pub fn buffers(group: &Group) -> FxHashMap<Value, Buffer> {
    let inputs = group.inputs.iter().enumerate().map(|(number, &input)| (input, Buffer::Input(number)));
    inputs.chain(group.outputs.iter().enumerate().map(|(number, &output)| (output, Buffer::Output(number)))).collect()
}

/// Adds the phases of a part to the launch of its group.
pub fn append(launch: &mut Launch, part: &Group, buffers: &FxHashMap<Value, Buffer>, lower: Lower) -> Result<()> {
    launch.append(lower(part)?, |buffer| {
        let outer = match buffer {
            Buffer::Input(number) => buffers.get(&part.inputs[number]),
            Buffer::Output(number) => buffers.get(&part.outputs[number]),
            Buffer::Temporary(_) => None,
        };
        outer.copied().ok_or_else(|| error!(Internal, "a part of a group touches a value that has no buffer"))
    })
}
