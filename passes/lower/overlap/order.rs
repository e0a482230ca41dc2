//! The order of one sequence, while its collectives are moved away from their waits.
//!
//! Collectives that follow each other directly make one *flight*: all start, then the kernels run, then all end.

use std::ops::Range;

use super::repays_a_thread;
use super::usage::Usage;

/// These two keep the planning linear.
const MOST_STEPS_PASSED: usize = 48;
const MOST_COLLECTIVES_IN_FLIGHT: usize = 12;

/// What a step counts for in an overlap.
#[derive(Clone, Copy)]
pub enum StepKind {
    Collective {
        bytes: i64,
    },
    /// It needs no other rank and binds no symbol, so it can run beside a collective.
    Local {
        work: i64,
    },
    /// Nothing moves past it.
    Barrier,
}

pub struct Flight {
    /// How many steps lie between its first collective and its first wait.
    pub meanwhile: usize,
    /// The step that followed its last wait.
    pub next: usize,
}

/// Steps go by the positions that they have at first, when each collective is followed by its wait. Only local steps
/// move out of the way, so any other is still in its place when its turn comes.
pub struct Order {
    kinds: Vec<StepKind>,
    steps: Vec<usize>,
    usage: Usage,
    /// So much of the order is settled, and `usage` has played it.
    played: usize,
    /// The most that may be held.
    room: i128,
}

#[derive(Clone, Copy)]
enum Direction {
    Earlier,
    Later,
}

/// The starts or the waits of a flight, which move together.
#[derive(Clone, Copy)]
struct Movers {
    count: usize,
    bytes: i64,
    direction: Direction,
}

impl Order {
    /// The steps may take `room` bytes, or what they take as they are if that is more.
    pub fn new(kinds: Vec<StepKind>, mut usage: Usage, room: i128) -> Self {
        let room = room.max(usage.peak(0..kinds.len()));
        Self { steps: (0..kinds.len()).collect(), kinds, usage, played: 0, room }
    }

    /// What the regions of a step may take.
    pub fn room_inside(&mut self, step: usize) -> i128 {
        self.play_until(step);
        self.room - self.usage.peak(step..step + 1)
    }

    /// Makes the longest flight that pays and fits of the collectives from `first` on.
    pub fn overlap_from(&mut self, first: usize) -> Flight {
        let bytes_of = |kind: &StepKind| if let StepKind::Collective { bytes } = *kind { Some(bytes) } else { None };
        let in_a_row = self.kinds[first..].iter().step_by(2).take(MOST_COLLECTIVES_IN_FLIGHT);
        let bytes: Vec<i64> = in_a_row.map_while(bytes_of).collect();
        let before = self.local_steps(self.steps[..first].iter().rev());
        self.play_until(first - before);
        for count in ever_fewer(bytes.len()) {
            let (waits, next) = (first + count, first + 2 * count);
            let bytes = bytes[..count].iter().copied().fold(0, i64::saturating_add);
            // The collectives, and then their waits.
            self.steps[first..next].sort_by_key(|step| (step - first) % 2);
            let movers = Movers { count, bytes, direction: Direction::Earlier };
            let hoisted = ever_fewer(before).find_map(|reach| self.try_move(first - reach..waits, movers));
            let (after, movers) =
                (self.local_steps(self.steps[next..].iter()), Movers { direction: Direction::Later, ..movers });
            let sunk = ever_fewer(after).find_map(|reach| self.try_move(waits..next + reach, movers));
            if hoisted.or(sunk).is_some() {
                return Flight { meanwhile: count - 1 + hoisted.unwrap_or(0) + sunk.unwrap_or(0), next };
            }
            self.steps[first..next].sort_unstable();
        }
        Flight { meanwhile: 0, next: first + 2 }
    }

    pub fn finish(self) -> Vec<usize> {
        self.steps
    }

    fn work(&self, step: usize) -> Option<i64> {
        if let StepKind::Local { work } = self.kinds[step] { Some(work) } else { None }
    }

    /// How many of these steps can be passed before one comes that cannot.
    fn local_steps<'s>(&self, steps: impl Iterator<Item = &'s usize>) -> usize {
        steps.take(MOST_STEPS_PASSED).map_while(|&step| self.work(step)).count()
    }

    fn play_until(&mut self, end: usize) {
        for &step in &self.steps[self.played..end] {
            self.usage.play(step);
        }
        self.played = end;
    }

    /// Takes the movers from one end of a span to the other, with all that is tied to them, if that pays and fits. Gives
    /// how many steps they have passed.
    fn try_move(&mut self, span: Range<usize>, movers: Movers) -> Option<usize> {
        let (moved, passed) = self.split(&self.steps[span.clone()], movers);
        let work = passed.iter().filter_map(|&step| self.work(step)).fold(0, i64::saturating_add);
        if !repays_a_thread(movers.bytes, work) {
            return None;
        }
        let changed = match movers.direction {
            Direction::Earlier => [&moved[..], &passed].concat(),
            Direction::Later => [&passed[..], &moved].concat(),
        };
        if self.usage.peak(self.steps[self.played..span.start].iter().chain(&changed).copied()) > self.room {
            return None;
        }
        self.steps[span].copy_from_slice(&changed);
        Some(passed.len())
    }

    /// The steps of a span that move, and those that they pass. Both keep their order.
    fn split(&self, span: &[usize], Movers { count, direction, .. }: Movers) -> (Vec<usize>, Vec<usize>) {
        let (mut moved, mut passed) = (Vec::new(), Vec::new());
        match direction {
            Direction::Earlier => {
                for &step in span.iter().rev() {
                    let moves = moved.len() < count || moved.iter().any(|&it| self.usage.must_precede(step, it));
                    if moves { moved.insert(0, step) } else { passed.insert(0, step) }
                }
            }
            Direction::Later => {
                for &step in span {
                    let moves = moved.len() < count || moved.iter().any(|&it| self.usage.must_precede(it, step));
                    if moves { moved.push(step) } else { passed.push(step) }
                }
            }
        }
        (moved, passed)
    }
}

/// Counts from `most` down to 1, in long strides at first.
fn ever_fewer(most: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(most), |count| Some(count * 3 / 4)).take_while(|&count| count > 0)
}
