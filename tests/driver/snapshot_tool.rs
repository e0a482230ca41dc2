//! `irc test`.

use crate::support::{Scratch, irc};

const PROGRAM: &str =
    "# irc: --plan 'my plan.toml' --pass=completion\nfunc f(%x: f32[4, 4]) {\n  %y = neg(%x)\n  return %y\n}\n";

#[test]
fn a_snapshot_guards_a_program_and_its_plan() {
    let scratch = Scratch::new();
    let folder = scratch.path("");
    scratch.write("deep/f.ir", PROGRAM);
    scratch.write("deep/my plan.toml", "[mesh]\ndp = 2\n[shard]\nx = [\"dp\", \"_\"]");
    let missing = irc(&["test", &folder]);
    missing.assert_failed(1, &["--update"]);
    assert!(missing.stdout.contains("no snapshot"));

    irc(&["test", &folder, "--update"]).output();
    let stored = std::fs::read_to_string(scratch.path("deep/f.snap")).unwrap();
    scratch.write("deep/f.snap", stored.replace('\n', "\r\n"));
    assert_eq!(irc(&["test", &folder]).output(), "1 unchanged, 0 written, 0 failed\n");

    scratch.write("deep/my plan.toml", "[mesh]\ndp = 2\n[shard]\nx = [\"_\", \"dp\"]");
    let changed = irc(&["test", &folder]);
    changed.assert_failed(1, &["1 of 1"]);
    assert!(changed.stdout.contains("\n-  %y = neg(%x) : f32[4@dp, 4]"), "{}", changed.stdout);
    assert!(changed.stdout.contains("\n+  %y = neg(%x) : f32[4, 4@dp]"), "{}", changed.stdout);
}

#[test]
fn a_broken_program_or_an_empty_folder_never_passes() {
    let scratch = Scratch::new();
    irc(&["test", &scratch.path("")]).assert_failed(1, &["no .ir file"]);
    scratch.write("f.ir", "# irc: --pass=nothing\n");
    let exit = irc(&["test", &scratch.path(""), "--update"]);
    assert!(exit.status == 1 && exit.stdout.contains("`# irc:` line"), "{exit:?}");
}

#[test]
fn the_tool_reads_the_snapshots_that_insta_checks() {
    irc(&["test", "snapshots/text"]).output();
}
