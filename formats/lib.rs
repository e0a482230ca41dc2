//! Every file that others write or read: ONNX and Paddle models, PyTorch's graphs, arrays and plans.
//!
//! This crate is an internal part of `irc-compiler`, whose library is the supported way in.

pub mod arrays;
pub mod checkpoint;
pub mod cluster;
pub mod export;
pub mod files;
mod import;
pub mod kind;
mod lowering;
pub mod mapped;
pub mod onnx;
pub mod paddle;
pub mod pages;
pub mod plan;
pub mod stablehlo;
mod toml_text;
pub mod torch;
