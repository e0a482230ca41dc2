//! Files that a release wrote, in a folder for each format version. They are never written anew.
//!
//! `fused.ir` and `built.irc` were made from `source.ir` and `plan.toml`, and `frozen.toml` is the completed plan.
//! A later folder holds only the files whose format has changed, made from the same source.

use std::path::Path;

use irc::{Arrays, Options, Program};

use crate::support::assert_close;

const FIRST: &str = "tests/stored/1";

#[track_caller]
fn assert_gives_stored_results(executable: &irc::Executable, context: &str) {
    let [inputs, expected] = ["in.npz", "out.npz"].map(|name| Arrays::read_npz(Path::new(FIRST).join(name)).unwrap());
    assert_close(&executable.run(&inputs).unwrap(), &expected, context);
}

#[test]
fn stored_programs_and_plans_give_their_stored_results() {
    let folder = Path::new(FIRST);
    let open = |name| Program::open(folder.join(name)).unwrap();
    let planned = |name| open("source.ir").with_plan_file(folder.join(name)).unwrap();
    for program in [open("source.ir"), open("fused.ir"), planned("plan.toml"), planned("frozen.toml")] {
        assert_gives_stored_results(&program.compile(&Options::default()).unwrap(), "from stored text");
    }
}

#[test]
#[cfg(feature = "mlir")]
fn stored_artefacts_give_their_stored_results() {
    for path in ["tests/stored/1/built.irc", "tests/stored/2/built.irc"] {
        assert_gives_stored_results(&irc::Executable::open(path, &Options::default()).unwrap(), path);
    }
}
