//! One way to split an operation, and the layouts that it asks of the operands and gives the result.

use irc_dialects::dist::{Axes, Axis, DimLayout, Layout, Mesh, Part, Parts, keeping, spelled_out};
use irc_dialects::internal::*;
use irc_dialects::ir::{Combine, Description, ElementType, Reducer, Type};
use irc_dialects::shape::{Dim, Facts};
use smallvec::smallvec;

use crate::sharding::cost::{self, Cost};
use crate::sharding::rules::linear::Operands;
use crate::sharding::rules::{Effect, Port, Rule, RuleFactor, View, Windows};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Strategy {
    pub mesh: Mesh,
    /// How each factor of the rule is cut.
    pub factors: Vec<Parts>,
    /// In the order of their axes.
    pub carried: Vec<Carry>,
}

/// An axis along which some operands are partial, and the result stays so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Carry {
    pub reducer: Reducer,
    pub axis: Axis,
    pub operands: Operands,
}

pub fn axes_of(parts: &[Part]) -> Axes {
    parts.iter().flat_map(|part| part.axes.iter().copied()).collect()
}

impl Strategy {
    /// Every rank does all of the work.
    pub fn replicated(rule: &Rule, mesh: Mesh) -> Self {
        Self { mesh, factors: vec![Parts::new(); rule.factors.len()], carried: Vec::new() }
    }

    pub fn without(&self, rule: &Rule, axis: Axis) -> Self {
        let rest = |(parts, factor): (&Parts, &RuleFactor)| match keeping(parts, self.mesh, |other| other != axis) {
            kept if factor.unbroken && kept.len() > 1 => smallvec![Part { size: factor.size, axes: axes_of(&kept) }],
            kept => kept,
        };
        Self {
            mesh: self.mesh,
            factors: self.factors.iter().zip(&rule.factors).map(rest).collect(),
            carried: self.carried.iter().copied().filter(|carry| carry.axis != axis).collect(),
        }
    }

    pub fn carrying(&self, carry: Carry) -> Self {
        let mut strategy = self.clone();
        strategy.carried.push(carry);
        strategy.carried.sort_by_key(|carry| carry.axis);
        strategy
    }

    pub fn splits(&self, factor: usize) -> bool {
        !self.factors[factor].is_empty()
    }

    /// The factor that an axis cuts.
    pub fn factor_on(&self, axis: Axis) -> Option<usize> {
        self.factors.iter().position(|parts| axes_of(parts).contains(&axis))
    }

    pub fn uses_axis(&self, axis: Axis) -> bool {
        self.factor_on(axis).is_some() || self.carried.iter().any(|carry| carry.axis == axis)
    }

    fn uses(&self, view: &View) -> bool {
        match view {
            View::Product(factors) => factors.iter().any(|&factor| self.splits(factor)),
            View::Shifted(factor) => self.splits(*factor),
        }
    }

    pub fn is_valid(&self, rule: &Rule) -> bool {
        let fits = |(parts, factor): (&Parts, &RuleFactor)| {
            parts.is_empty() || (factor.effect != Effect::Whole && (parts.len() == 1 || !factor.unbroken))
        };
        let mut dims = rule.ports.iter().flat_map(|port| &port.dims);
        let mut reducers = self.partial(rule, rule.operand_count()).into_iter().map(|(reducer, _)| reducer);
        self.factors.iter().zip(&rule.factors).all(fits)
            && dims.all(|views| views.iter().filter(|view| self.uses(view)).count() <= 1)
            && reducers.next().is_none_or(|first| reducers.all(|other| other == first))
            && !(self.shifts(rule) && rule.units.iter().any(|unit| self.splits(unit.factor)))
            && rule
                .foreign
                .iter()
                .zip(&rule.description)
                .all(|(foreign, nest)| foreign.keeps_its_meaning(rule, nest, self))
    }

    /// How many steps of a factor one rank takes.
    pub fn block_length(&self, rule: &Rule, factor: usize, facts: &Facts) -> Dim {
        let parts = spelled_out(&self.factors[factor], rule.factors[factor].size);
        let lengths = parts.iter().map(|part| part.block(self.mesh, facts)).map(|(_, length)| length);
        facts.simplify(lengths.product())
    }

    /// How a dim of a port is cut.
    pub fn parts(&self, rule: &Rule, port: &Port, dim: usize) -> Parts {
        let size = port.ty.shape[dim];
        match port.dims[dim].iter().find(|view| self.uses(view)) {
            None => Parts::new(),
            Some(View::Shifted(factor)) => smallvec![Part { size, axes: axes_of(&self.factors[*factor]) }],
            Some(View::Product(factors)) => {
                let spelled = |&factor: &usize| spelled_out(&self.factors[factor], rule.factors[factor].size);
                factors.iter().flat_map(spelled).collect()
            }
        }
    }

    /// The reductions that are pending in a port.
    pub fn partial(&self, rule: &Rule, port: usize) -> Vec<(Reducer, Axis)> {
        let is_result = port == rule.operand_count();
        let carried = self.carried.iter().filter(|carry| is_result || carry.operands.meets(Operands::only(port)));
        let mut partial: Vec<_> = carried.map(|carry| (carry.reducer, carry.axis)).collect();
        // What an update starts from must be counted once among the ranks that share the updates.
        let is_start =
            port == 0 && rule.description.as_ref().is_some_and(|nest| matches!(nest.combine, Combine::Update(_)));
        for (parts, factor) in self.factors.iter().zip(&rule.factors) {
            if let (Effect::Term(reducer), true) = (factor.effect, is_result || is_start) {
                partial.extend(axes_of(parts).into_iter().map(|axis| (reducer, axis)));
            }
        }
        partial
    }

    /// The global type and layout of an operand or of the result.
    pub fn port_type(&self, rule: &Rule, at: usize) -> Type {
        let port = &rule.ports[at];
        let dims = (0..port.ty.rank()).map(|dim| DimLayout::Parts(self.parts(rule, port, dim))).collect();
        port.ty.with_dist(Some(Layout::new(self.mesh, dims, self.partial(rule, at)).into()))
    }

    /// Of each operand, and last of the result.
    pub fn types(&self, rule: &Rule) -> Vec<Type> {
        (0..rule.ports.len()).map(|port| self.port_type(rule, port)).collect()
    }

    /// As [`Self::types`], with the elements that a rank computes with: `f32` where it makes terms of an `f16` value.
    pub fn working_types(&self, rule: &Rule, types: &[Type]) -> Vec<Type> {
        let (result, operands) = types.split_last().expect("a rule has a result");
        let is_wide = |ty: &Type| ty.held_element() != ty.element;
        let scans = (0..rule.factors.len()).any(|at| self.splits(at) && rule.factors[at].effect == Effect::Scan);
        // Rows that are only looked up are widened afterwards, which spares the table.
        let computes = !rule.description.as_ref().is_some_and(Description::only_moves_data);
        let spills = rule.windows == Some(Windows::Written) && self.shifts(rule);
        let widens = scans || spills || (is_wide(result) && (computes || operands.iter().any(is_wide)));
        let working = |ty: &Type| match ty.element {
            ElementType::F16 if widens => ty.with_element(ElementType::F32),
            _ => ty.clone(),
        };
        types.iter().map(working).collect()
    }

    /// What the ranks must exchange inside the operation.
    pub fn inner_cost(&self, rule: &Rule, types: &[Type]) -> Cost {
        let exchanges = self.exchanges(rule, &self.working_types(rule, types));
        exchanges.iter().map(|(kind, transfer)| cost::of_collective(*kind, transfer)).sum()
    }
}
