//! How a buffer can be made again: by its collective, or by the part of its kernel that it needs.

use indexmap::IndexSet;
use irc_dialects::dist::{Cluster, Collective};
use irc_dialects::fusion::GROUP;
use irc_dialects::internal::*;
use irc_dialects::ir::{Block, Function, Op, Value, ValueData, Values};
use irc_dialects::shape::Typical;
use irc_dialects::{Result, attrs};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::buffers::{Buffers, Owners, is_view};
use crate::fusion::Group;
use crate::sharding::cost::{Meter, Touched, seconds};

#[derive(Clone)]
pub struct Recipe {
    /// The position of the operation.
    pub op: usize,
    /// The positions of the members that it takes, if that is a group.
    members: Vec<usize>,
    /// Outer values, which may be views. Among them are any other results of the group that it starts from.
    pub operands: Values,
    /// Their owners.
    pub inputs: Owners,
    /// Results that share dear work are made together.
    pub results: Values,
    pub seconds: f64,
}

pub struct Recipes {
    pub list: Vec<Recipe>,
    by_result: FxHashMap<Value, usize>,
}

impl Recipes {
    pub fn new(function: &Function, buffers: &Buffers, cluster: &Cluster, typical: &Typical) -> Result<Self> {
        let (mut meter, mut list) = (Meter::new(function, typical), Vec::new());
        for (at, op) in function.ops.iter().enumerate().filter(|(_, op)| !is_view(op)) {
            let whole = Recipe {
                op: at,
                members: Vec::new(),
                operands: op.operands.clone(),
                inputs: buffers.reads[at].clone(),
                results: op.results.clone(),
                seconds: 0.0,
            };
            if let Some(traffic) = meter.traffic(op)? {
                list.push(Recipe { seconds: seconds::of_collective(cluster, &traffic, typical), ..whole });
            } else if op.def == &GROUP && !op.results.iter().all(|&result| buffers.is_returned(result)) {
                for mut part in parts(op, &whole, &mut meter)? {
                    part.inputs = part.operands.iter().map(|&operand| buffers.owner(operand)).collect();
                    let arithmetic = meter.arithmetic(part.members.iter().map(|&it| &op.regions()[0].ops[it]))?;
                    let bytes = part.inputs.iter().chain(&part.results).map(|&it| buffers.size(it) as f64).sum();
                    let touched = Touched { in_memory: bytes, in_cache: 0.0 };
                    list.push(Recipe {
                        seconds: seconds::of_kernel(&cluster.device, arithmetic, touched, typical),
                        ..part
                    });
                }
            }
        }
        let results = list.iter().enumerate().flat_map(|(at, recipe)| recipe.results.iter().map(move |&it| (it, at)));
        Ok(Self { by_result: results.collect(), list })
    }

    /// The position in the list of the recipe that makes an owner.
    pub fn making(&self, owner: Value) -> Option<usize> {
        self.by_result.get(&owner).copied()
    }
}

/// A recipe for each result of a group, which stops at the others, or one for several that need the same product.
fn parts<'a>(group: &'a Op, whole: &Recipe, meter: &mut Meter<'a>) -> Result<Vec<Recipe>> {
    let body = &group.regions()[0];
    let mut products = FxHashSet::default();
    for (at, member) in body.ops.iter().enumerate() {
        products.extend((meter.arithmetic([member])?.flops != 0.into()).then_some(at));
    }
    let mut bundles: Vec<Vec<Value>> = Vec::new();
    for &result in &body.results {
        let mut own = if products.is_empty() { Vec::new() } else { cone(body, &[result]).members };
        own.retain(|member| products.contains(member));
        let shares =
            |bundle: &mut Vec<Value>| !own.is_empty() && cone(body, bundle).members.iter().any(|it| own.contains(it));
        let joined = bundles.extract_if(.., shares).flatten().chain([result]).collect();
        bundles.push(joined);
    }
    let outer: FxHashMap<Value, Value> = outer_values(group).collect();
    let recipe = |bundle: Vec<Value>| {
        let Cone { members, read } = cone(body, &bundle);
        let [operands, results] = [read, bundle].map(|inner| inner.iter().map(|value| outer[value]).collect());
        Recipe { members, operands, results, ..whole.clone() }
    };
    let parts: Vec<Recipe> = bundles.into_iter().map(recipe).collect();
    // Bundles that feed each other can only be made together.
    let place = |part: &Recipe| part.members.last().copied();
    let is_in_order = |part: &Recipe| {
        let mut earlier = parts.iter().filter(|other| other.results.iter().any(|it| part.operands.contains(it)));
        earlier.all(|other| place(other) < place(part))
    };
    Ok(if parts.iter().all(is_in_order) { parts } else { vec![recipe(body.results.to_vec())] })
}

