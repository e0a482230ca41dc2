//! Optimisers that the `grad` pass appends.

use irc::{Arrays, Optimizer, Options, Pass, Sgd, Trainer};

use super::{number, stack, stats, training};
use crate::support::parse;

fn with(name: &str) -> Options {
    let mut options = training(Options::default());
    options.optimizer = Some(Optimizer::named(name).unwrap());
    options
}

#[test]
fn sgd_follows_its_formulas() {
    let model = parse("func f(%w: f64[2] = [1.0, -2.0]) { %square = mul(%w, %w) %loss = sum(%square) return %loss }");
    let mut sgd = Sgd::default();
    (sgd.learning_rate, sgd.momentum, sgd.weight_decay) = (0.1, 0.5, 0.25);
    let backward = model.run_passes(&[Pass::Grad], &training(Options::default())).unwrap();
    let (step, state) = backward.with_optimizer(&Optimizer::Sgd(sgd), &Arrays::default()).unwrap();
    let mut trainer = Trainer::new(step.compile(&Options::default()).unwrap(), state).unwrap();
    let (mut w, mut velocity) = (1.0, 0.0);
    for _ in 0..4 {
        trainer.step(&Arrays::default()).unwrap();
        velocity = 0.5 * velocity + 2.25 * w;
        w -= 0.1 * velocity;
    }
    let got = trainer.state().unwrap().get("w").unwrap().to_f64();
    assert!((got[0] - w).abs() < 1e-12 && (got[1] + 2.0 * w).abs() < 1e-12, "{got:?}, not {w}");
}

#[test]
fn state_is_f32_and_lies_like_its_parameter_unless_pinned() {
    let model = parse(
        "mesh world = [dp = 2, tp = 2]
         func f(%x: bf16[B@dp, 8] on world, %w: bf16[8, 8@tp] on world) {
           %y = matmul(%x, %w)
           %loss = sum(%y)
           return %loss
         }",
    );
    let pinned = model.with_plan("[shard]\n\"w.v\" = [\"dp\", \"tp\"]").unwrap();
    let step = pinned.run_passes(&[Pass::Grad, Pass::Completion], &with("adam")).unwrap();
    let types = ["w.m", "w.v"].map(|name| step.type_of(name).unwrap().to_string());
    assert_eq!(types, ["f32[8, 8@tp] on world", "f32[8@dp, 8@tp] on world"]);
    assert!(Optimizer::named("lion").unwrap_err().message().contains("adam, adamw or sgd"));
}

#[test]
fn a_local_update_moves_no_more_bytes() {
    let plan = "[mesh]\ndp = 4\ntp = 4\n[shard]\n\"x*\" = [[\"dp\", \"tp\"], \"_\"]
                \"w*.up\" = [\"dp\", \"tp\"]\n\"w*.down\" = [\"tp\", \"dp\"]";
    let program = stack(12).with_plan(plan).unwrap().bind_dims(&[("B", 4096), ("H", 512)]).unwrap();
    let plain = number(stats(&program, &training(Options::default())).comm_bytes);
    for name in ["adam", "adamw", "sgd"] {
        assert!(number(stats(&program, &with(name)).comm_bytes) <= plain, "{name}");
    }
}
