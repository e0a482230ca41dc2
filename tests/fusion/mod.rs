//! The fusion pass, and the loop kernels that its groups become.

mod groups;
mod kernels;
#[cfg(feature = "mlir")]
mod loops;

use irc::{Options, Pass, Program};

use crate::support::parse;

/// A function of these arguments. The body's lines may be separated by semicolons.
fn program(arguments: &str, body: &str) -> Program {
    parse(&format!("func f({arguments}) {{\n{}\n}}", body.replace(';', "\n")))
}

fn fused(program: &Program, disabled: &[&str]) -> Program {
    let mut options = Options::default();
    options.disabled_stages = disabled.iter().map(|&stage| stage.to_owned()).collect();
    program.run_passes(&[Pass::Fusion], &options).unwrap_or_else(|error| panic!("{error}"))
}

fn kernels(program: &Program) -> usize {
    fused(program, &[]).stats().unwrap().kernels
}
