//! How long kernels and collectives take on a cluster.

use irc_dialects::dist::{Cluster, Collective, Device, Tier};
use irc_dialects::shape::Typical;

use super::meter::{Arithmetic, Traffic};

/// The bytes that a kernel touches, by where they lie.
#[derive(Clone, Copy, Default)]
pub struct Touched {
    pub in_memory: f64,
    pub in_cache: f64,
}

pub fn of_kernel(device: &Device, arithmetic: Arithmetic, touched: Touched, typical: &Typical) -> f64 {
    let at = |amount: f64, rate: Option<f64>| rate.map_or(0.0, |rate| amount / rate);
    let contracting = typical.size(arithmetic.flops) as f64 / device.contraction_rate(arithmetic.element);
    let computing = contracting + at(arithmetic.vector_flops, device.vector_flops);
    let moving = at(touched.in_memory, device.memory_bandwidth)
        + at(touched.in_cache, device.cache.map(|cache| cache.bandwidth));
    device.launch + if device.overlaps { computing.max(moving) } else { computing + moving }
}

pub fn of_collective(cluster: &Cluster, traffic: &Traffic, typical: &Typical) -> f64 {
    let (tiers, bytes) = (cluster.tiers(traffic.mesh, &traffic.axes), typical.size(traffic.bytes) as f64);
    let over = |tier: &Tier, share: f64| tier.link.latency + share * bytes / tier.link.bandwidth;
    match (traffic.kind, &tiers[..]) {
        (Collective::LocalSlice, _) | (_, []) => 0.0,
        (kind, [slowest, ..]) if kind == Collective::Permute || !cluster.two_step => over(slowest, 1.0),
        // Each piece goes straight to its rank, and most ranks are far ones.
        (Collective::AllToAll, _) => in_steps(tiers.iter().rev(), over),
        // The slow links carry the blocks while they are small: before they are gathered, or after they are reduced.
        _ => in_steps(tiers.iter(), over),
    }
}

/// Of the `p - 1` blocks that a rank receives, each tier brings those of the ranks that it adds to the tiers before it.
fn in_steps<'a>(tiers: impl Iterator<Item = &'a Tier> + Clone, over: impl Fn(&Tier, f64) -> f64) -> f64 {
    let others = (tiers.clone().map(|tier| tier.ranks).product::<i64>() - 1) as f64;
    let (mut reached, mut seconds) = (1, 0.0);
    for tier in tiers {
        seconds += over(tier, (reached * (tier.ranks - 1)) as f64 / others);
        reached *= tier.ranks;
    }
    seconds
}

/// A time as people read it.
pub fn time_in_words(seconds: f64) -> String {
    let units = [("s", 1.0), ("ms", 1e-3), ("us", 1e-6)];
    let (unit, worth) = units.into_iter().find(|&(_, worth)| seconds >= worth).unwrap_or(units[2]);
    let amount = seconds / worth;
    format!("{amount:.*} {unit}", if amount < 10.0 { 2 } else { usize::from(amount < 100.0) })
}
