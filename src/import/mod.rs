//! Readers of other frameworks' files, and what they share.

mod contents;
mod emitter;
mod fraction;
mod lowering;
pub mod onnx;
pub mod paddle;
mod tidy;

use onnx::identifier;
