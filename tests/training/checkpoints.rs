//! Checkpoints: resuming under other plans, and refusing what is damaged or foreign.

use std::fs;

use irc::{Arrays, Checkpoints, EngineKind, ErrorKind, Loss, LossKind, Options, Recipe, Tensor, Training};

use super::job::{Job, MODEL, TWO_STAGES, assert_same_losses, data};
use crate::support::{assert_close, parse};

/// Blocks that are whole, uneven, empty, of a minor factor, cut otherwise in the means than in their weight, and on
/// the stages of a pipeline.
const PLANS: [&str; 7] = [
    TWO_STAGES,
    "[mesh]\ndp = 3\n[shard]\nx = ['dp', '_']",
    "[mesh]\na = 2\nb = 2\n[shard]\nw_in = [['a', 'b'], '_']\nw_out = ['b', 'a']",
    "[mesh]\ntp = 3\n[shard]\nw_in = ['_', '{3, 4@tp}']\nbias = ['{2@tp, 6}']",
    "[mesh]\ndp = 2\n[shard]\nx = ['dp', '_']\n'w_*' = ['_', '_']\n'w_*.{m,v}' = ['_', 'dp']",
    "[mesh]\ntp = 2\npp = 2\n[shard]\n'w_*' = ['_', 'tp']
     [pipeline]\naxis = 'pp'\nmicro_batches = 3\nschedule = 'zero_bubble'\nbatch = ['x', 'labels']",
    "",
];

#[test]
fn each_step_may_resume_under_another_plan() {
    let (job, flags) = (Job::new(), "--shuffle --warmup-steps 3 --clip-norm 0.1");
    let expected = job.losses(&format!("{flags} --steps 8 -o @whole.npz"));
    let mut found = Vec::new();
    for (steps, plan) in (1..).zip(PLANS.iter().chain(&PLANS[..1])) {
        job.0.write("plan.toml", plan);
        let resuming = "--checkpoint @run --resume --plan @plan.toml -o @resumed.safetensors";
        found.extend(job.losses(&format!("{flags} --steps {steps} {resuming}")));
    }
    assert_same_losses(&found, &expected);
    let weights = Arrays::read_safetensors(job.0.path("resumed.safetensors")).unwrap();
    assert_close(&weights, &Arrays::read_npz(job.0.path("whole.npz")).unwrap(), "after resuming");
}

#[test]
fn each_element_is_written_once_by_a_rank_that_holds_it() {
    let job = Job::new();
    job.0.write(
        "plan.toml",
        "[mesh]\ndp = 2\ntp = 2\n[shard]\nx = ['dp', '_']\nw_in = ['_', 'tp']\nbias = ['_']\nw_out = ['_', 'tp']",
    );
    job.losses(
        "--steps 5 --optimizer sgd --plan @plan.toml --checkpoint @run --checkpoint-every 2 --keep-checkpoints 2",
    );
    assert_eq!(job.listing("run"), ["irc.lock", "step-4", "step-5"]);
    assert_eq!(job.listing("run/step-5"), ["index.json", "rank-0.safetensors", "rank-1.safetensors"]);
    let blocks = |rank: usize| {
        let arrays = Arrays::read_safetensors(job.0.path(&format!("run/step-5/rank-{rank}.safetensors"))).unwrap();
        arrays.iter().map(|(name, block)| format!("{name}: {}", block.ty())).collect::<Vec<_>>()
    };
    assert_eq!(blocks(0), ["w_in: f32[5, 6]", "bias: f32[12]", "w_out: f32[12, 3]"]);
    assert_eq!(blocks(1), ["w_in: f32[5, 6]", "w_out: f32[12, 2]"]);
}

#[test]
fn each_stage_writes_its_own_weights() {
    let job = Job::new();
    job.losses("--steps 1 --optimizer sgd --wrt w_* --plan @stages.toml --checkpoint @run");
    for (rank, weight) in ["w_in", "w_out"].into_iter().enumerate() {
        let blocks = Arrays::read_safetensors(job.0.path(&format!("run/step-1/rank-{rank}.safetensors"))).unwrap();
        assert_eq!(blocks.iter().map(|(name, _)| name).collect::<Vec<_>>(), [weight]);
    }
}

#[test]
fn another_batch_size_goes_on_at_the_next_example() {
    let job = Job::new();
    let expected = job.losses("--learning-rate 0 --batch 2 --steps 3");
    job.losses("--learning-rate 0 --batch 4 --steps 1 --checkpoint @run");
    assert_same_losses(&job.losses("--learning-rate 0 --batch 2 --steps 2 --checkpoint @run --resume"), &expected[2..]);
}

#[test]
fn a_loss_that_turns_nan_stops_the_run_and_keeps_the_last_checkpoint() {
    let (job, mut spoiled) = (Job::new(), data());
    let mut labels = spoiled.get("labels").unwrap().to_vec::<f32>().unwrap();
    labels[5 * 9] = f32::NAN;
    spoiled.insert("labels", Tensor::new(&[14, 5], labels).unwrap());
    spoiled.write_npz(job.0.path("spoiled.npz")).unwrap();
    let failed = job.train("--data @spoiled.npz --steps 9 --checkpoint @run --checkpoint-every 1 -o @out.npz");
    failed.assert_failed(1, &["the loss of step 3 is NaN", "keeps the checkpoint of step 2"]);
    assert_eq!((failed.stdout.lines().count(), fs::exists(job.0.path("out.npz")).unwrap()), (2, false));
    assert_same_losses(&job.losses("--steps 4 --checkpoint @run --resume"), &job.losses("--steps 4")[2..]);
}

