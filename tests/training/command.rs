//! `irc train`. The Python tests compare its losses and weights with PyTorch's.

use irc::{Arrays, Tensor};

use super::job::{Job, TWO_STAGES, assert_same_losses, data, initial, noise, step_and_loss};
use crate::support::irc;

/// Runs a model of its own in the job's folder, and gives the losses.
fn losses_of(job: &Job, model: &str, flags: &str) -> Vec<f64> {
    let words = format!("train {model} --json {flags}").replace('@', &job.0.path(""));
    irc(&words.split(' ').collect::<Vec<_>>()).output().lines().map(|line| step_and_loss(line).1).collect()
}

#[test]
fn each_epoch_takes_each_example_once_and_the_model_is_told_its_step() {
    let job = Job::new();
    job.0.write(
        "echo.ir",
        "func echo(%number: f64[B], %scale: f64[], %step: i32[], %w: f64[] = [0.0]) {
           %counted = cast(%step, to = f64)
           %hundreds = mul(%counted, %scale)
           %only = sum(%number)
           %both = add(%hundreds, %only)
           %loss = add(%both, %w)
           return %loss
         }",
    );
    let numbers = Tensor::new(&[9], (0..9).map(f64::from).collect()).unwrap();
    let data = Arrays::from_iter([("number", numbers), ("scale", Tensor::new(&[], vec![100.0]).unwrap())]);
    data.write_npz(job.0.path("numbers.npz")).unwrap();
    let taken = |flags: &str| -> Vec<usize> {
        let flags = format!("--wrt w --data @numbers.npz --learning-rate 0 --engine interp --steps 18 {flags}");
        (1..).zip(losses_of(&job, "@echo.ir", &flags)).map(|(step, loss)| loss as usize - 100 * step).collect()
    };
    let in_order = Vec::from_iter(0..9);
    assert_eq!(taken("--batch 1"), in_order.repeat(2));
    assert_eq!(taken("--batch 4")[..3], [6, 22, 8 + 3]);

    let shuffled = taken("--batch 1 --shuffle");
    for epoch in shuffled.chunks(9) {
        assert!(!epoch.is_sorted() && in_order.iter().all(|number| epoch.contains(number)), "{epoch:?}");
    }
    assert_ne!(shuffled[..9], shuffled[9..]);
    assert_ne!(taken("--batch 1 --shuffle --seed 1"), shuffled);
    assert_eq!(taken("--batch 2 --shuffle")[4], shuffled[8] + shuffled[9]);
}

#[test]
fn a_paddle_model_trains_on_its_own_mesh() {
    let job = Job::new();
    let [inputs, outputs] =
        ["in", "out"].map(|end| Arrays::read_npz(format!("tests/paddle/programs/dist_mlp.{end}.npz")).unwrap());
    let (x, predicted) = (inputs.get("x").unwrap(), outputs.get("out0").unwrap());
    let labels = noise(predicted.shape(), 1);
    let misses = predicted.to_f64().into_iter().zip(labels.to_f64()).map(|(a, b)| (a - b) * (a - b));
    let paddles_loss = misses.sum::<f64>() / labels.count() as f64;
    Arrays::from_iter([("x", x.clone()), ("labels", labels)]).write_npz(job.0.path("rows.npz")).unwrap();
    let flags = format!("--loss mse --wrt * --data @rows.npz --batch {} --steps 30 --learning-rate 0.02", x.shape()[0]);
    let losses = losses_of(&job, "tests/paddle/programs/dist_mlp.json", &flags);
    assert_same_losses(&losses[..1], &[paddles_loss]);
    assert!(losses[29] < losses[0] / 10.0, "{losses:?}");
}

