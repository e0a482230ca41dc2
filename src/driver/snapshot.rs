//! What a snapshot holds: the output for a file under the flags of its `# irc:` line.

use std::path::{Path, PathBuf};

use clap::Parser;
use irc_dialects::{Result, error};

use irc_formats::files::{folder_of, read_text};

use super::arguments::SnapshotFlags;
use super::emit;

/// The `.ir` files in a folder and those below it, sorted.
pub fn programs(folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let path = entry.map_err(|cause| error!(Io, "cannot list the programs: {cause}"))?.into_path();
        if path.is_file() && path.extension().is_some_and(|extension| extension == "ir") {
            files.push(path);
        }
    }
    Ok(files)
}

/// What `irc` prints for a file with the flags of its `# irc: --pass=...` line. The paths of a plan and a cluster start from the file's
/// folder. Timings are left out, so the result is the same every time.
pub fn render(file: impl AsRef<Path>) -> Result<String> {
    let (file, text) = (file.as_ref(), read_text(file.as_ref())?);
    let comments = text.trim_start_matches('\u{feff}').lines().filter_map(|line| line.trim_start().strip_prefix('#'));
    let line = comments.filter_map(|comment| comment.trim_start().strip_prefix("irc:")).collect::<Vec<_>>().join(" ");
    let bad_line = |cause: &str| error!(Syntax, "{}: the `# irc:` line: {cause}", file.display());
    let words = shlex::split(&line).ok_or_else(|| bad_line("a quote is not closed"))?;
    let mut flags = SnapshotFlags::try_parse_from(words).map_err(|cause| {
        bad_line(cause.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "))
    })?;
    flags.input.plan = flags.input.plan.map(|plan| folder_of(file).join(plan));
    flags.input.cluster = flags.input.cluster.map(|cluster| folder_of(file).join(cluster));
    emit::stable_output(file, &flags)
}
