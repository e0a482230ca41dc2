//! Snapshots of what irc makes of a program, as `irc test` keeps them.
//!
//! With insta, a test of every program in a folder is:
//!
//! ```no_run
//! # mod insta { pub use std::println as assert_snapshot; }
//! for file in irc::snapshot::programs("tests/programs")? {
//!     let output = irc::snapshot::render(&file)?;
//!     insta::assert_snapshot!("{output}");
//! }
//! # Ok::<(), irc::Error>(())
//! ```

pub use crate::driver::snapshot::{programs, render};
