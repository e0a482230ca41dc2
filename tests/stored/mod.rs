//! Files that a release wrote, in a folder for each format version. They are never written anew.
//!
//! `fused.ir` and `built.irc` were made from `source.ir` and `plan.toml`, and `frozen.toml` is the completed plan.
//! A later folder holds only the files whose format has changed, made from the same source.
//!
//! `checkpoints` has format 1 of a checkpoint: two steps of Adam under `plan.toml`, with `--loss mse --batch 2` on
//! `examples.npz`. `trained.npz` has PyTorch's weights after a third.

use std::path::Path;

use irc::{Arrays, Checkpoints, Examples, Loss, LossKind, Options, Program, Recipe, Training};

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

#[test]
fn a_stored_checkpoint_resumes() {
    let model = Program::open("tests/stored/1/source.ir").unwrap();
    let model = model.with_loss(&Loss::new(LossKind::MeanSquaredError)).unwrap();
    let (mut checkpoints, mut recipe, mut options) =
        (Checkpoints::new("tests/stored/2/checkpoints"), Recipe::default(), Options::default());
    checkpoints.resume = true;
    (recipe.checkpoints, options.wrt) = (Some(checkpoints), vec!["*".into()]);
    let mut training = Training::new(&model, &recipe, &Arrays::default(), &options).unwrap();
    let [examples, expected] =
        ["examples", "trained"].map(|name| Arrays::read_npz(format!("tests/stored/2/{name}.npz")).unwrap());
    assert_eq!(training.step_through(&mut Examples::new(examples, 2).unwrap()).unwrap().number, 3);
    assert_close(&training.weights().unwrap(), &expected, "after a stored checkpoint");
}
