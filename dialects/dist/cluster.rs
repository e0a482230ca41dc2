//! The machines that a plan is priced on: equal devices, and the links between them.

use super::{Axis, Mesh};
use crate::ir::ElementType;
use crate::{Name, Result, ensure};

/// Rates are for each second, and sizes are in bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    /// The file that it was read from, for errors to name.
    pub file: String,
    pub device: Device,
    /// They take precedence over the nodes.
    pub axes: Vec<ClusterAxis>,
    pub nodes: Option<Nodes>,
    /// Whether a collective over fast and slow links sends only what it must over the slow ones.
    pub two_step: bool,
    /// The share of a collective's time that independent work can hide.
    pub overlap: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    /// Of contractions.
    pub flops: f64,
    /// For the types whose rate is another.
    pub flops_of: Vec<(ElementType, f64)>,
    /// The share of those rates that kernels reach.
    pub efficiency: f64,
    pub memory: f64,
    pub memory_bandwidth: Option<f64>,
    pub cache: Option<Cache>,
    /// Simple operations on one element, outside contractions.
    pub vector_flops: Option<f64>,
    /// The seconds that the least kernel takes.
    pub launch: f64,
    /// Whether a kernel's arithmetic and its memory traffic go on at once. If not, their times add up.
    pub overlaps: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cache {
    pub size: f64,
    pub bandwidth: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// Into one rank.
    pub bandwidth: f64,
    pub latency: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClusterAxis {
    pub name: Name,
    pub link: Link,
}

/// Ranks fill the nodes in order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Nodes {
    pub count: i64,
    /// In each node.
    pub devices: i64,
    /// Whether the ranks are threads of one node, any number of which share its one device. `devices` is then its cores.
    pub are_threads: bool,
    pub within: Link,
    pub between: Link,
}

/// The part of a group of ranks that one kind of link joins.
#[derive(Clone, Copy, Debug)]
pub struct Tier {
    pub ranks: i64,
    pub link: Link,
}

impl Cluster {
    /// A cluster on which a kernel can be weighed against a collective. What the given one leaves out is taken from a
    /// usual accelerator.
    pub fn for_weighing(given: Option<&Self>) -> Self {
        let link = Link { bandwidth: 100e9, latency: 1e-5 };
        let usual = || Self {
            file: String::new(),
            device: Device {
                flops: 300e12,
                flops_of: Vec::new(),
                efficiency: 1.0,
                memory: f64::INFINITY,
                memory_bandwidth: None,
                cache: None,
                vector_flops: None,
                launch: 0.0,
                overlaps: true,
            },
            axes: Vec::new(),
            nodes: Some(Nodes { count: 1, devices: Mesh::MAX_RANKS, are_threads: false, within: link, between: link }),
            two_step: false,
            overlap: 0.0,
        };
        // Far fewer than a GPU does. Where only products have a stated price, they are the last thing to repeat.
        const FLOPS_IN_THE_TIME_OF_A_BYTE: f64 = 16.0;
        let mut cluster = given.map_or_else(usual, Self::clone);
        cluster.device.memory_bandwidth.get_or_insert(cluster.device.flops / FLOPS_IN_THE_TIME_OF_A_BYTE);
        cluster
    }

    /// The cluster as each rank of some meshes has it. That differs only where the ranks are threads.
    #[must_use]
    pub fn among(&self, meshes: &[Mesh]) -> Self {
        let (mut cluster, ranks) = (self.clone(), Mesh::world_size(meshes).unwrap_or(1) as f64);
        let Some(nodes) = cluster.nodes.as_mut().filter(|nodes| nodes.are_threads) else { return cluster };
        // The link is that of two ranks, which have all the cores between them.
        nodes.within.bandwidth /= (ranks / 2.0).max(1.0);
        (nodes.between, nodes.devices, nodes.are_threads) = (nodes.within, Mesh::MAX_RANKS, false);
        let Device { flops, flops_of, memory, memory_bandwidth, cache, vector_flops, .. } = &mut cluster.device;
        let of_cache = cache.iter_mut().flat_map(|cache| [&mut cache.size, &mut cache.bandwidth]);
        let of_types = flops_of.iter_mut().map(|(_, rate)| rate);
        let figures = [flops, memory].into_iter().chain(memory_bandwidth).chain(vector_flops);
        figures.chain(of_cache).chain(of_types).for_each(|figure| *figure /= ranks);
        cluster
    }

