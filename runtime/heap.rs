//! Memory for tensors: large mappings that are cut up, lowest address first, and kept between runs.
//!
//! A buffer is given back when its last user has run, so the next one usually lands on memory that is still in cache.
//! The system allocator would return large blocks to the kernel and fault them in again on every run.

use std::sync::{Arc, Mutex, MutexGuard};

use irc_dialects::interp::Storage;
use irc_dialects::{Result, error};
use memmap2::{MmapMut, MmapRaw, UncheckedAdvice};

use irc_formats::pages::{HUGE_PAGE, map_huge};

use crate::free_ranges::FreeRanges;

pub const ALIGNMENT: usize = 64;
/// Only the pages that are touched cost memory.
const LEAST_MAPPING: usize = 64 << 20;
/// Arrays whose size is a multiple of this would compete for the same cache sets if they lay end to end.
const CACHE_PERIOD: usize = 4096;
const STAGGER: usize = 5 * ALIGNMENT;

/// By default its first two megabytes are small pages, so that a process can have hundreds of heaps that hold little.
#[derive(Clone, Default)]
pub struct Heap {
    mappings: Arc<Mutex<Vec<Mapping>>>,
    starts_huge: bool,
}

struct Mapping {
    memory: MmapRaw,
    free: FreeRanges,
    leases: usize,
    used_since_trim: bool,
}

/// Bytes with arbitrary contents, aligned to 64. They go back to the heap when this is dropped.
pub struct Lease {
    heap: Heap,
    address: usize,
    length: usize,
}

fn footprint(length: usize) -> usize {
    let aligned = length.next_multiple_of(ALIGNMENT);
    if aligned.is_multiple_of(CACHE_PERIOD) { aligned + STAGGER } else { aligned }
}

impl Heap {
    /// A heap that is all huge pages. It is a little faster, and costs one such page however little it holds.
    pub fn in_huge_pages() -> Heap {
        Heap { starts_huge: true, ..Heap::default() }
    }

    pub fn allocate(&self, length: usize) -> Result<Lease> {
        let short = |cause: &dyn std::fmt::Display| error!(Run, "cannot allocate {length} bytes: {cause}");
        if length > isize::MAX as usize {
            return Err(short(&"that is more than an address space holds"));
        }
        let needed = footprint(length);
        let mut mappings = self.lock();
        loop {
            if let Some(address) = mappings.iter_mut().find_map(|mapping| mapping.take(needed)) {
                return Ok(Lease { heap: self.clone(), address, length });
            }
            let is_small = mappings.is_empty() && !self.starts_huge && needed <= HUGE_PAGE;
            let mapping = if is_small { Mapping::in_small_pages(HUGE_PAGE) } else { Mapping::in_huge_pages(needed) };
            mappings.push(mapping.map_err(|cause| short(&cause))?);
        }
    }

    /// Returns to the system the mappings that nothing has used since the last call.
    pub fn trim(&self) {
        self.lock().retain_mut(|mapping| std::mem::take(&mut mapping.used_since_trim) || mapping.leases > 0);
    }

    /// Returns to the system the memory between the buffers that are in use.
    pub fn release_free_pages(&self) {
        let mut mappings = self.lock();
        mappings.retain(|mapping| mapping.leases > 0);
        for Mapping { memory, free, .. } in mappings.iter() {
            for (address, length) in free.iter() {
                let (start, end) = (address.next_multiple_of(HUGE_PAGE), (address + length) / HUGE_PAGE * HUGE_PAGE);
                if start < end {
                    let offset = start - memory.as_ptr().addr();
                    // SAFETY: no lease covers the range, and a new one promises nothing of its contents.
                    let _ = unsafe { memory.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, end - start) };
                }
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Mapping>> {
        crate::lock(&self.mappings)
    }
}

impl Mapping {
    fn in_small_pages(usable: usize) -> std::io::Result<Mapping> {
        let memory = MmapMut::map_anon(usable)?;
        // Some systems hand out huge pages unasked.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::NoHugePage);
        Ok(Mapping::new(memory, 0, usable))
    }

    fn in_huge_pages(needed: usize) -> std::io::Result<Mapping> {
        let usable = needed.max(LEAST_MAPPING).next_multiple_of(HUGE_PAGE);
        let (memory, offset) = map_huge(usable)?;
        Ok(Mapping::new(memory, offset, usable))
    }

    fn new(memory: MmapMut, offset: usize, usable: usize) -> Mapping {
        let memory = MmapRaw::from(memory);
        let start = memory.as_mut_ptr().expose_provenance() + offset;
        Mapping { memory, free: FreeRanges::new(start, usable), leases: 0, used_since_trim: false }
    }

    fn take(&mut self, needed: usize) -> Option<usize> {
        let address = self.free.take(needed)?;
        self.leases += 1;
        self.used_since_trim = true;
        Some(address)
    }

    fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.memory.as_ptr().addr()) < self.memory.len()
    }

    fn give_back(&mut self, address: usize, length: usize) {
        self.free.give_back(address, length);
        self.leases -= 1;
    }
}

impl Lease {
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the range is mapped while the lease lasts, and no other lease overlaps it.
        unsafe { std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(self.address), self.length) }
    }
}

impl Storage for Lease {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the range is mapped while the lease lasts, and a kernel writes to it only while no other tensor
        // holds it, so while nothing reads it this way.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.length) }
    }

    fn is_writable(&self) -> bool {
        true
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(mapping) = self.heap.lock().iter_mut().find(|mapping| mapping.holds(self.address)) {
            mapping.give_back(self.address, footprint(self.length));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_merge_when_they_are_freed() {
        let heap = Heap::default();
        let [a, b, c, kept] = [100, 0, 4096, 1].map(|length| heap.allocate(length).unwrap());
        let (start, span) = (a.address, kept.address - a.address);
        drop((a, c, b));
        assert_eq!(heap.allocate(span).unwrap().address, start);
    }

    #[test]
    fn growing_sizes_leave_no_mappings_behind() {
        let heap = Heap::default();
        for step in 1..10 {
            drop(heap.allocate(step * LEAST_MAPPING).unwrap());
            heap.trim();
            assert_eq!(heap.lock().len(), 1);
        }
    }

    #[test]
    fn a_heap_that_holds_little_takes_few_pages() {
        let mut lease = Heap::default().allocate(100).unwrap();
        lease.bytes_mut().fill(1);
        let mut is_resident = [0u8; HUGE_PAGE / 4096];
        // SAFETY: the first lease starts a mapping at least this long, and the table has a byte for each of its pages.
        let status =
            unsafe { libc::mincore(lease.bytes_mut().as_mut_ptr().cast(), HUGE_PAGE, is_resident.as_mut_ptr()) };
        assert_eq!((status, is_resident.iter().filter(|&&page| page & 1 == 1).count()), (0, 1));
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        for length in [1 << 60, usize::MAX] {
            assert!(Heap::default().allocate(length).is_err_and(|error| error.message().contains("cannot allocate")));
        }
    }
}
