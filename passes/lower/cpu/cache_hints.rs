//! Hints to the memory system, for sweeps over arrays that are too large for the caches.

use irc_dialects::shape::Dim;

use super::LEAST_STREAMED_BYTES;
use super::target::Target;
use crate::fusion::Group;
use crate::fusion::index::typical;
use crate::lower::kernel::elements::{Contiguous, Evaluator, MemoryHints};
use crate::lower::kernel::{KernelBuilder, Val};

const LINE_BYTES: usize = 64;
/// A smaller input is likely to be in a near cache already.
const LEAST_FETCHED_BYTES: i64 = 1 << 20;

#[derive(Clone, Copy, Default)]
pub struct CacheHints {
    /// How many elements beyond each read to fetch.
    pub ahead: Option<Dim>,
    /// Whether what is fetched would be pushed out of the first cache level before it is read.
    pub is_distant: bool,
    /// How many elements beyond each write to fetch, unless it goes past the caches.
    pub written_ahead: Option<Dim>,
    /// Whether whole lines of a large result go past the caches, which saves reading them first.
    pub streams: bool,
}

impl CacheHints {
    /// Fetches nothing ahead.
    pub fn plain(target: Target) -> CacheHints {
        CacheHints { streams: target.streams, ..CacheHints::default() }
    }

    pub fn evaluator<'a>(self, k: &'a KernelBuilder, group: &'a Group<'a>) -> Evaluator<'a> {
        let mut evaluator = Evaluator::new(k, group);
        evaluator.set_hints(self);
        evaluator
    }
}

impl MemoryHints for CacheHints {
    fn before_load(&self, k: &KernelBuilder, access: Contiguous) {
        fetch(k, access, self.ahead, !self.is_distant);
    }

    fn store(&self, k: &KernelBuilder, access: Contiguous, vector: Val, plain: &dyn Fn()) {
        let Contiguous { array, array_bytes, offset, lanes } = access;
        let line = LINE_BYTES / array.element.bytes();
        let cached = || {
            fetch(k, access, self.written_ahead, false);
            plain();
            Vec::new()
        };
        let streamed = || {
            k.store_streaming(array, offset, k.splat(vector, lanes.count));
            Vec::new()
        };
        if !self.streams || !lanes.count.is_multiple_of(line) {
            cached();
            return;
        }
        let is_aligned = match (offset - lanes.along).modulo(line).as_constant() {
            Some(rest) => k.equal(rest, 0),
            None => k.equal(k.and(k.dim(offset), line - 1), 0),
        };
        k.if_else(k.and(k.less_equal(LEAST_STREAMED_BYTES, array_bytes), is_aligned), streamed, cached);
    }
}

/// Asks for the lines that lie so many elements beyond an access, if the array is large.
fn fetch(k: &KernelBuilder, access: Contiguous, ahead: Option<Dim>, is_near: bool) {
    let Some(ahead) = ahead.filter(|_| typical(access.array_bytes) >= LEAST_FETCHED_BYTES) else { return };
    let later = k.offset(k.offset(access.array, access.offset), ahead);
    for lane in (0..access.lanes.count).step_by(LINE_BYTES / later.element.bytes()) {
        k.prefetch(later, lane, is_near);
    }
}
