//! A small model with its data, for tests of whole runs.

use std::process::Command;

use irc::{Arrays, Tensor};

use crate::support::{Exit, Scratch, irc};

pub const MODEL: &str = "func model(%x: f32[B, 5], %w_in: f32[5, 12], %bias: f32[12], %w_out: f32[12, 5]) {
  %product = matmul(%x, %w_in)
  %h = add(%product, %bias)
  %a = tanh(%h)
  %y = matmul(%a, %w_out)
  return %y
}";

pub const TWO_RANKS: &str = "[mesh]\ndp = 2\n[shard]\n'{x,labels}' = ['dp', '_']\n'w_*' = ['dp', '_']";

pub const TWO_STAGES: &str =
    "[mesh]\npp = 2\n[pipeline]\naxis = 'pp'\nmicro_batches = 4\nschedule = '1f1b'\nbatch = ['x', 'labels']";

pub fn noise(shape: &[usize], seed: u64) -> Tensor {
    let mut random = fastrand::Rng::with_seed(seed);
    Tensor::new(shape, (0..shape.iter().product()).map(|_| random.f32() - 0.5).collect()).unwrap()
}

pub fn data() -> Arrays {
    Arrays::from_iter([("x", noise(&[14, 5], 1)), ("labels", noise(&[14, 5], 2))])
}

pub fn initial() -> Arrays {
    Arrays::from_iter([("w_in", noise(&[5, 12], 3)), ("bias", noise(&[12], 4)), ("w_out", noise(&[12, 5], 5))])
}

/// The files of `irc train`. In its flags, `@` stands for their folder.
pub struct Job(pub Scratch);

impl Job {
    pub fn new() -> Self {
        let scratch = Scratch::new();
        scratch.write("model.ir", MODEL);
        scratch.write("two.toml", TWO_RANKS);
        scratch.write("stages.toml", TWO_STAGES);
        data().write_npz(scratch.path("data.npz")).unwrap();
        initial().write_safetensors(scratch.path("init.safetensors")).unwrap();
        Self(scratch)
    }

    /// A model whose weights are large enough for their collectives to overlap with kernels, at `--batch 512`.
    pub fn wide() -> Self {
        const LAYERS: usize = 4;
        let weights: String = (0..LAYERS).map(|at| format!(", %w_{at}: f32[256, 256]")).collect();
        let layer = |at: usize| format!("%h{at} = matmul(%x{at}, %w_{at})\n%x{} = tanh(%h{at})\n", at + 1);
        let body = (0..LAYERS).map(layer).collect::<String>().replace("%x0", "%x");
        let scratch = Scratch::new();
        scratch.write("model.ir", format!("func model(%x: f32[B, 256]{weights}) {{\n{body}return %x{LAYERS} }}"));
        scratch.write("two.toml", TWO_RANKS);
        scratch.write("stages.toml", TWO_STAGES);
        let data = Arrays::from_iter([("x", noise(&[600, 256], 1)), ("labels", noise(&[600, 256], 2))]);
        data.write_npz(scratch.path("data.npz")).unwrap();
        let initial: Arrays = (0..LAYERS).map(|at| (format!("w_{at}"), noise(&[256, 256], 3 + at as u64))).collect();
        initial.write_safetensors(scratch.path("init.safetensors")).unwrap();
        Self(scratch)
    }

    /// The command line with these flags, which replace the usual ones of their names.
    pub fn words(&self, flags: &str) -> Vec<String> {
        let usual = [
            "--loss mse",
            "--wrt *",
            "--data @data.npz",
            "--init @init.safetensors",
            "--batch 4",
            "--learning-rate 0.01",
            "--engine interp",
        ];
        let is_given = |flag: &str| flags.split(' ').any(|word| Some(word) == flag.split(' ').next());
        let usual = usual.into_iter().filter(|flag| !is_given(flag));
        let all = ["train @model.ir --json"].into_iter().chain(usual).chain([flags]);
        all.flat_map(str::split_whitespace).map(|word| word.replace('@', &self.0.path(""))).collect()
    }

    pub fn train(&self, flags: &str) -> Exit {
        irc(&self.words(flags).iter().map(String::as_str).collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn losses(&self, flags: &str) -> Vec<f64> {
        self.train(flags).output().lines().map(|line| step_and_loss(line).1).collect()
    }

    /// The command on so many processes of this host, or with None on threads.
    pub fn command(&self, processes: Option<usize>, flags: &str) -> Command {
        let mut command = match processes {
            #[cfg(feature = "mpi")]
            Some(count) => {
                let mut launcher = crate::support::launcher(count);
                launcher.args(["--mca", "odls_base_sigkill_timeout", "0", env!("CARGO_BIN_EXE_irc")]);
                launcher
            }
            #[cfg(not(feature = "mpi"))]
            Some(_) => panic!("processes need the `mpi` feature"),
            None => Command::new(env!("CARGO_BIN_EXE_irc")),
        };
        command.args(self.words(flags));
        command
    }

    /// The names in a folder, sorted.
    pub fn listing(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.0.path(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

pub fn step_and_loss(line: &str) -> (usize, f64) {
    let step: serde_json::Value = serde_json::from_str(line).unwrap_or_else(|error| panic!("{line}: {error}"));
    (step["step"].as_u64().unwrap() as usize, step["loss"].as_f64().unwrap())
}

#[track_caller]
pub fn assert_same_losses(found: &[f64], expected: &[f64]) {
    let agree = found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a / b - 1.0).abs() < 1e-4);
    assert!(agree, "{found:?} instead of {expected:?}");
}
