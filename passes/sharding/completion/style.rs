//! The kinds of parallelism that people know by name, as they show in a product with a weight.

use irc_dialects::dist::Axis;

use super::assignment::Assignment;
use super::graph::NodeId;
use crate::sharding::rules::Rule;
use crate::sharding::strategy::Strategy;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Style {
    /// Each rank needs all of the weight, for its part of the batch, the sequence or the image.
    Data,
    /// Each rank needs only its part of the weight.
    Tensor,
    /// Each rank does all of the work.
    Repeated,
}

impl Style {
    pub(super) fn of(strategy: &Strategy, rule: &Rule, weight_port: usize, axis: Axis) -> Self {
        if strategy.factor_on(axis).is_none() {
            return Self::Repeated;
        }
        let weight = strategy.port_type(rule, weight_port);
        if crate::sharding::route::layout(&weight).split_axes().contains(&axis) { Self::Tensor } else { Self::Data }
    }
}

impl Assignment<'_> {
    /// The operand of a contraction that is a parameter, but for being rearranged. The first is taken for data.
    pub(super) fn weight_port(&self, id: NodeId) -> Option<usize> {
        let inputs = &self.graph.node(id).inputs;
        let is_param = |port: &usize| inputs[*port].is_some_and(|input| self.graph.is_param(self.graph.source(input)));
        self.graph.rule(id).is_contraction().then(|| (1..inputs.len()).rfind(is_param))?
    }

    /// The share of the work on weights that an axis splits in each style, in the order of [`Style`].
    pub fn shares_of_styles(&self, axis: Axis) -> [f64; 3] {
        let mut work = [0.0; 3];
        for variable in &self.variables.list {
            let Some(port) = self.weight_port(variable.node) else { continue };
            let (rule, strategy) =
                (self.graph.rule(variable.node), self.catalogue.strategy(self.strategy(variable.node)));
            let steps: f64 = rule.factors.iter().map(|factor| self.prices.typical.size(factor.size) as f64).product();
            work[Style::of(strategy, rule, port, axis) as usize] += steps * f64::from(variable.weight.runs);
        }
        let all: f64 = work.iter().sum();
        work.map(|each| if all > 0.0 { each / all } else { 0.0 })
    }
}
