//! Plays the ranks' schedules through. That shows when each task runs, or else that ranks would wait for ever.

use rustc_hash::FxHashMap;

use super::{Event, Source, Staged};
use crate::{Result, error};

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub event: Event,
    pub start: f64,
    pub end: f64,
}

/// For each of the [lanes](Staged::lanes), what it does and when.
#[derive(Clone, Debug)]
pub struct Timetable(pub Vec<Vec<Entry>>);

/// A task that another waits for.
struct Need {
    task: usize,
    /// Whether for its run in the same micro-batch, and not for its last.
    repeats: bool,
    /// The seconds from its end until its values have arrived.
    delay: f64,
}

/// How far one event has come.
#[derive(Clone, Copy, Default)]
struct Progress {
    lanes_left: usize,
    end: f64,
}

impl Timetable {
    /// `of_tasks` and `of_sends` are the seconds that each takes. A rank works on while its sends are under way.
    pub fn of(staged: &Staged<'_>, of_tasks: &[f64], of_sends: &[f64]) -> Result<Self> {
        let (ranks, needs) = (staged.lanes(), needs(staged, of_sends));
        let events: Vec<Vec<Event>> = ranks.iter().map(|&rank| staged.events(rank)).collect();
        let mut progress: Vec<Vec<Progress>> =
            (0..staged.tasks.len()).map(|task| vec![Progress::default(); staged.runs(task)]).collect();
        events.iter().flatten().for_each(|event| progress[event.task][event.micro_batch].lanes_left += 1);
        let mut lanes: Vec<Vec<Entry>> = vec![Vec::new(); events.len()];
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for (done, events) in lanes.iter_mut().zip(&events) {
                while let Some(&event) = events.get(done.len()) {
                    let ready =
                        needs[event.task].iter().try_fold(done.last().map_or(0.0, |last| last.end), |time, need| {
                            let run = if need.repeats { event.micro_batch } else { staged.runs(need.task) - 1 };
                            let Progress { lanes_left, end } = progress[need.task][run];
                            (lanes_left == 0).then_some(time.max(end + need.delay))
                        });
                    let Some(start) = ready else { break };
                    let (end, own) = (start + of_tasks[event.task], &mut progress[event.task][event.micro_batch]);
                    *own = Progress { lanes_left: own.lanes_left - 1, end: own.end.max(end) };
                    done.push(Entry { event, start, end });
                    has_moved = true;
                }
            }
        }
        let stuck =
            lanes.iter().zip(&events).zip(ranks).find_map(|((done, all), rank)| Some((all.get(done.len())?, rank)));
        let Some((Event { task, micro_batch }, rank)) = stuck else { return Ok(Self(lanes)) };
        let deadlock =
            error!(Invalid, "the schedule deadlocks: rank {rank} would wait for ever in micro-batch {micro_batch}");
        Err(staged.tasks[*task].marker.origin.blame(deadlock))
    }

    /// When the last rank is done.
    pub fn seconds(&self) -> f64 {
        self.0.iter().filter_map(|lane| lane.last()).map(|last| last.end).fold(0.0, f64::max)
    }

    pub fn busy_seconds(&self, lane: usize) -> f64 {
        self.0[lane].iter().map(|entry| entry.end - entry.start).sum()
    }

    pub fn busiest_lane(&self) -> usize {
        (0..self.0.len()).rev().max_by(|&a, &b| self.busy_seconds(a).total_cmp(&self.busy_seconds(b))).unwrap_or(0)
    }

    /// The time that the busiest rank is idle, over the time that it works.
    pub fn bubble(&self) -> f64 {
        let busy = self.busy_seconds(self.busiest_lane());
        if busy > 0.0 { (self.seconds() / busy - 1.0).max(0.0) } else { 0.0 }
    }
}

impl Staged<'_> {
    /// An error if the ranks' schedules deadlock.
    pub fn check_progress(&self) -> Result<()> {
        Timetable::of(self, &vec![0.0; self.tasks.len()], &vec![0.0; self.sends.len()]).map(drop)
    }
}

/// For each task.
fn needs(staged: &Staged<'_>, of_sends: &[f64]) -> Vec<Vec<Need>> {
    // The sends of a task to the same ranks share a link, so each arrives after those before it.
    let mut queues = FxHashMap::default();
    let arrival = |(send, seconds): (&super::Send<'_>, &f64)| {
        let queue = queues.entry((send.task, send.receivers)).or_insert(0.0);
        *queue += seconds;
        *queue
    };
    let arrivals: Vec<f64> = staged.sends.iter().zip(of_sends).map(arrival).collect();
    let of_task = |task: &super::Task<'_>| {
        let mut delays: FxHashMap<(usize, bool), f64> = FxHashMap::default();
        for &source in task.reads().filter_map(|value| staged.sources.get(&value)) {
            let delay = delays.entry((staged.producer(source), staged.repeats(source))).or_default();
            if let Source::Send(send) = source {
                *delay = delay.max(arrivals[send]);
            }
        }
        delays.into_iter().map(|((task, repeats), delay)| Need { task, repeats, delay }).collect()
    };
    staged.tasks.iter().map(of_task).collect()
}
