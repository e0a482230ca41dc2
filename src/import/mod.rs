//! Readers of other frameworks' files, and what they share.

mod contents;
mod emitter;
mod fraction;
mod lowering;
pub mod onnx;
mod tidy;

pub use crate::pending::paddle;
