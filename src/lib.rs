//! A tensor compiler.

mod engine;
mod mapped;
