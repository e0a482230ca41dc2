//! The library's options, passes and formats from their names.

use std::path::PathBuf;

use irc::{Cluster, DeviceKind, EngineKind, Format, Pass, RankMode};
use irc_dialects::error;
use irc_formats::cluster::parse_bytes;
use pyo3::prelude::*;

use crate::call::exception;
use crate::optimizer::Optimizer;

#[pyclass(frozen, module = "irc_compiler._native")]
pub struct Options(pub irc::Options);

#[pymethods]
impl Options {
    #[new]
    #[pyo3(signature = (
        *, engine = "jit", device = "cpu", threads = None, target_cpu = None, target_gpu = None, tf32 = false,
        cache = None, wrt = Vec::new(), optimizer = None,
        cluster = None, cluster_text = None, memory = None, sizes = Vec::new(), disabled_stages = Vec::new(),
        tolerance = None
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn new(
        engine: &str,
        device: &str,
        threads: Option<i64>,
        target_cpu: Option<String>,
        target_gpu: Option<String>,
        tf32: bool,
        cache: Option<PathBuf>,
        wrt: Vec<String>,
        optimizer: Option<Optimizer>,
        cluster: Option<PathBuf>,
        cluster_text: Option<&str>,
        memory: Option<&str>,
        sizes: Vec<(String, i64)>,
        disabled_stages: Vec<String>,
        tolerance: Option<f64>,
    ) -> PyResult<Self> {
        let mut options = irc::Options::default();
        options.engine =
            named("engine", engine, &[("jit", EngineKind::Jit), ("interpreter", EngineKind::Interpreter)])?;
        options.threads = threads.map(thread_count).transpose()?;
        options.device = named("device", device, DeviceKind::NAMED)?;
        (options.target_cpu, options.target_gpu, options.tf32) = (target_cpu, target_gpu, tf32);
        options.cache = cache;
        options.ranks = RankMode::Threads;
        options.wrt = wrt;
        options.optimizer = optimizer.map(TryFrom::try_from).transpose()?;
        options.cluster =
            cluster.map(Cluster::open).or(cluster_text.map(Cluster::parse)).transpose().map_err(exception)?;
        options.memory = memory.map(parse_bytes).transpose().map_err(exception)?;
        let sizes = self::sizes(&sizes).map_err(exception)?;
        options.sizes = sizes.into_iter().map(|(name, size)| (name.to_owned(), size)).collect();
        options.disabled_stages = disabled_stages;
        options.tolerance = tolerance;
        Ok(Self(options))
    }
}

fn thread_count(threads: i64) -> PyResult<usize> {
    let count = u16::try_from(threads).ok().filter(|&count| count > 0);
    count.map(usize::from).ok_or_else(|| exception(error!(Invalid, "`threads` is {threads}, not 1 to {}", u16::MAX)))
}

/// Symbols with their sizes, as the library takes them.
pub fn sizes(given: &[(String, i64)]) -> irc::Result<Vec<(&str, usize)>> {
    let size = |name, size| usize::try_from(size).map_err(|_| error!(Invalid, "the size of `{name}` cannot be {size}"));
    given.iter().map(|(name, given)| Ok((name.as_str(), size(name, *given)?))).collect()
}

pub fn passes(names: &[String]) -> PyResult<Vec<Pass>> {
    let all: Vec<_> = Pass::BUILT_IN.iter().map(|&pass| (pass.name(), pass)).collect();
    names.iter().map(|name| named("pass", name, &all)).collect()
}

pub fn format(name: &str) -> PyResult<Format> {
    named("format", name, Format::NAMED)
}

fn named<T: Copy>(what: &str, name: &str, all: &[(&str, T)]) -> PyResult<T> {
    irc_dialects::named(what, name, all).map_err(exception)
}
