//! The order in which a rank takes its stages and micro-batches.

use super::Pipeline;
use crate::{Result, named};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Schedule {
    /// All forward passes, and then all backward ones.
    GPipe,
    /// A backward pass as soon as one can run, so that a rank keeps few micro-batches.
    #[default]
    OneForwardOneBackward,
    /// The same with several stages on each rank (Narayanan et al., arXiv 2104.04473).
    Interleaved,
    /// 1F1B, where the weights' gradients wait and fill the idle time (ZB-H1 of Qi et al., arXiv 2401.10241).
    ZeroBubble,
}

/// When in a step a task runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    /// Once, before the first micro-batch.
    Before,
    Forward,
    Backward,
    /// The part of a backward pass that no other stage waits for, where the schedule takes it apart.
    Weights,
    /// Once, after the last micro-batch.
    After,
}

/// One entry of a rank's schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub phase: Phase,
    pub stage: usize,
    pub micro_batch: usize,
}

impl Schedule {
    const NAMES: [(&str, Self); 4] = [
        ("gpipe", Self::GPipe),
        ("1f1b", Self::OneForwardOneBackward),
        ("interleaved", Self::Interleaved),
        ("zero_bubble", Self::ZeroBubble),
    ];

    pub fn named(name: &str) -> Result<Self> {
        named("schedule", name, &Self::NAMES)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    pub fn usual_chunks(self) -> usize {
        if self == Self::Interleaved { 2 } else { 1 }
    }
}

impl Phase {
    const NAMES: [(&str, Self); 5] = [
        ("before", Self::Before),
        ("forward", Self::Forward),
        ("backward", Self::Backward),
        ("weights", Self::Weights),
        ("after", Self::After),
    ];

    pub fn named(name: &str) -> Result<Self> {
        named("phase", name, &Self::NAMES)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    /// Whether it runs for each micro-batch.
    pub fn repeats(self) -> bool {
        !matches!(self, Self::Before | Self::After)
    }
}

impl Pipeline {
    /// What the rank at a position does, in order, where the pipeline is `depth` ranks deep.
    pub fn slots(&self, position: usize, depth: usize) -> Vec<Slot> {
        let groups = self.groups(depth);
        let pass = |phase: Phase, chunks: &[usize]| -> Vec<Slot> {
            let mut slots = Vec::new();
            for group in &groups {
                for chunk in chunks {
                    let stage = chunk * depth + position;
                    slots.extend(group.clone().map(|micro_batch| Slot { phase, stage, micro_batch }));
                }
            }
            slots
        };
        let forwards = pass(Phase::Forward, &Vec::from_iter(0..self.chunks));
        let backwards = pass(Phase::Backward, &Vec::from_iter((0..self.chunks).rev()));
        let later_ranks = depth - 1 - position;
        let warm_up = match self.schedule {
            Schedule::GPipe => forwards.len(),
            Schedule::Interleaved if self.chunks > 1 => (self.chunks - 1) * groups[0].len() + 2 * later_ranks,
            _ => later_ranks,
        };
        // Each rank puts off as many as it keeps fewer than the first, so none needs more memory than that one.
        let put_off = if self.schedule == Schedule::ZeroBubble { position } else { 0 };
        let mut weights = backwards.iter().map(|&slot| Slot { phase: Phase::Weights, ..slot });
        let mut forwards = forwards.into_iter();
        let mut slots: Vec<Slot> = forwards.by_ref().take(warm_up).collect();
        for (done, &backward) in backwards.iter().enumerate() {
            slots.extend(forwards.next());
            slots.push(backward);
            if done >= put_off {
                slots.extend(weights.next());
            }
        }
        slots.extend(weights);
        slots
    }

    /// The micro-batches that go through one chunk before a rank turns to its next. A group of fewer than `depth` would
    /// leave ranks waiting for each other, so any remainder is spread over the first groups.
    fn groups(&self, depth: usize) -> Vec<std::ops::Range<usize>> {
        let count = (self.micro_batches / depth).max(1);
        let sizes = (0..count).map(|at| self.micro_batches / count + usize::from(at < self.micro_batches % count));
        super::end_to_end(&sizes.collect::<Vec<_>>()).collect()
    }
}
