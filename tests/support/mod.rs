//! What tests of every area share.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use irc::{Arrays, ElementType, Options, Pass, Program, Tensor};

#[track_caller]
pub fn parse(text: &str) -> Program {
    Program::parse(text).unwrap_or_else(|error| panic!("{error}"))
}

/// The message with which a text is refused.
#[track_caller]
pub fn refusal(text: &str) -> String {
    Program::parse(text).expect_err("the text should be refused").to_string()
}

/// The program with the gradients by all that these patterns match.
pub fn differentiated(program: &Program, patterns: &[&str]) -> irc::Result<Program> {
    let mut options = Options::default();
    options.wrt = patterns.iter().map(ToString::to_string).collect();
    program.run_passes(&[Pass::Grad], &options)
}

/// A figure that no longer depends on any size.
#[track_caller]
pub fn number(figure: irc::Dim) -> i64 {
    figure.as_constant().unwrap_or_else(|| panic!("{figure} is no number"))
}

#[track_caller]
pub fn floats(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::new(shape, values.to_vec()).unwrap()
}

/// Random inputs for a program at some sizes.
#[track_caller]
pub fn inputs(program: &Program, dims: &[(&str, usize)]) -> Arrays {
    program.bind_dims(dims).and_then(|bound| bound.random_inputs(1)).unwrap_or_else(|error| panic!("{error}"))
}

/// Every pass and the compiled code, with the symbols left open, give the interpreter's results at these sizes.
#[track_caller]
pub fn assert_right(program: &Program, dims: &[(&str, usize)]) {
    let check =
        program.check(&[], &inputs(program, dims), &Options::default()).unwrap_or_else(|error| panic!("{error}"));
    assert!(check.failure().is_none(), "at {dims:?}: {:?}", check.failure());
}

#[track_caller]
pub fn assert_close(got: &Arrays, expected: &Arrays, context: &str) {
    for (name, expected) in expected.iter() {
        let got = got.get(name).unwrap();
        assert_eq!(got.ty(), expected.ty(), "{name} {context}");
        let tolerance = match expected.element() {
            ElementType::Bf16 => 2e-2,
            ElementType::F16 => 2e-3,
            ElementType::F32 | ElementType::F64 => 1e-5,
            _ => {
                assert!(got.bytes() == expected.bytes(), "{name} is {got:?}, not {expected:?}, {context}");
                continue;
            }
        };
        let (got, expected) = (got.to_f64(), expected.to_f64());
        let scale = expected.iter().filter(|x| x.is_finite()).fold(0.0, |most: f64, x| most.max(x.abs()));
        for (at, (got, expected)) in got.into_iter().zip(expected).enumerate() {
            assert!(is_within(tolerance * scale, got, expected), "{name}[{at}] is {got}, not {expected}, {context}");
        }
    }
}

/// Whether a number is within `slack` of the right one. An infinity or a NaN has no neighbours, whatever the slack.
pub fn is_within(slack: f64, found: f64, wanted: f64) -> bool {
    found == wanted || (found.is_nan() && wanted.is_nan()) || (wanted.is_finite() && (found - wanted).abs() <= slack)
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

/// Asserts that the outcome is an error, and says all of these things.
#[track_caller]
pub fn assert_says<T>(outcome: irc::Result<T>, words: &[&str]) {
    assert_has(&outcome.map(drop).expect_err("it should be refused").to_string(), words);
}

/// How a call of the driver ended.
#[derive(Debug)]
pub struct Exit {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Exit {
    /// The output of a call that must have succeeded.
    #[track_caller]
    pub fn output(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }

    /// Asserts that the call failed with this status, and said all of these things.
    #[track_caller]
    pub fn assert_failed(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, status, "{self:?}");
        assert_has(&self.stderr, words);
    }
}

/// Calls the driver from the repository's root, with `stdin` as its standard input.
pub fn irc_with(stdin: &str, arguments: &[&str]) -> Exit {
    let mut command = Command::new(env!("CARGO_BIN_EXE_irc"));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // The driver may rightly end without reading.
    let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
    let done = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Exit { status: done.status.code().expect("no signal"), stdout: text(done.stdout), stderr: text(done.stderr) }
}

pub fn irc(arguments: &[&str]) -> Exit {
    irc_with("", arguments)
}

/// A call of the driver after these commands of the shell, which set its limits.
pub fn irc_under(limits: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!(r#"{limits} && exec "$@""#), "sh", env!("CARGO_BIN_EXE_irc")]).args(arguments);
    command
}

/// A folder that is removed at the end of the test.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    /// Writes a file, and gives its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = PathBuf::from(self.path(name));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
        self.path(name)
    }
}

/// `mpirun` for so many processes of this host, which talk only through its memory.
#[cfg(feature = "mpi")]
pub fn launcher(count: usize) -> Command {
    let mut command = Command::new("mpirun");
    command.args(["--allow-run-as-root", "--oversubscribe", "--timeout", "120", "-n", &count.to_string()]);
    command.args(["--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]);
    command
}

/// Runs a program on processes, each started by a `wrapper`. Gives the status, the messages and any results.
#[cfg(feature = "mpi")]
pub fn mpirun(wrapper: &[&str], count: usize, program: &str, inputs: &Arrays) -> (Option<i32>, String, Option<Arrays>) {
    let (scratch, mut command) = (Scratch::new(), launcher(count));
    inputs.write_npz(scratch.path("in.npz")).unwrap();
    command.args(wrapper).args([env!("CARGO_BIN_EXE_irc"), "run", &scratch.write("f.ir", program)]);
    let done = command.args(["--inputs", &scratch.path("in.npz"), "-o", &scratch.path("out.npz")]).output().unwrap();
    (done.status.code(), String::from_utf8_lossy(&done.stderr).into(), Arrays::read_npz(scratch.path("out.npz")).ok())
}
