//! Meshes on chosen ranks.

use super::*;
use crate::support::{assert_right, refusal};

pub const TWO_HALVES: &str = "mesh front = [tp = 2] on ranks [3, 0]
mesh back = [dp = 3] on ranks [1, 2, 4]
func halves(%x: f32[B, 6] on front, %w0: f32[6, 10@tp] on front, %w1: f32[10, 4] on back) {
  %h = matmul(%x, %w0)
  %a = tanh(%h)
  %moved = dist.reshard(%a) : f32[B@dp, 10] on back
  %y = matmul(%moved, %w1)
  %square = mul(%y, %y)
  %loss = mean(%square)
  return %loss, %y
}";

#[test]
fn each_mesh_runs_its_own_part_and_values_are_sent_between_them() {
    let text = assert_as_one_rank(&parse(TWO_HALVES), &[("B", 7)], &training());
    let names: Vec<&str> = tasks(&text).into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["on_front", "on_back.1", "on_front.2"], "{text}");
    assert_right(&parse(TWO_HALVES), &[("B", 2)]);
}

#[test]
fn a_rank_pays_only_for_its_own_mesh() {
    let fused = through(Pass::Fusion, &parse(TWO_HALVES).bind_dims(&[("B", 9)]).unwrap(), &Options::default()).unwrap();
    let stats = fused.stats().unwrap();
    assert_eq!(stats.matmul_flops.as_constant(), Some(2 * 9 * 6 * 5));
    let sends: Vec<_> =
        stats.collectives.iter().filter(|it| it.kind == "send").map(|it| it.bytes.as_constant()).collect();
    assert_eq!(sends, [Some(3 * 10 * 4)]);
}

#[test]
fn meshes_may_share_ranks_with_each_other_and_with_one_that_lists_none() {
    for (front, back) in
        [(" on ranks [0, 1]", " on ranks [1, 2, 0]"), ("", " on ranks [5, 1, 2]"), (" on ranks [4, 2]", "")]
    {
        let text = TWO_HALVES.replace(" on ranks [3, 0]", front).replace(" on ranks [1, 2, 4]", back);
        assert_as_one_rank(&parse(&text), &[("B", 5)], &training());
    }
}

#[test]
fn a_plan_chooses_ranks_and_is_written_with_them() {
    let plan = "[mesh]\ntp = 2\nranks = [0, 1]\n[meshes.late]\ntp = 2\nranks = [2, 3]
        [shard]\nw0 = [\"_\", \"tp\"]\n\"{x1,w1,target}\" = { dims = [\"tp\", \"_\"], mesh = \"late\" }";
    let written = planned(&stack(2), plan).emit(irc::Format::Plan, &Options::default()).unwrap();
    let text = assert_as_one_rank(&planned(&stack(2), &written), &[("B", 5), ("H", 3)], &training());
    assert!(text.contains("mesh late = [tp = 2] on ranks [2, 3]") && text.contains("dist.send"), "{text}");
}

#[test]
fn wrong_lists_of_ranks_are_named() {
    for (ranks, words) in
        [("[3]", "has 2 ranks, but 1 are listed"), ("[3, 3]", "the rank 3 twice"), ("[0, -1]", "no rank -1")]
    {
        let message = refusal(&TWO_HALVES.replace("[3, 0]", ranks));
        assert!(message.contains(words), "{message}");
    }
}
