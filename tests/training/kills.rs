//! A run that is killed resumes from its last checkpoint, and goes on as if it had not been.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::job::{Job, assert_same_losses, step_and_loss};

/// It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(30);

fn comes_to_hold(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if condition() {
            return true;
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    false
}

/// A process of a job that this test has started.
#[derive(Clone, Copy)]
struct Process(u32);

impl Process {
    /// A file of each of its threads. Those that end meanwhile are left out.
    fn of_threads(self, file: &str) -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0)).into_iter().flatten().flatten();
        threads.filter_map(|thread| fs::read_to_string(thread.path().join(file)).ok()).collect()
    }

    fn children(self) -> Vec<Self> {
        self.of_threads("children").concat().split_whitespace().map(|child| Self(child.parse().unwrap())).collect()
    }

    fn signal(self, signal: libc::c_int) {
        // SAFETY: the call touches no memory. The process is one of this test's, and runs until it is killed.
        assert_eq!(unsafe { libc::kill(self.0 as i32, signal) }, 0);
    }

    /// A launcher does not wait for the processes that it has killed.
    fn has_ended(self) -> bool {
        self.of_threads("stat").iter().all(|stat| stat.contains(") Z "))
    }

    /// The thread lives from the start of a flight until its last kernel has run.
    fn is_overlapping(self) -> bool {
        self.of_threads("comm").iter().any(|name| name.trim_end() == "irc-overlap")
    }

    /// Stops the process if it has kernels under way beside a collective, and says whether it has.
    fn stop_if_overlapping(self) -> bool {
        if !self.is_overlapping() {
            return false;
        }
        self.signal(libc::SIGSTOP);
        let has_stopped = comes_to_hold(|| self.of_threads("stat").iter().all(|stat| stat.contains(") T ")));
        let is_caught = has_stopped && self.is_overlapping();
        if !is_caught {
            self.signal(libc::SIGCONT);
        }
        is_caught
    }
}

#[derive(Clone, Copy)]
enum Moment {
    Any,
    /// While the process runs kernels beside a collective.
    Overlap,
}

/// A job that is started again and again. Each time one of its processes is killed after a checkpoint, each in turn.
struct Kills<'a> {
    job: &'a Job,
    /// None for ranks that are threads.
    processes: Option<usize>,
    flags: &'a str,
    checkpoint_every: usize,
    count: usize,
    moment: Moment,
}

