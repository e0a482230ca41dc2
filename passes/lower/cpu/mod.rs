//! The CPU's schedules, and their way through MLIR to machine code.

mod backend;
mod blocks;
mod cache_hints;
mod contraction;
#[cfg(feature = "mlir")]
pub mod jit;
pub mod loops;
pub(crate) mod target;
mod vectors;

/// A smaller result is likely to stay in the last cache until it is read. A larger one is written past the caches, so
/// its buffer must be aligned to 64 bytes.
pub const LEAST_STREAMED_BYTES: usize = 8 << 20;
