//! `irc bench`.

use std::time::{Duration, Instant};

use irc_dialects::Result;
use serde_json::json;

use super::arguments::BenchArguments;
use super::console::Console;
use crate::{Arrays, Executable, ranks};

const WARM_UP_RUNS: usize = 3;
const LEAST_RUNS: usize = 10;
const MOST_RUNS: usize = 10_000;
const BUDGET: Duration = Duration::from_secs(2);

pub fn command(arguments: &BenchArguments, console: &Console) -> Result<()> {
    let execution = &arguments.execution;
    let given = execution.given_inputs()?;
    let start = Instant::now();
    let program = execution.input.read(&execution.file, &given, console)?;
    let fused = execution.input.transform(program.clone(), true, console)?;
    console.expect(2);
    let executable = console.step("compiling", || fused.load(&execution.options()))?;
    let compile_ms = milliseconds(start.elapsed());

    let inputs = execution.inputs_for(&program, given)?;
    // Processes must agree on the number of runs, so their clocks cannot decide it.
    let runs = arguments.runs.map(|runs| runs as usize).or(ranks::are_processes().then_some(LEAST_RUNS));
    let mut times = console.step("running", || time_runs(&executable, &inputs, runs))?;
    times.sort_unstable();
    let (median_ms, min_ms, runs) = (milliseconds(times[times.len() / 2]), milliseconds(times[0]), times.len());
    if arguments.json {
        let object = json!({"compile_ms": compile_ms, "median_ms": median_ms, "min_ms": min_ms, "runs": runs});
        return console.print(format_args!("{object}\n"));
    }
    console.print(format_args!(
        "compile  {compile_ms:.1} ms\nrun      {median_ms:.3} ms (median of {runs}; best {min_ms:.3})\n"
    ))
}

fn time_runs(executable: &Executable, inputs: &Arrays, runs: Option<usize>) -> Result<Vec<Duration>> {
    for _ in 0..WARM_UP_RUNS {
        executable.run(inputs)?;
    }
    let (start, mut times) = (Instant::now(), Vec::new());
    let enough = |count: usize| match runs {
        Some(runs) => count == runs,
        None => count == MOST_RUNS || (count >= LEAST_RUNS && start.elapsed() > BUDGET),
    };
    while !enough(times.len()) {
        let start = Instant::now();
        executable.run(inputs)?;
        times.push(start.elapsed());
    }
    Ok(times)
}

fn milliseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}