/// Each parameter and result of a group's region, with the value that it is outside.
fn outer_values(group: &Op) -> impl Iterator<Item = (Value, Value)> {
    let body = &group.regions()[0];
    body.params.iter().chain(&body.results).copied().zip(group.operands.iter().chain(&group.results).copied())
}

/// What some results of a group need.
struct Cone {
    members: Vec<usize>,
    /// The parameters, and the other results, that the members read.
    read: Vec<Value>,
}

fn cone(body: &Block, results: &[Value]) -> Cone {
    let others = body.results.iter().filter(|result| !results.contains(result));
    let given: FxHashSet<&Value> = body.params.iter().chain(others).collect();
    let is_given = |value: &Value| given.contains(value);
    let (mut needed, mut members): (IndexSet<Value, FxBuildHasher>, _) =
        (results.iter().copied().collect(), Vec::new());
    for (at, member) in body.ops.iter().enumerate().rev() {
        if needed.contains(&member.result()) && !is_given(&member.result()) {
            needed.extend(&member.operands);
            members.push(at);
        }
    }
    members.reverse();
    Cone { members, read: needed.into_iter().filter(is_given).collect() }
}

impl Recipe {
    pub fn is_gather(&self, function: &Function) -> bool {
        Collective::of(function.ops[self.op].def) == Some(Collective::AllGather)
    }

    /// Operations that make the results again from `operands`, and the new results. `original` is the recipe's operation.
    pub fn follow(&self, function: &mut Function, original: &Op, operands: Values) -> Result<(Vec<Op>, Values)> {
        let results: Values = self.results.iter().map(|&result| again(function, result)).collect();
        let Some(body) = original.regions().first() else {
            let (attrs, origin) = (original.attrs.clone(), original.origin().clone());
            return Ok((vec![Op::new(original.def, operands, results.clone(), attrs, Vec::new(), origin)], results));
        };
        let given: FxHashMap<Value, Value> = self.operands.iter().copied().zip(operands).collect();
        let made: FxHashMap<Value, Value> = self.results.iter().copied().zip(results.clone()).collect();
        let stands_for = |pairs: &FxHashMap<Value, Value>| -> Vec<(Value, Value)> {
            outer_values(original).filter_map(|(inner, outer)| Some((inner, *pairs.get(&outer)?))).collect()
        };
        let (mut known, wanted): (FxHashMap<Value, Value>, _) =
            (stands_for(&given).into_iter().collect(), stands_for(&made));
        let members: Vec<&Op> = self.members.iter().map(|&at| &body.ops[at]).collect();
        if let Some(group) = group_of(function, &members, &known, &wanted)? {
            return Ok((vec![group], results));
        }
        // A part of a kernel need not be a kernel, but each of its operations is.
        let mut ops = Vec::new();
        for member in members {
            let inner = member.result();
            let listed = wanted.iter().find_map(|&(result, outer)| (result == inner).then_some(outer));
            let outer = listed.unwrap_or_else(|| again(function, inner));
            ops.extend(group_of(function, &[member], &known, &[(inner, outer)])?);
            known.insert(inner, outer);
        }
        Ok((ops, results))
    }
}

/// A new value like another, for the second time that it is made.
pub fn again(function: &mut Function, value: Value) -> Value {
    let data = function.value(value);
    function.add_value(ValueData { name: format!("{}{}", data.name, super::AGAIN).into(), ..data.clone() })
}

/// A group with copies of some members, if they make one kernel. The pairs are of a value among the members and the
/// outer one that stands for it.
fn group_of(
    function: &mut Function,
    members: &[&Op],
    known: &FxHashMap<Value, Value>,
    results: &[(Value, Value)],
) -> Result<Option<Op>> {
    let (mut body, mut operands, mut copies) = (Block::default(), Values::new(), FxHashMap::default());
    for &member in members {
        let mut copy = member.clone();
        for value in copy.operands.iter_mut().chain(&mut copy.results) {
            if function.value(*value).literal.is_none() {
                *value = *copies.entry(*value).or_insert_with(|| {
                    let twin = function.add_value(ValueData { derived: true, ..function.value(*value).clone() });
                    if let Some(&outer) = known.get(value) {
                        body.params.push(twin);
                        operands.push(outer);
                    }
                    twin
                });
            }
        }
        body.ops.push(copy);
    }
    body.results = results.iter().map(|(inner, _)| copies[inner]).collect();
    let (results, origin) =
        (results.iter().map(|&(_, outer)| outer).collect(), members[members.len() - 1].origin().clone());
    let mut op = Op::new(&GROUP, operands, results, attrs![], vec![body], origin);
    let group = Group::new(function, &op)?;
    let Ok(plan) = group.plan() else { return Ok(None) };
    let anchor = plan.nests.first().map_or(op.result(), |nest| nest.anchor);
    op.attrs = attrs![kind = plan.kind.name(), anchor = function.value(anchor).name.to_string()];
    Ok(Some(op))
}
