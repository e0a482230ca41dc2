//! What a program costs.

use std::time::Duration;

use irc_dialects::Result;
use irc_dialects::dist::staged::{Staged, Timetable};
use irc_dialects::dist::{self, Cluster};
use irc_dialects::internal::*;
use irc_dialects::ir::Function;
use irc_dialects::shape::{Dim, Typical};
use irc_passes::memory::Profile;
use irc_passes::sharding::cost::{Timeline, Totals, schedule};
use serde_json::{Map, Value, json};

use crate::program::context;
use crate::{Options, Program};

/// What a program costs as it stands. A figure is a formula while its symbols are unbound, and counts
/// every turn of a loop whose length is known.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// The operations, those inside regions too.
    pub ops: usize,
    /// The dims that are not an expression of the arguments' symbols.
    pub unknown_dims: usize,
    /// The collectives, in the order in which they run. There are none before `partition`.
    pub collectives: Vec<Collective>,
    /// The bytes that the busiest rank receives in all of them.
    pub comm_bytes: Dim,
    /// The matmul, einsum and convolution work of the busiest rank.
    pub matmul_flops: Dim,
    /// The most memory that one rank's parameters and live values take at once. After `fusion`, what a run takes.
    pub peak_bytes: Dim,
    /// The kernels launched in one run.
    pub kernels: usize,
    /// The time of one run on the cluster, if there is one, at typical values of any unbound sizes.
    pub step_seconds: Option<f64>,
    /// In a pipeline, the time for which the busiest rank is idle over the time that it works. With no cluster, only
    /// contractions take time.
    pub bubble: Option<f64>,
    /// How long each pass so far took.
    pub pass_times: Vec<(&'static str, Duration)>,
}

/// One exchange between ranks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Collective {
    /// `all_reduce`, `all_gather`, `reduce_scatter`, `all_to_all`, `permute` or `local_slice`; or `send`, between stages.
    pub kind: &'static str,
    /// The mesh axes that it runs along.
    pub axes: Vec<String>,
    /// What the busiest rank receives, each time.
    pub bytes: Dim,
    /// How often it runs.
    pub count: Dim,
    /// The name of its result.
    pub value: String,
}

impl Collective {
    pub(super) fn moves_data(&self) -> bool {
        self.kind != dist::Collective::LocalSlice.name()
    }
}

impl Program {
    /// What the program costs as it stands.
    pub fn stats(&self) -> Result<Stats> {
        self.stats_with(&Options::default())
    }

    /// As [`Self::stats`], on [`Options::cluster`] and at [`Options::sizes`].
    pub fn stats_with(&self, options: &Options) -> Result<Stats> {
        let (function, typical) = (&*self.function, context(options).typical(&self.function));
        let (timeline, timetable) = times(function, options.cluster.as_ref().map(|cluster| &*cluster.0), &typical)?;
        let mut ops = 0;
        function.walk(|op| ops += usize::from(op.def != &irc_dialects::fusion::GROUP));
        let totals = Totals::of(function)?;
        let collectives = totals.collectives.into_iter().map(|cost| Collective {
            kind: cost.kind,
            axes: cost.axes.iter().map(ToString::to_string).collect(),
            bytes: cost.bytes,
            count: cost.count,
            value: cost.value.to_string(),
        });
        Ok(Stats {
            ops,
            unknown_dims: unknown_dims(function),
            collectives: collectives.collect(),
            comm_bytes: totals.comm_bytes,
            matmul_flops: totals.matmul_flops,
            peak_bytes: Profile::of(function, context(options).gauge(&typical))?.peak_bytes(),
            step_seconds: timeline.map(|timeline| timeline.step_seconds()),
            bubble: timetable.map(|timetable| timetable.bubble()),
            kernels: irc_passes::fusion::kernel_count(function),
            pass_times: self.timings.clone(),
        })
    }
}

/// The timeline if there is a cluster, and the timetable if there is a pipeline.
fn times(
    function: &Function,
    cluster: Option<&Cluster>,
    typical: &Typical,
) -> Result<(Option<Timeline>, Option<Timetable>)> {
    if !function.is_staged() || function.pipeline().is_none() {
        return Ok((cluster.map(|cluster| Timeline::of(function, cluster, typical)).transpose()?, None));
    }
    let staged = Staged::read(function)?;
    let Some(cluster) = cluster else { return Ok((None, Some(schedule::timetable(&staged, None, typical)?))) };
    let (timeline, timetable) = schedule::timeline(&staged, cluster, typical)?;
    Ok((Some(timeline), Some(timetable)))
}

fn unknown_dims(function: &Function) -> usize {
    let dims = function.params().iter().flat_map(|param| &function.global_type(param).shape);
    let known: rustc_hash::FxHashSet<_> = dims.flat_map(|dim| dim.symbols()).collect();
    let mut count = 0;
    function.walk(|op| {
        let dims = op.results.iter().flat_map(|&result| &function.ty(result).shape);
        count += dims.filter(|dim| dim.symbols().iter().any(|symbol| !known.contains(symbol))).count();
    });
    count
}

impl Stats {
    pub(crate) fn to_json(&self, with_times: bool) -> Value {
        let figure = |dim: Dim| dim.as_constant().map_or_else(|| json!(dim.to_string()), |number| json!(number));
        let collectives = self.collectives.iter().map(|collective| {
            let Collective { kind, axes, bytes, count, value } = collective;
            json!({"kind": kind, "axes": axes, "bytes": figure(*bytes), "count": figure(*count), "value": value})
        });
        let mut object = json!({
            "ops": self.ops,
            "unknown_dims": self.unknown_dims,
            "collectives": collectives.collect::<Vec<_>>(),
            "comm_bytes": figure(self.comm_bytes),
            "matmul_flops": figure(self.matmul_flops),
            "peak_bytes": figure(self.peak_bytes),
            "kernels": self.kernels,
        });
        if let Some(seconds) = self.step_seconds {
            object["step_seconds"] = seconds.into();
        }
        if let Some(bubble) = self.bubble {
            object["bubble"] = bubble.into();
        }
        if with_times {
            let total = |name: &str| -> Duration {
                self.pass_times.iter().filter(|&&(pass, _)| pass == name).map(|&(_, time)| time).sum()
            };
            let times =
                self.pass_times.iter().map(|(name, _)| ((*name).into(), json!(total(name).as_secs_f64() * 1e3)));
            object["pass_ms"] = times.collect::<Map<_, _>>().into();
        }
        object
    }
}
