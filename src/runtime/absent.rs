//! Stands in for the runtime where the crate is built without the `mlir` feature.

use std::path::Path;

use irc_dialects::ir::Function;
use irc_dialects::{Result, bail};

use crate::engine::Engine;
use crate::{Format, Options};

fn refuse<T>() -> Result<T> {
    bail!(Unsupported, "this irc was built without the `mlir` feature, so it has only the interpreter")
}

pub fn compile(_: &Function, _: &Options) -> Result<Box<dyn Engine>> {
    refuse()
}

pub fn text(_: &Function, _: Format, _: &Options) -> Result<String> {
    refuse()
}

pub mod artefact {
    use super::*;

    pub fn write(_: &Function, _: &Path, _: &Options) -> Result<()> {
        refuse()
    }

    pub fn read(_: &Path, _: &Options) -> Result<(Function, Box<dyn Engine>)> {
        refuse()
    }
}
