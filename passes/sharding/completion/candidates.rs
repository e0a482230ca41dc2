//! What one node can do with one mesh axis, given what it does with the others.

use irc_dialects::dist::{Axis, DimLayout, Layout, Part, Parts, aligned, canonical, keeping, nominal, spelled_out};
use irc_dialects::internal::*;
use irc_dialects::ir::Reducer;
use irc_dialects::shape::Facts;

use super::graph::NodeRole;
use super::propagation::{AxisUse, Backing};
use crate::sharding::rules::Rule;
use crate::sharding::rules::linear::Operands;
use crate::sharding::strategy::{Carry, Strategy};

/// Why a strategy is a candidate. Between equally good ones, the earlier kind wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motive {
    /// A pin leads here.
    Propagated,
    /// A pending reduction goes on.
    StaysPartial,
    Replicated,
    /// No pin leads here. Such a split is taken only where it saves communication.
    Unprompted,
    /// As the last, on a factor that another axis already cuts.
    UnpromptedBeside,
}

type Proposed<'a> = (&'a AxisUse, Backing);

pub struct Candidates<'a> {
    pub rule: &'a Rule,
    pub role: NodeRole,
    /// The node's strategy without the axis.
    pub base: &'a Strategy,
    pub axis: Axis,
    pub proposed: Vec<Proposed<'a>>,
    /// The operands that can be partial along the axis, and under which reducers.
    pub partial_operands: Operands,
    pub partial_under: Vec<Reducer>,
    /// The operands of a contraction that are pinned whole along the axis.
    pub whole_operands: Operands,
    /// Whether every split is allowed, and not only those that pins lead to.
    pub is_free: bool,
    pub facts: &'a Facts,
}

fn split_factor((axis_use, _): &Proposed<'_>) -> Option<usize> {
    if let AxisUse::Splits(factor, _) = axis_use { Some(*factor) } else { None }
}

