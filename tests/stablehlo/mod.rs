//! Reading StableHLO: what JAX writes, operations that it does not, and bad input.

mod jax;
mod operations;
mod refusals;

use irc::Program;

#[track_caller]
fn parse(text: &str) -> Program {
    Program::parse_stablehlo(text).unwrap_or_else(|error| panic!("{error}"))
}
