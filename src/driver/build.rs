//! `irc build`.

use irc_dialects::Result;
use irc_formats::kind::FileKind;

use super::arguments::BuildArguments;
use super::console::Console;
use super::output;
use crate::Arrays;

pub fn command(arguments: &BuildArguments, console: &Console) -> Result<()> {
    let BuildArguments { file, output, input } = arguments;
    output::check_spares(output, [file])?;
    output::check_ending(output, &[FileKind::Artefact])?;
    let program = input.read(file, &Arrays::default(), console)?;
    input.check_spared(output, file, &program)?;
    let options = input.options()?;
    let program = input.transform(program, true, &options, console)?;
    console.expect(1);
    console.step("compiling", || program.build(output, &options))
}
