//! The code of each group. Equal groups share theirs, and the others are lowered in parallel.

use std::sync::Arc;

use indexmap::IndexMap;
use irc_dialects::ir::{Function, Op, Value};
use irc_dialects::shape::{Constraint, Dim};
use irc_dialects::{Result, error, fusion};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::launch::Launch;
use super::signature::Signature;
use super::storage::{self, MinorDims};
use super::{Target, contraction, loops};
use crate::constants::Constants;
use crate::fusion::Group;

/// Whether the operation becomes a kernel or a view. Fusion leaves no primitive on its own but a view.
pub fn is_group(op: &Op) -> bool {
    op.def.is_primitive() || op.def == &fusion::GROUP
}

pub struct GroupCode {
    /// None for a view, whose result is the bytes of its operand.
    pub launch: Option<Launch>,
    pub requires: Vec<Constraint>,
    pub flops: Dim,
}

/// By the group's first result.
pub struct Code(FxHashMap<Value, Arc<GroupCode>>);

impl Code {
    pub fn generate(function: &Function, constants: &Constants, target: Target) -> Result<Code> {
        let classes = equal_groups(function, constants);
        let is_constant = |op: &Op| op.operands.iter().map(|&operand| constants.contains(operand)).collect::<Vec<_>>();
        let read = |members: &Vec<&Op>| {
            let group = Group::new(function, members[0])?;
            let preferred = contraction::vector_dims(&group, &is_constant(members[0]));
            Ok((group, preferred))
        };
        let groups = in_order(classes.par_iter().map(read))?;
        let class_of: FxHashMap<Value, usize> = classes
            .iter()
            .enumerate()
            .flat_map(|(class, ops)| ops.iter().map(move |op| (op.result(), class)))
            .collect();
        let minor_dims = storage::choose(function, |op| groups[class_of[&op.result()]].1.as_ref());

        let lower_class = |(members, (mut group, _)): (&Vec<&Op>, (Group, _))| {
            let mut known: FxHashMap<MinorDims, Arc<GroupCode>> = FxHashMap::default();
            let mut lowered = Vec::new();
            for (number, &op) in members.iter().enumerate() {
                let stored: MinorDims =
                    op.operands.iter().chain(&op.results).map(|v| minor_dims.get(v).copied()).collect();
                let code = match known.get(&stored) {
                    // A fault's message names its operation, so groups that can fail do not share.
                    Some(code) if !code.can_fail() => code.clone(),
                    _ => {
                        if number > 0 {
                            group = Group::new(function, op)?;
                        }
                        let values = group.inputs.iter().chain(&group.outputs).zip(&stored);
                        group.minor_dims = values.filter_map(|(&value, &dim)| Some((value, dim?))).collect();
                        Arc::new(GroupCode::new(&group, op, &is_constant(op), target)?)
                    }
                };
                known.insert(stored, code.clone());
                lowered.push((op.result(), code));
            }
            Ok(lowered)
        };
        let lowered = in_order(classes.par_iter().zip(groups).map(lower_class))?;
        Ok(Code(lowered.into_iter().flatten().collect()))
    }

    pub fn of(&self, group: &Op) -> &GroupCode {
        &self.0[&group.result()]
    }
}

/// The results, or the first error, whichever thread met one first.
fn in_order<T: Send>(results: impl IndexedParallelIterator<Item = Result<T>>) -> Result<Vec<T>> {
    results.with_max_len(1).collect::<Vec<_>>().into_iter().collect()
}

fn equal_groups<'a>(function: &'a Function, constants: &Constants) -> Vec<Vec<&'a Op>> {
    let mut classes: IndexMap<Signature, Vec<&Op>, FxBuildHasher> = IndexMap::default();
    let mut blocks = vec![&function.ops];
    while let Some(ops) = blocks.pop() {
        for op in ops {
            if is_group(op) {
                classes.entry(Signature::of(function, op, |value| constants.contains(value))).or_default().push(op);
            } else {
                blocks.extend(op.regions.iter().map(|region| &region.ops));
            }
        }
    }
    classes.into_values().collect()
}

impl GroupCode {
    fn new(group: &Group, op: &Op, is_constant: &[bool], target: Target) -> Result<GroupCode> {
        let mut requires = Vec::new();
        for node in &group.nodes {
            let open = node.description.requires.iter().filter(|need| group.function.facts.decide(need) != Some(true));
            requires.extend(open.map(|need| need.clone().asked_by(node.origin.to_string())));
        }
        let lower = || contraction::lower(group, is_constant, target)?.map_or_else(|| loops::lower(group, target), Ok);
        let launch = (op.def == &fusion::GROUP).then(lower).transpose()?;
        if launch.as_ref().is_some_and(|launch| !launch.is_valid()) {
            return Err(op.origin.blame(error!(Unsupported, "its sizes are too large or too complicated to compile")));
        }
        Ok(GroupCode { launch, requires, flops: contraction::flops(group) })
    }

    fn can_fail(&self) -> bool {
        self.launch.iter().flat_map(|launch| &launch.phases).any(|phase| !phase.faults.is_empty())
    }
}
