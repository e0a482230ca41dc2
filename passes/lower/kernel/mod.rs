//! The kernel IR: loops over scalars and vectors, between a group's schedule and a target's code generator. It knows
//! of the target only its [`Capabilities`].
//!
//! LLVM's optimiser is not run, because it costs several times the rest of compilation. [`KernelBuilder`] does the little
//! that is needed as it goes: it folds constants, numbers values, hoists invariants and drops dead code.

mod arithmetic;
mod builder;
mod control;
mod convert;
pub mod elements;
mod gpu;
mod index;
mod lanes;
mod math;
mod memory;
mod routine;
#[cfg(all(test, feature = "mlir"))]
mod tests;

use std::sync::Arc;

use irc_dialects::ir::ElementType;
use smallvec::SmallVec;

pub use self::arithmetic::Operand;
pub use self::builder::{Capabilities, KernelBuilder};
pub use self::control::Turns;
pub use self::convert::register_type;
pub use self::gpu::{BLOCK, MOST_SHARED_BYTES, MmaType, WARP, WIDEST_ACCESS};
pub(super) use self::gpu::{GpuFunction, GpuOp};
pub use self::index::summands;
pub use self::math::library_function;
pub use self::memory::Pointer;
pub use self::routine::{FunctionId, Functions, kernel_name};
use super::launch::LibraryProduct;

/// A scalar or a vector in registers. `f16` and `bf16` exist only in memory: they are held as `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Val {
    id: u32,
    pub(super) ty: Ty,
}

impl Val {
    pub fn element(self) -> ElementType {
        self.ty.element
    }

    /// 1 for a scalar.
    pub fn lanes(self) -> usize {
        self.ty.lanes.into()
    }

    pub(super) fn index(self) -> usize {
        self.id as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Ty {
    pub element: ElementType,
    pub lanes: u8,
    pub is_address: bool,
}

impl Ty {
    pub const INDEX: Ty = Ty::new(ElementType::I64, 1);
    const ADDRESS: Ty = Ty { is_address: true, ..Ty::INDEX };
    /// Stands in for the result of an instruction that has none.
    const NOTHING: Ty = Ty::new(ElementType::Bool, 0);

    pub const fn new(element: ElementType, lanes: usize) -> Ty {
        Ty { element, lanes: lanes as u8, is_address: false }
    }
}

/// Operations that MLIR has. Integers wrap, and are signed or not as their type is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    DivUnsigned,
    RemUnsigned,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Unary {
    Neg,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    RoundEven,
}

/// Only `NotEqual` holds for a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessEqual,
    LessUnsigned,
}

/// The parameters that every kernel is called with, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Parameter {
    Frame,
    Begin,
    End,
    Scratch,
    Status,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Opcode {
    /// The same in every lane: an `i64`, or the bits of an `f64`.
    Constant(i64),
    /// The number of each lane.
    Iota,
    Parameter(usize),
    /// A word of the frame.
    Slot(usize),
    /// Defined by a loop or a branch.
    Bound,
    Binary(Binary),
    Unary(Unary),
    Compare(Comparison),
    /// Rounds once where the processor can.
    MulAdd,
    Select,
    Convert,
    Bitcast,
    Splat,
    Extract(usize),
    Insert(usize),
    Shuffle(Box<[u8]>),
    /// A function of the C library, on scalars, or an intrinsic.
    Call(&'static str),
    Routine(Arc<Kernel>),
    /// This many bytes of stack.
    Stack(usize),
    /// An address, plus an index of elements of this type.
    Offset(ElementType),
    /// Takes an address, or one a lane, and perhaps a mask with the value of the lanes left out.
    Load,
    /// Takes a value, an address or one a lane, and perhaps a mask.
    Store,
    StreamingStore,
    /// Asks for a line, into the first cache level or only into the second.
    Prefetch {
        near: bool,
    },
    /// No instruction, but the code generator moves no access to memory across it.
    KeepOrder,
    Gpu(GpuOp),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Instruction {
    pub code: Opcode,
    pub operands: SmallVec<[Val; 3]>,
    pub ty: Ty,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Block {
    pub arguments: Vec<Val>,
    pub statements: Vec<Statement>,
    pub yields: Vec<Val>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Statement {
    Instruction(Val),
    /// The operands are start, end, step and the first carried values; the body's arguments, index and carried values.
    For {
        operands: Vec<Val>,
        body: Box<Block>,
        results: Vec<Val>,
    },
    If {
        condition: Val,
        branches: Box<[Block; 2]>,
        results: Vec<Val>,
    },
}

/// One function. It names no buffer and no symbolic size, so the kernels of equal layers are equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub(super) parameters: Vec<Ty>,
    pub(super) instructions: Vec<Instruction>,
    pub(super) body: Block,
    /// The call of a library that it stands for. It then has no code.
    pub(super) product: Option<LibraryProduct>,
}

impl Kernel {
    pub(super) fn of_library(product: LibraryProduct) -> Kernel {
        Kernel { parameters: Vec::new(), instructions: Vec::new(), body: Block::default(), product: Some(product) }
    }

    /// What each block of a GPU must be given.
    pub fn shared_bytes(&self) -> usize {
        let bytes = |instruction: &Instruction| match instruction.code {
            Opcode::Gpu(GpuOp::Shared(bytes)) => bytes,
            _ => 0,
        };
        self.instructions.iter().map(bytes).max().unwrap_or(0)
    }

    /// A measure of how long it takes to compile.
    pub fn size(&self) -> usize {
        self.instructions.len()
    }
}
