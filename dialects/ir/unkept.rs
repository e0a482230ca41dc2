//! What a plan asks not to keep for the backward pass.

use std::sync::Arc;

/// Values go by name, since names outlive passes. Fusion carries the wishes out, and clears them.
#[derive(Clone, Debug, Default)]
pub struct Unkept {
    /// These are computed again.
    pub recompute: Vec<Arc<str>>,
    /// The gathered copies of these are gathered again.
    pub regather: Vec<Arc<str>>,
}

impl Unkept {
    pub fn is_empty(&self) -> bool {
        self.recompute.is_empty() && self.regather.is_empty()
    }
}
