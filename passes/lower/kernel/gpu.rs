//! What only a GPU's kernels have: blocks of threads, their shared memory, shuffles, tensor cores and aligned vectors.

use irc_dialects::internal::*;
use irc_dialects::ir::ElementType::{self, F32, I32, I64};
use irc_dialects::shape::{Atom, Dim};

use super::builder::Placement;
use super::{KernelBuilder, Opcode, Operand, Parameter, Pointer, Ty, Val};
use crate::lower::launch::{Phase, Slot};

/// The threads of every block.
pub const BLOCK: usize = 256;
pub const WARP: usize = 32;
/// The widest access, in bytes.
pub const WIDEST_ACCESS: usize = 16;
/// What a block can be given on every GPU from `sm_80` on.
pub const MOST_SHARED_BYTES: usize = 99 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::lower) enum GpuOp {
    Thread,
    Block,
    Barrier,
    /// Takes an `i32` and the lane of the warp to read it from.
    Shuffle,
    /// The start of the block's shared memory, of which at least so many bytes are used.
    Shared(usize),
    /// Writes 1 to a word, atomically, and gives what it held.
    Claim,
    /// How many checks the launches before this one have had.
    EarlierChecks,
    /// Takes four words of the left operand, two of the right, and four sums.
    Mma(MmaType),
    /// Takes an address in shared memory, and gives four words.
    LoadMatrices {
        transposes: bool,
    },
    Function(GpuFunction),
}

/// One instruction on scalars of `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::lower) enum GpuFunction {
    /// Within two units in the last place.
    Exp2,
    /// The same, but 0 in the place of a subnormal result.
    Exp2Flushed,
    /// Within one unit in the last place, if neither it nor its operand is subnormal.
    Reciprocal,
    /// NaN if either is.
    Maximum,
    Minimum,
    /// Rounds two to `bf16`, and gives a word with the first in its upper half.
    PackBf16,
}

/// What a tensor core multiplies. It sums in `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MmaType {
    F16,
    Bf16,
    Tf32,
}

impl KernelBuilder {
    /// The thread's number in its block.
    pub fn thread(&self) -> Val {
        self.emit(Opcode::Gpu(GpuOp::Thread), &[], Ty::INDEX, Placement::Entry)
    }

    pub fn block(&self) -> Val {
        self.emit(Opcode::Gpu(GpuOp::Block), &[], Ty::INDEX, Placement::Entry)
    }

    /// Waits for all threads of the block, which must all come here.
    pub fn barrier(&self) {
        self.emit(Opcode::Gpu(GpuOp::Barrier), &[], Ty::NOTHING, Placement::Here);
    }

    /// The scalar that another lane of the warp has. All lanes must come here.
    pub fn of_lane(&self, value: Val, lane: Val) -> Val {
        let (element, lane) = (value.element(), self.cast(lane, I32));
        let word = |word| self.emit(Opcode::Gpu(GpuOp::Shuffle), &[word, lane], Ty::new(I32, 1), Placement::Here);
        match element.bytes() {
            8 => {
                let words = self.reinterpret(value, I32);
                self.reinterpret(self.vector(&[0, 1].map(|half| word(self.extract(words, half)))), element)
            }
            _ if element == F32 => self.bitcast(word(self.bitcast(value, I32)), F32),
            _ => self.convert(word(self.convert(value, I32)), element),
        }
    }

    /// A new array in the block's shared memory.
    pub fn shared(&self, element: ElementType, length: usize) -> Pointer {
        let start = self.state.borrow().shared_bytes;
        let end = start + (length * element.bytes()).next_multiple_of(WIDEST_ACCESS);
        self.state.borrow_mut().shared_bytes = end;
        let base = self.emit(Opcode::Gpu(GpuOp::Shared(end)), &[], Ty::ADDRESS, Placement::Entry);
        self.offset(Pointer::writable(base, ElementType::I8), start).viewed_as(element)
    }

