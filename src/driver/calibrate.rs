//! `irc calibrate`.

use std::io::Write;

use irc_dialects::Result;
use irc_formats::files::write_whole;
use irc_formats::kind::FileKind;

use super::arguments::CalibrateArguments;
use super::console::Console;
use super::output;
use crate::{Cluster, Options};

pub fn command(arguments: &CalibrateArguments, console: &Console) -> Result<()> {
    let output = output::file(arguments.output.as_deref());
    output.map_or(Ok(()), |output| output::check_ending(output, &[FileKind::Toml]))?;
    let options = Options { threads: arguments.threads.map(Into::into), ..Options::default() };
    let text = Cluster::calibrate(&options, |stage| console.go_on(stage))?.to_string();
    match output {
        Some(output) => write_whole(output, |file| file.write_all(text.as_bytes())),
        None => console.print(text),
    }
}
