//! A damaged artefact is refused. One whose checksum holds is machine code, which is trusted, so none is forged.

#![no_main]

use irc::{Executable, Options};
use irc_fuzz::{accepted, saved};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    accepted(Executable::open(saved("model.irc", data), &Options::default()));
});
