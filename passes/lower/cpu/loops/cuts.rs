//! Groups that run as several phases, each a part of the group that is lowered by itself.

use irc_dialects::ir::{Combine, Description, Value};
use irc_dialects::{Result, error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::schedule::{Schedule, extent, goes_by_parts};
use super::tasks::FEW_ROWS;
use crate::fusion::index::typical;
use crate::fusion::{Group, KernelPlan, Node, Role};
use crate::lower::launch::{Buffer, Launch, Update};
use crate::lower::{Target, in_place};

/// From this many elements on, a nest has enough work for several threads.
const LARGE: i64 = 1 << 16;

/// The values that each phase computes, for a nest whose sweeps had better not follow each other row by row: because
/// there are too few rows to share between threads, or because they run down the columns of the data. Only the results
/// of reductions pass from one phase to the next.
pub fn between_sweeps(group: &Group, plan: &KernelPlan, target: Target) -> Option<Vec<Vec<Value>>> {
    let [nest] = &plan.nests[..] else { return None };
    let last =
        nest.roots.iter().filter(|root| root.is_swept()).map(|root| root.sweep).max().filter(|&last| last > 0)?;
    let schedule = Schedule::new(group, nest, target);
    let (rows, columns) = (extent(&schedule.rows), extent(&schedule.columns));
    let is_large = (rows * columns).as_constant().is_none_or(|count| count >= LARGE);
    let is_awkward = schedule.is_tall || rows.as_constant().is_some() && typical(rows) < FEW_ROWS / 2;
    let cut = |sweep: usize| {
        let roots = nest.roots.iter().filter(|root| root.sweep.min(last) == sweep);
        let is_stored_reduction = |value| group.node(value).is_some_and(|node| !node.is_trivial());
        let once = roots.filter(|root| !(matches!(root.role, Role::Store(_)) && is_stored_reduction(root.value)));
        once.map(|root| root.value).collect()
    };
    (is_large && is_awkward && !goes_by_parts(nest)).then(|| (0..=last).map(cut).collect())
}

/// Computes each set of values from the inputs and from the sets before it.
pub fn lower(group: &Group, cuts: &[Vec<Value>], target: Target) -> Result<Launch> {
    let (mut launch, mut buffers, mut given) = (Launch::default(), buffers(group), group.inputs.clone());
    for values in cuts {
        for &value in values {
            let ty = group.function.ty(value);
            buffers.entry(value).or_insert_with(|| launch.add_temporary(ty.element, ty.count()));
        }
        append(&mut launch, &part(group, cone(group, values, &given), &given, values), &buffers, target)?;
        given.extend(values);
    }
    Ok(launch)
}

/// Adds a phase for each scatter that writes the operand which it starts from in the place of its result.
pub fn start_scatters(group: &Group, target: Target, launch: &mut Launch) -> Result<()> {
    let scatters = group.nodes.iter().filter(|node| matches!(node.description.combine, Combine::Update(_)));
    for scatter in scatters.filter(|node| group.rehearsed != Some(node.result)) {
        let (ty, start) = (&scatter.description.ty, &scatter.operands[..1]);
        let copy = Description {
            operands: vec![Description::identity(ty.rank())],
            ..Description::over(ty.element, &ty.shape)
        };
        let mut nodes = cone(group, start, &group.inputs);
        nodes.push(Node { operands: start.into(), description: copy.into(), ..scatter.clone() });
        let first = launch.phases.len();
        append(launch, &part(group, nodes, &group.inputs, &[scatter.result]), &buffers(group), target)?;
        let copy = first..launch.phases.len();
        if let Some(pair) = in_place::updated_by(group, scatter) {
            launch.updates.push(Update { pair, copy, rehearsal: rehearsal(group, scatter.result, target)? });
        }
    }
    Ok(())
}

fn rehearsal(group: &Group, scatter: Value, target: Target) -> Result<Launch> {
    let mut alone = part(group, cone(group, &[scatter], &group.inputs), &group.inputs, &[scatter]);
    alone.rehearsed = Some(scatter);
    super::lower(&alone, target)
}

/// The nodes that compute some values from those that are given.
fn cone(group: &Group, values: &[Value], given: &[Value]) -> Vec<Node> {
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

fn part<'a>(group: &Group<'a>, nodes: Vec<Node>, inputs: &[Value], outputs: &[Value]) -> Group<'a> {
    let mut part = Group::of(group.function, nodes, inputs.to_vec(), outputs.to_vec());
    (part.minor_dims, part.rehearsed) = (group.minor_dims.clone(), group.rehearsed);
    part
}

pub fn buffers(group: &Group) -> FxHashMap<Value, Buffer> {
    let inputs = group.inputs.iter().enumerate().map(|(number, &input)| (input, Buffer::Input(number)));
    inputs.chain(group.outputs.iter().enumerate().map(|(number, &output)| (output, Buffer::Output(number)))).collect()
}

/// Adds the phases of a part to the launch of its group.
pub fn append(launch: &mut Launch, part: &Group, buffers: &FxHashMap<Value, Buffer>, target: Target) -> Result<()> {
    launch.append(super::lower(part, target)?, |buffer| {
        let outer = match buffer {
            Buffer::Input(number) => buffers.get(&part.inputs[number]),
            Buffer::Output(number) => buffers.get(&part.outputs[number]),
            Buffer::Temporary(_) => None,
        };
        outer.copied().ok_or_else(|| error!(Internal, "a part of a group touches a value that has no buffer"))
    })
}
