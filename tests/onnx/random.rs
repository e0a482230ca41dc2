//! Random operators. No other implementation draws the same numbers, so these test the distributions.

use irc::{Options, Program, Tensor};

use super::{arrays, floats, import, ints};
use crate::support::assert_right;

fn drawn(program: &Program, inputs: &[(&str, Tensor)]) -> Vec<f64> {
    program.compile(&Options::default()).unwrap().run(&arrays(inputs)).unwrap().get("y").unwrap().to_f64()
}

/// Kolmogorov and Smirnov's test, at a level of one in a thousand.
#[track_caller]
fn assert_distributed(mut samples: Vec<f64>, share_below: impl Fn(f64) -> f64) {
    samples.sort_by(f64::total_cmp);
    let count = samples.len() as f64;
    let distances = samples.iter().enumerate().map(|(rank, &x)| (share_below(x) - rank as f64 / count).abs());
    let distance = distances.fold(0.0, f64::max);
    assert!(distance < 1.95 / count.sqrt(), "{distance}");
}

#[test]
fn uniform_and_normal_numbers_have_their_distributions() {
    let uniform = drawn(&import("y = RandomUniform() shape=[200,100] low=-1.0 high=3.0; output y"), &[]);
    assert_distributed(uniform, |x| (x + 1.0) / 4.0);
    // The error function makes a normal number uniform.
    let text = "const root f32[] 1.41421356; const mean f32[] 5; const two f32[] 2
                x = RandomNormal() shape=[20000] mean=5.0 scale=2.0 seed=3.0
                centred = Sub(x,mean); standard = Div(centred,two); z = Div(standard,root); y = Erf(z); output y";
    assert_distributed(drawn(&import(text), &[]), |x| (x + 1.0) / 2.0);
}

#[test]
fn discrete_draws_come_as_often_as_they_should() {
    let share =
        |samples: &[f64], value: f64| samples.iter().filter(|&&x| x == value).count() as f64 / samples.len() as f64;
    let chances = [("x", floats(&[10_000], &[0.2; 10_000]))];
    let flips = drawn(&import("input x f32[N]; y = Bernoulli(x); output y"), &chances);
    assert!((share(&flips, 1.0) - 0.2).abs() < 0.015 && (share(&flips, 0.0) - 0.8).abs() < 0.015);

    let text = "input x f32[N]; const ratio f32[] 0.75; const yes bool[] 1; y = Dropout(x,ratio,yes); output y";
    let dropped = drawn(&import(text), &chances);
    assert!((share(&dropped, 0.0) - 0.75).abs() < 0.015 && (share(&dropped, 0.8f32.into()) - 0.25).abs() < 0.015);

    let logits = [("x", floats(&[1, 4], &[0.0, f32::NEG_INFINITY, 3f32.ln(), f32::NEG_INFINITY]))];
    let classes = drawn(&import("input x f32[1,4]; y = Multinomial(x) sample_size=10000; output y"), &logits);
    assert!((share(&classes, 0.0) - 0.25).abs() < 0.015 && share(&classes, 0.0) + share(&classes, 2.0) == 1.0);
}

#[test]
fn nodes_turns_and_seeds_each_draw_other_numbers() {
    let program = import(
        "const most i64[] 3; y = Loop(most,) body=@draw; output y
         graph draw; input i; input c; a = RandomUniform() shape=[1]; b = RandomUniform() shape=[1]
         both = Concat(a,b) axis=0; output c both",
    );
    let reseeded = program.with_weights(&arrays(&[("random_seed", ints(&[], &[1]))])).unwrap();
    assert_eq!(drawn(&program, &[]), drawn(&program, &[]));
    let mut all = [drawn(&program, &[]), drawn(&reseeded, &[])].concat();
    all.sort_by(f64::total_cmp);
    all.dedup();
    assert_eq!(all.len(), 12);
}

#[test]
fn the_numbers_are_the_same_under_a_plan() {
    let program = import("input x f32[M,N]; noise = RandomNormalLike(x); y = Add(x,noise); output y");
    let plan = "[mesh]\ndp = 2\ntp = 3\n[shard]\nnoise = [\"dp\", \"tp\"]\n";
    assert_right(&program.with_plan(plan).unwrap(), &[("M", 5), ("N", 7)]);
}