#[test]
fn running_statistics_are_not_trained_and_other_state_is_carried_and_saved() {
    let job = Job::new();
    job.0.write(
        "model.ir",
        "func f(%x: f32[B, 5], %seen: i64[], %gain: f32[5], %shift: f32[5], %mean: f32[5], %variance: f32[5]) {
           %y = batch_norm(%x, %gain, %shift, %mean, %variance)
           %next_seen = add(%seen, B)
           %before = add(%seen, 0)
           return %y, %next_seen, %before
         }",
    );
    let ones = ["gain", "shift", "mean", "variance"].map(|name| (name, Tensor::new(&[5], vec![1f32; 5]).unwrap()));
    let first = Arrays::from_iter(ones.into_iter().chain([("seen", Tensor::new(&[], vec![0i64]).unwrap())]));
    first.write_npz(job.0.path("first.npz")).unwrap();
    let flags = "--init @first.npz --checkpoint @run --resume -o @out.npz";
    job.losses(&format!("{flags} --steps 2"));
    assert!(job.train(&format!("{flags} --steps 3")).output().contains(r#""before": 8"#));
    let trained = Arrays::read_npz(job.0.path("out.npz")).unwrap();
    assert_eq!(trained.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["gain", "shift"]);
}

/// A sum in `bf16` would stop growing after 256 of these equal terms.
#[test]
fn gradients_in_bf16_are_accumulated_in_f32() {
    let job = Job::new();
    job.0.write("model.ir", "func f(%x: f32[B, 1], %w: f32[1, 1]) { %y = matmul(%x, %w) return %y }");
    job.0.write("plan.toml", TWO_STAGES.replace("pp = 2", "pp = 1").replace("batches = 4", "batches = 512"));
    let ones = Tensor::new(&[512, 1], vec![1f32; 512]).unwrap();
    Arrays::from_iter([("x", ones.clone()), ("labels", ones)]).write_npz(job.0.path("data.npz")).unwrap();
    Arrays::from_iter([("w", Tensor::new(&[1, 1], vec![0f32]).unwrap())]).write_npz(job.0.path("zero.npz")).unwrap();
    let printed = job.train("--init @zero.npz --plan @plan.toml --batch 512 --steps 1 --bf16 --clip-norm 1").output();
    assert_eq!(printed, "{\"step\": 1, \"loss\": 1.0, \"gradient_norm\": 2.0}\n");
}

#[test]
fn mistakes_are_found_before_the_first_step() {
    let job = Job::new();
    let changed = |file: &str, mut arrays: Arrays, name: &str, array: Tensor| {
        arrays.insert(name, array);
        arrays.write_npz(job.0.path(file)).unwrap();
    };
    changed("short.npz", data(), "labels", noise(&[13, 5], 1));
    changed("wide.npz", data(), "x", noise(&[14, 6], 1));
    changed("classes.npz", data(), "labels", Tensor::new(&[14], [[0i32; 7], [-1; 7]].concat()).unwrap());
    changed("turned.npz", initial(), "w_in", noise(&[12, 5], 1));
    changed("partly.npz", Arrays::default(), "w_in", noise(&[5, 12], 1));
    let refusals: &[(&str, &[&str])] = &[
        ("--data @short.npz", &["short.npz", "`x` has 14 examples", "`labels` has 13"]),
        ("--data @wide.npz", &["%x has the shape [4, 6]"]),
        ("--data @init.safetensors", &["has no array `labels`", "--labels"]),
        ("--batch 15", &["14 examples, too few for a batch of 15"]),
        ("--data @classes.npz --loss cross-entropy", &["labels[7] is -1", "the ignored -100"]),
        ("--init @turned.npz", &["%w_in has the shape [12, 5]"]),
        ("--init @partly.npz", &["neither --data nor --init", "%bias"]),
        ("--init @partly.npz --wrt bias", &["%bias has no initial value"]),
        ("--init @data.npz", &["both --data and --init"]),
        ("--prediction z", &["no result `z`"]),
        ("--weight-decay 0.1", &["--weight-decay is for adamw and sgd"]),
        ("--betas 0.9,1", &["betas"]),
        ("--clip-norm 0", &["must be above 0"]),
        ("--warmup-steps 5 --decay linear", &["not after the warm-up"]),
        ("-o @out.pt", &["choose another ending"]),
        ("-o @init.safetensors", &["would replace the input"]),
        ("-o @nowhere/out.npz", &["its folder does not exist"]),
    ];
    for (flags, words) in refusals {
        let exit = job.train(&format!("--steps 2 {flags}"));
        exit.assert_failed(1, words);
        assert_eq!(exit.stdout, "");
    }
    job.losses("--steps 1 --data @classes.npz --loss cross-entropy --ignored-label -1");
    job.train("--steps 1 --learning-rate -1").assert_failed(2, &["0 or more"]);

    let mut words = job.words("--steps 1");
    words.retain(|word| word != "--loss" && word != "mse");
    irc(&words.iter().map(String::as_str).collect::<Vec<_>>()).assert_failed(1, &["%y is f32[4, 5]", "--loss"]);
}

#[test]
#[cfg(feature = "mpi")]
fn processes_train_as_threads_do_and_resume_from_them() {
    let job = Job::new();
    let mut found = job.losses("--steps 1 --checkpoint @run");
    let flags = "--steps 3 --checkpoint @run --resume --plan @two.toml --engine jit -o @processes.npz";
    let done = job.command(Some(2), flags).output().unwrap();
    assert!(done.status.success(), "{done:?}");
    found.extend(String::from_utf8(done.stdout).unwrap().lines().map(|line| step_and_loss(line).1));
    assert_same_losses(&found, &job.losses("--steps 3 -o @threads.npz"));
    let [found, expected] = ["processes.npz", "threads.npz"].map(|name| Arrays::read_npz(job.0.path(name)).unwrap());
    crate::support::assert_close(&found, &expected, "under MPI");

    // Only the second process opens this file.
    job.0.write("run/step-3/rank-1.safetensors", "");
    let failed = job.command(Some(2), flags).output().unwrap();
    let messages = String::from_utf8_lossy(&failed.stderr);
    assert!(failed.status.code() == Some(1) && messages.contains("rank-1.safetensors is not a readable"), "{messages}");
}
