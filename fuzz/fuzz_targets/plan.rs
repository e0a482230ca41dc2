//! Any plan is refused, or else annotates a program that can then be partitioned.

#![no_main]

use std::sync::LazyLock;

use irc::{Pass, Program};
use irc_fuzz::{accepted, compile};

const MLP: &str = "func mlp(%x: f32[B, S, 12], %w1: f32[12, 30], %w2: f32[30, 12]) {
  %h = matmul(%x, %w1)
  %a = softmax(%h, axis = -1)
  %y = matmul(%a, %w2)
  return %y
}";

static PROGRAM: LazyLock<Program> = LazyLock::new(|| Program::parse(MLP).unwrap());

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some(program) = accepted(PROGRAM.with_plan(&String::from_utf8_lossy(data))) {
        compile(&program, Pass::Partition);
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    irc_fuzz::mutate_words(data, size, max_size, seed)
});