impl Kills<'_> {
    fn resuming(&self) -> String {
        format!("{} --checkpoint @run --checkpoint-every {} --resume", self.flags, self.checkpoint_every)
    }

    /// All ranks end with the one that is killed. Gives the steps that were printed, with their losses.
    fn run_until_killed(&self, kills_before: usize, random: &mut fastrand::Rng) -> Vec<(usize, f64)> {
        let mut command = self.job.command(self.processes, &format!("{} --steps 100000", self.resuming()));
        let mut run = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut printed = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut lines: Vec<String> = printed.by_ref().take(self.checkpoint_every + 1).collect();
        assert_eq!(lines.len(), self.checkpoint_every + 1, "the run did not resume after {kills_before} kills");

        let ranks = if self.processes.is_some() { Process(run.id()).children() } else { vec![Process(run.id())] };
        let victim = ranks[kills_before % ranks.len()];
        std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
        let is_in_time = match self.moment {
            Moment::Any => true,
            Moment::Overlap => comes_to_hold(|| victim.stop_if_overlapping()),
        };
        victim.signal(libc::SIGKILL);

        lines.extend(printed.filter(|line| line.ends_with('}')));
        let status = run.wait().unwrap();
        assert!(status.code().is_none_or(|code| code == 128 + libc::SIGKILL), "{status}");
        assert!(ranks.iter().all(|rank| comes_to_hold(|| rank.has_ended())), "a rank has outlived its job");
        assert!(is_in_time, "no collective has overlapped with kernels");
        lines.iter().map(|line| step_and_loss(line)).collect()
    }

    /// The steps of a run that is left alone, and the file of its weights.
    fn run_to_the_end(&self, flags: &str, steps: usize) -> (Vec<(usize, f64)>, Vec<u8>) {
        let flags = format!("{flags} --steps {steps} -o @trained.safetensors");
        let done = self.job.command(self.processes, &flags).output().unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        let file = self.job.0.path("trained.safetensors");
        let weights = fs::read(&file).unwrap();
        fs::remove_file(file).unwrap();
        (String::from_utf8_lossy(&done.stdout).lines().map(step_and_loss).collect(), weights)
    }

    /// Every loss, and the weights at the end, have the bits that they have with no kill. Gives the loss of each step.
    fn assert_survived(&self) -> Vec<f64> {
        let (mut random, mut printed) = (fastrand::Rng::with_seed(1), Vec::<(usize, f64)>::new());
        for kill in 0..self.count {
            let steps = self.run_until_killed(kill, &mut random);
            // A step is printed after its checkpoint is written.
            let (last, (first, _)) = (printed.last().map_or(0, |&(step, _)| step), steps[0]);
            assert!(first > last - last % self.checkpoint_every, "step {first} follows step {last}");
            printed.extend(steps);
        }
        let saved = self.job.listing("run").into_iter().filter_map(|name| name.strip_prefix("step-")?.parse().ok());
        let end = printed.iter().map(|&(step, _)| step).chain(saved).max().unwrap() + 2;
        let (last_steps, weights) = self.run_to_the_end(&self.resuming(), end);
        assert!(last_steps.len() < end, "the last run has not resumed");

        let (expected, expected_weights) = self.run_to_the_end(self.flags, end);
        for (step, loss) in printed.into_iter().chain(last_steps) {
            assert_eq!((step, loss), expected[step - 1]);
        }
        assert!(weights == expected_weights, "the kills have changed the weights");
        expected.into_iter().map(|(_, loss)| loss).collect()
    }
}

/// Kills the small job at any moment. Its losses are also those of one rank.
fn assert_survives_kills(processes: Option<usize>, flags: &str, checkpoint_every: usize, count: usize) {
    let job = &Job::new();
    let losses = Kills { job, processes, flags, checkpoint_every, count, moment: Moment::Any }.assert_survived();
    assert_same_losses(&losses, &job.losses(&format!("--steps {}", losses.len())));
}

/// Kills the wide job twice, as compiled code.
fn assert_compiled_code_survives_kills(processes: Option<usize>, plan: &str, moment: Moment) {
    let (job, flags) = (&Job::wide(), &format!("--plan @{plan} --engine jit --threads 1 --batch 512"));
    Kills { job, processes, flags, checkpoint_every: 5, count: 2, moment }.assert_survived();
}

#[test]
fn threads_that_are_killed_while_they_save() {
    assert_survives_kills(None, "--plan @two.toml", 1, 15);
}

#[test]
fn threads_that_are_killed_while_collectives_overlap_with_kernels() {
    assert_compiled_code_survives_kills(None, "two.toml", Moment::Overlap);
}

#[test]
#[cfg(feature = "mpi")]
fn one_process_that_is_killed_while_all_save() {
    assert_survives_kills(Some(2), "--plan @two.toml", 1, 2);
}

#[test]
#[cfg(feature = "mpi")]
fn one_process_that_is_killed_while_its_collectives_overlap_with_kernels() {
    assert_compiled_code_survives_kills(Some(2), "two.toml", Moment::Overlap);
}

/// Checkpoints are rare here, so the kills of the first stage and then of the last come in the middle of a step.
#[test]
#[cfg(feature = "mpi")]
fn one_stage_that_is_killed_in_a_pipelined_step() {
    assert_survives_kills(Some(2), "--plan @stages.toml", 20, 3);
}

#[test]
#[cfg(feature = "mpi")]
fn one_stage_that_is_killed_in_a_pipelined_step_of_compiled_code() {
    assert_compiled_code_survives_kills(Some(2), "stages.toml", Moment::Any);
}
