//! Where a target has a say in how elements pass to and from memory.

use irc_dialects::shape::Dim;

use super::lanes::Lanes;
use crate::lower::kernel::{KernelBuilder, Pointer, Val};

/// A whole vector of neighbouring elements in an input or an output of the group.
#[derive(Clone, Copy)]
pub struct Contiguous {
    pub array: Pointer,
    pub array_bytes: Dim,
    pub offset: Dim,
    pub lanes: Lanes,
}

/// Hints to the memory system, which change no result.
pub trait MemoryHints {
    fn before_load(&self, k: &KernelBuilder, access: Contiguous);

    /// Stores a vector of results, in a way of its own or by calling `plain`.
    fn store(&self, k: &KernelBuilder, access: Contiguous, vector: Val, plain: &dyn Fn());
}
