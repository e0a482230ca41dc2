//! The `irc` command. This module is no part of the library's interface.

mod arguments;
mod bench;
mod build;
mod console;
pub(crate) mod emit;
mod input;
mod run;
mod test;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use irc_dialects::Result;

pub(crate) use self::arguments::SnapshotFlags;
use self::arguments::{Cli, Command, PASSES};
use self::console::Console;

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let console = Console::new();
    match dispatch(cli, &console) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            console.error(&error);
            ExitCode::FAILURE
        }
    }
}

fn dispatch(cli: Cli, console: &Console) -> Result<()> {
    match cli.command {
        None => emit::command(&cli.emit, console),
        Some(Command::Run(arguments)) => run::run(&arguments, console),
        Some(Command::Check(arguments)) => run::check(&arguments, console),
        Some(Command::Bench(arguments)) => bench::command(&arguments, console),
        Some(Command::Build(arguments)) => build::command(&arguments, console),
        Some(Command::Explain(arguments)) => emit::explain(&arguments, console),
        Some(Command::Test { folder, update }) => test::command(&folder, update, console),
        Some(Command::Passes) => console.print(format_args!("{PASSES}\n")),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "irc", &mut script);
            console.print(String::from_utf8_lossy(&script))
        }
    }
}
