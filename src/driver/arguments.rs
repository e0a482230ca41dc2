//! The command line. The doc comments here are the text of `--help`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};

use crate::{DeviceKind, EngineKind, Format, Pass};

pub fn list_of_passes() -> String {
    let built_in = irc_passes::SUMMARIES.iter().map(|&(pass, summary)| (pass.name(), summary));
    let all = built_in.chain([("lower", "generate vectorised, threaded code through MLIR")]);
    let lines: String = all.map(|(name, summary)| format!("  {name:13} {summary}\n")).collect();
    format!("Passes, in order. Each runs after whatever it requires:\n{lines}")
}

const EXAMPLES: &str = "\
Examples:
  irc mlp.ir --pass=completion                              show every value's layout
  irc model.onnx --plan tp.toml --pass=partition --emit=stats
  irc explain model.onnx --plan tp.toml --dim B=8,S=128     what moves between ranks, and why
  irc plan model.onnx --cluster nodes.toml --dim B=8,S=128 -o found.toml
  irc check model.onnx --plan tp.toml --dim B=2,S=16        run after every pass and compare
  irc run model.onnx --inputs in.npz -o out.npz
  irc loss.ir --pass=grad --wrt 'w*' -o step.ir

Exit status: 0 for success, 1 for a fault in the input or a failed check, 2 for wrong usage.";

