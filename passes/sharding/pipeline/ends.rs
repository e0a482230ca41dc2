//! Places what a pipeline does once, before and after its micro-batches, and its parameters and results.
//!
//! State lies on one stage, which updates it and sends it to any other that reads it, as with tied weights. Any other
//! parameter lies on all stages that read it.

use std::collections::BTreeSet;

use irc_dialects::Result;
use irc_dialects::dist::{Phase, Pipeline, nominal};
use irc_dialects::internal::*;
use irc_dialects::ir::Value;
use rustc_hash::FxHashMap;

use super::Site;
use super::flow::Flow;
use super::phases::Work;
use super::writer::{Placement, Places};

pub fn placement<'a>(
    flow: &Flow<'_>,
    work: &Work,
    mut sites: Vec<Option<Site>>,
    pipeline: &'a Pipeline,
) -> Result<Placement<'a>> {
    let (function, depth) = (flow.function, pipeline.depth(flow.function.meshes()[0]));
    let ops_in = |phase: Phase| flow.placed().filter(move |&op| work.phases[op] == phase);
    let first_reader = |sites: &[Option<Site>], op: usize| flow.readers[op].iter().find_map(|&reader| sites[reader]);
    for op in ops_in(Phase::Before).rev() {
        let stage = first_reader(&sites, op).map_or(0, |site| site.place(depth));
        sites[op] = Some(Site { phase: Phase::Before, stage });
    }
    let mut homes: FxHashMap<Value, Option<usize>> =
        function.replaced_arguments().into_iter().map(|(state, _)| (state, None)).collect();
    settle_with_first_reader(flow, &sites, depth, &mut homes);

    // An update goes where its largest operand lies, and what comes of an optimiser's state alone to its reader.
    for op in ops_in(Phase::After) {
        let size = |value: &Value| nominal(function.ty(*value).count());
        let largest = flow.sources[op].iter().map(size).max();
        let place = |value: &Value| match flow.producer(*value) {
            Some(producer) => sites[producer].map(|site| site.place(depth)),
            None => homes.get(value).copied().flatten(),
        };
        let stage = flow.sources[op].iter().filter(|source| Some(size(source)) == largest).filter_map(place).min();
        sites[op] = stage.map(|stage| Site { phase: Phase::After, stage });
    }
    for op in ops_in(Phase::After).rev() {
        sites[op] = sites[op].or(first_reader(&sites, op)).or(Some(Site { phase: Phase::After, stage: 0 }));
    }
    settle_with_first_reader(flow, &sites, depth, &mut homes);

    let mut holders: FxHashMap<Value, BTreeSet<usize>> =
        function.params().iter().map(|param| (param.value, BTreeSet::new())).collect();
    for (sources, site) in flow.sources.iter().zip(&sites).filter_map(|(sources, site)| Some((sources, (*site)?))) {
        for source in sources {
            holders.entry(*source).and_modify(|places| _ = places.insert(site.place(depth)));
        }
    }
    holders.values_mut().filter(|places| places.is_empty()).for_each(|places| _ = places.insert(0));
    holders.extend(homes.iter().map(|(&state, home)| (state, BTreeSet::from([home.unwrap_or(0)]))));
    let params: FxHashMap<Value, Vec<usize>> =
        holders.into_iter().map(|(param, set)| (param, Vec::from_iter(set))).collect();

    let lies_at = |value: Value| match flow.producer(value) {
        Some(producer) => sites[producer].map_or(0, |site| site.place(depth)),
        None => params[&value][0],
    };
    let mut outputs: Vec<usize> = function.outputs().iter().map(|output| lies_at(output.value)).collect();
    function.replaced_arguments().into_iter().for_each(|(state, position)| outputs[position] = params[&state][0]);
    Ok(Placement { places: Places::Stages(pipeline), sites, is_total: work.is_total.clone(), params, outputs })
}

fn settle_with_first_reader(
    flow: &Flow<'_>,
    sites: &[Option<Site>],
    depth: usize,
    homes: &mut FxHashMap<Value, Option<usize>>,
) {
    for (sources, site) in flow.sources.iter().zip(sites) {
        for source in sources {
            homes.entry(*source).and_modify(|home| *home = home.or(site.map(|site| site.place(depth))));
        }
    }
}
