//! `irc build`, and how the commands that run a program come by an executable.

use irc_dialects::{Result, ensure};

use super::arguments::{BuildArguments, Execution};
use super::console::Console;
use crate::executable::is_artefact;
use crate::{Arrays, Executable, Program};

pub fn command(arguments: &BuildArguments, console: &Console) -> Result<()> {
    let BuildArguments { file, output, input } = arguments;
    let program = input.transform(input.read(file, &Arrays::default(), console)?, true, console)?;
    console.expect(1);
    console.step("compiling", || program.build(output, &input.options()))
}

impl Execution {
    /// Opens an artefact, or reads and compiles a program; with `whole`, after all passes. Also gives the program as it
    /// was read, to make inputs for.
    pub fn executable(&self, given: &Arrays, whole: bool, console: &Console) -> Result<(Executable, Program)> {
        let (input, options) = (&self.input, self.options());
        if !is_artefact(&self.file) {
            let program = input.read(&self.file, given, console)?;
            let transformed = input.transform(program.clone(), whole, console)?;
            console.expect(1);
            return Ok((console.step("compiling", || transformed.load(&options))?, program));
        }
        let is_unchanged = input.passes(false).is_empty() && input.plan.is_none() && input.disabled_stages.is_empty();
        ensure!(is_unchanged, Input, "an artefact is compiled already; give plans and passes to `irc build`");
        console.expect(1);
        let executable = console.step("loading", || Executable::open(&self.file, &options))?;
        let program = input.bound(&executable.program())?;
        Ok((executable, program))
    }
}
