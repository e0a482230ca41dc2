//! Memory that kernels sweep quickly: aligned to cache lines, and in huge pages where the system has them.

use std::sync::Arc;

use irc_dialects::interp::{Storage, Tensor};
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

/// The same tensor, moved to huge pages if it fills one.
pub fn settled(tensor: Tensor) -> Result<Tensor> {
    let length = tensor.bytes().len();
    if length < HUGE_PAGE {
        return Ok(tensor);
    }
    let (mut memory, start) = map_huge(length.next_multiple_of(HUGE_PAGE))
        .map_err(|cause| error!(Run, "cannot allocate {length} bytes: {cause}"))?;
    memory[start..start + length].copy_from_slice(tensor.bytes());
    Tensor::from_storage(tensor.element(), tensor.shape(), Arc::new(Pages(memory)), start)
}
