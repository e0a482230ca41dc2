//! Compiled code: its results, its runtime, and its forms as text and as a file.
#![cfg(feature = "mlir")]

mod artefact;
mod attention;
mod attention_gradient;
mod concat;
mod convolution;
mod host;
mod matmul;
mod replay;
mod runtime;
mod sums;
mod tails;
mod text;

use irc::{Executable, Options, Program};

use crate::support::{assert_close, floats, inputs, parse};

/// The families of processors that this one can stand in for.
fn cpus() -> Vec<&'static str> {
    let program = parse("func f(%x: f32[1]) { return %x }");
    let runs = |cpu: &&str| program.compile(&on(cpu)).is_ok();
    ["portable", "avx2", "avx512", "avx512-bf16"].into_iter().filter(runs).collect()
}

fn on(cpu: &str) -> Options {
    let mut options = Options::default();
    (options.target_cpu, options.guard_pages, options.threads) = (Some(cpu.into()), true, Some(3));
    options
}

/// Turns the arguments whose names start with `w` into weights.
fn with_weights(text: &str) -> Program {
    let mut state = 1u32;
    let mut random = move || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        format!("{:?}", f64::from(state >> 24) / 256.0 - 0.5)
    };
    let mut text = text.to_owned();
    for (name, ty) in parse(&text).arguments().filter(|(name, _)| name.starts_with('w')) {
        let elements: Vec<String> = (0..ty.count().as_constant().unwrap()).map(|_| random()).collect();
        let declaration = format!("%{name}: {ty}");
        assert!(text.contains(&declaration), "{declaration} is written differently");
        text = text.replace(&declaration, &format!("{declaration} = [{}]", elements.join(", ")));
    }
    parse(&text)
}

/// Compiled once for each processor, with guard pages, the program gives the interpreter's results at all these sizes.
#[track_caller]
fn assert_kernels_agree(program: &Program, symbols: &[&str], sizes: &[&[usize]]) {
    let executables: Vec<(&str, Executable)> =
        cpus().into_iter().map(|cpu| (cpu, program.compile(&on(cpu)).unwrap())).collect();
    for sizes in sizes {
        let dims: Vec<(&str, usize)> = symbols.iter().copied().zip(sizes.iter().copied()).collect();
        let inputs = inputs(program, &dims);
        let expected = program.interpret(&inputs).unwrap();
        for (cpu, executable) in &executables {
            assert_close(&executable.run(&inputs).unwrap(), &expected, &format!("on {cpu} at {dims:?}"));
        }
    }
}
