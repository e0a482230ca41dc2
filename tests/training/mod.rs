//! Gradients, dropout, the optimiser, and training runs with their checkpoints.

mod checkpoints;
mod command;
mod differences;
mod job;
mod kills;
mod loops;
mod pass;
mod trainer;

use irc::{Options, Pass, Program, Result};

fn differentiated(program: &Program, patterns: &[&str]) -> Result<Program> {
    let mut options = Options::default();
    options.wrt = patterns.iter().map(ToString::to_string).collect();
    program.run_passes(&[Pass::Grad], &options)
}
