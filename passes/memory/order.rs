//! Orders the kernels for a low peak. One that frees memory runs as soon as it can, so a gradient is reduced and applied
//! when it is ready. One that only takes memory runs when its result is needed. All others keep their order.
//!
//! Where that gains too little and there is no cluster, only the large collectives move up, so that the kernels behind
//! them can overlap with them.

use std::collections::VecDeque;

use irc_dialects::dist::{Cluster, Collective};
use irc_dialects::fusion::Kind;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Value};
use irc_dialects::shape::Typical;
use smallvec::SmallVec;

use super::buffers::{Buffers, is_view};
use crate::lower::LEAST_OVERLAPPED_BYTES;

/// The order that fusion chose suits the caches, so it stays unless another lowers the peak by this part.
const LEAST_GAIN: i128 = 50;
/// A result counts as free up to this part of the peak, as the scalars of an optimiser do.
const NEGLIGIBLE: i128 = 1 << 14;

type Positions = SmallVec<[u32; 2]>;

pub fn lower_peak(function: &mut Function, typical: &Typical, cluster: Option<&Cluster>) {
    let (buffers, ops) = (Buffers::new(function, typical), &function.ops);
    let before = buffers.peak(ops, 0..ops.len());
    let mut order = Scheduler::new(function, &buffers, (before / NEGLIGIBLE) as i64).order();
    // Where collectives can overlap with work, it pays to begin them early even if that saves no memory.
    let overlaps = cluster.is_some_and(|cluster| cluster.overlap > 0.0) && !function.meshes().is_empty();
    let bar = if overlaps { before + before / NEGLIGIBLE * 16 } else { before - before / LEAST_GAIN - 1 };
    if buffers.peak(ops, order.iter().copied()) > bar {
        // A cluster has had its say on overlap in the bar.
        if function.meshes().is_empty() || cluster.is_some() {
            return;
        }
        order = Scheduler::new(function, &buffers, 0).with_early_collectives(before);
    }
    let mut ops: Vec<Option<Op>> = std::mem::take(&mut function.ops).into_iter().map(Some).collect();
    function.ops = order.into_iter().filter_map(|position| ops[position].take()).collect();
}

struct Scheduler<'a> {
    ops: &'a [Op],
    buffers: &'a Buffers,
    negligible: i64,
    /// For each operation, those whose results it reads, and those that read its own.
    producers: Vec<Positions>,
    consumers: Vec<Positions>,
    /// For each operation, how many of its producers are still to run.
    awaited: Vec<u32>,
    /// For each owner, the operations that read it, and how many of them are still to run.
    readers: Vec<Positions>,
    readers_left: Vec<u32>,
    /// Nothing moves past an operation that binds symbols. This is the position of the next.
    barrier: usize,
    is_placed: Vec<bool>,
    order: Vec<usize>,
}

fn is_contraction(op: &Op) -> bool {
    op.def == &irc_dialects::fusion::GROUP && Kind::of(&op.attrs).is_ok_and(Kind::is_tiled)
}

impl<'a> Scheduler<'a> {
    fn new(function: &'a Function, buffers: &'a Buffers, negligible: i64) -> Self {
        let ops = &function.ops[..];
        let (mut producers, mut consumers) = (Vec::with_capacity(ops.len()), vec![Positions::new(); ops.len()]);
        let mut readers = vec![Positions::new(); function.values().len()];
        for (at, op) in ops.iter().enumerate() {
            let mut own = Positions::new();
            op.for_each_use(|value| own.extend(buffers.producer(value).map(|producer| producer as u32)));
            own.sort_unstable();
            own.dedup();
            own.iter().for_each(|&producer| consumers[producer as usize].push(at as u32));
            buffers.reads[at].iter().for_each(|owner| readers[owner.index()].push(at as u32));
            producers.push(own);
        }
        let awaited = producers.iter().map(|own| own.len() as u32).collect();
        let (readers_left, is_placed) = (buffers.reader_counts(), vec![false; ops.len()]);
        let (barrier, order) = (0, Vec::with_capacity(ops.len()));
        Self {
            ops,
            buffers,
            negligible,
            producers,
            consumers,
            awaited,
            readers,
            readers_left,
            barrier,
            is_placed,
            order,
        }
    }

    fn order(mut self) -> Vec<usize> {
        let can_wait = self.can_wait();
        let mut start = 0;
        while start < self.ops.len() {
            self.barrier = self.next_barrier(start);
            let ready = (start..self.barrier).rev().filter(|&at| self.awaited[at] == 0 && !can_wait[at]);
            self.place_those_that_free(ready.collect());
            (start..self.barrier).filter(|&at| !can_wait[at]).for_each(|at| self.demand(at));
            (start..self.ops.len().min(self.barrier + 1)).for_each(|at| self.demand(at));
            start = self.barrier + 1;
        }
        self.order
    }

