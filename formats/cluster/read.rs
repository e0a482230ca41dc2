//! Reads a cluster file.

use indexmap::IndexMap;
use irc_dialects::dist::{Cache, Cluster, ClusterAxis, Device, Link, Mesh, Nodes};
use irc_dialects::internal::*;
use irc_dialects::ir::ElementType;
use irc_dialects::{Result, ensure, error};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::units::Unit;
use crate::toml_text;

/// With these bounds, and rates of 1 or more, the time of any step is a finite number.
const MOST_SECONDS: f64 = 3600.0;
const LEAST_EFFICIENCY: f64 = 1e-6;

type Amount = Spanned<Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    device: DeviceTable,
    #[serde(default)]
    axis: IndexMap<String, LinkTable>,
    nodes: Option<Spanned<NodesTable>>,
    #[serde(default)]
    network: NetworkTable,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DeviceTable {
    flops: Amount,
    #[serde(default)]
    flops_of: IndexMap<Spanned<String>, Amount>,
    efficiency: Option<Spanned<f64>>,
    memory: Amount,
    memory_bandwidth: Option<Amount>,
    cache: Option<CacheTable>,
    vector_flops: Option<Amount>,
    launch: Option<Amount>,
    overlap: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CacheTable {
    size: Amount,
    bandwidth: Amount,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LinkTable {
    bandwidth: Amount,
    latency: Amount,
    efficiency: Option<Spanned<f64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NodesTable {
    count: i64,
    devices: i64,
    #[serde(default)]
    threads: bool,
    within: LinkTable,
    between: Option<LinkTable>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct NetworkTable {
    two_step: Option<bool>,
    overlap: Option<Spanned<f64>>,
}

pub fn read(text: &str, file: &str) -> Result<Cluster> {
    let cluster = toml_text::parse(text).and_then(|tables: File| tables.cluster(file));
    cluster.map_err(|error| error.locate(file, text))
}

impl File {
    fn cluster(&self, file: &str) -> Result<Cluster> {
        let axis =
            |(name, table): (&String, &LinkTable)| Ok(ClusterAxis { name: name.as_str().into(), link: table.link()? });
        let nodes =
            self.nodes.as_ref().map(|table| table.get_ref().nodes().map_err(|error| error.at(table.span().start)));
        Ok(Cluster {
            file: file.into(),
            device: self.device.device()?,
            axes: self.axis.iter().map(axis).collect::<Result<_>>()?,
            nodes: nodes.transpose()?,
            two_step: self.network.two_step.unwrap_or(self.nodes.is_some()),
            overlap: self.network.overlap.as_ref().map_or(Ok(0.0), share)?,
        })
    }
}

impl DeviceTable {
    fn device(&self) -> Result<Device> {
        let optional = |written: &Option<Amount>, unit| written.as_ref().map(|it| amount(it, unit)).transpose();
        let cache = |table: &CacheTable| -> Result<Cache> {
            let bandwidth = amount(&table.bandwidth, Unit::BytesPerSecond)?;
            Ok(Cache { size: amount(&table.size, Unit::Bytes)?, bandwidth })
        };
        let of_type = |(name, rate)| Ok((element(name)?, amount(rate, Unit::Flops)?));
        Ok(Device {
            flops: amount(&self.flops, Unit::Flops)?,
            flops_of: self.flops_of.iter().map(of_type).collect::<Result<_>>()?,
            efficiency: efficiency(self.efficiency.as_ref())?,
            overlaps: self.overlap.unwrap_or(true),
            memory: amount(&self.memory, Unit::Bytes)?,
            memory_bandwidth: optional(&self.memory_bandwidth, Unit::BytesPerSecond)?,
            cache: self.cache.as_ref().map(cache).transpose()?,
            vector_flops: optional(&self.vector_flops, Unit::Flops)?,
            launch: optional(&self.launch, Unit::Seconds)?.unwrap_or(0.0),
        })
    }
}

impl LinkTable {
    fn link(&self) -> Result<Link> {
        let bandwidth = amount(&self.bandwidth, Unit::BytesPerSecond)? * efficiency(self.efficiency.as_ref())?;
        Ok(Link { bandwidth, latency: amount(&self.latency, Unit::Seconds)? })
    }
}

impl NodesTable {
    fn nodes(&self) -> Result<Nodes> {
        let (count, devices, most) = (self.count, self.devices, Mesh::MAX_RANKS);
        let fits = count >= 1 && devices >= 1 && count.saturating_mul(devices) <= most;
        ensure!(fits, Invalid, "`count` and `devices` must be 1 or more, and make at most {most} devices");
        ensure!(count == 1 || self.between.is_some(), Invalid, "{count} nodes need a link `between` them");
        ensure!(count == 1 || !self.threads, Invalid, "ranks that are `threads` share one node, not {count}");
        let within = self.within.link()?;
        Ok(Nodes {
            count,
            devices,
            are_threads: self.threads,
            within,
            between: self.between.as_ref().map_or(Ok(within), LinkTable::link)?,
        })
    }
}

fn element(name: &Spanned<String>) -> Result<ElementType> {
    let found = ElementType::from_name(name.get_ref());
    found.ok_or_else(|| error!(Invalid, "`{name}` is no element type").at(name.span().start))
}

fn amount(written: &Amount, unit: Unit) -> Result<f64> {
    let number = match written.get_ref() {
        Value::Integer(number) => Ok(*number as f64),
        Value::Float(number) => Ok(*number),
        Value::String(text) => unit.parse(text),
        other => Err(error!(Syntax, "expected an amount, not a {}; {}", other.type_str(), unit.advice())),
    };
    let least = if unit == Unit::Seconds { 0.0 } else { 1.0 };
    let checked = number.and_then(|number| {
        ensure!(number.is_finite() && number >= least, Invalid, "{number} is no possible amount; {}", unit.advice());
        let is_too_long = unit == Unit::Seconds && number > MOST_SECONDS;
        ensure!(!is_too_long, Unsupported, "the limit is {MOST_SECONDS} seconds; {}", unit.advice());
        Ok(number)
    });
    checked.map_err(|error| error.at(written.span().start))
}

fn share(written: &Spanned<f64>) -> Result<f64> {
    match *written.get_ref() {
        share @ 0.0..=1.0 => Ok(share),
        other => Err(error!(Invalid, "a share is from 0 to 1, not {other}").at(written.span().start)),
    }
}

fn efficiency(written: Option<&Spanned<f64>>) -> Result<f64> {
    let Some(written) = written else { return Ok(1.0) };
    let efficiency = share(written)?;
    if efficiency < LEAST_EFFICIENCY {
        return Err(error!(Invalid, "an efficiency is at least {LEAST_EFFICIENCY}").at(written.span().start));
    }
    Ok(efficiency)
}
