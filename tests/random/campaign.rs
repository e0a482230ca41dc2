//! Judges many random programs, and writes each failure as a small `.ir` file with its inputs.

mod harness;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use clap::Parser;
use harness::{Judge, Verdict, Xla, generate, shrink};

/// How long one program may take, shrinking included.
const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Parser)]
struct Arguments {
    /// The first seed.
    first: u64,
    /// How many seeds.
    count: u64,
    /// Also run each program as compiled code.
    #[arg(long)]
    jit: bool,
    /// Also run each program as linalg, with `mlir-runner`.
    #[arg(long)]
    linalg: bool,
    /// Also run each program as StableHLO, with the XLA of the JAX that this Python has.
    #[arg(long, value_name = "PYTHON")]
    xla: Option<PathBuf>,
    /// Print the programs instead of judging them.
    #[arg(long)]
    print: bool,
    /// Stop after this many failures.
    #[arg(long, default_value_t = 20)]
    failures: u64,
    /// Where failures go. Its file `current` names the seed at work, in case it crashes or hangs.
    #[arg(long, default_value = "target/random")]
    folder: PathBuf,
}

/// Ends the process if it hears nothing for a long time.
fn watchdog() -> mpsc::Sender<()> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        while receiver.recv_timeout(PATIENCE).is_ok() {}
        if receiver.try_recv() == Err(mpsc::TryRecvError::Empty) {
            eprintln!("no progress for {PATIENCE:?}");
            std::process::exit(3);
        }
    });
    sender
}

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let Arguments { first, count, jit, linalg, xla, print, failures, folder } = Arguments::parse();
    let judge = Judge { compiles: jit, runs_linalg: linalg, xla: xla.map(Xla::new), ..Judge::default() };
    let [mut right, mut undecided, mut wrong] = [0; 3];
    std::fs::create_dir_all(&folder)?;
    let progress = watchdog();
    for seed in first..first + count {
        progress.send(())?;
        std::fs::write(
            folder.join("current"),
            format!("{seed} after {right} right, {undecided} undecided, {wrong} wrong\n"),
        )?;
        let case = generate(seed);
        if print {
            write!(std::io::stdout(), "{case}")?;
            continue;
        }
        let case = match judge.verdict(&case) {
            Verdict::Right => {
                right += 1;
                continue;
            }
            Verdict::Undecided => {
                undecided += 1;
                continue;
            }
            Verdict::Invalid(_) => case,
            Verdict::Wrong { stage, .. } => shrink(case, &judge, stage),
        };
        println!("{case}{:?}\n", judge.verdict(&case));
        std::fs::write(folder.join(format!("{seed}.ir")), case.to_string())?;
        case.inputs()?.write_npz(folder.join(format!("{seed}.npz")))?;
        wrong += 1;
        if wrong == failures {
            break;
        }
    }
    println!("{right} right, {undecided} undecided, {wrong} wrong");
    Ok(if wrong == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
