//! Reads StableHLO from its text, with the `chlo` and `sdy` operations that JAX writes beside it.

mod body;
mod broadcasts;
mod manual;
mod node;
mod operators;
mod pins;
mod reader;
mod recognise;
mod signature;
mod support;
mod symbols;
mod syntax;

use std::path::Path;

use irc_dialects::internal::*;
use irc_dialects::ir::Function;
use irc_dialects::{Result, ensure, error};

use self::reader::Reader;
use self::signature::Entry;
use crate::import::emitter::Emitter;
use crate::import::identifier;

const BYTECODE_MAGIC: &[u8] = b"ML\xefR";

/// The text of a file, which must not be MLIR's bytecode.
pub fn read_text(path: &Path) -> Result<String> {
    let name = path.display();
    let bytes = std::fs::read(path).map_err(|cause| error!(Io, "cannot read {name}: {cause}"))?;
    ensure!(
        !bytes.starts_with(BYTECODE_MAGIC),
        Unsupported,
        "{name} is MLIR's bytecode, and irc reads text. Print it with `stablehlo-translate --deserialize`, or in \
         Python with `jax.extend.mlir.deserialize_portable_artifact(data)`. JAX itself gives text as \
         `lowered.as_text()` and `exported.mlir_module()`"
    );
    String::from_utf8(bytes).map_err(|cause| error!(Io, "cannot read {name}: {cause}"))
}

/// The module's `main`, with its calls inlined. Its symbols that are among `sizes` are fixed. `file` is for messages.
pub fn parse(text: &str, file: &str, sizes: &[(&str, usize)]) -> Result<Function> {
    import(text, file, sizes).map_err(|error| {
        let error = error.locate(file, text);
        if error.place().is_some() { error } else { error.context(file) }
    })
}

fn import(text: &str, file: &str, sizes: &[(&str, usize)]) -> Result<Function> {
    let module = syntax::parse(text, |name| operators::find(name).is_some())?;
    let entry = Entry::of(&module)?;
    support::check(&module, &entry)?;
    let mut emitter = Emitter::with_sizes(&identifier(module.name.as_deref().unwrap_or("main")), sizes);
    let mut reader = Reader::new(&module, file);
    let arguments = entry.arguments(&mut emitter, &mut reader)?;
    let results = reader.region(&mut emitter, entry.body, &arguments)?;
    entry.outputs(&mut emitter, &mut reader, &results)?;
    recognise::run(emitter.finish()?)
}
