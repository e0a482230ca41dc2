//! Reads Paddle's PIR programs: a `.json` file, with the weights in a `.pdiparams` file beside it.

mod block;
mod json;
mod layout;
mod node;
mod operators;
mod support;
mod weights;

use std::path::Path;

use irc_dialects::Result;
use irc_dialects::interp::Storage;
use irc_dialects::ir::Function;

use crate::import::emitter::Emitter;
use crate::mapped::MappedFile;

/// Reads a program with some symbols fixed to `sizes`. Names that it lacks are ignored.
pub fn read(path: &Path, sizes: &[(&str, usize)]) -> Result<Function> {
    let file = MappedFile::open(path)?;
    translate(file.bytes(), path, sizes).map_err(|error| error.context(path.display()))
}

fn translate(text: &[u8], path: &Path, sizes: &[(&str, usize)]) -> Result<Function> {
    let program = json::decode(text)?;
    support::check(&program)?;
    let weights = weights::read(&path.with_extension("pdiparams"), &program)?;
    let name = crate::import::identifier(&path.file_stem().unwrap_or_default().to_string_lossy());
    let mut emitter = Emitter::with_sizes(&name, sizes);
    layout::declare_meshes_on_ranks(&mut emitter, &program)?;
    block::Reader::new(weights).main(&mut emitter, &program)?;
    emitter.finish()
}
