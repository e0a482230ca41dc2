//! Strategies as the IR writes them. What is read is checked against the operation, since anyone may have edited either.

use std::sync::Arc;

use irc_dialects::Quoted;
use irc_dialects::dist::{DimLayout, Layout};
use irc_dialects::internal::*;
use irc_dialects::ir::{Choice, LoopSplit, MemberName, Op, PartialOperands, Type, Value};
use irc_dialects::shape::{Facts, Shape};

use super::catalogue::Catalogue;
use super::ids::{RuleId, StrategyId, TemplateId};
use super::rules::Rule;
use super::rules::linear::Operands;
use super::strategy::{Carry, Strategy};
use super::template::{Member, MemberKind, Template};

/// The written choices that fit an operation, each with the position of its member.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Written {
    pub splits: Vec<(usize, StrategyId)>,
    /// Strategies of identity rules.
    pub shares: Vec<(usize, StrategyId)>,
}

const MISFIT: &str = "does not fit, and is ignored";

impl Written {
    pub fn read(op: &Op, template: TemplateId, catalogue: &mut Catalogue<'_>, warnings: &mut Vec<String>) -> Self {
        let (function, mut written) = (catalogue.function, Self::default());
        for choice in op.results.first().map_or(&[][..], |&first| function.choices().of(first)) {
            let template = catalogue.template(template).clone();
            let (keyword, name, list, strategy) = match choice {
                Choice::Share(_) => continue,
                Choice::Split(name, split) => {
                    let strategy = template.member(*name).and_then(|member| read_split(member, split, catalogue));
                    ("split", name, &mut written.splits, strategy)
                }
                Choice::ShareMember(name, ty) => {
                    let inner = template.member(*name).filter(|member| member.value.is_some());
                    let held = inner.map(|member| catalogue.rule(member.rule).result().ty.clone());
                    ("share", name, &mut written.shares, held.and_then(|held| read_share(&held, ty, catalogue)))
                }
            };
            match strategy.filter(|_| list.iter().all(|&(position, _)| position != name.position)) {
                Some(strategy) => list.push((name.position, strategy)),
                None => warnings.push(format!("{}: its `{keyword} {name}` {MISFIT}", op.origin())),
            }
        }
        written
    }

    pub fn split_of(&self, member: usize) -> Option<StrategyId> {
        self.splits.iter().find(|&&(position, _)| position == member).map(|&(_, strategy)| strategy)
    }
}

/// How a value is written to be shared, as a strategy of its identity rule.
pub fn share_of(value: Value, catalogue: &mut Catalogue<'_>, warnings: &mut Vec<String>) -> Option<StrategyId> {
    let (function, mut found) = (catalogue.function, None);
    for choice in function.choices().of(value) {
        let Choice::Share(ty) = choice else { continue };
        match read_share(function.ty(value), ty, catalogue) {
            Some(strategy) if found.is_none() => found = Some(strategy),
            _ => warnings.push(format!("`share %{} as {ty}` {MISFIT}", Quoted(&function.value(value).name))),
        }
    }
    found
}

impl Template {
    pub fn name_of(&self, position: usize) -> MemberName {
        MemberName { position, operation: self.members[position].name.into() }
    }

    fn member(&self, name: MemberName) -> Option<&Member> {
        self.members.get(name.position).filter(|member| member.name == name.operation.as_str())
    }
}

fn sizes_of(rule: &Rule) -> Shape {
    rule.factors.iter().map(|factor| factor.size).collect()
}

pub fn write_split(strategy: &Strategy, rule: &Rule, facts: &Facts) -> LoopSplit {
    let sizes: Shape = sizes_of(rule).into_iter().map(|size| facts.simplify(size)).collect();
    let dims = strategy.factors.iter().cloned().map(DimLayout::Parts).collect();
    let layout = Arc::new(Layout::new(strategy.mesh, dims, Vec::new()));
    let listed = |&Carry { reducer, axis, operands }: &Carry| PartialOperands {
        reducer,
        axis,
        operands: operands.among(rule.operand_count()),
    };
    let layout = layout.map_dims(|dim| facts.simplify(dim)).over(&sizes);
    LoopSplit { layout, sizes, partial_operands: strategy.carried.iter().map(listed).collect() }
}

fn read_split(member: &Member, split: &LoopSplit, catalogue: &mut Catalogue<'_>) -> Option<StrategyId> {
    let (rule, mut carried) = (catalogue.rule(member.rule), Vec::new());
    for &PartialOperands { reducer, axis, ref operands } in &split.partial_operands {
        let is_listed = |set: &Operands| !operands.is_empty() && set.among(rule.operand_count()) == *operands;
        carried.push(Carry { reducer, axis, operands: rule.carriers(reducer).into_iter().find(is_listed)? });
    }
    (member.kind != MemberKind::Whole).then(|| checked(member.rule, &split.sizes, &split.layout, carried, catalogue))?
}

fn read_share(held: &Type, shared: &Type, catalogue: &mut Catalogue<'_>) -> Option<StrategyId> {
    let layout = shared.dist().as_ref().filter(|_| shared.element == held.element)?;
    let carried = layout.partial.iter().map(|&(reducer, axis)| Carry { reducer, axis, operands: Operands::ALL });
    checked(catalogue.identity_rule(held), &shared.shape, layout, carried.collect(), catalogue)
}

/// The strategy that cuts a rule's loops as a layout cuts these sizes, if they are its sizes and it allows that.
fn checked(
    id: RuleId,
    sizes: &Shape,
    layout: &Layout,
    mut carried: Vec<Carry>,
    catalogue: &mut Catalogue<'_>,
) -> Option<StrategyId> {
    let (rule, facts) = (catalogue.rule(id), catalogue.facts());
    let own_sizes = sizes_of(rule);
    let agree = |(&own, &written)| facts.equal(facts.simplify(own), written);
    let pending = carried.iter().map(|carry| (carry.reducer, carry.axis)).collect();
    let is_well_formed = catalogue.function.meshes().contains(&layout.mesh)
        && layout.with_partial(pending).validate_over(sizes, facts).is_ok()
        && own_sizes.len() == sizes.len()
        && own_sizes.iter().zip(sizes).all(agree);
    if !is_well_formed {
        return None;
    }
    carried.sort_by_key(|carry| carry.axis);
    let layout = Arc::new(layout.clone()).over(&own_sizes);
    let factors = layout.dims.iter().map(|dim| dim.parts().into()).collect();
    let strategy = Strategy { mesh: layout.mesh, factors, carried };
    strategy.is_valid(rule).then(|| catalogue.strategy_id(id, strategy))
}
