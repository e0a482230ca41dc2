//! `irc FILE` and `irc explain`: the commands that write about a program without running it.

use std::io::Write;
use std::path::Path;

use irc_dialects::Result;

use super::arguments::{EmitArguments, ExplainArguments, Input, SnapshotFlags};
use super::console::Console;
use crate::files::write_whole;
use crate::{Arrays, Format, Program};

pub(super) fn command(arguments: &EmitArguments, console: &Console) -> Result<()> {
    let file = arguments.file.as_deref().expect("clap requires a file");
    let (program, format) = prepare(file, &arguments.input, arguments.emit, console)?;
    console.expect(1);
    let text = || console.step("writing", || program.emit(format, &arguments.input.options()));
    match arguments.output.as_deref().filter(|path| *path != Path::new("-")) {
        Some(path) if format == Format::Ir => program.save(path),
        Some(path) => text().and_then(|text| write_whole(path, |file| file.write_all(text.as_bytes()))),
        None => console.print(text()?),
    }
}

pub(super) fn explain(arguments: &ExplainArguments, console: &Console) -> Result<()> {
    let ExplainArguments { file, value, input } = arguments;
    let (program, options) = (input.differentiated(input.read(file, &Arrays::default(), console)?)?, input.options());
    console.expect(1);
    console.print(console.step("explaining", || match value {
        Some(name) => program.explain_value(name, &options),
        None => program.explain(&options),
    })?)
}

/// What the command prints, less anything that varies from run to run.
pub fn stable_output(file: &Path, flags: &SnapshotFlags) -> Result<String> {
    let (program, format) = prepare(file, &flags.input, flags.emit, &Console::silent())?;
    match format {
        Format::Stats => Ok(format!("{:#}\n", program.stats()?.to_json(false))),
        _ => program.emit(format, &flags.input.options()),
    }
}

fn prepare(file: &Path, input: &Input, asked: Option<Format>, console: &Console) -> Result<(Program, Format)> {
    let format = asked.unwrap_or(if input.lowers() { Format::Mlir } else { Format::Ir });
    let whole = input.steps.is_empty() && matches!(format, Format::Mlir | Format::Llvm);
    let program = input.read(file, &Arrays::default(), console)?;
    let program =
        if format == Format::Html { input.differentiated(program) } else { input.transform(program, whole, console) };
    Ok((program?, format))
}
