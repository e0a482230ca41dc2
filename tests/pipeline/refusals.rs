//! What a pipeline cannot do is an error that names it.

use super::*;

fn refused(text: &str, plan: &str) -> String {
    let staged =
        parse(text).with_plan(plan).and_then(|program| through(Pass::Partition, &program, &Options::default()));
    staged.expect_err("it should be refused").to_string()
}

#[test]
fn an_operation_that_needs_the_whole_batch_is_named() {
    let cases = [
        ("%m = mean(%h, axes = [0])\n%z = sub(%h, %m)", "mean %m"),
        ("%z = softmax(%h, axis = 0)", "softmax %z"),
        ("%z = cumsum(%h, axis = 0)", "cumsum %z"),
        ("%z = roll(%h, shifts = [1], axes = [0])", "roll %z"),
        ("%pairs = matmul(%h, %h, transpose_b = true)\n%z = matmul(%pairs, %x)", "matmul %pairs"),
    ];
    for (lines, culprit) in cases {
        let text = format!(
            "func f(%x: f32[8, 4], %w: f32[4, 4]) {{\n%h = matmul(%x, %w)\n{lines}\n%y = matmul(%z, %w)\nreturn %y }}"
        );
        let message = refused(&text, &plan("pp = 2", 2, "1f1b", &["x"], ""));
        assert!(message.contains(&format!("{culprit}: it needs the whole batch")), "{message}");
    }
}

#[test]
fn faults_of_the_table_are_named() {
    let batch = ["x0", "target"];
    let cases = [
        (plan("dp = 2", 2, "1f1b", &batch, ""), "the mesh `world` has no axis `pp`"),
        (plan("pp = 2", 0, "1f1b", &batch, ""), "`micro_batches` must be 1 to"),
        (plan("pp = 2", 2, "1b1f", &batch, ""), "there is no schedule `1b1f`"),
        (plan("pp = 2", 2, "1f1b", &["x1"], ""), "`x1` matches no value"),
        (plan("pp = 2", 2, "1f1b", &[], ""), "a pipeline needs `batch`"),
        (plan("pp = 2", 2, "gpipe", &batch, "chunks = 2"), "only the schedule `interleaved`"),
        (plan("pp = 3", 2, "1f1b", &batch, "cuts = [\"x1\"]"), "3 stages need 2 cuts, not 1"),
        (plan("pp = 3", 2, "1f1b", &batch, "cuts = [\"x2\", \"x1\"]"), "the cut %x1 leaves stage 1 no work"),
        (plan("pp = 64", 2, "1f1b", &batch, ""), "too few for 64 stages"),
        (plan("pp = 2", 2, "1f1b", &batch, "[shard]\nw0 = [\"pp\", \"_\"]"), "%w0 is laid along `pp`"),
        (plan("pp = 2", 2, "1f1b", &batch, "stages = 2"), "unknown field `stages`"),
    ];
    for (plan, words) in cases {
        let message = refused(&stack(3), &plan);
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn tasks_that_were_edited_into_a_deadlock_or_out_of_reach_do_not_run() {
    let program = planned(&stack(2), &plan("pp = 2", 2, "1f1b", &["x0", "target"], "cuts = [\"x1\"]"));
    let (text, inputs) =
        (through(Pass::Partition, &program, &training()).unwrap().to_string(), inputs(&program, &[("B", 4), ("H", 2)]));
    let [forward, backward] = ["\"forward\", stage = 1", "\"backward\", stage = 1"];
    let swapped = text.replace(forward, "?").replace(backward, forward).replace('?', backward);
    let cases = [
        (swapped, "the schedule deadlocks"),
        (
            text.replace("dist.send(%x1, stage = 1)", "dist.send(%x1, stage = 0)"),
            "is read on ranks that do not hold it",
        ),
        (text.replace(backward, "\"after\", stage = 1"), "no micro-batches to add up"),
        (text.replace("micro_batches = 2", "micro_batches = 3"), "must have the size of the pipeline's"),
    ];
    for (edited, words) in cases {
        let message = parse(&edited).interpret(&inputs).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}
