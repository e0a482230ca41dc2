//! The CUDA back end. Values come from the simulator, with all its checks, and every kernel goes through `ptxas`.
#![cfg(feature = "mlir")]

mod attention;
mod driver;
mod functions;
mod indexing;
mod loops;
mod products;
mod random;
mod runtime;

use std::path::{Path, PathBuf};
use std::process::Command;

use irc::{DeviceKind, Format, Options, Program};

use crate::support::{Scratch, assert_close, inputs, parse};

fn simulated() -> Options {
    let mut options = Options::default();
    (options.device, options.guard_pages) = (DeviceKind::CudaSimulator, true);
    options
}

/// A function whose statements are parted by `;`.
fn program(arguments: &str, body: &str) -> Program {
    parse(&format!("func f({arguments}) {{ {body} }}").replace(';', "\n"))
}

fn ptxas() -> PathBuf {
    let installed = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../ptxas/nvidia/cuda_nvcc/bin/ptxas");
    if installed.exists() { installed } else { "ptxas".into() }
}

/// The program's PTX, which assembles with no spills.
#[track_caller]
fn assembled(program: &Program, options: &Options) -> String {
    let (scratch, ptx) = (Scratch::new(), program.emit(Format::Ptx, options).unwrap());
    let family = options.target_gpu.as_deref().unwrap_or("sm_80");
    let mut command = Command::new(ptxas());
    command.args(["--warn-on-spills", "--warning-as-error", "-arch", family, &scratch.write("kernels.ptx", &ptx)]);
    let done = command.args(["-o", &scratch.path("kernels.cubin")]).output().expect("`make ptxas` installs ptxas");
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    ptx
}

/// Compiled once, the program gives the interpreter's results at all these sizes. Gives its PTX.
#[track_caller]
fn assert_runs(program: &Program, symbols: &[&str], sizes: &[&[usize]]) -> String {
    let executable = program.compile(&simulated()).unwrap();
    for sizes in sizes {
        let dims: Vec<(&str, usize)> = symbols.iter().copied().zip(sizes.iter().copied()).collect();
        let inputs = inputs(program, &dims);
        let results = executable.run(&inputs).unwrap_or_else(|error| panic!("at {dims:?}: {error}"));
        assert_close(&results, &program.interpret(&inputs).unwrap(), &format!("at {dims:?}"));
    }
    assembled(&executable.program(), &simulated())
}
