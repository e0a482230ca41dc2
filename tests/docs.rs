//! The manual's examples run.
//!
//! A block fenced as `ir` must parse. One fenced as `ir NAME`, `mlir NAME` or `toml NAME` is saved under that name.
//! In a `console` block each `$` line runs, and must print the lines under it, where `...` stands for any text.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::Scratch;

fn pages() -> Vec<(PathBuf, String)> {
    let manual = std::fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path());
    let pages = manual.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.chain(["README.md".into()]).map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// Whether `text` is `pattern` with each `...` filled in.
fn matches(pattern: &str, text: &str) -> bool {
    let mut pieces: Vec<&str> = pattern.split("...").map(str::trim).collect();
    let Some(mut rest) = text.trim().strip_prefix(pieces.remove(0)) else { return false };
    let Some(last) = pieces.pop() else { return rest.is_empty() };
    for piece in pieces {
        let Some((_, after)) = rest.split_once(piece) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}

fn run_session(page: &Path, session: &str, scratch: &Scratch) {
    let binaries = Path::new(env!("CARGO_BIN_EXE_irc")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    for exchange in format!("\n{session}").split("\n$ ").skip(1) {
        let (command, expected) = exchange.split_once('\n').unwrap_or((exchange, ""));
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec 2>&1; {command}")]).current_dir(scratch.path("")).env("PATH", &path);
        let done = shell.output().unwrap();
        let output = String::from_utf8(done.stdout).unwrap();
        let ends_as_shown = done.status.success() != expected.contains("error:");
        assert!(ends_as_shown && matches(expected, &output), "{}: `{command}` printed:\n{output}", page.display());
    }
}

#[test]
fn examples_run_as_shown() {
    for (page, text) in pages() {
        let scratch = Scratch::new();
        std::os::unix::fs::symlink(Path::new("examples").canonicalize().unwrap(), scratch.path("examples")).unwrap();
        for block in text.split("\n```").skip(1).step_by(2) {
            let (fence, body) = block.split_once('\n').unwrap();
            match fence.split_whitespace().collect::<Vec<_>>()[..] {
                ["console"] => run_session(&page, body, &scratch),
                ["ir"] => drop(irc::Program::parse(body).unwrap_or_else(|error| panic!("{}: {error}", page.display()))),
                ["ir" | "mlir" | "toml", name] => drop(scratch.write(name, body)),
                _ => {}
            }
        }
    }
}

#[test]
fn links_lead_somewhere() {
    for (page, text) in pages() {
        let prose: String = text.split('`').step_by(2).collect();
        for link in prose.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            let exists = link.contains("://") || page.parent().unwrap().join(link).exists();
            assert!(exists, "{} links to {link}", page.display());
        }
    }
}

#[test]
fn a_pattern_can_fail() {
    assert!(matches("a\n...\nc ... e", "a\nb\nc d e\n"));
    for (pattern, text) in [("a", "a b"), ("a ... c", "a b"), ("b ...", "a b"), ("a ... x ... c", "a c")] {
        assert!(!matches(pattern, text), "`{pattern}` matches `{text}`");
    }
}