    /// The shared memory that `work` takes is free again afterwards. A barrier must follow its last use.
    pub fn lending_shared<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.state.borrow().shared_bytes;
        let result = work();
        self.state.borrow_mut().shared_bytes = before;
        result
    }

    /// One `mma.sync` of 16 rows, 8 columns and 8 words of depth, on the words that this lane holds.
    pub fn mma(&self, ty: MmaType, left: [Val; 4], right: [Val; 2], sums: Val) -> Val {
        let operands = [&left[..], &right, &[sums]].concat();
        self.emit(Opcode::Gpu(GpuOp::Mma(ty)), &operands, Ty::new(F32, 4), Placement::Here)
    }

    /// One `ldmatrix`: each lane names a line of 16 bytes, and eight lines are a matrix of 16-bit elements. It gets a
    /// word of each of the four. All lanes must come here.
    pub fn load_matrices(&self, line: Pointer, transposes: bool) -> [Val; 4] {
        let code = Opcode::Gpu(GpuOp::LoadMatrices { transposes });
        let words = self.emit(code, &[line.address], Ty::new(I32, 4), Placement::Here);
        [0, 1, 2, 3].map(|matrix| self.extract(words, matrix))
    }

    /// Whether the GPU has instructions of its own for this value's type.
    pub(super) fn has_gpu_functions(&self, x: Val) -> bool {
        self.capabilities.is_gpu && x.element() == F32
    }

    /// Lane by lane.
    pub(super) fn gpu_function(&self, function: GpuFunction, operands: &[Val]) -> Val {
        let ty = Ty::new(if function == GpuFunction::PackBf16 { I32 } else { F32 }, 1);
        let of_lane = |lane| {
            let scalars: Vec<Val> = operands.iter().map(|&operand| self.extract(operand, lane)).collect();
            self.pure(Opcode::Gpu(GpuOp::Function(function)), &scalars, ty)
        };
        self.vector(&(0..operands[0].lanes()).map(of_lane).collect::<Vec<_>>())
    }

    /// Promises that, in the code built from here on, each of these sizes is a multiple of `lanes`.
    pub fn assume_multiples(&self, lanes: usize, sizes: &[Dim]) {
        self.state.borrow_mut().multiples = (lanes, sizes.to_vec());
    }

    /// [`Self::load`] at an index whose alignment can be looked into.
    pub fn load_run(&self, pointer: Pointer, first: Dim, lanes: usize, mask: Option<Val>) -> Val {
        let plain = || vec![self.load(pointer, first, lanes, mask)];
        self.if_else(self.is_one_access(first, lanes, mask), || vec![self.load_aligned(pointer, first, lanes)], plain)
            [0]
    }

    /// [`Self::store`] at an index whose alignment can be looked into.
    pub fn store_run(&self, pointer: Pointer, first: Dim, value: Val, mask: Option<Val>) {
        let store = |is_aligned| {
            match is_aligned {
                true => self.store_aligned(pointer, first, value),
                false => self.store(pointer, first, value, mask),
            }
            Vec::new()
        };
        self.if_else(self.is_one_access(first, value.lanes(), mask), || store(true), || store(false));
    }

    /// Whether a GPU can move the whole vector at once. Never on other targets, where alignment does not matter.
    fn is_one_access(&self, first: Dim, lanes: usize, mask: Option<Val>) -> Val {
        let flag = |holds: bool| self.integer(holds.into(), ElementType::Bool);
        if !self.capabilities.is_gpu || lanes == 1 {
            return flag(false);
        }
        let is_aligned = match self.is_multiple(first, lanes) {
            true => flag(true),
            false if self.is_multiple(first - first.constant_term(), lanes) => flag(false),
            false => self.equal(self.and(self.dim(first), lanes - 1), 0),
        };
        mask.map_or(is_aligned, |mask| self.and(is_aligned, self.not(self.any(self.not(mask)))))
    }

    fn is_multiple(&self, dim: Dim, lanes: usize) -> bool {
        let (of, sizes) = self.state.borrow().multiples.clone();
        let sizes = if of == lanes { &sizes[..] } else { &[] };
        let is_known = |size: Dim| {
            size.modulo(lanes) == Dim::ZERO || sizes.iter().any(|&multiple| size.exact_div(multiple).is_some())
        };
        let keeps_multiples = |atom: &Atom| match *atom {
            Atom::Mod(a, b) | Atom::Min(a, b) | Atom::Max(a, b) => {
                self.is_multiple(a, lanes) && self.is_multiple(b, lanes)
            }
            _ => false,
        };
        super::index::summands(dim).iter().all(|(size, varying)| is_known(*size) || varying.iter().any(keeps_multiples))
    }

    /// Reports a failed check, unless another thread has reported one.
    pub(super) fn report_first(&self, status: Pointer, number: usize, value: Val, limit: Val) {
        let claim = [self.offset(status, 3).address, self.index(1)];
        let was_claimed = self.emit(Opcode::Gpu(GpuOp::Claim), &claim, Ty::INDEX, Placement::Here);
        self.when(self.equal(was_claimed, 0), || {
            let earlier = self.emit(Opcode::Gpu(GpuOp::EarlierChecks), &[], Ty::INDEX, Placement::Entry);
            for (at, word) in [self.add(earlier, number + 1), value, limit].into_iter().enumerate() {
                self.store(status, at, word, None);
            }
        });
    }

    /// The scalar index of one lane of an access.
    pub(super) fn index_of_lane(&self, index: impl Operand, lane: usize) -> Val {
        let index = index.value(self, index.own_element().unwrap_or(I64));
        if index.lanes() == 1 { self.add(index, lane) } else { self.extract(index, lane) }
    }

    /// A kernel of so many blocks. Its parameters are the words of its frame, the address of the status, and the
    /// number of the checks before it.
    pub fn finish_grid(self, blocks: Dim) -> Phase {
        let mut phase = self.finish(blocks, Dim::ZERO);
        let words = phase.frame.len();
        for instruction in &mut phase.kernel.instructions {
            instruction.code = Opcode::Parameter(match instruction.code {
                Opcode::Slot(number) => number,
                Opcode::Parameter(number) if number == Parameter::Frame as usize => words,
                Opcode::Parameter(number) if number == Parameter::Status as usize => words,
                Opcode::Gpu(GpuOp::EarlierChecks) => words + 1,
                _ => continue,
            });
            instruction.operands.clear();
        }
        let ty = |slot: &Slot| if matches!(slot, Slot::Buffer(_)) { Ty::ADDRESS } else { Ty::INDEX };
        phase.kernel.parameters = phase.frame.iter().map(ty).chain([Ty::ADDRESS, Ty::INDEX]).collect();
        phase
    }
}
