//! A buffer that several threads write at once, each its own stretch.

use std::ops::Range;
use std::sync::Arc;

use irc_dialects::dist::end_to_end;

use crate::heap::Lease;

/// The buffer while its stretches are out. Nothing can read it.
pub struct Unwritten(Arc<Lease>);

/// The sole right to write some bytes of a buffer, which it keeps alive.
pub struct Stretch {
    _buffer: Arc<Lease>,
    address: usize,
    range: Range<usize>,
}

/// Cuts a buffer into stretches of so many bytes.
pub fn cut(mut buffer: Lease, lengths: &[usize]) -> (Unwritten, Vec<Stretch>) {
    let bytes = buffer.bytes_mut();
    assert_eq!(lengths.iter().sum::<usize>(), bytes.len(), "the stretches make up the buffer");
    let start = bytes.as_mut_ptr().expose_provenance();
    let buffer = Arc::new(buffer);
    let stretch = |range: Range<usize>| Stretch { _buffer: buffer.clone(), address: start + range.start, range };
    let stretches = end_to_end(lengths).map(stretch).collect();
    (Unwritten(buffer), stretches)
}

impl Unwritten {
    /// The buffer, if all its stretches are gone.
    pub fn finish(self) -> Option<Lease> {
        Arc::into_inner(self.0)
    }
}

impl Stretch {
    /// Where in the buffer it lies.
    pub fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the bytes lie in the buffer, which this keeps alive. No other stretch has any of them, and the
        // buffer cannot be reached as a whole while a stretch is left.
        unsafe { std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(self.address), self.range.len()) }
    }
}
