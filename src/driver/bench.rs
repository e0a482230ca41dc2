//! `irc bench`.

use std::time::{Duration, Instant};

use irc_dialects::internal::*;
use irc_dialects::{Quoted, Result};
use serde_json::json;

use super::arguments::BenchArguments;
use super::console::Console;
use crate::{Arrays, Executable, KernelProfile};
use irc_runtime::ranks;

const WARM_UP_RUNS: usize = 3;
const LEAST_RUNS: usize = 10;
const MOST_RUNS: usize = 10_000;
const BUDGET: Duration = Duration::from_secs(2);

pub fn command(arguments: &BenchArguments, console: &Console) -> Result<()> {
    let execution = &arguments.execution;
    let given = execution.given_inputs()?;
    let start = Instant::now();
    let (executable, program) = execution.executable(&given, true, console)?;
    super::pages::suit_to_ranks(&executable)?;
    let compile_ms = milliseconds(start.elapsed());

    let mut inputs = execution.inputs_to_run(&executable, &program, given, console)?;
    // Copying arguments to a GPU is not timed, unless they must be cut for several ranks first.
    if !executable.function.is_partitioned() {
        let device = execution.input.device.unwrap_or_default().processor();
        for tensor in inputs.0.values_mut() {
            *tensor = irc_runtime::cuda::placed(tensor, device)?;
        }
    }
    // Processes must agree on the number of runs, so their clocks cannot decide it.
    let runs = arguments.runs.map(|runs| runs as usize).or(ranks::is_launched().then_some(LEAST_RUNS));
    console.expect(1);
    let mut times = console.step("running", || time_runs(&executable, &inputs, runs))?;
    times.sort_unstable();
    let (median_ms, min_ms, runs) = (milliseconds(times[times.len() / 2]), milliseconds(times[0]), times.len());
    let kernels = arguments.profile.then(|| executable.profile(&inputs, runs)).transpose()?;
    if arguments.json {
        let mut object = json!({"compile_ms": compile_ms, "median_ms": median_ms, "min_ms": min_ms, "runs": runs});
        if let Some(kernels) = kernels {
            object["kernels"] = kernels.iter().map(|kernel| json!(Row::new(kernel, runs))).collect();
        }
        return console.print(format_args!("{object}\n"));
    }
    console.print(format_args!(
        "compile  {compile_ms:.1} ms\nrun      {median_ms:.3} ms (median of {runs}; best {min_ms:.3})\n"
    ))?;
    kernels.map_or(Ok(()), |kernels| console.print(table(&kernels, runs)))
}

/// A kernel's part in one run.
#[derive(serde::Serialize)]
struct Row<'a> {
    name: &'a str,
    value: &'a str,
    operations: &'a [String],
    launches: f64,
    ms: f64,
    gflop_per_s: f64,
    gb_per_s: f64,
    #[serde(flatten)]
    traffic: Option<Traffic>,
}

/// What the simulator of a GPU has counted.
#[derive(serde::Serialize)]
struct Traffic {
    moved_bytes: f64,
    accesses: f64,
    coalesced_accesses: f64,
}

impl<'a> Row<'a> {
    fn new(kernel: &'a KernelProfile, runs: usize) -> Self {
        let (runs, nanoseconds) = (runs as f64, kernel.time.as_nanos().max(1) as f64);
        Self {
            name: &kernel.name,
            value: &kernel.value,
            operations: &kernel.operations,
            launches: kernel.launches as f64 / runs,
            ms: milliseconds(kernel.time) / runs,
            gflop_per_s: kernel.flops as f64 / nanoseconds,
            gb_per_s: kernel.bytes as f64 / nanoseconds,
            traffic: (kernel.moved_bytes > 0).then(|| Traffic {
                moved_bytes: kernel.moved_bytes as f64 / runs,
                accesses: kernel.accesses as f64 / runs,
                coalesced_accesses: kernel.coalesced_accesses as f64 / runs,
            }),
        }
    }
}

fn table(kernels: &[KernelProfile], runs: usize) -> String {
    let total = milliseconds(kernels.iter().map(|kernel| kernel.time).sum()) / runs as f64;
    let width = kernels.iter().map(|kernel| kernel.name.len()).max().unwrap_or(0);
    let head = format!("\n{:width$}  launches        ms   share  GFLOP/s    GB/s  first value: operations\n", "");
    let line = |kernel| {
        let Row { name, value, operations, launches, ms, gflop_per_s, gb_per_s, .. } = Row::new(kernel, runs);
        let (share, operations) = (100.0 * ms / total, operations.join(" "));
        let flops = if gflop_per_s > 0.0 { format!("{gflop_per_s:.1}") } else { String::new() };
        format!(
            "{name:width$}  {launches:8.0} {ms:9.3} {share:6.1}% {flops:>8} {gb_per_s:7.1}  %{}: {operations}\n",
            Quoted(value)
        )
    };
    std::iter::once(head).chain(kernels.iter().map(line)).collect()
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
