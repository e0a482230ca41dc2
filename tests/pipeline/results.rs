//! A pipeline computes what one rank does.

use irc::{Adam, Executable, Tensor};

use super::*;
use crate::support::Scratch;

const DATA_PARALLEL: &str = "[shard]\n\"{x0,target}\" = [\"dp\", \"_\"]";

/// A language model with a tied table, a mask that all layers read, dropout and labels that do not count.
const TIED: &str = r#"func tied(%ids: i64[B, S], %labels: i64[B, S], %step: i64[], %w.table: f32[12, 8],
    %w.q: f32[8, 8], %w.k: f32[8, 8], %w.up: f32[8, 16], %w.down: f32[16, 8], %w.gain: f32[8]) {
  %is_word = greater(%ids, 1)
  %words = cast(%is_word, to = f32)
  %mask = unsqueeze(%words, axes = [2])
  %rows = embedding(%ids, %w.table)
  %x0 = mul(%rows, %mask)
  %q = matmul(%x0, %w.q)
  %k = matmul(%x0, %w.k)
  %mixed = attention(%q, %k, %x0)
  %x1 = add(%x0, %mixed)
  %flat = reshape(%x1, shape = [B*S, 8])
  %h = matmul(%flat, %w.up)
  %a = gelu(%h)
  %kept = dropout(%a, %step, rate = 0.25, seed = 3)
  %d = matmul(%kept, %w.down)
  %back = reshape(%d, shape = [B, S, 8])
  %masked = mul(%back, %mask)
  %x2 = add(%x0, %masked)
  %n = rms_norm(%x2, %w.gain)
  %logits = matmul(%n, %w.table, transpose_b = true)
  %losses = cross_entropy(%logits, %labels)
  %counts = greater(%labels, 3)
  %share = cast(%counts, to = f32)
  %weighed = mul(%losses, %share)
  %total = sum(%weighed)
  %count = sum(%share)
  %some = maximum(%count, 1)
  %loss = div(%total, %some)
  return %loss
}"#;

#[test]
fn every_schedule_gives_the_gradients_of_the_whole_batch() {
    for schedule in SCHEDULES {
        let program = planned(&stack(6), &plan("pp = 3, dp = 2", 4, schedule, &["x0", "target"], DATA_PARALLEL));
        // With five rows, some micro-batches and some ranks have none.
        for rows in [16, 13, 5] {
            assert_as_one_rank(&program, &[("B", rows), ("H", 3)], &training());
        }
    }
}

#[test]
fn no_depth_and_no_number_of_micro_batches_deadlocks() {
    let layers = parse(&stack(12)).bind_dims(&[("B", 8), ("H", 2)]).unwrap();
    let step = through(Pass::Canonicalize, &layers, &training()).unwrap();
    for (schedule, chunks) in [("1f1b", 1), ("zero_bubble", 1), ("interleaved", 2), ("interleaved", 3)] {
        for (depth, micro_batches) in [(1, 2), (2, 1), (2, 5), (3, 2), (3, 4), (4, 7), (4, 9), (4, 11)] {
            let plan = plan(
                &format!("pp = {depth}"),
                micro_batches,
                schedule,
                &["x0", "target"],
                &format!("chunks = {chunks}"),
            );
            let staged = step.with_plan(&plan).unwrap().run_passes(&[Pass::Partition], &Options::default());
            staged.unwrap_or_else(|error| panic!("{error}\n{plan}"));
        }
    }
}

#[test]
fn tied_weights_skips_and_masked_means_work_with_every_kind_of_split_inside() {
    let pins = [
        "",
        "\"{ids,labels}\" = [\"in\", \"_\"]",
        "\"{ids,labels}\" = [\"in\", \"_\"]\n\"w.{table,q,k,up,down}\" = [\"in\", \"_\"]",
        "\"w.up\" = [\"_\", \"in\"]\n\"w.{down,table}\" = [\"in\", \"_\"]",
        "\"w.up\" = [\"_\", \"in\"]\n\"w.down\" = [\"in\", \"_\"]\n\"x?\" = [\"_\", \"in\", \"_\"]",
    ];
    for (pins, schedule) in pins.into_iter().zip(SCHEDULES.into_iter().cycle()) {
        let program =
            planned(TIED, &plan("pp = 2, in = 2", 3, schedule, &["ids", "labels"], &format!("[shard]\n{pins}")));
        assert_as_one_rank(&program, &[("B", 7), ("S", 5)], &training());
        assert_as_one_rank(&program.bind_dims(&[("B", 6), ("S", 4)]).unwrap(), &[], &training());
    }
}

#[test]
fn tied_state_lies_on_one_stage_and_every_pass_keeps_its_update() {
    let mut options = training();
    options.optimizer = Some(irc::Optimizer::Adam(Adam::default()));
    let program = planned(TIED, &plan("pp = 3", 2, "1f1b", &["ids", "labels"], "cuts = [\"x1\", \"x2\"]"));
    let text = through(Pass::Partition, &program, &options).unwrap().to_string();
    assert!(text.contains("%w.table: f32[12, 8] of f32[12, 8] on world at pp [0],"), "{text}");
    assert!(text.contains("%ids: i64[B, S] of i64[B, S] on world at pp [0, 1],"), "{text}");
    let sends =
        |task: &str| tasks(&text).into_iter().find(|(name, _)| *name == task).unwrap().1.matches("dist.send").count();
    // The stream's gradient goes to both earlier stages. The table's goes back once, not in each micro-batch.
    assert_eq!((sends("backward2"), sends("after2")), (2, 1), "{text}");
    let check = program.check(&[Pass::Grad], &inputs(&program, &[("B", 5), ("S", 3)]), &options).unwrap();
    assert!(check.failure().is_none(), "{check}");
}

