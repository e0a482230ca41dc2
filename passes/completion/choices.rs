//! What one node can do with one mesh axis, given what it does with the others.

use irc_dialects::dist::{Axis, DimLayout, Layout, Part, Parts, aligned, canonical, keeping, nominal, spelled_out};
use irc_dialects::ir::Reducer;
use irc_dialects::shape::Facts;
use smallvec::smallvec;

use super::graph::Role;
use super::linear::{Operands, carriers};
use super::reach::{ANCHORED, INHERITED, Spot, WANTED};
use super::rule::Rule;
use super::strategy::Strategy;

/// Why a strategy is on offer. Between equally good ones, the earlier kind wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ground {
    /// An annotation leads here.
    Claimed,
    /// A pending reduction goes on.
    Carried,
    Replicated,
    /// No annotation leads here. Such a split is taken only where it saves communication.
    Invented,
    /// As the last, on a factor that another axis already cuts.
    InventedBeside,
}

pub struct Offer<'a> {
    pub rule: &'a Rule,
    pub role: Role,
    /// The node's strategy without the axis.
    pub base: &'a Strategy,
    pub axis: Axis,
    pub claims: Vec<(&'a Spot, u8)>,
    /// The operands that can be partial along the axis, and under which reducers.
    pub pending: (Operands, Vec<Reducer>),
    pub facts: &'a Facts,
}

impl Offer<'_> {
    pub fn choices(&self) -> Vec<(Strategy, Ground)> {
        let mut choices = match self.role {
            Role::Replicated => Vec::new(),
            _ if self.rule.is_contraction() => self.for_contraction(),
            role => self.all(&self.claims, role != Role::Followed),
        };
        if choices.is_empty() {
            choices.push((self.base.clone(), Ground::Replicated));
        }
        choices
    }

    /// The choices of a pin, of which only the axes that `settled` accepts count so far.
    pub fn within(&self, pin: &Layout, settled: impl Fn(Axis) -> bool) -> Vec<(Strategy, Ground)> {
        let mut base = self.base.clone();
        for (parts, dim) in base.factors.iter_mut().zip(&pin.dims).filter(|each| *each.1 != DimLayout::Open) {
            *parts = keeping(dim.parts(), pin.mesh, &settled);
        }
        let partial = pin.partial.iter().filter(|entry| settled(entry.1));
        base.carried = partial.map(|&(reducer, axis)| (reducer, axis, Operands::ALL)).collect();
        let mut choices = Vec::new();
        if !pin.uses(self.axis) && pin.dims.contains(&DimLayout::Open) {
            let offer = Offer { base: &base, claims: Vec::new(), pending: Default::default(), ..*self };
            let is_open =
                |strategy: &Strategy| strategy.factor_on(self.axis).is_some_and(|dim| pin.dims[dim] == DimLayout::Open);
            choices.extend(offer.all(&self.claims, true).into_iter().filter(|choice| is_open(&choice.0)));
        }
        choices.push((base, Ground::Replicated));
        choices
    }

    /// Work that annotations split stays split, and along a pinned operand unless another annotation disagrees.
    fn for_contraction(&self) -> Vec<(Strategy, Ground)> {
        let factor = |claim: &(&Spot, u8)| if let Spot::At(factor, _) = claim.0 { Some(*factor) } else { None };
        let having =
            |flags: u8| self.claims.iter().copied().filter(|claim| claim.1 & flags == flags).collect::<Vec<_>>();
        let (agreed, anchored) = (having(ANCHORED | WANTED), having(ANCHORED));
        let clashes = self
            .claims
            .iter()
            .filter_map(factor)
            .any(|other| !anchored.iter().any(|claim| factor(claim) == Some(other)));
        let claims = match () {
            () if !agreed.is_empty() => &agreed,
            () if !anchored.is_empty() && !clashes => &anchored,
            () => &self.claims,
        };
        let mut choices = self.all(claims, claims.iter().all(|claim| factor(claim).is_none()));
        if !having(INHERITED).is_empty() {
            choices.retain(|choice| choice.1 == Ground::Claimed);
        }
        choices
    }

    fn all(&self, claims: &[(&Spot, u8)], invents: bool) -> Vec<(Strategy, Ground)> {
        let mut choices: Vec<(Strategy, Ground)> = Vec::new();
        let mut offer = |strategy: Strategy, ground| {
            if strategy.is_valid(self.rule) && choices.iter().all(|known| known.0 != strategy) {
                choices.push((strategy, ground));
            }
        };
        for (spot, _) in claims {
            if let Spot::At(factor, parts) = spot {
                self.merged(*factor, parts)
                    .into_iter()
                    .for_each(|parts| offer(self.with(*factor, parts), Ground::Claimed));
            }
        }
        for &reducer in self.pending.1.iter().filter(|_| !matches!(self.role, Role::Boundary | Role::Followed)) {
            let sets = self.rule.description.as_ref().map_or(smallvec![Operands::ALL], |nest| carriers(nest, reducer));
            for set in sets.into_iter().filter(|set| set.meets(self.pending.0)) {
                let mut strategy = self.base.clone();
                strategy.carried.push((reducer, self.axis, set));
                strategy.carried.sort_by_key(|entry| entry.1);
                offer(strategy, Ground::Carried);
            }
        }
        offer(self.base.clone(), Ground::Replicated);
        for factor in (0..self.rule.factors.len()).filter(|_| invents) {
            for (at, part) in self.spelled(factor).iter().enumerate() {
                let block = part.full_block(self.base.mesh);
                if block.as_constant().is_none_or(|size| size >= self.base.mesh.size(self.axis)) {
                    let ground = if part.axes.is_empty() { Ground::Invented } else { Ground::InventedBeside };
                    offer(self.with(factor, self.cut_last(factor, at)), ground);
                }
            }
        }
        choices
    }

    fn with(&self, factor: usize, parts: Parts) -> Strategy {
        let mut strategy = self.base.clone();
        strategy.factors[factor] = canonical(strategy.mesh, parts);
        strategy
    }

    fn spelled(&self, factor: usize) -> Parts {
        spelled_out(&self.base.factors[factor], self.rule.factors[factor].size)
    }

    /// The factor's parts with the axis as the last to cut one of them.
    fn cut_last(&self, factor: usize, part: usize) -> Parts {
        let mut parts = self.spelled(factor);
        parts[part].axes.push(self.axis);
        parts
    }

    /// The ways to cut a factor both as the other axes do and as a spot says.
    fn merged(&self, factor: usize, spot: &[Part]) -> Vec<Parts> {
        let (base, size) = (&self.base.factors[factor], self.rule.factors[factor].size);
        let Some(pairs) = aligned(base, spot, size, self.base.mesh, self.facts) else {
            let longest = self
                .spelled(factor)
                .iter()
                .enumerate()
                .max_by_key(|each| nominal(each.1.size))
                .map_or(0, |each| each.0);
            return vec![self.cut_last(factor, longest)];
        };
        let at = pairs.iter().position(|pair| !pair.1.axes.is_empty()).unwrap_or(0);
        let parts: Parts = pairs.into_iter().map(|pair| pair.0).collect();
        let inserted = |position: usize| {
            let mut parts = parts.clone();
            parts[at].axes.insert(position, self.axis);
            parts
        };
        (0..=parts[at].axes.len()).rev().map(inserted).collect()
    }
}
