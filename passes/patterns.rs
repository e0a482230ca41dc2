//! Patterns for the names of values, as plans and `--wrt` take them.

use globset::{GlobBuilder, GlobMatcher};
use irc_dialects::{Result, ensure, error};

/// A much longer pattern is beyond what its matcher can compile.
const LONGEST: usize = 4096;

pub fn matcher(pattern: &str) -> Result<GlobMatcher> {
    ensure!(pattern.len() <= LONGEST, Unsupported, "a pattern has at most {LONGEST} bytes");
    let glob = GlobBuilder::new(pattern).backslash_escape(true).build();
    Ok(glob.map_err(|cause| error!(Syntax, "{cause}"))?.compile_matcher())
}
