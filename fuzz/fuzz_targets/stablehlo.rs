//! Any text is refused, or else gives a program that prints, reads back and can be simplified.

#![no_main]

use irc::{Pass, Program};
use irc_fuzz::{accepted, compile, new_text};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some(program) = accepted(Program::parse_stablehlo(&String::from_utf8_lossy(data)))
        && let Some(printed) = new_text(&program)
    {
        Program::parse(&printed).unwrap_or_else(|error| panic!("{error}"));
        compile(&program, Pass::Canonicalize);
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    irc_fuzz::mutate_words(data, size, max_size, seed)
});
