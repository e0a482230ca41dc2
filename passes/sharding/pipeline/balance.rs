//! Cuts the forward pass into stages that take equally long, with their backward passes, where little crosses.

use irc_dialects::Result;
use irc_dialects::cf::is_control_flow;
use irc_dialects::dist::Cluster;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Value};
use irc_dialects::shape::{Dim, Typical};

use super::flow::Flow;
use super::phases::Work;
use crate::Context;
use crate::sharding::cost::{Meter, Touched, seconds};
use crate::turns::Turns;

/// The slowest stage sets the pace, so the sum of a high power of the stages' times is made least.
const POWER: i32 = 8;
/// What it is worth, in that sum, that twice as much crosses a cut as crosses the narrow ones: as much as making one
/// stage 8% slower and its neighbour as much faster.
const PRICE_OF_WIDTH: f64 = 0.4;
/// The most places that are tried for the cuts.
const MOST_PLACES: usize = 1500;

/// A place for a cut.
#[derive(Clone, Copy)]
struct Place {
    /// How many positions lie before it, and how long they take.
    end: usize,
    seconds: f64,
    crossing_bytes: f64,
}

/// The stage of each position of the forward pass.
pub fn stages(
    flow: &Flow<'_>,
    work: &Work,
    forward: &[usize],
    positions: &[Option<usize>],
    count: usize,
    context: &Context,
) -> Result<Vec<usize>> {
    if count == 1 {
        return Ok(vec![0; forward.len()]);
    }
    let typical = context.typical(flow.function);
    let cluster = Cluster::for_weighing(context.cluster_of(flow.function).as_ref());
    let (meter, turns) = (Meter::new(flow.function, &typical), Turns::of(flow.function));
    let mut scales = Scales { function: flow.function, cluster: &cluster, typical: &typical, meter, turns };
    let mut loads = vec![0.0; forward.len()];
    for (op, position) in positions.iter().enumerate().filter_map(|(op, position)| Some((op, (*position)?))) {
        loads[position] += if work.is_total[op] { scales.of_total(flow.op(op)) } else { scales.of_op(flow.op(op))? };
    }
    // By position, how the bytes that cross change there.
    let mut changes = vec![0.0; forward.len()];
    for (position, &op) in forward.iter().enumerate() {
        let readers = flow.readers[op].iter().filter(|&&reader| work.phases[reader] == work.phases[op]);
        let last = readers.filter_map(|&reader| positions[reader]).max().unwrap_or(position);
        let bytes: f64 = flow.op(op).results.iter().map(|&result| scales.bytes(result)).sum();
        changes[position] += bytes;
        changes[last] -= bytes;
    }
    let mut places = vec![Place { end: 0, seconds: 0.0, crossing_bytes: 0.0 }];
    for (load, change) in loads.iter().zip(changes) {
        let Place { end, seconds, crossing_bytes } = places[places.len() - 1];
        places.push(Place { end: end + 1, seconds: seconds + load, crossing_bytes: crossing_bytes + change });
    }
    let ends = best_ends(&narrowest(places, count), count);
    Ok((0..forward.len()).map(|position| ends.partition_point(|&end| end <= position)).collect())
}

/// The first place and the last, and between them the narrowest of each short run.
fn narrowest(places: Vec<Place>, stages: usize) -> Vec<Place> {
    let (first, inner, last) = (places[0], &places[1..places.len() - 1], places[places.len() - 1]);
    let runs = inner.chunks((inner.len() / MOST_PLACES.max(2 * stages)).max(1));
    let chosen = runs.filter_map(|run| run.iter().min_by(|a, b| a.crossing_bytes.total_cmp(&b.crossing_bytes)));
    [first].into_iter().chain(chosen.copied()).chain([last]).collect()
}

/// Where each stage ends, by dynamic programming.
fn best_ends(places: &[Place], stages: usize) -> Vec<usize> {
    let mean = (places[places.len() - 1].seconds / stages as f64).max(f64::MIN_POSITIVE);
    let mut widths: Vec<f64> = places[1..places.len() - 1].iter().map(|place| place.crossing_bytes).collect();
    widths.sort_by(f64::total_cmp);
    let narrow = widths[widths.len() / 10].max(1.0);
    // For each place, the least cost of the stages so far if they end there.
    let mut costs: Vec<f64> = (0..places.len()).map(|at| if at == 0 { 0.0 } else { f64::INFINITY }).collect();
    let mut starts: Vec<Vec<usize>> = Vec::new();
    for _ in 0..stages {
        let best_start = |(at, end): (usize, &Place)| {
            let (mut least, mut best) = (f64::INFINITY, 0);
            for start in (0..at).rev() {
                let own = ((end.seconds - places[start].seconds) / mean).powi(POWER);
                if own > least {
                    break;
                }
                if costs[start] + own < least {
                    (least, best) = (costs[start] + own, start);
                }
            }
            (least + PRICE_OF_WIDTH * end.crossing_bytes / narrow, best)
        };
        let (next, of_stage) = places.iter().enumerate().map(best_start).unzip();
        costs = next;
        starts.push(of_stage);
    }
    let (mut at, mut ends) = (places.len() - 1, Vec::new());
    for of_stage in starts.iter().rev() {
        ends.push(places[at].end);
        at = of_stage[at];
    }
    ends.reverse();
    ends
}

/// Estimates the seconds of operations that are not fused yet.
struct Scales<'a> {
    function: &'a Function,
    cluster: &'a Cluster,
    typical: &'a Typical,
    meter: Meter<'a>,
    turns: Turns,
}

impl<'a> Scales<'a> {
    fn bytes(&self, value: Value) -> f64 {
        self.typical.size(self.function.ty(value).bytes()) as f64
    }

    fn of_op(&mut self, op: &'a Op) -> Result<f64> {
        if is_control_flow(op.def) {
            let inside = op.regions().iter().flat_map(|region| &region.ops).map(|inner| self.of_op(inner));
            return Ok(inside.sum::<Result<f64>>()? * self.turns.expected(op, self.typical).max(1.0));
        }
        if let Some(traffic) = self.meter.traffic(op)? {
            return Ok(seconds::of_collective(self.cluster, &traffic, self.typical));
        }
        let arithmetic = self.meter.arithmetic([op])?;
        // What is no contraction will be fused with others, so its operands seldom come from memory.
        let in_memory = match arithmetic.flops {
            Dim::ZERO => op.results.iter().map(|&result| self.bytes(result) / 2.0).sum(),
            _ => self.meter.accesses(op)?.iter().map(|touch| touch.bytes).sum(),
        };
        let device = &self.cluster.device;
        Ok(seconds::of_kernel(device, arithmetic, Touched { in_memory, in_cache: 0.0 }, self.typical) - device.launch)
    }

    /// A total is read and written in each micro-batch.
    fn of_total(&self, op: &Op) -> f64 {
        2.0 * self.bytes(op.operands[0]) / self.cluster.device.memory_bandwidth.unwrap_or(f64::INFINITY)
    }
}
