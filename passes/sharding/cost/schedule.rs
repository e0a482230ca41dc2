//! When each task of a staged program runs, and how long its ranks stand idle.

use irc_dialects::Result;
use irc_dialects::dist::staged::{Send, Staged, Timetable};
use irc_dialects::dist::{Cluster, Collective};
use irc_dialects::internal::*;
use irc_dialects::shape::{Dim, Typical};
use rayon::prelude::*;

use super::meter::{Meter, members};
use super::runs::runs;
use super::timeline::{Activity, Span, Timeline};

/// The timetable on a cluster, with the timeline of one run of each task.
fn on_cluster(staged: &Staged<'_>, cluster: &Cluster, typical: &Typical) -> Result<(Timetable, Vec<Timeline>)> {
    let of_task = |task: usize| Timeline::of(&staged.excerpt(task).function, cluster, typical);
    let timelines: Vec<Timeline> = (0..staged.tasks.len()).into_par_iter().map(of_task).collect::<Result<_>>()?;
    let cluster = &cluster.among(staged.function.meshes());
    let of_send = |send: &Send<'_>| {
        let ends = [staged.tasks[send.task].mesh, send.receivers].map(|mesh| mesh.first_rank());
        let link = cluster.link_between(ends, staged.function.pipeline().as_ref().and_then(|pipeline| pipeline.axis));
        link.map_or(0.0, |link| link.latency + typical.size(sent_bytes(staged, send)) as f64 / link.bandwidth)
    };
    let of_tasks: Vec<f64> = timelines.iter().map(Timeline::step_seconds).collect();
    Ok((Timetable::of(staged, &of_tasks, &Vec::from_iter(staged.sends.iter().map(of_send)))?, timelines))
}

/// What one rank receives, each time.
pub fn sent_bytes(staged: &Staged<'_>, send: &Send<'_>) -> Dim {
    super::total([staged.function.ty(send.op.result()).bytes()])
}

/// With no cluster, a task takes as long as its contractions, or where there are none its other arithmetic, and nothing
/// else takes time.
pub fn timetable(staged: &Staged<'_>, cluster: Option<&Cluster>, typical: &Typical) -> Result<Timetable> {
    if let Some(cluster) = cluster {
        return on_cluster(staged, cluster, typical).map(|(timetable, _)| timetable);
    }
    let (mut of_contractions, mut of_others) = (Vec::new(), Vec::new());
    for task in 0..staged.tasks.len() {
        let function = &staged.excerpt(task).function;
        let (mut meter, mut contracting, mut other) = (Meter::new(function, typical), 0.0, 0.0);
        for (op, count) in runs(function).into_iter().filter(|(op, _)| Collective::of(op.def).is_none()) {
            let (arithmetic, count) = (meter.arithmetic(members(op))?, typical.size(count) as f64);
            contracting += typical.size(arithmetic.flops) as f64 * count;
            other += arithmetic.vector_flops * count;
        }
        of_contractions.push(contracting);
        of_others.push(other);
    }
    let work = if of_contractions.iter().any(|&flops| flops > 0.0) { of_contractions } else { of_others };
    Timetable::of(staged, &work, &vec![0.0; staged.sends.len()])
}

/// The busiest rank's tasks, each with all its micro-batches, and then the time for which it waits. With the timetable
/// that this comes from.
pub fn timeline(staged: &Staged<'_>, cluster: &Cluster, typical: &Typical) -> Result<(Timeline, Timetable)> {
    staged.function.meshes().iter().try_for_each(|&mesh| cluster.check(mesh))?;
    let (timetable, of_tasks) = on_cluster(staged, cluster, typical)?;
    let (lane, mut spans) = (timetable.busiest_lane(), Vec::new());
    let rank = staged.lanes()[lane];
    for (task, Timeline { spans: once }) in
        of_tasks.into_iter().enumerate().filter(|(at, _)| staged.tasks[*at].mesh.contains(rank))
    {
        let times = staged.runs(task) as f64;
        spans.extend(once.into_iter().map(|it| Span { seconds: it.seconds * times, hidden: it.hidden * times, ..it }));
    }
    let seconds = (timetable.seconds() - timetable.busy_seconds(lane)).max(0.0);
    spans.push(Span { value: "".into(), activity: Activity::Waiting, seconds, hidden: 0.0 });
    Ok((Timeline { spans }, timetable))
}
