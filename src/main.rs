//! The `irc` command.

/// The passes make millions of small objects, on which the system allocator spends a fifth of their time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    irc::driver::main()
}
