//! Memory that kernels sweep quickly: aligned to cache lines, and in huge pages where the system has them.

use std::sync::Arc;

use irc_dialects::internal::*;
use irc_dialects::interp::{Storage, Tensor, byte_size, reserved};
use irc_dialects::ir::ElementType;
use irc_dialects::{Result, error};
use memmap2::MmapMut;

pub const HUGE_PAGE: usize = 2 << 20;

/// A mapping with `usable` bytes that start at a huge page, and the offset of that start.
pub fn map_huge(usable: usize) -> std::io::Result<(MmapMut, usize)> {
    let memory = MmapMut::map_anon(usable + HUGE_PAGE)?;
    // Only advice: without huge pages the memory is slower, but as good.
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    let start = memory.as_ptr().align_offset(HUGE_PAGE);
    Ok((memory, start))
}

struct Pages(MmapMut);

impl Storage for Pages {
    fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// An array whose bytes `fill` writes. They start as zeros, and lie in huge pages if they fill one.
pub fn filled_tensor(
    element: ElementType,
    shape: &[usize],
    fill: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<Tensor> {
    let length = byte_size(element, shape)?;
    if length < HUGE_PAGE {
        let mut bytes = reserved(length)?;
        bytes.resize(length, 0);
        fill(&mut bytes)?;
        return Tensor::from_bytes(element, shape, bytes);
    }
    let (mut memory, start) = map_huge(length.next_multiple_of(HUGE_PAGE))
        .map_err(|cause| error!(Run, "out of memory: cannot allocate {length} bytes: {cause}"))?;
    fill(&mut memory[start..start + length])?;
    Tensor::from_storage(element, shape, Arc::new(Pages(memory)), start)
}