    /// An error unless each axis of the mesh has links here.
    pub fn check(&self, mesh: Mesh) -> Result<()> {
        let (file, ranks) = (&self.file, Mesh::world_size(&[mesh])? as i64);
        if let Some(Nodes { count, devices, are_threads, .. }) = self.nodes {
            let all = count * devices;
            ensure!(
                are_threads || ranks <= all,
                Input,
                "`{mesh}` has {ranks} ranks, but the nodes of {file} have {all} devices"
            );
            return Ok(());
        }
        for (at, &(_, size)) in mesh.axes().iter().enumerate() {
            let name = mesh.whole_name(at);
            let is_known = size == 1 || mesh.time() == Some(at) || self.axes.iter().any(|axis| axis.name == name);
            ensure!(is_known, Input, "{file} lacks the mesh axis `{name}`; add a table [axis.{name}], or [nodes]");
        }
        Ok(())
    }

    /// The links that join the ranks along some axes, the slowest first. The mesh has passed [`Self::check`].
    pub fn tiers(&self, mesh: Mesh, axes: &[Axis]) -> Vec<Tier> {
        let mut tiers: Vec<Tier> = Vec::new();
        for tier in axes.iter().flat_map(|&axis| self.tiers_of(mesh, axis)).filter(|tier| tier.ranks > 1) {
            match tiers.iter_mut().find(|known| known.link == tier.link) {
                Some(known) => known.ranks *= tier.ranks,
                None => tiers.push(tier),
            }
        }
        tiers.sort_by(|a, b| a.link.bandwidth.total_cmp(&b.link.bandwidth));
        tiers
    }

    /// The link that a send between two ranks takes, along an axis if it is one between stages.
    pub fn link_between(&self, ranks: [usize; 2], axis: Option<Name>) -> Option<Link> {
        let stated = self.axes.iter().find(|stated| Some(stated.name) == axis).map(|stated| stated.link);
        let of_nodes =
            self.nodes.map(
                |Nodes { devices, within, between, .. }| {
                    if ranks[0] as i64 / devices == ranks[1] as i64 / devices { within } else { between }
                },
            );
        let slowest = || self.axes.iter().map(|axis| axis.link).min_by(|a, b| a.bandwidth.total_cmp(&b.bandwidth));
        stated.or(of_nodes).or_else(slowest)
    }

    fn tiers_of(&self, mesh: Mesh, axis: Axis) -> Vec<Tier> {
        let (name, ranks, stride) = (mesh.whole_name(axis), mesh.size(axis), mesh.stride(axis) as i64);
        if let Some(stated) = self.axes.iter().find(|stated| stated.name == name) {
            return vec![Tier { ranks, link: stated.link }];
        }
        let Some(Nodes { devices, within, between, .. }) = self.nodes else { return Vec::new() };
        if mesh.chosen_ranks().is_some() {
            let line = mesh.group(mesh.first_rank(), &[axis]);
            let is_in_a_node = line.iter().all(|&rank| rank as i64 / devices == line[0] as i64 / devices);
            return vec![Tier { ranks, link: if is_in_a_node { within } else { between } }];
        }
        let (span, room) = (stride * ranks, devices / stride);
        // A line of ranks that straddles nodes unevenly is as slow as one that leaves its node at each step.
        let in_a_node = match () {
            () if mesh.ranks() as i64 <= devices || devices % span == 0 => ranks,
            () if devices % stride == 0 && ranks % room == 0 => room,
            () => 1,
        };
        vec![Tier { ranks: in_a_node, link: within }, Tier { ranks: ranks / in_a_node, link: between }]
    }
}

impl Device {
    /// The rate at which kernels contract elements of a type.
    pub fn contraction_rate(&self, element: ElementType) -> f64 {
        let stated = self.flops_of.iter().find(|&&(own, _)| own == element);
        stated.map_or(self.flops, |&(_, rate)| rate) * self.efficiency
    }
}
