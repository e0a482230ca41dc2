//! Hints to the memory system, for sweeps over arrays that are too large for the caches.

use irc_dialects::ir::Value;
use irc_dialects::shape::Dim;

use super::evaluator::Evaluator;
use super::lanes::Lanes;
use crate::fusion::index::typical;
use crate::lower::kernel::{Pointer, Val};
use crate::lower::launch::LEAST_STREAMED_BYTES;

const LINE_BYTES: usize = 64;
/// A smaller input is likely to be in a near cache already.
const LEAST_FETCHED_BYTES: i64 = 1 << 20;

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    /// How many elements beyond each read to fetch.
    pub ahead: Option<Dim>,
    /// Whether what is fetched would be pushed out of the first cache level before it is read.
    pub is_distant: bool,
    /// How many elements beyond each write to fetch, unless it goes past the caches.
    pub written_ahead: Option<Dim>,
}

impl Evaluator<'_> {
    /// The size of a value, if vectors at this offset are whole and in one piece.
    fn swept_bytes(&self, value: Value, offset: Dim, lanes: Lanes) -> Option<Dim> {
        let is_swept = lanes.mask.is_none() && self.step(offset, lanes) == Some(Dim::ONE);
        is_swept.then(|| self.group.function.ty(value).bytes())
    }

    pub(super) fn fetch_ahead(&self, input: Value, pointer: Pointer, offset: Dim, lanes: Lanes) {
        if let Some(ahead) = self.traffic.ahead.filter(|_| self.is_large(input, offset, lanes)) {
            self.fetch(self.k.offset(pointer, offset), ahead, lanes, !self.traffic.is_distant);
        }
    }

    fn is_large(&self, value: Value, offset: Dim, lanes: Lanes) -> bool {
        self.swept_bytes(value, offset, lanes).is_some_and(|bytes| typical(bytes) >= LEAST_FETCHED_BYTES)
    }

    fn fetch(&self, here: Pointer, ahead: Dim, lanes: Lanes, is_near: bool) {
        let later = self.k.offset(here, ahead);
        for lane in (0..lanes.count).step_by(LINE_BYTES / here.element.bytes()) {
            self.k.prefetch(later, lane, is_near);
        }
    }

    /// Whole lines of a large result go past the caches, which saves reading them first.
    pub(super) fn store_result(&self, output: Value, pointer: Pointer, offset: Dim, element: Val, lanes: Lanes) {
        let (k, line) = (self.k, LINE_BYTES / pointer.element.bytes());
        let cached = || {
            if let Some(ahead) = self.traffic.written_ahead.filter(|_| self.is_large(output, offset, lanes)) {
                self.fetch(k.offset(pointer, offset), ahead, lanes, false);
            }
            self.store(pointer, offset, element, lanes.into());
            Vec::new()
        };
        let streamed = || {
            k.store_streaming(pointer, offset, k.splat(element, lanes.count));
            Vec::new()
        };
        match self.swept_bytes(output, offset, lanes).filter(|_| k.target.streams && lanes.count.is_multiple_of(line)) {
            Some(bytes) => {
                let is_aligned = match (offset - lanes.along).modulo(line).as_constant() {
                    Some(rest) => k.equal(rest, 0),
                    None => k.equal(k.and(k.dim(offset), line - 1), 0),
                };
                k.if_else(k.and(k.less_equal(LEAST_STREAMED_BYTES, bytes), is_aligned), streamed, cached)
            }
            None => cached(),
        };
    }
}
