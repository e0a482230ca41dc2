//! Lowering: from fused groups to machine code.
//!
//! A group's schedule is written in the [`kernel`] IR, which knows of the machine only its [`Target`]. [`program()`]
//! orders the kernels into steps, `mlir` translates them to MLIR, and `jit` compiles and loads them.

mod code;
mod contraction;
mod in_place;
#[cfg(feature = "mlir")]
pub mod jit;
pub mod kernel;
pub mod launch;
pub mod loops;
#[cfg(feature = "mlir")]
mod mlir;
pub mod program;
mod signature;
mod state;
mod steps;
mod storage;
pub mod stored;
mod target;

#[cfg(feature = "mlir")]
pub use self::mlir::text as mlir_text;
pub use self::steps::plan as program;
pub use self::target::{Cpu, Target};