#[test]
fn weights_that_a_finite_loss_has_spoiled_are_not_saved() {
    let job = Job::new();
    job.losses("--steps 1 --checkpoint @run");
    let failed = job.train("--steps 2 --learning-rate 1e39 --checkpoint @run --resume --plan @two.toml");
    failed.assert_failed(1, &["%w_in is not finite after step 2", "keeps the checkpoint of step 1"]);
    assert_eq!(job.listing("run"), ["irc.lock", "step-1"]);
}

#[test]
fn a_foreign_checkpoint_is_refused() {
    let job = Job::new();
    job.losses("--steps 2 --checkpoint @run");
    let refused = |flags: &str, words: &[&str]| job.train(&format!("--steps 3 {flags}")).assert_failed(1, words);
    refused("--checkpoint @run", &["has a checkpoint of step 2", "--resume"]);
    refused("--checkpoint @run --resume --optimizer sgd", &["cannot resume from", "it has %adam.steps"]);
    refused("--checkpoint @run --resume --wrt w_*", &["it has %bias, which this run has not"]);
    refused("--checkpoint @run/step-2 --resume", &["is one checkpoint"]);
    refused("--checkpoint @ --resume", &["no checkpoint of irc"]);
    refused("--checkpoint @data.npz", &["cannot read the folder"]);
    job.train("--steps 1 --checkpoint @run --resume").assert_failed(1, &["beyond --steps 1"]);
    job.0.write("model.ir", MODEL.replace("f32", "f64"));
    refused("--checkpoint @run --resume", &["it has %w_in as f32[5, 12], not f64[5, 12]"]);

    let fresh = job.train("--steps 1 --checkpoint @new --resume");
    assert!(fresh.status == 0 && fresh.stderr.contains("starts from the beginning"), "{fresh:?}");
}

#[test]
fn a_damaged_checkpoint_is_refused() {
    let job = Job::new();
    job.losses("--steps 2 --plan @two.toml --checkpoint @run --checkpoint-every 1 --keep-checkpoints 2");
    let with = |file: &str, contents: Option<&[u8]>| {
        let path = job.0.path(&format!("run/step-2/{file}"));
        let sound = fs::read(&path).unwrap();
        contents.map_or_else(|| fs::remove_file(&path), |contents| fs::write(&path, contents)).unwrap();
        let exit = job.train("--steps 2 --checkpoint @run --resume");
        fs::write(&path, sound).unwrap();
        exit
    };
    let [blocks, earlier] =
        [2, 1].map(|step| fs::read(job.0.path(&format!("run/step-{step}/rank-1.safetensors"))).unwrap());
    let file = "rank-1.safetensors";
    with(file, None).assert_failed(1, &["cannot read", file]);
    with(file, Some(&blocks[..blocks.len() - 1])).assert_failed(1, &[file, "not a readable"]);
    with(file, Some(&earlier)).assert_failed(1, &[file, "belongs to another checkpoint"]);

    let index = fs::read_to_string(job.0.path("run/step-2/index.json")).unwrap();
    let with_index = |text: &str| with("index.json", Some(text.as_bytes()));
    with("index.json", None).assert_failed(1, &["cannot read", "index.json"]);
    with_index(&index[..index.len() / 2]).assert_failed(1, &["index.json is damaged"]);
    with_index(r#"{"metadata": {}, "weight_map": {}}"#).assert_failed(1, &["not the index of a checkpoint of irc"]);
    with_index(&index.replace(r#""version":1"#, r#""version":2"#)).assert_failed(1, &["has format 2"]);
    with_index(&index.replace(r#""examples":8"#, r#""examples":9"#)).assert_failed(1, &["does not match its checksum"]);
    with_index(&index.replace("[0,3,5]", "[0,6,5]")).assert_failed(1, &["`w_in`: its cuts do not rise"]);
    with_index(&format!("\u{feff}{}", index.trim().replace(',', ",\r\n\t"))).output();
}

#[test]
fn no_changed_byte_gives_other_weights() {
    let job = Job::new();
    job.losses("--steps 1 --optimizer sgd --wrt bias --checkpoint @run -o @sound.npz");
    let sound = Arrays::read_npz(job.0.path("sound.npz")).unwrap();
    let model = parse("func f(%bias: f32[12]) { %y = sum(%bias) return %y }");
    let model = model.with_loss(&Loss::new(LossKind::MeanSquaredError)).unwrap();
    let (mut checkpoints, mut recipe, mut options) =
        (Checkpoints::new(job.0.path("run")), Recipe::default(), Options::default());
    checkpoints.resume = true;
    recipe.checkpoints = Some(checkpoints);
    (options.wrt, options.engine) = (vec!["bias".into()], EngineKind::Interpreter);
    options.optimizer = Some(irc::Optimizer::named("sgd").unwrap());
    let resume = || Training::new(&model, &recipe, &Arrays::default(), &options)?.weights();
    assert_close(&resume().unwrap(), &sound, "when sound");

    for file in ["index.json", "rank-0.safetensors"].map(|name| job.0.path(&format!("run/step-1/{name}"))) {
        let bytes = fs::read(&file).unwrap();
        for at in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[at] ^= 1;
            fs::write(&file, changed).unwrap();
            let error = resume().expect_err(&format!("byte {at} of {file} has changed"));
            assert!(error.kind() != ErrorKind::Internal && error.message().contains("step-1"), "{error}");
        }
        fs::write(&file, bytes).unwrap();
    }
}
