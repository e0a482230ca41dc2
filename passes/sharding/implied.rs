//! The strategies that the layouts around an operation imply, so that completion need not write them down.
//!
//! This is no search, and looks at no cost. A primitive follows its result, and then its operands for the loops that
//! the result does not show. Inside a composite, layouts go forwards, backwards, and forwards again.

use irc_dialects::dist::{DimLayout, Layout, Mesh, Part, Parts, deal};
use irc_dialects::internal::*;
use irc_dialects::shape::{Dim, Facts};
use smallvec::{SmallVec, smallvec};

use super::catalogue::Catalogue;
use super::ids::{RuleId, StrategyId, TemplateId, TypeId};
use super::route::layout;
use super::rules::linear::Operands;
use super::rules::{Port, Rule, View};
use super::strategy::{Carry, Strategy, axes_of};
use super::template::{MemberInput, MemberKind, Template};

type Types = SmallVec<[Option<TypeId>; 4]>;

/// An operation with the layouts that the program states around it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Surroundings {
    pub template: TemplateId,
    /// None for a literal.
    pub operands: Types,
    /// None where no layout is stated.
    pub results: Types,
}

/// What is known of the layout of a member's result.
#[derive(Clone, Copy)]
enum Goal {
    Unknown,
    /// A user reads it so.
    Read(TypeId),
    Stated(TypeId),
}

impl Surroundings {
    /// The strategy of each member. `decide` gets its position and the implied one, and gives the one that holds.
    pub fn strategies(
        &self,
        catalogue: &mut Catalogue<'_>,
        mut decide: impl FnMut(&mut Catalogue<'_>, usize, StrategyId) -> StrategyId,
    ) -> Vec<StrategyId> {
        let template = catalogue.template(self.template).clone();
        let known = self.results.iter().chain(&self.operands).flatten().next();
        let mesh = known.map_or(catalogue.function.meshes()[0], |&ty| layout(catalogue.ty(ty)).mesh);
        let count = template.members.len();
        let mut inference =
            Inference { template: &template, around: self, mesh, goals: vec![Goal::Unknown; count], chosen: vec![] };
        for (&input, &stated) in template.results.iter().zip(&self.results) {
            if let (MemberInput::Member(member), Some(stated)) = (input, stated) {
                inference.goals[member] = Goal::Stated(stated);
            }
        }
        if template.insides.is_some() {
            inference.forwards(catalogue, |_, _, implied| implied);
            inference.backwards(catalogue);
        }
        inference.forwards(catalogue, &mut decide);
        inference.chosen
    }
}

struct Inference<'a> {
    template: &'a Template,
    around: &'a Surroundings,
    mesh: Mesh,
    /// For each member.
    goals: Vec<Goal>,
    chosen: Vec<StrategyId>,
}

impl Inference<'_> {
    fn forwards(
        &mut self,
        catalogue: &mut Catalogue<'_>,
        mut decide: impl FnMut(&mut Catalogue<'_>, usize, StrategyId) -> StrategyId,
    ) {
        self.chosen.clear();
        for member in 0..self.template.members.len() {
            let implied = self.implied(member, catalogue);
            self.chosen.push(decide(catalogue, member, implied));
        }
    }

    /// Tells each member how its last user reads it.
    fn backwards(&mut self, catalogue: &mut Catalogue<'_>) {
        for (at, member) in self.template.members.iter().enumerate().rev() {
            let strategy = self.implied(at, catalogue);
            for (&input, &read) in member.inputs.iter().zip(catalogue.port_types(strategy)) {
                if let MemberInput::Member(earlier) = input
                    && matches!(self.goals[earlier], Goal::Unknown)
                {
                    self.goals[earlier] = Goal::Read(read);
                }
            }
        }
    }

    fn held(&self, input: MemberInput, catalogue: &Catalogue<'_>) -> Option<TypeId> {
        match input {
            MemberInput::Literal => None,
            MemberInput::Operand(operand) => self.around.operands[operand],
            MemberInput::Member(earlier) => Some(catalogue.result_type(self.chosen[earlier])),
        }
    }

    fn implied(&self, at: usize, catalogue: &mut Catalogue<'_>) -> StrategyId {
        let member = &self.template.members[at];
        if member.kind == MemberKind::Whole {
            return following(member.rule, self.mesh, &[], None, catalogue);
        }
        let operands: Types = member.inputs.iter().map(|&input| self.held(input, catalogue)).collect();
        // Terms that are needed twice are reduced first.
        let is_reused_term = |(&input, held): (&MemberInput, &Option<TypeId>)| {
            let uses = self.template.members.iter().flat_map(|member| &member.inputs).filter(|&&each| each == input);
            held.is_some_and(|ty| !layout(catalogue.ty(ty)).partial.is_empty()) && uses.count() > 1
        };
        let may_carry =
            matches!(self.goals[at], Goal::Stated(_)) || !member.inputs.iter().zip(&operands).any(is_reused_term);
        Neighbours { mesh: self.mesh, operands: &operands, goal: self.goals[at], may_carry }
            .strategy(member.rule, catalogue)
    }
}

/// The strategy of a primitive that follows a layout for its result, if there is one, and then its operands.
pub fn following(
    rule: RuleId,
    mesh: Mesh,
    operands: &[Option<TypeId>],
    result: Option<TypeId>,
    catalogue: &mut Catalogue<'_>,
) -> StrategyId {
    Neighbours { mesh, operands, goal: result.map_or(Goal::Unknown, Goal::Read), may_carry: true }
        .strategy(rule, catalogue)
}

