//! Runs what irc writes as StableHLO with XLA, in a Python process that is kept for all programs.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use irc::{Arrays, Program};

pub struct Xla {
    python: PathBuf,
    process: Cell<Option<Child>>,
}

/// From a Python that has JAX.
impl From<PathBuf> for Xla {
    fn from(python: PathBuf) -> Self {
        Self { python, process: Cell::new(None) }
    }
}

impl Xla {
    pub fn run(&self, program: &Program, module: &str, inputs: &Arrays) -> Result<Arrays, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("module.mlir"), module).unwrap();
        for (at, (name, _)) in program.arguments().enumerate() {
            std::fs::write(folder.path().join(format!("in{at}")), inputs.get(name).unwrap().bytes()).unwrap();
        }
        let mut process = self.process.take().unwrap_or_else(|| {
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/random/harness/xla.py");
            // XLA warns of each layout that it can reach only by gathering.
            Command::new(&self.python)
                .arg(script)
                .env("TF_CPP_MIN_LOG_LEVEL", "3")
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap()
        });
        let mut answer = String::new();
        writeln!(process.stdin.as_mut().unwrap(), "{}", folder.path().display()).unwrap();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
        if answer.is_empty() {
            return Err(format!("XLA ended its process: {}", process.wait().unwrap()));
        }
        self.process.set(Some(process));
        let shapes: Vec<Vec<usize>> = serde_json::from_str(&answer).map_err(|_| answer)?;
        let result = |(at, ((name, ty), shape)): (usize, ((&str, &irc::Type), &Vec<usize>))| {
            let bytes = std::fs::read(folder.path().join(format!("out{at}"))).unwrap();
            Ok((name.to_owned(), irc::Tensor::from_bytes(ty.element, shape, bytes).map_err(|error| error.to_string())?))
        };
        program.results().zip(&shapes).enumerate().map(result).collect()
    }
}
