//! Gradients, dropout and the optimiser.

mod differences;
mod loops;
mod pass;
mod trainer;

use irc::{Options, Pass, Program, Result};

fn differentiated(program: &Program, patterns: &[&str]) -> Result<Program> {
    let mut options = Options::default();
    options.wrt = patterns.iter().map(ToString::to_string).collect();
    program.run_passes(&[Pass::Grad], &options)
}
