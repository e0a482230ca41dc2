//! What the runtime must know to call the kernels of one group.

use irc_dialects::ir::ElementType;
use irc_dialects::shape::Dim;

use super::kernel::Kernel;

/// A smaller result is likely to stay in the last cache until it is read. A larger one is written past the caches.
pub const LEAST_STREAMED_BYTES: usize = 8 << 20;

/// A dense row-major array that a launch reads or writes. Those it writes start out with arbitrary contents, and from
/// [`LEAST_STREAMED_BYTES`] on they must be aligned to 64 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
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
    /// The kernel is called with ranges that together cover `0..tasks` once, in any order and on any thread.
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
    /// The place in the source, which an artefact does not hold.
    #[serde(skip)]
    pub offset: Option<usize>,
}

/// The code of one group: phases that run one after the other.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub phases: Vec<Phase>,
    /// Element type and length of each [`Buffer::Temporary`].
    pub temporaries: Vec<(ElementType, Dim)>,
    pub in_place: Vec<InPlace>,
}

/// An output that may have the same memory as an input: by their numbers in a [`Launch`], and as registers in a program.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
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
        self.phases.iter().all(is_valid) && self.temporaries.iter().all(|(_, length)| length.is_valid())
    }

    pub fn add_temporary(&mut self, element: ElementType, length: Dim) -> Buffer {
        self.temporaries.push((element, length));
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

/// A compiled kernel, which runs the tasks `begin..end`.
pub type KernelFn =
    unsafe extern "C" fn(frame: *const u64, begin: i64, end: i64, scratch: *mut u8, status: *mut Status);
