//! Files that a release wrote, in a folder for each format version. They are never written anew.
//!
//! `fused.ir` and `built.irc` were made from `source.ir` and `plan.toml`, and `frozen.toml` is the completed plan.

use std::path::PathBuf;

use irc::{Arrays, Options, Program};

use crate::support::assert_close;

fn formats() -> Vec<PathBuf> {
    let entries = std::fs::read_dir("tests/stored").unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<PathBuf> = entries.filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty());
    folders
}

#[test]
fn stored_programs_and_plans_give_their_stored_results() {
    for folder in formats() {
        let [inputs, expected] = ["in.npz", "out.npz"].map(|name| Arrays::read_npz(folder.join(name)).unwrap());
        let open = |name| Program::open(folder.join(name)).unwrap();
        let planned = |name| open("source.ir").with_plan_file(folder.join(name)).unwrap();
        for program in [open("source.ir"), open("fused.ir"), planned("plan.toml"), planned("frozen.toml")] {
            let outputs = program.compile(&Options::default()).unwrap().run(&inputs).unwrap();
            assert_close(&outputs, &expected, &format!("from {}", folder.display()));
        }
    }
}

#[test]
#[cfg(all(feature = "mlir", target_arch = "x86_64"))]
fn stored_artefacts_give_their_stored_results() {
    for folder in formats() {
        let [inputs, expected] = ["in.npz", "out.npz"].map(|name| Arrays::read_npz(folder.join(name)).unwrap());
        let executable = irc::Executable::open(folder.join("built.irc"), &Options::default()).unwrap();
        assert_close(&executable.run(&inputs).unwrap(), &expected, &format!("from {}", folder.display()));
    }
}
