//! Buffers that end where memory does, for finding kernels that read or write past their ends.

use irc_dialects::interp::Storage;
use irc_dialects::{Result, ensure, error};
use irc_passes::lower::cpu::LEAST_STREAMED_BYTES;
use memmap2::{MmapMut, MmapRaw};

use crate::heap::ALIGNMENT;

/// At least a page on every system, and more than a kernel steps over.
const GUARD: usize = 64 << 10;
/// As a float this is a NaN, so reading what was never written shows in the results.
const POISON: u8 = 0xff;

/// Bytes between two ranges that cannot be touched.
pub struct Guarded {
    memory: MmapRaw,
    start: usize,
    length: usize,
}

impl Guarded {
    /// The bytes end as near to the second range as `alignment` allows.
    pub fn new(length: usize, alignment: usize) -> Result<Guarded> {
        let short = |cause: std::io::Error| error!(Run, "cannot allocate {length} guarded bytes: {cause}");
        let usable = length.checked_next_multiple_of(GUARD).unwrap_or(usize::MAX);
        let mut memory = MmapMut::map_anon(usable.saturating_add(2 * GUARD)).map_err(short)?;
        memory[GUARD..GUARD + usable].fill(POISON);
        let memory = MmapRaw::from(memory);
        for offset in [0, GUARD + usable] {
            // SAFETY: the range lies in a mapping that nothing else uses yet.
            if unsafe { libc::mprotect(memory.as_mut_ptr().add(offset).cast(), GUARD, libc::PROT_NONE) } != 0 {
                return Err(short(std::io::Error::last_os_error()));
            }
        }
        Ok(Guarded { memory, start: GUARD + usable - length.next_multiple_of(alignment), length })
    }

    /// A copy whose last byte is the last that can be read.
    pub fn copy_of(bytes: &[u8]) -> Result<Guarded> {
        let copy = Guarded::new(bytes.len(), 1)?;
        // SAFETY: the destination is as long as the source, and nothing else refers to it.
        unsafe { copy.memory.as_mut_ptr().add(copy.start).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(copy)
    }

    /// An error if anything has written to the accessible memory on either side of the bytes.
    pub fn check_margins(&self) -> Result<()> {
        let margins = [GUARD..self.start, self.start + self.length..self.memory.len() - GUARD];
        let is_intact = margins.into_iter().all(|margin| self.range(margin).iter().all(|&byte| byte == POISON));
        ensure!(is_intact, Internal, "a kernel wrote outside a buffer of {} bytes", self.length);
        Ok(())
    }

    fn range(&self, range: std::ops::Range<usize>) -> &[u8] {
        // SAFETY: callers stay between the guards, and no kernel writes while the slice is in use.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().add(range.start), range.len()) }
    }
}

impl Storage for Guarded {
    fn bytes(&self) -> &[u8] {
        self.range(self.start..self.start + self.length)
    }

    fn is_writable(&self) -> bool {
        self.length < LEAST_STREAMED_BYTES || self.start.is_multiple_of(ALIGNMENT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_into_the_padding_is_found() {
        let buffer = Guarded::new(100, 64).unwrap();
        assert!(buffer.bytes().as_ptr().addr().is_multiple_of(64) && buffer.check_margins().is_ok());
        // SAFETY: the byte lies in the padding before the guard.
        unsafe { buffer.memory.as_mut_ptr().add(buffer.start + 100).write(0) };
        assert!(buffer.check_margins().is_err());
    }

    #[test]
    fn the_byte_after_a_copy_cannot_be_read() {
        let copy = Guarded::copy_of(b"twelve bytes").unwrap();
        assert_eq!(copy.bytes(), b"twelve bytes");
        let (_reader, writer) = std::io::pipe().unwrap();
        // SAFETY: the system reads the byte, and reports a bad address in place of a fault.
        let send = |at| unsafe {
            libc::write(std::os::fd::AsRawFd::as_raw_fd(&writer), copy.bytes().as_ptr().add(at).cast(), 1)
        };
        assert_eq!([send(11), send(12)], [1, -1]);
    }
}
