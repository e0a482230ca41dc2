//! A partitioned program in tasks, of which each rank runs only some: a pipeline, or meshes on chosen ranks.
//!
//! In the IR, a `dist.task` starts each task, and values pass between tasks as between any operations. `read` finds
//! what enters and leaves each, `excerpt` makes a function of it, and `timetable` plays the ranks' schedules through.

mod excerpt;
mod read;
mod timetable;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::excerpt::{Excerpt, Reassembly};
pub use self::timetable::{Entry, Timetable};
use super::{Mesh, Phase, Transfer};
use crate::Name;
use crate::ir::{Function, Op, Value};

pub struct Staged<'a> {
    pub function: &'a Function,
    pub tasks: Vec<Task<'a>>,
    pub sends: Vec<Send<'a>>,
    pub micro_batches: usize,
    /// Where each value comes from that a task or the caller reads. Parameters are not listed.
    pub sources: FxHashMap<Value, Source>,
}

pub struct Task<'a> {
    pub marker: &'a Op,
    pub phase: Phase,
    pub stage: usize,
    /// The ranks that run it.
    pub mesh: Mesh,
    /// What its code does.
    pub ops: Vec<&'a Op>,
    /// What its code reads from outside, weights included, and what it gives. Neither has its accumulators.
    pub inputs: Vec<Value>,
    pub outputs: Vec<Value>,
    /// The symbols that other tasks have found in their data, each with the value that tells it.
    pub binds: Vec<(Name, Value)>,
    pub accumulators: Vec<Accumulator<'a>>,
    /// The all-gathers that join an output's micro-batches.
    pub joins: Vec<&'a Op>,
    /// The positions among the sends of those that follow it.
    pub sends: Vec<usize>,
}

/// A value that a task hands on to its own next micro-batch.
#[derive(Clone, Copy)]
pub struct Accumulator<'a> {
    pub so_far: &'a Op,
    pub total: &'a Op,
}

pub struct Send<'a> {
    pub op: &'a Op,
    /// The task that it follows.
    pub task: usize,
    pub receivers: Mesh,
    /// None between stages, where each block goes to the rank opposite.
    pub transfer: Option<Transfer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// Each run of this task gives it.
    Output(usize),
    /// It is there after this task's last micro-batch.
    Total(usize),
    Send(usize),
}

/// One run of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub task: usize,
    pub micro_batch: usize,
}

impl Accumulator<'_> {
    pub fn start(self) -> Value {
        self.so_far.operands[0]
    }

    pub fn next(self) -> Value {
        self.total.operands[1]
    }
}

impl Task<'_> {
    /// All that must be there before it runs.
    pub fn reads(&self) -> impl Iterator<Item = Value> {
        let sizes = self.binds.iter().map(|&(_, size)| size);
        let starts = self.accumulators.iter().map(|it| it.start());
        sizes.chain(self.inputs.iter().copied()).chain(starts)
    }
}

impl Staged<'_> {
    /// The task after which a value is on its way.
    pub fn producer(&self, source: Source) -> usize {
        match source {
            Source::Output(task) | Source::Total(task) => task,
            Source::Send(send) => self.sends[send].task,
        }
    }

    /// Whether there is one such value for each micro-batch.
    pub fn repeats(&self, source: Source) -> bool {
        !matches!(source, Source::Total(_)) && self.tasks[self.producer(source)].phase.repeats()
    }

    /// How often a task runs in a step.
    pub fn runs(&self, task: usize) -> usize {
        if self.tasks[task].phase.repeats() { self.micro_batches } else { 1 }
    }

    /// What a rank does in a step, in order.
    pub fn events(&self, rank: usize) -> Vec<Event> {
        let own = || (0..self.tasks.len()).filter(|&task| self.tasks[task].mesh.contains(rank));
        let once = |phase: Phase| {
            own().filter(move |&task| self.tasks[task].phase == phase).map(|task| Event { task, micro_batch: 0 })
        };
        let mut events: Vec<Event> = once(Phase::Before).collect();
        if let (Some(pipeline), Some(&mesh)) = (&self.function.pipeline, self.function.meshes.first()) {
            let tasks: FxHashMap<_, _> = own().map(|at| ((self.tasks[at].phase, self.tasks[at].stage), at)).collect();
            let position = pipeline.axis_in(mesh).map_or(0, |axis| mesh.position(rank, axis));
            for slot in pipeline.slots(position, pipeline.depth(mesh)) {
                let task = tasks.get(&(slot.phase, slot.stage));
                events.extend(task.map(|&task| Event { task, micro_batch: slot.micro_batch }));
            }
        }
        events.extend(once(Phase::After));
        events
    }

    /// The first of each set of ranks that run the same tasks.
    pub fn lanes(&self) -> Vec<usize> {
        let meshes = &self.function.meshes;
        if let Some(pipeline) = &self.function.pipeline {
            let stride = pipeline.axis_in(meshes[0]).map_or(0, |axis| meshes[0].stride(axis));
            return (0..pipeline.depth(meshes[0])).map(|position| position * stride).collect();
        }
        let mut seen = FxHashSet::default();
        let memberships = |rank: usize| meshes.iter().map(|mesh| mesh.contains(rank)).collect::<Vec<_>>();
        (0..Mesh::world_size(meshes).unwrap_or(1)).filter(|&rank| seen.insert(memberships(rank))).collect()
    }
}
