//! Programs as MLIR that other compilers take in. Both writers derive each primitive from its description, and write
//! plain text, so they need no MLIR library.

pub mod linalg;
mod lines;
pub mod stablehlo;
mod syntax;

use indexmap::IndexSet;
use irc_dialects::internal::*;
use irc_dialects::ir::{Function, Op, Param, Reducer};
use irc_dialects::{Error, Name, error};

/// The parameters of a written function: the arguments, and then the weights.
fn parameters(function: &Function) -> impl Iterator<Item = &Param> {
    function.arguments().chain(function.params().iter().filter(|param| param.weight.is_some()))
}

/// The symbols in a function's types, numbers and attributes.
fn symbols(function: &Function) -> IndexSet<Name> {
    let mut symbols = IndexSet::new();
    for value in function.defined_values() {
        symbols.extend(function.value(value).dims().flat_map(|dim| dim.symbols()));
    }
    function.walk(|op| symbols.extend(function.symbols_used_by(op)));
    symbols
}

/// Whether 16-bit floats are combined in `f32`.
fn is_rounded(reducer: Reducer) -> bool {
    matches!(reducer, Reducer::Sum | Reducer::Prod)
}

/// Names an operation in its error. One that comes out of a region already names the operation there.
fn blame(op: &Op, error: Error) -> Error {
    if op.regions().is_empty() { op.origin().blame(error) } else { error }
}

/// The error for a part of a description that is newer than the writer.
fn unknown(variant: impl std::fmt::Debug) -> Error {
    error!(Internal, "this writer has not been taught {variant:?}")
}
