//! Takes over the choices that a program already states, and writes down those that its layouts will not imply.

use irc_dialects::internal::*;
use irc_dialects::ir::{Choice, Choices, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::assignment::Assignment;
use super::graph::{Edge, Graph, Instance, NodeId, NodeRole};
use crate::sharding::catalogue::Catalogue;
use crate::sharding::cost;
use crate::sharding::ids::{StrategyId, TypeId};
use crate::sharding::implied::Surroundings;
use crate::sharding::template::MemberKind;
use crate::sharding::written::{self, Written};

/// The nodes whose strategies the program states.
pub fn stated_strategies(
    graph: &Graph<'_>,
    catalogue: &mut Catalogue<'_>,
    warnings: &mut Vec<String>,
) -> FxHashMap<NodeId, StrategyId> {
    let mut stated = FxHashMap::default();
    if catalogue.function.choices().is_empty() {
        return stated;
    }
    for instance in &graph.instances {
        let Written { splits, shares } = Written::read(instance.op, instance.template, catalogue, warnings);
        let node = |position: usize| graph.members(instance).nth(position);
        stated.extend(splits.into_iter().filter_map(|(position, strategy)| Some((node(position)?, strategy))));
        stated.extend(shares.into_iter().filter_map(|(position, to)| Some((graph.fanout(node(position)?)?, to))));
    }
    for value in catalogue.function.defined_values() {
        let fanout = graph.holder(value).and_then(|holder| graph.fanout(holder));
        stated.extend(fanout.zip(written::share_of(value, catalogue, warnings)));
    }
    stated
}

pub fn choices(found: &mut Assignment<'_>, reshards: &[Edge]) -> Choices {
    let mut choices = Choices::default();
    let mut detours = detours(found, reshards);
    if !detours.is_empty() {
        for value in found.catalogue.function.defined_values() {
            if let Some(shared) = found.graph.holder(value).and_then(|holder| detours.remove(&holder)) {
                choices.add(value, Choice::Share(Type::clone(found.catalogue.ty(shared))));
            }
        }
    }
    let mut known: FxHashMap<(Surroundings, SmallVec<[StrategyId; 4]>), Vec<Choice>> = FxHashMap::default();
    for at in 0..found.graph.instances.len() {
        let instance = &found.graph.instances[at];
        let (op, template) = (instance.op, found.catalogue.template(instance.template));
        let nodes = || found.graph.members(instance).take(template.members.len());
        let mut shares = Vec::new();
        for (position, node) in nodes().enumerate().filter(|_| !detours.is_empty()) {
            let shared = detours.get(&node).filter(|_| template.members[position].value.is_some());
            let member = || template.name_of(position);
            shares.extend(shared.map(|&ty| Choice::ShareMember(member(), Type::clone(found.catalogue.ty(ty)))));
        }
        let key = (surroundings(found, instance), nodes().map(|node| found.strategy(node)).collect());
        let splits = known.entry(key).or_insert_with_key(|(around, chosen)| unimplied(found, around, chosen));
        for choice in splits.iter().cloned().chain(shares) {
            choices.add(op.result(), choice);
        }
    }
    choices
}

fn surroundings(found: &Assignment<'_>, instance: &Instance<'_>) -> Surroundings {
    let held = |&value| found.graph.holder(value).map(|holder| found.result(holder));
    let Instance { op, template, .. } = *instance;
    Surroundings {
        template,
        operands: op.operands.iter().map(held).collect(),
        results: op.results.iter().map(held).collect(),
    }
}

fn unimplied(found: &mut Assignment<'_>, around: &Surroundings, chosen: &[StrategyId]) -> Vec<Choice> {
    let (template, mut splits) = (found.catalogue.template(around.template).clone(), Vec::new());
    around.strategies(&mut found.catalogue, |catalogue, position, implied| {
        let (member, chosen) = (&template.members[position], chosen[position]);
        if member.kind == MemberKind::Whole || catalogue.port_types(chosen) == catalogue.port_types(implied) {
            return implied;
        }
        let split = written::write_split(catalogue.strategy(chosen), catalogue.rule(member.rule), catalogue.facts());
        splits.push(Choice::Split(template.name_of(position), split));
        chosen
    });
    splits
}

/// The nodes whose data travel to some user by way of another layout, each with that layout.
///
/// Where all that need data moved want the fanout's own layout, they share the move without being told.
fn detours(found: &mut Assignment<'_>, reshards: &[Edge]) -> FxHashMap<NodeId, TypeId> {
    let mut candidates = Vec::new();
    for &edge in reshards {
        let fanout = found.graph.node(edge.producer);
        let (NodeRole::Fanout, Some(&Some(source))) = (fanout.role, fanout.inputs.first()) else { continue };
        let (held, shared, wanted) = (found.result(source), found.result(edge.producer), found.wanted(edge));
        if shared != held {
            candidates.push((source, held, shared, wanted));
        }
    }
    candidates.retain(|&(_, held, _, wanted)| cost::communicates(found.catalogue.route(held, wanted).cost));
    candidates.into_iter().map(|(source, _, shared, _)| (source, shared)).collect()
}
