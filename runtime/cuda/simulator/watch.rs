//! Checks each access of a launch: that it is aligned and within a buffer, and on request that it races with no other.

use std::ops::Range;

use irc_passes::lower::cuda::simulated::{AccessKind, SHARED_START};

use super::traffic::Meter;

/// Stands for the thread where several have read a byte between two barriers.
const SEVERAL: u16 = u16::MAX;

/// Who last touched a byte. Time passes at each barrier and with each block, and starts at 1.
#[derive(Clone, Copy, Default)]
struct Shadow {
    written_at: u32,
    read_at: u32,
    first_read_at: u32,
    writer: u16,
    reader: u16,
}

struct Region {
    range: Range<u64>,
    /// For each byte, once one has been touched.
    shadows: Vec<Shadow>,
}

pub struct Watch {
    /// Shared memory, and then the buffers that the kernel is given.
    regions: Vec<Region>,
    /// The one that was touched last.
    recent: usize,
    shared: Vec<u128>,
    /// Where an access goes that must not happen.
    nowhere: [u128; 4],
    finds_races: bool,
    now: u32,
    block_start: u32,
    fault: Option<String>,
    pub meter: Option<Meter>,
}

impl Watch {
    pub fn new(
        buffers: impl Iterator<Item = Range<u64>>,
        shared_bytes: usize,
        finds_races: bool,
        meter: Option<Meter>,
    ) -> Watch {
        let mut regions: Vec<Region> = Vec::new();
        for range in std::iter::once(SHARED_START..SHARED_START + shared_bytes as u64).chain(buffers) {
            if regions.iter().all(|region| region.range != range) {
                regions.push(Region { range, shadows: Vec::new() });
            }
        }
        let shared = vec![0; shared_bytes.div_ceil(size_of::<u128>())];
        Watch { regions, recent: 0, shared, nowhere: [0; 4], finds_races, now: 0, block_start: 0, fault: None, meter }
    }

    /// Shared memory starts out as NaNs.
    pub fn begin_block(&mut self) {
        bytemuck::cast_slice_mut::<_, u8>(&mut self.shared).fill(0xff);
        self.pass_barrier();
        self.block_start = self.now;
    }

    pub fn pass_barrier(&mut self) {
        self.now += 1;
    }

    pub fn end_block(&mut self) -> Result<(), String> {
        self.meter.iter_mut().for_each(Meter::end_block);
        self.fault.take().map_or(Ok(()), Err)
    }

    /// The host's address for an access.
    pub fn access(&mut self, thread: usize, address: u64, bytes: u64, kind: AccessKind, site: u32) -> *mut u8 {
        if let Err(why) = self.check(thread, address, bytes, kind) {
            let (verb, place) = (if kind == AccessKind::Read { "reads" } else { "writes" }, self.place(address));
            self.fault.get_or_insert_with(|| format!("thread {thread} {verb} {bytes} bytes {place}: {why}"));
            self.nowhere = [0; 4];
            return self.nowhere.as_mut_ptr().cast();
        }
        if self.recent == 0 {
            return self.shared.as_mut_ptr().cast::<u8>().wrapping_add((address - SHARED_START) as usize);
        }
        if let Some(meter) = &mut self.meter {
            meter.note(thread, site, address, bytes, kind);
        }
        std::ptr::with_exposed_provenance_mut(address as usize)
    }

    fn check(&mut self, thread: usize, address: u64, bytes: u64, kind: AccessKind) -> Result<(), &'static str> {
        let holds = |Region { range, .. }: &Region| {
            range.start <= address && address < range.end && bytes <= range.end - address
        };
        if !holds(&self.regions[self.recent]) {
            self.recent = self.regions.iter().position(holds).ok_or("that is out of bounds")?;
        }
        if address & (bytes.min(16) - 1) != 0 {
            return Err("that is misaligned");
        }
        if !self.finds_races || kind == AccessKind::Atomic {
            return Ok(());
        }
        let (thread, now, is_shared) = (thread as u16, self.now, self.recent == 0);
        let Region { range, shadows } = &mut self.regions[self.recent];
        if shadows.is_empty() {
            *shadows = vec![Shadow::default(); (range.end - range.start) as usize];
        }
        let is_of_other_block = |time: u32| time != 0 && time < self.block_start;
        for shadow in &mut shadows[(address - range.start) as usize..][..bytes as usize] {
            let is_write = kind == AccessKind::Write;
            if shadow.written_at == now && shadow.writer != thread
                || is_write && shadow.read_at == now && shadow.reader != thread
            {
                return Err("that races with another thread, with no barrier between them");
            } else if !is_shared
                && (is_of_other_block(shadow.written_at) || is_write && is_of_other_block(shadow.first_read_at))
            {
                return Err("that races with another block");
            } else if is_write {
                (shadow.written_at, shadow.writer) = (now, thread);
            } else if is_shared && shadow.written_at < self.block_start {
                return Err("nothing has been written there, or a barrier is missing");
            } else {
                shadow.reader = if shadow.read_at == now && shadow.reader != thread { SEVERAL } else { thread };
                shadow.read_at = now;
                if shadow.first_read_at == 0 {
                    shadow.first_read_at = now;
                }
            }
        }
        Ok(())
    }

    /// An address in terms of the nearest region.
    fn place(&self, address: u64) -> String {
        let distance = |range: &Range<u64>| range.start.saturating_sub(address).max(address.saturating_sub(range.end));
        let nearest = self.regions.iter().map(|region| &region.range).min_by_key(|range| distance(range));
        let Range { start, end } = nearest.expect("shared memory is a region");
        let name = if *start == SHARED_START { "shared memory" } else { "a buffer" };
        format!("at {} in {name} of {}", address.wrapping_sub(*start) as i64, end - start)
    }
}
