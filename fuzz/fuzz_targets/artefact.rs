//! A damaged artefact is refused. One whose checksum holds is machine code, which is trusted.

#![no_main]

use irc::{Executable, Options};
use irc_fuzz::{accepted, saved};

const GENUINE: &[u8] = include_bytes!("../../tests/stored/1/built.irc");

/// The fuzzer watches comparisons, and so learns the checksum of code that it has changed.
fn is_forged(data: &[u8]) -> Option<bool> {
    let (checksum, length) = (data.get(12..16)?, u64::from_le_bytes(data.get(16..24)?.try_into().ok()?));
    let contents = data[24..].get(..usize::try_from(length).ok()?)?;
    Some(crc32fast::hash(contents).to_le_bytes() == checksum && !GENUINE[24..].starts_with(contents))
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if is_forged(data) != Some(true) {
        accepted(Executable::open(saved("model.irc", data), &Options::default()));
    }
});
