//! Judges many random programs, and writes each failure as a small `.ir` file with its inputs.

mod harness;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Duration;

use clap::Parser;
use harness::{Case, Judge, Scale, Tally, Verdict, generate, shrink};

/// How long one program may take, shrinking included.
const PATIENCE: Duration = Duration::from_secs(180);

/// As in the driver: the system's allocator would take a fifth of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Arguments {
    /// The first seed.
    first: u64,
    /// How many seeds.
    count: u64,
    /// Also run each program as compiled code.
    #[arg(long)]
    jit: bool,
    /// Also run each program as the GPU's kernels, on the simulator.
    #[arg(long)]
    cuda_sim: bool,
    /// Also run each program as linalg, with `mlir-runner`.
    #[arg(long)]
    linalg: bool,
    /// Also run each program as StableHLO, with the XLA of the JAX that this Python has.
    #[arg(long, value_name = "PYTHON")]
    xla: Option<PathBuf>,
    /// Draw tensors that are large enough for the tuned kernels.
    #[arg(long)]
    large: bool,
    /// Skip the programs that have none of these features, which are those that the last line counts.
    #[arg(long, value_delimiter = ',', value_parser = Case::default().features().map(|feature| feature.0))]
    only: Vec<String>,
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
    let Arguments { first, count, jit, cuda_sim, linalg, xla, large, only, print, failures, folder } =
        Arguments::parse();
    let judge = Judge {
        compiles: jit,
        simulates_cuda: cuda_sim,
        runs_linalg: linalg,
        xla: xla.map(|python| Rc::new(python.into())),
        ..Judge::default()
    };
    let mut tally = Tally::default();
    std::fs::create_dir_all(&folder)?;
    let progress = watchdog();
    for seed in first..first + count {
        progress.send(())?;
        std::fs::write(folder.join("current"), format!("{seed} after {tally}\n"))?;
        let case = generate(seed, if large { Scale::Large } else { Scale::Small });
        if !only.is_empty() && !only.iter().any(|wanted| case.features().contains(&(wanted, true))) {
            continue;
        }
        if print {
            write!(std::io::stdout(), "{case}")?;
            continue;
        }
        let verdict = judge.verdict(&case);
        tally.count(&case, &verdict);
        let case = match verdict {
            Verdict::Right | Verdict::Undecided | Verdict::Refused => continue,
            Verdict::Invalid(_) => case,
            Verdict::Wrong { stage, fault } => {
                println!("Seed {seed} fails at {stage}: {fault}");
                shrink(case, &judge, stage)
            }
        };
        println!("{case}{:?}\n", judge.verdict(&case));
        std::fs::write(folder.join(format!("{seed}.ir")), case.to_string())?;
        case.inputs()?.write_npz(folder.join(format!("{seed}.npz")))?;
        for (name, text) in [("plan", case.pipeline_plan()), ("cluster", case.planning.cluster)] {
            text.map_or(Ok(()), |text| std::fs::write(folder.join(format!("{seed}.{name}.toml")), text))?;
        }
        if tally.wrong == failures {
            break;
        }
    }
    println!("{tally}");
    Ok(if tally.wrong == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
