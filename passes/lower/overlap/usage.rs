//! What the steps of a sequence do to buffers, which decides how they may be ordered and what an order takes.

use irc_dialects::shape::Typical;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::lower::program::{Action, LoweredProgram, Register, Sequence, Step};

/// What is known of the registers that are filled before a sequence starts.
#[derive(Clone, Copy)]
pub enum Params<'a> {
    /// The caller keeps the arguments of `main`, but for the state, which this tells.
    Arguments(&'a dyn Fn(Register) -> bool),
    /// A region owns its parameters.
    Owned,
}

/// Memory that is allocated once. Its views, and the results that are written over it, are the same buffer.
#[derive(Clone, Copy, PartialEq)]
struct BufferId(usize);

struct Buffer {
    /// What is given back after the last step that touches it.
    freed_bytes: i128,
    touches_left: u32,
    is_writable: bool,
    is_state: bool,
}

/// One step's use of registers and buffers.
#[derive(Default)]
struct Use {
    /// The registers that may be read only after it.
    gives: SmallVec<[Register; 2]>,
    reads: SmallVec<[Register; 4]>,
    touched: SmallVec<[BufferId; 6]>,
    overwritten: SmallVec<[BufferId; 2]>,
    allocated_bytes: i128,
    can_fail: bool,
    replaces_state: bool,
}

/// Steps go by their positions in the sequence as it was given.
pub struct Usage {
    uses: Vec<Use>,
    buffers: Vec<Buffer>,
    /// After the steps that have been played, beyond what was held at the start.
    held: i128,
}

impl Usage {
    /// Each `Wait` must directly follow its collective.
    pub fn of(sequence: &Sequence, params: Params<'_>, program: &LoweredProgram, typical: &Typical) -> Self {
        let bytes = |register: Register| i128::from(typical.size(program.ty(register).bytes()));
        let lives = Lives::of(sequence);
        let mut usage = Self { uses: Vec::new(), buffers: Vec::new(), held: 0 };
        let mut places: FxHashMap<Register, BufferId> = FxHashMap::default();
        for &param in &sequence.params {
            let buffer = match params {
                Params::Arguments(is_state) => Buffer::argument(is_state(param)),
                Params::Owned => Buffer::owned(bytes(param)),
            };
            places.insert(param, usage.add(buffer));
        }
        for (position, step) in sequence.steps.iter().enumerate() {
            let mut used = Use::of(sequence, position);
            // What the sequence borrows has no buffer here, since it is neither freed nor written over.
            used.touched.extend(step.reads.iter().filter_map(|&read| places.get(&lives.owner(read))).copied());
            for &result in step.defines.iter().filter(|_| !matches!(step.action, Action::Alias)) {
                let spent = inputs_to_overwrite(step, result).filter(|&input| lives.ends_at(input, position));
                let mut spent = spent.filter_map(|input| places.get(&lives.owner(input)).copied());
                let reused =
                    spent.find(|buffer| usage.buffers[buffer.0].is_writable && !used.overwritten.contains(buffer));
                let buffer = reused.unwrap_or_else(|| usage.add(Buffer::owned(bytes(result))));
                if reused.is_some() {
                    used.overwritten.push(buffer);
                    used.replaces_state |= usage.buffers[buffer.0].is_state;
                } else {
                    used.allocated_bytes += bytes(result);
                }
                used.touched.push(buffer);
                places.insert(result, buffer);
            }
            used.touched.iter().for_each(|buffer| usage.buffers[buffer.0].touches_left += 1);
            usage.uses.push(used);
        }
        for returned in sequence.results.iter().filter_map(|&result| places.get(&lives.owner(result))) {
            usage.buffers[returned.0].freed_bytes = 0;
        }
        usage
    }

    fn add(&mut self, buffer: Buffer) -> BufferId {
        self.buffers.push(buffer);
        BufferId(self.buffers.len() - 1)
    }

    /// Whether two steps must stay in this order.
    pub fn must_precede(&self, earlier: usize, later: usize) -> bool {
        let (earlier, later) = (&self.uses[earlier], &self.uses[later]);
        later.reads.iter().any(|register| earlier.gives.contains(register))
            || later.overwritten.iter().any(|buffer| earlier.touched.contains(buffer))
            // A run that fails must not lose state that it would have kept.
            || (earlier.can_fail && later.replaces_state)
    }

    /// Goes on by one step, and gives what is held while that runs.
    pub fn play(&mut self, step: usize) -> i128 {
        let during = self.held + self.uses[step].allocated_bytes;
        self.held = during;
        for buffer in &self.uses[step].touched {
            let buffer = &mut self.buffers[buffer.0];
            buffer.touches_left -= 1;
            if buffer.touches_left == 0 {
                self.held -= buffer.freed_bytes;
            }
        }
        during
    }

    /// The most that would be held if these steps came next.
    pub fn peak(&mut self, steps: impl Iterator<Item = usize> + Clone) -> i128 {
        let held = self.held;
        let peak = steps.clone().map(|step| self.play(step)).fold(held, i128::max);
        for buffer in steps.flat_map(|step| &self.uses[step].touched) {
            self.buffers[buffer.0].touches_left += 1;
        }
        self.held = held;
        peak
    }
}

impl Buffer {
    fn argument(is_state: bool) -> Self {
        Self { freed_bytes: 0, touches_left: 0, is_writable: is_state, is_state }
    }

    fn owned(bytes: i128) -> Self {
        Self { freed_bytes: bytes, touches_left: 0, is_writable: true, is_state: false }
    }
}

impl Use {
    /// With no buffers yet.
    fn of(sequence: &Sequence, position: usize) -> Self {
        let step = &sequence.steps[position];
        let (gives, can_fail) = match &step.action {
            Action::Wait => (&sequence.steps[position - 1].defines, true),
            _ => (&step.defines, step.calls().iter().any(|call| !call.faults.is_empty())),
        };
        Self { gives: gives[..].into(), reads: step.reads[..].into(), can_fail, ..Self::default() }
    }
}

fn inputs_to_overwrite(step: &Step, result: Register) -> impl Iterator<Item = Register> {
    step.overwrites().iter().filter(move |pair| pair.output == result).map(|pair| pair.input)
}

/// How long the contents of registers are needed.
#[derive(Default)]
struct Lives {
    /// Each view, with the register whose memory it is.
    owners: FxHashMap<Register, Register>,
    /// By owner, the position of the last step that reads it or a view of it.
    ends: FxHashMap<Register, usize>,
}

impl Lives {
    fn of(sequence: &Sequence) -> Self {
        let mut lives = Self::default();
        for (position, step) in sequence.steps.iter().enumerate() {
            if matches!(step.action, Action::Alias) {
                lives.owners.insert(step.defines[0], lives.owner(step.reads[0]));
            }
            step.reads.iter().for_each(|&read| _ = lives.ends.insert(lives.owner(read), position));
        }
        sequence.results.iter().for_each(|&result| _ = lives.ends.insert(lives.owner(result), usize::MAX));
        lives
    }

    fn owner(&self, register: Register) -> Register {
        self.owners.get(&register).copied().unwrap_or(register)
    }

    fn ends_at(&self, register: Register, position: usize) -> bool {
        self.ends.get(&self.owner(register)) == Some(&position)
    }
}
