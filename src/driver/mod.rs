//! The `irc` command.

mod arguments;
mod arrays;
mod bench;
mod build;
mod calibrate;
mod console;
mod emit;
mod input;
mod output;
mod pages;
mod plan;
mod run;
pub(crate) mod snapshot;
mod test;
mod train;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use irc_dialects::{Result, error};
use irc_runtime::ranks::{self, RankMode};

use self::arguments::{Cli, Command, list_of_passes};
use self::console::Console;

/// Runs the command with this process's arguments, and gives its exit status.
pub fn main() -> ExitCode {
    run_with(std::env::args_os()).into()
}

/// As [`main`], with other arguments, of which the first names the command. Like it, this may end the process.
pub fn run_with(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = Cli::parse_from(arguments);
    let console = Console::new();
    match dispatch(cli, &console) {
        Ok(()) => 0,
        Err(error) => {
            console.error(&error);
            1
        }
    }
}

fn dispatch(cli: Cli, console: &Console) -> Result<()> {
    let runs = matches!(cli.command, Some(Command::Run(_) | Command::Check(_) | Command::Bench(_) | Command::Train(_)));
    if runs && ranks::is_launched() {
        compile_on_own_cores()?;
    }
    match cli.command {
        None => emit::command(&cli.emit, console),
        Some(Command::Run(arguments)) => run::run(&arguments, console),
        Some(Command::Check(arguments)) => run::check(&arguments, console),
        Some(Command::Bench(arguments)) => bench::command(&arguments, console),
        Some(Command::Build(arguments)) => build::command(&arguments, console),
        Some(Command::Train(arguments)) => train::command(arguments, console),
        Some(Command::Explain(arguments)) => emit::explain(&arguments, console),
        Some(Command::Plan(arguments)) => plan::command(&arguments, console),
        Some(Command::Calibrate(arguments)) => calibrate::command(&arguments, console),
        Some(Command::Test { folder, update }) => test::command(&folder, update, console),
        Some(Command::Passes) => console.print(list_of_passes()),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "irc", &mut script);
            console.print(String::from_utf8_lossy(&script))
        }
    }
}

/// The processes of a node share its cores while they compile, as they do while they run.
fn compile_on_own_cores() -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(ranks::cores(RankMode::Processes)?);
    pool.build_global().map_err(|cause| error!(Run, "cannot start threads: {cause}"))
}
