//! `irc plan`.

use std::io::Write;

use irc_dialects::{Result, ensure};
use irc_formats::files::write_whole;
use irc_formats::kind::FileKind;

use super::arguments::PlanArguments;
use super::console::Console;
use super::output;
use crate::{Arrays, Pass};

pub fn command(arguments: &PlanArguments, console: &Console) -> Result<()> {
    let (PlanArguments { file, input, .. }, output) = (arguments, output::file(arguments.output.as_deref()));
    ensure!(
        input.cluster.is_some(),
        Input,
        "a search needs a cluster; give one with --cluster, or make one with `irc calibrate`"
    );
    ensure!(
        input.passes(false).iter().all(|&pass| pass == Pass::Grad),
        Input,
        "a search runs its own passes; leave out --pass"
    );
    if let Some(output) = output {
        output::check_spares(output, [file])?;
        output::check_ending(output, &[FileKind::Toml])?;
    }
    let (program, options) = (input.read_unbound(file, &Arrays::default(), console)?, input.options()?);
    output.map_or(Ok(()), |output| input.check_spared(output, file, &program))?;
    let search = program.search_plan(&options, |stage| console.go_on(stage))?;
    let Some(output) = output else {
        console.note(search.to_string().trim_end());
        return console.print(&search.plan);
    };
    write_whole(output, |file| file.write_all(search.plan.as_bytes()))?;
    console.print(&search)
}
