//! Any checkpoint is refused, or else gives arrays of the shapes that its index lists.
//!
//! The input is the index and then the file of each rank, with a line between them. The index is given its checksum,
//! so that changes to it reach the reader of blocks.

#![no_main]

use irc_formats::checkpoint::{Checkpoint, Index, Region};
use irc_fuzz::{accepted, saved};
use serde_json::Value;

const SEPARATOR: &[u8] = b"\n-- next file --\n";
const FILES: [&str; 3] = ["index.json", "rank-0.safetensors", "rank-1.safetensors"];
/// A larger array cannot lie in these files, and would only be refused after its memory was reserved.
const MOST_ELEMENTS: usize = 1 << 20;

fn with_checksum(index: &[u8]) -> Option<Vec<u8>> {
    let mut file: Value = serde_json::from_slice(index).ok()?;
    let contents: Index = serde_json::from_value(file.get("contents")?.clone()).ok()?;
    file["crc32"] = contents.checksum().into();
    serde_json::to_vec(&file).ok()
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut rest = data;
    let [index, ..] = FILES.map(|name| {
        let end = rest.windows(SEPARATOR.len()).position(|window| window == SEPARATOR).unwrap_or(rest.len());
        let contents = with_checksum(&rest[..end]).unwrap_or_else(|| rest[..end].to_vec());
        rest = rest.get(end + SEPARATOR.len()..).unwrap_or_default();
        saved(name, &contents)
    });
    let Some(mut checkpoint) = accepted(Checkpoint::open(index.parent().unwrap())) else { return };
    for (name, stored) in checkpoint.index.arrays.clone() {
        if stored.shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size)) <= MOST_ELEMENTS
            && let Some(array) = accepted(checkpoint.read(&name, &Region::whole(&stored.shape)))
        {
            assert_eq!(array.shape(), stored.shape);
        }
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    irc_fuzz::mutate_words(data, size, max_size, seed)
});
