//! Takes a case through the pipeline, and compares it with the unsharded interpreter after every pass.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use irc::{Arrays, EngineKind, Format, Options, Pass, Program, Result};

use super::case::Case;
use super::mlir_runner;
use super::noise::{distance, tolerances};
use super::xla::Xla;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Right,
    /// Some result differs, but rounding alone changes it beyond comparison.
    Undecided,
    /// The program does not parse or run as written. The generator makes no such case, but the shrinker tries them.
    Invalid(String),
    Wrong {
        stage: &'static str,
        fault: String,
    },
}

#[derive(Default)]
pub struct Judge {
    /// Whether the program also runs as compiled code.
    pub compiles: bool,
    /// Whether `mlir-runner` also runs it as linalg.
    pub runs_linalg: bool,
    /// What also runs it as StableHLO.
    pub xla: Option<Xla>,
    /// A pass that plants a fault, and the pass that it follows.
    pub planted: Option<(Pass, Pass)>,
}

/// The results that every stage must reproduce.
struct Reference<'a> {
    program: Program,
    inputs: &'a Arrays,
    results: Arrays,
    /// Worked out only once some result is not exactly equal.
    tolerances: Option<Vec<f64>>,
    is_undecided: bool,
}

impl<'a> Reference<'a> {
    fn new(program: &Program, inputs: &'a Arrays) -> Result<Self> {
        Ok(Self {
            results: program.interpret(inputs)?,
            program: program.clone(),
            inputs,
            tolerances: None,
            is_undecided: false,
        })
    }

    fn compare(&mut self, actual: Arrays) -> Result<(), String> {
        for (position, (name, expected)) in self.results.iter().enumerate() {
            let actual = actual.get(name).map_err(said)?;
            let distance = distance(expected, actual);
            if distance > 0.0 && self.tolerances.is_none() {
                self.tolerances = Some(tolerances(&self.program, self.inputs, &self.results).map_err(said)?);
            }
            let tolerance = self.tolerances.as_ref().map_or(0.0, |all| all[position]);
            if distance > tolerance || expected.ty() != actual.ty() {
                return Err(format!(
                    "%{name} is off by {distance:.2e}, over {tolerance:.1e}: {actual:?}, not {expected:?}"
                ));
            }
            self.is_undecided |= distance > 0.0 && tolerance.is_infinite();
        }
        Ok(())
    }
}

fn said(error: irc::Error) -> String {
    error.message().to_owned()
}

/// The program that its text reads back as, which must print the same.
fn read_back(program: &Program) -> Result<Program, String> {
    let text = program.to_string();
    let again = Program::parse(&text).map_err(|error| format!("the text does not parse: {error}"))?;
    match text.lines().zip(again.to_string().lines()).find(|(first, second)| first != second) {
        Some((first, second)) => Err(format!("`{first}` reads back as `{second}`")),
        None => Ok(again),
    }
}

impl Judge {
    pub fn verdict(&self, case: &Case) -> Verdict {
        let stage = Cell::new("input");
        match catch_unwind(AssertUnwindSafe(|| self.trial(case, &stage))) {
            Ok(Ok(verdict)) => verdict,
            Ok(Err(fault)) => Verdict::Wrong { stage: stage.get(), fault },
            Err(panic) => {
                let message =
                    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
                Verdict::Wrong { stage: stage.get(), fault: format!("panic: {}", message.unwrap_or_default()) }
            }
        }
    }

    fn trial(&self, case: &Case, stage: &Cell<&'static str>) -> Result<Verdict, String> {
        let inputs = case.inputs().unwrap_or_default();
        let mut reference =
            match Program::parse(&case.to_string()).and_then(|program| Reference::new(&program, &inputs)) {
                Ok(reference) => reference,
                Err(error) => return Ok(Verdict::Invalid(said(error))),
            };
        let (mut program, mut options) = (reference.program.clone(), Options::default());
        (options.wrt, options.threads) = (case.differentiated(), Some(1 + case.seed as usize % 2));
        if case.is_static {
            stage.set("dim");
            program = program.bind_dims(&case.used_sizes()).map_err(said)?;
        }
        reference.compare(read_back(&program)?.interpret(&inputs).map_err(said)?)?;
        let named = if options.wrt.is_empty() { &[Pass::Fusion][..] } else { &[Pass::Grad, Pass::Fusion] };
        for pass in program.schedule(named) {
            stage.set(pass.name());
            let planted = self.planted.filter(|planted| planted.1 == pass).map(|planted| planted.0);
            program = program.run_passes(&Vec::from_iter([pass].into_iter().chain(planted)), &options).map_err(said)?;
            reference.compare(read_back(&program)?.interpret(&inputs).map_err(said)?)?;
            if pass == Pass::Grad {
                reference = Reference::new(&program, &inputs).map_err(said)?;
            }
        }
        if self.compiles {
            stage.set("lower");
            (options.engine, options.guard_pages) = (EngineKind::Jit, true);
            options.target_cpu = (case.seed.is_multiple_of(5)).then(|| "portable".into());
            let executable = program.compile(&options).map_err(said)?;
            // The second run finds the buffers that the first left behind.
            (0..2).try_for_each(|_| reference.compare(executable.run(&inputs).map_err(said)?))?;
        }
        self.exports(case, &mut reference, stage)?;
        Ok(if reference.is_undecided { Verdict::Undecided } else { Verdict::Right })
    }

    fn exports(&self, case: &Case, reference: &mut Reference<'_>, stage: &Cell<&'static str>) -> Result<(), String> {
        let (inputs, sizes, options) = (reference.inputs, case.used_sizes(), Options::default());
        if self.runs_linalg {
            stage.set("linalg");
            let mut program = reference.program.without_layouts();
            if case.is_static {
                program = program.bind_dims(&sizes).map_err(said)?;
            }
            if case.seed.is_multiple_of(3) {
                program = program.run_passes(&[Pass::Fusion], &options).map_err(said)?;
            }
            reference.compare(mlir_runner::run(&program, inputs, &sizes)?)?;
        }
        stage.set("stablehlo");
        let program = reference.program.bind_dims(&sizes).map_err(said)?;
        let module = match program.emit(Format::StableHlo, &options) {
            // The tapes of a loop whose length only the data show.
            Err(error) if case.has_gradients && error.message().contains("the data decide a size") => return Ok(()),
            module => module.map_err(said)?,
        };
        let imported = Program::parse_stablehlo(&module).map_err(|error| error.to_string())?;
        reference.compare(imported.interpret(inputs).map_err(said)?)?;
        if let Some(xla) = &self.xla {
            stage.set("xla");
            reference.compare(xla.run(&program, &module, inputs)?)?;
        }
        Ok(())
    }
}
