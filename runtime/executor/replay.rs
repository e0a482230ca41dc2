//! Loops of small kernels, such as a recurrent layer's, in which finding buffers and sizes would take longer than the
//! work. A few turns are recorded while their buffers are reused. Once the carried values lie where they lay at the start
//! of an earlier turn, the calls since then are repeated as they are.

use irc_dialects::{Result, interrupt};
use irc_passes::lower::program::{Action, Sequence};
use smallvec::SmallVec;

use super::registers::DeviceArray;
use crate::device::{BoundCall, DeviceBuffer, Stream};

/// Larger buffers are not kept, so the peak stays what was planned. Their kernels outweigh the rest anyway.
const MOST_KEPT_BYTES: usize = 16 << 10;
const MOST_RECORDED_TURNS: usize = 12;

/// The address and the bytes of an array.
type Place = (u64, usize);

pub type Calls<'a> = SmallVec<[BoundCall<'a>; 3]>;

#[derive(Default)]
struct Turn<'a> {
    /// Of the condition and the carried values, at its start.
    state: Vec<Place>,
    written: Vec<Place>,
    launches: Vec<Calls<'a>>,
}

pub struct Recording<'a, B> {
    turns: Vec<Turn<'a>>,
    /// Arrays that nothing needs any more.
    spare: Vec<DeviceArray<B>>,
}

fn place<B: DeviceBuffer>(array: &DeviceArray<B>) -> Place {
    (array.buffer.address(), array.bytes)
}

impl<'a, B: DeviceBuffer> Recording<'a, B> {
    /// None for a body that does more than call kernels.
    pub fn of(body: &Sequence) -> Option<Self> {
        let is_plain = body.steps.iter().all(|step| matches!(step.action, Action::Launch(_) | Action::Alias));
        is_plain.then(|| Self { turns: Vec::new(), spare: Vec::new() })
    }

    /// False if it is time to give up.
    pub fn begin_turn(&mut self, state: &[DeviceArray<B>]) -> bool {
        self.turns.push(Turn { state: state.iter().map(place).collect(), ..Turn::default() });
        self.turns.len() <= MOST_RECORDED_TURNS
    }

    pub fn keep(&mut self, mut array: DeviceArray<B>) {
        if array.bytes <= MOST_KEPT_BYTES && array.buffer.writable_bytes().is_some() {
            self.spare.push(array);
        }
    }

    pub fn spare_buffer(&mut self, bytes: usize) -> Option<B> {
        let lowest =
            (0..self.spare.len()).filter(|&at| self.spare[at].bytes == bytes).min_by_key(|&at| place(&self.spare[at]));
        lowest.map(|at| self.spare.swap_remove(at).buffer)
    }

    pub fn note_written(&mut self, array: &DeviceArray<B>) {
        if let Some(turn) = self.turns.last_mut() {
            turn.written.push(place(array));
        }
    }

    pub fn note_launch(&mut self, calls: Calls<'a>) {
        if let Some(turn) = self.turns.last_mut() {
            turn.launches.push(calls);
        }
    }

    /// Runs the rest of the loop and gives its last state, if the recorded turns have come back to `state`.
    pub fn replay<S: Stream<Buffer = B>>(
        &self,
        stream: &mut S,
        state: &[DeviceArray<B>],
    ) -> Result<Option<Vec<DeviceArray<B>>>> {
        let places: Vec<Place> = state.iter().map(place).collect();
        let Some(start) = self.turns.iter().rposition(|turn| turn.state == places) else { return Ok(None) };
        let held = |wanted: &Place| state.iter().chain(&self.spare).find(|array| place(array) == *wanted);
        let cycle = &self.turns[start..];
        let states: Option<Vec<Vec<_>>> = cycle.iter().map(|turn| turn.state.iter().map(held).collect()).collect();
        let is_whole = cycle.iter().flat_map(|turn| &turn.written).all(|written| held(written).is_some());
        let Some(states) = states.filter(|_| is_whole) else { return Ok(None) };
        for (turn, arrays) in cycle.iter().zip(&states).cycle() {
            if stream.download(&arrays[0].buffer, state[0].element, &[])?.bytes() == [0] {
                let last = |(like, array): (&DeviceArray<B>, &&DeviceArray<B>)| DeviceArray {
                    buffer: array.buffer.clone(),
                    ..like.clone()
                };
                return Ok(Some(state.iter().zip(arrays).map(last).collect()));
            }
            interrupt::check()?;
            for calls in &turn.launches {
                // SAFETY: these calls were safe when they were recorded, from the same places. Every buffer that they
                // write is still held, by this recording or by the state, and the others belong to registers outside
                // the loop.
                unsafe { stream.launch(calls)? };
            }
        }
        unreachable!("a cycle has a turn")
    }
}
