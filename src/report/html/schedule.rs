//! The tasks of a staged program, as each rank takes them.

use irc_dialects::Result;
use irc_dialects::dist::staged::{Entry, Staged};
use irc_dialects::internal::*;
use irc_passes::Pass;
use irc_passes::memory::{Usage, profiles_of_lanes};
use irc_passes::sharding::cost::schedule::timetable;

use crate::report::trace::Trace;

#[derive(serde::Serialize)]
pub struct Schedule {
    /// Without a cluster, times are only in proportion.
    is_timed: bool,
    end: f64,
    bubble: f64,
    /// The name and the phase of each.
    tasks: Vec<(String, &'static str)>,
    lanes: Vec<Lane>,
}

#[derive(serde::Serialize)]
struct Lane {
    first_rank: usize,
    peak: i64,
    /// The task, the micro-batch, the start, the end and the bytes held, of each run.
    runs: Vec<(usize, usize, f64, f64, i64)>,
}

/// None if all ranks run the same program.
pub fn of(trace: &Trace) -> Result<Option<Schedule>> {
    let function = &*trace.after(Pass::Fusion).function;
    if !function.is_staged() {
        return Ok(None);
    }
    let (staged, cluster) = (Staged::read(function)?, trace.settings.cluster.as_deref());
    let (timetable, profiles) = (
        timetable(&staged, cluster, &trace.typical)?,
        profiles_of_lanes(&staged, trace.settings.gauge(&trace.typical))?,
    );
    let mut lanes = Vec::new();
    for ((first_rank, entries), profile) in staged.lanes().into_iter().zip(&timetable.0).zip(profiles) {
        let run =
            |(&Entry { event, start, end }, &Usage { held, .. })| (event.task, event.micro_batch, start, end, held);
        lanes.push(Lane {
            first_rank,
            peak: profile.peak(),
            runs: entries.iter().zip(&profile.over_step).map(run).collect(),
        });
    }
    let tasks =
        staged.tasks.iter().map(|task| (function.value(task.marker.result()).name.to_string(), task.phase.name()));
    let (end, bubble) = (timetable.seconds(), timetable.bubble());
    Ok(Some(Schedule { is_timed: cluster.is_some(), end, bubble, tasks: tasks.collect(), lanes }))
}
