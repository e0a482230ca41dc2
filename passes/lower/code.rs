//! The code of each group. Equal groups share theirs, and the others are lowered in parallel.

use std::sync::Arc;

use indexmap::IndexMap;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Value};
use irc_dialects::shape::{Constraint, Dim};
use irc_dialects::{Result, error, fusion};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Backend;
use super::key::GroupKey;
use super::launch::Launch;
use super::storage::{self, MinorDims};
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

/// Groups that differ only in names.
struct Class<'a> {
    members: Vec<&'a Op>,
    /// The first member, as the back end reads it.
    group: Group<'a>,
    /// For each operand, whether it is the same in every run.
    is_constant: Vec<bool>,
    preferred: Option<MinorDims>,
}

impl<'a> Class<'a> {
    fn new(function: &'a Function, members: Vec<&'a Op>, constants: &Constants, backend: &dyn Backend) -> Result<Self> {
        let group = Group::new(function, members[0])?;
        let is_constant: Vec<bool> = members[0].operands.iter().map(|&operand| constants.contains(operand)).collect();
        let preferred = backend.preferred_minor_dims(&group, &is_constant);
        Ok(Class { members, group, is_constant, preferred })
    }

    /// The code of each member, by its first result. Those whose values lie alike in memory share theirs.
    fn lower(
        self,
        minor_dims: &FxHashMap<Value, usize>,
        backend: &dyn Backend,
    ) -> Result<Vec<(Value, Arc<GroupCode>)>> {
        let Class { members, mut group, is_constant, .. } = self;
        let mut known: FxHashMap<MinorDims, Arc<GroupCode>> = FxHashMap::default();
        let mut lowered = Vec::new();
        for (number, op) in members.into_iter().enumerate() {
            let stored: MinorDims =
                op.operands.iter().chain(&op.results).map(|value| minor_dims.get(value).copied()).collect();
            let code = match known.get(&stored) {
                // A fault's message names its operation, so groups that can fail do not share.
                Some(code) if !code.can_fail() => code.clone(),
                _ => {
                    if number > 0 {
                        group = Group::new(group.function, op)?;
                    }
                    let values = group.inputs.iter().chain(&group.outputs).zip(&stored);
                    group.minor_dims = values.filter_map(|(&value, &dim)| Some((value, dim?))).collect();
                    Arc::new(GroupCode::new(&group, op, &is_constant, backend)?)
                }
            };
            known.insert(stored, code.clone());
            lowered.push((op.result(), code));
        }
        Ok(lowered)
    }
}

impl Code {
    pub fn generate(function: &Function, constants: &Constants, backend: &dyn Backend) -> Result<Code> {
        let equal = equal_groups(function, constants).into_par_iter();
        let classes = in_order(equal.map(|members| Class::new(function, members, constants, backend)))?;
        let mut preferred: FxHashMap<Value, &MinorDims> = FxHashMap::default();
        for class in &classes {
            if let Some(dims) = &class.preferred {
                preferred.extend(class.members.iter().map(|op| (op.result(), dims)));
            }
        }
        let minor_dims = storage::choose(function, |op| preferred.get(&op.result()).copied());
        let lowered = in_order(classes.into_par_iter().map(|class| class.lower(&minor_dims, backend)))?;
        let mut code: FxHashMap<_, _> = lowered.into_iter().flatten().collect();
        let mut opaque = Vec::new();
        function.walk(|op| opaque.extend((!is_group(op)).then_some(op)));
        for op in opaque {
            if let Some(launch) = backend.lower_opaque(function, op)?.filter(Launch::is_valid) {
                code.insert(
                    op.result(),
                    Arc::new(GroupCode { launch: Some(launch), requires: Vec::new(), flops: Dim::ZERO }),
                );
            }
        }
        Ok(Code(code))
    }

    /// Whether an operation is a group, or another that the back end has kernels for.
    pub fn covers(&self, op: &Op) -> bool {
        op.results.first().is_some_and(|result| self.0.contains_key(result))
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
    let mut classes: IndexMap<GroupKey, Vec<&Op>, FxBuildHasher> = IndexMap::default();
    let mut blocks = vec![&function.ops];
    while let Some(ops) = blocks.pop() {
        for op in ops {
            if is_group(op) {
                classes.entry(GroupKey::of(function, op, |value| constants.contains(value))).or_default().push(op);
            } else {
                blocks.extend(op.regions().iter().map(|region| &region.ops));
            }
        }
    }
    classes.into_values().collect()
}

impl GroupCode {
    fn new(group: &Group, op: &Op, is_constant: &[bool], backend: &dyn Backend) -> Result<GroupCode> {
        let mut requires = Vec::new();
        for node in &group.nodes {
            let open = node
                .description
                .conditions
                .requires()
                .iter()
                .filter(|need| group.function.facts().decide(need) != Some(true));
            requires.extend(open.map(|need| need.clone().asked_by(node.origin.to_string())));
        }
        let launch = (op.def == &fusion::GROUP).then(|| backend.lower(group, is_constant)).transpose()?;
        if launch.as_ref().is_some_and(|launch| !launch.is_valid()) {
            return Err(op
                .origin()
                .blame(error!(Unsupported, "its sizes are too large or too complicated to compile")));
        }
        let flops = group.contractions().map(|node| node.description.sizes().iter().product::<Dim>() * 2).sum();
        Ok(GroupCode { launch, requires, flops })
    }

    fn can_fail(&self) -> bool {
        self.launch.iter().flat_map(|launch| &launch.phases).any(|phase| !phase.faults.is_empty())
    }
}
