//! Lowering: from fused groups to machine code.
//!
//! The files of this folder are what all targets share: [`program()`] has a [`Backend`] write each group in the
//! [`kernel`] IR, and orders the kernels into steps. [`cpu`] and [`cuda`] are the back ends.

mod axes;
mod backend;
mod code;
mod concat;
pub mod cpu;
pub mod cuda;
mod form;
mod frees;
mod in_place;
pub mod kernel;
mod key;
pub mod launch;
#[cfg(feature = "mlir")]
mod llvm;
#[cfg(feature = "mlir")]
mod mlir;
mod overlap;
mod parts;
pub mod program;
mod state;
mod steps;
mod storage;
pub mod stored;
mod trace;

pub use self::backend::Backend;
pub use self::cpu::target::{Cpu, Target};
#[cfg(feature = "mlir")]
pub use self::mlir::text as mlir_text;
pub(crate) use self::overlap::LEAST_OVERLAPPED_BYTES;
pub use self::overlap::repays_a_thread;
pub use self::steps::program;
