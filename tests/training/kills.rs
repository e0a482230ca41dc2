//! A run that is killed resumes from its last checkpoint, and goes on as if it had not been.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use super::job::{Job, assert_same_losses, step_and_loss};

/// The processes that one has started.
fn children(process: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let lists = threads.map(|thread| std::fs::read_to_string(thread.unwrap().path().join("children")).unwrap());
    lists.collect::<String>().split_whitespace().map(|child| child.parse().unwrap()).collect()
}

/// A launcher does not wait for the processes that it has killed.
fn ends(process: u32) -> bool {
    let is_running = || std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|it| !it.contains(") Z "));
    (0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        !is_running()
    })
}

/// Starts the job so many times, and each time kills one of its processes at some moment after a checkpoint.
fn assert_survives_kills(job: &Job, processes: Option<usize>, flags: &str, every: usize, kills: usize) {
    let flags = format!("{flags} --checkpoint @run --checkpoint-every {every} --resume");
    let (mut random, mut steps) = (fastrand::Rng::with_seed(1), Vec::<(usize, f64)>::new());
    for kill in 0..kills {
        let mut command = job.command(processes, &format!("{flags} --steps 100000"));
        let mut run = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut printed = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut lines: Vec<String> = printed.by_ref().take(every + 1).collect();
        assert_eq!(lines.len(), every + 1, "the run did not resume after {kill} kills");
        let ranks = if processes.is_some() { children(run.id()) } else { vec![run.id()] };
        std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
        // SAFETY: the call touches no memory. The process is one of this test's, and runs until it is killed.
        assert_eq!(unsafe { libc::kill(ranks[kill % ranks.len()] as i32, libc::SIGKILL) }, 0);
        lines.extend(printed.filter(|line| line.ends_with('}')));
        let status = run.wait().unwrap();
        assert!(status.code().is_none_or(|code| code == 128 + libc::SIGKILL), "{status}");
        assert!(ranks.into_iter().all(ends), "a rank has outlived its job");

        // A step is printed after its checkpoint is written.
        let (last, first) = (steps.last().map_or(0, |step| step.0), step_and_loss(&lines[0]).0);
        assert!(first > last - last % every, "step {first} follows step {last}");
        steps.extend(lines.iter().map(|line| step_and_loss(line)));
    }
    let expected = job.losses(&format!("--steps {}", steps.iter().map(|step| step.0).max().unwrap()));
    let (found, expected): (Vec<_>, Vec<_>) = steps.iter().map(|&(step, loss)| (loss, expected[step - 1])).unzip();
    assert_same_losses(&found, &expected);
}

#[test]
fn threads_that_are_killed_while_they_save() {
    assert_survives_kills(&Job::new(), None, "--plan @two.toml", 1, 15);
}

#[test]
#[cfg(feature = "mpi")]
fn one_process_that_is_killed_while_all_save() {
    assert_survives_kills(&Job::new(), Some(2), "--plan @two.toml", 1, 2);
}

/// Checkpoints are rare here, so the kills of the first stage and then of the last come in the middle of a step.
#[test]
#[cfg(feature = "mpi")]
fn one_stage_that_is_killed_in_a_pipelined_step() {
    assert_survives_kills(&Job::new(), Some(2), "--plan @stages.toml", 20, 3);
}
