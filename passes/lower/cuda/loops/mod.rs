//! Kernels for any group, derived from its plan and from the descriptions of its operations.
//!
//! `order` lays a nest's loops along the threads. Maps and reductions are then `rows` of `sweep`s, unless they are
//! `transpose`d or reduce `across` rows. Each has up to three forms: with single elements, with vectors of 16 bytes
//! for the sizes that keep them aligned, and with short rows of those held in registers.

mod across;
mod order;
mod rows;
mod scan;
mod scatter;
mod sweep;
mod transpose;

use irc_dialects::{Result, error};

use self::order::Order;
use super::Gpu;
use super::grid::{Segment, apart, together};
use crate::fusion::{Group, KernelPlan, Nest, Role};
use crate::lower::axes::refined;
use crate::lower::launch::Launch;
use crate::lower::{in_place, parts};

/// Takes any group. Its contractions, if it has any, are reductions like the rest.
pub fn lower(group: &Group, gpu: Gpu) -> Result<Launch> {
    let untiled = group.kind.is_tiled().then(|| KernelPlan::untiled(group));
    match untiled.as_ref().map_or(group.plan(), |plan| plan.as_ref().map_err(|refusal| *refusal)) {
        Ok(plan) => nests(group, &plan.nests, gpu),
        Err(_) if group.nodes.len() > 1 => parts::one_by_one(group, &|part| gpu.launch(part)),
        Err(refusal) => Err(group.nodes[0].origin.blame(error!(Unsupported, "it has no loop nest: {refusal}"))),
    }
}

fn nests(group: &Group, nests: &[Nest], gpu: Gpu) -> Result<Launch> {
    let mut launch = Launch::default();
    parts::start_scatters(group, &|part| gpu.launch(part), &mut launch)?;
    let nests: Vec<Nest> = nests.iter().map(|nest| refined(group, nest)).collect();
    let orders: Vec<Order> = nests.iter().map(|nest| Order::new(group, nest)).collect();
    let mut all = Vec::new();
    for order in &orders {
        all.extend(segments(order, &mut launch)?);
    }
    launch.phases.extend(if nests.len() == 1 { apart(all) } else { together(all) }?);
    launch.in_place = in_place::pairs(group, &nests);
    Ok(launch)
}

fn segments<'a>(order: &'a Order<'a>, launch: &mut Launch) -> Result<Vec<Segment<'a>>> {
    match order.nest.roots[0].role {
        Role::Scan => Ok(vec![scan::segment(order)?]),
        Role::Scatter => scatter::segments(order, launch),
        _ if order.spans_rows() => across::segments(order, launch),
        _ if !order.transposed.is_empty() => Ok(transpose::segments(order)),
        _ => rows::segments(order, launch),
    }
}
