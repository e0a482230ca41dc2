//! `irc test`. A snapshot `NAME.snap` lies beside `NAME.ir`, in insta's format, so either tool can keep it.

use std::io::Write;
use std::path::Path;

use anstyle::AnsiColor;
use irc_dialects::{Result, ensure};
use similar::TextDiff;

use super::console::Console;
use super::snapshot;
use irc_formats::files::{read_text, write_whole};

const HEADER: &str = "---\nsource: irc test\n---\n";

enum Outcome {
    Same,
    Written,
    Missing,
    Changed(String),
}

pub fn command(folder: &Path, update: bool, console: &Console) -> Result<()> {
    let files = snapshot::programs(folder)?;
    ensure!(!files.is_empty(), Input, "there is no .ir file under {}", folder.display());
    console.expect(files.len());
    let (mut written, mut failed) = (0, 0);
    for file in &files {
        let name = file.to_string_lossy();
        let outcome = console.step(&name, || compare(file, update));
        match outcome {
            Ok(Outcome::Same) => {}
            Ok(Outcome::Written) => written += 1,
            _ => failed += 1,
        }
        let (label, colour, details) = match outcome {
            Ok(Outcome::Same) => continue,
            Ok(Outcome::Written) => ("written", AnsiColor::Green, String::new()),
            Ok(Outcome::Missing) => ("no snapshot", AnsiColor::Red, String::new()),
            Ok(Outcome::Changed(diff)) => ("changed", AnsiColor::Red, painted_diff(&diff, console)),
            Err(error) => ("failed", AnsiColor::Red, format!("{error}\n")),
        };
        console.print(format_args!("{}: {name}\n{details}", console.painted(colour, label)))?;
    }
    console
        .print(format_args!("{} unchanged, {written} written, {failed} failed\n", files.len() - written - failed))?;
    let advice = if update { "" } else { "; if the changes are right, accept them with --update" };
    ensure!(failed == 0, Run, "{failed} of {} snapshots failed{advice}", files.len());
    Ok(())
}

fn compare(file: &Path, update: bool) -> Result<Outcome> {
    let (output, path) = (snapshot::render(file)?, file.with_extension("snap"));
    let stored = path.exists().then(|| read_text(&path)).transpose()?.map(|text| body(&text));
    match stored {
        Some(stored) if stored.trim_end() == output.trim_end() => Ok(Outcome::Same),
        _ if update => write_whole(&path, |file| write!(file, "{HEADER}{output}")).map(|()| Outcome::Written),
        None => Ok(Outcome::Missing),
        Some(stored) => {
            let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_lines(&stored, &output);
            Ok(Outcome::Changed(diff.unified_diff().header(&path.to_string_lossy(), "now").to_string()))
        }
    }
}

/// What follows the header, with plain line ends.
fn body(snapshot: &str) -> String {
    let mut lines = snapshot.trim_start_matches('\u{feff}').lines().peekable();
    if lines.next_if_eq(&"---").is_some() {
        lines.find(|line| *line == "---");
    }
    lines.flat_map(|line| [line, "\n"]).collect()
}

fn painted_diff(diff: &str, console: &Console) -> String {
    let painted = diff.split_inclusive('\n').map(|line| match line.as_bytes()[0] {
        b'+' => console.painted(AnsiColor::Green, line),
        b'-' => console.painted(AnsiColor::Red, line),
        _ => line.to_owned(),
    });
    painted.collect()
}
