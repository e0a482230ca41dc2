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

use super::emitter::Emitter;
use crate::mapped::MappedFile;

pub fn read(path: &Path) -> Result<Function> {
    let file = MappedFile::open(path)?;
    translate(file.bytes(), path).map_err(|error| error.context(path.display()))
}

fn translate(text: &[u8], path: &Path) -> Result<Function> {
    let program = json::decode(text)?;
    support::check_support(&program)?;
    let weights = weights::read(&path.with_extension("pdiparams"), &program)?;
    let mut emitter = Emitter::new(&super::identifier(&path.file_stem().unwrap_or_default().to_string_lossy()));
    block::Reader::new(weights).main(&mut emitter, &program)?;
    emitter.finish()
}
