//! Refuses an output that would destroy an input, or pass for a file of another format.

use std::path::Path;

use irc_dialects::{Result, bail, ensure};
use irc_formats::files::{is_same_file, is_stream};
use irc_formats::kind::FileKind;

use crate::Format;

/// The file that `-o` names; None for standard output.
pub fn file(output: Option<&Path>) -> Option<&Path> {
    output.filter(|path| *path != Path::new("-"))
}

pub fn kind_of(format: Format) -> FileKind {
    match format {
        Format::Ir => FileKind::Text,
        Format::Mlir | Format::StableHlo | Format::Linalg => FileKind::Mlir,
        Format::Ptx => FileKind::Ptx,
        Format::Llvm => FileKind::Llvm,
        Format::Dot => FileKind::Dot,
        Format::Html => FileKind::Html,
        Format::Plan => FileKind::Toml,
        Format::Stats => FileKind::Json,
    }
}

/// An error if the ending of `output` names a format other than those that can be `written`.
pub fn check_ending(output: &Path, written: &[FileKind]) -> Result<()> {
    match FileKind::named_by(output).filter(|named| !written.contains(named)) {
        Some(named) => {
            let (output, named, written) = (output.display(), named.description(), written[0].description());
            bail!(Input, "the name {output} is that of {named}, but this writes {written}; choose another ending")
        }
        None => Ok(()),
    }
}

/// An error if `output` is one of the `inputs`, under any name.
pub fn check_spares(output: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
    for input in inputs.into_iter().filter(|_| !is_stream(output)) {
        let (input, is_input) = (input.as_ref().display(), is_same_file(output, input.as_ref()));
        ensure!(
            !is_input,
            Input,
            "the output {} would replace the input {input}; choose another name",
            output.display()
        );
    }
    Ok(())
}
