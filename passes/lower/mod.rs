//! Lowering: from fused groups to machine code.
//!
//! The files of this folder are what all targets share: [`program()`] has a [`Backend`] write each group in the
//! [`kernel`] IR, and orders the kernels into steps. [`cpu`] holds one back end, and its way to machine code.

mod axes;
mod backend;
mod code;
mod concat;
pub mod cpu;
mod form;
mod frees;
mod in_place;
pub mod kernel;
mod key;
pub mod launch;
mod parts;
pub mod program;
mod state;
mod steps;
mod storage;
pub mod stored;
mod trace;

pub use self::backend::Backend;
#[cfg(feature = "mlir")]
pub use self::cpu::mlir::text as mlir_text;
pub use self::cpu::target::{Cpu, Target};
pub use self::steps::program;
