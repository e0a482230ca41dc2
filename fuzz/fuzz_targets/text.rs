//! Any text is refused, or else prints as a text that reads back the same, and goes through the passes.

#![no_main]

use irc::{Pass, Program};
use irc_fuzz::{accepted, compile, new_text};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = String::from_utf8_lossy(data);
    // A weight's path would send the reader to any file of the machine.
    if !text.contains("file")
        && let Some(program) = accepted(Program::parse(&text))
        && let Some(printed) = new_text(&program)
    {
        assert_eq!(Program::parse(&printed).unwrap_or_else(|error| panic!("{error}")).to_string(), printed);
        compile(&program, Pass::Fusion);
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    irc_fuzz::mutate_words(data, size, max_size, seed)
});
