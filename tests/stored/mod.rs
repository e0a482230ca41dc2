//! Files that a release wrote, in a folder for each format version. They are never written anew.
//!
//! `fused.ir` and `built.irc` were made from `source.ir` and `plan.toml`, and `frozen.toml` is the completed plan.
//! A later folder holds only the files whose format has changed, made from the same source.
//!
//! `checkpoints` has format 1 of a checkpoint: two steps of Adam under `plan.toml`, with `--loss mse --batch 2` on
//! `examples.npz`. `trained.npz` has PyTorch's weights after a third.
//!
//! The rest of folder 2 has the text and the keys that came with its release. NumPy worked out each `NAME.out.npz` from
//! `NAME.in.npz`. irc wrote `layers.ir`, `types.ir` and `sizes.ir`, the plans for the first, and its gradient by `w*`
//! under such plans after `completion`, `partition` or `fusion`. `irc calibrate` wrote `calibrated.toml`, and
//! `cluster.toml` was typed, to hold the other keys.

use std::path::Path;

use irc::{Arrays, Checkpoints, Cluster, Examples, Loss, LossKind, Options, Pass, Program, Recipe, Training};

use crate::support::assert_close;

const FIRST: &str = "tests/stored/1";
const SECOND: &str = "tests/stored/2";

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

#[track_caller]
fn second_program(name: &str) -> Program {
    Program::open(format!("{SECOND}/{name}.ir")).unwrap_or_else(|error| panic!("{error}"))
}

/// A program's results on the inputs of that name, and NumPy's.
#[track_caller]
fn results_and_expected(program: &Program, name: &str) -> (Arrays, Arrays) {
    let [inputs, expected] = ["in", "out"].map(|end| Arrays::read_npz(format!("{SECOND}/{name}.{end}.npz")).unwrap());
    (program.compile(&Options::default()).unwrap().run(&inputs).unwrap(), expected)
}

#[test]
fn stored_narrow_types_growing_loops_and_named_sizes_give_exact_results() {
    for name in ["types", "sizes"] {
        let (results, expected) = results_and_expected(&second_program(name), name);
        for (output, expected) in expected.iter() {
            let result = results.get(output).unwrap();
            assert_eq!((result.ty(), result.bytes()), (expected.ty(), expected.bytes()), "{output} of {name}.ir");
        }
    }
}

#[test]
fn stored_pipelines_chosen_ranks_and_marks_give_their_gradients() {
    for name in ["pipeline", "tasks", "ranks", "sends", "marks"] {
        let (results, expected) = results_and_expected(&second_program(name), "layers");
        assert_close(&results, &expected, name);
    }
}

#[test]
fn stored_plans_keep_their_meaning() {
    let mut options = Options::default();
    options.wrt = vec!["w*".into()];
    let pipeline = "pipeline(axis = pp, micro_batches = 4, schedule = \"interleaved\", chunks = 2, \
                    batch = [%x0, %target], cuts = [%x1, %x2, %x3])";
    let plans: [(&str, &[&str]); 3] = [
        ("pipeline", &[pipeline, "assume B <= 64", "recompute %x1", "regather %w2", "f32[12, {3, 4@dp}] on world"]),
        ("ranks", &["mesh back = [dp = 3] on ranks [2, 3, 4]", "f32[B@dp, 12] on back", "partial sum(tp)"]),
        ("searched", &["%x0: f32[B@dp, 12] on world"]),
    ];
    for (name, parts) in plans {
        let planned = second_program("layers").with_plan_file(format!("{SECOND}/{name}.toml")).unwrap();
        let text = planned.to_string();
        parts.iter().for_each(|part| assert!(text.contains(part), "`{part}` is not in\n{text}"));
        let (results, expected) = results_and_expected(&planned.run_passes(&[Pass::Grad], &options).unwrap(), "layers");
        assert_close(&results, &expected, name);
    }
}

#[test]
fn stored_clusters_keep_their_figures() {
    let of_typed = "
        [device]
        flops = 4e14
        flops_of.f32 = 5e13
        efficiency = 0.5
        vector_flops = 2.5e13
        memory = 85899345920
        memory_bandwidth = 2e12
        cache = { size = 5e7, bandwidth = 8e12 }
        launch = 5e-4
        overlap = false
        [nodes]
        count = 2
        devices = 4
        within = { bandwidth = 3e11, latency = 1e-6 }
        between = { bandwidth = 5e10, latency = 2e-5 }
        [axis]
        dp = { bandwidth = 1e11, latency = 0 }
        [network]
        two_step = false
        overlap = 0.25";
    let open = |name| Cluster::open(format!("{SECOND}/{name}.toml")).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(open("cluster").to_string(), Cluster::parse(of_typed).unwrap().to_string());

    let mut options = Options::default();
    options.cluster = Some(open("calibrated"));
    let fused = second_program("layers").bind_dims(&[("B", 1000)]).unwrap().run_passes(&[Pass::Fusion], &options);
    let seconds = fused.unwrap().stats_with(&options).unwrap().step_seconds.unwrap();
    let of_products = 4.0 * 2.0 * 1000.0 * 12.0 * 12.0 / 6.65e10;
    assert!((of_products..4.0 * of_products).contains(&seconds), "{seconds}");
}