/// The layouts around one primitive.
struct Neighbours<'a> {
    mesh: Mesh,
    operands: &'a [Option<TypeId>],
    goal: Goal,
    may_carry: bool,
}

impl Neighbours<'_> {
    fn strategy(&self, id: RuleId, catalogue: &mut Catalogue<'_>) -> StrategyId {
        let on_mesh = |ty: TypeId| Some(layout(catalogue.ty(ty))).filter(|layout| layout.mesh == self.mesh);
        let operands: Vec<Option<&Layout>> = self.operands.iter().map(|held| held.and_then(on_mesh)).collect();
        let rule = catalogue.rule(id);
        let (result, stated) = match self.goal {
            Goal::Unknown => (None, None),
            Goal::Stated(ty) if !rule.is_a_copy() => (on_mesh(ty), on_mesh(ty)),
            Goal::Read(ty) | Goal::Stated(ty) => (on_mesh(ty), None),
        };
        let mut growing =
            GrowingStrategy { rule, facts: catalogue.facts(), stated, strategy: Strategy::replicated(rule, self.mesh) };
        // A copy is made as its operand lies, and then moves to the layout that is stated for it.
        if rule.is_a_copy() && matches!(self.goal, Goal::Stated(_)) {
            growing.follow(&rule.ports[0], operands[0]);
        }
        growing.follow(rule.result(), result);
        if self.may_carry {
            growing.stay_partial(&operands);
        }
        rule.ports.iter().zip(&operands).for_each(|(port, &held)| growing.follow(port, held));
        let strategy = growing.strategy;
        catalogue.strategy_id(id, strategy)
    }
}

/// A strategy that grows, and is valid at every stage.
struct GrowingStrategy<'a> {
    rule: &'a Rule,
    facts: &'a Facts,
    /// The result's layout in the program, beyond which nothing is split or left partial.
    stated: Option<&'a Layout>,
    strategy: Strategy,
}

impl GrowingStrategy<'_> {
    /// Splits further loops, so that dims of a port are cut as in a layout.
    fn follow(&mut self, port: &Port, wanted: Option<&Layout>) {
        let dims = wanted.into_iter().flat_map(|layout| layout.dims.iter().map(DimLayout::parts));
        for (views, parts) in port.dims.iter().zip(dims).filter(|(_, parts)| !parts.is_empty()) {
            // The later views of a dim move less.
            let mut grown = views.iter().rev().filter_map(|view| self.cut(view, parts));
            if let Some(strategy) = grown.find(|strategy| self.admits(strategy)) {
                self.strategy = strategy;
            }
        }
    }

    /// The strategy with the loops behind a dim cut into these parts, if that takes only free loops and axes.
    fn cut(&self, view: &View, parts: &[Part]) -> Option<Strategy> {
        let size_of = |factor: usize| self.rule.factors[factor].size;
        let cuts: Vec<(usize, Parts)> = match (view, parts) {
            (View::Shifted(factor), [only]) => {
                vec![(*factor, smallvec![Part { size: size_of(*factor), axes: only.axes.clone() }])]
            }
            (View::Shifted(_), _) => return None,
            (View::Product(factors), _) => {
                let sizes: Vec<Dim> = factors.iter().map(|&factor| size_of(factor)).collect();
                factors.iter().copied().zip(deal(parts, &sizes, self.strategy.mesh, self.facts)?).collect()
            }
        };
        let mut strategy = self.strategy.clone();
        for (factor, mut parts) in cuts {
            if let [only] = &mut parts[..] {
                only.size = size_of(factor);
            }
            if !strategy.splits(factor) && !axes_of(&parts).into_iter().any(|axis| strategy.uses_axis(axis)) {
                strategy.factors[factor] = parts;
            }
        }
        (strategy != self.strategy).then_some(strategy)
    }

    fn stay_partial(&mut self, operands: &[Option<&Layout>]) {
        let pending = operands.iter().flatten().flat_map(|layout| &layout.partial);
        for &(reducer, axis) in pending {
            if self.strategy.uses_axis(axis) {
                continue;
            }
            let is_term = |&at: &usize| operands[at].is_some_and(|held| held.reducer_along(axis) == Some(reducer));
            let terms: Operands = (0..operands.len()).filter(is_term).collect();
            let carriers = self.rule.carriers(reducer);
            let Some(&operands) = carriers.iter().find(|set| set.includes(terms)) else { continue };
            let strategy = self.strategy.carrying(Carry { reducer, axis, operands });
            if self.admits(&strategy) {
                self.strategy = strategy;
            }
        }
    }

    fn admits(&self, strategy: &Strategy) -> bool {
        let stays_within = |stated: &Layout| {
            let (rule, port) = (self.rule, self.rule.result());
            let dim_fits = |(dim, allowed): (usize, &DimLayout)| {
                let allowed = axes_of(allowed.parts());
                axes_of(&strategy.parts(rule, port, dim)).iter().all(|axis| allowed.contains(axis))
            };
            stated.dims.iter().enumerate().all(dim_fits)
                && strategy.partial(rule, rule.operand_count()).iter().all(|entry| stated.partial.contains(entry))
        };
        self.stated.is_none_or(stays_within) && strategy.is_valid(self.rule)
    }
}