    fn next_barrier(&self, start: usize) -> usize {
        let binds = |&at: &usize| !self.ops[at].defined_symbols().is_empty();
        (start..self.ops.len()).find(binds).unwrap_or(self.ops.len())
    }

    /// The order as it is, but that a large collective which frees as much as it takes runs as soon as its operands
    /// exist and it fits under the `peak`.
    fn with_early_collectives(mut self, peak: i128) -> Vec<usize> {
        let (may_go_early, mut held) = (self.may_go_early(), 0);
        let mut ready = VecDeque::new();
        for next in 0..self.ops.len() {
            if next == 0 || next > self.barrier {
                self.barrier = self.next_barrier(next);
            }
            let mut due = Some(next).filter(|&next| !self.is_placed[next]);
            while let Some(at) = due.take().or_else(|| self.first_that_fits(&mut ready, peak - held)) {
                let (allocated, freed) = self.buffers.turnover(&self.ops[at], at, &self.readers_left);
                held += i128::from(allocated - freed);
                ready.extend(self.place(at).into_iter().rev().filter(|&affected| may_go_early[affected]));
            }
        }
        self.order
    }

    /// The large collectives, and the views that they read.
    fn may_go_early(&self) -> Vec<bool> {
        let mut may_go_early = vec![false; self.ops.len()];
        for (at, op) in self.ops.iter().enumerate().rev() {
            let bytes: i64 = self.buffers.reads[at].iter().map(|&owner| self.buffers.size(owner)).sum();
            may_go_early[at] = match Collective::of(op.def) {
                Some(_) => bytes >= LEAST_OVERLAPPED_BYTES,
                None => is_view(op) && self.consumers[at].iter().any(|&consumer| may_go_early[consumer as usize]),
            };
        }
        may_go_early
    }

    /// The candidate that has waited longest of those that can run and free as much as they take, if there is `room`.
    fn first_that_fits(&self, candidates: &mut VecDeque<usize>, room: i128) -> Option<usize> {
        while let Some(&at) = candidates.front() {
            let (allocated, freed) = self.buffers.turnover(&self.ops[at], at, &self.readers_left);
            if !self.is_placed[at] && self.awaited[at] == 0 && allocated <= freed {
                return candidates.pop_front_if(|_| at < self.barrier && i128::from(allocated) <= room);
            }
            candidates.pop_front();
        }
        None
    }

    /// The views, and what gives more than it reads on the way to a contraction.
    fn can_wait(&self) -> Vec<bool> {
        let (mut leads_on, mut can_wait) = (vec![false; self.ops.len()], vec![false; self.ops.len()]);
        let bytes = |values: &[Value]| values.iter().map(|&value| self.buffers.size(value)).sum::<i64>();
        for (at, op) in self.ops.iter().enumerate().rev() {
            let is_needed = self.consumers[at].iter().any(|&consumer| leads_on[consumer as usize]);
            leads_on[at] = is_needed || is_contraction(op);
            can_wait[at] = is_view(op) || (is_needed && bytes(&op.results) > bytes(&self.buffers.reads[at]));
        }
        can_wait
    }

    /// Places an operation, after those of its producers that have waited.
    fn demand(&mut self, wanted: usize) {
        let mut stack = vec![wanted];
        while let Some(&at) = stack.last() {
            let waiting = self.producers[at].iter().rev().map(|&producer| producer as usize);
            stack.extend(waiting.filter(|&producer| !self.is_placed[producer]));
            if stack.last() == Some(&at) {
                stack.pop();
                if !self.is_placed[at] {
                    let affected = self.place(at);
                    self.place_those_that_free(affected);
                }
            }
        }
    }

    fn place_those_that_free(&mut self, mut candidates: Vec<usize>) {
        while let Some(at) = candidates.pop() {
            if at < self.barrier && !self.is_placed[at] && self.awaited[at] == 0 {
                let (allocated, freed) = self.buffers.turnover(&self.ops[at], at, &self.readers_left);
                if allocated <= freed + self.negligible {
                    candidates.extend(self.place(at));
                }
            }
        }
    }

    /// Gives the operations that this makes ready, or the last to read something.
    fn place(&mut self, at: usize) -> Vec<usize> {
        self.is_placed[at] = true;
        self.order.push(at);
        let mut affected = Vec::new();
        for &consumer in self.consumers[at].iter().rev() {
            self.awaited[consumer as usize] -= 1;
            affected.extend((self.awaited[consumer as usize] == 0).then_some(consumer as usize));
        }
        for owner in &self.buffers.reads[at] {
            self.readers_left[owner.index()] -= 1;
            if self.readers_left[owner.index()] == 1 {
                let readers = self.readers[owner.index()].iter().map(|&reader| reader as usize);
                affected.extend(readers.filter(|&reader| !self.is_placed[reader]));
            }
        }
        affected
    }
}
