//! `irc build`.

use irc_dialects::Result;

use super::arguments::BuildArguments;
use super::console::Console;
use crate::Arrays;

pub fn command(arguments: &BuildArguments, console: &Console) -> Result<()> {
    let BuildArguments { file, output, input } = arguments;
    let program = input.transform(input.read(file, &Arrays::default(), console)?, true, console)?;
    console.expect(1);
    console.step("compiling", || program.build(output, &input.options()))
}
