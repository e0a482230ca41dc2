//! The `completion` pass.

use irc_dialects::Result;
use irc_dialects::ir::Function;

use crate::Context;

pub fn run(function: &Function, _context: &mut Context) -> Result<Function> {
    Ok(function.clone())
}
