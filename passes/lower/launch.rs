//! What the runtime must know to call the kernels of one group.

use std::fmt;
use std::ops::Range;

use irc_dialects::Result;
use irc_dialects::ir::ElementType;
use irc_dialects::shape::Dim;

use super::kernel::Kernel;

/// A dense row-major array that a launch reads or writes. Those it writes start out with arbitrary contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Buffer {
    /// The group's operand of this number.
    Input(usize),
    /// The group's result of this number.
    Output(usize),
    /// An entry of [`Launch::temporaries`], shared by all threads and phases.
    Temporary(usize),
}

/// One word of the frame that a kernel is called with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Buffer(Buffer),
    Size(Dim),
}

/// A kernel, and how its work is shared between threads.
#[derive(Clone, Debug)]
pub struct Phase {
    pub kernel: Kernel,
    pub frame: Vec<Slot>,
    /// The kernel is called with ranges that together cover `0..tasks` once, in any order and on any thread. On
    /// a GPU a task is a block of threads.
    pub tasks: Dim,
    /// About how many elements all tasks touch together. Little work stays on one thread.
    pub work: Dim,
    /// The memory that each thread needs to itself.
    pub scratch_bytes: Dim,
    /// What each of the kernel's checks reports.
    pub faults: Vec<Fault>,
    /// A temporary that this phase alone writes, and writes nothing but. If the phase reads only weights and fixed
    /// sizes, it is run once, when they are loaded.
    pub prepares: Option<Buffer>,
    /// Whether it is independent of the phases since the last that does not join, so that the threads get them all at
    /// once. None of them may be one that `prepares`.
    pub joins_previous: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Fault {
    /// With `{value}` and `{limit}` still to be filled in.
    pub message: String,
    /// The place in the source.
    pub offset: Option<usize>,
}

/// A batch of matrix products in BLAS's terms, `D = op(A) op(B)`, where matrices are stored column by column.
///
/// Its frame holds the addresses of `A`, `B` and `D`; `m`, `n`, `k` and the number of products; for each of the three,
/// its first element, its leading dim and the stride from one product to the next; and then the address of any bias.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct LibraryProduct {
    pub element: ElementType,
    /// Whether `op` transposes `A`, and `B`.
    pub transposes: [bool; 2],
    /// Whether a vector is added to each column of `D`.
    pub has_bias: bool,
    pub activation: Option<Activation>,
    pub allows_tf32: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Activation {
    Relu,
    /// Its approximation by `tanh`.
    Gelu,
}

impl fmt::Display for LibraryProduct {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b] = self.transposes.map(|transposes| if transposes { 'T' } else { 'N' });
        write!(f, "{} {a}{b}", self.element)?;
        let extras = [
            (self.has_bias, "bias"),
            (self.activation == Some(Activation::Relu), "relu"),
            (self.activation == Some(Activation::Gelu), "gelu"),
            (self.allows_tf32, "tf32"),
        ];
        extras.iter().filter(|(has, _)| *has).try_for_each(|(_, name)| write!(f, " {name}"))
    }
}

/// The code of one group: phases that run one after the other.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub phases: Vec<Phase>,
    /// Each [`Buffer::Temporary`].
    pub temporaries: Vec<Temporary>,
    pub in_place: Vec<InPlace>,
    pub updates: Vec<Update>,
}

#[derive(Clone, Copy, Debug)]
pub struct Temporary {
    pub element: ElementType,
    pub length: Dim,
}

/// An output that starts as a copy of an input which nothing else in the launch reads. Where the two have the same
/// memory, the copy is left out.
#[derive(Clone, Debug)]
pub struct Update {
    pub pair: InPlace,
    /// The phases that make the copy, and do nothing else.
    pub copy: Range<usize>,
    /// Fails where the update would, on the same inputs, and writes no output.
    pub rehearsal: Launch,
}

/// An output that may have the same memory as an input, by their numbers.
#[derive(Clone, Copy, Debug)]
pub struct InPlace {
    pub output: usize,
    pub input: usize,
}

impl Launch {
    /// Whether all its sizes and indices are within the limits of the dim algebra.
    pub fn is_valid(&self) -> bool {
        let is_valid = |phase: &Phase| {
            let words =
                phase.frame.iter().filter_map(|slot| if let Slot::Size(size) = slot { Some(*size) } else { None });
            words.chain([phase.tasks, phase.scratch_bytes]).all(Dim::is_valid)
        };
        self.phases.iter().all(is_valid)
            && self.updates.iter().all(|update| update.rehearsal.is_valid())
            && self.temporaries.iter().all(|temporary| temporary.length.is_valid())
    }

    /// Adds the phases of another launch. `outer` gives the buffer that each of its inputs and outputs is here.
    pub fn append(&mut self, mut other: Launch, outer: impl Fn(Buffer) -> Result<Buffer>) -> Result<()> {
        let moved = |buffer| match buffer {
            Buffer::Temporary(number) => Ok(Buffer::Temporary(self.temporaries.len() + number)),
            _ => outer(buffer),
        };
        for phase in &mut other.phases {
            phase.prepares = phase.prepares.map(moved).transpose()?;
            for slot in &mut phase.frame {
                if let Slot::Buffer(buffer) = slot {
                    *buffer = moved(*buffer)?;
                }
            }
        }
        self.phases.extend(other.phases);
        self.temporaries.extend(other.temporaries);
        Ok(())
    }

    pub fn add_temporary(&mut self, element: ElementType, length: Dim) -> Buffer {
        self.temporaries.push(Temporary { element, length });
        Buffer::Temporary(self.temporaries.len() - 1)
    }
}

/// Where a kernel reports a failed check. Each thread has its own.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Status {
    /// 0, or one more than an index into [`Phase::faults`].
    pub fault: i64,
    pub value: i64,
    pub limit: i64,
}
