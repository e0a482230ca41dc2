//! `irc FILE` and `irc explain`: the commands that write about a program without running it.

use std::io::Write;
use std::path::Path;

use irc_dialects::Result;

use super::arguments::{EmitArguments, ExplainArguments, Input, SnapshotFlags};
use super::console::Console;
use super::output;
use crate::{Arrays, Format, Options, Program};
use irc_formats::files::write_whole;

pub(super) fn command(arguments: &EmitArguments, console: &Console) -> Result<()> {
    let file = arguments.file.as_deref().expect("clap requires a file");
    let (input, output) = (&arguments.input, output::file(arguments.output.as_deref()));
    let format = format(input, arguments.emit);
    if let Some(output) = output {
        output::check_spares(output, [file])?;
        output::check_ending(output, &[output::kind_of(format)])?;
    }
    let program = input.read(file, &Arrays::default(), console)?;
    output.map_or(Ok(()), |output| input.check_spared(output, file, &program))?;
    let options = input.options()?;
    let program = prepare(program, input, format, &options, console)?;
    console.expect(1);
    let text = || console.step("writing", || written(&program, format, &options, console));
    match output {
        Some(path) if format == Format::Ir => program.save(path),
        Some(path) => text().and_then(|text| write_whole(path, |file| file.write_all(text.as_bytes()))),
        None => console.print(text()?),
    }
}

fn written(program: &Program, format: Format, options: &Options, console: &Console) -> Result<String> {
    if format != Format::StableHlo {
        return program.emit(format, options);
    }
    let module = program.stablehlo(options)?;
    module.warnings.iter().for_each(|warning| console.warning(warning));
    Ok(module.text)
}

pub(super) fn explain(arguments: &ExplainArguments, console: &Console) -> Result<()> {
    let ExplainArguments { file, value, input } = arguments;
    let options = input.options()?;
    let program = input.differentiated(input.read(file, &Arrays::default(), console)?, &options)?;
    console.expect(1);
    console.print(console.step("explaining", || match value {
        Some(name) => program.explain_value(name, &options),
        None => program.explain(&options),
    })?)
}

/// What the command prints, less anything that varies from run to run.
pub fn stable_output(file: &Path, flags: &SnapshotFlags) -> Result<String> {
    let (format, console) = (format(&flags.input, flags.emit), Console::silent());
    let (program, options) = (flags.input.read(file, &Arrays::default(), &console)?, flags.input.options()?);
    let program = prepare(program, &flags.input, format, &options, &console)?;
    match format {
        Format::Stats => Ok(format!("{:#}\n", program.stats_with(&options)?.to_json(false))),
        _ => program.emit(format, &options),
    }
}

fn format(input: &Input, asked: Option<Format>) -> Format {
    asked.unwrap_or(if input.lowers() { Format::Mlir } else { Format::Ir })
}

/// The program after the passes that the flags or the format ask for.
fn prepare(program: Program, input: &Input, format: Format, options: &Options, console: &Console) -> Result<Program> {
    let fuses = input.pass_names.is_empty() && matches!(format, Format::Mlir | Format::Llvm | Format::Ptx);
    if format == Format::Html {
        input.differentiated(program, options)
    } else {
        input.transform(program, fuses, options, console)
    }
}
