//! Stages as MPI processes.

use irc::Tensor;

use super::*;
use crate::support::mpirun;

#[test]
fn every_schedule_runs_between_processes() {
    for schedule in SCHEDULES {
        let plan = plan("pp = 2, dp = 2", 3, schedule, &["x0", "target"], "[shard]\n\"{x0,target}\" = [\"dp\", \"_\"]");
        let program = planned(&stack(4), &plan);
        // The activations are longer than what MPI sends without waiting for the receiver.
        let inputs = inputs(&program, &[("B", 1001), ("H", 16)]);
        let step = through(Pass::Grad, &program, &training()).unwrap();
        let (status, messages, results) = mpirun(&[], 4, &step.to_string(), &inputs);
        assert_eq!(status, Some(0), "{messages}");
        assert_close(&results.unwrap(), &step.interpret(&inputs).unwrap(), schedule);
    }
}

#[test]
fn meshes_on_chosen_ranks_run_between_processes() {
    let text = meshes::TWO_HALVES.replace("[1, 2, 4]", "[1, 2, 0]");
    let inputs = inputs(&parse(&text), &[("B", 5)]);
    let (status, messages, results) = mpirun(&[], 4, &text, &inputs);
    assert_eq!(status, Some(0), "{messages}");
    assert_close(&results.unwrap(), &parse(&text).interpret(&inputs).unwrap(), "");
}

#[test]
fn all_stages_end_when_one_fails_in_a_late_micro_batch() {
    let text = "func f(%ids: i64[4], %w0: f32[3, 2], %w1: f32[2, 2]) {
      %x = embedding(%ids, %w0)\n%y = matmul(%x, %w1)\nreturn %y }";
    let program = planned(text, &plan("pp = 2", 4, "1f1b", &["ids"], "cuts = [\"x\"]"));
    let mut inputs = inputs(&program, &[]);
    inputs.insert("ids", Tensor::new(&[4], vec![0i64, 1, 7, 2]).unwrap());
    let (status, messages, results) = mpirun(&[], 2, &program.to_string(), &inputs);
    assert_eq!((status, results.is_some()), (Some(1), false));
    assert!(messages.contains("embedding %x"), "{messages}");
}
