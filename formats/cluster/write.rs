//! Writes a cluster as a file.

use irc_dialects::dist::{Cache, Cluster, Link, Nodes};

use crate::toml_text::quoted;

pub fn write(cluster: &Cluster) -> String {
    let device = &cluster.device;
    let mut lines = vec!["[device]".to_owned(), format!("flops = {:e}", device.flops)];
    lines.extend(device.flops_of.iter().map(|(element, rate)| format!("flops_of.{element} = {rate:e}")));
    lines.extend((device.efficiency != 1.0).then(|| format!("efficiency = {}", device.efficiency)));
    lines.extend(device.vector_flops.map(|rate| format!("vector_flops = {rate:e}")));
    lines.push(format!("memory = {:e}", device.memory));
    lines.extend(device.memory_bandwidth.map(|rate| format!("memory_bandwidth = {rate:e}")));
    if let Some(Cache { size, bandwidth }) = device.cache {
        lines.push(format!("cache = {{ size = {size:e}, bandwidth = {bandwidth:e} }}"));
    }
    lines.extend((device.launch != 0.0).then(|| format!("launch = {:e}", device.launch)));
    lines.extend((!device.overlaps).then(|| "overlap = false".to_owned()));
    if let Some(Nodes { count, devices, are_threads, within, between }) = cluster.nodes {
        lines.push(format!("\n[nodes]\ncount = {count}\ndevices = {devices}\nwithin = {}", link(within)));
        lines.extend(are_threads.then(|| "threads = true".to_owned()));
        lines.extend((count > 1).then(|| format!("between = {}", link(between))));
    }
    lines.extend((!cluster.axes.is_empty()).then(|| "\n[axis]".to_owned()));
    lines.extend(cluster.axes.iter().map(|axis| format!("{} = {}", quoted(axis.name.as_str()), link(axis.link))));
    if cluster.two_step != cluster.nodes.is_some() || cluster.overlap != 0.0 {
        lines.push(format!("\n[network]\ntwo_step = {}\noverlap = {}", cluster.two_step, cluster.overlap));
    }
    lines.join("\n") + "\n"
}

fn link(Link { bandwidth, latency }: Link) -> String {
    format!("{{ bandwidth = {bandwidth:e}, latency = {latency:e} }}")
}
