//! As for ONNX. The input is the program, and then, after a 0 byte that they start with, the weights.

#![no_main]

use irc::{Pass, Program};
use irc_fuzz::{accepted, compile, saved};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (program, weights) = data.split_at(data.iter().position(|&byte| byte == 0).unwrap_or(data.len()));
    saved("model.pdiparams", weights);
    if let Some(program) = accepted(Program::open(saved("model.json", program))) {
        compile(&program, Pass::Canonicalize);
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    irc_fuzz::mutate_words(data, size, max_size, seed)
});