/// A tensor compiler: shards a program over a mesh, fuses it, runs it, and says why.
#[derive(Parser)]
#[command(name = "irc", version, after_help = format!("{}\n{EXAMPLES}", list_of_passes()))]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true, arg_required_else_help = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub emit: EmitArguments,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "a process has one")]
pub enum Command {
    /// Compile a program and run it once
    Run(RunArguments),
    /// Run a program after every pass, and name the first that changes its results
    Check(CheckArguments),
    /// Time compiling and running a program
    Bench(BenchArguments),
    /// Compile a program to one file, which `run` and `bench` load without compiling
    Build(BuildArguments),
    /// List the collectives with their causes, or say why a value has its layout, dims and kernel
    Explain(ExplainArguments),
    /// Train a program's weights on a file of examples, with checkpoints
    Train(super::train::TrainArguments),
    /// Search for the fastest plan that fits a cluster
    Plan(PlanArguments),
    /// Measure this machine, and write its cluster file
    Calibrate(CalibrateArguments),
    /// Compare the output for each .ir file in a folder with the snapshot beside it
    Test {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        /// Write the snapshots instead
        #[arg(long)]
        update: bool,
    },
    /// List the passes
    Passes,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// A name that `--pass` takes.
#[derive(Clone, Copy, PartialEq)]
pub enum PassName {
    Pass(Pass),
    Lower,
}

/// What every command that reads a program takes.
#[derive(Args)]
pub struct Input {
    /// Passes to run, each after whatever it requires
    #[arg(long = "pass", value_name = "A,B", value_delimiter = ',', value_parser = pass_names(), hide_possible_values = true)]
    #[arg(requires_if("grad", "wrt"))]
    pub pass_names: Vec<PassName>,
    /// Annotate the program with a plan
    #[arg(long, value_name = "PLAN.toml")]
    pub plan: Option<PathBuf>,
    /// Bind symbols at compile time
    #[arg(long = "dim", value_name = "B=2,S=128", value_delimiter = ',', value_parser = binding)]
    pub dims: Vec<(String, usize)>,
    /// Add the gradients of the arguments and weights that these patterns match
    #[arg(long, value_name = "PATTERNS", value_delimiter = ',')]
    pub wrt: Vec<String>,
    /// With --wrt, append this optimiser's update
    #[arg(long, value_name = "NAME", value_parser = ["adam", "adamw", "sgd"], requires = "wrt")]
    pub optimizer: Option<String>,
    /// Price plans in seconds on these machines, and fit them to their memory
    #[arg(long, value_name = "CLUSTER.toml")]
    pub cluster: Option<PathBuf>,
    /// Fit a rank into so much, as in 50GiB, by computing and gathering again
    #[arg(long, value_name = "BYTES", value_parser = bytes)]
    pub memory: Option<u64>,
    /// Switch off stages of fusion
    #[arg(long = "no-fuse", value_name = "STAGES", value_delimiter = ',')]
    pub disabled_stages: Vec<String>,
    /// The CPU to generate code for [default: this machine's]
    #[arg(long, value_name = "CPU", value_parser = ["native", "avx512-bf16", "avx512-vnni", "avx512", "avx2", "portable"])]
    pub target_cpu: Option<String>,
    /// Where to compute; cuda-sim runs the GPU's kernels on the host, as a test [default: cpu]
    #[arg(long, value_parser = one_of(DeviceKind::NAMED.to_vec()))]
    pub device: Option<DeviceKind>,
    /// The GPU to generate code for [default: sm_80]
    #[arg(long, value_name = "GPU", value_parser = ["sm_80", "sm_90"])]
    pub target_gpu: Option<String>,
    /// Let a GPU round the operands of f32 products to TF32
    #[arg(long)]
    pub tf32: bool,
    /// Print the program after each pass, to standard error
    #[arg(long)]
    pub print_after_all: bool,
    /// Print how long each pass takes, to standard error
    #[arg(long)]
    pub timings: bool,
}

#[derive(Args)]
pub struct EmitArguments {
    /// An .ir program, an .onnx model, StableHLO as .mlir, a Paddle .json program, or - for text on standard input
    #[arg(required = true)]
    pub file: Option<PathBuf>,
    /// What to write [default: ir, or mlir after `lower`]
    #[arg(long, value_name = "FORM", value_parser = formats())]
    pub emit: Option<Format>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct ExplainArguments {
    /// An .ir program, an .onnx model, StableHLO as .mlir, a Paddle .json program, or - for text on standard input
    pub file: PathBuf,
    /// The name of a value, with or without its %
    pub value: Option<String>,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct PlanArguments {
    /// An .ir program, an .onnx model, StableHLO as .mlir, a Paddle .json program, or - for text on standard input
    pub file: PathBuf,
    /// Write the plan to this file, and the report to standard output
    #[arg(short, long, value_name = "PLAN.toml")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct CalibrateArguments {
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "CLUSTER.toml")]
    pub output: Option<PathBuf>,
    /// Threads for compiled code [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

/// The flags of a `# irc:` line.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
pub struct SnapshotFlags {
    #[arg(long, value_parser = formats())]
    pub emit: Option<Format>,
    #[command(flatten)]
    pub input: Input,
}

/// What every command that runs a program takes.
#[derive(Args)]
pub struct Execution {
    /// An .ir program, an .onnx model, StableHLO as .mlir, a Paddle .json program, or - for text on standard input
    pub file: PathBuf,
    /// Arrays for the arguments, and for weights to replace: .npz, .safetensors or .npy [default: seeded random ones, at the sizes of --dim]
    #[arg(long, value_name = "IN.npz")]
    pub inputs: Option<PathBuf>,
    /// The seed of the random inputs
    #[arg(long, default_value_t = 0, conflicts_with = "inputs")]
    pub seed: u64,
    /// Compiled code, or the reference interpreter
    #[arg(long, value_parser = engines())]
    pub engine: Option<EngineKind>,
    /// Threads for compiled code [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Stop a kernel that reads or writes outside its buffers (very slow)
    #[arg(long)]
    pub guard_pages: bool,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct RunArguments {
    /// Write the results to this .npz, .safetensors or .npy file instead of summarising them
    #[arg(short, long, value_name = "OUT.npz")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub execution: Execution,
}

#[derive(Args)]
pub struct BuildArguments {
    /// An .ir program, an .onnx model, StableHLO as .mlir, a Paddle .json program, or - for text on standard input
    pub file: PathBuf,
    /// The artefact to write
    #[arg(short, long, value_name = "OUT.irc")]
    pub output: PathBuf,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct CheckArguments {
    /// How far floats may differ, as a share of a result's largest element [default: by the narrowest type]
    #[arg(long, value_name = "SHARE")]
    pub tolerance: Option<f64>,
    #[command(flatten)]
    pub execution: Execution,
}

#[derive(Args)]
pub struct BenchArguments {
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// Also list each kernel's time, GFLOP/s and GB/s, and the operations that it computes
    #[arg(long)]
    pub profile: bool,
    /// How many runs to time [default: as many as fit in two seconds]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub runs: Option<u32>,
    #[command(flatten)]
    pub execution: Execution,
}

fn one_of<T: Clone + Send + Sync + 'static>(choices: Vec<(&'static str, T)>) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|&(name, _)| name)).try_map(move |name| {
        choices.iter().find(|(own, _)| *own == name).map(|(_, choice)| choice.clone()).ok_or("unknown choice")
    })
}

fn pass_names() -> impl TypedValueParser<Value = PassName> {
    let built_in = Pass::BUILT_IN.iter().map(|&pass| (pass.name(), PassName::Pass(pass)));
    one_of(built_in.chain([("lower", PassName::Lower)]).collect())
}

fn formats() -> impl TypedValueParser<Value = Format> {
    one_of(Format::NAMED.to_vec())
}

fn engines() -> impl TypedValueParser<Value = EngineKind> {
    one_of(vec![("jit", EngineKind::Jit), ("interp", EngineKind::Interpreter)])
}

fn binding(text: &str) -> Result<(String, usize), &'static str> {
    let (name, size) = text.split_once('=').ok_or("expected NAME=SIZE")?;
    Ok((name.trim().to_owned(), size.trim().parse().map_err(|_| "a size is a whole number, 0 or more")?))
}

fn bytes(text: &str) -> Result<u64, String> {
    irc_formats::cluster::parse_bytes(text).map_err(|error| error.message().to_owned())
}
