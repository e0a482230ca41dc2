//! Finds for each operation of the backward pass the forward one that it belongs with, from what it reads.
//!
//! A *position* is that of an operation in the forward pass. A backward operation lies no later than those that it
//! follows, and where the forward pass has the activations and weights that it reads.

use irc_dialects::dist::{Phase, nominal};
use irc_dialects::ir::Value;
use rustc_hash::FxHashMap;

use super::flow::{Flow, ValueList};
use super::phases::Work;

/// For each operation; None for those that are copied or run once.
pub fn positions(flow: &Flow<'_>, work: &Work, forward: &[usize]) -> Vec<Option<usize>> {
    let (mut positions, last) = (vec![None; flow.len()], forward.len().saturating_sub(1));
    let reads = reads(flow, work);
    // For each value, in rising order, the positions that compute or read it.
    let mut touches: FxHashMap<Value, Vec<usize>> = FxHashMap::default();
    for (position, &op) in forward.iter().enumerate() {
        positions[op] = Some(position);
        flow.op(op).results.iter().chain(&reads[op]).for_each(|&it| touches.entry(it).or_default().push(position));
    }
    let is_backward = |op: &usize| work.phases[*op] == Phase::Backward;
    let backward: Vec<usize> = flow.placed().filter(|op| is_backward(op) && !work.is_total[*op]).collect();
    let serves_one = serves_one_total(flow, work);
    // For each operation, the position before which not all is there that it depends on.
    let mut floors = vec![0; flow.len()];
    for &op in &backward {
        let (read, suppliers) =
            (reads[op].iter().filter_map(|it| touches.get(it)), flow.suppliers(op).filter(is_backward));
        let suppliers: Vec<usize> = suppliers.collect();
        let bound = suppliers.iter().filter_map(|&supplier| positions[supplier]).min().unwrap_or(last);
        let latest = read.clone().filter_map(|touches| touches[..touches.partition_point(|&it| it <= bound)].last());
        positions[op] = Some(latest.copied().min().unwrap_or(bound));
        floors[op] = read.map(|touches| touches[0]).chain(suppliers.iter().map(|&it| floors[it])).max().unwrap_or(0);
    }
    // What only redoes forward work, such as the slope of an activation, goes to its readers. So does what makes no
    // less of one cotangent, such as a gather of it.
    let bytes =
        |values: &[Value]| values.iter().map(|&it| nominal(flow.function.ty(it).bytes())).fold(0, i64::saturating_add);
    let first_with_all = |op: usize| reads[op].iter().filter_map(|it| Some(touches.get(it)?[0])).max();
    for &op in backward.iter().rev() {
        let Some(wanted) = flow.readers[op].iter().filter_map(|&reader| positions[reader]).max() else { continue };
        let cotangents: ValueList = flow.sources[op]
            .iter()
            .copied()
            .filter(|&it| flow.producer(it).as_ref().is_some_and(is_backward))
            .collect();
        let only_grows = cotangents.len() == 1 && bytes(&cotangents) <= bytes(&flow.op(op).results);
        let floor = if only_grows { first_with_all(op).unwrap_or(0) } else { floors[op] };
        positions[op] = positions[op].min(Some(wanted.max(floor)));
    }
    // A weight's gradient goes where the same cotangent is carried on, which is where the weight is read.
    for &op in backward.iter().filter(|&&op| serves_one[op]) {
        for supplier in flow.suppliers(op).filter(is_backward) {
            let others = flow.readers[supplier].iter().filter(|&&reader| !serves_one[reader]);
            let beside = others.filter_map(|&reader| positions[reader]).max().or(positions[supplier]);
            positions[op] = positions[op].min(positions[supplier]).min(beside.max(first_with_all(op)));
        }
    }
    for op in flow.placed().filter(|&op| work.is_total[op]) {
        let (own, earlier): (Vec<usize>, Vec<usize>) = flow.suppliers(op).partition(is_backward);
        let in_backward = own.into_iter().filter_map(|supplier| positions[supplier]).min();
        positions[op] = in_backward.or(earlier.into_iter().filter_map(|it| positions[it]).max()).or(Some(last));
    }
    positions
}

/// The sources of each operation, where what is made of parameters before the step stands for those. The two passes may
/// read different copies of one weight, such as a gathered and a converted one.
fn reads(flow: &Flow<'_>, work: &Work) -> Vec<ValueList> {
    let mut reads: Vec<ValueList> = Vec::with_capacity(flow.len());
    for sources in &flow.sources {
        let mut own = ValueList::new();
        for &source in sources {
            match flow.producer(source).filter(|&producer| work.phases[producer] == Phase::Before) {
                Some(producer) => own.extend_from_slice(&reads[producer]),
                None => own.push(source),
            }
        }
        own.sort_unstable();
        own.dedup();
        reads.push(own);
    }
    reads
}

/// For each operation, whether it leads to a single total.
fn serves_one_total(flow: &Flow<'_>, work: &Work) -> Vec<bool> {
    let mut totals: Vec<Option<usize>> = vec![None; flow.len()];
    for op in flow.placed().rev() {
        let mut of_readers = flow.readers[op].iter().map(|&reader| totals[reader]);
        let shared = of_readers.next().flatten().filter(|&first| of_readers.all(|other| other == Some(first)));
        totals[op] = if work.is_total[op] { Some(op) } else { shared };
    }
    totals.into_iter().map(|total| total.is_some()).collect()
}
