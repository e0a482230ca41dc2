//! The peak, and how a step is made to fit.

use irc::{Options, Pass, Program};

use super::{fused, number, stack, stats, training};
use crate::support::{assert_close, inputs, parse};

const SIZES: [(&str, usize); 2] = [("B", 256), ("H", 8)];
const FULLY_SHARDED: &str = "[mesh]\ndp = 4\n[shard]\n\"{x0,w*}\" = [\"dp\", \"_\"]\n\"x[1-9]*\" = [\"dp\", \"_\"]
\"[ahy]*\" = [\"dp\", \"_\"]";

fn within(limit: i64) -> Options {
    let mut options = training(Options::default());
    options.memory = Some(limit as u64);
    options
}

#[track_caller]
fn assert_same_gradients(program: &Program, options: &Options, reference: &Program) {
    let given = inputs(reference, &[]);
    let expected = reference.run_passes(&[Pass::Grad], &training(Options::default())).unwrap().interpret(&given);
    let got = fused(program, options).unwrap().compile(&Options::default()).unwrap().run(&given).unwrap();
    assert_close(&got, &expected.unwrap(), "after fitting");
}

#[test]
fn the_peak_counts_what_a_loop_holds_inside() {
    let program = parse(
        "func f(%x: f32[1000, 2], %w: f32[2, 1000], %go: bool[]) {
           %y = cf.while(%go, %x) { |%h: f32[1000, 2]|
             %wide = matmul(%h, %w)
             %sorted = cumsum(%wide, axis = 0)
             %next = matmul(%sorted, %h)
             %top = max(%next)
             %more = less(%top, 0.0)
             yield %more, %next
           }
           return %y
         }",
    );
    let peak = number(stats(&program, &Options::default()).peak_bytes);
    assert!((4_000_000..8_100_000).contains(&peak), "{peak}");
}

#[test]
fn a_limit_is_met_by_a_little_more_work() {
    let program = stack(16).bind_dims(&SIZES).unwrap();
    let free = stats(&program, &training(Options::default()));
    let limit = number(free.peak_bytes) / 2;
    let fitted = stats(&program, &within(limit));
    assert!(number(fitted.peak_bytes) <= limit);
    let work = number(fitted.matmul_flops) as f64 / number(free.matmul_flops) as f64;
    assert!(1.0 < work && work < 1.2, "{work}");
    assert_same_gradients(&program, &within(limit), &program);
    assert_eq!(stats(&program, &within(2 * limit + 1)).matmul_flops, free.matmul_flops);
}

#[test]
fn the_least_that_an_error_gives_does_fit() {
    let program = stack(6).bind_dims(&SIZES).unwrap();
    let error = fused(&program, &within(1000)).unwrap_err().to_string();
    assert!(error.contains("of activations") && error.contains("The largest values are %"), "{error}");
    let least: i64 = error.split("it fits in is ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!(number(stats(&program, &within(least)).peak_bytes) <= least);
    assert_same_gradients(&program, &within(least), &program);
}

#[test]
fn a_plan_names_what_is_recomputed() {
    let program = stack(8).bind_dims(&SIZES).unwrap();
    let planned = program.with_plan("recompute = [\"{a,h}[0-9]\"]").unwrap();
    assert_eq!(parse(&planned.to_string()).to_string(), planned.to_string());
    let [kept, again] = [&program, &planned].map(|it| stats(it, &training(Options::default())));
    assert!(number(again.peak_bytes) < number(kept.peak_bytes) * 2 / 3, "{} of {}", again.peak_bytes, kept.peak_bytes);
    assert_same_gradients(&planned, &training(Options::default()), &program);
    assert!(program.with_plan("recompute = [\"z*\"]").unwrap_err().message().contains("matches no value"));
}

#[test]
fn weights_are_gathered_again_by_name_or_to_fit() {
    let whole = stack(8).bind_dims(&[("B", 8), ("H", 32)]).unwrap();
    let program = whole.with_plan(FULLY_SHARDED).unwrap();
    let planned = program.with_plan("regather = [\"w*\"]").unwrap();
    let [kept, again] = [&program, &planned].map(|it| stats(it, &training(Options::default())));
    let gathers = |stats: &irc::Stats| stats.collectives.iter().filter(|it| it.value.starts_with('w')).count();
    assert_eq!([gathers(&kept), gathers(&again)], [16, 31]);
    assert!(number(again.peak_bytes) < number(kept.peak_bytes) * 3 / 4);
    assert_same_gradients(&planned, &training(Options::default()), &whole);
    let options = within(number(kept.peak_bytes) * 3 / 4);
    assert!(gathers(&stats(&program, &options)) > gathers(&kept));
    assert_same_gradients(&program, &options, &whole);
}

#[test]
fn a_gradient_is_applied_as_soon_as_it_is_ready() {
    let (program, mut options) = (stack(16).bind_dims(&[("B", 2), ("H", 64)]).unwrap(), training(Options::default()));
    options.optimizer = Some(irc::Optimizer::named("sgd").unwrap());
    let weights = 16 * 2 * 64 * 256 * 4;
    let peak = number(stats(&program, &options).peak_bytes);
    assert!(weights < peak && peak < weights * 5 / 4, "{peak} beside {weights}");
}
