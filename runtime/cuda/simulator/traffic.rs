//! Counts what a launch moves to and from global memory, in the sectors of 32 bytes that a GPU moves.

use irc_passes::lower::cuda::WARP;
use irc_passes::lower::cuda::simulated::AccessKind;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::engine::Traffic;

const SECTOR: u64 = 32;

#[derive(Default)]
pub struct Meter {
    /// Each with whether it was read or written. Caches are taken to serve all further accesses of the launch.
    sectors: FxHashSet<(u64, bool)>,
    /// How often each thread of the block has made each access of the code.
    turns: FxHashMap<(usize, u32), u32>,
    /// The bytes and the addresses of each access of a warp, by the warp, the access and the turn.
    requests: FxHashMap<(usize, u32, u32), (u64, Vec<u64>)>,
    traffic: Traffic,
}

impl Meter {
    pub fn note(&mut self, thread: usize, site: u32, address: u64, bytes: u64, kind: AccessKind) {
        let turn = self.turns.entry((thread, site)).or_default();
        *turn += 1;
        self.requests.entry((thread / WARP, site, *turn)).or_insert((bytes, Vec::new())).1.push(address);
        self.sectors.extend(sectors(address, bytes).map(|sector| (sector, kind == AccessKind::Read)));
    }

    /// An access is coalesced if it touches at most one sector more than its bytes fill.
    pub fn end_block(&mut self) {
        self.turns.clear();
        for (_, (bytes, mut addresses)) in self.requests.drain() {
            addresses.sort_unstable();
            addresses.dedup();
            let mut touched: Vec<u64> = addresses.iter().flat_map(|&address| sectors(address, bytes)).collect();
            touched.dedup();
            let filled = (addresses.len() as u64 * bytes).div_ceil(SECTOR);
            self.traffic.accesses += 1;
            self.traffic.coalesced_accesses += u64::from(touched.len() as u64 <= filled + 1);
        }
    }

    pub fn finish(self) -> Traffic {
        Traffic { moved_bytes: self.sectors.len() as u64 * SECTOR, ..self.traffic }
    }
}

fn sectors(address: u64, bytes: u64) -> std::ops::RangeInclusive<u64> {
    address / SECTOR..=(address + bytes - 1) / SECTOR
}