impl Candidates<'_> {
    pub fn list(&self) -> Vec<(Strategy, Motive)> {
        let mut list = match self.role {
            NodeRole::Replicated => Vec::new(),
            _ if self.is_free => self.all(&self.proposed, true),
            _ if self.rule.is_contraction() => self.for_contraction(),
            _ if self.rule.is_a_copy() && self.proposed.iter().any(|(_, by)| by.includes(Backing::PINNED_RESULT)) => {
                // Data move after a copy rather than before it, so that the move is put down to the copy's pin.
                let mut proposed = self.proposed.clone();
                proposed.sort_by_key(|(_, backing)| backing.includes(Backing::PINNED_RESULT));
                self.all(&proposed, true)
            }
            role => self.all(&self.proposed, role != NodeRole::Followed),
        };
        if list.is_empty() {
            list.push((self.base.clone(), Motive::Replicated));
        }
        list
    }

    /// The candidates of a pin, of which only the axes that `settled` accepts count so far.
    pub fn within(&self, pin: &Layout, settled: impl Fn(Axis) -> bool) -> Vec<(Strategy, Motive)> {
        let mut base = self.base.clone();
        for (parts, dim) in base.factors.iter_mut().zip(&pin.dims) {
            if let DimLayout::Parts(pinned) = dim {
                *parts = keeping(pinned, pin.mesh, &settled);
            }
        }
        let partial = pin.partial.iter().filter(|&&(_, axis)| settled(axis));
        base.carried = partial.map(|&(reducer, axis)| Carry { reducer, axis, operands: Operands::ALL }).collect();
        let mut list = Vec::new();
        if !pin.uses(self.axis) && !pin.is_closed() {
            let inside = Candidates { base: &base, proposed: Vec::new(), partial_under: Vec::new(), ..*self };
            list = inside.all(&self.proposed, true);
            list.retain(|(strategy, _)| {
                strategy.factor_on(self.axis).is_some_and(|dim| pin.dims[dim] == DimLayout::Open)
            });
        }
        list.push((base, Motive::Replicated));
        list
    }

    /// Work that pins split stays split, and along a pinned operand unless another pin disagrees.
    fn for_contraction(&self) -> Vec<(Strategy, Motive)> {
        if self.proposed.iter().filter_map(split_factor).any(|factor| self.cuts_a_whole_operand(factor)) {
            let mut list = self.all(&self.proposed, true);
            list.retain(|(strategy, _)| strategy.factor_on(self.axis).is_some());
            return list;
        }
        let backed_by = |wanted: Backing| -> Vec<Proposed<'_>> {
            self.proposed.iter().copied().filter(|(_, backing)| backing.includes(wanted)).collect()
        };
        let pinned = backed_by(Backing::PINNED_OPERAND);
        let agreed = backed_by(Backing::PINNED_OPERAND.with(Backing::PINNED_RESULT));
        let is_pinned = |factor: usize| pinned.iter().any(|each| split_factor(each) == Some(factor));
        let followed = if !agreed.is_empty() {
            &agreed
        } else if !pinned.is_empty() && self.proposed.iter().filter_map(split_factor).all(is_pinned) {
            &pinned
        } else {
            &self.proposed
        };
        let mut list = self.all(followed, followed.iter().all(|each| split_factor(each).is_none()));
        if !backed_by(Backing::SPLIT_OPERAND).is_empty() {
            list.retain(|&(_, motive)| motive == Motive::Propagated);
        }
        list
    }

    fn cuts_a_whole_operand(&self, factor: usize) -> bool {
        let operands = self.rule.description.iter().flat_map(|nest| nest.operands.iter().enumerate());
        let mut whole = operands.filter(|(port, _)| self.whole_operands.meets(Operands::only(*port)));
        whole.any(|(_, access)| access.iter().any(|index| index.factors().contains(&factor)))
    }

    fn all(&self, proposed: &[Proposed<'_>], with_unprompted: bool) -> Vec<(Strategy, Motive)> {
        let mut list: Vec<(Strategy, Motive)> = Vec::new();
        let mut add = |strategy: Strategy, motive| {
            if strategy.is_valid(self.rule) && list.iter().all(|(known, _)| *known != strategy) {
                list.push((strategy, motive));
            }
        };
        for (axis_use, _) in proposed {
            if let AxisUse::Splits(factor, parts) = axis_use {
                for parts in self.merged(*factor, parts) {
                    add(self.with(*factor, parts), Motive::Propagated);
                }
            }
        }
        for &reducer in
            self.partial_under.iter().filter(|_| !matches!(self.role, NodeRole::Boundary | NodeRole::Followed))
        {
            for operands in self.rule.carriers(reducer).into_iter().filter(|set| set.meets(self.partial_operands)) {
                add(self.base.carrying(Carry { reducer, axis: self.axis, operands }), Motive::StaysPartial);
            }
        }
        add(self.base.clone(), Motive::Replicated);
        for factor in (0..self.rule.factors.len()).filter(|_| with_unprompted) {
            for (at, part) in self.spelled(factor).iter().enumerate() {
                let block = part.full_block(self.base.mesh);
                if block.as_constant().is_none_or(|size| size >= self.base.mesh.size(self.axis)) {
                    let motive = if part.axes.is_empty() { Motive::Unprompted } else { Motive::UnpromptedBeside };
                    add(self.with(factor, self.cut_last(factor, at)), motive);
                }
            }
        }
        list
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

    /// The ways to cut a factor both as the other axes do and as is proposed.
    fn merged(&self, factor: usize, proposed: &[Part]) -> Vec<Parts> {
        let (base, size) = (&self.base.factors[factor], self.rule.factors[factor].size);
        let Some(pairs) = aligned(base, proposed, size, self.base.mesh, self.facts) else {
            let parts = self.spelled(factor);
            let longest = (0..parts.len()).max_by_key(|&at| nominal(parts[at].size)).unwrap_or(0);
            return vec![self.cut_last(factor, longest)];
        };
        let at = pairs.iter().position(|(_, proposed)| !proposed.axes.is_empty()).unwrap_or(0);
        let parts: Parts = pairs.into_iter().map(|(present, _)| present).collect();
        let inserted = |position: usize| {
            let mut parts = parts.clone();
            parts[at].axes.insert(position, self.axis);
            parts
        };
        (0..=parts[at].axes.len()).rev().map(inserted).collect()
    }
}
