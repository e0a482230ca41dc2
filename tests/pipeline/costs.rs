//! The time and the memory of a pipeline.

use irc::{Cluster, Format, Stats};

use super::*;
use crate::support::number;

const LARGE: [(&str, usize); 2] = [("B", 16384), ("H", 256)];

fn large(schedule: &str) -> Program {
    planned(&stack(16), &plan("pp = 4", 16, schedule, &["x0", "target"], "")).bind_dims(&LARGE).unwrap()
}

fn stats(program: &Program, options: &Options) -> Stats {
    through(Pass::Fusion, program, options)
        .and_then(|fused| fused.stats_with(options))
        .unwrap_or_else(|error| panic!("{error}"))
}

#[test]
fn each_schedule_has_the_bubble_and_the_memory_of_its_paper() {
    let [gpipe, plain, interleaved, zero_bubble] = SCHEDULES.map(|schedule| stats(&large(schedule), &training()));
    for (found, textbook) in
        [(&gpipe, 3.0 / 16.0), (&plain, 3.0 / 16.0), (&interleaved, 3.0 / 32.0), (&zero_bubble, 1.0 / 16.0)]
    {
        // The first stage has one product fewer than the papers assume.
        let bubble = found.bubble.unwrap();
        assert!(0.85 * textbook < bubble && bubble < 1.35 * textbook, "{bubble} against {textbook}");
        assert_eq!(number(found.matmul_flops), 12 * 2 * 16384 * 256 * 256);
    }
    let peak = |stats: &Stats| number(stats.peak_bytes);
    assert!(
        2 * peak(&plain) < peak(&gpipe) && peak(&plain) < peak(&interleaved),
        "{:?}",
        [&gpipe, &plain, &interleaved].map(peak)
    );
    // A middle stage receives the stream and its gradient.
    assert_eq!(number(plain.comm_bytes), 2 * 16384 * 256 * 4);
}

#[test]
fn a_step_takes_its_tasks_and_the_sends_that_it_waits_for() {
    let mut options = Options::default();
    options.cluster = Some(
        Cluster::parse("[device]\nflops = 1e9\nmemory = 1e12\n[axis.pp]\nbandwidth = 1e9\nlatency = 1e-4").unwrap(),
    );
    let plan = plan("pp = 2", 4, "gpipe", &["x0", "target"], "cuts = [\"x1\"]");
    let found = stats(&planned(&stack(2), &plan).bind_dims(&[("B", 400), ("H", 50)]).unwrap(), &options);
    let (task, send) = (2.0 * 100.0 * 50.0 * 50.0 / 1e9, 1e-4 + 100.0 * 50.0 * 4.0 / 1e9);
    assert!((found.step_seconds.unwrap() - (5.0 * task + send)).abs() < 1e-12, "{found:?}");
    assert!((found.bubble.unwrap() - (task + send) / (4.0 * task)).abs() < 1e-9, "{found:?}");
}

#[test]
fn a_limit_has_the_backward_passes_compute_again() {
    let program = planned(&stack(8), &plan("pp = 2", 8, "gpipe", &["x0", "target"], ""))
        .bind_dims(&[("B", 256), ("H", 8)])
        .unwrap();
    let (free, mut options) = (stats(&program, &training()), training());
    options.memory = Some(number(free.peak_bytes) as u64 * 2 / 3);
    let fitted = stats(&program, &options);
    assert!(number(fitted.peak_bytes) as u64 <= options.memory.unwrap(), "{fitted:?}");
    assert!(fitted.kernels > free.kernels);
    assert_as_one_rank(&program, &[], &options);
    options.memory = Some(1000);
    let message = through(Pass::Fusion, &program, &options).unwrap_err().to_string();
    assert!(message.contains("the least that it fits in is"), "{message}");
}

#[test]
fn what_a_plan_lists_is_computed_again_on_every_stage() {
    let plan = plan("pp = 2", 4, "1f1b", &["x0", "target"], "cuts = [\"x2\"]");
    let text = assert_as_one_rank(
        &planned(&stack(4), &format!("recompute = [\"a*\"]\n{plan}")),
        &[("B", 8), ("H", 3)],
        &training(),
    );
    let again: Vec<&str> =
        tasks(&text).into_iter().filter(|(_, lines)| lines.contains(".again")).map(|(name, _)| name).collect();
    assert_eq!(again, ["backward1", "backward0"], "{text}");
}

#[test]
fn reports_say_what_is_sent_and_how_long_ranks_wait() {
    let mut options = training();
    options.cluster = Some(Cluster::open("examples/clusters/a100_node.toml").unwrap());
    let program =
        planned(&stack(4), &plan("pp = 2", 4, "zero_bubble", &["x0", "target"], "")).bind_dims(&LARGE).unwrap();
    let step = through(Pass::Grad, &program, &options).unwrap();
    let words = step.explain(&options).unwrap();
    assert!(words.contains("waiting for other stages") && words.contains("send of %x2"), "{words}");
    let page = crate::report::in_a_browser(&step.emit(Format::Html, &options).unwrap());
    for piece in ["class=\"forward\"", "class=\"weights\"", "rank 1 ", "The busiest rank is idle for"] {
        assert!(page.contains(piece), "{piece} is not in {page}");
    }
}

#[test]
fn the_zeros_that_gradients_start_from_are_not_kept() {
    let program = planned(&stack(2), &plan("pp = 2", 4, "1f1b", &["x0", "target"], ""));
    let peak = number(stats(&program.bind_dims(&[("B", 8), ("H", 512)]).unwrap(), &training()).peak_bytes);
    // A rank has its weight, the gradient, and either the packed weight or one micro-batch's term.
    assert_eq!(peak / (512 * 512 * 4), 3);
}
