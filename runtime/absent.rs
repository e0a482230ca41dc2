//! Stands in for the runtime where the crate is built without the `mlir` feature.

use std::path::Path;

use irc_dialects::ir::Function;
use irc_dialects::{Result, bail};

use crate::engine::Engine;
use crate::{CodeFormat, CodeOptions};

fn refuse<T>() -> Result<T> {
    bail!(Unsupported, "this irc was built without the `mlir` feature, so it has only the interpreter")
}

pub fn compile(_: &Function, _: &CodeOptions) -> Result<Box<dyn Engine>> {
    refuse()
}

pub fn text(_: &Function, _: CodeFormat, _: &CodeOptions) -> Result<String> {
    refuse()
}

pub mod artefact {
    use super::*;

    pub fn write(_: &Function, _: &Path, _: &CodeOptions) -> Result<()> {
        refuse()
    }

    pub fn read(_: &Path, _: &CodeOptions) -> Result<(Function, Box<dyn Engine>)> {
        refuse()
    }
}

pub mod cuda {
    use irc_dialects::interp::Tensor;

    use super::*;
    use crate::Processor;

    pub fn placed(tensor: &Tensor, device: Processor) -> Result<Tensor> {
        if device == Processor::Cpu { Ok(tensor.clone()) } else { refuse() }
    }
}