#[test]
fn one_stage_accumulates_gradients_with_no_mesh() {
    let program = planned(&stack(2), "[pipeline]\nmicro_batches = 3\nbatch = [\"{x0,target}\"]");
    let text = assert_as_one_rank(&program, &[("B", 7), ("H", 3)], &training());
    assert!(text.contains("dist.total") && !text.contains("dist.send"), "{text}");
}

#[test]
fn inference_joins_its_micro_batches_in_order() {
    let text = stack(4).replace("return %loss", "%most = max(%x4, axes = [0])\nreturn %x4, %a0, %most");
    let program = planned(&text, &plan("pp = 2, dp = 2", 3, "1f1b", &["x0", "target"], DATA_PARALLEL));
    assert_as_one_rank(&program, &[("B", 11), ("H", 3)], &Options::default());
    let even = assert_as_one_rank(&program.bind_dims(&[("B", 12), ("H", 3)]).unwrap(), &[], &Options::default());
    assert!(even.contains("as x4 of f32[{3, 4@dp}, 3] on world at pp [1]"), "{even}");
}

#[test]
fn a_loop_carries_its_gradient_through_a_micro_batch() {
    let text = "func recurrent(%x: f32[B, 4], %w0: f32[4, 4], %w1: f32[4, 4]) {
      %start = matmul(%x, %w0)
      %yes = full(shape = [], value = 1, dtype = bool)
      %zero = full(shape = [], value = 0, dtype = i64)
      %n, %last = cf.while(%yes, %zero, %start) { |%i: i64[], %h: f32[B, 4]|
        %z = matmul(%h, %w1)
        %next = tanh(%z)
        %j = add(%i, 1)
        %more = less(%j, 3)
        yield %more, %j, %next
      }
      %square = mul(%last, %last)
      %loss = mean(%square)
      return %loss, %n
    }";
    let program = planned(text, &plan("pp = 2", 2, "1f1b", &["x"], "cuts = [\"start\"]"));
    assert_as_one_rank(&program, &[("B", 5)], &training());
}

#[test]
fn a_size_that_depends_on_data_reaches_later_stages() {
    let text = "func pruned(%x: f32[B, 6], %gate: f32[6], %w0: f32[6, 6], %w1: f32[6, 2]) {
      %open = greater(%gate, 0)
      %found = nonzero(%open, defines = [N])
      %columns = reshape(%found, shape = [-1])
      %h = matmul(%x, %w0)
      %few = gather(%h, %columns, axis = 1)
      %rows = gather(%w1, %columns, axis = 0)
      %y = matmul(%few, %rows)
      return %y, %few
    }";
    let text = assert_as_one_rank(
        &planned(text, &plan("pp = 2", 2, "gpipe", &["x"], "cuts = [\"few\"]")),
        &[("B", 5)],
        &Options::default(),
    );
    assert!(text.contains("binds = ["), "{text}");
}

#[test]
fn what_differs_only_by_its_micro_batch_is_not_computed_once_at_load() {
    for rows in [6, 5] {
        let text = format!(
            "func f(%x: f32[{rows}, 2], %w: f32[2, 2]) {{ %h = matmul(%x, %w)
             %row = iota(shape = [{rows}, 2], axis = 0, dtype = f32)\n%y = add(%h, %row)\nreturn %y, %row }}"
        );
        let program = planned(&text, "[pipeline]\nmicro_batches = 3\nbatch = [\"x\"]");
        crate::support::assert_right(&program, &[]);
    }
    let text = "func f(%x: f32[4, 2], %w: f32[2, 2], %table: f32[4, 2] = [1, 2, 3, 4, 5, 6, 7, 8]) {
      %h = matmul(%x, %w)\n%row = iota(shape = [4], axis = 0, dtype = i64)\n%own = embedding(%row, %table)
      %sums = cumsum(%own, axis = 1)\n%y = add(%h, %sums)\nreturn %y }";
    crate::support::assert_right(&planned(text, "[pipeline]\nmicro_batches = 2\nbatch = [\"x\"]"), &[]);
}

#[test]
fn sums_of_narrow_floats_lose_no_micro_batch() {
    let text = "func f(%x: bf16[B, 1], %w: bf16[1, 1]) { %y = matmul(%x, %w)\n%loss = sum(%y)\nreturn %loss }";
    let program = planned(text, "[pipeline]\nmicro_batches = 512\nbatch = [\"x\"]");
    let ones = |shape: &[usize]| Tensor::new(shape, vec![1.0f32; shape[0]]).unwrap();
    let step = through(Pass::Partition, &program, &training()).unwrap();
    let results = step.interpret(&Arrays::from_iter([("x", ones(&[512, 1])), ("w", ones(&[1, 1]))])).unwrap();
    // In bf16, 256 + 1 is 256.
    assert_eq!(results.get("grad_w").unwrap().to_f64(), [512.0]);
}

#[test]
fn weights_are_loaded_on_their_stages_and_an_artefact_keeps_them() {
    let model = Program::open("examples/gpt2/model.onnx").unwrap();
    let batch: Vec<&str> = model.arguments().map(|(name, _)| name).collect();
    let program = model.with_plan(&plan("pp = 2", 2, "1f1b", &batch, "")).unwrap();
    let inputs = inputs(&model, &[("B", 3), ("S", 6)]);
    let (scratch, options) = (Scratch::new(), Options::default());
    program.build(scratch.path("staged.irc"), &options).unwrap();
    let results = Executable::open(scratch.path("staged.irc"), &options).unwrap().run(&inputs).unwrap();
    assert_close(&results, &model.interpret(&inputs).unwrap(), "from the artefact");
}
