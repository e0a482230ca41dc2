//! A damaged artefact is refused. One whose checksum holds may have machine code, which is trusted.

#![no_main]

use irc::{Executable, Options};
use irc_fuzz::{accepted, saved};

/// The fuzzer watches comparisons, and so learns the checksum of contents that it has changed. Only format 2 has code
/// that could run.
fn is_forged(data: &[u8]) -> Option<bool> {
    let (checksum, length) = (data.get(12..16)?, u64::from_le_bytes(data.get(16..24)?.try_into().ok()?));
    let contents = data.get(36..)?.get(..usize::try_from(length).ok()?)?;
    Some(data[8] == 2 && crc32fast::hash(contents).to_le_bytes() == checksum)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if is_forged(data) != Some(true) {
        accepted(Executable::open(saved("model.irc", data), &Options::default()));
    }
});
