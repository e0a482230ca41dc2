//! The `irc` command.

fn main() -> std::process::ExitCode {
    irc::driver::main()
}
