//! The free parts of a stretch of memory, which are handed out lowest address first.

use std::collections::BTreeMap;

/// Length by address. No two touch.
pub struct FreeRanges(BTreeMap<usize, usize>);

impl FreeRanges {
    pub fn new(start: usize, length: usize) -> FreeRanges {
        FreeRanges(BTreeMap::from([(start, length)]))
    }

    pub fn take(&mut self, needed: usize) -> Option<usize> {
        let (&address, &length) = self.0.iter().find(|(_, length)| **length >= needed)?;
        self.0.remove(&address);
        if length > needed {
            self.0.insert(address + needed, length - needed);
        }
        Some(address)
    }

    pub fn give_back(&mut self, address: usize, length: usize) {
        let length = length + self.0.remove(&(address + length)).unwrap_or(0);
        match self.0.range_mut(..address).next_back() {
            Some((before, size)) if before + *size == address => *size += length,
            _ => _ = self.0.insert(address, length),
        }
    }

    /// The address and the length of each.
    pub fn iter(&self) -> impl Iterator<Item = (usize, usize)> {
        self.0.iter().map(|(&address, &length)| (address, length))
    }
}
