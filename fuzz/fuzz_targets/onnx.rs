//! Any ONNX file is refused, or else gives a program whose shapes can be worked out.

#![no_main]

use irc::{Pass, Program};
use irc_fuzz::{accepted, compile, saved};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some(program) = accepted(Program::open(saved("model.onnx", data))) {
        compile(&program, Pass::Canonicalize);
    }
});
