//! Programs as MLIR that other compilers take in. Both writers derive each primitive from its description, and write
//! plain text, so they need no MLIR library.

pub mod linalg;
mod lines;
pub mod stablehlo;
mod syntax;

use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Param};

/// The parameters of a written function: the arguments, and then the weights.
fn parameters(function: &Function) -> impl Iterator<Item = &Param> {
    function.arguments().chain(function.params().iter().filter(|param| param.weight.is_some()))
}

/// The error for a part of a description that is newer than the writer.
fn unknown(variant: impl std::fmt::Debug) -> irc_dialects::Error {
    irc_dialects::error!(Internal, "this writer has not been taught {variant:?}")
}
