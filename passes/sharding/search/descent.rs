//! A good assignment at one price of memory.
//!
//! Planned alone, every axis would take the batch. So there are several starts, in which the axes are first held to
//! styles, and the best of them go on with turns of several axes together.

use irc_dialects::dist::Axis;
use irc_dialects::internal::*;

use crate::sharding::completion::{Assignment, CostTables, Style};
use crate::sharding::cost::{self, Cost};
use crate::sharding::ids::StrategyId;

/// With more axes than this, only the starts are tried in which the slower axes split data.
const MOST_AXES_IN_EVERY_STYLE: usize = 3;
/// How many starts go on to turns of several axes.
const FINALISTS: usize = 2;

#[derive(Clone)]
pub struct Point {
    pub chosen: Vec<StrategyId>,
    /// Of memory, at which it was found.
    pub price: f64,
    /// An estimate, before anything is recomputed.
    pub seconds: f64,
    pub parameter_bytes: f64,
}

struct Start {
    /// For each axis of the mesh. Empty for a start that holds none.
    styles: Vec<Option<Style>>,
    /// The order of the axes' first turns.
    order: Vec<Axis>,
}

pub struct Descent<'a> {
    pub found: Assignment<'a>,
    starts: Vec<Start>,
    /// The answers at earlier prices.
    earlier: Vec<Point>,
}

impl<'a> Descent<'a> {
    pub fn new(found: Assignment<'a>) -> Self {
        let (mesh, cluster) = (found.catalogue.function.meshes()[0], found.prices.cluster.as_ref());
        let bandwidth = |axis: &Axis| cluster.and_then(|it| Some(it.tiers(mesh, &[*axis]).first()?.link.bandwidth));
        let stages = found.catalogue.function.pipeline().as_ref().and_then(|pipeline| pipeline.axis_in(mesh));
        let mut axes: Vec<Axis> =
            (0..mesh.axes().len()).filter(|&axis| mesh.size(axis) > 1 && Some(axis) != stages).collect();
        axes.sort_by(|a, b| bandwidth(a).partial_cmp(&bandwidth(b)).expect("no bandwidth is NaN"));
        let mut starts = vec![Start { styles: Vec::new(), order: axes.clone() }];
        if axes.len() > 1 {
            starts.push(Start { styles: Vec::new(), order: axes.iter().rev().copied().collect() });
        }
        // Each bit says whether an axis splits the weights, from the fastest axis on.
        for bits in 0..1usize << axes.len() {
            if axes.len() <= MOST_AXES_IN_EVERY_STYLE || (bits + 1).is_power_of_two() {
                let mut styles = vec![None; mesh.axes().len()];
                for (bit, &axis) in axes.iter().rev().enumerate() {
                    styles[axis] = Some(if bits >> bit & 1 == 1 { Style::Tensor } else { Style::Data });
                }
                starts.push(Start { styles, order: axes.clone() });
            }
        }
        Self { found, starts, earlier: Vec::new() }
    }

    pub fn solve(&mut self, price: f64) -> Point {
        let (costs, mut ends) = (&mut CostTables::default(), Vec::new());
        self.found.prices.of_memory = price;
        // One axis has nothing to agree on with another, so its first turn is as good as any.
        let starts = if self.found.propagations.len() > 1 { self.starts.len() } else { 1 };
        let above = self.earlier.iter().filter(|it| it.price > price).min_by(|a, b| a.price.total_cmp(&b.price));
        let below = self.earlier.iter().filter(|it| it.price < price).max_by(|a, b| a.price.total_cmp(&b.price));
        let neighbours: Vec<Vec<StrategyId>> = below.into_iter().chain(above).map(|it| it.chosen.clone()).collect();
        // Between two prices, the answer lies near one of theirs.
        for start in 0..if neighbours.len() == 2 { 0 } else { starts } {
            self.begin(start, costs);
            ends.push(self.settled(costs));
        }
        for chosen in neighbours {
            self.found.chosen = chosen;
            ends.push(self.settled(costs));
        }
        ends.sort_by_key(|(cost, _)| *cost);
        ends.dedup_by_key(|(cost, _)| cost::bytes_moved(*cost));
        let mut finalists = Vec::new();
        for (_, chosen) in ends.into_iter().take(FINALISTS) {
            self.found.chosen = chosen;
            self.found.plan_axes_together(costs);
            finalists.push((self.found.total_cost(), self.found.chosen.clone()));
        }
        self.found.chosen = finalists.into_iter().min_by_key(|(cost, _)| *cost).expect("there is a start").1;
        let point = self.point();
        self.earlier.push(point.clone());
        point
    }

    /// The plans in which every axis keeps to a style, the best first.
    pub fn rivals(&mut self, price: f64) -> Vec<Point> {
        let (costs, mut rivals) = (&mut CostTables::default(), Vec::new());
        self.found.prices.of_memory = price;
        for start in 0..self.starts.len() {
            if !self.starts[start].styles.is_empty() {
                self.begin(start, costs);
                rivals.push((self.found.total_cost(), self.point()));
            }
        }
        rivals.sort_by_key(|(cost, _)| *cost);
        rivals.into_iter().map(|(_, point)| point).collect()
    }

    fn begin(&mut self, start: usize, costs: &mut CostTables) {
        let (Start { styles, order }, found) = (&self.starts[start], &mut self.found);
        found.propagations.sort_by_key(|propagation| order.iter().position(|&axis| axis == propagation.axis));
        found.styles.clone_from(styles);
        found.replicate();
        found.plan_each_axis(costs);
        found.styles.clear();
    }

    fn settled(&mut self, costs: &mut CostTables) -> (Cost, Vec<StrategyId>) {
        self.found.revisit_each_axis(costs, 0);
        (self.found.total_cost(), self.found.chosen.clone())
    }

    fn point(&mut self) -> Point {
        let found = &mut self.found;
        let price = std::mem::take(&mut found.prices.of_memory);
        let seconds = cost::seconds(found.total_cost());
        found.prices.of_memory = price;
        let holders = found.catalogue.function.params().iter().filter_map(|param| found.graph.holder(param.value));
        let parameter_bytes =
            holders.map(|node| found.prices.block_bytes(found.catalogue.ty(found.result(node)))).sum();
        Point { chosen: found.chosen.clone(), price, seconds, parameter_bytes }
    }
}
