//! Where the stages are cut, and what each task gets.

use super::*;

fn staged(text: &str, plan: &str, dims: &[(&str, usize)]) -> String {
    through(Pass::Partition, &planned(text, plan).bind_dims(dims).unwrap(), &training()).unwrap().to_string()
}

fn products(text: &str, phase: &str) -> Vec<usize> {
    let mut tasks: Vec<_> = tasks(text).into_iter().filter(|(name, _)| name.starts_with(phase)).collect();
    tasks.sort_unstable();
    tasks.iter().map(|(_, lines)| lines.matches("= matmul(").count()).collect()
}

#[test]
fn equal_layers_are_dealt_equally_and_one_value_crosses_each_way() {
    let text = staged(&stack(8), &plan("pp = 4", 4, "1f1b", &["x0", "target"], ""), &[("B", 1024), ("H", 512)]);
    assert_eq!((products(&text, "forward"), products(&text, "backward")), (vec![2; 4], vec![3, 4, 4, 4]), "{text}");
    assert_eq!(text.matches("dist.send").count(), 6, "{text}");
}

#[test]
fn a_wide_head_gets_a_stage_with_fewer_layers() {
    let text = stack(8).replace("%target: f32[B, H]", "%target: f32[B, 4*H], %w_head: f32[H, 4*H]");
    let text = text.replace("%miss = sub(%x8,", "%wide = matmul(%x8, %w_head)\n%miss = sub(%wide,");
    let text = staged(&text, &plan("pp = 2", 4, "1f1b", &["x0", "target"], ""), &[("B", 4096), ("H", 2048)]);
    assert_eq!(products(&text, "forward"), [6, 3], "{text}");
}

#[test]
fn stated_cuts_are_kept() {
    let plan = plan("pp = 3", 2, "gpipe", &["x0", "target"], "cuts = [\"x1\", \"x2\"]");
    assert_eq!(products(&staged(&stack(6), &plan, &[]), "forward"), [1, 1, 4]);
}

#[test]
fn zero_bubble_takes_the_weights_gradients_apart() {
    let text = staged(&stack(4), &plan("pp = 2", 4, "zero_bubble", &["x0", "target"], "cuts = [\"x2\"]"), &[]);
    // No stage waits for the first.
    assert_eq!((products(&text, "backward"), products(&text, "weights")), (vec![2], vec![3, 2]), "{text}");
}

#[test]
fn a_sharded_weight_is_gathered_once_a_step_unless_the_plan_repeats_it() {
    let pins = "cuts = [\"x1\"]\n[shard]\n\"{x0,target,w*}\" = [\"dp\", \"_\"]";
    let plan = plan("pp = 2, dp = 2", 4, "1f1b", &["x0", "target"], pins);
    let gathering = |plan: &str| -> Vec<String> {
        let text = staged(&stack(2), plan, &[("B", 4096), ("H", 8)]);
        tasks(&text)
            .into_iter()
            .filter(|(_, lines)| lines.contains("dist.all_gather"))
            .map(|(name, _)| name.to_owned())
            .collect()
    };
    assert_eq!(gathering(&plan), ["before0", "before1"]);
    assert_eq!(gathering(&format!("regather = [\"w1\"]\n{plan}")), ["before0", "forward1", "backward1"]);
}

#[test]
fn a_backward_pass_stays_on_its_stage_where_it_reads_a_copy_of_a_tied_weight_that_an_earlier_one_made() {
    // The norm's gradient widens `w` as the first line does, and the two become one.
    let text = "func tied(%x0: f32[B, 8], %w: bf16[8], %w1: f32[8, 8]) {
      %wide = cast(%w, to = f32)\n%x1 = mul(%x0, %wide)\n%h = matmul(%x1, %w1)
      %narrow = cast(%h, to = bf16)\n%y = rms_norm(%narrow, %w)\n%out = cast(%y, to = f32)
      %square = mul(%out, %out)\n%loss = mean(%square)\nreturn %loss }";
    let text = staged(text, &plan("pp = 2", 2, "1f1b", &["x0"], "cuts = [\"x1\"]"), &[]);
    assert_eq!(products(&text, "backward"), [0, 2], "{text}");
}

#[test]
fn completion_does_not_split_rows_that_a_micro_batch_lacks() {
    let text = "func f(%x: f32[64, 16, 8], %w0: f32[8, 32], %w1: f32[32, 8]) {
      %h = matmul(%x, %w0)\n%y = matmul(%h, %w1)\n%n = softmax(%y)\n%z = tanh(%n)\nreturn %z }";
    let mut options = Options::default();
    let cluster = "[device]\nflops = 1e12\nvector_flops = 1e6\nmemory = 1e12\n[axis.tp]\nbandwidth = 1e11\nlatency = 0";
    options.cluster = Some(irc::Cluster::parse(cluster).unwrap());
    let layout = |micro_batches: usize| {
        let plan = plan("pp = 1, tp = 4", micro_batches, "1f1b", &["x"], "[shard]\nw0 = [\"_\", \"tp\"]");
        through(Pass::Completion, &planned(text, &plan), &options).unwrap().type_of("n").unwrap().to_string()
    };
    assert_eq!([layout(16), layout(32)], ["f32[64@tp, 16, 8] on world", "f32[64, 16@tp, 8] on world"]);
}

#[test]
fn a_written_plan_and_the_text_keep_the_pipeline() {
    let plan = plan("pp = 2, dp = 2", 6, "interleaved", &["x0", "target"], "cuts = [\"x1\", \"x2\", \"x3\"]");
    let program = planned(&stack(4), &plan);
    let line = "pipeline(axis = pp, micro_batches = 6, schedule = \"interleaved\", chunks = 2, batch = [%x0, %target], \
                cuts = [%x1, %x2, %x3])";
    let written = program.emit(irc::Format::Plan, &Options::default()).unwrap();
    for again in [parse(&program.to_string()), planned(&stack(4), &written)] {
        assert!(again.to_string().contains(line), "{again}");
    }
}
